"""Weighted sums of products of the shared matrix's columns, for many sets of counts at once.

Each replicate's sums are formed in an order of its own, so they are the same to the last bit in any batch.
"""

import numpy as np

from daskboot.engines.design import TILE, Design
from daskboot.jit import kernel

_NARROW = 40  # dense columns up to which gathering the drawn rows for BLAS costs more than it saves
_SUMS = {"reassoc", "contract"}


def grams(design: Design, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Z'WZ for each row of `counts`, where W holds count × weight. The weights are not negative."""
    n_dense = len(design.dense_at)
    dense = (_narrow if n_dense <= _NARROW else _wide)(design.dense, counts, weights)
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
    n_columns = dense.shape[1]
    padded = -(-n_columns // 4) * 4
    out = np.zeros((len(counts), padded, padded))
    _add_tiles(dense, counts, weights, np.zeros((padded, 2 * TILE)), np.empty(2 * TILE), out)
    upper = np.triu(out[:, :n_columns, :n_columns])
    return upper + np.triu(upper, 1).mT


@kernel
def _add_tiles(
    dense: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    tile: np.ndarray,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    """Lay a tile out by column once, then sum it for each replicate in blocks that fit the registers."""
    for start in range(0, len(dense), len(room)):
        part = slice(start, start + len(room))
        rows, each = dense[part], weights[part]
        mass = room[: len(rows)]
        for i in range(len(rows)):
            for j in range(rows.shape[1]):
                tile[j, i] = rows[i, j]
        for r in range(len(counts)):
            drawn = counts[r, part]
            for i in range(len(rows)):
                mass[i] = drawn[i] * each[i]
            for j in range(0, len(tile), 2):
                for k in range(j - j % 4, len(tile), 4):
                    _add_block(tile, mass, j, k, out[r])


@kernel(fastmath=_SUMS)
def _add_block(tile: np.ndarray, mass: np.ndarray, j: int, k: int, gram: np.ndarray) -> None:
    """Columns j and j + 1 against the four from k."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
    for i in range(len(mass)):
        a, b = mass[i] * tile[j, i], mass[i] * tile[j + 1, i]
        z0, z1, z2, z3 = tile[k, i], tile[k + 1, i], tile[k + 2, i], tile[k + 3, i]
        a0, a1, a2, a3 = a0 + a * z0, a1 + a * z1, a2 + a * z2, a3 + a * z3
        b0, b1, b2, b3 = b0 + b * z0, b1 + b * z1, b2 + b * z2, b3 + b * z3
    for step, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
        gram[j, k + step] += a
        gram[j + 1, k + step] += b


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
