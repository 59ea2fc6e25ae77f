"""Finding a leaf's best split in its histogram.

A quick screen of whole blocks tells which features may hold it, mostly just one. Those are then scanned with
scikit-learn's arithmetic, operation for operation, since rounding decides between equal splits.
"""

from typing import Any

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.state import Rules
from daskboot.engines.numerics.simd import LANES, load_fields, spread, store, where_less
from daskboot.jit import inner

MIN_HESSIAN = 1e-3
NEARLY = 1 - 1e-9  # far more room than the screen's rounding needs


@inner
def value_of(gradient: float, hessian: float, l2: float) -> float:
    return -gradient / (hessian + l2 + 1e-15)


@inner
def screen(leaf: Any, block: np.ndarray, gappy: bool, rules: Rules, out: np.ndarray) -> None:
    """For each feature of a block, the most that a split makes of its sides' gradient² / hessian."""
    all_gradient, all_hessian, all_count = spread(leaf.gradient), spread(leaf.hessian), spread(leaf.count)
    l2, min_count, min_hessian = spread(rules.l2 + 1e-15), spread(rules.min_leaf), spread(MIN_HESSIAN)
    best = zero = spread(0.0)
    for backward in range(1 + gappy):
        gradient = hessian = count = zero
        for at in range(LANES, len(block), LANES):
            cells = load_fields(block, len(block) - at if backward else at)
            gradient, hessian, count = gradient + cells[0], hessian + cells[1], count + cells[2]
            far_gradient, far_hessian = all_gradient - gradient, all_hessian - hessian
            near, far = hessian + l2, far_hessian + l2
            worth = (gradient * gradient * far + far_gradient * far_gradient * near) / (near * far)
            worth = where_less(_least(count, all_count - count), min_count, zero, worth)
            worth = where_less(_least(hessian, far_hessian), min_hessian, zero, worth)
            best = where_less(best, worth, worth, best)
    store(out, 0, best)


@inner
def _least(a: Any, b: Any) -> Any:
    return where_less(a, b, a, b)


@inner
def find_split(
    leaf: Any, histogram: np.ndarray, promise: np.ndarray, bins: Bins, rules: Rules, running: np.ndarray
) -> None:
    """Note in the leaf the first of its best splits. Its gain stays 0 if none helps."""
    leaf.gain = bar = 0.0
    for worth in promise:
        bar = max(bar, worth * NEARLY)
    for feature, slot in enumerate(bins.slots):
        if promise[slot] < bar:
            continue
        gap, size, gappy = bins.starts[slot // LANES] + slot % LANES, bins.sizes[feature], bins.gappy[feature]
        for gaps_left in range(1 + gappy):
            # Gaps join the left side as its first cell, or as what remains after a scan from the right.
            ahead, backward = gaps_left * rules.gaps_first, gaps_left * (1 - rules.gaps_first)
            first, stride = (gap + size * LANES, -LANES) if backward else (gap + LANES * (1 - ahead), LANES)
            at = _scan(leaf, histogram, first, stride, ahead, size - 1 + gappy - backward, rules, running)
            if at >= 0:
                leaf.feature, leaf.bin = feature, size - 1 - at if backward else at + 1 - ahead
                leaf.gaps_left = gaps_left if gappy else int(2 * leaf.left_count > leaf.count)


@inner
def _scan(
    leaf: Any, histogram: np.ndarray, first: int, stride: int, skip: int, size: int, rules: Rules, running: np.ndarray
) -> int:
    """Try parting over `skip` and up to `size` cells from the rest. Give the best cut if it beats the leaf's, or -1."""
    start, stop = _accumulate(histogram, first, stride, size, rules.min_leaf, leaf.count - rules.min_leaf, running)
    start = max(start, skip)
    gain = _rate(leaf, start, stop, stride > 0, rules.l2, running)
    if not gain > leaf.gain:
        return -1
    at = start
    while running[3, at] != gain:
        at += 1
    leaf.gain = gain
    leaf.left_gradient = running[0, at] if stride > 0 else leaf.gradient - running[0, at]
    leaf.left_hessian = running[1, at] if stride > 0 else leaf.hessian - running[1, at]
    leaf.left_count = running[2, at] if stride > 0 else leaf.count - running[2, at]
    return at


@inner
def _accumulate(
    histogram: np.ndarray, first: int, stride: int, size: int, least: float, most: float, running: np.ndarray
) -> tuple[int, int]:
    """Write the running sums, and give the range of places at which both sides have enough rows."""
    gradient = hessian = count = 0.0
    start = 0
    for at in range(size):
        cell = histogram[np.uintp(first + stride * at)]
        gradient, hessian, count = gradient + cell.gradient, hessian + cell.hessian, count + cell.count
        if count > most:
            return start, at
        running[0, at], running[1, at], running[2, at] = gradient, hessian, count
        start += count < least
    return start, size


@inner
def _rate(leaf: Any, start: int, stop: int, from_left: bool, l2: float, running: np.ndarray) -> float:
    """Write each cut's gain, and give the largest. Compared as integers, they let the loop be vectorised."""
    gradient, hessian, loss, best = leaf.gradient, leaf.hessian, leaf.gradient * leaf.value, 0
    for at in range(np.uintp(start), np.uintp(stop)):
        near_gradient, near_hessian = running[0, at], running[1, at]
        far_gradient, far_hessian = gradient - near_gradient, hessian - near_hessian
        near = near_gradient * value_of(near_gradient, near_hessian, l2)
        far = far_gradient * value_of(far_gradient, far_hessian, l2)
        gain = loss - near - far if from_left else loss - far - near
        running[3, at] = gain = gain if min(near_hessian, far_hessian) >= MIN_HESSIAN else 0.0
        best = max(best, int(np.float64(gain).view(np.int64)))
    return np.int64(best).view(np.float64)
