"""The best threshold on a numeric feature, from a leaf's histogram.

A quick screen of whole blocks tells which features may hold the leaf's best split, mostly just one. Those are then
scanned again, and their few best thresholds are judged by the library's own arithmetic.
"""

import numpy as np

from daskboot.engines.boosting.bins import MISSING, Bins
from daskboot.engines.boosting.gains import (
    TINY,
    count_of,
    is_allowed,
    own_worth,
    padded_hessian,
    rows_per_hessian,
    shrunk,
    worth_and_gain,
)
from daskboot.engines.boosting.state import NARROW_CELL, BoostingSettings
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.simd import (
    LANES,
    Vector,
    floor,
    load_fields,
    prefetch,
    side_by_side,
    spread,
    store,
    where_less,
)
from daskboot.jit import inlined, inner

_NARROW = NARROW_CELL.itemsize


@inlined
def is_scanned(missing_left: int, incomplete: bool, settings: BoostingSettings) -> bool:
    """One scan sends missing values left and another right. With none missing, only the first scan is made."""
    return incomplete or missing_left == bool(settings.traits & Trait.TRIES_MISSING_LEFT_FIRST)


@inlined
def _isolates_missing(missing_left: int, settings: BoostingSettings) -> bool:
    """Whether a scan goes on until only the missing values are on their side."""
    return not missing_left or (settings.is_bounded and bool(settings.traits & Trait.TRIES_MISSING_ALONE_LEFT))


@inner
def screen(
    old: np.record,
    new: np.record,
    old_cells: np.ndarray,
    new_cells: np.ndarray,
    incomplete: bool,
    lanes: np.ndarray,
    settings: BoostingSettings,
    is_bounded: bool | None,
    best_worths: np.ndarray,
    slot: int,
) -> None:
    """For each feature of the block at `slot`, and each side for missing values: the most that a split is worth.

    Two sibling leaves are screened at once: each vector has the old leaf's lanes, and then the new leaf's. Where
    `is_bounded` is None, the loop for bounded values is not even compiled.
    """
    yes = np.bool_(True)  # For a plain True or False, numba would compile the callee anew.
    no = np.bool_(False)
    by_remainder, directions = load_fields(lanes, slot)
    for missing_left in range(2):
        if not is_scanned(missing_left, incomplete, settings):
            continue
        count = _all(0.0)
        if settings.estimates_counts and not missing_left:
            count = _for_each(old.count, new.count)
            density = _for_each(rows_per_hessian(old, settings), rows_per_hessian(new, settings))
            for at in range(0, len(old_cells), LANES):
                count = count - _estimated_counts(_sums(old_cells, new_cells, at)[1], density)
            count = count * side_by_side(by_remainder, by_remainder)
        # With constants, each usual case gets a loop of its own.
        scanned = old, new, old_cells, new_cells, missing_left, count, side_by_side(directions, directions), settings
        if is_bounded is not None:
            bounds = _for_each(old.lowest, new.lowest), _for_each(old.highest, new.highest)
            best = _best_worth(*scanned, bounds, yes, settings.min_count > 0, settings.estimates_counts)
        elif settings.l1 > 0:
            best = _best_worth(*scanned, None, yes, yes, settings.estimates_counts)
        elif settings.estimates_counts:
            best = _best_worth(*scanned, None, no, yes, yes)
        else:
            best = _best_worth(*scanned, None, no, old_cells.itemsize > _NARROW, no)
        store(best_worths[missing_left], 2 * slot, best)


@inlined
def place_of_worth(slot: int, is_new: bool) -> int:
    """Where `screen` puts that of a feature, for the old leaf or for the new."""
    return slot + slot // LANES * LANES + is_new * LANES


