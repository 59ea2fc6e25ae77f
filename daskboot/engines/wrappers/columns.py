"""Statistics of a matrix's columns in each resample, from the counts alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from daskboot.jit import SUMS, inner, lean

_CANCELLED = 0.01  # the share of a sum of squares left after centring, under which too many digits are gone


@dataclass(frozen=True)
class Moments:
    """Of the drawn values of some columns: each array is (replicates, columns). Those of two blocks add up."""

    size: np.ndarray  # the values that are not missing
    mean: np.ndarray  # NaN where there are none
    squares: np.ndarray  # about the mean
    missing: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        both = (self.size > 0) & (other.size > 0)
        step = np.where(both, other.mean - self.mean, 0)
        share = other.size / size.clip(min=1)
        mean = np.where(self.size > 0, self.mean + share * step, other.mean)
        squares = self.squares + other.squares + self.size * share * step**2
        return Moments(size, mean, squares, self.missing + other.missing)

    def filled(self, fill: np.ndarray) -> "Moments":
        """With the missing values filled, unless `fill` is NaN."""
        if not self.missing.any():
            return self
        n_filled = np.where(np.isnan(fill), 0, self.missing)
        return self + Moments(n_filled, np.where(n_filled > 0, fill, np.nan), np.zeros_like(fill), -n_filled)


@dataclass(frozen=True)
class RowSets:
    """Some sets of rows, end to end."""

    rows: np.ndarray
    bounds: np.ndarray

    @classmethod
    def marked(cls, mask: np.ndarray) -> Self:
        """A set for each column of a mask."""
        n_rows, n_columns = mask.shape
        places = np.flatnonzero(mask.T)
        return cls((places % n_rows).astype(np.uint32), places.searchsorted(n_rows * np.arange(n_columns + 1)))

    @classmethod
    def numbered(cls, numbers: np.ndarray, n_sets: int) -> Self:
        """From the number of each row's set."""
        bounds = np.cumsum([0, *np.bincount(numbers, minlength=n_sets)])
        return cls(numbers.argsort(kind="stable").astype(np.uint32), bounds)

    def draws(self, counts: np.ndarray) -> np.ndarray:
        """(replicates, sets) how often rows of each set are drawn."""
        out = np.empty((len(counts), len(self.bounds) - 1), np.int64)
        _count_draws(counts, self.rows, self.bounds, out)
        return out


class Columns:
    """Columns in which NaN is a missing value. Results are (replicates, columns), and NaN where no value was drawn."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.values = np.ascontiguousarray(matrix.T)
        self.missing = RowSets.marked(np.isnan(self.values).T)
        self.sizes = len(matrix) - np.diff(self.missing.bounds)

    def moments(self, counts: np.ndarray) -> Moments:
        missing = self.missing.draws(counts)
        size = counts.sum(axis=1, keepdims=True) - missing
        moments = Moments(size, np.empty(size.shape), np.empty(size.shape), missing)
        _moments(self.values, self._centres, counts, size, moments.mean, moments.squares)
        return moments

    def quantiles(self, counts: np.ndarray, fill: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
        """What `numpy.nanquantile` gives, with missing values filled unless `fill` is NaN: one result per level."""
        out = np.empty((len(levels), *fill.shape))
        missing = self.missing.draws(counts)
        fill = np.ascontiguousarray(fill)
        _quantiles(*self._sorted, self.sizes, counts, counts.sum(axis=1), missing, fill, np.array(levels, float), out)
        return out

    def modes(self, counts: np.ndarray) -> np.ndarray:
        """The most frequent value, and the least of several."""
        out = np.empty((len(counts), len(self.values)))
        _modes(*self._sorted, self.sizes, counts, out)
        return out

    @cached_property
    def _centres(self) -> np.ndarray:
        total = np.nansum if len(self.missing.rows) else np.sum
        return total(self.values, axis=1) / self.sizes.clip(min=1)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's values in order, with the missing ones last, and the rows that they come from."""
        order = self.values.argsort(axis=1)
        return np.take_along_axis(self.values, order, axis=1), order.astype(np.uint32)


