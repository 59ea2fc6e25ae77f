"""The best threshold on a numeric feature, from a leaf's histogram.

A quick screen of whole blocks tells which features may hold the leaf's best split, mostly just one. Those are then
scanned again, and their few best thresholds are judged by the library's own arithmetic.
"""

import numpy as np

from daskboot.engines.boosting.bins import MISSING, Bins
from daskboot.engines.boosting.gains import TINY, count_of, is_allowed, judge, own_worth, padded_hessian, shrunk
from daskboot.engines.boosting.state import LIGHTGBM, SCIKIT_LEARN, BoostingSettings
from daskboot.engines.numerics.simd import LANES, Vector, floor, load_fields, spread, store, where_less
from daskboot.jit import inlined, inner


@inlined
def is_scanned(missing_left: int, incomplete: bool, settings: BoostingSettings) -> bool:
    """With missing values, a scan sends them left and another right. Without, LightGBM makes the first of these."""
    return incomplete or missing_left == (settings.library == LIGHTGBM)


@inner
def screen(
    leaf: np.record,
    cells: np.ndarray,
    incomplete: bool,
    by_remainder: np.ndarray,
    settings: BoostingSettings,
    promise: np.ndarray,
    slot: int,
) -> None:
    """For each feature of the block at `slot`, and each side for missing values: the most that a split is worth."""
    zero = spread(0.0)
    half = spread(0.5)
    all_gradient = spread(leaf.gradient)
    all_hessian = spread(padded_hessian(leaf, settings))
    all_count = spread(leaf.count)
    rows_per_hessian = all_count / all_hessian
    l1 = spread(settings.l1)
    l2 = spread(settings.l2 + TINY)
    min_count = spread(settings.min_count)
    min_hessian = spread(settings.min_hessian)
    for missing_left in range(2):
        if not is_scanned(missing_left, incomplete, settings):
            continue
        best = gradient = count = zero
        hessian = spread(settings.padding)
        if settings.estimates_counts and not missing_left:
            count = all_count
            for at in range(0, len(cells), LANES):
                count = count - floor(load_fields(cells, at)[1] * rows_per_hessian + half)
            count = count * load_fields(by_remainder, slot)[0]
        at = len(cells) - LANES if missing_left else LANES
        stride = -LANES if missing_left else LANES
        for _ in range(len(cells) // LANES - 1 - missing_left):
            cell_gradient, cell_hessian, cell_count = load_fields(cells, at)
            at += stride
            if settings.estimates_counts:
                cell_count = floor(cell_hessian * rows_per_hessian + half)
            gradient = gradient + cell_gradient
            hessian = hessian + cell_hessian
            count = count + cell_count
            near_gradient = gradient
            far_gradient = all_gradient - gradient
            if settings.l1 > 0:
                near_gradient = _shrunk(near_gradient, l1)
                far_gradient = _shrunk(far_gradient, l1)
            far_hessian = all_hessian - hessian
            near = hessian + l2
            far = far_hessian + l2
            worth = (near_gradient * near_gradient * far + far_gradient * far_gradient * near) / (near * far)
            worth = where_less(_least(count, all_count - count), min_count, zero, worth)
            worth = where_less(_least(hessian, far_hessian), min_hessian, zero, worth)
            best = where_less(best, worth, worth, best)
        store(promise[missing_left], slot, best)


@inlined
def _least(a: Vector, b: Vector) -> Vector:
    return where_less(a, b, a, b)


@inlined
def _shrunk(gradient: Vector, l1: Vector) -> Vector:
    """As `shrunk`, but for the sign."""
    zero = spread(0.0)
    return _least(l1 + _least(gradient, zero - gradient), zero)


@inner
def scan(
    leaf: np.record,
    cells: np.ndarray,
    feature: int,
    missing_left: int,
    bar: float,
    bins: Bins,
    settings: BoostingSettings,
) -> None:
    """Make the first of a feature's best thresholds the leaf's split, if it beats that.

    `cells` has the feature's bins at every `LANES`-th place. A threshold that is worth less than `bar` is passed over.
    """
    size = bins.sizes[feature]
    incomplete = bins.incomplete[feature]
    from_right = missing_left and not settings.missing_first
    all_gradient = leaf.gradient
    all_hessian = padded_hessian(leaf, settings)
    gradient = count = 0.0
    hessian = settings.padding
    if missing_left and settings.missing_first:
        gradient = cells[0].gradient
        hessian = cells[0].hessian
        count = cells[0].count
    by_remainder = not missing_left and bins.omitted[bins.slots[feature]] == 1
    if by_remainder:  # The missing values are taken off last.
        gradient = all_gradient
        hessian = all_hessian - settings.padding
        count = leaf.count
        for at in range(2, size + 2):
            cell = cells[np.uintp(at * LANES if at <= size else MISSING)]
            gradient -= cell.gradient
            hessian -= cell.hessian
            count -= count_of(cell, leaf, settings)
    before = own_worth(leaf, settings)
    worth_to_beat = leaf.gain + before
    for step in range(size - 1 + (incomplete and not missing_left)):
        if step or not by_remainder:
            cell = cells[np.uintp((size - step if from_right else step + 1) * LANES)]
            gradient += cell.gradient
            hessian += cell.hessian
            count += count_of(cell, leaf, settings)
        near_gradient = gradient
        far_gradient = all_gradient - gradient
        if settings.l1 > 0:
            near_gradient = shrunk(near_gradient, settings.l1)
            far_gradient = shrunk(far_gradient, settings.l1)
        near = hessian + (settings.l2 + TINY)
        far = all_hessian - hessian + (settings.l2 + TINY)
        if near_gradient * near_gradient * far + far_gradient * far_gradient * near < bar * near * far:
            continue
        if not is_allowed(leaf, hessian, count, settings):
            continue
        worth, gain = judge(leaf, gradient, hessian, not from_right, settings.l2, before, settings)
        by_worth = settings.library == LIGHTGBM and leaf.feature == feature  # It compares gains only between features.
        if worth > worth_to_beat if by_worth else gain > leaf.gain:
            worth_to_beat = worth
            leaf.gain = gain
            leaf.feature = feature
            leaf.l2 = settings.l2
            leaf.bin = size - step - 1 if from_right else step + 1
            leaf.left_gradient = all_gradient - gradient if from_right else gradient
            leaf.left_hessian = all_hessian - hessian if from_right else hessian
            leaf.left_count = leaf.count - count if from_right else count
            leaf.missing_left = missing_left
            if settings.library == SCIKIT_LEARN and not incomplete:
                leaf.missing_left = 2 * count > leaf.count
