"""What several engines need from a problem."""

from typing import Any

import numpy as np
from scipy import sparse

from daskboot.engines.numerics.recoding import Matrix
from daskboot.errors import Unsupported
from daskboot.problem import Problem

_HUGE = 1e100  # Sums of squares of anything smaller stay finite.
_COUNT_CELLS = 2**25  # 128 MB of counts
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, with well mixed bits

# Beyond these limits a model is better off with the sparse matrix that it was meant to get.
_MOST_DENSIFIED = 1_000  # columns
_CELLS_PER_VALUE = 30  # of the dense matrix, for each value that is stored
_FEW_COLUMNS = 300  # A matrix with no more than these,
_FEW_CELLS = 2**20  # and no more than these, may be as sparse as it likes.


def features(problem: Problem, recoded: bool = False) -> tuple[Matrix, np.ndarray]:
    """The matrix, dense or sparse, and which of its columns have missing values for a recoding to fill."""
    X: Matrix
    if problem.is_sparse:
        X = sparse.csr_array(problem.X, dtype=float)
        values = X.data
    else:
        X = values = problem.matrix
    if max(np.fmax.reduce(values, axis=None, initial=0), -np.fmin.reduce(values, axis=None, initial=0)) > _HUGE:
        raise Unsupported("The features have infinite values, or some too large to square.")
    incomplete = incomplete_columns(X)
    if len(incomplete) and not recoded:
        raise Unsupported("The features have missing values.")
    return X, incomplete


def incomplete_columns(X: Matrix) -> np.ndarray:
    """The columns that have missing values."""
    if isinstance(X, np.ndarray):
        missing = np.isnan(X)
        if not missing.any():  # This is many times quicker than a look at each column.
            return np.empty(0, np.intp)
        return np.flatnonzero(missing.any(axis=0))
    return np.unique(X.indices[np.isnan(X.data)]).astype(np.intp)


def require_narrow(X: Any) -> None:
    """Raise `Unsupported` for a sparse matrix that is too costly to make dense."""
    n_rows, n_columns = X.shape
    is_small = n_columns <= _FEW_COLUMNS and n_rows * n_columns <= _FEW_CELLS
    if not is_small and (n_columns > _MOST_DENSIFIED or n_rows * n_columns > _CELLS_PER_VALUE * X.size):
        raise Unsupported("The model gets a wide sparse matrix.")


def densified(X: Any, zeros_are_values: bool = True) -> np.ndarray:
    """A sparse matrix for an engine that takes only dense ones. To XGBoost, what the matrix leaves out is missing."""
    if zeros_are_values:
        return X.toarray().astype(np.float64, copy=False)
    stored = sparse.coo_array(X)
    dense = np.full(X.shape, np.nan)
    dense[stored.row, stored.col] = stored.data
    return dense


def row_hashes(words: np.ndarray) -> np.ndarray:
    """A number for each row of a uint32 matrix, which equal rows share."""
    return words @ np.full(words.shape[1], _HASH_FACTOR).cumprod()


def precision_of(X: Any) -> type[np.floating]:
    """The floats in which scikit-learn's models work on a table of numbers."""
    dtype = X.dtype if sparse.issparse(X) else np.asarray(X[:1]).dtype
    return np.float32 if dtype == np.float32 else np.float64


def targets_of(problem: Problem) -> np.ndarray:
    return np.asarray(problem.y, float).reshape(len(problem.y), problem.width)


def row_weights(problem: Problem) -> np.ndarray:
    return np.ones(len(problem.y)) if problem.weights is None else np.array(problem.weights, float)


def lanes_for(n_rows: int, most: int = 16) -> int:
    """Replicates enough to share the cost of reading the rows, while their counts stay small."""
    return int(np.clip(_COUNT_CELLS // n_rows, 1, most))
