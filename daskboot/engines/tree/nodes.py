"""The steps that grow a tree: make the root, examine a node for its best cut, and split it.

The rows to predict, the queries, go down the tree with the training rows. A node's members and its queries each
take a range of the workspace, which its children divide between them.
"""

import numpy as np

from daskboot.engines.tree import lists
from daskboot.engines.tree.cuts import MIN_GAP, Cut, NodeContents, best_cut, random_cut, tie_margin, xlogx
from daskboot.engines.tree.state import (
    ENTROPY,
    GINI,
    NO_FEATURE,
    NO_GAIN,
    OUTPUTS,
    RIGHT,
    RIGHT_BIT,
    TO_LARGER,
    TO_LEFT,
    TreeSettings,
    TreeWorkspace,
)
from daskboot.engines.tree.streams import advance, below, branch
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, inner, spliced

_PURE = np.finfo(float).eps  # scikit-learn takes a smaller impurity for none
_MAX_UNLISTED = 2  # Nodes with no more rows sort them on demand, which spares their parents handing lists down.


@inner
def make_root(stream: int, n_queries: int, table: SortedTable, settings: TreeSettings, work: TreeWorkspace) -> float:
    """Make the first node the root of the rows that have weight, and give that weight."""
    size = 0
    total = 0.0
    for row in range(len(work.weight)):
        weight = work.weight[row]
        member = work.members[0, np.uint64(size)]
        member.row = row
        member.copies = work.copies[row]
        member.weight = weight
        member.target = table.targets[row, 0]
        work.moved[row] = size + RIGHT * (weight == 0)
        size += weight > 0
        total += weight
    for i in range(n_queries):
        work.queries[i] = i
    for i in range(len(table.kept)):
        feature = table.kept[i]
        work.features[0, i] = feature
        if settings.keeps_lists:
            lists.select(table.order[feature], table.values[feature], work.moved, work.lists[0, feature])
            lists.finish(work.lists[0, feature, :size], table.filled & table.incomplete[feature])
    root = work.nodes[0]
    root.start = root.query_start = root.depth = root.slot = 0
    root.stop = size
    root.query_stop = n_queries
    root.n_varying = len(table.kept)
    root.stream = branch(stream, np.int64(0))
    return total


@spliced
def examine(node: np.record, total: float, table: SortedTable, settings: TreeSettings, work: TreeWorkspace) -> None:
    """Note the node's totals and its best cut. A leaf gets NO_FEATURE. `total` is the root's weight."""
    sum_up(node, table, settings.criterion, work.members, work.sums[0])
    node.feature = NO_FEATURE
    node.gain = NO_GAIN
    min_leaf_weight = settings.min_weight_fraction * total
    if (
        node.depth < settings.max_depth
        and node.impurity > _PURE * node.weight * table.targets.shape[1]
        and node.impurity > settings.min_impurity * total
        and node.copies >= max(settings.min_split, 2 * settings.min_leaf)
        and node.weight >= 2 * min_leaf_weight
    ):
        members = work.members[node.depth & 1, node.start : node.stop]
        contents = NodeContents(members, node.weight, node.copies, node.impurity, min_leaf_weight)
        _search(node, contents, table, settings, work)
        if node.gain + _PURE * total < settings.min_decrease * total:
            node.feature = NO_FEATURE


@inlined
def sum_up(node: np.record, table: SortedTable, criterion: int, halves: np.ndarray, sums: np.ndarray) -> None:
    """Note the node's totals, and write its means or its class weights to `sums`."""
    members = halves[node.depth & 1, node.start : node.stop]
    weight = impurity = 0.0
    copies = 0
    for member in members:
        weight += member.weight
        copies += member.copies
    if criterion in (GINI, ENTROPY):
        impurity = _sum_up_classes(members, weight, criterion, sums)
    else:
        for j in range(table.targets.shape[1]):
            if criterion == OUTPUTS:
                for member in members:
                    member.target = table.targets[member.row, j]
            centre = members[0].target  # So equal targets have exactly their own mean.
            offset = 0.0
            for member in members:
                offset += member.weight * (member.target - centre)
            for member in members:
                distance = member.target - centre - offset / weight
                member.residual = member.weight * distance
                impurity += member.residual * distance
            if table.n_classes:  # Two of them: the offset is the weight of the class that the first member lacks.
                sums[np.uint32(centre)] = weight - abs(offset)
                sums[np.uint32(1 - centre)] = abs(offset)
            else:
                sums[j] = centre + offset / weight
    node.weight = weight
    node.copies = copies
    node.impurity = impurity


@inlined
def _sum_up_classes(members: np.ndarray, weight: float, criterion: int, sums: np.ndarray) -> float:
    """Write each class's weight, and give the impurity."""
    for j in range(len(sums)):
        sums[j] = 0
    for member in members:
        sums[np.uint32(member.target)] += member.weight
    impurity = xlogx(weight) if criterion == ENTROPY else weight
    for of_class in sums:
        impurity -= xlogx(of_class) if criterion == ENTROPY else of_class * (of_class / weight)
    return impurity


