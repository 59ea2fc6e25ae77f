"""The records that the boosting kernels read, and the memory that they work in."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.numerics.simd import WORD

SQUARED, POISSON, BINARY, MULTICLASS = range(4)
MAX_LEAVES = 256  # A row's leaf is one byte.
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
        ("depth", "i8"),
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
MOVE = np.dtype([("feature", "u4"), ("first", "u2"), ("last", "u2"), ("old", "u1")], align=True)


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
    patience: int = 0  # rounds without a better loss after which to stop
    tol: float = 0.0


class BoostingSample(NamedTuple):
    """One replicate's distinct rows: first those that it trains on, then those that only tell when to stop."""

    rows: np.ndarray  # uint32
    targets: np.ndarray  # (rows,) float64
    copies: np.ndarray  # (training rows,) int32
    weights: np.ndarray  # (training rows,) of each copy; empty if all are 1
    validation: np.ndarray  # the places of the rows whose loss stops the boosting early, if any
    validation_shares: np.ndarray  # the weight of each in that loss

    @classmethod
    def of(
        cls,
        copies: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        validation_mass: np.ndarray | None = None,
    ) -> Self:
        """From values for each row of the table. `validation_mass` weighs the validation loss."""
        validation_mass = np.zeros(len(copies)) if validation_mass is None else validation_mass
        training = np.flatnonzero(copies)
        rows = np.concatenate([training, np.flatnonzero((validation_mass > 0) & (copies == 0))])
        validation = np.flatnonzero(validation_mass[rows] > 0)
        return cls(
            rows=rows.astype(np.uint32),
            targets=targets[rows].astype(np.float64, copy=False),
            copies=copies[training].astype(np.int32),
            weights=np.empty(0) if weights is None else weights[training].astype(np.float64),
            validation=validation,
            validation_shares=validation_mass[rows[validation]] / validation_mass.sum(),
        )


class Trees(NamedTuple):
    """Boosted trees, a tree for each round and score. A tree's k-th split made its k-th leaf."""

    n_leaves: np.ndarray  # (trees,) zero for those after an early stop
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


class BoostingWorkspace(NamedTuple):
    """Scratch space for growing one tree after another."""

    derivatives: np.ndarray  # (scores, 2, training rows) float32: the gradient and the hessian of one copy
    copies: np.ndarray  # (training rows,) those that the tree is grown on
    terms: np.ndarray  # (training rows,) cells
    leaves: np.ndarray  # (max_leaves,) LEAF
    histograms: np.ndarray  # (max_leaves, cells)
    numbers: np.ndarray  # the same memory, as float64
    eligible: np.ndarray  # (max_leaves, p) whether a leaf may be split on a feature
    left_bins: np.ndarray  # (max_leaves, bins) which go left, where a leaf's best split is on categories
    queue: np.ndarray  # a heap of the leaves that can be split
    leaf_of: np.ndarray  # (rows + a spare word,) uint8
    members: np.ndarray  # the rows of one leaf
    best_worths: np.ndarray  # (2, 2, slots) of each feature's splits, by sibling leaf and side for missing values
    ranking: np.ndarray  # (2, bins) a feature's categories, as listed and as sorted
    keys: np.ndarray  # (bins,) what they are sorted by

    @classmethod
    def of(cls, bins: Bins, sample: BoostingSample, n_scores: int, max_leaves: int, cell: np.dtype) -> Self:
        n_features, n_rows = bins.by_feature.shape
        n_training = len(sample.copies)
        n_bins = bins.sizes.max() + 2  # with one for missing values, and one for those beyond the last
        terms = _aligned(1, n_training, cell)[0]
        terms.view(np.float64)[:] = 0  # The spare number of a wide cell is summed too.
        histograms = _aligned(max_leaves, int(bins.starts[-1]), cell)
        return cls(
            derivatives=np.empty((n_scores, 2, n_training), np.float32),
            copies=sample.copies.copy(),
            terms=terms,
            leaves=np.zeros(max_leaves, LEAF),
            histograms=histograms,
            numbers=histograms.view(np.float64),
            eligible=np.empty((max_leaves, n_features), bool),
            left_bins=np.empty((max_leaves, n_bins), bool),
            queue=np.empty(max_leaves, np.int64),
            leaf_of=np.zeros(n_rows + WORD, np.uint8),
            members=np.empty(n_rows + 2 * WORD, np.uint32),
            best_worths=np.zeros((2, 2, len(bins.omitted))),
            ranking=np.empty((2, n_bins), np.int64),
            keys=np.empty(n_bins),
        )


def _aligned(n_rows: int, n_columns: int, cell: np.dtype) -> np.ndarray:
    """A table in which no cell straddles two cache lines."""
    memory = np.empty(n_rows * n_columns * cell.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray((n_rows, n_columns), cell, memory, -memory.ctypes.data % _CACHE_LINE)
