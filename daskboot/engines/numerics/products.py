"""Products of small matrices, with their sums held in vector registers.

At this size BLAS spends half its time packing operands, and numba on its own keeps sums in memory. Both products
take four rows at a time, so that each number loaded is used four times.
"""

from typing import Any

import numpy as np

from daskboot.engines.numerics.simd import STRIP, add_multiple, load, never_inline, store, strip_of, where_less
from daskboot.jit import SUMS, inlined, inner

PLAIN, RECTIFIED, GATED = range(3)  # ways to finish a product


@inner
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, width: int, finish: int, gate: np.ndarray) -> None:
    """Write `a @ b` to the strips that hold the first `width` columns of `out`.

    It is set to zero where it is negative if RECTIFIED, and where `gate` is not positive if GATED.
    """
    for column in range(0, width, STRIP):
        for first in range(0, len(a), 4):
            r0, r1, r2, r3 = _four(first, len(a))
            s0 = s1 = s2 = s3 = strip_of(0.0)
            for k in range(a.shape[1]):
                strip = load(b, k * b.shape[1] + column)
                s0 = add_multiple(s0, a[r0, k], strip)
                s1 = add_multiple(s1, a[r1, k], strip)
                s2 = add_multiple(s2, a[r2, k], strip)
                s3 = add_multiple(s3, a[r3, k], strip)
            _finish(s0, out, r0, column, finish, gate)
            _finish(s1, out, r1, column, finish, gate)
            _finish(s2, out, r2, column, finish, gate)
            _finish(s3, out, r3, column, finish, gate)


@inlined
def _finish(sums: Any, out: np.ndarray, row: np.uintp, column: int, finish: int, gate: np.ndarray) -> None:
    zeros = strip_of(0.0)
    at = np.intp(row) * out.shape[1] + column
    if finish == RECTIFIED:
        sums = where_less(sums, zeros, zeros, sums)
    elif finish == GATED:
        sums = where_less(zeros, load(gate, at), sums, zeros)
    store(out, at, sums)


@inner(fastmath=SUMS)
def correlate(a: np.ndarray, b: np.ndarray, out: np.ndarray, width: int) -> None:
    """Write `a[:, :width] @ b[:, :width].T` to `out`, sixteen sums at a time."""
    for i in range(0, len(a), 4):
        rows = _four(i, len(a))
        for j in range(0, len(b), 4):
            c0, c1, c2, c3 = _four(j, len(b))
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for k in range(width):
                down = b[c0, k], b[c1, k], b[c2, k], b[c3, k]
                s0 = _add_four(s0, a[rows[0], k], down)
                s1 = _add_four(s1, a[rows[1], k], down)
                s2 = _add_four(s2, a[rows[2], k], down)
                s3 = _add_four(s3, a[rows[3], k], down)
            for row, sums in zip(rows, (s0, s1, s2, s3)):  # noqa: B905 (numba's zip has no `strict`)
                out[row, c0], out[row, c1], out[row, c2], out[row, c3] = sums


@inlined
def _four(first: int, size: int) -> tuple[np.uintp, ...]:
    """Four indices from the first. Past the end the last is repeated, which only writes a result again."""
    last = size - 1
    return (
        np.uintp(first),
        np.uintp(min(first + 1, last)),
        np.uintp(min(first + 2, last)),
        np.uintp(min(first + 3, last)),
    )


@inlined(fastmath=SUMS)
def _add_four(sums: tuple[float, ...], x: float, by: tuple[float, ...]) -> tuple[float, ...]:
    return sums[0] + x * by[0], sums[1] + x * by[1], sums[2] + x * by[2], sums[3] + x * by[3]


@inner(fastmath=SUMS)
def dot(one: np.ndarray, other: np.ndarray) -> float:
    """The product of two vectors, over the length of the first."""
    never_inline()
    total = 0.0
    for j in range(len(one)):
        total += one[j] * other[j]
    return total


@inner(fastmath=SUMS)
def add_to(vector: np.ndarray, times: float, other: np.ndarray) -> None:
    """`vector += times * other`, over the length of the first."""
    never_inline()
    for j in range(len(vector)):
        vector[j] += times * other[j]


@inner
def rescale(vector: np.ndarray, times: float) -> None:
    never_inline()
    for j in range(len(vector)):
        vector[j] *= times