@spliced
def _search(
    node: np.record, contents: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> None:
    """Draw features one by one, and note the first of their best cuts. Those found constant are moved to the back.

    As in scikit-learn, constant features count towards `max_features`, but the search goes on until one varies.
    """
    features = work.features[node.slot]
    size = len(contents.members)
    listed = settings.keeps_lists and size > _MAX_UNLISTED
    limited = settings.max_features < len(table.kept)
    margin = tie_margin(contents.impurity)
    stream = node.stream
    n_varying = node.n_varying
    n_tried = n_drawn = 0
    bar = 0.0  # what the next cut must reach
    enough = contents.impurity if contents.copies < settings.large_node else np.inf  # No cut gains more.
    while n_tried < n_varying and (n_drawn < settings.max_features or not n_tried) and bar < enough:
        stream = advance(stream)
        n_undrawn = len(table.kept) - n_drawn if limited else n_varying - n_tried
        at = n_tried + below(stream, n_undrawn)
        n_drawn += 1
        if at >= n_varying:
            continue
        feature = features[at]
        cut = Cut(NO_GAIN, 0.0, TO_LARGER)
        if settings.random_cuts:
            stream = advance(stream)
            varies, cut = random_cut(table.values[feature], stream, contents, table, settings, work)
        else:
            if listed:
                entries = work.lists[node.depth & 1, feature, node.start : node.stop]
            else:
                entries = work.line[:size]
                lists.sort(contents.members, table.ranks[feature], table.values[feature], work)
                lists.finish(entries, table.filled & table.incomplete[feature])
            varies = entries[size - 1].value > entries[0].value + MIN_GAP
            if varies:
                cut = best_cut(entries, contents, table, settings, work)
        n_varying -= not varies
        place = n_tried if varies else n_varying
        features[at] = features[place]
        features[place] = feature
        noted = work.cuts[n_tried]
        noted.feature = feature
        noted.gain, noted.threshold, noted.missing = cut
        n_tried += varies
        if cut.gain >= bar:
            bar = cut.gain + margin
            node.feature = feature
            node.gain = cut.gain
            node.threshold = cut.threshold
            node.missing = cut.missing
    node.n_varying = n_varying
    node.n_tried = n_tried


@inlined
def goes_left(value: float, threshold: float, missing: int) -> bool:
    is_below = (value <= threshold) & (value < np.inf)  # The threshold may be infinite too.
    return is_below | ((value == np.inf) & (missing == TO_LEFT))


@inlined
def part(node: np.record, rows: np.ndarray, table: SortedTable, work: TreeWorkspace) -> tuple[int, int]:
    """Put the members and the queries that go left first, and count each. `rows` are the rows to predict."""
    values = table.values[node.feature]
    threshold = node.threshold
    missing = node.missing
    members = work.members[node.depth & 1, node.start : node.stop]
    n_left = copies_left = 0
    for i in range(len(members)):
        is_left = goes_left(values[members[i].row], threshold, missing)
        work.moved[i] = n_left if is_left else RIGHT + i - n_left
        n_left += is_left
        copies_left += is_left * members[i].copies
    children = work.members[~node.depth & 1, node.start : node.stop]
    for i in range(len(members)):
        is_right = work.moved[i] >> RIGHT_BIT
        children[np.uint64(work.moved[i] + is_right * (n_left - RIGHT))] = members[i]

    if missing == TO_LARGER and 2 * copies_left > node.copies:
        missing = TO_LEFT
    queries = work.queries[node.query_start : node.query_stop]
    n_queries_left = 0
    for i in range(len(queries)):
        query = queries[i]
        queries[i] = queries[np.uint64(n_queries_left)]
        queries[np.uint64(n_queries_left)] = query
        n_queries_left += goes_left(values[rows[query]], threshold, missing)
    return n_left, n_queries_left


@inlined
def hand_down(
    node: np.record, n_left: int, largest: int, slot: int, settings: TreeSettings, work: TreeWorkspace
) -> None:
    """Give a parted node's children their lists, and a second `slot` of features.

    `largest` is the size of the larger child that will be examined.
    """
    features = work.features[node.slot, : node.n_varying]
    if settings.keeps_lists and node.depth + 1 < settings.max_depth and largest > _MAX_UNLISTED:
        start = node.start
        stop = node.stop
        own = work.packed[node.depth & 1]
        children = work.packed[~node.depth & 1]
        for feature in features:
            lists.hand_down(own[feature, start:stop], work.moved, n_left, children[feature, start:stop])
    for i in range(len(features)):
        work.features[slot, i] = features[i]


@inlined
def descend(node: np.record, to_right: bool, n_left: int, n_queries_left: int, slot: int) -> None:
    """Turn the record of a parted node into that of one of its children."""
    middle = node.start + n_left
    query_middle = node.query_start + n_queries_left
    node.start = middle if to_right else node.start
    node.stop = node.stop if to_right else middle
    node.query_start = query_middle if to_right else node.query_start
    node.query_stop = node.query_stop if to_right else query_middle
    node.depth += 1
    node.stream = branch(node.stream, 1 + to_right)
    node.slot = slot


@inlined
def add_prediction(node: np.record, table: SortedTable, work: TreeWorkspace, out: np.ndarray) -> None:
    """Add the means or the class shares of the node that was summed up last to its queries' rows of `out`."""
    for j in range(out.shape[1]):
        value = work.sums[0, j] / node.weight if table.n_classes else work.sums[0, j]
        if value:
            for query in work.queries[node.query_start : node.query_stop]:
                out[query, j] += value
