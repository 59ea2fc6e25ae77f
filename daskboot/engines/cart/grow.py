"""Growing one tree, and predicting with it on the way.

The rows to predict go down the tree with the training rows. A node that none of them reaches is not grown, and
no tree is ever stored.
"""

import numpy as np

from daskboot.engines.cart import lists
from daskboot.engines.cart.cuts import SAME, Cut, Node, best_cut, passing, random_cut, xlogx
from daskboot.engines.cart.state import ENTROPY, SINGLE, Room, Rules, Table, advance, below, branch, inlined, lean

_PURE = np.finfo(float).eps
_UNLISTED = 2  # Nodes with no more rows sort them on demand, which spares their parents handing lists down.


@lean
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
        members, asked = room.members[start:stop], room.asked[first:last]
        node = _weigh(members, rules.min_weight_fraction * total, table, rules, room)
        feature, cut, features = -1, Cut(-1.0, 0.0, 0), room.features[n_pending]
        if _may_split(node, depth, table, rules):
            feature, cut, n_varying = _search(
                start, members, depth, features[:n_varying], len(kept), filled, state, node, table, rules, room
            )
        is_leaf = feature < 0 or cut.bar + _PURE * total < rules.min_decrease * total
        _predict(asked, depth, is_leaf, node, table, rules, room, out)
        if is_leaf:
            continue
        n_left, n_asked_left = _part(members, asked, rows, table.values[feature], cut, node, room)
        sizes = n_left * (n_asked_left > 0), (len(members) - n_left) * (n_asked_left < len(asked))
        if rules.keeps_lists and depth + 1 < rules.max_depth and max(sizes) > _UNLISTED:
            mine, theirs = room.packed[depth & 1], room.packed[~depth & 1]
            for each in features[:n_varying]:
                lists.hand_down(mine[each, start:stop], room.goes_left, n_left, theirs[each, start:stop])
        for i in range(n_varying):
            room.features[n_pending + 1, i] = features[i]
        middle, between = start + n_left, first + n_asked_left
        for turn in range(2):
            way = turn ^ (2 * n_left < len(members))  # The larger child waits.
            if sizes[way]:
                ends = (middle, stop, between, last) if way else (start, middle, first, between)
                n_pending = _push(room, n_pending, *ends, depth + 1, n_varying, branch(state, 1 + way))


@lean
def _plant(
    table: Table, rules: Rules, room: Room, kept: np.ndarray, filled: np.ndarray, n_asked: int
) -> tuple[int, float]:
    """Set up the root, and give its number of distinct rows and its weight."""
    size, total = 0, 0.0
    for row in range(len(room.weight)):
        room.members[np.uint64(size)] = row
        size, total = size + (room.weight[row] > 0), total + room.weight[row]
    for i in range(n_asked):
        room.asked[i] = i
    for i, feature in enumerate(kept):
        room.features[0, i] = feature
        if rules.keeps_lists:
            lists.select(table.order[feature], table.values[feature], room.weight, room.lists[0, feature])
            if filled[feature]:
                lists.settle(room.lists[0, feature, :size])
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
    for row in members:
        weight, copies = weight + room.weight[row], copies + room.copies[row]
        if table.n_classes:
            sums[table.labels[row]] += room.weight[row]
    if table.n_classes and rules.criterion != SINGLE:
        impurity = xlogx(weight) if rules.criterion == ENTROPY else weight
        for of_class in sums:
            impurity -= xlogx(of_class) if rules.criterion == ENTROPY else of_class * (of_class / weight)
        return Node(weight, copies, impurity, min_leaf_weight)
    for j in range(table.targets.shape[1]):
        centre, offset = table.targets[members[0], j], 0.0  # So equal targets have exactly their own mean.
        for row in members:
            offset += room.weight[row] * (table.targets[row, j] - centre)
        offset /= weight
        for row in members:
            distance = table.targets[row, j] - centre - offset
            room.mass[row].weight, room.mass[row].pull = room.weight[row], room.weight[row] * distance
            impurity += room.weight[row] * distance * distance
        if not table.n_classes:
            sums[j] = centre + offset
    return Node(weight, copies, impurity, min_leaf_weight)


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
    members: np.ndarray,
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
    best, best_feature, size = Cut(-1.0, 0.0, 0), -1, len(members)
    n_tried, n_varying, n_drawn = 0, len(features), 0
    listed = rules.keeps_lists and size > _UNLISTED
    limited = rules.max_features < n_features
    while n_tried < n_varying and (n_drawn < rules.max_features or not n_tried) and best.bar < node.impurity:
        state = advance(state)
        at = n_tried + np.int64(below(state, n_features - n_drawn if limited else n_varying - n_tried))
        n_drawn += 1
        if at >= n_varying:
            continue
        feature, cut = features[at], best
        if rules.random_cuts:
            state = advance(state)
            varies, cut = random_cut(members, table.values[feature], state, node, best.bar, table, rules, room)
        else:
            if not listed:
                lists.sort(members, table.ranks[feature], table.values[feature], room)
                if filled[feature]:
                    lists.settle(room.line[0, :size])
            entries = room.lists[depth & 1, feature, start : start + size] if listed else room.line[0, :size]
            varies = entries[size - 1].value > entries[0].value + SAME
            if varies:
                cut = best_cut(entries, node, best.bar, table, rules, room)
        n_varying -= not varies
        place = n_tried if varies else n_varying
        features[at], features[place] = features[place], feature
        n_tried += varies
        if cut.bar > best.bar:
            best, best_feature = cut, np.int64(feature)
    return best_feature, Cut(best.bar - passing(0.0, node), best.threshold, best.gaps), n_varying


@inlined
def _part(
    members: np.ndarray, asked: np.ndarray, rows: np.ndarray, values: np.ndarray, cut: Cut, node: Node, room: Room
) -> tuple[int, int]:
    """Move the rows that go left to the front, both training rows and asked ones, and count them."""
    n_left, copies_left = np.uint64(0), 0
    for i in range(len(members)):
        row = members[i]
        flag = cut.gaps == 1 if values[row] == np.inf else values[row] <= cut.threshold
        room.goes_left[row], members[i], members[n_left] = flag, members[n_left], row
        n_left, copies_left = n_left + np.uint64(flag), copies_left + flag * room.copies[row]
    gaps_left, n_asked_left = 2 * copies_left > node.copies if cut.gaps < 0 else cut.gaps == 1, np.uint64(0)
    for i in range(len(asked)):
        at, value = asked[i], values[rows[asked[i]]]
        asked[i], asked[n_asked_left] = asked[n_asked_left], at
        n_asked_left += np.uint64(gaps_left if value == np.inf else value <= cut.threshold)
    return np.int64(n_left), np.int64(n_asked_left)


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