@lean
def _count_draws(counts: np.ndarray, rows: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    for r in range(len(counts)):
        for s in range(out.shape[1]):
            total = 0
            for at in range(np.uintp(bounds[s]), np.uintp(bounds[s + 1])):
                total += counts[r, rows[at]]
            out[r, s] = total


@lean
def _moments(
    values: np.ndarray,
    centres: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    """One pass about the table's mean. A resample too far from that to keep its digits takes another.

    That one is about a drawn value, so that it is exact if all are the same.
    """
    for c in range(len(values)):
        for r in range(len(counts)):
            size = sizes[r, c]
            origin = centres[c]
            first, second = _power_sums(values[c], origin, counts[r])
            if second - first * first / size < _CANCELLED * second:
                origin = _first_drawn(values[c], counts[r])
                first, second = _power_sums(values[c], origin, counts[r])
            means[r, c] = origin + first / size
            squares[r, c] = second - first * first / size if size else 0.0


@inner(fastmath=SUMS)
def _power_sums(values: np.ndarray, origin: float, counts: np.ndarray) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(values)):
        offset = 0.0 if np.isnan(values[i]) else values[i] - origin
        first += counts[i] * offset
        second += counts[i] * offset * offset
    return first, second


@inner
def _first_drawn(values: np.ndarray, counts: np.ndarray) -> float:
    for i in range(len(values)):
        if counts[i] and not np.isnan(values[i]):
            return values[i]
    return np.nan


@lean
def _quantiles(
    values: np.ndarray,
    order: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    missing: np.ndarray,
    fill: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,
) -> None:
    for r in range(len(counts)):
        for c in range(len(values)):
            observed = totals[r] - missing[r, c]
            filled = 0 if np.isnan(fill[r, c]) else missing[r, c]
            column = values[c, : sizes[c]]
            rows = order[c, : sizes[c]]
            for q in range(len(levels)):
                place = levels[q] * (observed + filled - 1)
                rank = int(place)
                low, high = _ranked(column, rows, counts[r], observed, rank)
                if filled:  # The fill takes the ranks between those that it would push up, and those below.
                    under, over = _ranked(column, rows, counts[r], observed, rank - filled)
                    low = max(under, min(low, fill[r, c]))
                    high = max(over, min(high, fill[r, c]))
                value = low if place == rank else low + (high - low) * (place - rank)
                out[q, r, c] = value if observed + filled else np.nan


@inner
def _ranked(values: np.ndarray, rows: np.ndarray, counts: np.ndarray, total: int, rank: int) -> tuple[float, float]:
    """The drawn values of this rank and the next, which are infinite beyond the ends."""
    if rank < -1:
        return -np.inf, -np.inf
    if total == 0:
        return (-np.inf if rank < 0 else np.inf), np.inf
    if rank >= total - 1:  # A maximum is found at once from above.
        at = len(rows) - 1
        while not counts[rows[at]]:
            at -= 1
        return values[at] if rank < total else np.inf, np.inf
    at = -1
    passed = 0
    while passed <= rank:
        at += 1
        passed += counts[rows[at]]
    low = values[at] if rank >= 0 else -np.inf
    while passed <= rank + 1:
        at += 1
        passed += counts[rows[at]]
    return low, values[at]


@lean
def _modes(values: np.ndarray, order: np.ndarray, sizes: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    for r in range(len(counts)):
        for c in range(len(values)):
            mode = np.nan
            most = 0
            run = 0
            for at in range(sizes[c]):
                if at and values[c, at] != values[c, at - 1]:
                    run = 0
                run += counts[r, order[c, at]]
                if run > most:
                    mode = values[c, at]
                    most = run
            out[r, c] = mode
