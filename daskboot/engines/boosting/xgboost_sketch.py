"""XGBoost's quantile sketch of one feature, for rows without weights.

XGBoost reads the values in chunks, sums each up in a summary, and merges and thins the summaries like the digits of
a binary counter. Here a chunk is counted instead of sorted.
"""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

_DETAIL = 8  # entries that a sketch keeps for each bin


class _Summary(NamedTuple):
    """Some values, with bounds on their places among all. The counts are float32, as XGBoost's are."""

    levels: np.ndarray  # the places of the values among the feature's distinct ones, ascending
    below: np.ndarray  # at least so many rows are below each,
    up_to: np.ndarray  # at most so many are not above it,
    equal: np.ndarray  # and at least so many equal it

    @classmethod
    def of(cls, ranks: np.ndarray) -> Self:
        tally = np.bincount(ranks)
        levels = np.flatnonzero(tally > 0)
        equal = tally[levels].astype(np.float32)
        up_to = equal.cumsum()
        return cls(levels, up_to - equal, up_to, equal)

    def thinned(self, size: int) -> "_Summary":
        """The first and the last entry, and those that are nearest to evenly spaced places."""
        last = len(self.levels) - 1
        if last < size:
            return self
        span = self.below[-1] - self.up_to[0]
        twice_wanted = 2 * (np.arange(1, size - 1, dtype=np.float32) * span / np.float32(size - 1) + self.up_to[0])
        at = 1 + np.searchsorted((self.below + self.up_to)[2:], twice_wanted, side="right")
        after = np.minimum(at + 1, last)
        twice_between = self.below[at] + self.equal[at] + self.up_to[after] - self.equal[after]
        is_kept = np.zeros(last + 1, bool)
        is_kept[np.where(twice_wanted < twice_between, at, after)] = True
        is_kept[[0, last]] = True
        kept = np.flatnonzero(is_kept)
        return _Summary(*(field[kept] for field in self))

    def merged(self, other: "_Summary") -> "_Summary":
        levels = np.flatnonzero(np.bincount(np.concatenate([self.levels, other.levels])) > 0)
        return _Summary(levels, *np.add(self._bounds_at(levels), other._bounds_at(levels)))

    def _bounds_at(self, levels: np.ndarray) -> list[np.ndarray]:
        """For a value that it lacks, the bounds follow from those of the entries on either side."""
        following = np.searchsorted(self.levels, levels)
        at = np.minimum(following, len(self.levels) - 1)
        is_held = self.levels[at] == levels
        below = np.append(np.float32(0), self.below + self.equal)[following]
        up_to = np.append(self.up_to - self.equal, self.up_to[-1])[following]
        return [
            np.where(is_held, self.below[at], below),
            np.where(is_held, self.up_to[at], up_to),
            self.equal[at] * is_held,
        ]


def sketched_levels(ranks: np.ndarray, max_bins: int) -> np.ndarray:
    """The values that start a bin, and then the largest. All values are given as ranks, in the order of the rows."""
    n_bins = min(max_bins, len(ranks))
    size = _summary_size(len(ranks), n_bins)
    run_starts = np.flatnonzero(ranks[1:] != ranks[:-1]) + 1
    *full_chunks, rest = np.split(ranks, run_starts[2 * size - 1 :: 2 * size])  # A run of one value takes one place.
    digits: dict[int, _Summary] = {}
    for chunk in full_chunks:
        summary = _Summary.of(chunk).thinned(size)
        place = 0
        while place in digits:
            summary = summary.merged(digits.pop(place))
            if len(summary.levels) <= size:
                break
            summary = summary.thinned(size)
            place += 1
        digits[place] = summary
    summary = _Summary.of(rest).thinned(size)
    for place in sorted(digits):
        summary = summary.merged(digits[place]).thinned(size)
    levels = summary.thinned(min(len(ranks), max_bins * _DETAIL)).thinned(n_bins + 1).levels
    return np.append(levels[1:n_bins], levels[-1])


def _summary_size(n_rows: int, n_bins: int) -> int:
    """Each level of merging adds an error, so more of them need larger summaries."""
    error = 1 / (n_bins * _DETAIL)
    n_levels = 1
    while (size := min(n_rows, ceil(n_levels / error) + 1)) * 2**n_levels < n_rows:
        n_levels += 1
    return size
