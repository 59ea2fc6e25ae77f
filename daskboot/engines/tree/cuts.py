"""The best place to cut one feature of one node.

A cut's score is the weighted impurity that it removes, plus a constant of the node. For one output and for Gini it is
scikit-learn's own expression, step for step, since its rounding decides between cuts that are equally good.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics.simd import never_inline
from daskboot.engines.tree.draws import threshold_between
from daskboot.engines.tree.state import (
    BINARY,
    ENTROPY,
    GINI,
    MIN_GAP,
    NO_SCORE,
    ONE,
    OUTPUTS,
    ROUNDING,
    SINGLE,
    TO_LARGER,
    TO_LEFT,
    TreeSettings,
    TreeWorkspace,
)
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, inner, spliced

_LOST_WEIGHT = 1e-15  # A side with less of the weight is lost in rounding.
_ABOVE_ALL = float(np.finfo(np.float32).max)  # as a threshold: only missing values go right
_WHOLE_XLOGX = np.arange(4096) * np.log(np.arange(4096).clip(min=1))  # Most nodes are small, and their weights whole.


class NodeContents(NamedTuple):
    """A node's members, and their totals."""

    members: np.ndarray
    sums: np.ndarray  # its row of `TreeWorkspace.sums`
    weight: float
    residual: float
    copies: int
    min_leaf_weight: float
    uncut_score: float  # that of a cut which removes no impurity
    margin: float  # by which a score must exceed another to count as larger


class Cut(NamedTuple):
    score: float
    threshold: float
    missing: int  # TO_LEFT, TO_RIGHT or TO_LARGER


