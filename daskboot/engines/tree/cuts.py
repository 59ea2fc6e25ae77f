"""The best place to cut one feature of one node.

A cut's gain is the weighted impurity that it removes. To replace the best so far it must pass a `bar` just
above that, so rounding never decides between equal cuts: the first wins, and features come in random order.
"""

from typing import Any, NamedTuple

import numpy as np

from daskboot.engines.tree.state import ENTROPY, GINI, ONE, OUTPUTS, SINGLE, Room, Rules, Table, below
from daskboot.jit import inlined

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
    """Gaps are at the top of the list. Scanned with the rest they go right, and left out they go left."""
    size, cut = len(entries), Cut(bar, 0.0, 0)
    has_gaps = entries[size - 1].value == np.inf
    for gaps_left in range(1 + has_gaps):
        while gaps_left and entries[size - 1].value == np.inf:
            size -= 1
        at, bar = _scan(entries[:size], node, cut.bar, table, rules, room)
        if bar > cut.bar:
            threshold = np.float64(entries[at - 1].value) / 2 + np.float64(entries[at].value) / 2
            cut = Cut(bar, threshold, gaps_left if has_gaps else -1)
    return cut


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
    line, front, back = room.line, np.uint64(0), np.uint64(size - 1)
    for i in range(size):  # A list with just two values leaves the scan just this cut.
        goes = np.uint64((seen[i] <= threshold) | ((seen[i] == np.inf) & (gaps == 1)))
        entry = line[back + goes * (front - back)]
        entry.at, entry.value = i, goes == 0
        front += goes
        back -= np.uint64(1) - goes
    line[0].at = front - ONE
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
def _score(side: float, pull: float, node: Node) -> float:
    """A cut's gain ÷ the node's weight, where pull is one side's summed distance from the node's mean."""
    return pull * pull / max(side * (node.weight - side), _SLIGHT * node.weight**2)


@inlined
def passing(gain: float, node: Node) -> float:
    return gain + _EQUAL_GAINS * node.impurity


@inlined
def xlogx(x: float) -> float:
    whole = np.uint64(min(abs(x), len(_WHOLE_XLOGX) - 1))
    return _WHOLE_XLOGX[whole] if whole == x or x <= 0 else x * np.log(x)


@inlined
def _scan(entries: np.ndarray, node: Node, bar: float, table: Table, rules: Rules, room: Room) -> tuple[Any, float]:
    """The first entry to the right of the best cut, and the new bar, which is the old one if no cut passes it."""
    low, high = np.int64(entries[0].at), len(entries) - 1
    if rules.min_leaf > 1 or node.min_leaf_weight > 0:
        low, high = _allowed(entries, node, rules.min_leaf)
    if rules.criterion == SINGLE:
        at, gain = _scan_single(entries, low, high, node)
    elif rules.criterion == GINI:  # As a constant, so that the usual case gets a loop of its own.
        at, gain = _scan_several(entries, low, high, node, GINI, table, room)
    else:
        at, gain = _scan_several(entries, low, high, node, rules.criterion, table, room)
    return np.int64(at), passing(gain, node) if gain > bar and gain >= 0 else bar


@inlined
def _allowed(entries: np.ndarray, node: Node, min_leaf: int) -> tuple[int, int]:
    """Both sides are large enough if the right one starts above `low`, and no higher than `high`."""
    low, high, copies, weight = len(entries) - 1, 0, 0, 0.0
    while low > entries[0].at:
        member = node.members[entries[low].at]
        copies, weight = copies + member.copies, weight + member.weight
        if node.copies - copies < min_leaf or node.weight - weight < node.min_leaf_weight:
            break
        if not high and copies >= min_leaf and weight >= node.min_leaf_weight:
            high = low
        low -= 1
    return low, max(low, high)


@inlined
def _scan_single(entries: np.ndarray, low: int, high: int, node: Node) -> tuple[np.uint64, float]:
    """The best cut for one numeric target. The loop has no branch, since any would be mispredicted."""
    at, right, pull, best, margin = ONE, 0.0, 0.0, -1.0, passing(0.0, node) / node.weight
    for beyond in range(np.uint64(high + 1), np.uint64(len(entries))):
        member = node.members[entries[beyond].at]
        right, pull = right + member.weight, pull + member.pull
    for step in range(high - low):
        i = np.uint64(high - step)
        member = node.members[entries[i].at]
        right, pull = right + member.weight, pull + member.pull
        score = _score(right, pull, node) - _NEVER * (not _apart(entries, i))
        at, best = i if score >= best - margin else at, best if best > score else score
    return at, best * node.weight


@inlined
def _scan_several(
    entries: np.ndarray, low: int, high: int, node: Node, criterion: int, table: Table, room: Room
) -> tuple[np.uint64, float]:
    """The same for several outputs or classes. A member changes the sums of its own class alone."""
    whole, on_right = room.sums[0], room.sums[1]
    at, right, of_left, of_right, best = ONE, 0.0, 0.0, 0.0, -1.0
    for c in range(len(whole)):
        on_right[c] = 0
        of_left += xlogx(whole[c]) if criterion == ENTROPY else whole[c] ** 2 * (criterion == GINI)
    before = of_left - xlogx(node.weight) if criterion == ENTROPY else of_left / node.weight
    for step in range(1, len(entries) - low):
        i = np.uint64(len(entries) - step)
        member = node.members[entries[i].at]
        w = member.weight
        right += w
        if criterion == OUTPUTS:
            of_right = 0.0
            for j in range(len(whole)):
                on_right[j] += w * (table.targets[member.row, j] - whole[j])
                of_right += on_right[j] ** 2
            of_left = of_right
        else:
            label = np.uint32(member.target)
            was, rest = on_right[label], whole[label] - on_right[label]
            on_right[label] = was + w
            of_right += w * (2 * was + w) if criterion == GINI else xlogx(was + w) - xlogx(was)
            of_left += w * (w - 2 * rest) if criterion == GINI else xlogx(rest - w) - xlogx(rest)
        left = node.weight - right
        if _apart(entries, i) and np.int64(i) <= high and left > 0:
            if criterion == ENTROPY:
                gain = max(of_left + of_right - xlogx(left) - xlogx(right) - before, 0.0)
            else:
                gain = max((of_left * right + of_right * left) / (left * right) - before, 0.0)
            at, best = i if passing(gain, node) >= best else at, max(best, gain)
    return at, best


@inlined
def _apart(entries: np.ndarray, i: np.uint64) -> bool:
    return entries[i].value > entries[i - ONE].value + SAME
