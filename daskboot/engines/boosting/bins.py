"""A resample's bins. Each library cuts them in its own way, from how often the resample holds each distinct value."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from daskboot.engines.boosting.joint import Sharing, joints_of
from daskboot.engines.numerics.simd import LANES, WORD
from daskboot.jit import lean

MISSING = 0  # the bin of missing values; the others count from 1
NO_BIN = -1
MAX_BINS = 1024  # Histograms with more would no longer fit in the cache.
BYTES_FROM_ROWS = 2**19  # On fewer rows, bins of one byte would not repay the compiling of a second grower.
_LANE = np.dtype(
    [
        ("by_remainder", "f8"),  # 1 if the feature's omitted bin is its first, or else 0
        ("direction", "f8"),  # 1 if the predictions may only rise with the feature, -1 if only fall, or else 0
    ]
)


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

    @property
    def highest(self) -> int:
        """The highest bin that any value can get."""
        return max(self.size, self.unseen) if self.thresholds is None else len(self.thresholds) + 1

    def for_new_rows(self) -> Self:
        """Without what grows with the table."""
        return self if self.thresholds is None else self._replace(bin_of=self.bin_of[-1:].copy())

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the bins of any values."""
        if self.thresholds is not None:
            _search(values, _padded(self.thresholds), self.bin_of[-1], out)
        else:
            bins = np.array([*self.bin_of[:-1], self.unseen, self.bin_of[-1]])
            out[: len(values)] = bins[np.nan_to_num(values.clip(max=len(bins) - 2), nan=-1).astype(np.intp)]


class Bins(NamedTuple):
    """A resample's bins, laid out for the kernels.

    Features with about as many bins form blocks of `LANES`. In a histogram, a block's cells for one bin lie
    side by side, so that its features are scanned together. A joint has a slot like any feature. The
    joined features have the last slots, and no place in `by_row`.
    """

    by_feature: np.ndarray  # (p, rows rounded up to whole words) uint8 or uint16
    by_row: np.ndarray  # (training rows, the first slots) the same bins, and the joints' codes
    sharing: Sharing
    sizes: np.ndarray  # (p,) each feature's last bin
    categorical: np.ndarray  # (p,)
    incomplete: np.ndarray  # (p,) whether any training row lacks the feature
    slots: np.ndarray  # (p,) each feature's block × LANES + lane
    starts: np.ndarray  # (blocks + 1,) each block's first cell, and then the end
    incomplete_blocks: np.ndarray  # (blocks,)
    omitted: np.ndarray  # (slots,) each feature's `Binning.omitted`
    lanes: np.ndarray  # (slots,) _LANE

    @classmethod
    def of(
        cls,
        by_feature: np.ndarray,
        binnings: list[Binning],
        categorical: np.ndarray,
        directions: np.ndarray,
        n_training: int,
        max_leaves: int,
    ) -> Self:
        """The training rows come first."""
        training = by_feature[:, :n_training]
        sizes = np.array([binning.size for binning in binnings])
        joints = joints_of(training, sizes, max_leaves)
        all_sizes = np.append(sizes, [len(joint.examples) - 1 for joint in joints]).astype(int)
        is_joined = np.isin(np.arange(len(all_sizes)), [feature for joint in joints for feature in joint.features])
        order = np.lexsort((-all_sizes, is_joined))
        slots, joint_slots = np.split(np.argsort(order), [len(sizes)])

        def by_block(values: ArrayLike, blank: int = 0, at: np.ndarray = slots) -> np.ndarray:
            laid_out = np.full((ceil(len(order) / LANES), LANES), blank)
            laid_out.flat[at] = values
            return laid_out

        starts = LANES * np.cumsum([0, *by_block(all_sizes, at=np.argsort(order)).max(axis=1) + 1])
        firsts = (starts[:-1, None] + np.arange(LANES)).ravel()
        by_row = np.empty((n_training, np.count_nonzero(~is_joined)), by_feature.dtype)
        single = np.flatnonzero(~is_joined[: len(sizes)])
        _lay_by_row(by_feature, single, slots, sizes, by_row)
        for slot, joint in zip(joint_slots, joints, strict=True):
            by_row[:, slot] = joint.codes
        omitted = by_block([binning.omitted for binning in binnings], NO_BIN).ravel()
        incomplete = training.min(axis=1) == MISSING
        lanes = np.empty(len(omitted), _LANE)
        lanes["by_remainder"] = omitted == 1
        lanes["direction"] = by_block(directions).ravel()
        return cls(
            by_feature=by_feature,
            by_row=by_row,
            sharing=Sharing.of(joints, firsts[joint_slots], training, sizes, firsts[slots]),
            sizes=sizes,
            categorical=categorical,
            incomplete=incomplete,
            slots=slots,
            starts=starts,
            incomplete_blocks=by_block(incomplete & ~categorical).max(axis=1) > 0,
            omitted=omitted,
            lanes=lanes,
        )


def blank_bins(n_features: int, n_rows: int, dtype: type = np.uint16) -> np.ndarray:
    return np.zeros((n_features, ceil(n_rows / WORD) * WORD), dtype)


def type_of_bins(highest: int, n_rows: int) -> type:
    """XGBoost's 256 bins and its missing values do not fit in a byte."""
    return np.uint8 if n_rows >= BYTES_FROM_ROWS and highest <= np.iinfo(np.uint8).max else np.uint16


@lean
def _lay_by_row(
    by_feature: np.ndarray, features: np.ndarray, slots: np.ndarray, sizes: np.ndarray, by_row: np.ndarray
) -> None:
    """Only a training row without weight can be beyond a feature's last bin."""
    for start in range(0, len(by_row), WORD):
        for feature in features:
            column = by_feature[feature]
            slot = slots[feature]
            size = sizes[feature]
            for row in range(start, min(start + WORD, len(by_row))):
                by_row[np.uintp(row), slot] = min(column[np.uintp(row)], size)


@lean
def _assign(values: np.ndarray, thresholds: np.ndarray, bin_of: np.ndarray) -> None:
    below = 0
    for level in range(len(values) - 1):
        while below < len(thresholds) and thresholds[below] < values[level]:
            below += 1
        bin_of[level] = below + 1
    bin_of[-1] = MISSING


def _padded(thresholds: np.ndarray) -> np.ndarray:
    """With infinite ones added, until the number of bins is a power of two."""
    padded = np.full(2 ** len(thresholds).bit_length() - 1, np.inf)
    padded[: len(thresholds)] = thresholds
    return padded


@lean
def _search(values: np.ndarray, padded: np.ndarray, missing: int, out: np.ndarray) -> None:
    """A binary search that finds one bit of each bin at a time, so that no value waits for another, or branches."""
    for at in range(len(values)):
        out[at] = 0
    half = (len(padded) + 1) // 2  # of the bins that a value may still be in
    while half:
        middles = padded[half - 1 :: 2 * half]
        for at in range(len(values)):
            out[at] = 2 * out[at] + (middles[out[at]] < values[at])
        half //= 2
    for at in range(len(values)):
        out[at] = missing if np.isnan(values[at]) else out[at] + 1
