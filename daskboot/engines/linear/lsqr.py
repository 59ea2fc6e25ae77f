"""LinearRegression on sparse features. Its solver, LSQR, stops at a tolerance or after a limited number of steps.

Where the features are nearly dependent, that is far from the exact solution, and only the model itself can tell where.
"""

import numpy as np

from daskboot.engines.linear.iterative import descend
from daskboot.engines.linear.least_squares import LeastSquares
from daskboot.engines.linear.solver import Solutions, equations_of
from daskboot.engines.numerics.basis import Coding
from daskboot.engines.numerics.design import Design
from daskboot.engines.numerics.products import dot
from daskboot.jit import lean
from daskboot.models.estimator import Settings

_STEPS_PER_UNKNOWN = 1.5  # SciPy stops after 2, and its rounding may cost it a few more steps than ours
_LOOSER = 3  # times `tol`, since rounding may also stop LSQR some steps sooner
_NEAR = 1e-4  # the squared gap between the two solutions' predictions, as a share of a resample's variance


class SparseLeastSquares(LeastSquares):
    """The exact solution, for the replicates on which LSQR ends near it."""

    def fit(
        self, grams: np.ndarray, coding: Coding, design: Design, counts: np.ndarray, weights: np.ndarray
    ) -> tuple[Solutions, list[Settings]]:
        equations = equations_of(grams, self.basis, coding, self.intercept)
        slopes, settled = self.blank(equations)
        n_features = coding.kept.sum(axis=1)
        scratch = np.empty((3, slopes.shape[-1]))
        for r, model, output in np.ndindex(slopes.shape[:3]):
            squares = equations.target_squares[r, output]
            max_steps = int(_STEPS_PER_UNKNOWN * n_features[r]) + 1
            settled[r] = settled[r] and _lsqr(
                equations.products[r], squares, _LOOSER * self.model.tol, max_steps, slopes[r, model, output], scratch
            )
        if len(ended := np.flatnonzero(settled)):
            exact, resolved = self.slopes(grams[ended], coding.of(ended))
            # Summed over the rows, a resample's variance is about the variance of the noise, once for each feature.
            lengths = np.diagonal(equations.products[ended], axis1=1, axis2=2)[:, None]
            distances = (lengths * (exact - slopes[ended])[:, 0] ** 2).sum(axis=2)
            residuals = equations.target_squares[ended] - (exact[:, 0] * equations.sides[ended]).sum(axis=2)
            variances = residuals * (n_features / counts.sum(axis=1))[ended, None]
            slopes[ended] = exact
            settled[ended] = resolved & (distances <= _NEAR * variances).all(axis=1)
        return Solutions(self.on_basis(slopes, grams, coding), settled), []


@lean
def _lsqr(
    matrix: np.ndarray, squares: float, tol: float, max_steps: int, solution: np.ndarray, scratch: np.ndarray
) -> bool:
    """LSQR's steps, which are those of conjugate gradients, until one of its tests is met. False if none ever is.

    `solution` starts as the right side, and `squares` is the targets' sum of squares.
    """
    for j in range(len(solution)):
        scratch[0, j] = scratch[1, j] = solution[j]
        solution[j] = 0
    error = dot(scratch[0], scratch[0])
    left = squares  # the residuals' sum of squares
    size = carried = 0.0  # LSQR's estimate of the features' sum of squares, and the next step's part of it
    for _ in range(max_steps):
        fits_exactly = left <= (tol * (np.sqrt(squares) + np.sqrt(size * dot(solution, solution)))) ** 2
        if fits_exactly or error <= tol * tol * size * left:
            return True
        step, next_error = descend(matrix, 0.0, error, solution, scratch)
        left -= step * error
        size += 1 / step + carried
        carried = next_error / (error * step)
        error = next_error
    return False
