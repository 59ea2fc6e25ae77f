"""The columns from which every replicate's linear model is worked out.

They are: ones, the features about a centre (0 where a value is missing), a 0/1 marker for each feature with missing
values, and the targets about a centre. However a replicate fills, shifts and scales a feature, the result is a
combination of these columns, so recoding never needs a pass over the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from daskboot.engines.numerics.recoding import Matrix, Recoding, dense_of

_FULL = 0.85  # With fewer values stored than this share, a sparse column is too near zero to need a centre.
_SAMPLE = 1024  # rows enough to find a centre, or to tell sparse from dense


def spaced(rows: Matrix, size: int = _SAMPLE) -> Matrix:
    """At least `size` evenly spaced rows, or all of them."""
    return rows[:: max(1, rows.shape[0] // size)]


def row_numbers(table: sparse.csr_array) -> np.ndarray:
    """The row of each stored value."""
    return np.arange(table.shape[0]).repeat(np.diff(table.indptr))


def medians(table: Matrix) -> np.ndarray:
    """A centre for each column: unmoved by outliers, and exactly the usual value of a dummy."""
    if not isinstance(table, np.ndarray):
        centre = np.zeros(table.shape[1])
        full = np.bincount(table.indices, minlength=len(centre)) > _FULL * table.shape[0]
        if full.any():
            centre[full] = medians(dense_of(spaced(table)[:, full]))
        return centre
    ordered = np.sort(spaced(table), axis=0)
    n_present = (~np.isnan(ordered)).sum(axis=0)
    middle = np.maximum(n_present - 1, 0) // 2
    return np.nan_to_num(ordered[middle, np.arange(table.shape[1])])


class Coding(NamedTuple):
    """R replicates' features in the basis: (column + marker × `gap` + `offset`) / `scale`, if `kept`.

    If there are `axes`, the model sees those features' products with them.
    """

    gap: np.ndarray  # (R, markers)
    offset: np.ndarray  # (R, p)
    scale: np.ndarray  # (R, p)
    kept: np.ndarray  # (R, p)
    axes: np.ndarray  # (R, p, components), or (R, p, 0) for none

    def of(self, replicates: slice | np.ndarray) -> "Coding":
        return Coding(*(each[replicates] for each in self))


@dataclass(frozen=True)
class Basis:
    """How rows of features and targets become rows of the shared matrix."""

    centre: np.ndarray  # (p,)
    incomplete: np.ndarray  # the features that have a marker
    target_centre: np.ndarray  # (outputs,)
    mixing: np.ndarray | None = None  # a change of coordinates for all columns but the targets
    unmixing: np.ndarray | None = None  # its inverse

    @property
    def features(self) -> slice:
        return slice(1, 1 + len(self.centre))

    @property
    def markers(self) -> slice:
        return slice(self.features.stop, self.features.stop + len(self.incomplete))

    @property
    def inputs(self) -> int:
        """The number of columns before the targets."""
        return self.markers.stop

    @property
    def size(self) -> int:
        return self.inputs + len(self.target_centre)

    def expand(self, X: Matrix, targets: np.ndarray) -> Matrix:
        """Rows of the shared matrix, which are sparse if X is."""
        if not isinstance(X, np.ndarray):
            return self._expand_sparse(X, targets)
        rows = np.empty((len(X), self.size))
        rows[:, 0] = 1
        np.subtract(X, self.centre, out=rows[:, self.features])
        np.subtract(targets, self.target_centre, out=rows[:, self.inputs :])
        missing = np.isnan(X[:, self.incomplete])
        rows[:, self.markers] = missing
        rows[:, 1 + self.incomplete] = np.where(missing, 0, rows[:, 1 + self.incomplete])
        if self.mixing is not None:
            rows[:, : self.inputs] = rows[:, : self.inputs] @ self.mixing
        return rows

    def _expand_sparse(self, X: sparse.csr_array, targets: np.ndarray) -> sparse.csr_array:
        """Only the few features that have a centre lose their zeros. All is placed in one step, for speed."""
        n_rows = X.shape[0]
        centred = np.flatnonzero(self.centre)
        minus_centres = np.tile(-self.centre[centred], (n_rows, 1))
        full = np.column_stack([np.ones(n_rows), minus_centres, targets - self.target_centre])
        full_columns = np.r_[0, 1 + centred, self.inputs : self.size]
        stored_rows = row_numbers(X)
        missing = np.isnan(X.data)
        markers = self.markers.start + self.incomplete.searchsorted(X.indices[missing])
        # Cells in the same place add up: a stored value and minus its centre.
        values = [full.ravel(), np.where(missing, self.centre[X.indices], X.data), np.ones(len(markers))]
        rows = [np.arange(n_rows).repeat(len(full_columns)), stored_rows, stored_rows[missing]]
        columns = [np.tile(full_columns, n_rows), 1 + X.indices, markers]
        places = np.concatenate(rows), np.concatenate(columns)
        expanded = sparse.csr_array((np.concatenate(values), places), shape=(n_rows, self.size))
        expanded.eliminate_zeros()
        return expanded

    def coding(self, recoding: Recoding | None, n_replicates: int) -> Coding:
        if recoding is None:
            recoding = Recoding.identity(n_replicates, len(self.centre))
        kept = np.array(recoding.kept, order="C")
        return Coding(
            gap=np.ascontiguousarray(np.where(kept, recoding.fill - self.centre, 0)[:, self.incomplete]),
            offset=np.where(kept, self.centre - recoding.shift, 0),
            scale=np.ascontiguousarray(np.where(kept, recoding.scale, 1.0)),
            kept=kept,
            axes=np.zeros((*kept.shape, 0)) if recoding.axes is None else np.ascontiguousarray(recoding.axes),
        )

    def spread(self, slopes: np.ndarray, coding: Coding, intercept: bool) -> np.ndarray:
        """Coefficients on the input columns, from (R, m, p) slopes on the features as the models see them.

        An intercept is left at 0.
        """
        if coding.axes.size:
            slopes = slopes @ coding.axes.mT
        slopes = slopes * (coding.kept / coding.scale)[:, None]
        coefficients = np.zeros((*slopes.shape[:2], self.inputs))
        coefficients[..., self.features] = slopes
        coefficients[..., self.markers] = slopes[..., self.incomplete] * coding.gap[:, None]
        if not intercept:
            coefficients[..., 0] = (slopes * coding.offset[:, None]).sum(axis=-1)
        return coefficients if self.unmixing is None else coefficients @ self.unmixing.T

    def recoded(self, rows: np.ndarray, coding: Coding, intercept: bool) -> np.ndarray:
        """The transpose of `spread`: from (R, m, inputs) rows to the features as the models see them."""
        rows = rows.copy() if self.unmixing is None else rows @ self.unmixing
        features = self.fold(rows, coding, intercept)[..., self.features] * (coding.kept / coding.scale)[:, None]
        return features @ coding.axes if coding.axes.size else features

    def fold(self, columns: np.ndarray, coding: Coding, intercept: bool) -> np.ndarray:
        """In place, each feature of (R, m, columns) takes in its filled values, and without an intercept its offset."""
        columns[..., 1 + self.incomplete] += columns[..., self.markers] * coding.gap[:, None]
        if not intercept:
            columns[..., self.features] += columns[..., :1] * coding.offset[:, None]
        return columns
