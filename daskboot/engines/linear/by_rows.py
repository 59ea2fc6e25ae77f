"""Least squares with more features than rows: one equation for each distinct drawn row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daskboot.engines.base import Fit, OneByOne
from daskboot.engines.linear import cholesky
from daskboot.engines.linear.least_squares import cutoff_of
from daskboot.engines.linear.solver import Solutions
from daskboot.engines.numerics.arrays import row_weights, targets_of
from daskboot.engines.numerics.basis import medians
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_CENTRING_ROWS = 15  # Any centre gives the same fit, and one near the rows keeps the digits.


@dataclass(frozen=True)
class Slopes(Fit):
    slopes: np.ndarray  # (models, outputs, p)
    intercepts: np.ndarray  # (models, outputs, 1)
    centre: np.ndarray | float = 0.0

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        return (self.slopes @ (rows.finite_matrix[at] - self.centre).T + self.intercepts).mT


class ByRows(OneByOne):
    """A fit is a multiplier for each drawn row. Its slopes are the sum of the rows, times those."""

    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        super().__init__(models, problem)
        self.alphas = np.array([getattr(model, "alpha", 0) for model in models], float)
        self.intercept = bool(models[0].fit_intercept)
        self.cutoff = cutoff_of(models[0], problem.X.shape)
        self.targets = targets_of(problem)
        self.weights = row_weights(problem)

    def prepare_for(self, samples: Recoding | None) -> None:
        if samples is None and self._fit(self._products.X, self.targets, self.weights) is None:
            raise Unsupported("The table is so wide and so nearly collinear that each fit takes a full SVD.")

    def fit_one(self, one: Batch) -> Fit | None:
        X = self.problem.matrix
        fit, _ = self.fit_to_predict(one, None)
        return fit and Slopes(fit.slopes @ (X - self._centre(X)), fit.intercepts, self._centre(X))

    def fit_to_predict(self, one: Batch, recoding: Recoding | None) -> tuple[Slopes | None, Problem]:
        """With the products of all pairs of rows as the features, the multipliers are the slopes."""
        rows = self._products if recoding is None else self._paired(recoding.apply(self.problem.matrix, 0))
        mass = one.counts[0] * self.weights
        drawn = np.flatnonzero(mass)
        if not (len(drawn) and (fit := self._fit(rows.X[np.ix_(drawn, drawn)], self.targets[drawn], mass[drawn]))):
            return None, rows
        multipliers = np.zeros((len(self.alphas), self.problem.width, len(mass)))
        multipliers[..., drawn], intercepts = fit
        return Slopes(multipliers, intercepts), rows

    @cached_property
    def _products(self) -> Problem:
        return self._paired(self.problem.matrix)

    def _paired(self, X: np.ndarray) -> Problem:
        centred = X - self._centre(X)
        return replace(self.problem, X=centred @ centred.T)

    def _centre(self, X: np.ndarray) -> np.ndarray:
        return medians(X[:_CENTRING_ROWS]) * self.intercept

    def _fit(self, products: np.ndarray, targets: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """(models, outputs, rows) multipliers of the products with these rows, and the intercepts."""
        share = self.intercept * mass / mass.sum()
        root = np.sqrt(mass)
        means = products @ share
        level = share @ targets
        matrix = products - means
        matrix -= (means - share @ means)[:, None]
        matrix *= root
        matrix *= root[:, None]
        sizes = mass * (products.diagonal() + share @ means)
        sides = np.array([(targets - level).T * root] * len(self.alphas), order="C")
        fits = Solutions(sides[None], np.ones(1, bool))
        cholesky.solve_each(matrix[None], sizes[None], self.alphas, self.cutoff, fits)
        if not fits.settled[0]:
            return None
        multipliers = sides * root
        multipliers -= multipliers.sum(axis=-1, keepdims=True) * share
        return multipliers, (level - multipliers @ means)[..., None]
