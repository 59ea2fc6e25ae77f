"""XGBoost's quantile sketch of one feature, for rows without weights.

XGBoost reads the values in chunks, sums each up in a summary, and merges and thins the summaries like the digits of
a binary counter. Here a chunk is counted instead of sorted.
"""

from functools import reduce
from math import ceil

import numpy as np

from daskboot.engines.boosting.xgboost_release import CUTS_AT_QUANTILES, SKETCH_DETAIL
from daskboot.jit import inlined, lean

_ZERO = np.float32(0)

# A summary is an array of some values in order, with bounds on their places among all. XGBoost counts in float32.
_ENTRY = np.dtype(
    [
        ("level", "u4"),  # the value's place among the feature's distinct ones
        ("below", "f4"),  # at least so many rows are below it,
        ("up_to", "f4"),  # at most so many are not above it,
        ("equal", "f4"),  # and at least so many equal it
    ],
    align=True,
)


def sketched_levels(ranks: np.ndarray, max_bins: int) -> np.ndarray:
    """The values that start a bin, and then the largest. All values are given as ranks, in the order of the rows."""
    n_bins = min(max_bins, len(ranks))
    size = _summary_size(len(ranks), n_bins)
    run_starts = np.flatnonzero(ranks[1:] != ranks[:-1]) + 1
    chunks = np.split(ranks, run_starts[2 * size - 1 :: 2 * size])  # A run of one value takes one place.
    summaries = [_thinned(_summary(chunk), size) for chunk in chunks]
    if CUTS_AT_QUANTILES:
        summary = _total(_digits(summaries, size), size)
        starts = _quantiles(summary, n_bins)
    else:
        summary = _total([summaries[-1], *_digits(summaries[:-1], size)], size)
        starts = _thinned(_thinned(summary, max_bins * SKETCH_DETAIL), n_bins + 1)[1:n_bins]
    return np.append(starts["level"], summary["level"][-1])


def _digits(summaries: list[np.ndarray], size: int) -> list[np.ndarray]:
    """What the counter holds after all summaries were added to it, from its lowest place on."""
    digits: dict[int, np.ndarray] = {}
    for summary in summaries:
        place = 0
        while place in digits:
            summary = _merged(summary, digits.pop(place))
            if len(summary) <= size:
                break
            summary = _thinned(summary, size)
            place += 1
        digits[place] = summary
    return [digits[place] for place in sorted(digits)]


def _total(summaries: list[np.ndarray], size: int) -> np.ndarray:
    return reduce(lambda total, summary: _thinned(_merged(total, summary), size), summaries)


def _quantiles(summary: np.ndarray, n_bins: int) -> np.ndarray:
    """The entries that are nearest to evenly spaced places. One that is taken already gives way to the next."""
    if len(summary) <= n_bins:
        return summary[1:]
    below, up_to, equal = summary["below"], summary["up_to"], summary["equal"]
    steps = np.arange(1, n_bins)
    twice_wanted = 2 * (steps * float(up_to[-1]) / n_bins)
    at = np.searchsorted((below + up_to)[1:-1], twice_wanted, side="right")
    at += twice_wanted >= (below + equal)[at] + (up_to - equal)[at + 1]
    at = steps + np.maximum.accumulate(np.maximum(at - steps, 0))
    return summary[at[at < len(summary)]]


def _summary_size(n_rows: int, n_bins: int) -> int:
    """Each level of merging adds an error, so more of them need larger summaries."""
    error = 1 / (n_bins * SKETCH_DETAIL)
    n_levels = 1
    while (size := min(n_rows, ceil(n_levels / error) + 1)) * 2**n_levels < n_rows:
        n_levels += 1
    return size


def _summary(ranks: np.ndarray) -> np.ndarray:
    tally = np.bincount(ranks)
    levels = np.flatnonzero(tally > 0)
    summary = np.empty(len(levels), _ENTRY)
    summary["level"] = levels
    summary["equal"] = tally[levels]
    summary["up_to"] = summary["equal"].cumsum()
    summary["below"] = summary["up_to"] - summary["equal"]
    return summary


def _thinned(summary: np.ndarray, size: int) -> np.ndarray:
    if len(summary) <= size:
        return summary
    out = np.empty(size + 1, _ENTRY)
    return out[: _thin(summary, size, out)]


def _merged(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    out = np.zeros(len(one) + len(other), _ENTRY)
    return out[: _merge(one, other, out)]


@lean
def _thin(summary: np.ndarray, size: int, out: np.ndarray) -> int:
    """Write the first entry, those that are nearest to evenly spaced places, and the last. Gives their number."""
    last = len(summary) - 1
    span = summary[last].below - summary[0].up_to
    out[0] = summary[0]
    n_kept = at = 1
    for step in range(1, size - 1):
        twice_wanted = 2 * (np.float32(step) * span / np.float32(size - 1) + summary[0].up_to)
        while at < last and summary[at + 1].below + summary[at + 1].up_to <= twice_wanted:
            at += 1
        after = at + (at < last)
        twice_between = summary[at].below + summary[at].equal + summary[after].up_to - summary[after].equal
        out[n_kept] = summary[at if twice_wanted < twice_between else after]
        n_kept += out[n_kept].level != out[n_kept - 1].level
    out[n_kept] = summary[last]
    return n_kept + (out[n_kept].level != out[n_kept - 1].level)


@lean
def _merge(one: np.ndarray, other: np.ndarray, out: np.ndarray) -> int:
    """Write the values of both summaries to `out`, which is all zero, and give their number."""
    size = 0
    i = j = np.int64(0)
    while i < len(one) or j < len(other):
        is_ones = j == len(other) or (i < len(one) and one[i].level < other[j].level)
        out[size].level = one[i].level if is_ones else other[j].level
        i += _add_bounds(one, i, out[size])
        j += _add_bounds(other, j, out[size])
        size += 1
    return size


@inlined
def _add_bounds(summary: np.ndarray, at: int, entry: np.record) -> bool:
    """Add a summary's bounds for a value that is not beyond its entry `at`, and say whether it holds the value."""
    if at < len(summary) and summary[at].level == entry.level:
        entry.below += summary[at].below
        entry.up_to += summary[at].up_to
        entry.equal += summary[at].equal
        return True
    entry.below += summary[at - 1].below + summary[at - 1].equal if at else _ZERO
    entry.up_to += summary[at].up_to - summary[at].equal if at < len(summary) else summary[at - 1].up_to
    return False
