"""The best place to cut one feature of one node. A cut's gain is the weighted impurity that it removes."""

from typing import NamedTuple

import numpy as np

from daskboot.engines.tree.state import (
    ENTROPY,
    GINI,
    NO_GAIN,
    ONE,
    OUTPUTS,
    SINGLE,
    TO_LARGER,
    TO_LEFT,
    TreeSettings,
    TreeWorkspace,
)
from daskboot.engines.tree.streams import uniform
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined

MIN_GAP = np.float32(1e-7)  # scikit-learn cuts only between values that are further apart
_EQUAL_GAINS = 1e-12  # as a share of the node's impurity: well above the rounding of a sum
_LOST_WEIGHT = 1e-15  # A side with less of the weight is lost in rounding.
_NEVER = -1e250  # the score of a place between equal values; no real one is as far from zero
_MAGNIFIER = 1e305  # Times this, the least float32 outweighs that.
_WHOLE_XLOGX = np.arange(4096) * np.log(np.arange(4096).clip(min=1))  # Most nodes are small, and their weights whole.


class NodeContents(NamedTuple):
    """A node's members, and their totals."""

    members: np.ndarray
    weight: float
    copies: int
    impurity: float  # times the weight
    min_leaf_weight: float


class Cut(NamedTuple):
    gain: float
    threshold: float
    missing: int  # TO_LEFT, TO_RIGHT or TO_LARGER


@inlined
def tie_margin(impurity: float) -> float:
    """By how much a gain must exceed another to count as larger, so that rounding never decides between cuts."""
    return _EQUAL_GAINS * impurity


