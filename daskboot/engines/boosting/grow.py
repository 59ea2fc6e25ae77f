"""Growing one tree, best leaf first.

Rows are never moved. Each has a byte that names its leaf, and a split rewrites these bytes in one vectorised
pass, which also takes the rows to predict down the tree. The smaller child becomes a new leaf and has its
histogram summed. The larger keeps its parent's name, and what is left of its histogram.
"""

import numpy as np

from daskboot.engines.boosting.bins import NO_BIN, PAIR, Bins
from daskboot.engines.boosting.categories import part_categories
from daskboot.engines.boosting.gains import own_worth, padded_hessian, value_of
from daskboot.engines.boosting.state import LIGHTGBM, NO_FEATURE, XGBOOST, BoostingSettings, BoostingWorkspace
from daskboot.engines.boosting.thresholds import is_scanned, scan, screen
from daskboot.engines.numerics import heap
from daskboot.engines.numerics.simd import LANES, WORD, bits, load, matches, store
from daskboot.jit import inlined, inner, spliced

_STRIDE = 8  # rows listed between two looks at whether a word has more
# A split whose worth is this near the best may win by the library's rounding, which in XGBoost is that of float32.
_NEARLY = 1 - 1e-9
_NEARLY_IN_FLOAT32 = 1 - 1e-6


@spliced
def grow(bins: Bins, settings: BoostingSettings, work: BoostingWorkspace) -> int:
    """Fit a tree to `work.terms`, and count its leaves. Their values are in `work.leaves`, the rows' in `leaf_of`."""
    leaves = work.leaves
    n_waiting = old = int(np.int64(0))  # A plain 0 would have numba compile the callees for it too.
    children = (old, old)
    for new in range(settings.max_leaves):
        if new == 0:
            n_rows = _plant(work.leaf_of, work.members[: len(work.terms)])
        elif n_waiting == 0:
            return new
        else:
            old = heap.pop(work.queue, n_waiting, leaves)
            n_waiting -= 1
            parent = leaves[old]
            parent_count = parent.count
            new_is_left = 2 * parent.left_count < parent.count
            _move_rows(old, new, new_is_left, bins, work)
            children = (new, old) if new_is_left else (old, new)
            _divide(parent, leaves[children[0]], leaves[children[1]], settings)
            if new + 1 == settings.max_leaves or leaves[old].depth == settings.max_depth:
                continue
            n_rows = _list_rows(work.leaf_of, len(work.terms), new, work.members)
            if settings.estimates_counts:  # Once a split is made, its children's rows are really counted.
                leaves[new].count = _count(work.members[:n_rows], work.copies)
                leaves[old].count = parent_count - leaves[new].count
            if not (_may_split(leaves[old], settings) or _may_split(leaves[new], settings)):
                continue
            for feature in range(len(bins.slots)):
                work.eligible[new, feature] = work.eligible[old, feature]
        _make_histograms(old, new, children[0] == new, work.members[:n_rows], bins, settings, work)
        for side in range(1 + (new != old)):
            child = children[side]
            if _find_split(child, work.promise[int(child != old)], bins, settings, work):
                heap.push(work.queue, n_waiting, child, leaves)
                n_waiting += 1
    return settings.max_leaves


@inner
def _plant(leaf_of: np.ndarray, members: np.ndarray) -> int:
    """Put all rows in the root, and list those that it trains on."""
    for row in range(len(leaf_of)):
        leaf_of[row] = 0
    for row in range(len(members)):
        members[row] = row
    return len(members)


@inner
def _count(rows: np.ndarray, copies: np.ndarray) -> float:
    count = 0.0
    for row in rows:
        count += copies[row]
    return count


