"""The one matrix from which every replicate's linear model is worked out.

Its columns are: ones, the features about a centre (0 in a gap), a 0/1 marker for each feature with gaps, and
the targets about a centre. However a replicate fills, shifts and scales a feature, the result is a
combination of these columns, so recoding never needs a pass over the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.base import Recoding
from daskboot.jit import kernel
from daskboot.stats.batch import Batch

TILE = 256  # rows that stay in the cache while a batch's replicates take turns on them
SPARSE = 0.12  # the share of non-zeros under which a column is cheaper as a list of them
_SAMPLE = 1024  # rows enough to find a centre, or to tell sparse from dense


def spaced(rows: np.ndarray, size: int = _SAMPLE) -> np.ndarray:
    """At least `size` evenly spaced rows, or all of them."""
    return rows[:: max(1, len(rows) // size)]


def medians(table: np.ndarray) -> np.ndarray:
    """A middle value of each column: unmoved by outliers, and exactly the usual value of a dummy."""
    ordered = np.sort(spaced(table), axis=0)
    middle = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0) // 2
    return np.nan_to_num(ordered[middle, np.arange(table.shape[1])])


class Coding(NamedTuple):
    """R replicates' features in the basis: (column + marker × `gap` + `offset`) / `scale`, if `kept`."""

    gap: np.ndarray  # (R, markers)
    offset: np.ndarray  # (R, p)
    scale: np.ndarray  # (R, p)
    kept: np.ndarray  # (R, p)

    def of(self, replicates: slice | np.ndarray) -> "Coding":
        return Coding(*(each[replicates] for each in self))


