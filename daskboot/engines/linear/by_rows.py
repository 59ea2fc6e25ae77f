"""Least squares with more features than rows: one equation for each distinct drawn row."""

from collections.abc import Sequence

import numpy as np

from daskboot.engines.base import Predictions
from daskboot.engines.linear import cholesky
from daskboot.engines.linear.least_squares import cutoff_of
from daskboot.engines.linear.solver import Fits
from daskboot.engines.numerics.basis import medians
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.stats.batch import Batch

_CENTRING_ROWS = 15  # Any centre gives the same fit, and one near the rows keeps the digits.


class ByRows:
    """Unless the replicates recode the features, the products of all pairs of rows are formed only once."""

    def __init__(self, models: Sequence[Estimator], X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        self.alphas = np.array([getattr(model, "alpha", 0) for model in models], float)
        self.intercept = bool(models[0].fit_intercept)
        self.cutoff = cutoff_of(models[0], X.shape)
        self.X = X
        self.targets = targets
        self.weights = weights

    def prepare_for(self, samples: Recoding | None) -> None:
        if samples is None:
            centred = self._centred(self.X)
            self.products = centred @ centred.T
            if self._fit(self.products, self.targets, self.weights) is None:
                raise Unsupported("The table is so wide and so nearly collinear that each fit takes a full SVD.")

    def predict(self, batch: Batch, recoding: Recoding | None) -> Predictions:
        values = np.empty((len(self.alphas), len(batch.rows), self.targets.shape[1]))
        declined = np.ones(len(batch), bool)
        for r, mass in enumerate(batch.counts * self.weights):
            drawn = np.flatnonzero(mass)
            rows = batch.rows[batch.span(r)]
            if recoding is None:
                columns = self.products[drawn]
                among = columns.take(drawn, axis=1)
                across = columns.take(rows, axis=1)
            else:
                X = self._centred(recoding.apply(self.X, r))
                train = X[drawn]
                among = train @ train.T
                across = train @ X[rows].T
            if len(drawn) and (fit := self._fit(among, self.targets[drawn], mass[drawn])):
                multipliers, intercepts = fit
                values[:, batch.span(r)] = (multipliers @ across + intercepts).mT
                declined[r] = False
        return Predictions(values, declined)

    def _centred(self, X: np.ndarray) -> np.ndarray:
        return X - medians(X[:_CENTRING_ROWS]) if self.intercept else X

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
        fits = Fits(sides[None], np.ones(1, bool))
        cholesky.solve_each(matrix[None], sizes[None], self.alphas, self.cutoff, fits)
        if not fits.settled[0]:
            return None
        multipliers = sides * root
        multipliers -= multipliers.sum(axis=-1, keepdims=True) * share
        return multipliers, (level - multipliers @ means)[..., None]
