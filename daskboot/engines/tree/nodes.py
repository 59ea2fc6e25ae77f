"""What is done to one node: summing up its members, and parting them between two children.

A node's members take a range of the workspace, which its children divide between them.
"""

import numpy as np

from daskboot.engines.numerics.simd import never_inline
from daskboot.engines.tree import lists
from daskboot.engines.tree.cuts import Cut, gini, goes_left, xlogx
from daskboot.engines.tree.state import (
    BINARY,
    ENTROPY,
    GINI,
    OUTPUTS,
    RIGHT,
    RIGHT_BIT,
    TO_LARGER,
    TO_LEFT,
    TreeSettings,
    TreeWorkspace,
)
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, inner, spliced


@inner
def make_root(table: SortedTable, settings: TreeSettings, work: TreeWorkspace) -> float:
    """Make the first node the root of the rows that have weight, and give that weight."""
    never_inline()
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
    for i in range(len(table.kept)):
        feature = table.kept[i]
        work.features[i] = feature
        if settings.keeps_lists:
            lists.select(table.order[feature], table.values[feature], work.moved, work.lists[0, feature])
            lists.finish(work.lists[0, feature, :size], table.filled & table.incomplete[feature])
    root = work.nodes[0]
    root.start = root.depth = root.n_constant = 0
    root.stop = size
    return total


@inner(forceinline=False)
def sum_up(
    node: np.record, members: np.ndarray, targets: np.ndarray, criterion: int, is_exact: bool, sums: np.ndarray
) -> None:
    """Note the node's totals and its members' residuals, and write its row of `TreeWorkspace.sums`."""
    never_inline()
    weight = 0.0
    copies = 0
    for member in members:
        weight += member.weight
        copies += member.copies
    node.weight = weight
    node.copies = copies
    if criterion in (GINI, ENTROPY):
        node.impurity = _sum_up_classes(members, weight, criterion, sums)
    elif criterion == BINARY:
        second, _ = _sum_about(0.0, members)
        sums[0] = weight - second
        sums[1] = second
        node.impurity = gini((weight - second) ** 2 + second**2, weight)
    elif is_exact:
        sums[0], squares = _sum_about(0.0, members)
        node.impurity = squares / weight - (sums[0] / weight) ** 2
    else:
        node.impurity = 0.0
        for j in range(len(sums)):
            if criterion == OUTPUTS:
                for member in members:
                    member.target = targets[member.row, j]
            offset, _ = _sum_about(members[0].target, members)  # So equal targets have exactly their own mean.
            mean = members[0].target + offset / weight
            _, squares = _sum_about(mean, members)
            sums[j] = mean * weight
            node.impurity += squares / (weight * len(sums))


@inlined
def _sum_about(centre: float, members: np.ndarray) -> tuple[float, float]:
    """Note the residuals about a centre. Gives their sum, and the weighted sum of the squared distances."""
    total = squares = 0.0
    for member in members:
        distance = member.target - centre
        member.residual = member.weight * distance
        total += member.residual
        squares += member.residual * distance
    return total, squares


@spliced
def _sum_up_classes(members: np.ndarray, weight: float, criterion: int, sums: np.ndarray) -> float:
    """Write each class's weight, and give the impurity."""
    for j in range(len(sums)):
        sums[j] = 0
    for member in members:
        sums[np.uint32(member.target)] += member.weight
    purity = 0.0
    for of_class in sums:
        purity += xlogx(of_class) if criterion == ENTROPY else of_class * of_class
    return (xlogx(weight) - purity) / (weight * np.log(2)) if criterion == ENTROPY else gini(purity, weight)


@inlined
def part(node: np.record, cut: Cut, table: SortedTable, work: TreeWorkspace) -> None:
    """Give the members to the two nodes from `node.left` on, by a cut of `node.feature`."""
    values = table.values[node.feature]
    members = work.members[node.depth & 1, node.start : node.stop]
    moved = work.moved[node.start : node.stop]
    n_left = copies_left = 0
    for i in range(len(members)):
        is_left = goes_left(values[members[i].row], cut.threshold, cut.missing == TO_LEFT)
        moved[i] = n_left if is_left else RIGHT + i - n_left
        n_left += is_left
        copies_left += is_left * members[i].copies
    parted = work.members[~node.depth & 1, node.start : node.stop]
    for i in range(len(members)):
        is_right = moved[i] >> RIGHT_BIT
        parted[np.uint64(moved[i] + is_right * (n_left - RIGHT))] = members[i]

    node.threshold = cut.threshold
    node.missing_left = cut.missing == TO_LEFT or (cut.missing == TO_LARGER and 2 * copies_left > node.copies)
    left = work.nodes[node.left]
    right = work.nodes[node.left + 1]
    left.start = node.start
    left.stop = right.start = node.start + n_left
    right.stop = node.stop
    left.depth = right.depth = node.depth + 1
    left.n_constant = right.n_constant = node.n_constant


@inlined
def hand_down(node: np.record, n_features: int, work: TreeWorkspace) -> None:
    """Give a parted node's children their lists, of the features that are not known to be constant."""
    start = node.start
    stop = node.stop
    n_left = work.nodes[node.left].stop - start
    own = work.packed[node.depth & 1]
    children = work.packed[~node.depth & 1]
    for feature in work.features[node.n_constant : n_features]:
        lists.hand_down(own[feature, start:stop], work.moved[start:stop], n_left, children[feature, start:stop])
