"""The shared matrix, cut into tiles of rows, and its products with "lanes": vectors of coefficients.

A lane's sums are formed in the same order whichever lanes are beside it.
"""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.design import Basis, spaced
from daskboot.engines.numerics.products import PLAIN, correlate, multiply
from daskboot.engines.numerics.simd import STRIP, aligned_zeros
from daskboot.jit import inner, kernel

TILE = 400 // STRIP * STRIP  # rows that stay in the cache while the replicates take turns on them
_SPARSE = 0.04  # the share of non-zeros under which a column is cheaper as a list of them
_CELL = np.dtype([("row", "u4"), ("column", "u4"), ("value", "f8")], align=True)


class Tiles(NamedTuple):
    dense: np.ndarray  # (tiles, d, TILE)
    order: np.ndarray  # (columns,) the place in a lane of each column of the basis: the d dense ones come first
    cells: np.ndarray  # the other columns' non-zeros, by their row in the tile and their place in a lane
    starts: np.ndarray  # (tiles + 1,) where each tile's cells begin

    @classmethod
    def of(cls, basis: Basis, X: np.ndarray) -> Self:
        listed = (_expanded(basis, spaced(X)) != 0).mean(axis=0) < _SPARSE
        dense, cells = _blank(len(X), (~listed).sum()), []
        for at, tile in enumerate(dense):
            rows = _expanded(basis, X[at * TILE : (at + 1) * TILE])
            tile[:, : len(rows)] = rows.T[~listed]
            cells.append(_non_zeros(rows[:, listed], len(tile)))
        order = listed.argsort(kind="stable").argsort().astype(np.uintp)
        return cls(dense, order, np.concatenate(cells), np.cumsum([0, *map(len, cells)]))

    def only(self, rows: np.ndarray) -> "Tiles":
        """A copy of some rows, given in ascending order."""
        dense = _blank(len(rows), self.dense.shape[1])
        some = Tiles(dense, self.order, np.empty_like(self.cells), np.zeros(len(dense) + 1, np.int64))
        _copy(self, rows, some)
        return some


def _blank(n_rows: int, n_columns: int) -> np.ndarray:
    n_tiles = -(-n_rows // TILE)
    return aligned_zeros(n_tiles * n_columns, TILE).reshape(n_tiles, n_columns, TILE)


def _expanded(basis: Basis, X: np.ndarray) -> np.ndarray:
    return basis.expand(X, X[:, :0])


def _non_zeros(table: np.ndarray, first_column: int) -> np.ndarray:
    rows, columns = np.nonzero(table)
    cells = np.empty(len(rows), _CELL)
    cells["row"], cells["column"], cells["value"] = rows, first_column + columns, table[rows, columns]
    return cells


@inner(fastmath={"contract"})
def score(tiles: Tiles, at: int, n_rows: int, lanes: np.ndarray, scores: np.ndarray) -> None:
    """Write the products of some lanes with the rows of a tile."""
    tile, cells = tiles.dense[at], tiles.cells[tiles.starts[at] : tiles.starts[at + 1]]
    multiply(lanes[:, : len(tile)], tile, scores, n_rows, PLAIN, tile)
    for lane in range(len(lanes)):
        for cell in cells:
            scores[lane, cell.row] += cell.value * lanes[lane, cell.column]


@inner(fastmath={"contract"})
def add_back(tiles: Tiles, at: int, n_rows: int, errors: np.ndarray, room: np.ndarray, sums: np.ndarray) -> None:
    """The transpose of `score`: add to each lane of `sums` the rows of a tile, times that lane's errors."""
    tile, cells = tiles.dense[at], tiles.cells[tiles.starts[at] : tiles.starts[at + 1]]
    correlate(errors[: len(sums)], tile, room, n_rows)
    for lane in range(len(sums)):
        for j in range(len(tile)):
            sums[lane, j] += room[lane, j]
        for cell in cells:
            sums[lane, cell.column] += cell.value * errors[lane, cell.row]


@kernel
def _copy(source: Tiles, rows: np.ndarray, target: Tiles) -> None:
    cell = size = 0
    for place, row in enumerate(rows):
        (at, i), (to, k) = divmod(row, TILE), divmod(place, TILE)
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
