"""Growing one tree, and predicting with it on the way.

The rows to predict go down the tree with the training rows. A node that none of them reaches is not grown, and
no tree is ever stored.
"""

import numpy as np

from daskboot.engines.tree import lists
from daskboot.engines.tree.cuts import SAME, Cut, Node, best_cut, passing, random_cut, xlogx
from daskboot.engines.tree.state import ENTROPY, GINI, OUTPUTS, RIGHT, Room, Rules, Table, advance, below, branch
from daskboot.jit import inlined, inner

_PURE = np.finfo(float).eps
_UNLISTED = 2  # Nodes with no more rows sort them on demand, which spares their parents handing lists down.


@inner
def grow(
    table: Table,
    rules: Rules,
    room: Room,
    kept: np.ndarray,
    filled: np.ndarray,
    seed: int,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out`, of shape (models, rows, width), what the tree predicts for `rows` at each model's depth.

    `kept` lists the features that exist, and `filled` says which of all had gaps that now hold a value.
    """
    size, total = _plant(table, rules, room, kept, filled, len(rows))
    n_pending = _push(room, 0, 0, size, 0, len(rows), 0, len(kept), branch(seed, 0))
    while n_pending:
        n_pending -= 1
        job = room.pending[n_pending]
        start, stop, first, last, depth, n_varying, state = job[0], job[1], job[2], job[3], job[4], job[5], job[6]
        members, asked = room.members[depth & 1, start:stop], room.asked[first:last]
        node = _weigh(members, rules.min_weight_fraction * total, table, rules, room)
        feature, cut, features = -1, Cut(-1.0, 0.0, 0), room.features[n_pending]
        if _may_split(node, depth, table, rules):
            feature, cut, n_varying = _search(
                start, depth, features[:n_varying], len(kept), filled, state, node, table, rules, room
            )
        is_leaf = feature < 0 or cut.bar + _PURE * total < rules.min_decrease * total
        _predict(asked, depth, is_leaf, node, table, rules, room, out)
        if is_leaf:
            continue
        n_left, gaps_left = _part(node, table.values[feature], cut, room.moved, room.members[~depth & 1, start:stop])
        n_asked_left = _part_asked(asked, rows, table.values[feature], cut.threshold, gaps_left)
        sizes = n_left * (n_asked_left > 0), (len(members) - n_left) * (n_asked_left < len(asked))
        if rules.keeps_lists and depth + 1 < rules.max_depth and max(sizes) > _UNLISTED:
            mine, theirs = room.packed[depth & 1], room.packed[~depth & 1]
            for each in features[:n_varying]:
                lists.hand_down(mine[each, start:stop], room.moved, n_left, theirs[each, start:stop])
        for i in range(n_varying):
            room.features[n_pending + 1, i] = features[i]
        middle, between = start + n_left, first + n_asked_left
        for turn in range(2):
            way = turn ^ (2 * n_left < len(members))  # The larger child waits.
            if sizes[way]:
                ends = (middle, stop, between, last) if way else (start, middle, first, between)
                n_pending = _push(room, n_pending, *ends, depth + 1, n_varying, branch(state, 1 + way))


@inner
def _plant(
    table: Table, rules: Rules, room: Room, kept: np.ndarray, filled: np.ndarray, n_asked: int
) -> tuple[int, float]:
    """Set up the root, and give its number of distinct rows and its weight."""
    size, total = 0, 0.0
    for row in range(len(room.weight)):
        member, weight = room.members[0, np.uint64(size)], room.weight[row]
        member.row, member.copies, member.weight, member.target = row, room.copies[row], weight, table.targets[row, 0]
        room.moved[row] = size + RIGHT * (weight == 0)
        size, total = size + (weight > 0), total + weight
    for i in range(n_asked):
        room.asked[i] = i
    for i, feature in enumerate(kept):
        room.features[0, i] = feature
        if rules.keeps_lists:
            lists.select(table.order[feature], table.values[feature], room.moved, room.lists[0, feature])
            lists.finish(room.lists[0, feature, :size], filled[feature])
    return size, total


@inlined
def _push(
    room: Room, at: int, start: int, stop: int, first: int, last: int, depth: int, n_varying: int, state: int
) -> int:
    job = room.pending[at]
    job[0], job[1], job[2], job[3], job[4], job[5], job[6] = start, stop, first, last, depth, n_varying, state
    return at + 1


@inlined
def _weigh(members: np.ndarray, min_leaf_weight: float, table: Table, rules: Rules, room: Room) -> Node:
    """Also leaves the node's means, or its class weights, in `room.sums[0]`."""
    sums, weight, copies, impurity = room.sums[0], 0.0, 0, 0.0
    for j in range(len(sums)):
        sums[j] = 0
    for member in members:
        weight, copies = weight + member.weight, copies + member.copies
    if rules.criterion in (GINI, ENTROPY):
        for member in members:
            sums[np.uint32(member.target)] += member.weight
        impurity = xlogx(weight) if rules.criterion == ENTROPY else weight
        for of_class in sums:
            impurity -= xlogx(of_class) if rules.criterion == ENTROPY else of_class * (of_class / weight)
        return Node(members, weight, copies, impurity, min_leaf_weight)
    for j in range(table.targets.shape[1]):
        if rules.criterion == OUTPUTS:
            for member in members:
                member.target = table.targets[member.row, j]
        centre, offset = members[0].target, 0.0  # So equal targets have exactly their own mean.
        for member in members:
            offset += member.weight * (member.target - centre)
        for member in members:
            distance = member.target - centre - offset / weight
            member.pull = member.weight * distance
            impurity += member.pull * distance
        if table.n_classes:  # Two of them: the offset is the weight of the class that the first member lacks.
            sums[np.uint32(centre)], sums[np.uint32(1 - centre)] = weight - abs(offset), abs(offset)
        else:
            sums[j] = centre + offset / weight
    return Node(members, weight, copies, impurity, min_leaf_weight)


@inlined
def _may_split(node: Node, depth: int, table: Table, rules: Rules) -> bool:
    return (
        depth < rules.max_depth
        and node.impurity > _PURE * node.weight * table.targets.shape[1]
        and node.copies >= max(rules.min_split, 2 * rules.min_leaf)
        and node.weight >= 2 * node.min_leaf_weight
    )


@inlined
def _search(
    start: int,
    depth: int,
    features: np.ndarray,
    n_features: int,
    filled: np.ndarray,
    state: int,
    node: Node,
    table: Table,
    rules: Rules,
    room: Room,
) -> tuple[int, Cut, int]:
    """The best feature (or −1), its cut, and how many of `features` may still vary; those are moved to the front.

    Features are drawn one by one. As in scikit-learn, constant ones count towards `max_features`, but the
    search goes on until it has seen one that varies.
    """
    best, best_feature = Cut(-1.0, 0.0, 0), -1
    n_tried, n_varying, n_drawn = 0, len(features), 0
    size = len(node.members)
    listed = rules.keeps_lists and size > _UNLISTED
    limited = rules.max_features < n_features
    while n_tried < n_varying and (n_drawn < rules.max_features or not n_tried) and best.bar < node.impurity:
        state = advance(state)
        at = n_tried + below(state, n_features - n_drawn if limited else n_varying - n_tried)
        n_drawn += 1
        if at >= n_varying:
            continue
        feature, cut = features[at], best
        if rules.random_cuts:
            state = advance(state)
            varies, cut = random_cut(table.values[feature], state, node, best.bar, table, rules, room)
        else:
            entries = room.lists[depth & 1, feature, start : start + size] if listed else room.line[:size]
            if not listed:
                lists.sort(node.members, table.ranks[feature], table.values[feature], room)
                lists.finish(entries, filled[feature])
            varies = entries[len(entries) - 1].value > entries[0].value + SAME
            if varies:
                cut = best_cut(entries, node, best.bar, table, rules, room)
        n_varying -= not varies
        place = n_tried if varies else n_varying
        features[at], features[place] = features[place], feature
        n_tried += varies
        if cut.bar > best.bar:
            best, best_feature = cut, int(feature)
    return best_feature, Cut(best.bar - passing(0.0, node), best.threshold, best.gaps), n_varying


@inlined
def _part(node: Node, values: np.ndarray, cut: Cut, moved: np.ndarray, out: np.ndarray) -> tuple[int, bool]:
    """Write the left child's members to `out`, then the right's. Gives the left's size, and the way for gaps."""
    members, n_left, copies_left = node.members, 0, 0
    for i in range(len(members)):
        value = values[members[i].row]
        goes_left = (value <= cut.threshold) & (value < np.inf) | (value == np.inf) & (cut.gaps == 1)
        moved[i] = n_left if goes_left else RIGHT + i - n_left
        n_left, copies_left = n_left + goes_left, copies_left + goes_left * members[i].copies
    for i in range(len(members)):
        out[np.uint64(moved[i] + (moved[i] >> 31) * (n_left - RIGHT))] = members[i]
    return n_left, 2 * copies_left > node.copies if cut.gaps < 0 else cut.gaps == 1


@inlined
def _part_asked(asked: np.ndarray, rows: np.ndarray, values: np.ndarray, threshold: float, gaps_left: bool) -> int:
    """Move the asked rows that go left to the front, and count them."""
    n_left = 0
    for i in range(len(asked)):
        at, value = asked[i], values[rows[asked[i]]]
        asked[i], asked[np.uint64(n_left)] = asked[np.uint64(n_left)], at
        n_left += gaps_left if value == np.inf else value <= threshold
    return n_left


@inlined
def _predict(
    asked: np.ndarray, depth: int, is_leaf: bool, node: Node, table: Table, rules: Rules, room: Room, out: np.ndarray
) -> None:
    for model in range(len(rules.depths)):
        if rules.depths[model] == depth or (is_leaf and rules.depths[model] > depth):
            for j in range(out.shape[2]):
                value = room.sums[0, j] / node.weight if table.n_classes else room.sums[0, j]
                if value:
                    for at in asked:
                        out[model, at, j] += value
