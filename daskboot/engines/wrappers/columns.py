"""Statistics of a matrix's columns in each resample, from the counts alone."""

from functools import cached_property

import numpy as np

from daskboot.jit import kernel


class Columns:
    """Columns in which NaN is a gap. Results are (replicates, columns), and NaN where no value was drawn."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.gap_rows, self.gap_bounds = members(np.isnan(self.matrix))

    def missing(self, counts: np.ndarray) -> np.ndarray:
        """How many of the drawn values are gaps."""
        return count_members(counts, self.gap_rows, self.gap_bounds)

    def moments(self, counts: np.ndarray, fill: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The number of values, their mean and their variance, with gaps filled unless `fill` is NaN."""
        out = np.empty((3, *fill.shape))
        _moments(*self._centred, counts, self.missing(counts), np.ascontiguousarray(fill), out)
        return out[0], out[1], out[2]

    def quantiles(self, counts: np.ndarray, fill: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
        """What `numpy.nanquantile` gives, with gaps filled unless `fill` is NaN: one result per level."""
        out = np.empty((len(levels), *fill.shape))
        gaps, fill = self.missing(counts), np.ascontiguousarray(fill)
        _quantiles(*self._sorted, counts, gaps, fill, np.array(levels, float), out)
        return out

    def modes(self, counts: np.ndarray) -> np.ndarray:
        """The most frequent value, and the least of several."""
        out = np.empty((len(counts), self.matrix.shape[1]))
        _modes(*self._sorted, counts, out)
        return out

    @cached_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row for each column, the same less its mean and with zero for gaps, and the means."""
        values = np.ascontiguousarray(self.matrix.T)
        centres = np.nansum(values, axis=1) / np.maximum(values.shape[1] - np.diff(self.gap_bounds), 1)
        return values, np.where(np.isnan(values), 0, values - centres[:, None]), centres

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's values in order, the rows that they come from, and how many are not gaps."""
        values = np.ascontiguousarray(self.matrix.T)
        order = values.argsort(axis=1)
        sizes = len(self.matrix) - np.diff(self.gap_bounds)
        return np.take_along_axis(values, order, axis=1), order.astype(np.uint32), sizes


def members(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that each column of a mask marks, end to end, and the bounds between the columns."""
    return np.nonzero(mask.T)[1].astype(np.uint32), np.cumsum([0, *mask.sum(axis=0)])


def count_members(counts: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The draws from each of some sets of rows, which lie end to end: (replicates, sets)."""
    out = np.empty((len(counts), len(bounds) - 1), np.int64)
    _count_members(counts, rows, bounds, out)
    return out


@kernel
def _count_members(counts: np.ndarray, rows: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    for r in range(len(counts)):
        for s in range(out.shape[1]):
            out[r, s] = _draws(counts[r], rows[bounds[s] : bounds[s + 1]])


@kernel
def _draws(counts: np.ndarray, rows: np.ndarray) -> int:
    total = 0
    for at in range(len(rows)):
        total += counts[rows[at]]
    return total


@kernel
def _moments(
    values: np.ndarray,
    centred: np.ndarray,
    centres: np.ndarray,
    counts: np.ndarray,
    gaps: np.ndarray,
    fill: np.ndarray,
    out: np.ndarray,
) -> None:
    """One pass about the table's mean, and another only for a resample too far from it to keep its digits."""
    totals = [counts[r].sum() for r in range(len(counts))]
    for c in range(len(values)):
        for r in range(len(counts)):
            size = totals[r] - gaps[r, c]
            first, second = _power_sums(centred[c], counts[r])
            mean, squares = centres[c] + first / size, second - first * first / size
            if squares < 0.01 * second:
                mean, squares = _moments_afresh(values[c], counts[r], size)
            if gaps[r, c] and not np.isnan(fill[r, c]):
                mean, squares = (mean, squares) if size else (fill[r, c], 0.0)
                step, share = fill[r, c] - mean, gaps[r, c] / totals[r]
                size, mean, squares = totals[r], mean + share * step, squares + size * share * step * step
            out[0, r, c], out[1, r, c], out[2, r, c] = size, mean, squares / size


@kernel(fastmath={"reassoc", "contract"})
def _power_sums(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(values)):
        weighted = counts[i] * values[i]
        first += weighted
        second += weighted * values[i]
    return first, second


@kernel
def _moments_afresh(values: np.ndarray, counts: np.ndarray, size: int) -> tuple[float, float]:
    """The mean and the sum of squares about it, by way of a drawn value: exact if all are the same."""
    origin, first, second = np.nan, 0.0, 0.0
    for i in range(len(values)):
        if counts[i] and not np.isnan(values[i]):
            origin = values[i] if np.isnan(origin) else origin
            first += counts[i] * (values[i] - origin)
            second += counts[i] * (values[i] - origin) ** 2
    return origin + first / size, second - first * first / size


@kernel
def _quantiles(
    values: np.ndarray,
    order: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    gaps: np.ndarray,
    fill: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,
) -> None:
    for r in range(len(counts)):
        total = counts[r].sum()
        for c in range(len(values)):
            observed, filled = total - gaps[r, c], 0 if np.isnan(fill[r, c]) else gaps[r, c]
            column, rows = values[c, : sizes[c]], order[c, : sizes[c]]
            for q in range(len(levels)):
                place = levels[q] * (observed + filled - 1)
                rank = int(place)
                low, high = _ranked(column, rows, counts[r], observed, rank)
                if filled:  # The fill takes the ranks between those that it would push up, and those below.
                    under, over = _ranked(column, rows, counts[r], observed, rank - filled)
                    low, high = max(under, min(low, fill[r, c])), max(over, min(high, fill[r, c]))
                value = low if place == rank else low + (high - low) * (place - rank)
                out[q, r, c] = value if observed + filled else np.nan


@kernel
def _ranked(values: np.ndarray, rows: np.ndarray, counts: np.ndarray, total: int, rank: int) -> tuple[float, float]:
    """The drawn values of this rank and the next, which are infinite beyond the ends."""
    if rank < -1 or total == 0:
        return -np.inf if rank < 0 else np.inf, -np.inf if rank < -1 else np.inf
    if rank >= total - 1:  # A maximum is found at once from above.
        at = len(rows) - 1
        while not counts[rows[at]]:
            at -= 1
        return values[at] if rank < total else np.inf, np.inf
    at, passed = -1, 0
    while passed <= rank:
        at += 1
        passed += counts[rows[at]]
    low = values[at] if rank >= 0 else -np.inf
    while passed <= rank + 1:
        at += 1
        passed += counts[rows[at]]
    return low, values[at]


@kernel
def _modes(values: np.ndarray, order: np.ndarray, sizes: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    for r in range(len(counts)):
        for c in range(len(values)):
            mode, most, run = np.nan, 0, 0
            for at in range(sizes[c]):
                run = counts[r, order[c, at]] + (run if at and values[c, at] == values[c, at - 1] else 0)
                if run > most:
                    mode, most = values[c, at], run
            out[r, c] = mode
