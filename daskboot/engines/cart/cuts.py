"""The best place to cut one feature of one node.

A cut's gain is the weighted impurity that it removes. To replace the best so far it must pass a `bar` just
above that, so rounding never decides between equal cuts: the first wins, and features come in random order.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.cart.state import ENTROPY, GINI, OUTPUTS, SINGLE, Room, Rules, Table, below, inlined, lean

SAME = np.float32(1e-7)  # scikit-learn cuts only between values that are further apart
_EQUAL_GAINS = 1e-12  # as a share of the node's impurity
_WHOLE_XLOGX = np.arange(4096) * np.log(np.arange(4096).clip(min=1))


class Node(NamedTuple):
    weight: float
    copies: int
    impurity: float  # times the weight
    min_leaf_weight: float


class Cut(NamedTuple):
    bar: float  # negative while there is no cut
    threshold: float
    gaps: int  # 1 if they go left, 0 if right, and −1 if the node has none: they then follow the larger side


@inlined
def best_cut(entries: np.ndarray, node: Node, bar: float, table: Table, rules: Rules, room: Room) -> Cut:
    has_gaps = entries[len(entries) - 1].value == np.inf
    at, bar = _scan(entries, node, bar, table, rules, room)
    cut = Cut(bar, _between(entries, at), 0 if has_gaps else -1)
    return _with_gaps_left(entries, cut, node, table, rules, room) if has_gaps else cut


@lean
def random_cut(
    members: np.ndarray, values: np.ndarray, state: int, node: Node, bar: float, table: Table, rules: Rules, room: Room
) -> tuple[bool, Cut]:
    """Whether the feature varies in the node, and a cut drawn evenly between its extremes."""
    size, line, seen = len(members), room.line[0], room.line[1]
    low, high, n_gaps = np.float32(np.inf), np.float32(-np.inf), 0
    for i in range(size):
        seen[i].value = value = values[members[i]]
        low, high, n_gaps = min(low, value), max(high, value if value < np.inf else high), n_gaps + (value == np.inf)
    if n_gaps == size or (high <= low + SAME and not n_gaps):
        return False, Cut(bar, 0.0, 0)
    threshold = low + (np.float64(high) - low) * below(state, 2**31) / 2**31
    gaps, left, right = (state >> 31) & 1 if n_gaps else -1, np.uint64(0), np.uint64(size - 1)
    for i in range(size):  # A list with just two values leaves the scan just this cut.
        flag = np.uint64((seen[i].value <= threshold) | ((seen[i].value == np.inf) & (gaps == 1)))
        entry = line[right + flag * (left - right)]
        entry.row, entry.value = members[i], np.uint64(1) - flag
        left += flag
        right -= np.uint64(1) - flag
    return True, Cut(_scan(line[:size], node, bar, table, rules, room)[1], threshold, gaps)


@inlined
def passing(gain: float, node: Node) -> float:
    return gain + _EQUAL_GAINS * node.impurity


@inlined
def xlogx(x: float) -> float:
    whole = np.uint64(min(abs(x), len(_WHOLE_XLOGX) - 1))
    return _WHOLE_XLOGX[whole] if whole == x or x <= 0 else x * np.log(x)


@lean
def _with_gaps_left(entries: np.ndarray, cut: Cut, node: Node, table: Table, rules: Rules, room: Room) -> Cut:
    size, turned, n_gaps = len(entries), room.line[1], 0
    while entries[size - 1 - n_gaps].value == np.inf:
        turned[n_gaps].row, turned[n_gaps].value = entries[size - 1 - n_gaps].row, -np.inf
        n_gaps += 1
    for i in range(size - n_gaps):
        turned[n_gaps + i] = entries[i]
    at, bar = _scan(turned[:size], node, cut.bar, table, rules, room)
    return Cut(bar, _between(turned, at), 1) if bar > cut.bar else cut


@inlined
def _between(entries: np.ndarray, at: int) -> float:
    return np.float64(entries[at].value) / 2 + np.float64(entries[at + 1].value) / 2


@inlined
def _scan(entries: np.ndarray, node: Node, bar: float, table: Table, rules: Rules, room: Room) -> tuple[int, float]:
    """The position after which to cut, and the new bar. The bar stays as it is if no cut passes it."""
    first, stop = 0, len(entries) - 1
    if rules.min_leaf > 1 or node.min_leaf_weight > 0:
        first = _smallest_leaf(entries, 0, 1, node, rules.min_leaf, room) - 1
        stop += 1 - _smallest_leaf(entries, stop, -1, node, rules.min_leaf, room)
    if rules.criterion == SINGLE:
        return _scan_single(entries, first, stop, node, bar, room.mass)
    return _scan_several(entries, first, stop, node, bar, rules.criterion, table, room)


@inlined
def _smallest_leaf(entries: np.ndarray, start: int, step: int, node: Node, min_leaf: int, room: Room) -> int:
    size, copies, weight = 0, 0, 0.0
    while size < len(entries) and (copies < min_leaf or weight < node.min_leaf_weight):
        row = entries[start + step * size].row
        size, copies, weight = size + 1, copies + room.copies[row], weight + room.weight[row]
    return size


@inlined
def _scan_single(
    entries: np.ndarray, first: int, stop: int, node: Node, bar: float, mass: np.ndarray
) -> tuple[int, float]:
    """The gain is pull² × W / (left × right), with pull the left side's summed distance from the node's mean.

    It is compared without dividing.
    """
    at, left, pull, limit = 0, 0.0, 0.0, bar / node.weight
    for i in range(np.uint64(stop)):
        left += mass[entries[i].row, 0]
        pull += mass[entries[i].row, 1]
        sides = left * (node.weight - left)
        apart = entries[i + np.uint64(1)].value > entries[i].value + SAME
        if (pull * pull > limit * sides) & apart and i >= first and sides > 0:
            at, bar = np.int64(i), passing(pull * pull * node.weight / sides, node)
            limit = bar / node.weight
    return at, bar


@lean
def _scan_several(
    entries: np.ndarray, first: int, stop: int, node: Node, bar: float, criterion: int, table: Table, room: Room
) -> tuple[int, float]:
    """A row changes the sums of its own class alone, so a step costs the same for any number of classes."""
    whole, on_left = room.sums[0], room.sums[1]
    at, left, of_left, of_right = 0, 0.0, 0.0, 0.0
    for c in range(len(whole)):
        on_left[c] = 0
        of_right += xlogx(whole[c]) if criterion == ENTROPY else whole[c] ** 2 * (criterion == GINI)
    before = of_right - xlogx(node.weight) if criterion == ENTROPY else of_right / node.weight
    for i in range(np.uint64(stop)):
        row = entries[i].row
        w = room.weight[row]
        left += w
        if criterion == OUTPUTS:
            of_left = 0.0
            for j in range(len(whole)):
                on_left[j] += w * (table.targets[row, j] - whole[j])
                of_left += on_left[j] ** 2
            of_right = of_left
        else:
            c = table.labels[row]
            was, rest = on_left[c], whole[c] - on_left[c]
            on_left[c] = was + w
            of_left += w * (2 * was + w) if criterion == GINI else xlogx(was + w) - xlogx(was)
            of_right += w * (w - 2 * rest) if criterion == GINI else xlogx(rest - w) - xlogx(rest)
        right = node.weight - left
        if criterion == ENTROPY:
            score, scale = of_left + of_right - xlogx(left) - xlogx(right), 1.0
        else:
            score, scale = of_left * right + of_right * left, left * right
        apart = entries[i + np.uint64(1)].value > entries[i].value + SAME
        if (score > (bar + before) * scale) & apart and i >= first and right > 0:
            at, bar = np.int64(i), passing(max(score / scale - before, 0.0), node)
    return at, bar
