"""The records that the boosting kernels read, and the memory that they work in."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.numerics.simd import WORD

SQUARED, HUBER, PSEUDO_HUBER, QUANTILE, TWEEDIE, BINARY, MULTICLASS = range(7)
# Which leaf is split next. Where the order makes no difference, depth first keeps the fewest histograms.
BEST_FIRST, BREADTH_FIRST, DEPTH_FIRST = range(3)
MAX_LEAVES = 2**16 - 1  # A row's leaf takes two bytes, and the last number stands for no leaf.
NO_FEATURE = -1
_CACHE_LINE = 64  # bytes

# The sums over a histogram's cell, or one row's terms in them. A narrow cell has no count of its own, and gives its
# hessian for one. That serves where they are equal, and where the library does not count.
_SUMS = {"names": ["gradient", "hessian", "count"], "formats": [np.float64] * 3}
NARROW_CELL = np.dtype({**_SUMS, "offsets": [0, 8, 8], "itemsize": 16}, align=True)  # type: ignore[call-overload]
WIDE_CELL = np.dtype({**_SUMS, "offsets": [0, 8, 16], "itemsize": 32}, align=True)  # type: ignore[call-overload]

LEAF = np.dtype(
    [
        ("gradient", "f8"),
        ("hessian", "f8"),
        ("count", "f8"),
        ("value", "f8"),
        ("lowest", "f8"),  # that the values of its offspring may be
        ("highest", "f8"),
        ("depth", "i8"),
        ("n_rows", "i8"),
        ("histogram", "i8"),  # its place among the workspace's
        ("summed_hessian", "f8"),  # over its rows, which LightGBM's padding leaves a few last digits off `hessian`
        ("drift", "f8"),  # how much of that difference is in each omitted bin of its histogram
        # The leaf's best split,
        ("feature", "i8"),
        ("gain", "f8"),
        ("bin", "i8"),  # the last one on the left; for categories see `BoostingWorkspace.left_bins`
        ("missing_left", "i8"),
        ("l2", "f8"),  # the penalty on the children's values
        # and the sums on the left of that split.
        ("left_gradient", "f8"),
        ("left_hessian", "f8"),
        ("left_count", "f8"),
    ],
    align=True,
)
# A split, as it moves rows from an old leaf to a new one: those whose bin is in a range, which may wrap around.
MOVE = np.dtype([("feature", "u4"), ("first", "u2"), ("last", "u2"), ("old", "u2"), ("is_small", "?")], align=True)


class Loss(NamedTuple):
    kind: int
    shape: float = 0.0  # Huber's threshold, the quantile, or Tweedie's power: 1 for Poisson's loss, 2 for the gamma
    damping: float = 0.0  # Poisson's hessian is taken at a score that is so much higher
    slopes: tuple[float, float, float] = (0.0, 0.0, 0.0)  # of a quantile's loss: below, at and above the target

    @classmethod
    def absolute(cls, slope_at_target: float) -> Self:
        return cls(QUANTILE, 0.5, slopes=(-1.0, slope_at_target, 1.0))

    @classmethod
    def pinball(cls, quantile: float, target_is_below: bool) -> Self:
        """`target_is_below` a score that equals it, as far as the slope goes."""
        return cls(QUANTILE, quantile, slopes=(-quantile, target_is_below - quantile, 1 - quantile))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Those of a regression."""
        return np.exp(scores) if self.kind == TWEEDIE else scores


class BoostingSettings(NamedTuple):
    """A model's parameters, in the kernels' terms."""

    traits: int  # the bits of `Trait` that the model's library has
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_count: float  # in a leaf
    min_hessian: float  # likewise
    l2: float
    l1: float = 0.0
    min_gain: float = 0.0  # which a split must exceed
    padding: float = 0.0  # added to the hessian of each side of a split
    estimates_counts: bool = False  # whether a bin's count is taken to be its share of the leaf's hessian, rounded
    missing_first: bool = False  # whether the scan that sends missing values left starts with them, or from the right
    order: int = BEST_FIRST
    is_bounded: bool = False  # whether `max_step` or a monotone feature limits the leaves' values
    max_step: float = np.inf


