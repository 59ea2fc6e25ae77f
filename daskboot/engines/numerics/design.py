"""The matrix that all replicates of a linear model share, and its products with "lanes": vectors of coefficients.

The rows are cut into tiles. Columns that are mostly zero, such as dummies, are kept as a list of their non-zeros.
A lane's sums are formed in the same order whichever lanes are beside it.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from daskboot.engines.numerics.basis import Basis, spaced
from daskboot.engines.numerics.products import PLAIN, correlate, multiply
from daskboot.engines.numerics.recoding import Matrix, dense_of
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import FUSED, inner, lean

TILE = 400  # rows that stay in the cache while the replicates take turns on them: a whole number of strips
_EXPANDED_CELLS = 2**16  # of a dense table, held at a time on their way into the tiles
_CELL = np.dtype([("row", "u4"), ("column", "u4"), ("value", "f8")], align=True)


class Design(NamedTuple):
    dense: np.ndarray  # (tiles, d, TILE)
    order: np.ndarray  # (columns,) the place in a lane of each column of the basis: the d dense ones come first
    cells: np.ndarray  # the other columns' non-zeros, by their row in the tile and then their place in a lane
    starts: np.ndarray  # (tiles + 1,) where each tile's cells begin

    @classmethod
    def of(cls, basis: Basis, X: Matrix, targets: np.ndarray, sparse_share: float, fewest_listed: int = 1) -> Self:
        """Columns with less than `sparse_share` of non-zeros are listed, if there are `fewest_listed` such."""
        sample = basis.expand(spaced(X), spaced(targets))
        listed = (sample != 0).sum(axis=0) < sparse_share * sample.shape[0]
        listed &= listed.sum() >= fewest_listed
        n_rows = X.shape[0]
        dense = _blank(n_rows, (~listed).sum())
        found = [np.empty(0, _CELL)]
        step = TILE * max(1, _EXPANDED_CELLS // (TILE * basis.size)) if isinstance(X, np.ndarray) else n_rows
        for start in range(0, n_rows, step):
            rows = basis.expand(X[start : start + step], targets[start : start + step])
            _fill_tiles(dense[start // TILE :], dense_of(rows[:, ~listed]))
            if listed.any():
                found.append(_non_zeros(rows[:, listed], start, dense.shape[1]))
        cells = np.concatenate(found)
        starts = cells["row"].searchsorted(TILE * np.arange(len(dense) + 1))
        cells["row"] %= TILE
        return cls(dense, listed.argsort(kind="stable").argsort().astype(np.uintp), cells, starts)

    def only(self, rows: np.ndarray) -> "Design":
        """A copy of some rows, given in ascending order."""
        dense = _blank(len(rows), self.dense.shape[1])
        some = Design(dense, self.order, np.empty_like(self.cells), np.zeros(len(dense) + 1, np.int64))
        _copy(self, rows, some)
        return some

    def lanes(self, coefficients: np.ndarray) -> np.ndarray:
        """Vectors of coefficients on the first columns of the basis, as a matrix of lanes."""
        n_given = coefficients.shape[-1]
        lanes = np.zeros((coefficients.size // n_given, len(self.order)))
        lanes[:, self.order[:n_given]] = coefficients.reshape(-1, n_given)
        return lanes


def _blank(n_rows: int, n_columns: int) -> np.ndarray:
    n_tiles = -(-n_rows // TILE)
    return aligned_zeros(n_tiles * n_columns, TILE).reshape(n_tiles, n_columns, TILE)


def _fill_tiles(tiles: np.ndarray, rows: np.ndarray) -> None:
    for tile, start in zip(tiles, range(0, len(rows), TILE), strict=False):
        part = rows[start : start + TILE]
        tile[:, : len(part)] = part.T


def _non_zeros(table: Matrix, first_row: int, first_column: int) -> np.ndarray:
    found = sparse.csr_array(table).sorted_indices().tocoo()
    cells = np.empty(found.nnz, _CELL)
    cells["row"] = first_row + found.row
    cells["column"] = first_column + found.col
    cells["value"] = found.data
    return cells


@inner(fastmath=FUSED)
def score(design: Design, at: int, n_rows: int, lanes: np.ndarray, scores: np.ndarray) -> None:
    """Write the products of some lanes with the rows of a tile."""
    tile = design.dense[at]
    cells = design.cells[design.starts[at] : design.starts[at + 1]]
    multiply(lanes[:, : len(tile)], tile, scores, n_rows, PLAIN, tile)
    for lane in range(len(lanes)):
        for cell in cells:
            scores[lane, cell.row] += cell.value * lanes[lane, cell.column]


@inner(fastmath=FUSED)
def add_back(design: Design, at: int, n_rows: int, errors: np.ndarray, scratch: np.ndarray, sums: np.ndarray) -> None:
    """The transpose of `score`: add to each lane of `sums` the rows of a tile, times that lane's errors."""
    tile = design.dense[at]
    cells = design.cells[design.starts[at] : design.starts[at + 1]]
    correlate(errors[: len(sums)], tile, scratch, n_rows)
    for lane in range(len(sums)):
        for j in range(len(tile)):
            sums[lane, j] += scratch[lane, j]
        for cell in cells:
            sums[lane, cell.column] += cell.value * errors[lane, cell.row]


@inner
def count_in_tile(rows: np.ndarray, at: int) -> int:
    """How many of some ascending rows, none of them before a tile, lie in it."""
    end = (at + 1) * TILE
    size = 0
    while size + 16 < len(rows) and rows[np.uintp(size + 16)] < end:  # Strides first, to spare comparisons.
        size += 16
    while size < len(rows) and rows[np.uintp(size)] < end:
        size += 1
    return size


@lean
def _copy(source: Design, rows: np.ndarray, target: Design) -> None:
    cell = size = 0
    for place, row in enumerate(rows):
        at, i = divmod(row, TILE)
        to, k = divmod(place, TILE)
        for j in range(source.dense.shape[1]):
            target.dense[to, j, k] = source.dense[at, j, i]
        cell = max(cell, source.starts[at])
        while cell < source.starts[at + 1] and source.cells[cell].row <= i:
            if source.cells[cell].row == i:
                target.cells[size] = source.cells[cell]
                target.cells[size].row = k
                size += 1
            cell += 1
        target.starts[to + 1] = size
