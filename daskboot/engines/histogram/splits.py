"""Finding a leaf's best split in its histogram.

The arithmetic is scikit-learn's, operation for operation, since rounding decides between equal splits.
"""

from typing import Any

import numpy as np

from daskboot.engines.cart.state import inlined, lean
from daskboot.engines.histogram.state import Rules

MIN_HESSIAN = 1e-3


@inlined
def value_of(gradient: float, hessian: float, l2: float) -> float:
    return -gradient / (hessian + l2 + 1e-15)


@lean
def find_split(
    leaf: Any, histogram: np.ndarray, starts: np.ndarray, gappy: np.ndarray, rules: Rules, running: np.ndarray
) -> None:
    """Note in the leaf the first of its best splits. Its gain stays 0 if none helps."""
    leaf.gain = 0.0
    for feature in range(len(gappy)):
        first, n_bins = np.int64(starts[feature]), np.int64(starts[feature + 1] - starts[feature]) - 1
        at = _scan(leaf, histogram, first, 1, n_bins - 1 + gappy[feature], rules, running)
        if at >= 0:
            leaf.feature, leaf.bin = feature, at
            leaf.gaps_left = not gappy[feature] and 2 * leaf.left_count > leaf.count
        if gappy[feature]:  # Scanned from the other end, the gaps are among what remains on the left.
            at = _scan(leaf, histogram, first + n_bins - 1, -1, n_bins - 1, rules, running)
            if at >= 0:
                leaf.feature, leaf.bin, leaf.gaps_left = feature, n_bins - 2 - at, True


@inlined
def _scan(leaf: Any, histogram: np.ndarray, first: int, step: int, size: int, rules: Rules, running: np.ndarray) -> int:
    """Try parting 1 to `size` cells from the rest. Give the place of the best cut if it beats the leaf's, or -1."""
    start, stop = _accumulate(histogram, first, step, size, rules.min_leaf, leaf.count - rules.min_leaf, running)
    gain = _rate(leaf, start, stop, step > 0, rules.l2, running)
    if not gain > leaf.gain:
        return -1
    at = start
    while running[3, at] != gain:
        at += 1
    leaf.gain = gain
    leaf.left_gradient = running[0, at] if step > 0 else leaf.gradient - running[0, at]
    leaf.left_hessian = running[1, at] if step > 0 else leaf.hessian - running[1, at]
    leaf.left_count = running[2, at] if step > 0 else leaf.count - running[2, at]
    return at


@inlined
def _accumulate(
    histogram: np.ndarray, first: int, step: int, size: int, least: float, most: float, running: np.ndarray
) -> tuple[int, int]:
    """Write the running sums, and give the range of places at which both sides have enough rows."""
    gradient = hessian = count = 0.0
    start = 0
    for at in range(size):
        cell = histogram[np.uintp(first + step * at)]
        gradient, hessian, count = gradient + cell.gradient, hessian + cell.hessian, count + cell.count
        if count > most:
            return start, at
        running[0, at], running[1, at], running[2, at] = gradient, hessian, count
        start += count < least
    return start, size


@inlined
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
        best = max(best, np.float64(gain).view(np.int64))
    return np.int64(best).view(np.float64)