@inlined
def best_cut(
    entries: np.ndarray, bar: float, node: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> Cut:
    """Missing values are at the top of the list. Scanned with the rest they go right, and left out they go left.

    Cuts that score less than `bar`, the node's best so far, may be passed over.
    """
    size = len(entries)
    best = Cut(NO_SCORE, 0.0, TO_LARGER)
    has_missing = entries[size - 1].value == np.inf
    for side in range(1 + has_missing):
        while side == TO_LEFT and entries[size - 1].value == np.inf:
            size -= 1
        at, score = _scan(entries[:size], bar, node, table, settings, work)
        if side != TO_LEFT or score > best.score + node.margin:
            threshold = np.float64(entries[at - ONE].value) / 2 + np.float64(entries[at].value) / 2
            best = Cut(score, min(threshold, _ABOVE_ALL), side if has_missing else TO_LARGER)
    return best


@inlined
def random_cut(
    feature: int, drawn: np.ndarray, node: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> Cut:
    """The cut between a feature's extremes that a row of `CutDraws` stands for."""
    members = node.members
    size = len(members)
    seen = work.gathered
    values = table.values[feature]
    for i in range(size):
        seen[i] = values[members[i].row]
    low, high = _extremes(seen[:size])
    threshold = threshold_between(low, high, drawn[0])
    missing = drawn[1]
    if settings.criterion <= BINARY and settings.min_leaf == 1 and not node.min_leaf_weight and missing != TO_LEFT:
        weight = residual = 0.0
        for i in range(size):
            is_right = seen[i] > threshold
            weight += is_right * members[i].weight
            residual += is_right * members[i].residual
        return Cut(_score(weight, residual, node, settings.criterion), threshold, missing)
    # A list with just two values leaves the scan just this cut.
    front = np.uint64(0)
    back = np.uint64(size - 1)
    for i in range(size):
        to_front = np.uint64(goes_left(seen[i], threshold, missing == TO_LEFT))
        entry = work.line[back + to_front * (front - back)]
        entry.at = i
        entry.value = to_front == 0
        front += to_front
        back -= ONE - to_front
    work.line[0].at = front - ONE
    _, score = _scan(work.line[:size], NO_SCORE, node, table, settings, work)
    return Cut(score, threshold, missing)


@inlined
def goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return (value <= threshold) | ((value == np.inf) & missing_left)


@inlined
def gini(squares: float, weight: float) -> float:
    """The impurity of some rows, from the sum of the squares of their classes' weights."""
    return 1 - squares / (weight * weight)


@inlined
def xlogx(x: float) -> float:
    whole = np.uint64(min(abs(x), len(_WHOLE_XLOGX) - 1))
    return _WHOLE_XLOGX[whole] if whole == x or x <= 0 else x * np.log(x)


@spliced
def _extremes(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value that is not missing."""
    low = high = values[0]
    for value in values:
        low = low if low < value else value
        high = high if high > value else value
    if high == np.inf:
        high = low
        for value in values:
            high = value if high < value < np.inf else high
    return low, high


@inlined
def _score(right: float, residual: float, node: NodeContents, criterion: int) -> float:
    """For SINGLE or BINARY, from the weight and the summed residuals of the right side.

    With two classes, the summed residuals are the weight of the second class.
    """
    left = max(node.weight - right, _LOST_WEIGHT * node.weight)
    left_residual = node.residual - residual
    if criterion == SINGLE:
        return left_residual * left_residual / left + residual * residual / right
    left_squares = (left - left_residual) ** 2 + left_residual**2
    right_squares = (right - residual) ** 2 + residual**2
    return -right * gini(right_squares, right) - left * gini(left_squares, left)


@inlined
def _scan(
    entries: np.ndarray, bar: float, node: NodeContents, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> tuple[np.uint64, float]:
    """The first entry to the right of the best cut, and its score: NO_SCORE if no cut is allowed."""
    low = np.int64(entries[0].at)
    high = len(entries) - 1
    if settings.min_leaf > 1 or node.min_leaf_weight > 0:
        low, high = _allowed(entries, node, settings.min_leaf)
    if settings.criterion <= BINARY:
        return _scan_single(entries, low, high, bar, node, settings.criterion)
    if settings.criterion == GINI:  # As a constant, so that the usual case gets a loop of its own.
        return _scan_several(entries, low, high, node, np.int64(GINI), table.targets, work.on_right)
    return _scan_several(entries, low, high, node, settings.criterion, table.targets, work.on_right)


@spliced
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
def _scan_single(
    entries: np.ndarray, low: int, high: int, bar: float, node: NodeContents, criterion: int
) -> tuple[np.uint64, float]:
    """The best cut for one output or two classes.

    A cut removes excess² × W / (w × (W − w)) of the sum of squares, where w is one side's weight, W the node's, and
    the excess is that side's summed distance from the node's mean. Few cuts come near the best so far, and the test
    for that needs no division. Only those few are scored.
    """
    at = ONE
    best = NO_SCORE
    mean = node.residual / node.weight
    needed = _needed(bar, node, criterion)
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
        excess = residual - weight * mean
        if excess * excess >= needed * weight * (node.weight - weight) and _apart(entries, i):
            score = _score(weight, residual, node, criterion)
            at = i if score >= best - node.margin else at
            best = max(best, score)
            needed = _needed(max(bar, best), node, criterion)
    return at, best


@inlined
def _needed(score: float, node: NodeContents, criterion: int) -> float:
    """A little less than the sum of squares, for each unit of weight, that a cut with this score removes."""
    removed = score - node.uncut_score - node.margin
    per_weight = 1 / node.weight
    if criterion == SINGLE:
        return (removed - ROUNDING * abs(score)) * per_weight
    return removed * per_weight / 2 - ROUNDING  # Gini counts the squares of each of the two classes.


@inner(forceinline=False)
def _scan_several(
    entries: np.ndarray,
    low: int,
    high: int,
    node: NodeContents,
    criterion: int,
    targets: np.ndarray,
    on_right: np.ndarray,
) -> tuple[np.uint64, float]:
    """The same for several outputs or classes. A member changes the sums of its own class alone."""
    never_inline()
    whole = node.sums
    at = ONE
    best = NO_SCORE
    right = 0.0  # that side's weight
    left_purity = right_purity = 0.0  # a side's sum over classes or outputs, of squares or of x log x
    for j in range(len(whole)):
        on_right[j] = 0
        if criterion == ENTROPY:
            left_purity += xlogx(whole[j])
        elif criterion == GINI:
            left_purity += whole[j] * whole[j]
    per_weight = 1 / node.weight
    for step in range(1, len(entries) - low):
        i = np.uint64(len(entries) - step)
        member = node.members[entries[i].at]
        weight = member.weight
        right += weight
        if criterion == OUTPUTS:
            right_purity = 0.0
            for j in range(len(whole)):
                on_right[j] += weight * (targets[member.row, j] - whole[j] * per_weight)
                right_purity += on_right[j] * on_right[j]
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
                score = left_purity + right_purity - xlogx(left) - xlogx(right)
            elif criterion == GINI:
                score = -right * gini(right_purity, right) - left * gini(left_purity, left)
            else:
                score = right_purity * node.weight / (left * right)
            at = i if score >= best - node.margin else at
            best = max(best, score)
    return at, best


@inlined
def _apart(entries: np.ndarray, i: np.uint64) -> bool:
    return entries[i].value > entries[i - ONE].value + MIN_GAP
