"""Ridge on a table of many columns and many more rows, without any resample's Gram matrix.

That matrix is then close to the whole table's. So conjugate gradients, preconditioned by the whole table's
and started from its fit, need about a dozen steps. A step costs rows × columns where a Gram matrix costs
rows × columns², and all replicates of a batch take it in the same two matrix products.
"""

from typing import Self

import numpy as np

from daskboot.engines.linear.gram import NARROW, grams
from daskboot.engines.linear.least_squares import Solver
from daskboot.engines.numerics.design import Coding, Design
from daskboot.jit import kernel

_REDUCTION = 1e-8  # the error left, as a share of the resample's distance from the whole table's fit
_STEPS_PER_COLUMN = 0.3  # that take as long as a Gram matrix
_FEWEST_STEPS = 10
# Where a resample says nothing about some direction, only the penalty makes an error there show in the residual.
_LEAST_PENALTY = 1e-6  # as a share of the largest eigenvalue
_FLAT = 0.05  # the curvature, relative to the whole table's, that marks such a direction


class Conjugate:
    """Vectors are laid out as (models, replicates × outputs, columns), with the targets' columns included."""

    def __init__(self, solver: Solver, design: Design, weights: np.ndarray, whole: np.ndarray, usual: Coding) -> None:
        self.basis, self.alphas, self.dense, self.weights = solver.basis, solver.goal.alphas, design.dense, weights
        self.budget, self.whole_weight = _budget(solver), whole[0, 0]
        inputs = slice(self.basis.inputs)
        self.inverses = np.zeros((len(self.alphas), *whole.shape))
        for alpha, inverse in zip(self.alphas, self.inverses, strict=True):
            penalty = np.diag(np.r_[0, alpha * usual.scale[0] ** 2])
            inverse[inputs, inputs] = np.linalg.inv(whole[inputs, inputs] + penalty)
        # With -1 for its target, a vector of coefficients turns the shared matrix into residuals.
        self.start = whole[inputs.stop :] @ self.inverses - np.eye(len(whole))[inputs.stop :]

    @classmethod
    def where_faster(cls, solver: Solver, design: Design, weights: np.ndarray, usual: Coding) -> Self | None:
        """`usual` is the whole table's coding. One seeded resample decides."""
        basis, goal, n_rows = solver.basis, solver.goal, len(weights)
        plain = goal.intercept and basis.turn is None and not len(basis.gappy) and design.dense.shape[1] == basis.size
        if not (plain and goal.alphas.min() > 0 and weights.any()):
            return None
        if basis.size <= NARROW or n_rows < 4 * basis.size or _budget(solver) < _FEWEST_STEPS:
            return None
        whole = grams(design, np.ones((1, n_rows), np.int32), weights)[0]
        scaled = whole[basis.features, basis.features] / np.outer(usual.scale, usual.scale)
        if goal.alphas.min() < _LEAST_PENALTY * np.linalg.norm(scaled, 1):
            return None
        self = cls(solver, design, weights, whole, usual)
        trial = np.random.default_rng(0).poisson(size=(1, n_rows)).astype(np.int32)
        halfway = self._descend(trial, usual.scale, int(0.4 * self.budget), np.sqrt(_REDUCTION))[1]
        return self if halfway.all() else None

    def solve(self, counts: np.ndarray, coding: Coding, coefficients: np.ndarray) -> np.ndarray:
        """Fill in the (R, models, outputs, inputs) coefficients of some replicates, and say which."""
        # The Gram matrix of few rows is cheap, and far from the whole table's.
        settled = (np.count_nonzero(counts, axis=1) > 0.45 * counts.shape[1]) & coding.kept.all(axis=1)
        if len(some := np.flatnonzero(settled)):
            fits, settled[some] = self._descend(counts[some], coding.scale[some], self.budget, _REDUCTION)
            coefficients[some] = fits[..., : self.basis.inputs]
            coefficients[some, ..., 0] += self.basis.target_centre
        return settled

    def _descend(
        self, counts: np.ndarray, scale: np.ndarray, n_steps: int, reduction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each vector stops on its own, so that it does not depend on the others."""
        n_models, n_outputs, size = self.start.shape
        owners = np.arange(len(counts)).repeat(n_outputs)
        fits = np.tile(self.start, (1, len(counts), 1))
        penalty = np.zeros_like(fits)
        penalty[..., self.basis.features] = self.alphas[:, None, None] * scale[owners] ** 2
        flat = _FLAT * (counts @ self.weights / self.whole_weight)[owners, None]

        def curve(vectors: np.ndarray) -> np.ndarray:
            lanes = np.ascontiguousarray(vectors.reshape(-1, size).T)
            product = _gram_times(self.dense, counts, self.weights, np.tile(owners, n_models), lanes)
            return product.T.reshape(vectors.shape) + penalty * vectors

        residual = -curve(fits)
        direction = residual @ self.inverses
        error = length = _inner(residual, direction)  # both squared, as the whole table measures them
        enough, sound = reduction**2 * error, np.broadcast_to(flat > 0, error.shape).copy()
        for _ in range(n_steps):
            if not (going := sound & (error > enough)).any():
                break
            curved = curve(direction)
            curvature = _inner(direction, curved)
            sound &= ~going | (curvature > flat * length)
            step = _ratio(error, curvature, going & sound)
            fits += step * direction
            residual -= step * curved
            descent = residual @ self.inverses
            error, before = _inner(residual, descent), error
            carried = _ratio(error, before, going)
            direction, length = descent + carried * direction, error + carried**2 * length
        shape = (n_models, len(counts), n_outputs, -1)
        return fits.reshape(shape).swapaxes(0, 1), (sound & (error <= enough)).reshape(shape).all(axis=(0, 2, 3))


def _budget(solver: Solver) -> int:
    """The number of steps after which a Gram matrix, which serves all models and outputs, would be cheaper."""
    return int(_STEPS_PER_COLUMN * solver.basis.size / (len(solver.goal.alphas) * len(solver.basis.target_centre)))


def _inner(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one * other).sum(axis=-1, keepdims=True)


def _ratio(top: np.ndarray, bottom: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where)


@kernel
def _gram_times(
    dense: np.ndarray, counts: np.ndarray, weights: np.ndarray, owners: np.ndarray, lanes: np.ndarray
) -> np.ndarray:
    """Z'WZ times each column of `lanes`, with its owner's counts in W. A tile stays in the cache for both products."""
    total, part = np.zeros(lanes.shape), np.empty(lanes.shape)
    room = np.empty((max(32, 2**15 // len(lanes)), len(owners)))
    for start in range(0, len(dense), len(room)):
        rows, each = dense[start : start + len(room)], weights[start:]
        scores = room[: len(rows)]
        np.dot(rows, lanes, scores)
        for lane in range(len(owners)):
            drawn = counts[owners[lane], start:]
            for i in range(len(rows)):
                scores[i, lane] *= drawn[i] * each[i]
        np.dot(rows.T, scores, part)
        for j in range(len(lanes)):
            for lane in range(len(owners)):
                total[j, lane] += part[j, lane]
    return total
