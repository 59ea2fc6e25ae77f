"""From Gram matrices to coefficients: what all linear models do alike, whichever way they then solve."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics.basis import Basis, Coding, medians
from daskboot.engines.numerics.design import Design
from daskboot.engines.numerics.recoding import Matrix
from daskboot.jit import lean
from daskboot.models.estimator import Estimator, Settings


class Equations(NamedTuple):
    """The normal equations of R replicates, on the p features as each one's model sees them."""

    products: np.ndarray  # (R, p, p) about the means, if the model has an intercept
    sides: np.ndarray  # (R, outputs, p) the features' products with the targets
    sizes: np.ndarray  # (R, p) the diagonal of `products` before centring, against which rounding is judged
    target_squares: np.ndarray  # (R, outputs)
    totals: np.ndarray  # (R,) of count × weight


class Solutions(NamedTuple):
    coefficients: np.ndarray  # (R, models, outputs, columns)
    settled: np.ndarray  # (R,) False where only the model itself can answer


class Solver(ABC):
    """Chooses the basis from some rows, and solves Gram matrices that were formed in it.

    The models differ in nothing but `alpha`.
    """

    def __init__(self, models: Sequence[Estimator], X: Matrix, targets: np.ndarray, incomplete: np.ndarray) -> None:
        self.model = models[0]
        self.alphas = np.array([getattr(model, "alpha", 0) for model in models], float)
        self.intercept = bool(self.model.fit_intercept)
        self.basis = Basis(medians(X), incomplete, medians(targets) * self.intercept)

    @abstractmethod
    def slopes(self, grams: np.ndarray, coding: Coding) -> Solutions:
        """The coefficients of the features, as each replicate's model sees them."""

    def fit(
        self, grams: np.ndarray, coding: Coding, design: Design, counts: np.ndarray, weights: np.ndarray
    ) -> tuple[Solutions, list[Settings]]:
        """`solve`, for a solver that may look at the rows again. Also gives any values that each replicate chose."""
        return self.solve(grams, coding), []

    def solve(self, grams: np.ndarray, coding: Coding) -> Solutions:
        """The coefficients of the basis's input columns."""
        slopes, settled = self.slopes(grams, coding)
        return Solutions(self.on_basis(slopes, grams, coding), settled)

    def on_basis(self, slopes: np.ndarray, grams: np.ndarray, coding: Coding) -> np.ndarray:
        """(R, models, outputs, p) slopes as coefficients on the basis, with the intercepts that go with them."""
        coefficients = self.through_means(slopes.reshape(len(grams), -1, slopes.shape[-1]), grams, coding)
        coefficients = coefficients.reshape(*slopes.shape[:3], -1)
        if self.intercept:
            target_means = grams[:, 0, self.basis.inputs :] / grams[:, 0, :1]
            coefficients[..., 0] += (target_means + self.basis.target_centre)[:, None]
        return coefficients

    def through_means(self, slopes: np.ndarray, grams: np.ndarray, coding: Coding) -> np.ndarray:
        """(R, m, p) slopes as coefficients on the basis. With an intercept, they give 0 at the features' means."""
        coefficients = self.basis.spread(slopes, coding, self.intercept)
        if self.intercept:
            means = grams[:, :1, : self.basis.inputs] / grams[:, :1, :1]
            coefficients[..., 0] -= (coefficients * means).sum(axis=-1)
        return coefficients

    def blank(self, equations: Equations) -> Solutions:
        """Each model's copy of the right sides, to be solved in place."""
        sides = np.repeat(equations.sides[:, None], len(self.alphas), axis=1)
        return Solutions(sides, np.ones(len(sides), bool))


def equations_of(grams: np.ndarray, basis: Basis, coding: Coding, intercept: bool) -> Equations:
    """Fill, centre and scale Gram matrices as each model would its rows. A dropped column is all zeros."""
    if len(basis.incomplete) or not intercept:
        grams = basis.fold(grams.copy(), coding, intercept)
        basis.fold(grams.mT, coding, intercept)
    n_replicates, n_features = coding.scale.shape
    n_outputs = len(basis.target_centre)
    equations = Equations(
        products=np.empty((n_replicates, n_features, n_features)),
        sides=np.empty((n_replicates, n_outputs, n_features)),
        sizes=np.empty((n_replicates, n_features)),
        target_squares=np.empty((n_replicates, n_outputs)),
        totals=grams[:, 0, 0].copy(),
    )
    _standardise(grams, coding.kept / coding.scale, intercept, equations)
    if not coding.axes.size:
        return equations
    return equations._replace(
        products=coding.axes.mT @ equations.products @ coding.axes,
        sides=equations.sides @ coding.axes,
        sizes=(equations.sizes[:, None] @ coding.axes**2)[:, 0],
    )


@lean
def _standardise(grams: np.ndarray, per_unit: np.ndarray, intercept: bool, out: Equations) -> None:
    n_features = per_unit.shape[1]
    first_target = grams.shape[1] - out.sides.shape[1]
    for r in range(len(grams)):
        gram = grams[r]
        share = intercept / gram[0, 0]
        for a in range(n_features):
            mean = share * gram[0, 1 + a]
            out.sizes[r, a] = gram[1 + a, 1 + a] * per_unit[r, a] ** 2
            for b in range(n_features):
                product = gram[1 + a, 1 + b] - mean * gram[0, 1 + b]
                out.products[r, a, b] = product * per_unit[r, a] * per_unit[r, b]
            for k in range(out.sides.shape[1]):
                out.sides[r, k, a] = (gram[1 + a, first_target + k] - mean * gram[0, first_target + k]) * per_unit[r, a]
        for k in range(out.sides.shape[1]):
            target = first_target + k
            out.target_squares[r, k] = gram[target, target] - share * gram[0, target] ** 2
