"""RidgeCV: each replicate takes the `alpha` with the least leave-one-out error, and a row leaves with its copies.

One eigendecomposition gives the fits for all values, and each row's leverage under each of them. A row's error when
it is left out is its residual over one minus its leverage.
"""

from collections.abc import Sequence

import numpy as np

from daskboot.engines.linear.solver import Solutions, Solver, equations_of
from daskboot.engines.numerics.basis import Coding
from daskboot.engines.numerics.design import TILE, Design, score
from daskboot.engines.numerics.products import PLAIN, multiply
from daskboot.engines.numerics.recoding import Matrix
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import SUMS, lean
from daskboot.models.adapters.scikit_learn import one_value
from daskboot.models.estimator import Estimator, Settings

_RESOLVED = 1e-15  # the share of the largest eigenvalue under which rounding decides the least, in RidgeCV's fit too


class LeaveOneOut(Solver):
    """Its models are the candidates of one RidgeCV."""

    def __init__(self, models: Sequence[Estimator], X: Matrix, targets: np.ndarray, incomplete: np.ndarray) -> None:
        super().__init__(models, X, targets, incomplete)
        self.alphas = np.array(self.model.alphas, float, ndmin=1)

    def slopes(self, grams: np.ndarray, coding: Coding) -> Solutions:
        return self._decomposed(grams, coding)[0]

    def _decomposed(self, grams: np.ndarray, coding: Coding) -> tuple[Solutions, np.ndarray, np.ndarray]:
        """The candidates' slopes, the (R, p, p) principal axes, and (R, alphas, p) 1 / (eigenvalue + alpha)."""
        equations = equations_of(grams, self.basis, coding, self.intercept)
        values, vectors = np.linalg.eigh(equations.products)
        inverses = 1 / (values[:, None] + self.alphas[:, None])
        slopes = ((equations.sides @ vectors)[:, None] * inverses[:, :, None]) @ vectors.mT[:, None]
        resolved = values[:, 0] + self.alphas.min() > _RESOLVED * values[:, -1]
        return Solutions(slopes, resolved), vectors.mT, inverses

    def fit(
        self, grams: np.ndarray, coding: Coding, design: Design, counts: np.ndarray, weights: np.ndarray
    ) -> tuple[Solutions, list[Settings]]:
        """The best candidate of each replicate."""
        (slopes, settled), axes, inverses = self._decomposed(grams, coding)
        candidates = self.on_basis(slopes, grams, coding)
        components = self.through_means(axes, grams, coding)
        _, n_alphas, n_outputs, n_inputs = candidates.shape
        minus_targets = np.broadcast_to(-np.eye(n_outputs), (n_alphas, n_outputs, n_outputs))
        scores = aligned_zeros(axes.shape[1] + n_alphas * n_outputs, TILE)
        leverages = aligned_zeros(n_alphas, TILE)
        errors = np.zeros(candidates.shape[:3])
        for r in np.flatnonzero(settled):
            residuals = np.concatenate([candidates[r], minus_targets], axis=-1)
            residuals[..., 0] -= self.basis.target_centre
            lanes = np.vstack([design.lanes(components[r]), design.lanes(residuals)])
            of_mean = self.intercept / grams[r, 0, 0]
            _add_errors(design, counts[r] * weights, lanes, inverses[r], of_mean, scores, leverages, errors[r])
        if not self.model.alpha_per_target:
            errors = errors.sum(axis=2, keepdims=True)
        winners = errors.argmin(axis=1)
        best = np.take_along_axis(candidates, winners[:, None, :, None], axis=1)
        # With hardly more distinct rows than unknowns, leverages are all but one, and rounding picks the winner.
        spare_rows = np.count_nonzero(counts, axis=1) > n_inputs
        chosen = [{"alpha": one_value(alphas)} for alphas in self.alphas[winners]]
        return Solutions(best, settled & spare_rows & np.isfinite(errors).all(axis=(1, 2))), chosen


@lean(fastmath=SUMS)
def _add_errors(
    design: Design,
    masses: np.ndarray,
    lanes: np.ndarray,
    inverses: np.ndarray,
    of_mean: float,
    scores: np.ndarray,
    leverages: np.ndarray,
    errors: np.ndarray,
) -> None:
    """The lanes give each row's principal components, and then its residuals. `of_mean` is the intercept's leverage."""
    n_axes = inverses.shape[1]
    n_alphas, n_outputs = errors.shape
    for at in range(len(design.dense)):
        mass = masses[at * TILE : (at + 1) * TILE]
        score(design, at, len(mass), lanes, scores)
        for axis in range(n_axes):
            for i in range(len(mass)):
                scores[axis, i] *= scores[axis, i]
        multiply(inverses[:, :n_axes], scores, leverages, len(mass), PLAIN, scores)
        for alpha in range(n_alphas):
            for output in range(n_outputs):
                residuals = scores[n_axes + alpha * n_outputs + output]
                total = 0.0
                for i in range(len(mass)):
                    left_out = residuals[i] / (1 - mass[i] * (leverages[alpha, i] + of_mean))
                    total += mass[i] * left_out * left_out
                errors[alpha, output] += total
