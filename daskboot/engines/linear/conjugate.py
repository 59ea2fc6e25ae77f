"""Ridge on a table of many columns and many more rows, without any resample's Gram matrix.

That matrix is then close to the whole table's. So conjugate gradients, preconditioned by the whole table's
and started from its fit, need about a dozen steps. A step costs rows × columns where a Gram matrix costs
rows × columns², and all replicates of a batch take it in the same two matrix products.
"""

from typing import Self

import numpy as np

from daskboot.engines.linear.least_squares import LeastSquares
from daskboot.engines.numerics.basis import Coding
from daskboot.engines.numerics.design import TILE, Design, add_back, score
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import lean

_REDUCTION = 1e-8  # the error left, as a share of the resample's distance from the whole table's fit
_STEPS_PER_COLUMN = 0.3  # that take as long as a Gram matrix
_FEWEST_STEPS = 10  # that a descent ever takes
_HALFWAY_STEPS = 0.4  # the share of its steps in which the trial must gain half of the digits
_FEW_COLUMNS = 40  # up to which a Gram matrix is always cheaper
_ROWS_PER_COLUMN = 4  # With fewer, a resample's Gram matrix is far from the whole table's.
_DISTINCT = 0.45  # So it is with under this share of the rows, and then it is cheap too.
# Where a resample says nothing about some direction, only the penalty makes an error there show in the residual.
_LEAST_PENALTY = 1e-6  # as a share of the largest eigenvalue
_FLAT = 0.05  # the curvature, relative to the whole table's, that marks such a direction


class Conjugate:
    """Vectors are laid out as (models, replicates × outputs, columns), with the targets' columns included."""

    def __init__(
        self, solver: LeastSquares, design: Design, weights: np.ndarray, whole: np.ndarray, whole_coding: Coding
    ) -> None:
        self.basis = solver.basis
        self.alphas = solver.alphas
        self.design = design
        self.weights = weights
        self.budget = _budget(solver)
        self.whole_weight = whole[0, 0]
        inputs = slice(self.basis.inputs)
        self.inverses = np.zeros((len(self.alphas), *whole.shape))
        for alpha, inverse in zip(self.alphas, self.inverses, strict=True):
            penalty = np.diag(np.r_[0, alpha * whole_coding.scale[0] ** 2])
            inverse[inputs, inputs] = np.linalg.inv(whole[inputs, inputs] + penalty)
        # With -1 for its target, a vector of coefficients turns the shared matrix into residuals.
        self.start = whole[inputs.stop :] @ self.inverses - np.eye(len(whole))[inputs.stop :]

    @classmethod
    def where_faster(
        cls, solver: LeastSquares, design: Design, weights: np.ndarray, whole: np.ndarray, whole_coding: Coding
    ) -> Self | None:
        """`whole` and `whole_coding` are the whole table's Gram matrix and coding. One seeded resample decides."""
        basis = solver.basis
        if not (solver.intercept and solver.alphas.min() > 0):
            return None
        has_plain_columns = basis.mixing is None and not len(basis.incomplete) and not whole_coding.axes.size
        if not has_plain_columns or design.dense.shape[1] < basis.size:
            return None
        if (
            basis.size <= _FEW_COLUMNS
            or len(weights) < _ROWS_PER_COLUMN * basis.size
            or _budget(solver) < _FEWEST_STEPS
        ):
            return None
        scaled = whole[basis.features, basis.features] / np.outer(whole_coding.scale, whole_coding.scale)
        if solver.alphas.min() < _LEAST_PENALTY * np.linalg.norm(scaled, 1):
            return None
        self = cls(solver, design, weights, whole, whole_coding)
        trial = np.random.default_rng(0).poisson(size=(1, len(weights))).astype(np.int32)
        _, halfway = self._descend(trial, whole_coding.scale, int(_HALFWAY_STEPS * self.budget), np.sqrt(_REDUCTION))
        return self if halfway.all() else None

    def solve(self, counts: np.ndarray, coding: Coding, coefficients: np.ndarray) -> np.ndarray:
        """Fill in the (R, models, outputs, inputs) coefficients of some replicates, and say which."""
        settled = (np.count_nonzero(counts, axis=1) > _DISTINCT * counts.shape[1]) & coding.kept.all(axis=1)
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

        lane_owners = np.tile(owners, n_models)
        scores = aligned_zeros(len(lane_owners), TILE)

        def curve(vectors: np.ndarray) -> np.ndarray:
            lanes = vectors.reshape(-1, size)
            scratch = np.empty_like(lanes)
            sums = np.zeros_like(lanes)
            _gram_times(self.design, counts, self.weights, lane_owners, lanes, scores, scratch, sums)
            return sums.reshape(vectors.shape) + penalty * vectors

        residual = -curve(fits)
        direction = residual @ self.inverses
        error = length = _inner(residual, direction)  # both squared, as the whole table measures them
        enough = reduction**2 * error
        sound = np.broadcast_to(flat > 0, error.shape).copy()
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
            before = error
            error = _inner(residual, descent)
            carried = _ratio(error, before, going)
            direction = descent + carried * direction
            length = error + carried**2 * length
        shape = (n_models, len(counts), n_outputs, -1)
        return fits.reshape(shape).swapaxes(0, 1), (sound & (error <= enough)).reshape(shape).all(axis=(0, 2, 3))


def _budget(solver: LeastSquares) -> int:
    """The number of steps after which a Gram matrix, which serves all models and outputs, would be cheaper."""
    return int(_STEPS_PER_COLUMN * solver.basis.size / (len(solver.alphas) * len(solver.basis.target_centre)))


def _inner(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one * other).sum(axis=-1, keepdims=True)


def _ratio(top: np.ndarray, bottom: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where)


@lean
def _gram_times(
    design: Design,
    counts: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    lanes: np.ndarray,
    scores: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add Z'WZ times each lane to `sums`, with its owner's counts in W. A tile stays in the cache for both products."""
    for at in range(len(design.dense)):
        each = weights[at * TILE : (at + 1) * TILE]
        score(design, at, len(each), lanes, scores)
        for lane in range(len(lanes)):
            drawn = counts[owners[lane], at * TILE :]
            for i in range(len(each)):
                scores[lane, i] *= drawn[i] * each[i]
        add_back(design, at, len(each), scores, scratch, sums)
