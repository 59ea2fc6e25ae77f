"""The features as scikit-learn's trees see them, sorted once for all replicates."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.arrays import row_hashes
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.jit import lean
from daskboot.problem import Problem

_COUNTED_ROWS = 500  # enough to tell a few groups of equal rows from many
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Columns(NamedTuple):
    """The features as a tree compares them."""

    values: np.ndarray  # (p, n) float32; a missing value is infinity
    incomplete: np.ndarray  # (p,) whether a feature has missing values

    @classmethod
    def of(cls, rows: Problem, allows_missing: bool = True) -> "Columns":
        if cls not in rows.of_features:
            with np.errstate(over="ignore"):
                values = rows.matrix.T.astype(np.float32, order="C")
            if np.isinf(values).any():
                raise Unsupported("The features have infinite values, or some too large for float32.")
            missing = np.isnan(values)
            values[missing] = np.inf
            values += 0  # Minus zero becomes zero: equal values must have equal bits.
            rows.of_features[cls] = cls(values, np.asarray(missing.any(axis=1)))
        if not allows_missing and rows.of_features[cls].incomplete.any():
            raise Unsupported("The features have missing values.")
        return rows.of_features[cls]


class SortedTable(NamedTuple):
    values: np.ndarray  # as in `Columns`
    order: np.ndarray  # (p, n) uint32: rows by value, missing ones last
    ranks: np.ndarray  # (p, n) uint32: each row's place among the distinct values
    targets: np.ndarray  # (n, outputs) float64: numbers, or class codes
    n_classes: int  # 0 for regression
    incomplete: np.ndarray  # (p,) whether a feature has missing values
    filled: bool  # whether an imputer may have replaced those, which are still last in `order`
    kept: np.ndarray  # uint32: the features that the model sees

    @classmethod
    def of(cls, problem: Problem, recoded: bool, sort: bool) -> Self:
        """Recoding keeps the order of the exact values but not their ties, so with `recoded` those are sorted."""
        n_rows, n_features = problem.matrix.shape
        values, incomplete = Columns.of(problem)
        order = ranks = np.empty((n_features, 0), np.uint32)
        if sort:
            if (cls, recoded) not in problem.of_features:
                problem.of_features[cls, recoded] = _sorted(problem.matrix.T if recoded else values)
            order, ranks = problem.of_features[cls, recoded]
        return cls(
            values=values,
            order=order,
            ranks=ranks,
            targets=np.array(problem.y, float, order="C").reshape(n_rows, -1),
            n_classes=0 if problem.classes is None else len(problem.classes),
            incomplete=incomplete,
            filled=recoded,
            kept=np.arange(n_features, dtype=np.uint32),
        )

    def few_groups(self, limit: int) -> np.ndarray | None:
        """Each row's number among the distinct rows of features, if there are under `limit` and features can tie.

        That is judged by some rows from all over the table.
        """
        n_rows = self.values.shape[1]
        rows = (np.arange(_COUNTED_ROWS) * _GOLDEN_RATIO % 1 * n_rows).astype(np.intp)  # They follow no period.
        some = self.values.take(rows, axis=1)
        n_varying = (some != some[:, :1]).any(axis=1).sum()
        if n_varying < 2 or len(np.unique(row_hashes(some.view(np.uint32).T))) >= limit:
            return None
        return np.unique(row_hashes(self.values.view(np.uint32).T), return_inverse=True)[1]

    def recoded(self, problem: Problem, exact: np.ndarray, recoding: Recoding) -> tuple[Self, Problem]:
        """The table and the rows as the model of one replicate sees them. `exact` has the float64 values, (p, n)."""
        values = np.empty_like(self.values)
        replace(recoding, fill=np.nan_to_num(recoding.fill, nan=np.inf)).write(exact.T, 0, values.T)
        rows = replace(problem)
        rows.of_features[Columns] = Columns(values, self.incomplete & np.isnan(recoding.fill[0]))
        return self._replace(values=values, kept=np.flatnonzero(recoding.kept[0]).astype(np.uint32)), rows


def _sorted(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order, ranks = np.empty((2, *columns.shape), np.uint32)
    places = np.empty(columns.shape[1], np.uint32)
    for column, own_order, own_ranks in zip(columns, order, ranks, strict=True):
        column = np.fmin(column, np.inf)  # A missing value sorts last.
        _rank(column.astype(float), column.argsort(), places, own_order, own_ranks)
    return order, ranks


@lean
def _rank(column: np.ndarray, by_value: np.ndarray, places: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> None:
    """Equal values are put in the order of their rows, which is the same on any machine and kind to the cache."""
    rank = -1
    for i in range(len(column)):
        if i == 0 or column[by_value[i]] != column[by_value[i - 1]]:
            rank += 1
            places[rank] = i
        ranks[by_value[i]] = rank
    for row in range(len(column)):
        order[places[ranks[row]]] = row
        places[ranks[row]] += 1
