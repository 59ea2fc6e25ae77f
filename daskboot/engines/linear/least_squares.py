"""From Gram matrices to the coefficients that LinearRegression and Ridge would find."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from daskboot.engines.base import Rule, anything, require
from daskboot.engines.linear import cholesky
from daskboot.engines.numerics.design import SPARSE, Basis, Coding, medians, spaced
from daskboot.jit import kernel

_EPSILON = np.finfo(float).eps
_COLLINEAR = 3e-4  # the ratio of singular values under which their squares lose too many digits
_RULES: dict[str, Rule] = {
    "alpha": lambda alpha: isinstance(alpha, Real) and 0 <= float(alpha) < np.inf,
    "fit_intercept": (True, False),
    "positive": (False,),
    "solver": ("auto", "cholesky", "svd"),
    **dict.fromkeys(("copy_X", "max_iter", "n_jobs", "random_state", "tol"), anything),
}


@dataclass(frozen=True)
class LeastSquares:
    """What models that differ only in `alpha` ask for."""

    alphas: np.ndarray
    intercept: bool
    cutoff: float  # without a penalty, singular values under this share of the largest count as zero

    @classmethod
    def of(cls, models: Sequence[Any], shape: tuple[int, ...]) -> Self:
        for model in models:
            require(model, _RULES)
        first = models[0]
        # LinearRegression drops singular values under `tol` times the largest, and Ridge only rounding noise.
        cutoff = max(shape) * _EPSILON if hasattr(first, "alpha") else first.tol
        alphas = np.array([getattr(model, "alpha", 0) for model in models], float)
        return cls(alphas, bool(first.fit_intercept), float(cutoff))


class Solver:
    """Chooses the basis from some rows, and solves Gram matrices that were formed in it."""

    def __init__(self, goal: LeastSquares, X: np.ndarray, targets: np.ndarray, gappy: np.ndarray) -> None:
        self.goal = goal
        self.basis = Basis(medians(X), gappy, medians(targets) * goal.intercept)
        self.turn_back: np.ndarray | None = None
        # Ridge itself solves the normal equations, so on a wide table an SVD would buy nothing for its cost.
        if goal.alphas.min() == 0 or X.shape[1] <= 32:
            size = max(256, 4 * X.shape[1])
            rows = self.basis.expand(spaced(X, size), spaced(targets, size))[:, : self.basis.inputs]
            if turns := _untangle(rows, goal.alphas.min() * len(rows) / len(X)):
                self.basis, self.turn_back = replace(self.basis, turn=turns[0]), turns[1]

    def solve(self, grams: np.ndarray, coding: Coding) -> np.ndarray:
        """(R, models, outputs, inputs) coefficients on the basis."""
        slopes, settled = self.by_cholesky(grams, coding)
        if not settled.all():
            slopes[~settled] = self._by_svd(grams[~settled], coding.of(~settled))
        coefficients = self.basis.spread(slopes, coding, self.goal.intercept)
        if self.basis.turn is not None:
            coefficients = coefficients @ np.ascontiguousarray(self.turn_back).T
        coefficients = coefficients.reshape(len(grams), len(self.goal.alphas), -1, self.basis.inputs)
        if self.goal.intercept:  # The fit goes through the means.
            means = grams[:, None, :1] / grams[:, None, :1, :1]
            fitted = (coefficients * means[..., : self.basis.inputs]).sum(axis=-1)
            coefficients[..., 0] += means[..., 0, self.basis.inputs :] - fitted + self.basis.target_centre
        return coefficients

    def by_cholesky(self, grams: np.ndarray, coding: Coding) -> tuple[np.ndarray, np.ndarray]:
        """(R, models × outputs, 1 + p) slopes after a zero, and the replicates for which they hold."""
        basis, goal = self.basis, self.goal
        slopes = np.zeros((len(grams), len(goal.alphas), len(basis.target_centre), basis.features.stop))
        settled = np.zeros(len(grams), bool)
        if basis.turn is None:
            if len(basis.gappy) or not goal.intercept:
                grams = basis.fold(grams.copy(), coding, goal.intercept)
                basis.fold(grams.mT, coding, goal.intercept)
            scale = coding.scale * coding.kept
            _solve_each(grams, scale, goal.alphas, goal.intercept, goal.cutoff, slopes, settled)
        return slopes.reshape(len(grams), -1, basis.features.stop), settled

    def _by_svd(self, grams: np.ndarray, coding: Coding) -> np.ndarray:
        """The same from a few rows that have this Gram matrix, without squaring the condition number."""
        rows, targets = _stand_ins(grams, self.basis.inputs)
        if self.turn_back is not None:
            rows = rows @ self.turn_back
        per_unit = (coding.kept / coding.scale)[:, None]
        X = self.basis.fold(rows, coding, self.goal.intercept)[..., self.basis.features] * per_unit
        noise = 16 * _EPSILON * np.linalg.norm(X, axis=(1, 2))[:, None]
        if self.goal.intercept:
            ones = rows[..., :1] / np.sqrt(grams[:, :1, :1])
            X -= ones * (ones.mT @ X)
            targets -= ones * (ones.mT @ targets)
        left, singular, right = np.linalg.svd(X, full_matrices=False)
        real = singular > np.maximum(self.goal.cutoff * singular[:, :1], noise)
        parts, slopes = targets.mT @ left, []
        for alpha in self.goal.alphas:
            gain = singular / np.where(real | (alpha > 0), singular**2 + alpha, np.inf)
            slopes.append((parts * gain[:, None]) @ right * per_unit)
        return np.pad(np.concatenate(slopes, axis=1), ((0, 0), (0, 0), (1, 0)))


def _untangle(rows: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray] | None:
    """If dense columns are nearly collinear, a matrix that makes them orthogonal, and its inverse.

    What tells such columns apart is lost to rounding in their Gram matrix, but not if it is a column itself.
    """
    dense = np.flatnonzero(((rows != 0).mean(axis=0) >= SPARSE) & (np.ptp(rows, axis=0) > 0))
    if not 1 < len(dense) < len(rows):
        return None
    centred = rows[:, dense] - rows[:, dense].mean(axis=0)
    norms = np.sqrt((centred**2).sum(axis=0) + alpha)
    triangle = np.linalg.qr(np.vstack([centred / norms, np.diag(np.sqrt(alpha) / norms)]), mode="r")
    singular = np.linalg.svd(triangle, compute_uv=False)
    if not ((singular < _COLLINEAR * singular[0]) & (singular > 64 * _EPSILON * singular[0])).any():
        return None
    axes = np.linalg.svd(triangle).Vh
    turn, back = np.eye(rows.shape[1]), np.eye(rows.shape[1])
    turn[np.ix_(dense, dense)], back[np.ix_(dense, dense)] = (axes / norms).T, axes * norms
    middle = medians(rows @ turn[:, dense])
    turn[0, dense], back[0, dense] = -middle, middle @ (axes * norms)
    return turn, back


def _stand_ins(grams: np.ndarray, n_inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Square inputs, and targets for them, with the same least-squares solutions as the real rows."""
    inputs = grams[:, :n_inputs, :n_inputs]
    norms = np.sqrt(np.diagonal(inputs, axis1=1, axis2=2))[:, None]
    divisors = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(inputs / divisors / divisors.mT)
    roots = np.sqrt(np.where(values > cholesky.NOISE, values, 0))[..., None]
    targets = (vectors.mT / divisors) @ grams[:, :n_inputs, n_inputs:] / np.where(roots > 0, roots, np.inf)
    return roots * vectors.mT * norms, targets


