"""Grown trees as a few flat arrays, and predicting any rows from those alone."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.simd import never_inline
from daskboot.engines.tree.cuts import goes_left
from daskboot.engines.tree.state import ROUNDING, WALKED_TOGETHER, TreeWorkspace
from daskboot.jit import inner, lean, spliced

_FURTHER_DOWN = 2**32 - 1  # as the end of a node that stays split
_KEPT_NODE = np.dtype(
    [("threshold", "f8"), ("feature", "u4"), ("left", "u4"), ("missing_left", "?"), ("is_split", "?")], align=True
)


class Views(NamedTuple):
    """Models that are parts of the same grown trees, each within its own limits."""

    models: np.ndarray  # their positions in the pass
    depths: np.ndarray
    max_leaves: np.ndarray
    alphas: np.ndarray  # what a leaf costs


class Grove(NamedTuple):
    """Trees, end to end. A node's place is counted from the root of its own tree."""

    starts: np.ndarray  # (trees + 1,) where each tree's nodes begin
    nodes: np.ndarray
    values: np.ndarray  # (nodes, width) what a row gets that ends in the node
    ends: np.ndarray  # (views, nodes) the leaf of each view that the node is, or lies beneath

    @classmethod
    def with_room(cls, n_trees: int, views: Views, work: TreeWorkspace) -> Self:
        most_nodes, width = work.sums.shape
        size = n_trees * most_nodes
        ends = np.empty((len(views.models), size), np.uint32)
        return cls(np.zeros(n_trees + 1, np.int64), np.empty(size, _KEPT_NODE), np.empty((size, width)), ends)

    def trimmed(self) -> "Grove":
        """Without the room that the trees did not take."""
        size = self.starts[-1]
        return Grove(self.starts, self.nodes[:size].copy(), self.values[:size].copy(), self.ends[:, :size].copy())

    def add_to(self, sums: np.ndarray, trees: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
        """Add the predictions of some trees to (views, rows, width) sums. `columns` are the features, (p, n)."""
        scratch = np.empty(WALKED_TOGETHER, np.uint32), np.empty(len(rows), np.uint32)
        _add_predictions(self, trees, columns, rows.astype(np.uint32, copy=False), *scratch, sums)


@spliced
def keep_tree(tree: int, n_nodes: int, views: Views, work: TreeWorkspace, grove: Grove) -> None:
    """Copy the tree that was grown last into the grove, with its nodes' means or class shares as their values."""
    start = grove.starts[tree]
    grove.starts[tree + 1] = start + n_nodes
    kept = grove.nodes[start:]
    values = grove.values[start:]
    for at in range(n_nodes):
        node = work.nodes[at]
        kept[at].threshold = node.threshold
        kept[at].feature = node.feature
        kept[at].left = node.left
        kept[at].missing_left = node.missing_left
        kept[at].is_split = node.is_split
        for j in range(values.shape[1]):
            values[at, j] = work.sums[at, j] / node.weight
    for view in range(len(views.models)):
        limits = views.depths[view], views.max_leaves[view], views.alphas[view]
        _prune(work.nodes[:n_nodes], *limits, work.costs, grove.ends[view, start:])


@inner
def _prune(
    nodes: np.ndarray, max_depth: int, max_leaves: int, alpha: float, costs: np.ndarray, ends: np.ndarray
) -> None:
    """Write where each node's rows end in the subtree, within the limits, of least impurity and cost of leaves."""
    never_inline()
    leaf_cost = alpha * nodes[0].weight
    for at in range(len(nodes) - 1, -1, -1):
        node = nodes[at]
        is_split = (node.turn < max_leaves) & (node.depth < max_depth)
        if leaf_cost:
            costs[at] = node.impurity * node.weight + leaf_cost
            if is_split:
                split_cost = costs[node.left] + costs[node.left + 1]
                is_split = split_cost < costs[at] * (1 - ROUNDING)
                costs[at] = min(costs[at], split_cost)
        ends[at] = _FURTHER_DOWN if is_split else at
    for at in range(len(nodes)):
        if nodes[at].is_split and ends[at] != _FURTHER_DOWN:
            ends[nodes[at].left] = ends[nodes[at].left + 1] = ends[at]


@lean
def _add_predictions(
    grove: Grove,
    trees: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    walking: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    for tree in trees:
        start = grove.starts[tree]
        find_leaves(grove.nodes[start:], columns, rows, walking, leaves)
        values = grove.values[start:]
        for view in range(len(sums)):
            ends = grove.ends[view, start:]
            for i in range(len(rows)):
                for j in range(sums.shape[2]):
                    sums[view, i, j] += values[ends[leaves[i]], j]


@inner
def find_leaves(nodes: np.ndarray, columns: np.ndarray, rows: np.ndarray, walking: np.ndarray, out: np.ndarray) -> None:
    """Write the leaf that each row ends in.

    Many rows take a step each before any takes its next, so no step waits for the one before it, and none branches.
    """
    never_inline()
    for first in range(0, len(rows), len(walking)):
        size = min(len(walking), len(rows) - first)
        for i in range(size):
            walking[i] = first + i
            out[np.uint64(first + i)] = 0
        n_walking = np.uint64(size * nodes[0].is_split)
        while n_walking:
            still = np.uint64(0)
            for i in walking[:n_walking]:
                node = nodes[out[i]]
                is_left = goes_left(columns[node.feature, rows[i]], node.threshold, node.missing_left)
                child = np.uint64(node.left + 1 - is_left)
                out[i] = child
                walking[still] = i
                still += np.uint64(nodes[child].is_split)
            n_walking = still
