"""A weighted mean over rows, and how much it depends on which rows happen to be in the data.

The independent unit is a group, or else a row. Without weights or groups the standard error is sd / √n.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskboot.stats.uncertainty import student

N_SUMMANDS = 6  # see `summands`
SHARED_TRAINING = 3.0  # see `widening`. It was set by the simulation in benchmarks/diagnosis.py.


@dataclass(frozen=True)
class Mean:
    """One mean, or with arrays several. NaN where there are too few units to tell."""

    value: np.ndarray
    standard_error: np.ndarray
    n_units: np.ndarray  # that have any weight
    weight: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> Self:
        """From `summands` that have been added up over the units. They lie along the first axis."""
        n_units, weight, total, weight_squared, product, total_squared = sums
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = total / weight
            scatter = np.maximum(total_squared - 2 * mean * product + mean**2 * weight_squared, 0)
            standard_error = np.sqrt(scatter * n_units / (n_units - 1)) / weight
        return cls(mean, np.where(n_units > 1, standard_error, np.nan), n_units, weight)

    @property
    def margin(self) -> np.ndarray:
        """How far the 95% interval reaches to each side."""
        return student(self.n_units - 1) * self.standard_error


def widening(variance_share: np.ndarray | float) -> np.ndarray:
    """The factor by which the standard error of held-out losses exceeds that of independent rows.

    Rows also train the fits that predict other rows. That adds to the variance of their mean loss in proportion
    to the share of the error that is Variance: for 1-NN, at a half, it more than doubles.
    """
    return np.sqrt(1 + SHARED_TRAINING * np.asarray(variance_share))


def summands(weights: np.ndarray, totals: np.ndarray) -> list[np.ndarray]:
    """What each unit adds to a mean, given its weight and its weighted sum of values."""
    return [weights > 0, weights, totals, weights * weights, weights * totals, totals * totals]


class RunningMean:
    """Takes the rows a block at a time. A group may span blocks."""

    def __init__(self) -> None:
        self._of_rows = np.zeros(N_SUMMANDS)
        self._of_groups: np.ndarray = np.zeros((2, 0))  # each one's weight and weighted sum

    def add(self, values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> None:
        """`groups` are codes from 0 up."""
        totals = weights * values
        if groups is None:
            self._of_rows += _added_up(weights, totals)
            return
        n_known = self._of_groups.shape[1]
        of_groups = np.array([np.bincount(groups, each, n_known) for each in (weights, totals)], float)
        of_groups[:, :n_known] += self._of_groups
        self._of_groups = of_groups

    @property
    def sums(self) -> np.ndarray:
        return self._of_rows + _added_up(*self._of_groups)


def weighted_mean(values: np.ndarray, weights: np.ndarray | None = None, groups: np.ndarray | None = None) -> Mean:
    running = RunningMean()
    running.add(values, np.ones(len(values)) if weights is None else weights, groups)
    return Mean.of(running.sums)


def _added_up(weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.array([each.sum() for each in summands(weights, totals)], float)
