"""The best way to part a feature's categories in two, from a leaf's histogram.

All three libraries rank the categories by about their value, and try the first few and the last few against the
rest. They differ in which categories they rank, how many they try, and where the others go.
"""

import numpy as np

from daskboot.engines.boosting.bins import MISSING, Bins
from daskboot.engines.boosting.gains import count_of, is_allowed, own_worth, rows_per_hessian, value_of, worth_and_gain
from daskboot.engines.boosting.state import BoostingSettings, BoostingWorkspace
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.simd import LANES
from daskboot.jit import inner, spliced

# The libraries' defaults. A model that sets another value is refitted.
_SUPPORT = 10  # scikit-learn and LightGBM rank no category with fewer rows, and add this to each one's hessian
_FEW = 3  # categories, which XGBoost and LightGBM try singly
_XGBOOST_MAX_TRIED = 63
_LIGHTGBM_MAX_TRIED = 32
_LIGHTGBM_MIN_GROUP = 100  # rows between two tries, and on the other side
_LIGHTGBM_L2 = 10.0  # added to the penalty


@inner
def part_categories(
    name: int, cells: np.ndarray, feature: int, bins: Bins, settings: BoostingSettings, work: BoostingWorkspace
) -> float:
    """Make a feature's best parting the leaf's split, if it beats the split so far, and give its gain in any case.

    `cells` has the feature's bins at every `LANES`-th place.
    """
    leaf = work.leaves[name]
    size = bins.sizes[feature]
    left_bins = work.left_bins[name, : size + 2]
    ranking = work.ranking[1]
    is_few = size <= _FEW and bool(settings.traits & Trait.FEW_CATEGORIES_SINGLY)
    if is_few or settings.traits & Trait.ALL_CATEGORIES_SINGLY:
        best = 0.0
        ranking[1] = MISSING
        for category in range(1, size + 1):
            ranking[0] = category
            n_tried = np.int64(2 if settings.traits & Trait.PAIRS_CATEGORY_WITH_MISSING else 1)
            gain = _try_prefixes(leaf, cells, feature, ranking[:n_tried], 0.0, settings.l2, settings, left_bins)
            best = max(best, gain)
        return best

    n_ranked = _rank(leaf, cells, size, settings, work.keys, work.ranking[0], ranking)
    n_first = n_last = (n_ranked + 1) // 2
    min_group = 0.0
    l2 = settings.l2
    if settings.traits & Trait.TRIES_PAST_THE_MIDDLE:
        n_first = n_last = min(n_ranked - 1, _XGBOOST_MAX_TRIED)
    elif settings.traits & Trait.TRIES_IN_GROUPS:
        n_first = n_last = min(n_first, _LIGHTGBM_MAX_TRIED)
        min_group = float(_LIGHTGBM_MIN_GROUP)
        l2 += _LIGHTGBM_L2
    else:
        n_first *= n_ranked > 1
        n_last = max(n_last - 1, 0)
    from_top = work.ranking[0, :n_last]
    for i in range(n_last):
        from_top[i] = ranking[n_ranked - 1 - i]
    best = _try_prefixes(leaf, cells, feature, ranking[:n_first], min_group, l2, settings, left_bins)
    to_beat = leaf.gain
    best = max(best, _try_prefixes(leaf, cells, feature, from_top, min_group, l2, settings, left_bins))
    if leaf.feature == feature and settings.traits & Trait.UNSEEN_GO_WITH_TOP:
        left_bins[size + 1] = leaf.gain > to_beat
    if leaf.feature == feature and settings.traits & Trait.MISSING_GO_WITH_MOST and not bins.incomplete[feature]:
        left_bins[MISSING] = 2 * leaf.left_count > leaf.count
    return best


@spliced
def _rank(
    leaf: np.record,
    cells: np.ndarray,
    size: int,
    settings: BoostingSettings,
    keys: np.ndarray,
    listed: np.ndarray,
    ranking: np.ndarray,
) -> int:
    """Write the bins that take part to `ranking`, in order, and give their number."""
    n_ranked = 0
    ranks_missing = bool(settings.traits & Trait.RANKS_MISSING)
    for i in range(size + ranks_missing):
        category = i + 1
        if ranks_missing:
            category = size + 1 - i if i else MISSING
        cell = cells[np.uintp(category * LANES)]
        listed[n_ranked] = category
        if settings.traits & Trait.RANKS_BY_VALUE:
            value = value_of(cell.gradient, cell.hessian, settings.l2, settings)
            keys[n_ranked] = min(max(value, -settings.max_step), settings.max_step)
            n_ranked += 1
        else:
            keys[n_ranked] = cell.gradient / (cell.hessian + _SUPPORT)
            if settings.traits & Trait.ROUNDS_SUPPORT:
                n_ranked += count_of(cell, rows_per_hessian(leaf, settings), settings) >= _SUPPORT
            else:
                n_ranked += cell.hessian * rows_per_hessian(leaf, settings) >= _SUPPORT
    for i in range(n_ranked):  # Comparing all pairs takes no branches.
        place = 0
        for other in range(n_ranked):
            place += (keys[other] < keys[i]) | ((keys[other] == keys[i]) & (other < i))
        ranking[np.uintp(place)] = listed[i]
    return n_ranked


@inner
def _try_prefixes(
    leaf: np.record,
    cells: np.ndarray,
    feature: int,
    run: np.ndarray,
    min_group: float,
    l2: float,
    settings: BoostingSettings,
    left_bins: np.ndarray,
) -> float:
    """Try sending left the first bin of `run`, the first two, and so on. Gives the best gain."""
    gradient = count = group = best = 0.0
    hessian = settings.padding
    before = own_worth(leaf, settings)
    n_left = 0
    for i in range(len(run)):
        cell = cells[np.uintp(run[i] * LANES)]
        n_rows = count_of(cell, rows_per_hessian(leaf, settings), settings)
        gradient += cell.gradient
        hessian += cell.hessian
        count += n_rows
        group += n_rows
        if not is_allowed(leaf, hessian, count, settings):
            continue
        if min_group and min(group, leaf.count - count) < min_group:
            continue
        group = 0.0
        _, gain = worth_and_gain(leaf, gradient, hessian, np.bool_(True), 0.0, l2, before, settings)
        best = max(best, gain)
        if gain > leaf.gain:
            n_left = i + 1
            leaf.gain = gain
            leaf.feature = feature
            leaf.l2 = l2
            leaf.left_gradient = gradient
            leaf.left_hessian = hessian
            leaf.left_count = count
    if n_left:
        for category in range(len(left_bins)):
            left_bins[category] = False
        for category in run[:n_left]:
            left_bins[category] = True
    return best
