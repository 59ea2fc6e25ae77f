"""Each row's running sums, from which its terms follow.

A set of sums for each branch of the replicates would take most of a large job's memory, and serves only the Monte
Carlo errors. So only a fixed sample of the rows keeps the branches apart.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from daskboot.stats.losses import Loss

UNBRANCHED = -1  # stands for the branch, in the key of the sums of all rows outside the sample
BRANCHED_ROWS = 100_000  # the sample's size
_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)  # Its multiples spread evenly, and follow no period that a table may have.

Positions = range | np.ndarray  # of some rows in the source, ascending


@dataclass(frozen=True)
class RowSums:
    """The sums of some rows. Any other row's are zero."""

    rows: Positions
    values: np.ndarray  # (loss.width, rows). The first line counts each row's predictions.

    def within(self, start: int, stop: int) -> "RowSums":
        if isinstance(self.rows, range):
            own = slice(max(start - self.rows.start, 0), max(stop - self.rows.start, 0))
        else:
            own = slice(*self.rows.searchsorted([start, stop]))
        return RowSums(self.rows[own], self.values[:, own])

    def over(self, rows: Positions) -> np.ndarray:
        """The values for consecutive rows, or for any rows that leave none of these out between them."""
        own = self.within(rows[0], rows[-1] + 1)
        if len(own.rows) == len(rows):
            return np.ascontiguousarray(own.values)
        values = np.zeros((len(own.values), len(rows)), own.values.dtype)
        values[:, located(own.rows, rows)] = own.values
        return values

    def where(self, mask: np.ndarray) -> "RowSums":
        return RowSums(as_array(self.rows)[mask], self.values.compress(mask, axis=1))


# For each (branch, model) that has predicted anything. No prediction is in two of them.
Sums = dict[tuple[int, int], RowSums]


def merged(loss: Loss, parts: Iterable[Sums]) -> Sums:
    """The parts stay as they are, since Dask may need them again."""
    by_key: dict[tuple[int, int], list[RowSums]] = {}
    for part in parts:
        for key, sums in part.items():
            by_key.setdefault(key, []).append(sums)
    return {key: _pooled(loss, same) for key, same in by_key.items()}


def thinned(loss: Loss, sums: Sums, shares: Sequence[float]) -> Sums:
    """The same sums, with branches kept apart only for each model's share of the rows."""
    parts = []
    for (branch, model), own in sums.items():
        if branch == UNBRANCHED or shares[model] == 1 or (sampled := is_sampled(own.rows, shares[model])).all():
            parts.append({(branch, model): own})
        elif not sampled.any():
            parts.append({(UNBRANCHED, model): own})
        else:
            others = RowSums(own.rows, own.values * ~sampled)
            parts.append({(branch, model): own.where(sampled), (UNBRANCHED, model): others})
    return merged(loss, parts)


def is_sampled(rows: Positions, share: float) -> np.ndarray:
    return as_array(rows).astype(np.uint64) * _GOLDEN_STEP < int(share * 2**64)


def located(rows: Positions, among: Positions) -> slice | np.ndarray:
    """Where some rows lie among others that include them."""
    if not isinstance(among, range):
        return among.searchsorted(as_array(rows))
    if isinstance(rows, range):
        return slice(rows.start - among.start, rows.stop - among.start)
    return rows - among.start


def union(sets: Sequence[Positions]) -> Positions:
    """Of sets that are not empty."""
    first = sets[0]
    if all(each == first if isinstance(each, range) and isinstance(first, range) else each is first for each in sets):
        return first
    span = range(min(each[0] for each in sets), max(each[-1] for each in sets) + 1)
    is_in = np.zeros(len(span), bool)
    for each in sets:
        is_in[located(each, span)] = True
    return span if is_in.all() else span.start + np.flatnonzero(is_in)


def as_array(rows: Positions) -> np.ndarray:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def _pooled(loss: Loss, parts: Sequence[RowSums]) -> RowSums:
    if len(parts) == 1:
        return parts[0]
    rows = union([part.rows for part in parts])
    pooled: np.ndarray = np.empty((loss.width, len(rows)), loss.dtype)
    loss.merge(parts[0].over(rows), parts[1].over(rows), pooled)
    for part in parts[2:]:
        loss.merge(pooled, part.over(rows), pooled)
    return RowSums(rows, pooled)