@inlined
def _best_worth(
    old: np.record,
    new: np.record,
    old_cells: np.ndarray,
    new_cells: np.ndarray,
    from_right: int,
    count: Vector,
    directions: Vector,
    settings: BoostingSettings,
    bounds: tuple[Vector, Vector] | None,
    shrinks: bool,
    counts: bool,
    estimates: bool,
) -> Vector:
    """One pass over a block's bins. `count` is what the near side starts with, if the pass counts at all.

    One that does not takes the hessian for the count. One that does not shrink is quicker with the worth written as
    `gradient² / total + total × distance² / (near × far)`. There `near` and `far` are the sides' penalised hessians,
    and `distance` is how far one side's gradient is from its share of the leaf's.
    """
    gradient = zero = _all(0.0)
    best = none = _all(-np.inf)
    hessian = _all(settings.padding)
    all_gradient = _for_each(old.gradient, new.gradient)
    all_hessian = _for_each(padded_hessian(old, settings), padded_hessian(new, settings))
    all_count = _for_each(old.count, new.count)
    density = all_count / all_hessian
    l2 = _all(settings.l2 + TINY)
    min_hessian = _all(settings.min_hessian if counts else max(settings.min_hessian, settings.min_count))
    total = all_hessian + l2 + l2
    mean = all_gradient / total
    at = len(old_cells) - LANES if from_right else LANES
    stride = -LANES if from_right else LANES
    for _ in range(len(old_cells) // LANES - 2 + _isolates_missing(from_right, settings)):
        cell_gradient, cell_hessian, cell_count = _sums(old_cells, new_cells, at)
        # The next pair of blocks arrives while this loop waits for its divisions.
        prefetch(old_cells, at + 2 * len(old_cells))
        prefetch(new_cells, at + 2 * len(new_cells))
        at += stride
        gradient = gradient + cell_gradient
        hessian = hessian + cell_hessian
        far_hessian = all_hessian - hessian
        near = hessian + l2
        far = far_hessian + l2
        if bounds is not None:
            inverse = _all(1.0) / (near * far)
            near_value, near_worth = _at_bounded_value(gradient, near, far * inverse, bounds, settings)
            far_value, far_worth = _at_bounded_value(all_gradient - gradient, far, near * inverse, bounds, settings)
            rise = (far_value - near_value) * _all(-1.0 if from_right else 1.0)
            score = where_less(rise * directions, zero, none, near_worth + far_worth)
        elif shrinks:
            near_gradient = _shrunk(gradient, settings.l1)
            far_gradient = _shrunk(all_gradient - gradient, settings.l1)
            score = (near_gradient * near_gradient * far + far_gradient * far_gradient * near) / (near * far)
        else:
            distance = gradient - mean * near
            score = distance * distance / (near * far)
        score = where_less(_least(hessian, far_hessian), min_hessian, none, score)
        if counts:
            count = count + (_estimated_counts(cell_hessian, density) if estimates else cell_count)
            score = where_less(_least(count, all_count - count), _all(settings.min_count), none, score)
        best = where_less(best, score, score, best)
    if not shrinks:
        return all_gradient * all_gradient / total + total * best
    return best


@inlined
def _at_bounded_value(
    gradient: Vector, hessian: Vector, inverse: Vector, bounds: tuple[Vector, Vector], settings: BoostingSettings
) -> tuple[Vector, Vector]:
    """One side's value and its worth, as `worth_of` has it. The hessian is penalised, and comes with its inverse."""
    zero = _all(0.0)
    pull = zero - _shrunk(gradient, settings.l1)
    value = _clipped(pull * inverse, *bounds)
    if settings.traits & Trait.WORTH_FROM_VALUE:
        return value, pull * value
    if settings.traits & Trait.FLOAT32_WORTHS and not settings.traits & Trait.WORTH_FROM_LOSS:
        pull = zero - gradient
    return value, (pull + pull - hessian * value) * value


@inlined
def _for_each(old: float, new: float) -> Vector:
    return side_by_side(spread(old), spread(new))


@inlined
def _all(number: float) -> Vector:
    return _for_each(number, number)


@inlined
def _sums(old_cells: np.ndarray, new_cells: np.ndarray, at: int) -> tuple[Vector, Vector, Vector]:
    """The gradients, hessians and counts in one bin of a block."""
    old = load_fields(old_cells, at)
    new = load_fields(new_cells, at)
    return side_by_side(old[0], new[0]), side_by_side(old[1], new[1]), side_by_side(old[2], new[2])


@inlined
def _estimated_counts(hessians: Vector, density: Vector) -> Vector:
    """As `count_of`."""
    return floor(hessians * density + _all(0.5))  # type: ignore[operator]


@inlined
def _least(a: Vector, b: Vector) -> Vector:
    return where_less(a, b, a, b)


@inlined
def _clipped(values: Vector, lowest: Vector, highest: Vector) -> Vector:
    return _least(where_less(lowest, values, values, lowest), highest)


@inlined
def _shrunk(gradient: Vector, l1: float) -> Vector:
    return gradient - _clipped(gradient, _all(-l1), _all(l1))


@inlined
def scan(
    leaf: np.record,
    cells: np.ndarray,
    feature: int,
    missing_left: int,
    bar: float,
    bins: Bins,
    settings: BoostingSettings,
) -> bool:
    """Make the first of a feature's best thresholds the leaf's split, if it beats the split so far. Say if any helps.

    `cells` has the feature's bins at every `LANES`-th place. A threshold that is worth less than `bar` is passed over.
    """
    size = bins.sizes[feature]
    incomplete = bins.incomplete[feature]
    from_right = missing_left != 0 and not settings.missing_first
    density = rows_per_hessian(leaf, settings)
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
            count -= count_of(cell, density, settings)
    before = own_worth(leaf, settings)
    worth_to_beat = leaf.gain + before
    direction = bins.lanes[bins.slots[feature]].direction
    # No bound raises a worth above the plain one, unless that is taken from a value which is pushed away from zero.
    if settings.traits & Trait.WORTH_FROM_VALUE and not leaf.lowest <= 0 <= leaf.highest:
        bar = -np.inf
    helps = False
    for step in range(size - 1 + (incomplete and _isolates_missing(missing_left, settings))):
        if step or not by_remainder:
            cell = cells[np.uintp((size - step if from_right else step + 1) * LANES)]
            gradient += cell.gradient
            hessian += cell.hessian
            count += count_of(cell, density, settings)
        near_gradient = gradient
        far_gradient = all_gradient - gradient
        if settings.l1 > 0 and not settings.is_bounded:
            near_gradient = shrunk(near_gradient, settings.l1)
            far_gradient = shrunk(far_gradient, settings.l1)
        near = hessian + (settings.l2 + TINY)
        far = all_hessian - hessian + (settings.l2 + TINY)
        if near_gradient * near_gradient * far + far_gradient * far_gradient * near < bar * near * far:
            continue
        if not is_allowed(leaf, hessian, count, settings):
            continue
        worth, gain = worth_and_gain(leaf, gradient, hessian, not from_right, direction, settings.l2, before, settings)
        helps |= gain > settings.min_gain
        by_worth = bool(settings.traits & Trait.COMPARES_WORTHS) and leaf.feature == feature
        is_better = worth > worth_to_beat if by_worth else gain > leaf.gain
        if is_better:
            worth_to_beat = worth
            leaf.gain = gain
            leaf.feature = feature
            leaf.l2 = settings.l2
            leaf.bin = size - step - 1 if from_right else step + 1
            leaf.left_gradient = all_gradient - gradient if from_right else gradient
            leaf.left_hessian = all_hessian - hessian if from_right else hessian
            leaf.left_count = leaf.count - count if from_right else count
            leaf.missing_left = missing_left
            if settings.traits & Trait.MISSING_GO_WITH_MOST and not incomplete:
                leaf.missing_left = 2 * count > leaf.count
    return helps
