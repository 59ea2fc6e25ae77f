"""XGBoost's bins, from how often a resample holds each value, or from a sketch of its rows in their order."""

from functools import cache

import numpy as np
from xgboost import QuantileDMatrix

from daskboot.engines.boosting.bins import MISSING, Binning
from daskboot.engines.boosting.columns import Levels, ValueCounts
from daskboot.engines.boosting.engine import Resample
from daskboot.engines.boosting.xgboost_sketch import sketched_levels

_LAST_BIN_MARGIN = np.float32(1e-5)  # The last bin reaches this far, and the largest value's size, beyond that value.
_EXACT_COUNT = 2**23  # float32 holds any sum of two smaller counts exactly


def binnings_for(resample: Resample, weights: np.ndarray | None, max_bin: int) -> list[Binning]:
    copies = resample.copies.astype(np.float64)
    categorical = resample.columns.categorical
    counted = resample.columns.value_counts(copies if weights is None else copies * weights, copies)
    sketched = [at for at, each in enumerate(counted) if len(each.values) - 1 > max_bin and not categorical[at]]
    sketches = {}
    if sketched:
        sketches = dict(zip(sketched, _sketches(resample, sketched, counted, weights, max_bin), strict=True))
    binnings = []
    for feature, (values, tally) in enumerate(counted):
        if categorical[feature]:  # Each code has a bin, up to the last drawn code.
            size = int(values[:-1][tally[:-1] > 0].max(initial=0)) + 1
            bin_of = np.append(values[:-1].clip(max=size) + 1, MISSING).astype(np.uint16)
            binnings.append(Binning(bin_of, size, unseen=size + 1))
            continue
        if (ends := sketches.get(feature)) is None:
            held = values[:-1][tally[:-1] > 0]
            ends = _bin_ends(np.append(held[1:], held[-1:]))
        thresholds = np.nextafter(ends.astype(np.float64), -np.inf)  # A bin does not include its end.
        binnings.append(Binning.at(values, thresholds)._replace(size=len(ends)))
    return binnings


def _sketches(
    resample: Resample, features: list[int], counted: list[ValueCounts], weights: np.ndarray | None, max_bin: int
) -> list[np.ndarray]:
    """Where the bins end, for features with more values than bins. That depends on the order of the rows.

    Columns that are not in memory cannot be had in that order, so XGBoost is shown their values' counts.
    """
    levels = resample.columns
    if not isinstance(levels, Levels):
        some = (counted[feature] for feature in features)
        return [_ask_for_bin_ends(values[:-1, None], counts[:-1], max_bin)[0] for values, counts in some]
    drawn = resample.batch.drawn(0)
    if weights is None and len(drawn) < _EXACT_COUNT and _sketch_is_known():
        return [_own_sketch(levels.values[at], levels.ranks[at][drawn], max_bin) for at in features]
    table = np.column_stack([levels.values[at][levels.ranks[at][drawn]] for at in features])
    return _ask_for_bin_ends(table, None if weights is None else weights[drawn], max_bin)


def _bin_ends(values: np.ndarray) -> np.ndarray:
    """From the values that start each bin but the first, and then the largest."""
    ends = values.astype(np.float32) if len(values) else np.zeros(1, np.float32)
    ends[-1] += abs(ends[-1]) + _LAST_BIN_MARGIN
    return ends


def _own_sketch(values: np.ndarray, ranks: np.ndarray, max_bin: int) -> np.ndarray:
    """What `_ask_for_bin_ends` gives for one feature without weights, but sooner."""
    ranks = ranks[ranks < len(values) - 1]
    return _bin_ends(values[sketched_levels(ranks, max_bin) if len(ranks) else ranks])


def _ask_for_bin_ends(table: np.ndarray, weights: np.ndarray | None, max_bin: int) -> list[np.ndarray]:
    starts, edges = QuantileDMatrix(table, weight=weights, max_bin=max_bin, nthread=1).get_quantile_cut()
    return [own[1:] for own in np.split(edges, starts[1:-1].astype(np.intp))]


@cache
def _sketch_is_known() -> bool:
    """Whether the installed XGBoost sketches as this engine does, on enough rows for its summaries to be merged."""
    ranks = np.random.default_rng(0).geometric(0.001, size=9000)
    (expected,) = _ask_for_bin_ends(ranks[:, None].astype(float), None, max_bin=16)
    return np.array_equal(_bin_ends(sketched_levels(ranks, max_bins=16)), expected)
