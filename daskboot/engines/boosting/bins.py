"""A resample's bins, from how often it holds each distinct value of a feature."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.simd import LANES
from daskboot.jit import kernel

EPSILON = float(np.finfo(np.float64).eps)


class Levels(NamedTuple):
    """The features, sorted once for all replicates."""

    values: np.ndarray  # each feature's distinct values in order and then NaN, end to end
    starts: np.ndarray  # (p + 1,) where each feature's values start
    ranks: np.ndarray  # (p, n) uint32: each row's place among its feature's values

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        values, ranks = [], np.empty(matrix.shape[::-1], np.uint32)
        for column, out in zip(matrix.T, ranks, strict=True):
            distinct, places = np.unique(np.append(column, np.nan), return_inverse=True)
            values.append(distinct)
            out[:] = places[:-1]
        return cls(np.concatenate(values), np.cumsum([0, *map(len, values)]), ranks)


class Census(NamedTuple):
    """The rows that bins are cut from."""

    mass: np.ndarray  # (n,) float64: each row's count, times its weight if weighted
    weighted: bool
    doubt: float  # how far a sum of masses may be from scikit-learn's, which adds them in another order


class Bins(NamedTuple):
    """Some rows' bins: 0 for a gap, and from 1 up for values.

    Features with about as many bins form blocks of `LANES`. In a histogram, a block's cells for one bin lie
    side by side, so that its features are scanned together.
    """

    by_feature: np.ndarray  # (p, rows) uint8
    by_block: np.ndarray  # (blocks, training rows, LANES) uint8
    sizes: np.ndarray  # (p,) each feature's last bin
    gappy: np.ndarray  # (p,) whether any training row has a gap
    slots: np.ndarray  # (p,) each feature's block × LANES + lane
    starts: np.ndarray  # (blocks + 1,) each block's first cell
    gappy_blocks: np.ndarray  # (blocks,)

    @classmethod
    def of(cls, levels: Levels, census: Census, max_bins: int, rows: np.ndarray, n_train: int) -> Self | None:
        """Cut the features and place the rows. None if a feature has no value, or rounding decides a cut."""
        quantiles = np.linspace(0, 100, max_bins + 1)[1:-1] / 100
        by_feature = np.empty((len(levels.ranks), len(rows)), np.uint8)
        sizes = _place(levels, census, quantiles, rows, by_feature)
        if not sizes.all():
            return None
        gappy, order = by_feature[:, :n_train].min(axis=1) == 0, np.argsort(-sizes, kind="stable")
        starts = np.append(0, np.cumsum(sizes[order[::LANES]] + 1)) * LANES
        by_block = np.zeros((len(starts) - 1, n_train, LANES), np.uint8)
        for slot, feature in enumerate(order):
            by_block[slot // LANES, :, slot % LANES] = by_feature[feature, :n_train]
        gappy_blocks = np.logical_or.reduceat(gappy[order], np.arange(0, len(order), LANES))
        return cls(by_feature, by_block, sizes, gappy, np.argsort(order), starts, gappy_blocks)


@kernel
def _place(levels: Levels, census: Census, quantiles: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write each row's bin of each feature, and give the features' numbers of bins, gaps aside."""
    n_bins, cuts = np.zeros(len(out), np.int64), np.empty(len(quantiles))
    for feature in range(len(out)):
        values, ranks = levels.values[levels.starts[feature] : levels.starts[feature + 1]], levels.ranks[feature]
        tally, bin_of = np.zeros(len(values)), np.empty(len(values), np.uint8)
        for row in range(len(ranks)):
            tally[ranks[row]] += census.mass[row]
        n_bins[feature] = size = 1 + _cut(values, tally, census, quantiles, cuts)
        below = 0
        for level in range(len(values) - 1):
            while below < size - 1 and cuts[below] < values[level]:
                below += 1
            bin_of[level] = below + 1
        bin_of[-1] = 0
        for at in range(len(rows)):
            out[feature, at] = bin_of[ranks[rows[at]]]
    return n_bins


@kernel
def _cut(values: np.ndarray, tally: np.ndarray, census: Census, quantiles: np.ndarray, cuts: np.ndarray) -> int:
    """Write the thresholds between bins and give their number, or -1 on failure. Uses up `tally`."""
    held, size, total = np.empty(len(values)), 0, 0.0
    for level in range(len(values) - 1):
        mass = tally[level]
        total += mass
        held[size], tally[size] = values[level], total
        size += mass > 0
    if size > len(quantiles) + 1:
        return _cut_at_quantiles(held, tally[:size], census, quantiles, cuts)
    for k in range(size - 1):
        cuts[k] = (held[k] + held[k + 1]) / 2
    return size - 1


@kernel
def _cut_at_quantiles(
    held: np.ndarray, ends: np.ndarray, census: Census, quantiles: np.ndarray, cuts: np.ndarray
) -> int:
    """The distinct "averaged_inverted_cdf" quantiles, rounded as by NumPy or, with weights, by scikit-learn."""
    size = level = 0
    for quantile in quantiles:
        position = ends[-1] * quantile
        while ends[level] < position - census.doubt:
            level += 1
        cut, excess = held[level], ends[level] - position
        if excess < census.doubt:
            return -1
        if excess <= EPSILON * census.weighted:
            above = held[level + 1]
            cut = (cut + above) / 2 if census.weighted else above - (above - cut) * 0.5
        if size == 0 or cut != cuts[size - 1]:
            cuts[size] = cut
            size += 1
    return size
