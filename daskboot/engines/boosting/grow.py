"""Growing one tree, best leaf first."""

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.categories import part_categories
from daskboot.engines.boosting.gains import may_split, own_worth, padded_hessian, value_of
from daskboot.engines.boosting.histograms import make_histograms
from daskboot.engines.boosting.membership import count_copies, list_rows, move_rows, note_move, start_in_root
from daskboot.engines.boosting.state import NO_FEATURE, BoostingSettings, BoostingWorkspace, Trees
from daskboot.engines.boosting.thresholds import is_scanned, scan
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics import heap
from daskboot.engines.numerics.simd import LANES
from daskboot.jit import inner, spliced

# A split whose worth is this near the best may win by the library's rounding, in float64 or in float32.
_NEARLY = 1 - 1e-9
_NEARLY_IN_FLOAT32 = 1 - 1e-6


@spliced
def grow(tree: int, bins: Bins, settings: BoostingSettings, work: BoostingWorkspace, trees: Trees) -> int:
    """Fit a tree to `work.terms`, and count its leaves. Their values are in `work.leaves`, the rows' in `leaf_of`."""
    leaves = work.leaves
    n_waiting = old = int(np.int64(0))  # A plain 0 would have numba compile the callees for it too.
    children = (old, old)
    for new in range(settings.max_leaves):
        if new == 0:
            n_rows = start_in_root(work.leaf_of, work.members[: len(work.terms)])
        elif n_waiting == 0:
            return new
        else:
            old = heap.pop(work.queue, n_waiting, leaves)
            n_waiting -= 1
            parent = leaves[old]
            parent_count = parent.count
            new_is_left = 2 * parent.left_count < parent.count
            note_move(tree, old, new, new_is_left, work, trees)
            move_rows(trees, tree, new, bins.by_feature, work.leaf_of, work.members)
            children = (new, old) if new_is_left else (old, new)
            _divide(parent, leaves[children[0]], leaves[children[1]], settings)
            if new + 1 == settings.max_leaves or leaves[old].depth == settings.max_depth:
                continue
            n_rows = list_rows(work.leaf_of, len(work.terms), new, work.members)
            if settings.estimates_counts:  # Once a split is made, its children's rows are really counted.
                leaves[new].count = count_copies(work.members[:n_rows], work.copies)
                leaves[old].count = parent_count - leaves[new].count
            if not (may_split(leaves[old], settings) or may_split(leaves[new], settings)):
                continue
            for feature in range(len(bins.slots)):
                work.eligible[new, feature] = work.eligible[old, feature]
        make_histograms(old, new, children[0] == new, work.members[:n_rows], bins, settings, work)
        for side in range(1 + (new != old)):
            child = children[side]
            if _find_split(child, work.best_worths[int(child != old)], bins, settings, work):
                heap.push(work.queue, n_waiting, child, leaves)
                n_waiting += 1
    return settings.max_leaves


@inner
def _divide(parent: np.record, left: np.record, right: np.record, settings: BoostingSettings) -> None:
    """Share out the parent's sums. One of the children takes its place."""
    right_gradient = parent.gradient - parent.left_gradient
    right_hessian = padded_hessian(parent, settings) - parent.left_hessian
    right_count = parent.count - parent.left_count
    left.depth = right.depth = parent.depth + 1
    left.gradient = parent.left_gradient
    left.hessian = parent.left_hessian - settings.padding
    left.count = parent.left_count
    left.value = value_of(parent.left_gradient, parent.left_hessian, parent.l2, settings)
    right.gradient = right_gradient
    right.hessian = right_hessian - settings.padding
    right.count = right_count
    right.value = value_of(right_gradient, right_hessian, parent.l2, settings)


@spliced
def _find_split(
    name: int, best_worths: np.ndarray, bins: Bins, settings: BoostingSettings, work: BoostingWorkspace
) -> bool:
    """Note in a leaf the first of its best splits, and say whether that helps."""
    leaf = work.leaves[name]
    if not may_split(leaf, settings):
        return False
    eligible = work.eligible[name]
    leaf.feature = NO_FEATURE
    leaf.gain = settings.min_gain
    bar = needed = own_worth(leaf, settings) + settings.min_gain
    for feature, slot in enumerate(bins.slots):
        if eligible[feature] and not bins.categorical[feature]:
            worth = 0.0
            for missing_left in range(2):
                if not is_scanned(missing_left, bins.incomplete[feature], settings):
                    best_worths[missing_left, slot] = 0.0
                worth = max(worth, best_worths[missing_left, slot])
            bar = max(bar, worth)
            if settings.traits & Trait.DROPS_USELESS_FEATURES:
                eligible[feature] = worth > needed
    bar *= _NEARLY_IN_FLOAT32 if settings.traits & Trait.FLOAT32_GAINS else _NEARLY
    for feature, slot in enumerate(bins.slots):
        if not eligible[feature]:
            continue
        cells = work.histograms[name, bins.starts[slot // LANES] + slot % LANES :]
        if bins.categorical[feature]:
            gain = part_categories(name, cells, feature, bins, settings, work)
            eligible[feature] = gain > settings.min_gain or not settings.traits & Trait.DROPS_USELESS_FEATURES
            continue
        for turn in range(2):
            missing_left = turn ^ bool(settings.traits & Trait.TRIES_MISSING_LEFT_FIRST)
            if best_worths[missing_left, slot] > bar:
                scan(leaf, cells, feature, missing_left, bar, bins, settings)
    return leaf.feature != NO_FEATURE