@spliced
def _make_histograms(
    old: int,
    new: int,
    new_is_left: bool,
    rows: np.ndarray,
    bins: Bins,
    settings: BoostingSettings,
    work: BoostingWorkspace,
) -> None:
    """Sum the new leaf's histogram, take it out of the old one's, and screen both while each block is in the cache.

    The root is both the old leaf and the new.
    """
    width = work.histograms.itemsize // work.numbers.itemsize  # of a cell
    # A leaf that will not be split borrows the histogram of the last leaf, which needs none. That stays in the cache.
    own = new if new == old or _may_split(work.leaves[new], settings) else settings.max_leaves - 1
    for block in range(len(bins.incomplete_blocks)):
        start = bins.starts[block]
        stop = bins.starts[block + 1]
        part = work.histograms[own, start:stop]
        if block % 2 == 0:
            _clear(work.numbers[own, width * start : width * bins.starts[block + 2]])
            n_features = len(bins.slots) - block * LANES
            _sum_up(work.histograms[own, start:], rows, work.terms, bins.by_pair[block // 2], n_features)
        if new != old:
            if settings.library == LIGHTGBM:
                if block == 0:
                    _share_drift(work.leaves[old], work.leaves[new], new_is_left, part)
                _add_drift(work.leaves[new].drift, bins.omitted[block * LANES :], part)
            _subtract(work.numbers[old, width * start : width * stop], work.numbers[own, width * start :])
        elif block == 0:
            _start(work.leaves[new], part, settings)
            if settings.estimates_counts:
                work.leaves[new].count = _count(rows, work.copies)
        for sibling in range(1 + (new != old)):
            name = new if sibling else old
            leaf = work.leaves[name]
            if _may_split(leaf, settings):
                cells = work.histograms[name, start:stop]
                incomplete = bins.incomplete_blocks[block]
                screen(leaf, cells, incomplete, bins.by_remainder, settings, work.promise[sibling], block * LANES)


@inlined
def _start(root: np.record, cells: np.ndarray, settings: BoostingSettings) -> None:
    """The root's sums are those of any one feature's bins."""
    gradient = hessian = count = 0.0
    for at in range(0, len(cells), LANES):
        gradient += cells[at].gradient
        hessian += cells[at].hessian
        count += cells[at].count
    root.gradient = gradient
    root.hessian = hessian
    root.count = count
    root.depth = 0
    root.summed_hessian = hessian
    root.drift = 0.0
    root.value = value_of(gradient, hessian, settings.l2, settings) if settings.library == XGBOOST else 0.0


@inner
def _share_drift(old: np.record, new: np.record, new_is_left: bool, cells: np.ndarray) -> None:
    """LightGBM makes the smaller child's bins add up to its hessian, and gives the larger the rest of their parent's.

    These last digits settle its ties, such as where to send missing values if the leaf has none.
    """
    new.summed_hessian = 0.0
    for at in range(0, len(cells), LANES):
        new.summed_hessian += cells[at].hessian
    old.summed_hessian -= new.summed_hessian
    if new.count < old.count or (new.count == old.count and not new_is_left):
        new.drift = new.hessian - new.summed_hessian
    else:
        new.drift = old.drift - (old.hessian - old.summed_hessian)
    old.drift -= new.drift


@inner
def _add_drift(drift: float, omitted: np.ndarray, cells: np.ndarray) -> None:
    for lane in range(LANES):
        if omitted[lane] != NO_BIN:
            cells[omitted[lane] * LANES + lane].hessian += drift


@inlined
def _may_split(leaf: np.record, settings: BoostingSettings) -> bool:
    return leaf.count >= 2 * settings.min_count and padded_hessian(leaf, settings) >= 2 * settings.min_hessian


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
def _move_rows(old: int, new: int, new_is_left: bool, bins: Bins, work: BoostingWorkspace) -> None:
    """Give the new name to the rows on one side of the old leaf's split."""
    split = work.leaves[old]
    column = bins.by_feature[split.feature]
    if bins.categorical[split.feature]:
        left_bins = work.left_bins[old]
        for row in work.members[: _list_rows(work.leaf_of, len(column), old, work.members)]:
            work.leaf_of[row] = old + (new - old) * (left_bins[column[row]] == new_is_left)
    else:
        _rename(work.leaf_of, column, 1 - split.missing_left, split.bin, old, new, new_is_left)


@inner
def _rename(leaf_of: np.ndarray, column: np.ndarray, first: int, last: int, old: int, new: int, inside: bool) -> None:
    """Rename the rows whose bin is inside, or else outside, the range from `first` to `last`."""
    width = np.uint16(last - first)
    source = np.uint8(old)
    target = np.uint8(new)
    for row in range(len(column)):
        leaf = leaf_of[row]
        is_inside = np.uint16(column[row] - first) <= width
        leaf_of[row] = target if (leaf == source) & (is_inside == inside) else leaf


@inner
def _list_rows(leaf_of: np.ndarray, n_rows: int, leaf: int, out: np.ndarray) -> int:
    """List a leaf's rows among the first `n_rows`. Writing past the end is cheaper than a branch for each."""
    size = 0
    for start in range(0, n_rows, WORD):
        word = matches(leaf_of, start, leaf)
        at = size
        size += bits(word)[0]
        while True:
            for k in range(_STRIDE):
                out[np.uintp(at + k)] = start + bits(word)[1]
                word &= word - 1
            at += _STRIDE
            if word == 0:
                break
    while size > 0 and out[size - 1] >= n_rows:
        size -= 1
    return size


@inner
def _clear(numbers: np.ndarray) -> None:
    for at in range(len(numbers)):
        numbers[at] = 0.0


@inner
def _sum_up(cells: np.ndarray, rows: np.ndarray, terms: np.ndarray, places: np.ndarray, n_features: int) -> None:
    """Add some rows to one pair of a histogram's blocks."""
    for row in rows:
        term = load(terms, row)
        for lane in range(PAIR):  # With a fixed length the loop is unrolled.
            if lane < n_features:
                at = places[row, lane]
                store(cells, at, load(cells, at) + term)


@inner
def _subtract(whole: np.ndarray, part: np.ndarray) -> None:
    for at in range(len(whole)):
        whole[at] -= part[at]


@spliced
def _find_split(
    name: int, promise: np.ndarray, bins: Bins, settings: BoostingSettings, work: BoostingWorkspace
) -> bool:
    """Note in a leaf the first of its best splits, and say whether that helps."""
    leaf = work.leaves[name]
    if not _may_split(leaf, settings):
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
                    promise[missing_left, slot] = 0.0
                worth = max(worth, promise[missing_left, slot])
            bar = max(bar, worth)
            if settings.library == LIGHTGBM:  # It gives up a feature that does not help, for all of a leaf's offspring.
                eligible[feature] = worth > needed
    bar *= _NEARLY_IN_FLOAT32 if settings.library == XGBOOST else _NEARLY
    for feature, slot in enumerate(bins.slots):
        if not eligible[feature]:
            continue
        cells = work.histograms[name, bins.starts[slot // LANES] + slot % LANES :]
        if bins.categorical[feature]:
            gain = part_categories(name, cells, feature, bins, settings, work)
            eligible[feature] = settings.library != LIGHTGBM or gain > settings.min_gain
            continue
        for turn in range(2):
            missing_left = turn ^ (settings.library == LIGHTGBM)
            if promise[missing_left, slot] > bar:
                scan(leaf, cells, feature, missing_left, bar, bins, settings)
    return leaf.feature != NO_FEATURE