@inlined
def best_cut(
    entries: np.ndarray, node: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> Cut:
    """Missing values are at the top of the list. Scanned with the rest they go right, and left out they go left."""
    size = len(entries)
    best = Cut(NO_GAIN, 0.0, TO_LARGER)
    has_missing = entries[size - 1].value == np.inf
    for side in range(1 + has_missing):
        while side == TO_LEFT and entries[size - 1].value == np.inf:
            size -= 1
        at, gain = _scan(entries[:size], node, table, settings, work)
        if side != TO_LEFT or gain > best.gain + tie_margin(node.impurity):
            threshold = np.float64(entries[at - ONE].value) / 2 + np.float64(entries[at].value) / 2
            best = Cut(gain, threshold, side if has_missing else TO_LARGER)
    return best


@inlined
def random_cut(
    values: np.ndarray, stream: int, node: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> tuple[bool, Cut]:
    """Whether the feature varies in the node, and a cut drawn evenly between its extremes."""
    members = node.members
    size = len(members)
    seen = work.gathered
    for i in range(size):
        seen[i] = values[members[i].row]
    low, high, n_missing = _extremes(seen[:size])
    if n_missing == size or (high <= low + MIN_GAP and not n_missing):
        return False, Cut(NO_GAIN, 0.0, TO_LARGER)
    threshold = low + (np.float64(high) - low) * uniform(stream)
    missing = (stream >> 31) & 1 if n_missing else TO_LARGER
    if settings.criterion == SINGLE and settings.min_leaf == 1 and not node.min_leaf_weight and missing != TO_LEFT:
        weight = residual = 0.0
        for i in range(size):
            is_left = seen[i] <= threshold
            weight += is_left * members[i].weight
            residual += is_left * members[i].residual
        return True, Cut(_score(weight, residual, node) * node.weight, threshold, missing)
    # A list with just two values leaves the scan just this cut.
    front = np.uint64(0)
    back = np.uint64(size - 1)
    for i in range(size):
        to_front = np.uint64((seen[i] <= threshold) | ((seen[i] == np.inf) & (missing == TO_LEFT)))
        entry = work.line[back + to_front * (front - back)]
        entry.at = i
        entry.value = to_front == 0
        front += to_front
        back -= ONE - to_front
    work.line[0].at = front - ONE
    _, gain = _scan(work.line[:size], node, table, settings, work)
    return True, Cut(gain, threshold, missing)


@inlined
def xlogx(x: float) -> float:
    whole = np.uint64(min(abs(x), len(_WHOLE_XLOGX) - 1))
    return _WHOLE_XLOGX[whole] if whole == x or x <= 0 else x * np.log(x)


@inlined
def _extremes(values: np.ndarray) -> tuple[float, float, int]:
    """The least and the greatest value that is not missing, and how many are."""
    low = high = values[0]
    n_missing = 0
    for value in values:
        low = low if low < value else value
        high = high if high > value else value
    if high == np.inf:
        high = low
        for value in values:
            high = value if high < value < np.inf else high
            n_missing += value == np.inf
    return low, high, n_missing


@inlined
def _score(weight: float, residual: float, node: NodeContents) -> float:
    """A cut's gain ÷ the node's weight, from the weight and the summed residuals of either side."""
    return residual * residual / max(weight * (node.weight - weight), _LOST_WEIGHT * node.weight * node.weight)


@inlined
def _scan(
    entries: np.ndarray, node: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> tuple[np.uint64, float]:
    """The first entry to the right of the best cut, and its gain, which is negative if no cut is allowed."""
    low = np.int64(entries[0].at)
    high = len(entries) - 1
    if settings.min_leaf > 1 or node.min_leaf_weight > 0:
        low, high = _allowed(entries, node, settings.min_leaf)
    if settings.criterion == SINGLE:
        return _scan_single(entries, low, high, node)
    if settings.criterion == GINI:  # As a constant, so that the usual case gets a loop of its own.
        return _scan_several(entries, low, high, node, np.int64(GINI), table.targets, work.sums)
    return _scan_several(entries, low, high, node, settings.criterion, table.targets, work.sums)


@inlined
def _allowed(entries: np.ndarray, node: NodeContents, min_leaf: int) -> tuple[int, int]:
    """Both sides are large enough if the right one starts above `low`, and no higher than `high`."""
    low = len(entries) - 1
    high = copies = 0
    weight = 0.0
    while low > entries[0].at:
        member = node.members[entries[low].at]
        copies += member.copies
        weight += member.weight
        if node.copies - copies < min_leaf or node.weight - weight < node.min_leaf_weight:
            break
        if not high and copies >= min_leaf and weight >= node.min_leaf_weight:
            high = low
        low -= 1
    return low, max(low, high)


@inlined
def _scan_single(entries: np.ndarray, low: int, high: int, node: NodeContents) -> tuple[np.uint64, float]:
    """The best cut for one numeric target. The loop has no branch, since any would be mispredicted."""
    at = ONE
    best = NO_GAIN
    margin = tie_margin(node.impurity) / node.weight
    weight = residual = 0.0  # of the right side
    for beyond in range(np.uint64(high + 1), np.uint64(len(entries))):
        member = node.members[entries[beyond].at]
        weight += member.weight
        residual += member.residual
    for step in range(high - low):
        i = np.uint64(high - step)
        member = node.members[entries[i].at]
        weight += member.weight
        residual += member.residual
        score = _score(weight, residual, node)
        # `_NEVER` unless `_apart`, which the compiler would turn into a branch. Between missing values it is NaN.
        ceiling = (entries[i].value - (entries[i - ONE].value + MIN_GAP)) * _MAGNIFIER + _NEVER
        score = score if score < ceiling else ceiling
        at = i if score >= best - margin else at
        best = score if score > best else best
    return at, best * node.weight


@inlined
def _scan_several(
    entries: np.ndarray, low: int, high: int, node: NodeContents, criterion: int, targets: np.ndarray, sums: np.ndarray
) -> tuple[np.uint64, float]:
    """The same for several outputs or classes. A member changes the sums of its own class alone."""
    whole = sums[0]
    on_right = sums[1]
    at = ONE
    best = NO_GAIN
    right = 0.0  # that side's weight
    left_purity = right_purity = 0.0  # a side's sum over classes or outputs, of squares or of x log x
    for j in range(len(whole)):
        on_right[j] = 0
        if criterion == ENTROPY:
            left_purity += xlogx(whole[j])
        elif criterion == GINI:
            left_purity += whole[j] * whole[j]
    before = left_purity - xlogx(node.weight) if criterion == ENTROPY else left_purity / node.weight
    for step in range(1, len(entries) - low):
        i = np.uint64(len(entries) - step)
        member = node.members[entries[i].at]
        weight = member.weight
        right += weight
        if criterion == OUTPUTS:
            right_purity = 0.0
            for j in range(len(whole)):
                on_right[j] += weight * (targets[member.row, j] - whole[j])
                right_purity += on_right[j] * on_right[j]
            left_purity = right_purity
        else:
            label = np.uint32(member.target)
            was_right = on_right[label]
            was_left = whole[label] - was_right
            on_right[label] = was_right + weight
            if criterion == GINI:
                right_purity += weight * (2 * was_right + weight)
                left_purity += weight * (weight - 2 * was_left)
            else:
                right_purity += xlogx(was_right + weight) - xlogx(was_right)
                left_purity += xlogx(was_left - weight) - xlogx(was_left)
        left = node.weight - right
        if _apart(entries, i) and np.int64(i) <= high and left > 0:
            if criterion == ENTROPY:
                after = left_purity + right_purity - xlogx(left) - xlogx(right)
            else:
                after = (left_purity * right + right_purity * left) / (left * right)
            gain = max(after - before, 0.0)
            at = i if gain + tie_margin(node.impurity) >= best else at
            best = max(best, gain)
    return at, best


@inlined
def _apart(entries: np.ndarray, i: np.uint64) -> bool:
    return entries[i].value > entries[i - ONE].value + MIN_GAP
