"""Weighted sums of products of the shared matrix's columns, for many sets of counts at once.

Each replicate's sums are formed in an order of its own, so they are the same to the last bit in any batch.
"""

import numpy as np

from daskboot.engines.numerics.design import TILE, Design
from daskboot.engines.numerics.products import correlate
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import kernel

NARROW = 40  # dense columns up to which gathering the drawn rows for BLAS costs more than it saves
_PAIRS = 4  # of columns, whose products are held at a time


def grams(design: Design, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Z'WZ for each row of `counts`, where W holds count × weight. The weights are not negative."""
    n_dense = len(design.dense_at)
    dense = (_narrow if n_dense <= NARROW else _wide)(design.dense, counts, weights)
    if n_dense == design.size:
        return dense
    out = np.zeros((len(counts), design.size, design.size))
    _add_listed(design, counts, weights, out)
    out[:, design.dense_at[:, None], design.dense_at] = dense
    return out


def _wide(dense: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gather the distinct drawn rows, 63% of all, and let BLAS form half of their symmetric product."""
    out = np.zeros((len(counts), dense.shape[1], dense.shape[1]))
    room = np.empty((8 * TILE, dense.shape[1]))
    for start in range(0, len(dense), len(room)):
        part = slice(start, start + len(room))
        for drawn, gram in zip(counts, out, strict=True):
            rows = room[: _gather(dense[part], drawn[part], weights[part], room)]
            gram += rows.T @ rows
    return out


@kernel
def _gather(dense: np.ndarray, counts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> int:
    size = 0
    for i in range(len(dense)):
        if counts[i]:
            root = np.sqrt(counts[i] * weights[i])
            for j in range(dense.shape[1]):
                out[size, j] = root * dense[i, j]
            size += 1
    return size


def _narrow(dense: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multiply each pair of columns once for the whole batch. What is left is a product with the counts."""
    n_columns = dense.shape[1]
    left, right = np.array(np.nonzero(np.tri(n_columns, dtype=bool)), order="C")
    sums = np.zeros((len(left), len(counts)))
    _add_tiles(dense, counts, weights, left, right, aligned_zeros(n_columns + len(counts) + _PAIRS, TILE), sums)
    out = np.empty((len(counts), n_columns, n_columns))
    out[:, left, right] = out[:, right, left] = sums.T
    return out


@kernel
def _add_tiles(
    dense: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
) -> None:
    columns, masses, products = room[: dense.shape[1]], room[dense.shape[1] : -_PAIRS], room[-_PAIRS:]
    part = np.empty((_PAIRS, len(counts)))
    for start in range(0, len(dense), TILE):
        size = _lay_out(dense, counts, weights, start, columns, masses)
        for first in range(0, len(left), _PAIRS):
            n_pairs = min(_PAIRS, len(left) - first)
            for pair in range(n_pairs):
                one, other, product = columns[left[first + pair]], columns[right[first + pair]], products[pair]
                for i in range(size):
                    product[i] = one[i] * other[i]
            correlate(products, masses, part, size)
            for pair in range(n_pairs):
                for r in range(len(counts)):
                    sums[first + pair, r] += part[pair, r]


@kernel
def _lay_out(
    dense: np.ndarray, counts: np.ndarray, weights: np.ndarray, start: int, columns: np.ndarray, masses: np.ndarray
) -> int:
    """Copy a tile's columns, and each replicate's count × weight, to a row each. Gives the tile's size."""
    rows, each = dense[start : start + TILE], weights[start:]
    for j in range(rows.shape[1]):
        for i in range(len(rows)):
            columns[j, i] = rows[i, j]
    for r in range(len(counts)):
        drawn = counts[r, start:]
        for i in range(len(rows)):
            masses[r, i] = drawn[i] * each[i]
    return len(rows)


@kernel(fastmath={"contract"})
def _add_listed(design: Design, counts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """The products that involve a mostly zero column: a drawn row adds only those of its non-zeros."""
    dense, starts, at, values = design.dense, design.starts, design.at, design.values
    for r in range(len(counts)):
        gram, mixed = out[r], np.zeros((design.size, dense.shape[1]))
        for i in range(len(dense)):
            if counts[r, i]:
                for cell in range(starts[i], starts[i + 1]):
                    j, mass = at[cell], counts[r, i] * weights[i] * values[cell]
                    for other in range(cell, starts[i + 1]):
                        gram[j, at[other]] += mass * values[other]
                    for k in range(dense.shape[1]):
                        mixed[j, k] += mass * dense[i, k]
        for j in range(design.size):
            for k in range(j):
                gram[j, k] = gram[k, j]
        for j in range(design.size):
            for k, column in enumerate(design.dense_at):
                gram[j, column] += mixed[j, k]
                gram[column, j] += mixed[j, k]
