"""What a split gains, and what a leaf predicts, in each library's own arithmetic.

Rounding decides between equally good splits, so each library is followed operation for operation. The *worth* of
some rows is their gradient² / hessian, with the penalties. A split gains its sides' worth, less that of the leaf.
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


@inner
def worth_of(gradient: float, hessian: float, l2: float, settings: BoostingSettings) -> float:
    if settings.traits & Trait.WORTH_FROM_VALUE:
        return -gradient * value_of(gradient, hessian, l2, settings)
    if settings.traits & Trait.WORTH_FROM_LOSS:
        value = value_of(gradient, hessian, l2, settings)
        loss = 2 * gradient * value + (hessian + l2) * np.float32(value * value) + 2 * settings.l1 * abs(value)
        return np.float64(np.float32(-loss))
    gradient = shrunk(gradient, settings.l1)
    if settings.traits & Trait.FLOAT32_WORTHS:
        return np.float64(np.float32(gradient * gradient) / np.float32(hessian + l2))
    return gradient * gradient / (hessian + l2)


@inlined
def own_worth(leaf: np.record, settings: BoostingSettings) -> float:
    if settings.traits & Trait.WORTH_FROM_VALUE:  # The stored value, which for the root may be zero.
        return -leaf.gradient * leaf.value
    return worth_of(leaf.gradient, padded_hessian(leaf, settings), settings.l2, settings)


@inner
def worth_and_gain(
    leaf: np.record,
    gradient: float,
    hessian: float,
    is_left: bool,
    l2: float,
    before: float,
    settings: BoostingSettings,
) -> tuple[float, float]:
    """A split's worth and its gain, from the sums of one side and the leaf's own worth `before`."""
    near = worth_of(gradient, hessian, l2, settings)
    far = worth_of(leaf.gradient - gradient, padded_hessian(leaf, settings) - hessian, l2, settings)
    if settings.traits & Trait.GAIN_FROM_THE_LEFT:
        gain = near - before + far if is_left else far - before + near
        return near + far, gain
    if settings.traits & Trait.FLOAT32_WORTHS:
        return near + far, np.float64(np.float32(near) + np.float32(far) - np.float32(before))
    if settings.traits & Trait.FLOAT32_GAINS:
        return near + far, np.float64(np.float32(near + far - before))
    return near + far, near + far - before
