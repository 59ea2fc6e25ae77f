"""Predicting from a grown tree. It needs only the tree's nodes and their sums, and takes any rows."""

import numpy as np

from daskboot.engines.numerics.simd import never_inline
from daskboot.engines.tree.cuts import goes_left
from daskboot.engines.tree.state import ROUNDING, Pruning
from daskboot.jit import inner, spliced

_FURTHER_DOWN = 2**32 - 1  # as the end of a node that stays split


@inner
def find_leaves(nodes: np.ndarray, values: np.ndarray, rows: np.ndarray, walking: np.ndarray, out: np.ndarray) -> None:
    """Write the leaf that each row ends in. `values` are the features, (p, n).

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
                is_left = goes_left(values[node.feature, rows[i]], node.threshold, node.missing_left)
                child = np.uint64(node.left + 1 - is_left)
                out[i] = child
                walking[still] = i
                still += np.uint64(nodes[child].is_split)
            n_walking = still


@inner
def prune(nodes: np.ndarray, pruning: Pruning, costs: np.ndarray, ends: np.ndarray) -> None:
    """Write where each node's rows end in the subtree, within the limits, of least impurity and cost of leaves."""
    never_inline()
    leaf_cost = pruning.alpha * nodes[0].weight
    for at in range(len(nodes) - 1, -1, -1):
        node = nodes[at]
        is_split = (node.turn < pruning.max_leaves) & (node.depth < pruning.max_depth)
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


@spliced
def add_means(nodes: np.ndarray, sums: np.ndarray, ends: np.ndarray, leaves: np.ndarray, out: np.ndarray) -> None:
    """Add to each row of `out` the means or class shares of the node that its leaf was pruned to."""
    for i in range(len(out)):
        end = ends[leaves[i]]
        weight = nodes[end].weight
        for j in range(out.shape[1]):
            out[i, j] += sums[end, j] / weight
