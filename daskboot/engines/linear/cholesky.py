"""Solving normal equations that may be singular, and knowing when the answer cannot be trusted."""

import numpy as np

from daskboot.engines.linear.solver import Solutions
from daskboot.engines.numerics.products import add_to, dot, rescale
from daskboot.jit import SUMS, inner, lean

NOISE = 1e-13  # the share of a sum of squares that rounding may account for
_DEPENDENT = 1e-7  # a column with less than this share left, after those before it, depends on them
_SWAMPED = 1e-11  # a penalty that leaves less than this share is being lost in rounding
_CANCELLING = 1e6  # the squared size of the terms in a dependence, relative to their sum, that is too large


def solve_each(matrices: np.ndarray, sizes: np.ndarray, alphas: np.ndarray, cutoff: float, fits: Solutions) -> None:
    """Replace each right side b in `fits` by the shortest x that best solves (matrix + alpha I) x = b.

    Rounding in a matrix is judged against its `sizes`: its diagonal before centring. A replicate is left unsettled
    where it takes an SVD: if columns are nearly but not exactly dependent, or if a singular value of the data may be
    under `cutoff` times the largest.
    """
    size = matrices.shape[1]
    factor = np.empty((size, size))
    pivots = np.empty(size)
    for model, alpha in enumerate(alphas):
        if alpha > 0:
            _solve_penalised(matrices, sizes, alpha, model, fits, factor, pivots)
        else:
            _solve_unpenalised(matrices, sizes, cutoff, model, fits, factor, pivots, np.empty_like(factor))


@lean
def _solve_penalised(
    matrices: np.ndarray,
    sizes: np.ndarray,
    alpha: float,
    model: int,
    fits: Solutions,
    factor: np.ndarray,
    pivots: np.ndarray,
) -> None:
    for r in range(len(matrices)):
        if _factorise(matrices[r], sizes[r], alpha, factor, pivots):
            fits.settled[r] = False
            continue
        for output in range(fits.coefficients.shape[2]):
            _substitute(factor, fits.coefficients[r, model, output])


@lean
def _solve_unpenalised(
    matrices: np.ndarray,
    sizes: np.ndarray,
    cutoff: float,
    model: int,
    fits: Solutions,
    factor: np.ndarray,
    pivots: np.ndarray,
    spare: np.ndarray,
) -> None:
    for r in range(len(matrices)):
        null = spare[: _factorise(matrices[r], sizes[r], 0.0, factor, pivots)]
        if not (_find_null(factor, sizes[r], pivots, null) and _clears(matrices[r], factor, cutoff, pivots)):
            fits.settled[r] = False
            continue
        for output in range(fits.coefficients.shape[2]):
            side = fits.coefficients[r, model, output]
            _project_off(null, side)
            _substitute(factor, side)
            _project_off(null, side)


@inner(fastmath=SUMS)
def _factorise(matrix: np.ndarray, sizes: np.ndarray, alpha: float, factor: np.ndarray, pivots: np.ndarray) -> int:
    """Write Cholesky's upper factor. Dependent columns get a row of zeros, and are counted."""
    n_null = 0
    for j in range(len(matrix)):
        row = factor[j, j:]
        given = matrix[j, j:]
        for i in range(len(row)):
            row[i] = given[i]
        row[0] += alpha
        for k in range(0, j - 3, 4):  # Four rows at a time, since storing is what takes the time.
            a = factor[k, j:]
            b = factor[k + 1, j:]
            c = factor[k + 2, j:]
            d = factor[k + 3, j:]
            leads = a[0], b[0], c[0], d[0]
            for i in range(len(row)):
                row[i] -= leads[0] * a[i] + leads[1] * b[i] + leads[2] * c[i] + leads[3] * d[i]
        for k in range(j - j % 4, j):
            add_to(row, -factor[k, j], factor[k, j:])
        pivots[j] = row[0]
        independent = row[0] > (_SWAMPED if alpha > 0 else _DEPENDENT) * sizes[j]
        n_null += not independent
        rescale(row, 1 / np.sqrt(row[0]) if independent else 0.0)
    return n_null


@inner
def _find_null(factor: np.ndarray, sizes: np.ndarray, pivots: np.ndarray, null: np.ndarray) -> bool:
    """Fill `null` with an orthonormal basis of the dependences. False unless each of them is exact."""
    found = 0
    for j in range(len(factor)):
        if factor[j, j] == 0:
            vector = null[found]
            for k in range(len(vector)):
                vector[k] = -factor[k, j] if k < j else 0.0
            _back_substitute(factor, vector[:j])
            vector[j] = 1
            size = 0.0
            for k in range(j + 1):
                size += vector[k] ** 2 * sizes[k]
            # Large terms that cancel mean that the columns before this one are themselves nearly dependent.
            cancels = size > _CANCELLING * sizes[j] and dot(vector, vector) > _CANCELLING
            if cancels or not abs(pivots[j]) <= NOISE * size:
                return False
            _project_off(null[:found], vector)
            rescale(vector, 1 / np.sqrt(dot(vector, vector)))
            found += 1
    return True


@inner
def _clears(matrix: np.ndarray, factor: np.ndarray, cutoff: float, vector: np.ndarray) -> bool:
    """Whether the least eigenvalue, by inverse iteration, is well over cutoff² times the trace. Overwrites `vector`."""
    trace = growth = 0.0
    for j in range(len(matrix)):
        vector[j] = np.sin(1.0 + j * j)
        trace += matrix[j, j]
    for _ in range(3):
        _substitute(factor, vector)
        growth = np.sqrt(dot(vector, vector))
        if growth == 0:
            break
        rescale(vector, 1 / growth)
    return 10 * cutoff**2 * trace * growth < 1


@inner
def _substitute(factor: np.ndarray, vector: np.ndarray) -> None:
    for j in range(len(vector)):
        vector[j] = vector[j] / factor[j, j] if factor[j, j] else 0.0
        add_to(vector[j + 1 :], -vector[j], factor[j, j + 1 :])
    _back_substitute(factor, vector)


@inner
def _back_substitute(factor: np.ndarray, vector: np.ndarray) -> None:
    for j in range(len(vector) - 1, -1, -1):
        rest = vector[j] - dot(vector[j + 1 :], factor[j, j + 1 :])
        vector[j] = rest / factor[j, j] if factor[j, j] else 0.0


@inner
def _project_off(basis: np.ndarray, vector: np.ndarray) -> None:
    for k in range(len(basis)):
        add_to(vector, -dot(vector, basis[k]), basis[k])