class BoostingSample(NamedTuple):
    """The distinct rows that one replicate trains on."""

    rows: np.ndarray  # uint32
    targets: np.ndarray  # float64
    copies: np.ndarray  # int32
    weights: np.ndarray  # of each copy; empty if all are 1

    @classmethod
    def of(cls, copies: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> Self:
        """From values for each row of the table."""
        rows = np.flatnonzero(copies)
        return cls(
            rows=rows.astype(np.uint32),
            targets=targets[rows].astype(np.float64, copy=False),
            copies=copies[rows].astype(np.int32),
            weights=np.empty(0) if weights is None else weights[rows].astype(np.float64),
        )


class Trees(NamedTuple):
    """Boosted trees, a tree for each round and score. A tree's k-th split made its k-th leaf."""

    n_leaves: np.ndarray  # (trees,)
    moves: np.ndarray  # (trees, max_leaves) MOVE
    moved_bins: np.ndarray  # (trees, max_leaves, bins) in place of a range, for a split on categories
    steps: np.ndarray  # (trees, max_leaves) what each leaf adds to a score
    categorical: np.ndarray  # (p,)

    @classmethod
    def with_room(cls, n_trees: int, max_leaves: int, bins: Bins) -> Self:
        shape = (n_trees, max_leaves)
        n_bins = bins.sizes[bins.categorical].max(initial=-2) + 2  # with those for missing and unseen categories
        moved_bins = np.zeros((*shape, n_bins), bool)
        return cls(np.zeros(n_trees, np.int64), np.zeros(shape, MOVE), moved_bins, np.zeros(shape), bins.categorical)

    def resized(self, max_leaves: int) -> "Trees":
        """With room for so many leaves in each tree."""
        arrays = {}
        for name in ("moves", "moved_bins", "steps"):
            old = getattr(self, name)[:, :max_leaves]
            arrays[name] = np.zeros((len(old), max_leaves, *old.shape[2:]), old.dtype)
            arrays[name][:, : old.shape[1]] = old
        return self._replace(**arrays)

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        if len(parts) == 1:
            return parts[0]
        max_leaves = max(part.steps.shape[1] for part in parts)
        *of_each_tree, categorical = zip(*(part.resized(max_leaves) for part in parts), strict=True)
        return cls._make([*(np.concatenate(alike, dtype=alike[0].dtype) for alike in of_each_tree), categorical[0]])


class Membership(NamedTuple):
    """Which rows are in which leaf of one tree."""

    n_rows: int
    leaf_of: np.ndarray  # (rows rounded up to whole words,) uint16
    moved: np.ndarray  # the rows of the newest leaf, once they are listed
    lists: np.ndarray  # the rows of the small leaves, leaf after leaf
    spans: np.ndarray  # (max_leaves + 1, 2) each leaf's range in `lists`, if any, and lastly the range that is in use

    @classmethod
    def of(cls, n_rows: int, max_leaves: int) -> Self:
        leaf_of = np.full(ceil(n_rows / WORD) * WORD, MAX_LEAVES, np.uint16)
        moved, lists = np.empty((2, n_rows + WORD), np.uint32)
        return cls(n_rows, leaf_of, moved, lists, np.empty((max_leaves + 1, 2), np.int64))


class BoostingWorkspace(NamedTuple):
    """Scratch space for growing one tree after another."""

    derivatives: np.ndarray  # (scores, 2, rows) float32: the gradient and the hessian of one copy
    copies: np.ndarray  # (rows,) those that the tree is grown on
    terms: np.ndarray  # (rows,) cells
    plain: np.ndarray  # the same memory, as float64. Before a tree has its terms, that is scratch space.
    leaves: np.ndarray  # (max_leaves,) LEAF
    histograms: np.ndarray  # (histograms, cells)
    numbers: np.ndarray  # the same memory, as float64
    spare: np.ndarray  # a stack of the histograms that no leaf holds. The one on top is still in the cache.
    eligible: np.ndarray  # (max_leaves, p) whether a leaf may be split on a feature
    offered: np.ndarray  # (2, p) the features that have been drawn for the left and for the right child
    left_bins: np.ndarray  # (max_leaves, bins) which go left, where a leaf's best split is on categories
    queue: np.ndarray  # the leaves that can be split
    best_worths: np.ndarray  # (2, 2 × slots) of each feature's splits in two siblings, by side for missing values
    ranking: np.ndarray  # (2, bins) a feature's categories, as listed and as sorted
    keys: np.ndarray  # (bins,) what they are sorted by

    @classmethod
    def of(cls, bins: Bins, sample: BoostingSample, n_scores: int, settings: BoostingSettings, cell: np.dtype) -> Self:
        n_features = len(bins.sizes)
        n_rows = len(sample.copies)
        max_leaves = settings.max_leaves
        n_bins = bins.sizes.max() + 2  # with one for missing values, and one for those beyond the last
        terms = _aligned(1, n_rows, cell)[0]
        terms.view(np.float64)[:] = 0  # The spare number of a wide cell is summed too.
        histograms = _aligned(n_histograms(settings), int(bins.starts[-1]), cell)
        return cls(
            derivatives=np.empty((n_scores, 2, n_rows), np.float32),
            copies=sample.copies.copy(),
            terms=terms,
            plain=terms.view(np.float64),
            leaves=np.zeros(max_leaves, LEAF),
            histograms=histograms,
            numbers=histograms.view(np.float64),
            spare=np.empty(len(histograms), np.int64),
            eligible=np.empty((max_leaves, n_features), bool),
            offered=np.ones((2, n_features), bool),
            left_bins=np.empty((max_leaves, n_bins), bool),
            queue=np.empty(2 * max_leaves, np.int64),
            best_worths=np.zeros((2, 2 * len(bins.omitted))),
            ranking=np.empty((2, n_bins), np.int64),
            keys=np.empty(n_bins),
        )


def n_histograms(settings: BoostingSettings) -> int:
    """One for each leaf that may wait to be split."""
    return min(settings.max_leaves, settings.max_depth + 1) if settings.order == DEPTH_FIRST else settings.max_leaves


def _aligned(n_rows: int, n_columns: int, cell: np.dtype) -> np.ndarray:
    """A table in which no cell straddles two cache lines."""
    memory = np.empty(n_rows * n_columns * cell.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray((n_rows, n_columns), cell, memory, -memory.ctypes.data % _CACHE_LINE)
