"""The best place to cut one feature of one node.

A cut's gain is the weighted impurity that it removes. To replace the best so far it must pass a `bar` just
above that, so rounding never decides between equal cuts: the first wins, and features come in random order.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.cart.state import ENTROPY, GINI, OUTPUTS, SINGLE, Room, Rules, Table, below, inlined, lean

SAME = np.float32(1e-7)  # scikit-learn cuts only between values that are further apart
_EQUAL_GAINS = 1e-12  # as a share of the node's impurity
_SLIGHT = 1e-15  # A side with less of the weight is lost in rounding.
_NEVER = 1e300
_WHOLE_XLOGX = np.arange(4096) * np.log(np.arange(4096).clip(min=1))


class Node(NamedTuple):
    members: np.ndarray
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


@inlined
def random_cut(
    values: np.ndarray, state: int, node: Node, bar: float, table: Table, rules: Rules, room: Room
) -> tuple[bool, Cut]:
    """Whether the feature varies in the node, and a cut drawn evenly between its extremes."""
    members, size, seen = node.members, len(node.members), room.gathered
    for i in range(size):
        seen[i] = values[members[i].row]
    low, high, n_gaps = _extremes(seen[:size])
    if n_gaps == size or (high <= low + SAME and not n_gaps):
        return False, Cut(bar, 0.0, 0)
    threshold = low + (np.float64(high) - low) * below(state, 2**31) / 2**31
    gaps = (state >> 31) & 1 if n_gaps else -1
    if rules.criterion == SINGLE and rules.min_leaf == 1 and not node.min_leaf_weight and gaps < 1:
        left, pull = 0.0, 0.0
        for i in range(size):
            flag = seen[i] <= threshold
            left, pull = left + flag * members[i].weight, pull + flag * members[i].pull
        gain = _score(left, pull, node) * node.weight
        return True, Cut(passing(gain, node) if gain > bar else bar, threshold, gaps)
    line, front, back = room.line[0], np.uint64(0), np.uint64(size - 1)
    for i in range(size):  # A list with just two values leaves the scan just this cut.
        goes = np.uint64((seen[i] <= threshold) | ((seen[i] == np.inf) & (gaps == 1)))
        entry = line[back + goes * (front - back)]
        entry.at, entry.value = i, goes == 0
        front += goes
        back -= np.uint64(1) - goes
    return True, Cut(_scan(line[:size], node, bar, table, rules, room)[1], threshold, gaps)


@inlined
def _extremes(values: np.ndarray) -> tuple[float, float, int]:
    """The least and greatest value, gaps aside, and the number of gaps."""
    low, high, n_gaps = values[0], values[0], 0
    for value in values:
        low, high = low if low < value else value, high if high > value else value
    if high == np.inf:
        high = low
        for value in values:
            high, n_gaps = max(high, value if value < np.inf else high), n_gaps + (value == np.inf)
    return low, high, n_gaps


@inlined
def _score(left: float, pull: float, node: Node) -> float:
    """A cut's gain ÷ the node's weight, where pull is the left side's summed distance from the node's mean."""
    return pull * pull / max(left * (node.weight - left), _SLIGHT * node.weight**2)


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
        turned[n_gaps].at, turned[n_gaps].value = entries[size - 1 - n_gaps].at, -np.inf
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
        first = _smallest_leaf(entries, 0, 1, node, rules.min_leaf) - 1
        stop += 1 - _smallest_leaf(entries, stop, -1, node, rules.min_leaf)
    if rules.criterion == SINGLE:
        return _scan_single(entries, first, stop, node, bar)
    if rules.criterion == GINI:  # As a constant, so that the usual case gets a loop of its own.
        return _scan_several(entries, first, stop, node, bar, GINI, table, room)
    return _scan_several(entries, first, stop, node, bar, rules.criterion, table, room)


@inlined
def _smallest_leaf(entries: np.ndarray, start: int, step: int, node: Node, min_leaf: int) -> int:
    size, copies, weight = 0, 0, 0.0
    while size < len(entries) and (copies < min_leaf or weight < node.min_leaf_weight):
        member = node.members[entries[start + step * size].at]
        size, copies, weight = size + 1, copies + member.copies, weight + member.weight
    return size


@inlined
def _scan_single(entries: np.ndarray, first: int, stop: int, node: Node, bar: float) -> tuple[int, float]:
    """The loop has no branch, since in a small node any would be mispredicted."""
    at, left, pull, best, margin = np.uint64(0), 0.0, 0.0, -1.0, passing(0.0, node) / node.weight
    for i in range(np.uint64(first)):
        member = node.members[entries[i].at]
        left, pull = left + member.weight, pull + member.pull
    for i in range(np.uint64(first), np.uint64(stop)):
        member = node.members[entries[i].at]
        left, pull = left + member.weight, pull + member.pull
        score = _score(left, pull, node) - _NEVER * (entries[i + np.uint64(1)].value <= entries[i].value + SAME)
        at, best = i if score > best + margin else at, best if best > score else score
    return np.int64(at), passing(best * node.weight, node) if best >= 0 and best * node.weight > bar else bar


@inlined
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
        member = node.members[entries[i].at]
        w = member.weight
        left += w
        if criterion == OUTPUTS:
            of_left = 0.0
            for j in range(len(whole)):
                on_left[j] += w * (table.targets[member.row, j] - whole[j])
                of_left += on_left[j] ** 2
            of_right = of_left
        else:
            c = np.uint32(member.target)
            was, rest = on_left[c], whole[c] - on_left[c]
            on_left[c] = was + w
            of_left += w * (2 * was + w) if criterion == GINI else xlogx(was + w) - xlogx(was)
            of_right += w * (w - 2 * rest) if criterion == GINI else xlogx(rest - w) - xlogx(rest)
        right = node.weight - left
        if entries[i + np.uint64(1)].value > entries[i].value + SAME and np.int64(i) >= first and right > 0:
            if criterion == ENTROPY:
                gain = of_left + of_right - xlogx(left) - xlogx(right) - before
            else:
                gain = (of_left * right + of_right * left) / (left * right) - before
            if gain > bar:
                at, bar = np.int64(i), passing(max(gain, 0.0), node)
    return at, bar
