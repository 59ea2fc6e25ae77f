"""A weighted mean over rows, and how much it depends on which rows happen to be in the data.

The independent unit is a row, a group, or a stretch of consecutive rows. For rows without weights the standard error
is sd / √n.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskboot.stats.losses import Loss
from daskboot.stats.uncertainty import student

N_SUMMANDS = 9  # see `summands`
BOUNDED_UNSEEN = 2  # A bounded loss has no heavy tail, but few wrong rows are a skewed count all the same.


@dataclass(frozen=True)
class Mean:
    """One mean, or with arrays several. A unit's deviation is its weighted sum of (value − mean)."""

    value: np.ndarray
    weight: np.ndarray
    n_units: np.ndarray  # see `effective_number`
    squares: np.ndarray  # the sums of the deviations' squares,
    cubes: np.ndarray  # and of their cubes

    @classmethod
    def of(cls, sums: np.ndarray) -> Self:
        """From `summands` that have been added up over the units. They lie along the first axis."""
        weight, total, ww, wt, tt, www, wwt, wtt, ttt = sums
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = total / weight
        squares = np.maximum(tt - 2 * mean * wt + mean**2 * ww, 0)
        cubes = ttt - 3 * mean * wtt + 3 * mean**2 * wwt - mean**3 * www
        return cls(mean, weight, effective_number(weight, ww), squares, cubes)

    @property
    def standard_error(self) -> np.ndarray:
        return standard_error(self.squares, self.n_units) / self.weight

    @property
    def margin(self) -> np.ndarray:
        """How far Student's 95% interval reaches to each side."""
        return student(self.n_units - 1) * self.standard_error

    @property
    def tail(self) -> np.ndarray:
        """How much one more bad unit would raise the mean."""
        return bad_deviation(self.squares, self.cubes) / self.weight


def effective_number(weight: np.ndarray, squared_weights: np.ndarray) -> np.ndarray:
    """Kish's number of units: as many equal ones would pin a mean as well as these uneven ones do."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return (weight**2 / squared_weights).round(9)  # One unit must not round to a little more than one.


def standard_error(squares: np.ndarray, n_units: np.ndarray) -> np.ndarray:
    """That of a sum over units, from their squared deviations. NaN where there are too few to tell."""
    return np.sqrt(squares * n_units / np.where(n_units > 1, n_units - 1, np.nan))


def bad_deviation(squares: np.ndarray, cubes: np.ndarray) -> np.ndarray:
    """The deviation of the units that make most of the scatter. It is near 0 unless they lie mostly above the mean."""
    return np.maximum(cubes, 0) / np.where(squares > 0, squares, np.inf)


def bounds_of_loss(
    loss: Loss, mean: np.ndarray, margin: np.ndarray, tail: np.ndarray, n_unseen: int
) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval of a mean loss, which is never negative, and is skewed like the losses.

    A sample of heavy-tailed losses usually lacks the few worst, and then looks both better and surer than it is. So the
    upper bound leaves room for `n_unseen` more bad units, of which each raises the mean by `tail`.
    """
    low = mean * np.exp(-margin / np.where(mean > 0, mean, np.inf))
    high = mean + margin + tail * (n_unseen if np.isinf(loss.largest) else BOUNDED_UNSEEN)
    return np.maximum(low, 0), np.minimum(high, loss.largest)


def summands(weights: np.ndarray, totals: np.ndarray) -> list[np.ndarray]:
    """What each unit adds to a mean, given its weight and its weighted sum of values: their products up to cubes."""
    ww = weights * weights
    tt = totals * totals
    return [weights, totals, ww, weights * totals, tt, ww * weights, ww * totals, weights * tt, tt * totals]


class RunningMean:
    """Takes the rows a block at a time. A unit may span blocks."""

    def __init__(self) -> None:
        self._of_rows = np.zeros(N_SUMMANDS)
        self._of_units: np.ndarray = np.zeros((2, 0))  # each one's weight and weighted sum

    def add(self, values: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> None:
        """`units` are codes from 0 up. Without them each row is one."""
        totals = weights * values
        if units is None:
            self._of_rows += _added_up(weights, totals)
        else:
            self._of_units = add_to_units(self._of_units, np.array([weights, totals]), units)

    @property
    def sums(self) -> np.ndarray:
        return self._of_rows + _added_up(*self._of_units)


def add_to_units(sums: np.ndarray, lines: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Add (lines, rows) values to their (lines, units) sums, which grow to hold any new units."""
    n_known = sums.shape[1]
    grown = np.array([np.bincount(units, line, n_known) for line in lines], float)
    grown[:, :n_known] += sums
    return grown


def weighted_mean(values: np.ndarray, weights: np.ndarray | None = None, units: np.ndarray | None = None) -> Mean:
    running = RunningMean()
    running.add(values, np.ones(len(values)) if weights is None else weights, units)
    return Mean.of(running.sums)


def _added_up(weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.array([each.sum() for each in summands(weights, totals)], float)