@dataclass(frozen=True)
class Basis:
    """How rows become rows of the shared matrix."""

    centre: np.ndarray  # (p,)
    gappy: np.ndarray  # the features that have a marker
    target_centre: np.ndarray  # (outputs,)
    turn: np.ndarray | None = None  # a change of coordinates for all columns but the targets

    @property
    def features(self) -> slice:
        return slice(1, 1 + len(self.centre))

    @property
    def markers(self) -> slice:
        return slice(self.features.stop, self.features.stop + len(self.gappy))

    @property
    def inputs(self) -> int:
        """The number of columns before the targets."""
        return self.markers.stop

    @property
    def size(self) -> int:
        return self.inputs + len(self.target_centre)

    def expand(self, X: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows = np.empty((len(X), self.size))
        rows[:, 0] = 1
        np.subtract(X, self.centre, out=rows[:, self.features])
        np.subtract(targets, self.target_centre, out=rows[:, self.inputs :])
        rows[:, self.markers] = gaps = np.isnan(X[:, self.gappy])
        rows[:, 1 + self.gappy] = np.where(gaps, 0, rows[:, 1 + self.gappy])
        if self.turn is not None:
            rows[:, : self.inputs] = rows[:, : self.inputs] @ self.turn
        return rows

    def coding(self, recoding: Recoding | None, n_replicates: int) -> Coding:
        if recoding is None:
            ones = np.ones((n_replicates, len(self.centre)))
            recoding = Recoding(ones * np.nan, ones * 0, ones, ones > 0)
        kept = np.array(recoding.kept, order="C")
        return Coding(
            np.where(kept, recoding.fill - self.centre, 0)[:, self.gappy],
            np.where(kept, self.centre - recoding.shift, 0),
            np.ascontiguousarray(np.where(kept, recoding.scale, 1.0)),
            kept,
        )

    def spread(self, slopes: np.ndarray, coding: Coding, intercept: bool) -> np.ndarray:
        """Coefficients on the input columns, from (R, m, 1 + p) intercepts and slopes in the data's units."""
        marked = slopes[..., 1 + self.gappy] * coding.gap[:, None]
        coefficients = np.concatenate([slopes, marked], axis=-1)
        if not intercept:
            coefficients[..., 0] = (slopes[..., 1:] * coding.offset[:, None]).sum(axis=-1)
        return coefficients

    def fold(self, columns: np.ndarray, coding: Coding, intercept: bool) -> np.ndarray:
        """The transpose of `spread`, in place: each feature of (R, m, columns) takes in its gaps."""
        columns[..., 1 + self.gappy] += columns[..., self.markers] * coding.gap[:, None]
        if not intercept:
            columns[..., self.features] += columns[..., :1] * coding.offset[:, None]
        return columns


class Design(NamedTuple):
    """The shared matrix, with its mostly zero columns (dummies, markers) kept row by row as lists."""

    dense: np.ndarray  # (n, d)
    dense_at: np.ndarray  # (d,) where these are among all columns
    starts: np.ndarray  # (n + 1,) row i's other non-zeros are those from starts[i] to starts[i + 1]
    at: np.ndarray  # their columns, ascending in each row
    values: np.ndarray
    size: int  # columns in all

    @classmethod
    def of(cls, basis: Basis, X: np.ndarray, targets: np.ndarray) -> Self:
        listed = (basis.expand(spaced(X), spaced(targets)) != 0).sum(axis=0) < SPARSE * len(spaced(X))
        if listed.sum() < 8:  # So few cost less as dense columns than a second pass would.
            listed[:] = False
        dense_at = np.flatnonzero(~listed)
        dense = np.empty((len(X), len(dense_at)))
        cells, values = [np.empty(0, np.intp)], [np.empty(0)]
        step = max(TILE, 2**16 // basis.size)
        for start in range(0, len(X), step):
            part = slice(start, start + step)
            rows = basis.expand(X[part], targets[part])
            dense[part] = rows[:, dense_at]
            found = np.flatnonzero((rows != 0) & listed)
            cells.append(found + start * basis.size)
            values.append(rows.ravel()[found])
        row, at = np.divmod(np.concatenate(cells), basis.size)
        starts = np.bincount(row + 1, minlength=len(X) + 1).cumsum().astype(np.uint64)
        return cls(dense, dense_at, starts, at.astype(np.uint32), np.concatenate(values), basis.size)

    def predict(self, coefficients: np.ndarray, batch: Batch) -> np.ndarray:
        """(models, rows, width) scores of `batch.rows`, from (R, models, width, columns) coefficients."""
        _, n_models, width, n_columns = coefficients.shape
        lanes = np.zeros((self.size, len(batch) * n_models * width))
        lanes[:n_columns] = coefficients.reshape(-1, n_columns).T
        out = np.empty((n_models, len(batch.rows), width))
        step = max(1, 256 // (n_models * width))  # More lanes than this would leave the cache.
        for r in range(0, len(batch), step):
            some = np.ascontiguousarray(lanes[:, r * n_models * width : (r + step) * n_models * width])
            _predict(self, some, some[self.dense_at], batch.rows, batch.bounds[r : r + step + 1], out)
        return out


@kernel(fastmath={"contract"})
def score_tile(design: Design, start: int, lanes: np.ndarray, dense_lanes: np.ndarray, scores: np.ndarray) -> None:
    """Multiply the rows from `start` on by many coefficient vectors, one in each column ("lane")."""
    np.dot(design.dense[start : start + len(scores)], dense_lanes, scores)
    starts, at, values = design.starts, design.at, design.values
    for i in range(len(scores)):
        for cell in range(starts[start + i], starts[start + i + 1]):
            column, value = at[cell], values[cell]
            for lane in range(scores.shape[1]):
                scores[i, lane] += value * lanes[column, lane]


@kernel
def _predict(
    design: Design, lanes: np.ndarray, dense_lanes: np.ndarray, rows: np.ndarray, bounds: np.ndarray, out: np.ndarray
) -> None:
    """Score a tile of rows for all replicates in one product, then let each pick those that it wants."""
    n_models, _, width = out.shape
    room = np.empty((TILE, lanes.shape[1]))
    done = bounds.copy()
    for start in range(0, len(design.dense), TILE):
        scores = room[: min(TILE, len(design.dense) - start)]
        score_tile(design, start, lanes, dense_lanes, scores)
        for r in range(len(bounds) - 1):
            first = last = done[r]
            while last + 16 < bounds[r + 1] and rows[last + 16] < start + TILE:
                last += 16
            while last < bounds[r + 1] and rows[last] < start + TILE:
                last += 1
            done[r] = last
            for at in range(np.uint64(first), np.uint64(last)):
                row, lane = np.uint64(rows[at] - start), np.uint64(r * n_models * width)
                for model in range(n_models):
                    for output in range(width):
                        out[model, at, output] = scores[row, lane]
                        lane += np.uint64(1)
