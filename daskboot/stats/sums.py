"""Each row's running sums, from which its terms follow.

A set of sums for each branch of the replicates would take most of a large job's memory, and serves only the Monte
Carlo errors. So only a fixed sample of the rows keeps the branches apart.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskboot.stats.batch import Batch
from daskboot.stats.losses import Loss

BRANCHES = 10  # Replicate b is in branch b mod 10. Standard errors come from leaving each branch out.
UNBRANCHED = -1  # stands for the branch, in the key of the sums of all rows outside the sample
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


def within(sums: Sums, window: range) -> Sums:
    cut = {key: own.within(window.start, window.stop) for key, own in sums.items()}
    return {key: own for key, own in cut.items() if len(own.rows)}


class RunningSums:
    """One model's sums for some rows, to which predictions are added. `share` of the rows keep their branches."""

    def __init__(self, loss: Loss, rows: Positions, y: np.ndarray, share: float) -> None:
        self._loss = loss
        self._rows = rows
        self._y = y
        self._share = share
        self._sums: dict[int, RowSums] = {}
        if 0 < share < 1:
            self._is_sampled = is_sampled(rows, share)
            self._places = self._is_sampled.cumsum(dtype=np.uint32) - np.uint32(1)  # of those rows in the sample
            self._sample = as_array(rows)[self._is_sampled]
            self._sample_y = y[self._is_sampled]

    def add(self, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        """Give the loss of each prediction."""
        if self._share == 1:
            return self._add_by_branch(self._rows, self._y, batch, predictions)
        if self._share and len(at := np.flatnonzero(self._is_sampled[batch.rows])):
            sampled = replace(batch, rows=self._places[batch.rows[at]], bounds=at.searchsorted(batch.bounds))
            self._add_by_branch(self._sample, self._sample_y, sampled, predictions[at])
        return self._add(UNBRANCHED, self._rows, self._y, batch, predictions)

    def of_model(self, model: int) -> Sums:
        if self._share and UNBRANCHED in self._sums:
            self._sums[UNBRANCHED].values[:, self._is_sampled] = 0  # The branches have these rows' predictions.
        return {(branch, model): sums for branch, sums in self._sums.items()}

    def _add_by_branch(self, rows: Positions, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        branches = [replicate % BRANCHES for replicate in batch.replicates.tolist()]
        if len(set(branches)) == 1:
            return self._add(branches[0], rows, y, batch, predictions)
        each = (self._add(g, rows, y, batch.only(r), predictions[batch.span(r)]) for r, g in enumerate(branches))
        return np.concatenate(list(each))

    def _add(self, branch: int, rows: Positions, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        if branch not in self._sums:
            self._sums[branch] = RowSums(rows, np.zeros((self._loss.width, len(rows)), self._loss.dtype))
        return self._loss.add(self._sums[branch].values, y, batch, predictions)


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
