"""The matrix that all replicates of a linear model share, and its products with "lanes": vectors of coefficients.

The rows are cut into tiles. Columns that are mostly zero, such as dummies, are kept as a list of their non-zeros.
A lane's sums are formed in the same order whichever lanes are beside it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from daskboot.engines.numerics.basis import Basis, row_numbers, spaced
from daskboot.engines.numerics.products import PLAIN, correlate, multiply
from daskboot.engines.numerics.recoding import Matrix
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import FUSED, inner, lean
from daskboot.stats.batch import Batch

TILE = 400  # rows that stay in the cache while the replicates take turns on them: a whole number of strips
GROUP = 4  # replicates that take a tile together, since the products work on four lanes at a time
_EXPANDED_CELLS = 2**16  # held at a time on their way into the tiles
_CELL = np.dtype([("row", "u4"), ("column", "u4"), ("value", "f8")], align=True)


class Design(NamedTuple):
    dense: np.ndarray  # (tiles, d, TILE)
    order: np.ndarray  # (columns,) the place in a lane of each column of the basis: the d dense ones come first
    cells: np.ndarray  # the other columns' non-zeros, by their row in the tile and then their place in a lane
    starts: np.ndarray  # (tiles + 1,) where each tile's cells begin

    @classmethod
    def of(cls, basis: Basis, X: Matrix, targets: np.ndarray, sparse_share: float, fewest_listed: int = 1) -> Self:
        """Columns with less than `sparse_share` of non-zeros are listed, if there are `fewest_listed` such."""
        blocks: Iterable[Matrix] = _expanded_blocks(basis, X, targets)
        if isinstance(X, np.ndarray):
            shares = (basis.expand(spaced(X), spaced(targets)) != 0).mean(axis=0)
        else:
            blocks = sparse_blocks = list(map(sparse.csr_array, blocks))
            shares = sum(np.bincount(block.indices, minlength=basis.size) for block in sparse_blocks) / X.shape[0]
        listed = shares < sparse_share
        listed &= listed.sum() >= fewest_listed
        order = listed.argsort(kind="stable").argsort(kind="stable")
        dense = _blank(X.shape[0], (~listed).sum())
        found = []
        first_row = 0
        for block in blocks:
            tiles = dense[first_row // TILE :]
            if isinstance(block, np.ndarray):
                cells = _place_dense(block, listed, tiles)
            else:
                cells = _place_sparse(block, order, tiles)
            cells["row"] += first_row
            found.append(cells)
            first_row += block.shape[0]
        cells = np.concatenate(found)
        starts = cells["row"].searchsorted(TILE * np.arange(len(dense) + 1))
        cells["row"] %= TILE
        return cls(dense, order.astype(np.uintp), cells, starts)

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

    def predict(self, coefficients: np.ndarray, batch: Batch) -> np.ndarray:
        """(models, rows, outputs) products with `batch.rows`, of (R, models, outputs, inputs) coefficients."""
        _, n_models, n_outputs, _ = coefficients.shape
        out = np.empty((n_models, len(batch.rows), n_outputs))
        scores = aligned_zeros(GROUP * n_models * n_outputs, TILE)
        _predict(self, self.lanes(coefficients), batch.rows, batch.bounds[:-1].copy(), batch.bounds[1:], scores, out)
        return out

    def scores(self, coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(lanes, rows) the products of (lanes, inputs) coefficients with some rows, given in ascending order."""
        out = np.empty((len(coefficients), len(rows), 1))
        scores = aligned_zeros(GROUP * len(coefficients), TILE)
        ends = np.array([len(rows)])
        _predict(self, self.lanes(coefficients), rows.astype(np.uint32), np.zeros_like(ends), ends, scores, out)
        return out[..., 0]

    def sums(self, factors: np.ndarray) -> np.ndarray:
        """The transpose of `scores`: for each lane of (lanes, all rows) factors, the sum of the rows times those."""
        sums = np.zeros((len(factors), len(self.order)))
        _sum_up(self, factors, np.empty((len(factors), TILE)), np.empty_like(sums), sums)
        return sums[:, self.order]


def _blank(n_rows: int, n_columns: int) -> np.ndarray:
    n_tiles = -(-n_rows // TILE)
    return aligned_zeros(n_tiles * n_columns, TILE).reshape(n_tiles, n_columns, TILE)


def _expanded_blocks(basis: Basis, X: Matrix, targets: np.ndarray) -> Iterator[Matrix]:
    """The rows in the basis, some whole tiles at a time."""
    n_rows = X.shape[0]
    per_row = basis.size if isinstance(X, np.ndarray) else 1 + X.nnz // n_rows
    step = TILE * max(1, _EXPANDED_CELLS // (TILE * per_row))
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        yield basis.expand(X if step >= n_rows else X[rows], targets[rows])


def _place_dense(block: np.ndarray, listed: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Fill the first tiles from a dense block of rows, and give the cells of its listed columns."""
    rare = block[:, listed]
    common = block[:, ~listed] if listed.any() else block
    for tile, start in zip(tiles, range(0, len(block), TILE), strict=False):
        part = common[start : start + TILE]
        tile[:, : len(part)] = part.T
    rows, columns = np.nonzero(rare)
    return _cells(rows, tiles.shape[1] + columns, rare[rows, columns])


def _place_sparse(block: sparse.csr_array, order: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """The same from a sparse block."""
    rows = row_numbers(block)
    places = order[block.indices]
    is_listed = places >= tiles.shape[1]
    dense = np.flatnonzero(~is_listed)
    tile, within = np.divmod(rows[dense], TILE)
    tiles[tile, places[dense], within] = block.data[dense]
    listed = np.flatnonzero(is_listed)
    return _cells(rows[listed], places[listed], block.data[listed])


def _cells(rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    cells = np.empty(len(values), _CELL)
    cells["row"] = rows
    cells["column"] = columns
    cells["value"] = values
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


@lean
def _predict(
    design: Design,
    lanes: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    """Score a tile of rows for a few replicates in one product, then let each pick its own. The starts are used up."""
    n_models, _, n_outputs = out.shape
    width = n_models * n_outputs
    for at in range(len(design.dense)):
        for r in range(len(starts)):
            if r % GROUP == 0:
                score(design, at, np.intp(TILE), lanes[r * width : (r + GROUP) * width], scores)
            wanted = rows[starts[r] : ends[r]]
            size = _count_in_tile(wanted, at)
            for lane in range(width):
                own = scores[r % GROUP * width + lane]
                places = out[lane // n_outputs, starts[r] :, lane % n_outputs]
                for i in range(size):
                    places[i] = own[np.uintp(wanted[i] - at * TILE)]
            starts[r] += size


@lean
def _sum_up(design: Design, factors: np.ndarray, of_tile: np.ndarray, scratch: np.ndarray, sums: np.ndarray) -> None:
    for at in range(len(design.dense)):
        n_rows = min(TILE, factors.shape[1] - at * TILE)
        for lane in range(len(factors)):
            for i in range(n_rows):
                of_tile[lane, i] = factors[lane, at * TILE + i]
        add_back(design, at, n_rows, of_tile, scratch, sums)


@inner
def _count_in_tile(rows: np.ndarray, at: int) -> int:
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