@kernel
def _solve_each(
    grams: np.ndarray,
    scales: np.ndarray,
    alphas: np.ndarray,
    intercept: bool,
    cutoff: float,
    slopes: np.ndarray,
    settled: np.ndarray,
) -> None:
    """Centre and scale each Gram matrix as its model would the rows, and solve it. Scale 0 drops a column."""
    n_outputs = slopes.shape[2]
    for r in range(len(grams)):
        gram, used, per_unit, size = grams[r], np.empty(scales.shape[1], np.uint32), np.empty(len(grams[r])), 0
        for j in range(scales.shape[1]):
            if scales[r, j] > 0 and gram[j + 1, j + 1] > 0:
                used[size], per_unit[size] = j + 1, 1 / scales[r, j]
                size += 1
        matrix, sizes, sides = np.empty((size, size)), np.empty(size), np.empty((n_outputs, size))
        for a in range(size):
            j = used[a]
            mean, sizes[a] = intercept * gram[0, j] / gram[0, 0], gram[j, j] * per_unit[a] ** 2
            for b in range(np.uint64(a), np.uint64(size)):
                matrix[a, b] = (gram[j, used[b]] - mean * gram[0, used[b]]) * per_unit[a] * per_unit[b]
            for k in range(n_outputs):
                sides[k, a] = (gram[j, k - n_outputs] - mean * gram[0, k - n_outputs]) * per_unit[a]
        settled[r] = True
        for model in range(len(alphas)):
            solution = sides.copy()
            settled[r] &= cholesky.solve(matrix, sizes, alphas[model], cutoff, solution)
            for k in range(n_outputs):
                for a in range(size):
                    slopes[r, model, k, used[a]] = solution[k, a] * per_unit[a]
