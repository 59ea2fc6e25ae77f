"""Weighted sums of products of the shared matrix's columns, for many sets of counts at once.

Each replicate's sums are formed in an order of its own, so they are the same to the last bit in any batch.
"""

import numpy as np

from daskboot.engines.numerics.basis import Basis
from daskboot.engines.numerics.design import TILE, Design
from daskboot.engines.numerics.products import correlate
from daskboot.engines.numerics.recoding import Matrix
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import FUSED, lean

NARROW = 28  # dense columns up to which gathering the drawn rows for BLAS costs more than it saves
SPARSE = 0.12  # the share of non-zeros under which a column's products are cheaper from a list of them
_FEWEST_LISTED = 8  # Fewer cost less as dense columns than a second pass over the rows would.
_PAIRS = 4  # of columns, whose products are held at a time
_GATHERED_TILES = 5  # whose drawn rows go to BLAS in one call


def design_for_grams(basis: Basis, X: Matrix, targets: np.ndarray) -> Design:
    return Design.of(basis, X, targets, SPARSE, _FEWEST_LISTED)


def grams(design: Design, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Z'WZ for each row of `counts`, where W holds count × weight. The weights are not negative."""
    n_dense = design.dense.shape[1]
    size = len(design.order)
    dense = (_narrow if n_dense <= NARROW else _wide)(design.dense, counts, weights)
    if n_dense == size:
        return dense
    out = np.empty((len(counts), size, size))
    for drawn, corner, gram in zip(counts, dense, out, strict=True):
        lower = np.zeros((size, size))
        lower[:n_dense, :n_dense] = corner
        _add_listed(design, drawn, weights, lower, gram)
    return out


def _wide(tiles: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gather the distinct drawn rows, 63% of all, and let BLAS form half of their symmetric product."""
    n_columns = tiles.shape[1]
    out = np.zeros((len(counts), n_columns, n_columns))
    gathered = np.empty((n_columns, _GATHERED_TILES * TILE))
    places = np.empty(TILE + 1, np.uint32)
    roots = np.empty(TILE)
    for first in range(0, len(tiles), _GATHERED_TILES):
        part = slice(first * TILE, (first + _GATHERED_TILES) * TILE)
        for drawn, gram in zip(counts, out, strict=True):
            size = _gather(tiles[first : first + _GATHERED_TILES], drawn[part], weights[part], places, roots, gathered)
            gram += gathered[:, :size] @ gathered[:, :size].T
    return out


@lean
def _gather(
    tiles: np.ndarray, counts: np.ndarray, weights: np.ndarray, places: np.ndarray, roots: np.ndarray, out: np.ndarray
) -> int:
    """Copy the drawn rows, times the root of count × weight, to the columns of `out`. Gives their number."""
    size = 0
    for at in range(len(tiles)):
        drawn = counts[at * TILE : (at + 1) * TILE]
        n_drawn = 0
        for i in range(len(drawn)):
            places[np.uintp(n_drawn)] = i  # Written either way: a branch here would be unpredictable.
            n_drawn += drawn[i] > 0
        for k in range(n_drawn):
            roots[k] = np.sqrt(drawn[places[k]] * weights[at * TILE + places[k]])
        for j in range(len(out)):
            column = out[j, size:]
            for k in range(n_drawn):
                column[k] = roots[k] * tiles[at, j, places[k]]
        size += n_drawn
    return size


def _narrow(tiles: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multiply each pair of columns once for the whole batch. What is left is a product with the counts."""
    n_columns = tiles.shape[1]
    left, right = np.array(np.nonzero(np.tri(n_columns, dtype=bool)), order="C")
    sums = np.zeros((len(left), len(counts)))
    scratch = aligned_zeros(_PAIRS + len(counts), TILE)
    _add_pairs(tiles, counts, weights, left, right, scratch, np.empty((_PAIRS, len(counts))), sums)
    out = np.empty((len(counts), n_columns, n_columns))
    out[:, left, right] = out[:, right, left] = sums.T
    return out


@lean
def _add_pairs(
    tiles: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    scratch: np.ndarray,
    part: np.ndarray,
    sums: np.ndarray,
) -> None:
    products = scratch[:_PAIRS]
    masses = scratch[_PAIRS:]
    for at in range(len(tiles)):
        each = weights[at * TILE : (at + 1) * TILE]
        for r in range(len(counts)):
            drawn = counts[r, at * TILE :]
            for i in range(len(each)):
                masses[r, i] = drawn[i] * each[i]
        for first in range(0, len(left), _PAIRS):
            n_pairs = min(_PAIRS, len(left) - first)
            for pair in range(n_pairs):
                one = tiles[at, left[first + pair]]
                other = tiles[at, right[first + pair]]
                for i in range(len(each)):
                    products[pair, i] = one[i] * other[i]
            correlate(products, masses, part, len(each))
            for pair in range(n_pairs):
                for r in range(len(counts)):
                    sums[first + pair, r] += part[pair, r]


@lean(fastmath=FUSED)
def _add_listed(design: Design, counts: np.ndarray, weights: np.ndarray, lower: np.ndarray, out: np.ndarray) -> None:
    """Add the products that involve a listed column to a lower triangle in the lanes' order, then write all of it."""
    for at in range(len(design.dense)):
        tile = design.dense[at]
        cells = design.cells[design.starts[at] : design.starts[at + 1]]
        first = 0  # the first cell of the current row
        for place, cell in enumerate(cells):
            row = cell.row
            if row != cells[first].row:
                first = place
            if counts[at * TILE + row]:
                sums = lower[cell.column]
                mass = counts[at * TILE + row] * weights[at * TILE + row] * cell.value
                for other in cells[first : place + 1]:
                    sums[other.column] += mass * other.value
                for j in range(len(tile)):
                    sums[j] += mass * tile[j, row]
    for a, one in enumerate(design.order):
        for b, other in enumerate(design.order):
            out[a, b] = lower[max(one, other), min(one, other)]
