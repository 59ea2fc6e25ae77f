"""A resample's bins. Each library cuts them in its own way, from how often the resample holds each distinct value."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.simd import LANES
from daskboot.jit import lean

MISSING = 0  # the bin of missing values; the others count from 1
NO_BIN = -1
MAX_BINS = 1024  # Histograms with more would no longer fit in the cache.


@dataclass(frozen=True)
class Levels:
    """The features, sorted once for all replicates."""

    values: list[np.ndarray]  # each feature's distinct values in order, and then NaN
    ranks: np.ndarray  # (p, n) uint32: each row's place among its feature's values
    categorical: np.ndarray  # (p,) bool; the values of such a feature are codes

    @classmethod
    def of(cls, matrix: np.ndarray, categorical: np.ndarray) -> Self:
        values = []
        ranks = np.empty(matrix.shape[::-1], np.uint32)
        for feature, column in enumerate(matrix.T):
            distinct, places = np.unique(np.append(column, np.nan), return_inverse=True)
            values.append(distinct)
            ranks[feature] = places[:-1]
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

    @classmethod
    def at(cls, values: np.ndarray, thresholds: np.ndarray) -> Self:
        """A bin up to and including each threshold, and one above them."""
        bin_of = np.empty(len(values), np.uint16)
        _assign(values, thresholds, bin_of)
        return cls(bin_of, len(thresholds) + 1)


class Bins(NamedTuple):
    """Some rows' bins, laid out for the kernels.

    Features with about as many bins form blocks of `LANES`. In a histogram, a block's cells for one bin lie
    side by side, so that its features are scanned together.
    """

    by_feature: np.ndarray  # (p, rows) uint16
    by_block: np.ndarray  # (blocks, training rows, LANES) uint16: the place of each row's cell in its block
    sizes: np.ndarray  # (p,) each feature's last bin
    categorical: np.ndarray  # (p,)
    incomplete: np.ndarray  # (p,) whether any training row lacks the feature
    slots: np.ndarray  # (p,) each feature's block × LANES + lane
    starts: np.ndarray  # (blocks + 1,) each block's first cell
    incomplete_blocks: np.ndarray  # (blocks,)
    omitted: np.ndarray  # (slots,) each feature's `Binning.omitted`
    by_remainder: np.ndarray  # (slots,) records of one number: 1 where that is the first bin, or else 0

    @classmethod
    def of(cls, levels: Levels, binnings: list[Binning], rows: np.ndarray, n_training: int) -> Self:
        sizes = np.array([binning.size for binning in binnings])
        order = np.argsort(-sizes, kind="stable")
        block_sizes = sizes[order[::LANES]] + 1
        by_feature = np.empty((len(sizes), len(rows)), np.uint16)
        by_block = np.zeros((len(block_sizes), n_training, LANES), np.uint16)
        omitted = np.full(len(block_sizes) * LANES, NO_BIN)
        for slot, feature in enumerate(order.tolist()):
            block, lane = divmod(slot, LANES)
            binning = binnings[feature]
            _place(
                levels.ranks[feature], rows, binning.bin_of, binning.size, by_feature[feature], by_block[block], lane
            )
            omitted[slot] = binning.omitted
        incomplete = by_feature[:, :n_training].min(axis=1) == MISSING
        needs_both_scans = incomplete & ~levels.categorical
        return cls(
            by_feature=by_feature,
            by_block=by_block,
            sizes=sizes,
            categorical=levels.categorical,
            incomplete=incomplete,
            slots=np.argsort(order),
            starts=np.append(0, np.cumsum(block_sizes)) * LANES,
            incomplete_blocks=np.logical_or.reduceat(needs_both_scans[order], np.arange(0, len(order), LANES)),
            omitted=omitted,
            by_remainder=(omitted == 1).astype(np.float64).view([("flag", "f8")]),
        )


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
def _place(
    ranks: np.ndarray, rows: np.ndarray, bin_of: np.ndarray, size: int, column: np.ndarray, block: np.ndarray, lane: int
) -> None:
    for at in range(len(rows)):
        column[at] = bin_of[ranks[np.uintp(rows[at])]]
    for at in range(len(block)):  # Only a training row without weight can be beyond the last bin.
        block[at, lane] = min(column[at], size) * LANES + lane
