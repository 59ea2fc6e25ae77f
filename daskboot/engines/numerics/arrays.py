"""What the linear and logistic engines both need from a problem."""

import numpy as np

from daskboot.errors import Unsupported
from daskboot.problem import Problem

_HUGE = 1e100  # Sums of squares of anything smaller stay finite.


def features(problem: Problem, recoded: bool) -> tuple[np.ndarray, np.ndarray]:
    """The matrix, and which of its columns have gaps."""
    X = problem.matrix if recoded else problem.finite_matrix
    if max(np.fmax.reduce(X, axis=None, initial=0), -np.fmin.reduce(X, axis=None, initial=0)) > _HUGE:
        raise Unsupported("The features have infinite values, or some too large to square.")
    return X, np.flatnonzero(np.isnan(X).any(axis=0) if recoded else [])


def targets_of(problem: Problem) -> np.ndarray:
    return np.asarray(problem.y, float).reshape(len(problem.y), problem.width)


def row_weights(problem: Problem) -> np.ndarray:
    return np.ones(len(problem.y)) if problem.weights is None else np.array(problem.weights, float)


def lanes_for(n_rows: int, most: int = 16) -> int:
    """Replicates enough to share the cost of reading the rows, while their counts stay within 128 MB."""
    return int(np.clip(2**25 // n_rows, 1, most))
