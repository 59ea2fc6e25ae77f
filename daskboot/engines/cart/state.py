"""What the kernels read, and the room that they work in."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.jit import kernel

# The kernels allocate nothing, so numba need not count references to the arrays that they hand each other.
lean = kernel(_nrt=False)
inlined = kernel(_nrt=False, forceinline=True)

ENTRY = np.dtype([("row", np.uint32), ("value", np.float32)], align=True)  # A gap has the value infinity.
MASS = np.dtype([("weight", float), ("pull", float)], align=True)  # pull = weight × (target − the node's mean)
SINGLE, OUTPUTS, GINI, ENTROPY = range(4)  # Gini for two classes is SINGLE, on a target of 0 and 1.
MAX_PENDING = 40  # Nodes that wait their turn. The smaller child goes first, so log2(rows) of them suffice.
RADIX_BITS = 11


class Table(NamedTuple):
    """The data, sorted once for all replicates."""

    values: np.ndarray  # (p, n) float32, as scikit-learn's trees see them
    order: np.ndarray  # (p, n) uint32: rows by value, gaps last
    ranks: np.ndarray  # (p, n) uint32: each row's place among the distinct values
    targets: np.ndarray  # (n, outputs) float64
    labels: np.ndarray  # (n,) uint32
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
    """One thread's scratch space. `weight` and `copies` describe the rows of the tree being grown."""

    weight: np.ndarray  # (n,)
    copies: np.ndarray  # (n,) how many rows each counts as, for min_samples_*
    mass: np.ndarray  # (n,)
    goes_left: np.ndarray  # (n,)
    members: np.ndarray  # the training rows, each node's together
    asked: np.ndarray  # positions among the rows to predict, each node's together
    lists: np.ndarray  # (2, p, rows + 1) entries. A node's lists are in one half, and its children's in the other.
    packed: np.ndarray  # the same memory, with each entry as one number whose low half is the row
    line: np.ndarray  # (2, rows) entries, for a list that is made on demand
    gathered: np.ndarray  # (rows,) a node's values of one feature
    keys: np.ndarray  # (2, rows)
    buckets: np.ndarray
    features: np.ndarray  # (MAX_PENDING + 1, p) for each waiting node, those not known to be constant in it
    pending: np.ndarray  # (MAX_PENDING, 7)
    sums: np.ndarray  # (2, width) the node's mean or class weights, and the same for a scan's left side

    @classmethod
    def of(cls, table: Table, keeps_lists: bool) -> Self:
        p, n = table.values.shape
        return cls(
            np.empty(n),
            np.empty(n, np.int32),
            np.empty(n, MASS),
            np.empty(n, np.uint8),
            np.empty(n + 1, np.uint32),
            np.empty(n, np.uint32),
            lists := np.empty((2, p, (n + 1) * keeps_lists), ENTRY),
            lists.view(np.uint64),
            np.empty((2, n), ENTRY),
            np.empty(n, np.float32),
            np.empty((2, n), np.int64),
            np.empty(2**RADIX_BITS, np.uint32),
            np.empty((MAX_PENDING + 1, p), np.uint32),
            np.empty((MAX_PENDING, 7), np.int64),
            np.empty((2, table.n_classes or table.targets.shape[1])),
        )


@inlined
def advance(state: int) -> int:
    """The next state of a random stream. Only its high bits are good."""
    return state * 6364136223846793005 + 1442695040888963407


@inlined
def branch(state: int, way: int) -> int:
    """An unrelated stream. A node's follows from its path, so it does not depend on what else is grown."""
    state = advance(state + way)
    state = advance(state ^ np.int64(np.uint64(state) >> np.uint64(29)))
    return state ^ np.int64(np.uint64(state) >> np.uint64(32))


@inlined
def below(state: int, limit: int) -> np.uint64:
    return (np.uint64(state) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32)
