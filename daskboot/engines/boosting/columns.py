"""The features of a resample, from which its bins are first cut and then filled."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.boosting.bins import Binning
from daskboot.engines.numerics.recoding import Recoding
from daskboot.jit import lean


class ValueCounts(NamedTuple):
    """How much of some rows has each value of one feature."""

    values: np.ndarray  # distinct and in order, and then NaN. A categorical feature has every code up to its last.
    counts: np.ndarray  # float64; some may be 0


class Columns(ABC):
    categorical: np.ndarray  # (p,) bool; the values of such a feature are codes

    @abstractmethod
    def value_counts(self, mass: np.ndarray, mass_for_categories: np.ndarray) -> list[ValueCounts]:
        """For each feature. A row counts as much as its mass."""

    @abstractmethod
    def write_bins(self, binnings: list[Binning], rows: np.ndarray, by_feature: np.ndarray) -> None:
        """The bins of these rows, in their order."""


@dataclass(frozen=True)
class Levels(Columns):
    """Features in memory, sorted once for all replicates."""

    values: list[np.ndarray]  # each feature's, as in `ValueCounts`
    ranks: np.ndarray  # (p, n) uint32: each row's place among its feature's values
    categorical: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, categorical: np.ndarray) -> Self:
        """The matrix has no infinite values."""
        values = []
        ranks = np.empty(matrix.shape[::-1], np.uint32)
        for feature, column in enumerate(matrix.T):
            distinct, ranks[feature] = ranked(column, categorical[feature])
            values.append(distinct)
        return cls(values, ranks, categorical)

    def recoded(self, recoding: Recoding, finish: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Self:
        """The numeric features as one replicate's steps leave them, with no new sorting of the rows.

        `finish` gets the recoded values, and which of those were shifted.
        """
        kept = np.flatnonzero(recoding.kept[0])
        sizes = [len(self.values[feature]) for feature in kept]
        fill, shift, scale = (each[0, kept].repeat(sizes) for each in (recoding.fill, recoding.shift, recoding.scale))
        before = np.concatenate([self.values[feature] for feature in kept])
        after = finish((np.where(np.isnan(before), fill, before) - shift) / scale + 0.0, shift != 0)
        values = np.split(after, np.cumsum(sizes[:-1]))
        ranks = self.ranks[kept]
        for at, own in enumerate(values):
            is_still_sorted = np.isnan(own[-1]) and not np.isnan(own[0]) and (own[:-2] < own[1:-1]).all()
            if not is_still_sorted:  # Some values have merged or moved.
                values[at], places = ranked(own, is_categorical=False)
                ranks[at] = places[ranks[at]]
        return type(self)(values, ranks, self.categorical[kept])

    def value_counts(self, mass: np.ndarray, mass_for_categories: np.ndarray) -> list[ValueCounts]:
        counted = []
        for values, ranks, is_categorical in zip(self.values, self.ranks, self.categorical, strict=True):
            counts = np.zeros(len(values))
            _add_up(ranks, mass_for_categories if is_categorical else mass, counts)
            counted.append(ValueCounts(values, counts))
        return counted

    def write_bins(self, binnings: list[Binning], rows: np.ndarray, by_feature: np.ndarray) -> None:
        for ranks, binning, out in zip(self.ranks, binnings, by_feature, strict=True):
            _look_up(ranks, rows, binning.bin_of, out)


def ranked(column: np.ndarray, is_categorical: bool) -> tuple[np.ndarray, np.ndarray]:
    """A feature's values, as in `ValueCounts`, and each row's place among them."""
    if is_categorical:
        values = np.arange(np.fmax.reduce(column, initial=0) + 2)
        ranks = np.nan_to_num(column, nan=values[-1]).astype(np.intp)
    else:
        sortable = np.fmin(np.append(column, np.nan), np.inf)  # With any NaN, NumPy sorts several times slower.
        values, ranks = np.unique(sortable, return_inverse=True)
    values[-1] = np.nan
    return values, ranks[: len(column)]


@lean
def _add_up(ranks: np.ndarray, mass: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(ranks)):
        counts[ranks[row]] += mass[row]


@lean
def _look_up(ranks: np.ndarray, rows: np.ndarray, bin_of: np.ndarray, column: np.ndarray) -> None:
    for at in range(len(rows)):
        column[at] = bin_of[ranks[np.uintp(rows[at])]]
