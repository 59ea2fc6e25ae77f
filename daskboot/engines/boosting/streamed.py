"""Features that stay in their blocks. One pass over those counts the values, and another writes the bins."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from daskboot.engines.base import ReadBlocks
from daskboot.engines.boosting.bins import MAX_BINS, Binning
from daskboot.engines.boosting.columns import Columns, ValueCounts, ranked
from daskboot.problem import Problem

# scikit-learn and LightGBM cut their bins from 200,000 rows, whose values are all kept. XGBoost cuts them from every
# row. The values of more rows are thinned to so many that a bin still spans hundreds.
MOST_COUNTED_ROWS = 2**18
THINNED_VALUES = 2**16


@dataclass(frozen=True)
class StreamedColumns(Columns):
    """The rows are the distinct ones that a replicate draws, in the order of the data."""

    read: ReadBlocks
    matrix_of: Callable[[Problem], np.ndarray]
    categorical: np.ndarray
    n_rows: int

    def value_counts(self, mass: np.ndarray, mass_for_categories: np.ndarray) -> list[ValueCounts]:
        masses = [mass_for_categories if each else mass for each in self.categorical]
        is_wanted = (mass > 0) | (self.categorical.any() & (mass_for_categories > 0))
        n_counted = np.count_nonzero(mass)
        parts: list[list[ValueCounts]] = [[] for _ in masses]
        for rows, columns in self._columns(is_wanted):
            n_kept = max(ceil(THINNED_VALUES * np.count_nonzero(mass[rows]) / n_counted), 2 * MAX_BINS)
            for feature, column in enumerate(columns):
                own = _counted(column, masses[feature][rows], self.categorical[feature])
                parts[feature].append(_thinned(own, n_kept) if n_counted > MOST_COUNTED_ROWS else own)
        return [_joined(own, is_categorical) for own, is_categorical in zip(parts, self.categorical, strict=True)]

    def write_bins(self, binnings: list[Binning], rows: np.ndarray, by_feature: np.ndarray) -> None:
        places = np.full(self.n_rows, -1, np.int32)
        places[rows] = np.arange(len(rows))
        for some, columns in self._columns(places >= 0):
            own_places = places[some].astype(np.intp)
            bins = np.empty(len(some), np.uint16)
            for binning, column, out in zip(binnings, columns, by_feature, strict=True):
                binning.write(column, bins)
                out[own_places] = bins

    def _columns(self, is_wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each block: which of the wanted rows it has, and their (features, rows) values."""
        first = 0
        for block, _, batch in self.read():
            drawn = np.flatnonzero(batch.counts[0])
            wanted = np.flatnonzero(is_wanted[first : first + len(drawn)])
            if len(wanted):
                yield first + wanted, np.ascontiguousarray(self.matrix_of(block.take(drawn[wanted])).T)
            first += len(drawn)


def _counted(column: np.ndarray, mass: np.ndarray, is_categorical: bool) -> ValueCounts:
    has_mass = mass > 0
    values, ranks = ranked(column[has_mass], is_categorical)
    return ValueCounts(values, np.bincount(ranks, mass[has_mass], len(values)).astype(np.float64))


def _joined(parts: list[ValueCounts], is_categorical: bool) -> ValueCounts:
    """The list is emptied, so that no feature's counts are held twice."""
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    return _counted(values, counts, is_categorical)


def _thinned(counted: ValueCounts, n_kept: int) -> ValueCounts:
    """Runs of values with equal counts each become their middle value, but for the least and the greatest."""
    if len(counted.values) <= n_kept:
        return counted
    up_to = counted.counts[:-1].cumsum()
    ends = np.unique(up_to.searchsorted(np.linspace(0, up_to[-1], n_kept)[1:]))
    counts = np.diff(up_to[ends], prepend=0)
    kept = up_to.searchsorted(up_to[ends] - counts / 2)
    kept[[0, -1]] = 0, len(up_to) - 1
    return ValueCounts(np.append(counted.values[kept], np.nan), np.append(counts, counted.counts[-1]))
