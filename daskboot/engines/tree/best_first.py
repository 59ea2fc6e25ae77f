"""Growing a whole tree, best leaf first, and pruning it. `max_leaf_nodes` and `ccp_alpha` depend on every branch."""

from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics import heap
from daskboot.engines.tree.cuts import tie_margin
from daskboot.engines.tree.nodes import add_prediction, descend, examine, hand_down, make_root, part, sum_up
from daskboot.engines.tree.state import NO_FEATURE, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.engines.tree.ties import weigh_ties
from daskboot.jit import inner, spliced


class Pruning(NamedTuple):
    """Each model's limits."""

    max_leaves: np.ndarray
    alphas: np.ndarray  # what a leaf costs, in the units of a gain, per unit of weight


@spliced
def grow_best_first(
    stream: int, max_leaves: int, rows: np.ndarray, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> int:
    """Leave a tree in `work.nodes`, and count them. The k-th split makes the nodes 2k − 1 and 2k."""
    nodes = work.nodes
    total = make_root(stream, len(rows), table, settings, work)
    n_examined = n_waiting = np.int64(0)
    n_leaves = 1
    while True:
        while n_examined < 2 * n_leaves - 1:
            examine(nodes[n_examined], total, table, settings, work)
            weigh_ties(nodes[n_examined], rows, table, settings, work)
            nodes[n_examined].left = 0
            if nodes[n_examined].feature != NO_FEATURE:
                heap.push(work.queue, n_waiting, n_examined, nodes)
                n_waiting += 1
            n_examined += 1
        if n_waiting == 0 or n_leaves == max_leaves:
            return int(n_examined)
        node = nodes[heap.pop(work.queue, n_waiting, nodes)]
        n_waiting -= 1
        n_left, n_queries_left = part(node, rows, table, work)
        hand_down(node, n_left, max(n_left, node.stop - node.start - n_left), n_leaves, settings, work)
        parted = work.members[~node.depth & 1]
        for i in range(node.start, node.stop):  # Its grandchildren will then only reorder the node's own members.
            work.members[node.depth & 1, i] = parted[i]
        for to_right in (False, True):
            nodes[n_examined + to_right] = node
            slot = n_leaves if to_right else node.slot
            descend(nodes[n_examined + to_right], to_right, n_left, n_queries_left, slot)
        node.left = n_examined
        n_leaves += 1


@spliced
def predict_best_first(
    stream: int,
    pruning: Pruning,
    rows: np.ndarray,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
    out: np.ndarray,
) -> None:
    """Add to `out`, of shape (models, rows, width), what each model's part of one tree predicts for `rows`."""
    max_leaves = 0
    for of_model in pruning.max_leaves:
        max_leaves = max(max_leaves, of_model)
    nodes = work.nodes[: grow_best_first(stream, max_leaves, rows, table, settings, work)]
    for model in range(len(out)):
        prune(nodes, pruning.max_leaves[model], settings.depths[model], pruning.alphas[model])
        for node in nodes:
            if node.is_leaf and node.query_start < node.query_stop:
                sum_up(node, table, settings.criterion, work.members, work.sums[0])
                add_prediction(node, table, work, out[model])


@inner
def prune(nodes: np.ndarray, max_leaves: int, max_depth: int, alpha: float) -> None:
    """Mark the leaves of the tree that has the least impurity and cost of leaves, among those within the limits."""
    leaf_cost = alpha * nodes[0].weight
    for at in range(len(nodes) - 1, -1, -1):
        node = nodes[at]
        node.cost = node.impurity + leaf_cost
        node.is_split = 0 < node.left < 2 * max_leaves - 1 and node.depth < max_depth
        if node.is_split and alpha > 0:
            split_cost = nodes[node.left].cost + nodes[node.left + 1].cost
            node.is_split = split_cost < node.cost - tie_margin(node.cost)
            node.cost = min(node.cost, split_cost)
        node.is_leaf = at == 0
    for node in nodes:  # A leaf that is split hands that role to its children.
        if node.is_leaf and node.is_split:
            node.is_leaf = False
            nodes[node.left].is_leaf = True
            nodes[node.left + 1].is_leaf = True
