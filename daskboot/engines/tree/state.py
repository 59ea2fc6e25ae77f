"""What the kernels read, and the room that they work in."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.jit import inlined

# A distinct training row. A node's members lie together, so a small node stays in the cache however large the
# table. `copies` counts for min_samples_*, and `pull` is weight × (target − the node's mean).
MEMBER = np.dtype([("row", "u4"), ("copies", "i4"), ("weight", "f8"), ("target", "f8"), ("pull", "f8")], align=True)
# A member's place in its node, and its value of one feature. A gap has the value infinity.
ENTRY = np.dtype([("at", "u4"), ("value", "f4")], align=True)
ONE = np.uint64(1)  # Unsigned indices spare numba the test for negative ones.
RIGHT = np.uint32(2**31)  # added to a member's new place if that is in the right child

SINGLE, OUTPUTS, GINI, ENTROPY = range(4)  # Gini for two classes is SINGLE, on a target of 0 and 1.
MAX_PENDING = 40  # Nodes that wait their turn. The smaller child goes first, so log2(rows) of them suffice.
RADIX_BITS = 11


class Table(NamedTuple):
    """The data, sorted once for all replicates."""

    values: np.ndarray  # (p, n) float32, as scikit-learn's trees see them
    order: np.ndarray  # (p, n) uint32: rows by value, gaps last
    ranks: np.ndarray  # (p, n) uint32: each row's place among the distinct values
    targets: np.ndarray  # (n, outputs) float64: numbers, or class codes
    n_classes: int  # 0 for regression


class Rules(NamedTuple):
    criterion: int
    depths: np.ndarray  # each model's max_depth
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float  # in the units of a gain, per unit of weight
    max_features: int
    random_cuts: bool  # as in extra trees
    keeps_lists: bool  # whether sorted lists are handed down the tree, or a node sorts what it looks at


class Room(NamedTuple):
    """One thread's scratch space. Of an array with two halves, a node uses one and its children the other."""

    weight: np.ndarray  # (n,) each row's, in the tree being grown
    copies: np.ndarray  # (n,)
    members: np.ndarray  # (2, rows + 1)
    moved: np.ndarray  # (rows,) each member's place in its child
    asked: np.ndarray  # positions among the rows to predict, each node's together
    lists: np.ndarray  # (2, p, rows + 1) entries, by value
    packed: np.ndarray  # the same memory, with each entry as one number whose low half is `at`
    line: np.ndarray  # (rows,) entries, for a list that is made on demand
    gathered: np.ndarray  # (rows,) a node's values of one feature
    keys: np.ndarray  # (2, rows)
    buckets: np.ndarray
    features: np.ndarray  # (MAX_PENDING + 1, p) for each waiting node, those not known to be constant in it
    pending: np.ndarray  # (MAX_PENDING, 7)
    sums: np.ndarray  # (2, width) the node's means or class weights, and the same for a scan's right side

    @classmethod
    def of(cls, table: Table, keeps_lists: bool) -> Self:
        p, n = table.values.shape
        lists = np.empty((2, p, (n + 1) * keeps_lists), ENTRY)
        return cls(
            weight=np.empty(n),
            copies=np.empty(n, np.int32),
            members=np.empty((2, n + 1), MEMBER),
            moved=np.empty(n, np.uint32),
            asked=np.empty(n, np.uint32),
            lists=lists,
            packed=lists.view(np.uint64),
            line=np.empty(n, ENTRY),
            gathered=np.empty(n, np.float32),
            keys=np.empty((2, n), np.int64),
            buckets=np.empty(2**RADIX_BITS, np.uint32),
            features=np.empty((MAX_PENDING + 1, p), np.uint32),
            pending=np.empty((MAX_PENDING, 7), np.int64),
            sums=np.empty((2, table.n_classes or table.targets.shape[1])),
        )


@inlined
def advance(state: int) -> int:
    """The next state of a random stream. Only its high bits are good."""
    return state * 6364136223846793005 + 1442695040888963407


@inlined
def branch(state: int, way: int) -> int:
    """An unrelated stream. A node's follows from its path, so it does not depend on what else is grown."""
    state = advance(state + way)
    state = advance(state ^ (state >> 29 & 2**35 - 1))
    return state ^ (state >> 32 & 2**32 - 1)


@inlined
def below(state: int, limit: int) -> int:
    """A whole number from 0 up to the limit, which is at most 2**31."""
    return (state >> 32 & 2**32 - 1) * limit >> 32
