"""The records that the tree kernels read, and the memory that they work in."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.tree.table import SortedTable

ONE = np.uint64(1)  # Unsigned indices spare numba the test for negative ones.
RIGHT_BIT = 31
RIGHT = np.uint32(2**RIGHT_BIT)  # added to a member's new place if that is in the right child
RADIX_BITS = 11  # sorted in one pass; the buckets then fit in the first-level cache
_MAX_WAITING = 41  # Depth first, the smaller child goes ahead, so about log2(rows) nodes wait at most.

SINGLE, OUTPUTS, GINI, ENTROPY = range(4)  # Gini for two classes is SINGLE, on a target of 0 and 1.
# Where a cut sends missing values. If the node has none, those to be predicted follow its larger side.
TO_LARGER, TO_RIGHT, TO_LEFT = -1, 0, 1
NO_FEATURE = -1
NO_GAIN = -1.0  # A real cut gains zero or more.

# A distinct training row. A node's members lie together, so a small node stays in the cache however large the table.
MEMBER = np.dtype(
    [
        ("row", "u4"),
        ("copies", "i4"),  # what min_samples_split and min_samples_leaf count
        ("weight", "f8"),
        ("target", "f8"),
        ("residual", "f8"),  # weight × (target − the node's mean)
    ],
    align=True,
)
# A member's place in its node, and its value of one feature. A missing value is infinity.
ENTRY = np.dtype([("at", "u4"), ("value", "f4")], align=True)
CUT = np.dtype([("feature", "i8"), ("threshold", "f8"), ("missing", "i8"), ("gain", "f8")], align=True)
NODE = np.dtype(
    [
        ("start", "i8"),  # its members, and its entries of each list
        ("stop", "i8"),
        ("query_start", "i8"),  # its queries: the rows to predict that reach it
        ("query_stop", "i8"),
        ("depth", "i8"),
        ("stream", "i8"),
        ("slot", "i8"),  # its row of `TreeWorkspace.features`
        ("n_varying", "i8"),  # the features at the front of that row are not known to be constant in it
        # The rest is known once it has been examined.
        ("weight", "f8"),
        ("copies", "i8"),
        ("impurity", "f8"),  # times the weight
        ("n_tried", "i8"),  # features whose cuts are in `TreeWorkspace.cuts`
        ("feature", "i8"),  # of its best cut
        ("threshold", "f8"),
        ("missing", "i8"),
        ("gain", "f8"),
        # In a tree that is kept whole:
        ("left", "i8"),  # the place of its left child, which the right one follows; 0 if it has none
        ("cost", "f8"),  # of its branch, once that is pruned
        ("is_split", "?"),  # in the pruned branch
        ("is_leaf", "?"),  # of the pruned tree
    ],
    align=True,
)


class TreeSettings(NamedTuple):
    """A model's parameters, in the kernels' terms."""

    criterion: int
    depths: np.ndarray  # each model's max_depth
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float  # in the units of a gain, per unit of weight
    min_impurity: float  # likewise: the splits of a purer node would all be pruned
    max_features: int
    random_cuts: bool  # as in extra trees
    keeps_lists: bool  # whether sorted lists are handed down the tree, or a node sorts what it looks at
    large_node: int  # the rows from which on a node's ties are weighed


class TreeWorkspace(NamedTuple):
    """One thread's scratch space. Of an array with two halves, a node uses one and its children the other."""

    weight: np.ndarray  # (n,) each row's, in the tree being grown
    copies: np.ndarray  # (n,)
    members: np.ndarray  # (2, n + 1) MEMBER
    moved: np.ndarray  # (n,) each member's place in its child
    queries: np.ndarray  # (n,) positions among the rows to predict, each node's together
    lists: np.ndarray  # (2, p, n + 1) ENTRY, by value
    packed: np.ndarray  # the same memory, with each entry as one number whose low half is `at`
    line: np.ndarray  # (n,) ENTRY, for a list that is made on demand
    gathered: np.ndarray  # (n,) a node's values of one feature
    keys: np.ndarray  # (2, n) for sorting
    buckets: np.ndarray  # likewise
    nodes: np.ndarray  # NODE
    queue: np.ndarray  # the leaves that can be split, if the best goes first
    features: np.ndarray  # (slots, p)
    cuts: np.ndarray  # (p,) CUT: the best of each feature that the last node tried
    stake: np.ndarray  # (1,) what hangs on ties
    sums: np.ndarray  # (2, width) the node's means or class weights, and the same for a scan's right side

    @classmethod
    def of(cls, table: SortedTable, keeps_lists: bool, max_leaves: int | None) -> Self:
        """`max_leaves` is that of a tree that is kept whole."""
        n_slots = max_leaves or _MAX_WAITING
        n_features, n_rows = table.values.shape
        lists = np.empty((2, n_features, n_rows + 1 if keeps_lists else 0), ENTRY)
        return cls(
            weight=np.empty(n_rows),
            copies=np.empty(n_rows, np.int32),
            members=np.empty((2, n_rows + 1), MEMBER),
            moved=np.empty(n_rows, np.uint32),
            queries=np.empty(n_rows, np.uint32),
            lists=lists,
            packed=lists.view(np.uint64),
            line=np.empty(n_rows, ENTRY),
            gathered=np.empty(n_rows, np.float32),
            keys=np.empty((2, n_rows), np.int64),
            buckets=np.empty(2**RADIX_BITS, np.uint32),
            nodes=np.empty(2 * n_slots, NODE),
            queue=np.empty(n_slots, np.int64),
            features=np.empty((n_slots, n_features), np.uint32),
            cuts=np.empty(n_features, CUT),
            stake=np.zeros(1),
            sums=np.empty((2, table.n_classes or table.targets.shape[1])),
        )
