"""What the kernels read, and the room that they work in."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.numerics.simd import LANES, WORD

SQUARED, POISSON, BINARY, MULTICLASS = range(4)
MAX_LEAVES = 256  # A row's leaf is one byte.
MAX_BINS = 256
CACHE_LINE = 64

# The sums over a histogram's cell, or a row's share. Under plain squared error, hessian and count are one.
_SUMS = {"names": ["gradient", "hessian", "count"], "formats": [np.float64] * 3}
FLAT_CELL = np.dtype({**_SUMS, "offsets": [0, 8, 8], "itemsize": 16}, align=True)  # type: ignore[call-overload]
CURVED_CELL = np.dtype({**_SUMS, "offsets": [0, 8, 16], "itemsize": 32}, align=True)  # type: ignore[call-overload]

LEAF = np.dtype(
    [
        *((name, np.float64) for name in ("gradient", "hessian", "count", "value")),
        ("depth", np.int64),
        # The leaf's best split, and the sums on its left.
        *((name, np.float64) for name in ("gain", "left_gradient", "left_hessian", "left_count")),
        *((name, np.int64) for name in ("feature", "bin", "gaps_left")),
    ],
    align=True,
)


class Rules(NamedTuple):
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf: float
    l2: float
    patience: int  # rounds without a better loss after which to stop
    tol: float
    gaps_first: bool  # the order of the scan that sends gaps left, which decides between equal splits


class Sample(NamedTuple):
    """One replicate's rows: first those that it trains on, then those that only pass through its trees."""

    rows: np.ndarray
    targets: np.ndarray  # (rows,) float64
    copies: np.ndarray  # (training rows,) float64
    weights: np.ndarray  # (training rows,) of each copy
    judges: np.ndarray  # the places of the rows whose loss stops the boosting early, if any
    shares: np.ndarray  # the weight of each in that loss


class Room(NamedTuple):
    """Scratch space for growing one tree after another."""

    leaves: np.ndarray  # (max_leaves,) LEAF
    histograms: np.ndarray  # (max_leaves, cells)
    queue: np.ndarray  # a heap of the leaves that can be split
    leaf_of: np.ndarray  # (rows + a spare word,) uint8
    members: np.ndarray  # the training rows of the newest leaf
    promise: np.ndarray  # (2, slots) for two sibling leaves, about how good each feature's best split is
    running: np.ndarray  # (4, MAX_BINS) a feature's running gradient, hessian and count, and the gains

    @classmethod
    def of(cls, bins: Bins, rules: Rules, cell: np.dtype) -> Self:
        return cls(
            np.zeros(rules.max_leaves, LEAF),
            aligned(rules.max_leaves, int(bins.starts[-1]), cell),
            np.empty(rules.max_leaves, np.int64),
            np.zeros(bins.by_feature.shape[1] + WORD, np.uint8),
            np.empty(bins.by_block.shape[1] + 2 * WORD, np.uint32),
            np.empty((2, len(bins.by_block) * LANES)),
            np.empty((4, MAX_BINS + 8)),
        )


def aligned(n_rows: int, n_columns: int, cell: np.dtype) -> np.ndarray:
    """A table of zeros in which no cell straddles two cache lines."""
    size = n_rows * n_columns * cell.itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray((n_rows, n_columns), cell, memory, -memory.ctypes.data % CACHE_LINE)
