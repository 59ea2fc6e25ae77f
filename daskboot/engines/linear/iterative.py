"""Models whose solver stops at a tolerance, short of the optimum. The same steps are taken on the Gram matrix."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from daskboot.engines.linear.solver import Equations, Solutions, Solver, equations_of
from daskboot.engines.numerics.basis import Coding
from daskboot.engines.numerics.design import Design
from daskboot.engines.numerics.products import add_to, dot, rescale
from daskboot.jit import inner, lean
from daskboot.models.estimator import Settings

_STEPS_PER_UNKNOWN = 10  # SciPy's limit on conjugate gradients, where `max_iter` sets none


class SparseRidge(Solver):
    """Ridge on sparse features: conjugate gradients from zero, until the residual has shrunk to `tol`."""

    def slopes(self, grams: np.ndarray, coding: Coding) -> Solutions:
        equations = equations_of(grams, self.basis, coding, self.intercept)
        fits = self.blank(equations)
        scratch = np.empty((3, equations.sides.shape[-1]))
        for r, model, output in np.ndindex(fits.coefficients.shape[:3]):
            max_iter = int(self.model.max_iter or _STEPS_PER_UNKNOWN * coding.kept[r].sum())
            side = fits.coefficients[r, model, output]
            _conjugate_gradients(equations.products[r], self.alphas[model], self.model.tol, max_iter, side, scratch)
        return fits

    def fit(
        self, grams: np.ndarray, coding: Coding, design: Design, counts: np.ndarray, weights: np.ndarray
    ) -> tuple[Solutions, list[Settings]]:
        """With fewer rows than features, Ridge descends on other equations."""
        coefficients, settled = self.solve(grams, coding)
        return Solutions(coefficients, settled & (counts.sum(axis=1) >= coding.kept.sum(axis=1))), []


@lean
def _conjugate_gradients(
    matrix: np.ndarray, alpha: float, tol: float, max_iter: int, solution: np.ndarray, scratch: np.ndarray
) -> None:
    """`solution` starts as the right side."""
    for j in range(len(solution)):
        scratch[0, j] = scratch[1, j] = solution[j]
        solution[j] = 0
    error = dot(scratch[0], scratch[0])
    enough = tol * tol * error
    for _ in range(max_iter):
        if error < enough or error == 0:
            break
        _, error = descend(matrix, alpha, error, solution, scratch)


@inner
def descend(
    matrix: np.ndarray, alpha: float, error: float, solution: np.ndarray, scratch: np.ndarray
) -> tuple[float, float]:
    """One step of conjugate gradients. Gives its length, and the next `error`: the residual's sum of squares.

    `scratch` holds the residual, the direction, and space for the direction's product with the matrix.
    """
    residual = scratch[0]
    direction = scratch[1]
    curved = scratch[2]
    for j in range(len(curved)):
        curved[j] = dot(matrix[j], direction) + alpha * direction[j]
    step = error / dot(direction, curved)
    add_to(solution, step, direction)
    add_to(residual, -step, curved)
    next_error = dot(residual, residual)
    rescale(direction, next_error / error)
    add_to(direction, 1.0, residual)
    return step, next_error


class ElasticNet(Solver):
    """Lasso and ElasticNet: cyclic coordinate descent from zero, until the duality gap is within `tol`."""

    def slopes(self, grams: np.ndarray, coding: Coding) -> Solutions:
        equations = equations_of(grams, self.basis, coding, self.intercept)
        fits = self.blank(equations)
        model = self.model
        n_features = equations.sides.shape[-1]
        n_unfinished = _descend_each(
            equations,
            self.alphas,
            l1_ratio=float(model.l1_ratio),
            positive=bool(model.positive),
            tol=float(model.tol),
            max_iter=int(model.max_iter),
            pulls=np.empty(n_features),
            active=np.empty(n_features, bool),
            out=fits.coefficients,
        )
        for _ in range(n_unfinished):
            message = f"Coordinate descent had not converged when it reached max_iter={model.max_iter}."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        return fits


@lean
def _descend_each(
    equations: Equations,
    alphas: np.ndarray,
    l1_ratio: float,
    positive: bool,
    tol: float,
    max_iter: int,
    pulls: np.ndarray,
    active: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the (R, models, outputs, p) slopes, and count the fits that did not converge.

    `pulls` holds the features' products with the residuals, and `active` those not yet proved to end at zero.
    """
    n_unfinished = 0
    for r, model, output in np.ndindex(out.shape[:3]):
        matrix = equations.products[r]
        side = equations.sides[r, output]
        squares = equations.target_squares[r, output]
        l1 = alphas[model] * l1_ratio * equations.totals[r]
        l2 = alphas[model] * (1 - l1_ratio) * equations.totals[r]
        slopes = out[r, model, output]
        for j in range(len(slopes)):
            slopes[j] = 0
            pulls[j] = side[j]
            active[j] = matrix[j, j] > 0
        for sweep in range(max_iter + 1):
            if sweep and _sweep(matrix, l1, l2, positive, active, pulls, slopes) > tol and sweep < max_iter:
                continue
            gap, reach = _duality_gap(side, squares, l1, l2, positive, pulls, slopes)
            if gap <= tol * squares:
                break
            _screen(matrix, l2, reach, np.sqrt(2 * gap) / l1, active, pulls, slopes)
        else:
            n_unfinished += 1
    return n_unfinished


@inner
def _sweep(
    matrix: np.ndarray, l1: float, l2: float, positive: bool, active: np.ndarray, pulls: np.ndarray, slopes: np.ndarray
) -> float:
    """Move each slope in turn to its best value. Gives the largest move, as a share of the largest slope."""
    largest = moved = 0.0
    for j in range(len(slopes)):
        if active[j]:
            pull = pulls[j] + slopes[j] * matrix[j, j]
            excess = max((pull if positive else abs(pull)) - l1, 0.0)
            best = np.copysign(excess, pull) / (matrix[j, j] + l2)
            if best != slopes[j]:
                add_to(pulls, slopes[j] - best, matrix[j])
            moved = max(moved, abs(best - slopes[j]))
            largest = max(largest, abs(best))
            slopes[j] = best
    return moved / largest if largest else 0.0


@inner
def _duality_gap(
    side: np.ndarray, squares: float, l1: float, l2: float, positive: bool, pulls: np.ndarray, slopes: np.ndarray
) -> tuple[float, float]:
    """A bound on how far the objective is from its least value, and what divides the pulls to make them feasible."""
    reach = l1
    length = 0.0
    for j in range(len(slopes)):
        pull = pulls[j] - l2 * slopes[j]
        reach = max(reach, pull if positive else abs(pull))
        length += abs(slopes[j])
    along_target = squares - dot(slopes, side)
    loss = along_target - dot(slopes, pulls) + l2 * dot(slopes, slopes)
    shrink = l1 / reach
    return (1 + shrink * shrink) * loss / 2 + l1 * length - shrink * along_target, reach


@inner
def _screen(
    matrix: np.ndarray,
    l2: float,
    reach: float,
    radius: float,
    active: np.ndarray,
    pulls: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Set aside the features that cannot be in the solution (Fercoq, Gramfort and Salmon's gap safe rule)."""
    for j in range(len(slopes)):
        active[j] &= 1 - abs(pulls[j] - l2 * slopes[j]) / reach <= radius * np.sqrt(matrix[j, j] + l2)
    for j in range(len(slopes)):
        if slopes[j] and not active[j]:
            add_to(pulls, slopes[j], matrix[j])
            slopes[j] = 0
