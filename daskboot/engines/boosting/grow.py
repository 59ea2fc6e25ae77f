"""Growing one tree, a leaf at a time."""

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.categories import part_categories
from daskboot.engines.boosting.extras import Extras
from daskboot.engines.boosting.feature_draws import draw_for_leaves
from daskboot.engines.boosting.gains import bounded, may_split, own_worth, padded_hessian, value_of
from daskboot.engines.boosting.histograms import make_histograms
from daskboot.engines.boosting.membership import (
    NOT_LISTED,
    count_copies,
    list_rows,
    move_rows,
    note_move,
    start_in_root,
)
from daskboot.engines.boosting.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    NO_FEATURE,
    BoostingSettings,
    BoostingWorkspace,
    Membership,
    Trees,
)
from daskboot.engines.boosting.thresholds import is_scanned, place_of_worth, scan
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics import heap
from daskboot.engines.numerics.simd import LANES
from daskboot.jit import inlined, inner, spliced

# A split whose worth is this near the best may win by the library's rounding, in float64 or in float32.
_NEARLY = 1e-9
_NEARLY_IN_FLOAT32 = 1e-6
_CANCELLING = 10  # The worth at a bounded value is a difference, which magnifies that rounding.


@spliced
def grow(
    tree: int,
    bins: Bins,
    settings: BoostingSettings,
    extras: Extras | None,
    work: BoostingWorkspace,
    rows: Membership,
    trees: Trees,
) -> int:
    """Fit a tree to `work.terms`, and count its leaves. Their values are in `work.leaves`."""
    leaves = work.leaves
    spare = work.spare
    n_spare = _start(work, rows)
    n_served = n_queued = old = int(np.int64(0))  # A plain 0 would have numba compile the callees for it too.
    children = (old, old)
    for new in range(settings.max_leaves):
        if new:
            if n_served == n_queued:
                return new
            old, n_served, n_queued = _next_leaf(n_served, n_queued, settings, work)
            spare[n_spare] = leaves[old].histogram
            n_spare += 1
            is_last = new + 1 == settings.max_leaves or leaves[old].depth + 1 == settings.max_depth
            children = _split(tree, old, new, is_last, bins, settings, work, rows, trees)
            if is_last:
                continue
        if extras is not None and extras.draws_for_leaves:
            draw_for_leaves(extras.draws, leaves, children, settings, work.offered)
        if new and not (may_split(leaves[old], settings) or may_split(leaves[new], settings)):
            continue
        leaves[new].histogram = spare[n_spare - 1 - (new != old)]
        n_spare -= 1 + (new != old)
        make_histograms(old, new, children[0] == new, rows.moved[: leaves[new].n_rows], bins, settings, extras, work)
        for side in range(1 + (new != old)):
            child = children[side]
            if not _find_split(child, child != old, work.offered[side], bins, settings, work):
                spare[n_spare] = leaves[child].histogram
                n_spare += 1
                continue
            work.queue[n_queued] = child
            if settings.order == BEST_FIRST:
                heap.push(work.queue, n_queued, child, leaves)
            n_queued += 1
    return settings.max_leaves


@inner
def _start(work: BoostingWorkspace, rows: Membership) -> int:
    """List all rows as the root's, and count the spare histograms."""
    start_in_root(rows)
    for row in range(rows.n_rows):
        rows.moved[row] = row
    work.leaves[0].n_rows = rows.n_rows
    work.leaves[0].depth = 0
    for at in range(len(work.spare)):
        work.spare[at] = len(work.spare) - 1 - at
    return len(work.spare)


@inlined
def _next_leaf(
    n_served: int, n_queued: int, settings: BoostingSettings, work: BoostingWorkspace
) -> tuple[int, int, int]:
    """The leaf to split, and the range of `work.queue` that is left."""
    if settings.order == BREADTH_FIRST:
        return work.queue[n_served], n_served + 1, n_queued
    leaf = heap.pop(work.queue, n_queued, work.leaves) if settings.order == BEST_FIRST else work.queue[n_queued - 1]
    return leaf, n_served, n_queued - 1


