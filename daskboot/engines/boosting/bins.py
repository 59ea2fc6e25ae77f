"""A resample's bins. Each library cuts them in its own way, from how often the resample holds each distinct value."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.simd import LANES, WORD
from daskboot.jit import lean

MISSING = 0  # the bin of missing values; the others count from 1
NO_BIN = -1
PAIR = 2 * LANES  # the features of two blocks
MAX_BINS = 1024  # Histograms with more would no longer fit in the cache.


@dataclass(frozen=True)
class Levels:
    """The features, sorted once for all replicates."""

    values: list[np.ndarray]  # each feature's distinct values in order, and then NaN
    ranks: np.ndarray  # (p, n) uint32: each row's place among its feature's values
    categorical: np.ndarray  # (p,) bool; the values of such a feature are codes

    @classmethod
    def of(cls, matrix: np.ndarray, categorical: np.ndarray) -> Self:
        """The matrix has no infinite values. A categorical feature has every code up to its last as a value."""
        values = []
        ranks = np.empty(matrix.shape[::-1], np.uint32)
        for feature, column in enumerate(matrix.T):
            if categorical[feature]:
                distinct = np.arange(np.fmax.reduce(column, initial=0) + 2)
                ranks[feature] = np.nan_to_num(column, nan=distinct[-1])
            else:
                sortable = np.fmin(np.append(column, np.nan), np.inf)  # With any NaN, NumPy sorts several times slower.
                distinct, places = np.unique(sortable, return_inverse=True)
                ranks[feature] = places[:-1]
            distinct[-1] = np.nan
            values.append(distinct)
        return cls(values, ranks, categorical)

    def tally(self, feature: int, mass: np.ndarray) -> np.ndarray:
        """The sum of the rows' masses for each of a feature's values."""
        tally = np.zeros(len(self.values[feature]))
        _add_up(self.ranks[feature], mass, tally)
        return tally


class Binning(NamedTuple):
    """How one feature is binned."""

    bin_of: np.ndarray  # uint16, for each of its values; `size + 1` for one that is beyond the last bin
    size: int  # the number of bins, that of missing values aside
    omitted: int = NO_BIN  # LightGBM sums no rows into this bin, and takes it to hold what the others leave over
    thresholds: np.ndarray | None = None  # between the bins of a numeric feature
    unseen: int = MISSING  # the bin of a category whose code is beyond those of the table

    @classmethod
    def at(cls, values: np.ndarray, thresholds: np.ndarray) -> Self:
        """A bin up to and including each threshold, and one above them."""
        bin_of = np.empty(len(values), np.uint16)
        _assign(values, thresholds, bin_of)
        return cls(bin_of, len(thresholds) + 1, thresholds=thresholds.copy())

    def for_new_rows(self) -> Self:
        """Without what grows with the table."""
        return self if self.thresholds is None else self._replace(bin_of=self.bin_of[-1:].copy())

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the bins of any values."""
        if self.thresholds is not None:
            _search(values, self.thresholds, self.bin_of[-1], out)
        else:
            bins = np.array([*self.bin_of[:-1], self.unseen, self.bin_of[-1]])
            out[: len(values)] = bins[np.nan_to_num(values.clip(max=len(bins) - 2), nan=-1).astype(np.intp)]


class Bins(NamedTuple):
    """Some rows' bins, laid out for the kernels.

    Features with about as many bins form blocks of `LANES`. In a histogram, a block's cells for one bin lie
    side by side, so that its features are scanned together. One pass over the rows sums up a pair of blocks.
    """

    by_feature: np.ndarray  # (p, rows rounded up to whole words) uint16
    by_pair: np.ndarray  # (pairs, training rows, PAIR) uint16: the place of each row's cell in its pair of blocks
    sizes: np.ndarray  # (p,) each feature's last bin
    categorical: np.ndarray  # (p,)
    incomplete: np.ndarray  # (p,) whether any training row lacks the feature
    slots: np.ndarray  # (p,) each feature's block × LANES + lane
    starts: np.ndarray  # (blocks + 2,) each block's first cell, and then twice the end
    incomplete_blocks: np.ndarray  # (blocks,)
    omitted: np.ndarray  # (slots,) each feature's `Binning.omitted`
    by_remainder: np.ndarray  # (slots,) records of one number: 1 where that is the first bin, or else 0

    @classmethod
    def of(cls, levels: Levels, binnings: list[Binning], rows: np.ndarray, n_training: int) -> Self:
        sizes = np.array([binning.size for binning in binnings])
        order = np.argsort(-sizes, kind="stable")
        block_sizes = sizes[order[::LANES]] + 1
        starts = np.cumsum([0, *block_sizes, 0]) * LANES
        by_feature = blank_bins(len(sizes), len(rows))
        by_pair = np.zeros((ceil(len(sizes) / PAIR), n_training, PAIR), np.uint16)
        omitted = np.full(len(block_sizes) * LANES, NO_BIN)
        for slot, feature in enumerate(order.tolist()):
            block, lane = divmod(slot, LANES)
            pair, place = divmod(slot, PAIR)
            binning = binnings[feature]
            _look_up(levels.ranks[feature], rows, binning.bin_of, by_feature[feature])
            # Only a training row without weight can be beyond the last bin.
            of_training = np.minimum(by_feature[feature, :n_training], binning.size)
            by_pair[pair, :, place] = of_training * LANES + int(starts[block] - starts[2 * pair] + lane)
            omitted[slot] = binning.omitted
        incomplete = by_feature[:, :n_training].min(axis=1) == MISSING
        needs_both_scans = incomplete & ~levels.categorical
        return cls(
            by_feature=by_feature,
            by_pair=by_pair,
            sizes=sizes,
            categorical=levels.categorical,
            incomplete=incomplete,
            slots=np.argsort(order),
            starts=starts,
            incomplete_blocks=np.logical_or.reduceat(needs_both_scans[order], np.arange(0, len(order), LANES)),
            omitted=omitted,
            by_remainder=(omitted == 1).astype(np.float64).view([("flag", "f8")]),
        )


def blank_bins(n_features: int, n_rows: int) -> np.ndarray:
    return np.zeros((n_features, ceil(n_rows / WORD) * WORD), np.uint16)


@lean
def _add_up(ranks: np.ndarray, mass: np.ndarray, tally: np.ndarray) -> None:
    for row in range(len(ranks)):
        tally[ranks[row]] += mass[row]


@lean
def _assign(values: np.ndarray, thresholds: np.ndarray, bin_of: np.ndarray) -> None:
    below = 0
    for level in range(len(values) - 1):
        while below < len(thresholds) and thresholds[below] < values[level]:
            below += 1
        bin_of[level] = below + 1
    bin_of[-1] = MISSING


@lean
def _search(values: np.ndarray, thresholds: np.ndarray, missing: int, out: np.ndarray) -> None:
    """A binary search in which all values take a step before any takes its next, so that none waits or branches."""
    for at in range(len(values)):
        out[at] = 0
    n_left = len(thresholds) + 1  # bins that a value may still be in, from `out` on
    while n_left > 1:
        half = n_left // 2
        for at in range(len(values)):
            out[at] += half * (thresholds[np.uintp(out[at] + half - 1)] < values[at])
        n_left -= half
    for at in range(len(values)):
        out[at] = missing if np.isnan(values[at]) else out[at] + 1


@lean
def _look_up(ranks: np.ndarray, rows: np.ndarray, bin_of: np.ndarray, column: np.ndarray) -> None:
    for at in range(len(rows)):
        column[at] = bin_of[ranks[np.uintp(rows[at])]]
