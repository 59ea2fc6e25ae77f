"""What a split gains, and what a leaf predicts, in each library's own arithmetic.

Rounding decides between equally good splits, so each library is followed operation for operation. The *worth* of
some rows is how far their value lowers the loss: gradient² / hessian, with the penalties, unless the value is bounded.
A split gains its sides' worth, less that of the leaf.
"""

import math

import numpy as np

from daskboot.engines.boosting.state import BoostingSettings
from daskboot.engines.boosting.traits import Trait
from daskboot.jit import inlined, inner

TINY = 1e-15  # which scikit-learn adds to a divisor


@inlined
def shrunk(gradient: float, l1: float) -> float:
    return math.copysign(max(abs(gradient) - l1, 0.0), gradient)


@inlined
def padded_hessian(leaf: np.record, settings: BoostingSettings) -> float:
    """The hessian that the two sides of a split share."""
    return leaf.hessian + 2 * settings.padding


@inlined
def rows_per_hessian(leaf: np.record, settings: BoostingSettings) -> float:
    return leaf.count / padded_hessian(leaf, settings)


@inlined
def count_of(cell: np.record, density: float, settings: BoostingSettings) -> float:
    """How many rows the library takes a cell to hold. `density` is its leaf's `rows_per_hessian`."""
    if settings.estimates_counts:
        return np.floor(cell.hessian * density + 0.5)
    return cell.count


@inlined
def may_split(leaf: np.record, settings: BoostingSettings) -> bool:
    return leaf.count >= 2 * settings.min_count and padded_hessian(leaf, settings) >= 2 * settings.min_hessian


@inlined
def is_allowed(leaf: np.record, hessian: float, count: float, settings: BoostingSettings) -> bool:
    """Whether both sides are large enough, given the sums of one."""
    fewest = min(count, leaf.count - count)
    lightest = min(hessian, padded_hessian(leaf, settings) - hessian)
    return (fewest >= settings.min_count) & (lightest >= settings.min_hessian)


@inner
def value_of(gradient: float, hessian: float, l2: float, settings: BoostingSettings) -> float:
    if settings.traits & Trait.PADS_DIVISOR:
        return -gradient / (hessian + l2 + TINY)
    value = -shrunk(gradient, settings.l1) / (hessian + l2)
    if not settings.traits & Trait.FLOAT32_VALUES:
        return value
    has_value = hessian >= settings.min_hessian if settings.traits & Trait.LIGHT_LEAF_IS_ZERO else hessian > 0
    return np.float64(np.float32(value)) if has_value else 0.0


@inlined
def bounded(value: float, leaf: np.record) -> float:
    """A value for one of the leaf's children."""
    return min(max(value, leaf.lowest), leaf.highest)


@inner
def worth_of(gradient: float, hessian: float, value: float, l2: float, settings: BoostingSettings) -> float:
    if settings.traits & Trait.WORTH_FROM_VALUE:
        return -gradient * value
    if settings.traits & Trait.WORTH_FROM_LOSS:
        loss = 2 * gradient * value + (hessian + l2) * np.float32(value * value) + 2 * settings.l1 * abs(value)
        return np.float64(np.float32(-loss))
    if settings.is_bounded and settings.traits & Trait.FLOAT32_WORTHS:  # This leaves out the L1 penalty.
        rounded = np.float32(value)
        curvature = np.float32(hessian) + np.float32(l2)
        return -np.float64(np.float32(2 * gradient) * rounded + curvature * (rounded * rounded))
    gradient = shrunk(gradient, settings.l1)
    if settings.is_bounded:
        return -(2 * gradient * value + (hessian + l2) * value * value)
    if settings.traits & Trait.FLOAT32_WORTHS:
        return np.float64(np.float32(gradient * gradient) / np.float32(hessian + l2))
    return gradient * gradient / (hessian + l2)


@inlined
def own_worth(leaf: np.record, settings: BoostingSettings) -> float:
    hessian = padded_hessian(leaf, settings)
    if settings.traits & Trait.OWN_WORTH_IS_UNBOUNDED:
        return shrunk(leaf.gradient, settings.l1) ** 2 / (hessian + settings.l2)
    return worth_of(leaf.gradient, hessian, leaf.value, settings.l2, settings)


@inner
def worth_and_gain(
    leaf: np.record,
    gradient: float,
    hessian: float,
    is_left: bool,
    direction: float,
    l2: float,
    before: float,
    settings: BoostingSettings,
) -> tuple[float, float]:
    """A split's worth and its gain, from the sums of one side and the leaf's own worth `before`.

    `direction` is 1 if the predictions may only rise with the feature, and -1 if they may only fall.
    """
    far_gradient = leaf.gradient - gradient
    far_hessian = padded_hessian(leaf, settings) - hessian
    near_value = bounded(value_of(gradient, hessian, l2, settings), leaf)
    far_value = bounded(value_of(far_gradient, far_hessian, l2, settings), leaf)
    if (near_value - far_value) * (direction if is_left else -direction) > 0:
        return -np.inf, -np.inf
    near = worth_of(gradient, hessian, near_value, l2, settings)
    far = worth_of(far_gradient, far_hessian, far_value, l2, settings)
    if settings.traits & Trait.GAIN_FROM_THE_LEFT:
        gain = near - before + far if is_left else far - before + near
        return near + far, gain
    if settings.traits & Trait.FLOAT32_WORTHS:
        return near + far, np.float64(np.float32(near) + np.float32(far) - np.float32(before))
    if settings.traits & Trait.FLOAT32_GAINS:
        return near + far, np.float64(np.float32(near + far - before))
    return near + far, near + far - before
