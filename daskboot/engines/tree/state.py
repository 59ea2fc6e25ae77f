"""The records that the tree kernels read, and the memory that they work in."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from daskboot.engines.numerics.twister import WORDS
from daskboot.engines.tree.table import SortedTable

ONE = np.uint64(1)  # Unsigned indices spare numba the test for negative ones.
RIGHT_BIT = 31
RIGHT = np.uint32(2**RIGHT_BIT)  # added to a member's new place if that is in the right child
RADIX_BITS = 11  # sorted in one pass; the buckets then fit in the first-level cache
MIN_GAP = np.float32(1e-7)  # scikit-learn cuts only between values that are further apart
MAX_UNLISTED = 2  # Nodes with no more rows sort them on demand, which spares their parents handing lists down.
WALKED_TOGETHER = 1024  # rows to predict: their features then stay in the cache on the way down a tree
UNLIMITED = 2**31 - 1  # as a tree's depth, or its number of leaves

# The criteria: squared error for one output or for several, Gini for two classes or for more, and entropy.
SINGLE, BINARY, OUTPUTS, GINI, ENTROPY = range(5)
# Where a cut sends missing values. If the node has none, those to be predicted follow its larger side.
TO_LARGER, TO_RIGHT, TO_LEFT = -1, 0, 1
ROUNDING = 1e-12  # as a share of a node's weighted impurity: well above the rounding of a sum
NO_SCORE = -1e200  # lower than the score of any real cut

# A distinct training row. A node's members lie together, so a small node stays in the cache however large the table.
MEMBER = np.dtype(
    [
        ("row", "u4"),
        ("copies", "i4"),  # what min_samples_split and min_samples_leaf count
        ("weight", "f8"),
        ("target", "f8"),
        ("residual", "f8"),  # weight × (target − the node's centre)
    ],
    align=True,
)
# A member's place in its node, and its value of one feature. A missing value is infinity.
ENTRY = np.dtype([("at", "u4"), ("value", "f4")], align=True)
NODE = np.dtype(
    [
        # What a prediction reads:
        ("threshold", "f8"),
        ("feature", "u4"),
        ("left", "u4"),  # the place of its left child, which the right one follows
        ("missing_left", "?"),  # whether missing values go left
        ("is_split", "?"),
        ("weight", "f8"),
        # What only growing and pruning read:
        ("impurity", "f8"),
        ("gain", "f8"),  # scikit-learn's "improvement": the fall in impurity, times the node's share of the weight
        ("start", "i4"),  # its members, and its entries of each list
        ("stop", "i4"),
        ("copies", "i4"),
        ("depth", "i4"),
        ("n_constant", "i4"),  # the features at the front of `TreeWorkspace.features` that are constant in it
        ("turn", "i4"),  # how many leaves the tree had when the node was split; UNLIMITED if it never was
    ],
    align=True,
)


class TreeSettings(NamedTuple):
    """The parameters of a tree that is grown, in the kernels' terms."""

    criterion: int
    max_depth: int
    max_leaves: int  # With a limit, the best leaf is split first. Without one, the tree grows depth first.
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float
    max_features: int
    # Whether the sums of weights and targets are the same in any order, as those of whole numbers are. Every score is
    # then scikit-learn's to the last digit. Otherwise its last digits depend on how its sorting has ordered the rows.
    is_exact: bool
    side_first: bool  # whether a random cut draws the side for missing values before its threshold
    keeps_lists: bool  # whether sorted lists are handed down the tree, or a node sorts what it looks at


# For random cuts, as in extra trees: (p, 2) space for what is drawn for the feature at each place, a threshold and a
# side for missing values. None for the best cuts, and numba then compiles no code for random ones.
CutDraws: TypeAlias = np.ndarray | None


class TreeWorkspace(NamedTuple):
    """One thread's scratch space. Of an array with two halves, a node uses one and its children the other."""

    # The tree that was grown last:
    nodes: np.ndarray  # NODE, with each parent before its children
    sums: np.ndarray  # (nodes, width) the weighted sums of the targets, or the classes' weights

    weight: np.ndarray  # (n,) each row's, in the tree being grown
    copies: np.ndarray  # (n,)
    twister: np.ndarray  # the state of the model's `RandomState`
    xorshift: np.ndarray  # (1,) the state of the tree's own generator
    features: np.ndarray  # (p,) in the order that the draws so far have left them in
    members: np.ndarray  # (2, n + 1) MEMBER
    moved: np.ndarray  # (n,) each member's place in its child
    lists: np.ndarray  # (2, p, n + 1) ENTRY, by value
    packed: np.ndarray  # the same memory, with each entry as one number whose low half is `at`
    line: np.ndarray  # (n,) ENTRY, for a list that is made on demand
    gathered: np.ndarray  # (n,) a node's values of one feature
    keys: np.ndarray  # (2, n) for sorting
    buckets: np.ndarray  # likewise
    on_right: np.ndarray  # (width,) the sums of a scan's right side
    stack: np.ndarray  # the nodes that are yet to be examined
    queue: np.ndarray  # the examined leaves, if the best goes first
    costs: np.ndarray  # (nodes,) of each branch, once it is pruned

    @classmethod
    def of(cls, table: SortedTable, keeps_lists: bool, max_leaves: int) -> Self:
        n_features, n_rows = table.values.shape
        n_nodes = 2 * min(n_rows, 2 * max_leaves)  # A leaf that waits for its turn has its children already.
        width = table.n_classes or table.targets.shape[1]
        lists = np.empty((2, n_features, n_rows + 1 if keeps_lists else 0), ENTRY)
        return cls(
            nodes=np.empty(n_nodes, NODE),
            sums=np.empty((n_nodes, width)),
            weight=np.empty(n_rows),
            copies=np.empty(n_rows, np.int32),
            twister=np.empty(WORDS + 1, np.uint32),
            xorshift=np.empty(1, np.uint32),
            features=np.empty(n_features, np.uint32),
            members=np.empty((2, n_rows + 1), MEMBER),
            moved=np.empty(n_rows, np.uint32),
            lists=lists,
            packed=lists.view(np.uint64),
            line=np.empty(n_rows, ENTRY),
            gathered=np.empty(n_rows, np.float32),
            keys=np.empty((2, n_rows), np.int64),
            buckets=np.empty(2**RADIX_BITS, np.uint32),
            on_right=np.empty(width),
            stack=np.empty(n_nodes, np.int64),
            queue=np.empty(n_nodes, np.int64),
            costs=np.empty(n_nodes),
        )
