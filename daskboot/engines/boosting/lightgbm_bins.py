"""LightGBM's bins, from how often a resample holds each value."""

import math

import numpy as np

from daskboot.engines.boosting.bins import MISSING, Binning
from daskboot.jit import inner, lean

_ZERO = float(np.float32(1e-35))  # Values no further from zero count as zero, and have a bin to themselves.
_MOSTLY = 0.7  # A bin with this share of the rows is left out of LightGBM's own table, in place of that of zero.
_KEPT_SHARE = np.float32(0.99)  # Categories get a bin until they cover this share of the rows and number max_bin.


def numeric_binning(values: np.ndarray, tally: np.ndarray, max_bins: int, min_rows: int) -> Binning:
    """`values` and `tally` end with the missing ones."""
    has_missing = bool(tally[-1])
    thresholds = np.empty(max_bins)
    size = _cut(values[:-1].copy(), tally[:-1].copy(), max_bins - has_missing, min_rows, thresholds)
    binning = Binning.at(values, thresholds[:size])
    bin_of_zero = 1 + int(np.count_nonzero(thresholds[:size] < 0))
    if not has_missing:
        binning.bin_of[-1] = bin_of_zero
    return _omitting(binning, tally, bin_of_zero)


def category_binning(tally: np.ndarray, max_bins: int, min_rows: int) -> Binning:
    """The commonest categories get a bin each, in that order. The others count as missing."""
    order = np.argsort(-tally[:-1], kind="stable")
    sizes = tally[order]
    places = np.arange(len(order))
    wanted = int(np.float32(sizes.sum()) * _KEPT_SHARE + np.float32(0.5))
    n_bins = min(int(np.count_nonzero(tally)), max_bins)
    is_wanted = (sizes.cumsum() - sizes < wanted) | (places + 1 < n_bins)
    is_common = (sizes > 0) & ((sizes >= min_rows) | (places < 2))
    size = np.count_nonzero(is_wanted & is_common)
    bin_of = np.full(len(tally), MISSING, np.uint16)
    bin_of[order[:size]] = places[:size] + 1
    return _omitting(Binning(bin_of, int(size)), tally, bin_of[0])


def can_split(sizes: np.ndarray, categorical: bool, min_rows: int) -> bool:
    """Whether LightGBM keeps a feature whose bins, from that of missing values on, hold so many rows."""
    if categorical and len(sizes) > 2:
        return True
    left = sizes[1:].cumsum()
    return bool((np.minimum(left, sizes.sum() - left) >= max(min_rows, 1)).any())


def _omitting(binning: Binning, tally: np.ndarray, bin_of_zero: int) -> Binning:
    """LightGBM omits the bin of zero, unless another has most of the rows."""
    sizes = np.bincount(binning.bin_of, tally)
    return binning._replace(omitted=int(sizes.argmax() if sizes.max() / sizes.sum() >= _MOSTLY else bin_of_zero))


@lean
def _cut(values: np.ndarray, tally: np.ndarray, max_bins: int, min_rows: int, out: np.ndarray) -> int:
    """Write the thresholds and give their number. Negative and positive values share the bins by their rows.

    Uses up `values` and `tally`.
    """
    n_held = n_negative = 0
    negative_rows = positive_rows = 0.0
    for level in range(len(values)):
        value = values[level]
        n_rows = tally[level]
        if n_rows == 0 or abs(value) <= _ZERO:
            continue
        if n_held and value <= math.nextafter(values[n_held - 1], math.inf):  # Neighbours count as the larger.
            n_held -= 1
            n_rows += tally[n_held]
        if value < 0:
            negative_rows += tally[level]
            n_negative = n_held + 1
        else:
            positive_rows += tally[level]
        values[n_held] = value
        tally[n_held] = n_rows
        n_held += 1
    size = 0
    if n_negative and max_bins > 1:
        n_bins = max(1, int(negative_rows / (negative_rows + positive_rows) * (max_bins - 1)))
        size = _fill(values[:n_negative], tally[:n_negative], negative_rows, n_bins, min_rows, out)
        out[size] = -_ZERO
        size += 1
    n_bins = max_bins - 1 - size
    if n_held > n_negative and n_bins > 0:
        out[size] = _ZERO
        size += 1
        size += _fill(values[n_negative:n_held], tally[n_negative:n_held], positive_rows, n_bins, min_rows, out[size:])
    return size


@inner
def _fill(values: np.ndarray, tally: np.ndarray, n_rows: float, n_bins: int, min_rows: int, out: np.ndarray) -> int:
    """Fill bins from the lowest value up, each with its share of the rows that remain. A heavy value gets its own."""
    heavy = math.inf
    share = float(min_rows)
    is_crowded = len(values) > n_bins
    bins_left = n_bins
    if is_crowded:
        bins_left = n_bins = max(1, min(n_bins, int(n_rows) // min_rows))
        heavy = n_rows / n_bins
        for of_value in tally:
            if of_value >= heavy:
                bins_left -= 1
                n_rows -= of_value
        share = n_rows / bins_left
    size = 0
    held = 0.0
    for level in range(len(values) - 1):
        is_heavy = tally[level] >= heavy
        n_rows -= 0 if is_heavy else tally[level]
        held += tally[level]
        if is_heavy or held >= share or (tally[level + 1] >= heavy and held >= max(1.0, share / 2)):
            out[size] = math.nextafter((values[level] + values[level + 1]) / 2, math.inf)
            size += 1
            if size >= n_bins - 1:
                break
            held = 0.0
            if is_crowded and not is_heavy:
                bins_left -= 1
                share = n_rows / bins_left
    return size