@inlined
def _split(
    tree: int,
    old: int,
    new: int,
    is_last: bool,
    bins: Bins,
    settings: BoostingSettings,
    work: BoostingWorkspace,
    rows: Membership,
    trees: Trees,
) -> tuple[int, int]:
    """Make a leaf's best split, and give its children. Unless it `is_last`, ready them for splits of their own."""
    leaves = work.leaves
    parent = leaves[old]
    parent_count = parent.count
    new_is_left = 2 * parent.left_count < parent.count
    note_move(tree, old, new, new_is_left, is_last, work, trees)
    n_moved = move_rows(trees, tree, new, bins.by_feature, rows)
    left, right = (new, old) if new_is_left else (old, new)
    _divide(parent, leaves[left], leaves[right], bins.lanes[bins.slots[parent.feature]].direction, settings)
    if not is_last:
        if n_moved == NOT_LISTED:
            n_moved = list_rows(rows.leaf_of, new, rows.moved)
        leaves[new].n_rows = n_moved
        leaves[old].n_rows -= n_moved
        if settings.estimates_counts:  # Once a split is made, its children's rows are really counted.
            leaves[new].count = count_copies(rows.moved[:n_moved], work.copies)
            leaves[old].count = parent_count - leaves[new].count
        for feature in range(len(bins.slots)):
            work.eligible[new, feature] = work.eligible[old, feature]
    return left, right


@inner
def _divide(parent: np.record, left: np.record, right: np.record, direction: float, settings: BoostingSettings) -> None:
    """Share out the parent's sums and bounds. One of the children takes its place."""
    right_gradient = parent.gradient - parent.left_gradient
    right_hessian = padded_hessian(parent, settings) - parent.left_hessian
    right_count = parent.count - parent.left_count
    left.depth = right.depth = parent.depth + 1
    left.gradient = parent.left_gradient
    left.hessian = parent.left_hessian - settings.padding
    left.count = parent.left_count
    left.value = bounded(value_of(parent.left_gradient, parent.left_hessian, parent.l2, settings), parent)
    right.gradient = right_gradient
    right.hessian = right_hessian - settings.padding
    right.count = right_count
    right.value = bounded(value_of(right_gradient, right_hessian, parent.l2, settings), parent)
    left.lowest = right.lowest = parent.lowest
    left.highest = right.highest = parent.highest
    middle = (left.value + right.value) / 2
    if settings.traits & Trait.FLOAT32_VALUES:
        middle = np.float64(np.float32(middle))
    if direction > 0:
        left.highest = right.lowest = middle
    elif direction < 0:
        left.lowest = right.highest = middle


@spliced
def _find_split(
    name: int, is_new: bool, offered: np.ndarray, bins: Bins, settings: BoostingSettings, work: BoostingWorkspace
) -> bool:
    """Note in a leaf the first of its best splits, and say whether that helps."""
    leaf = work.leaves[name]
    if not may_split(leaf, settings):
        return False
    eligible = work.eligible[name]
    best_worths = work.best_worths
    leaf.feature = NO_FEATURE
    leaf.gain = settings.min_gain
    drops_useless = bool(settings.traits & Trait.DROPS_USELESS_FEATURES)
    nearly = _NEARLY_IN_FLOAT32 if settings.traits & Trait.FLOAT32_GAINS else _NEARLY
    nearly *= _CANCELLING if settings.is_bounded else 1
    bar = needed = own_worth(leaf, settings) + settings.min_gain
    for feature, slot in enumerate(bins.slots):
        if eligible[feature] and not bins.categorical[feature]:
            worth = -np.inf
            place = place_of_worth(slot, is_new)
            for missing_left in range(2):
                if not is_scanned(missing_left, bins.incomplete[feature], settings):
                    best_worths[missing_left, place] = -np.inf
                worth = max(worth, best_worths[missing_left, place])
            if offered[feature]:
                bar = max(bar, worth)
            if drops_useless:
                eligible[feature] = worth > needed - abs(needed) * nearly
    bar -= abs(bar) * nearly
    for feature, slot in enumerate(bins.slots):
        if not (eligible[feature] and offered[feature]):
            continue
        cells = work.histograms[leaf.histogram, bins.starts[slot // LANES] + slot % LANES :]
        if bins.categorical[feature]:
            gain = part_categories(name, cells, feature, bins, settings, work)
            eligible[feature] = gain > settings.min_gain or not drops_useless
            continue
        helps = False
        for turn in range(2):
            missing_left = turn ^ bool(settings.traits & Trait.TRIES_MISSING_LEFT_FIRST)
            if best_worths[missing_left, place_of_worth(slot, is_new)] > bar:
                helps |= scan(leaf, cells, feature, missing_left, bar, bins, settings)
        if drops_useless and bar < needed:  # Rounding alone decides, as where all rows have one gradient.
            eligible[feature] = helps
    return leaf.feature != NO_FEATURE
