"""The histograms of a split's two leaves. The smaller's is summed, and the larger keeps the rest of their parent's."""

import numpy as np

from daskboot.engines.boosting.bins import NO_BIN, Bins
from daskboot.engines.boosting.extras import Extras
from daskboot.engines.boosting.gains import bounded, value_of
from daskboot.engines.boosting.joint import Sharing
from daskboot.engines.boosting.membership import count_copies
from daskboot.engines.boosting.state import BoostingSettings, BoostingWorkspace
from daskboot.engines.boosting.thresholds import screen
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.simd import LANES, load, prefetch, store
from daskboot.jit import inlined, inner, spliced

_LOOK_AHEAD = 24  # rows: those of a small leaf lie far apart in a large table, and are fetched so much earlier
_CACHED_BINS = 2**17  # A smaller table stays in the cache.
_SPAN = 8  # blocks that are summed together: a row has their bins in a cache line or two


@spliced
def make_histograms(
    old: int,
    new: int,
    new_is_left: bool,
    rows: np.ndarray,
    bins: Bins,
    settings: BoostingSettings,
    extras: Extras | None,
    work: BoostingWorkspace,
) -> None:
    """Sum the new leaf's histogram, take it out of the old one's, and screen both.

    The root is both the old leaf and the new.
    """
    width = work.histograms.itemsize // work.numbers.itemsize  # of a cell
    own = work.leaves[new].histogram
    parents = work.leaves[old].histogram
    _clear(work.numbers[own])
    n_summed = (bins.by_row.shape[1] + LANES - 1) // LANES  # blocks
    for block in range(0, n_summed, _SPAN):
        starts = bins.starts[block : min(block + _SPAN, n_summed)]
        _sum_up(work.histograms[own], starts, rows, work.terms, bins.by_row, block * LANES)
    if len(bins.sharing.rests):
        _share_out(bins.sharing, work.histograms[own])
    for block in range(len(bins.incomplete_blocks)):
        start = bins.starts[block]
        stop = bins.starts[block + 1]
        part = work.histograms[own, start:stop]
        if new != old:
            if settings.traits & Trait.HESSIANS_DRIFT:
                if block == 0:
                    _share_drift(work.leaves[old], work.leaves[new], new_is_left, part)
                _add_drift(work.leaves[new].drift, bins.omitted[block * LANES :], part)
            _subtract(work.numbers[parents, width * start : width * stop], work.numbers[own, width * start :])
        elif block == 0:
            _total_root(work.leaves[new], part, settings)
            if settings.estimates_counts:
                work.leaves[new].count = count_copies(rows, work.copies)
        siblings = work.leaves[old], work.leaves[new], work.histograms[parents, start:stop], part
        screened = *siblings, bins.incomplete_blocks[block], bins.lanes, settings
        if extras is not None and settings.is_bounded:
            screen(*screened, settings.is_bounded, work.best_worths, block * LANES)
        else:
            screen(*screened, None, work.best_worths, block * LANES)


@inlined
def _total_root(root: np.record, cells: np.ndarray, settings: BoostingSettings) -> None:
    """The root's sums are those of any one feature's bins."""
    gradient = hessian = count = 0.0
    for at in range(0, len(cells), LANES):
        gradient += cells[at].gradient
        hessian += cells[at].hessian
        count += cells[at].count
    root.gradient = gradient
    root.hessian = hessian
    root.count = count
    root.lowest = -settings.max_step
    root.highest = settings.max_step
    root.summed_hessian = hessian
    root.drift = 0.0
    root.value = 0.0
    if settings.traits & Trait.ROOT_HAS_VALUE:
        root.value = bounded(value_of(gradient, hessian, settings.l2, settings), root)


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


@inner
def _clear(numbers: np.ndarray) -> None:
    for at in range(len(numbers)):
        numbers[at] = 0.0


@inner
def _sum_up(
    cells: np.ndarray, starts: np.ndarray, rows: np.ndarray, terms: np.ndarray, by_row: np.ndarray, first_slot: int
) -> None:
    """Add some rows to the blocks of a histogram that have these starts."""
    n_slots = by_row.shape[1]
    last_slot = min(first_slot + len(starts) * LANES, n_slots) - 1
    for i in range(len(rows)):
        if by_row.size > _CACHED_BINS:
            later = rows[np.uint64(min(i + _LOOK_AHEAD, len(rows) - 1))]
            prefetch(terms, later)
            prefetch(by_row, later * n_slots + first_slot)
            prefetch(by_row, later * n_slots + last_slot)
        row = rows[i]
        term = load(terms, row)
        for block in range(len(starts)):
            start = starts[block]
            slot = first_slot + block * LANES
            for lane in range(LANES):  # With a fixed length the loop is unrolled.
                if slot + lane < n_slots:
                    at = start + by_row[row, np.uintp(slot + lane)] * LANES + lane
                    store(cells, at, load(cells, at) + term)


@inner
def _share_out(sharing: Sharing, cells: np.ndarray) -> None:
    """From the combinations' sums to those of the joined features' own bins, which are zero so far."""
    total = load(cells, sharing.rests[0, 0])
    for at in range(sharing.whole[0], sharing.whole[1], LANES):
        total = total + load(cells, at)
    for pair in range(len(sharing.shares)):
        cell = sharing.shares[pair, 1]
        store(cells, cell, load(cells, cell) + load(cells, sharing.shares[pair, 0]))
    for feature in range(len(sharing.rests)):
        rest = total
        for at in range(sharing.rests[feature, 1], sharing.rests[feature, 2], LANES):
            rest = rest - load(cells, at)
        store(cells, sharing.rests[feature, 0], rest)


@inner
def _subtract(whole: np.ndarray, part: np.ndarray) -> None:
    for at in range(len(whole)):
        whole[at] -= part[at]
