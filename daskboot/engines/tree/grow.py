"""Growing a tree, node after node in scikit-learn's order."""

import numpy as np

from daskboot.engines.numerics import heap
from daskboot.engines.tree import lists
from daskboot.engines.tree.cuts import Cut, NodeContents, best_cut, random_cut
from daskboot.engines.tree.draws import draw_features, seed_splitter
from daskboot.engines.tree.nodes import hand_down, make_root, part, sum_up
from daskboot.engines.tree.state import (
    BINARY,
    MAX_UNLISTED,
    NO_SCORE,
    OUTPUTS,
    ROUNDING,
    SINGLE,
    TO_LARGER,
    UNLIMITED,
    CutDraws,
    TreeSettings,
    TreeWorkspace,
)
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, spliced

_EPSILON = np.finfo(float).eps  # scikit-learn takes a smaller impurity for none


@spliced
def grow(cut_draws: CutDraws, table: SortedTable, settings: TreeSettings, work: TreeWorkspace) -> int:
    """Leave a tree in `work.nodes` and `work.sums`, and count its nodes.

    Its rows are given by `work.weight` and `work.copies`, and its `RandomState` by `work.twister`.
    """
    nodes = work.nodes
    best_first = settings.max_leaves < UNLIMITED
    seed_splitter(work)
    total = make_root(table, settings, work)
    _open(np.int64(0), table, settings, work)
    work.stack[0] = 0
    n_nodes = n_leaves = n_stacked = np.int64(1)
    n_queued = np.int64(0)
    while (n_stacked or n_queued) and n_leaves < settings.max_leaves:
        if n_stacked:
            n_stacked -= 1
            at = work.stack[n_stacked]
            _examine(at, n_nodes, total, cut_draws, table, settings, work)
            n_nodes += 2 * (nodes[at].left > 0)
            if best_first:
                heap.push(work.queue, n_queued, at, nodes)
                n_queued += 1
                continue
        else:
            at = heap.pop(work.queue, n_queued, nodes)
            n_queued -= 1
        node = nodes[at]
        if node.left:
            if settings.keeps_lists and _needs_lists(node, total, settings, work):
                hand_down(node, len(table.kept), work)
            node.is_split = True
            node.turn = n_leaves
            n_leaves += 1
            work.stack[n_stacked] = node.left + 1
            work.stack[n_stacked + 1] = node.left
            n_stacked += 2
    return int(n_nodes)


@spliced
def _open(at: int, table: SortedTable, settings: TreeSettings, work: TreeWorkspace) -> None:
    """Make a leaf of a node that has its members."""
    node = work.nodes[at]
    node.left = 0
    node.gain = 0.0
    node.is_split = False
    node.turn = UNLIMITED
    members = work.members[node.depth & 1, node.start : node.stop]
    sum_up(node, members, table.targets, settings.criterion, settings.is_exact, work.sums[at])


@inlined
def _may_split(node: np.record, total: float, settings: TreeSettings) -> bool:
    return (
        (node.depth < settings.max_depth)
        & (node.impurity > _EPSILON)
        & (node.copies >= max(settings.min_split, 2 * settings.min_leaf))
        & (node.weight >= 2 * (settings.min_weight_fraction * total))
    )


@spliced
def _needs_lists(node: np.record, total: float, settings: TreeSettings, work: TreeWorkspace) -> bool:
    """Whether one of the node's children will be searched, and is too large to be sorted on demand."""
    is_needed = False
    for child in work.nodes[node.left : node.left + 2]:
        is_needed |= _may_split(child, total, settings) & (child.stop - child.start > MAX_UNLISTED)
    return is_needed


@spliced
def _examine(
    at: int,
    free: int,
    total: float,
    cut_draws: CutDraws,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
) -> None:
    """Give a node with a good enough cut two children, from the place `free` on. `total` is the root's weight."""
    node = work.nodes[at]
    if not _may_split(node, total, settings):
        return
    sums = work.sums[at]
    is_uncentred = settings.criterion == BINARY or (settings.criterion == SINGLE and settings.is_exact)
    residual = sums[len(sums) - 1] if is_uncentred else 0.0
    rounding = ROUNDING * node.impurity * node.weight
    margin = 0.0 if settings.is_exact else rounding
    min_leaf_weight = settings.min_weight_fraction * total
    members = work.members[node.depth & 1, node.start : node.stop]
    is_squared = settings.criterion in (SINGLE, OUTPUTS)
    impurity = node.impurity * node.weight * (len(sums) if is_squared else 1)
    uncut_score = residual * residual / node.weight if is_squared else -impurity
    contents = NodeContents(members, sums, node.weight, residual, node.copies, min_leaf_weight, uncut_score, margin)
    perfect = uncut_score + impurity - rounding  # No cut scores more.
    cut = _search(node, contents, perfect, cut_draws, table, settings, work)
    if cut.score == NO_SCORE:
        return
    if settings.max_leaves < UNLIMITED:  # scikit-learn then finds each node's constant features anew.
        node.n_constant = 0
    node.left = free
    part(node, cut, table, work)
    for child in range(free, free + 2):
        _open(child, table, settings, work)
    node.gain = _gain(node, work.nodes[free], work.nodes[free + 1], total, settings.is_exact)
    if node.gain + _EPSILON < settings.min_decrease:
        node.left = 0
        node.gain = 0.0


@spliced
def _search(
    node: np.record,
    contents: NodeContents,
    perfect: float,
    cut_draws: CutDraws,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
) -> Cut:
    """The first of the best cuts among the features that the node draws. Notes its feature."""
    size = len(contents.members)
    first_tried = draw_features(node, contents.members, cut_draws, table, settings, work)
    best = Cut(NO_SCORE, 0.0, TO_LARGER)
    place = len(table.kept)
    while place > first_tried and best.score < perfect:
        place -= 1
        feature = work.features[place]
        if cut_draws is not None:
            cut = random_cut(feature, cut_draws[place], contents, table, settings, work)
        else:
            if settings.keeps_lists and size > MAX_UNLISTED:
                entries = work.lists[node.depth & 1, feature, node.start : node.stop]
            else:
                entries = work.line[:size]
                lists.sort(contents.members, table.ranks[feature], table.values[feature], work)
                lists.finish(entries, table.filled & table.incomplete[feature])
            cut = best_cut(entries, best.score, contents, table, settings, work)
        if cut.score > best.score + contents.margin:
            best = cut
            node.feature = feature
    return best


@spliced
def _gain(node: np.record, left: np.record, right: np.record, total: float, is_exact: bool) -> float:
    """Only rounding makes it negative, and only in exact sums is that rounding scikit-learn's own."""
    fall = node.impurity - right.weight / node.weight * right.impurity - left.weight / node.weight * left.impurity
    return node.weight / total * (fall if is_exact else max(fall, 0.0))
