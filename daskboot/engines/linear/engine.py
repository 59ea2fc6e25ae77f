"""LinearRegression and Ridge, from sums of products that need no copy of the drawn rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskboot.engines.base import Engine, Predictions, Recoding
from daskboot.engines.linear import cholesky
from daskboot.engines.linear.conjugate import Conjugate
from daskboot.engines.linear.gram import grams
from daskboot.engines.linear.least_squares import LeastSquares, Solver
from daskboot.engines.numerics.arrays import features, lanes_for, row_weights, targets_of
from daskboot.engines.numerics.design import Design, medians
from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_GRAM_CELLS = 2**19  # of the Gram matrices held at a time


class Linear(Engine):
    reason = "A least-squares fit needs only sums of products, and all resamples take theirs from one matrix."
    takes_recodings = True
    sweeps = ("alpha",)
    light = True

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        X, gappy = features(problem, recoded)
        goal = LeastSquares.of(models, X.shape)
        targets, weights = targets_of(problem), row_weights(problem)
        self.min_batch = lanes_for(len(X), 12)
        self.form: _ByColumns | _ByRows
        if X.shape[1] > len(X):
            self.form = _ByRows(goal, X, targets, weights, recoded)
        else:
            self.form = _ByColumns(Solver(goal, X, targets, gappy), X, targets, weights)
        if not recoded and X.shape[1] > max(32, len(X) / 8) and self.form.needs_svd():
            raise Unsupported("The table is so wide and so nearly collinear that each fit takes a full SVD.")
        if not recoded:
            self.anchor(None)

    def anchor(self, samples: Recoding | None) -> None:
        """The first of the samples is the whole table's recoding."""
        if isinstance(self.form, _ByColumns):
            self.form.anchor(samples)

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        values, settled = self.form.predict(batch, recoding)
        return Predictions(values, ~settled)


class _ByColumns:
    """The usual form: one equation for each feature."""

    def __init__(self, solver: Solver, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        self.solver, self.weights = solver, weights
        self.design = Design.of(solver.basis, X, targets)
        self.shortcut: Conjugate | None = None

    def anchor(self, samples: Recoding | None) -> None:
        usual = self.solver.basis.coding(samples, 1).of(slice(1))
        self.shortcut = Conjugate.where_faster(self.solver, self.design, self.weights, usual)

    def needs_svd(self) -> bool:
        whole = grams(self.design, np.ones((1, len(self.weights)), np.int32), self.weights)
        return not self.solver.by_cholesky(whole, self.solver.basis.coding(None, 1))[1].all()

    def predict(self, batch: Batch, recoding: Recoding | None) -> tuple[np.ndarray, np.ndarray]:
        basis = self.solver.basis
        coding = basis.coding(recoding, len(batch))
        shape = (len(batch), len(self.solver.goal.alphas), len(basis.target_centre), basis.inputs)
        coefficients, settled = np.zeros(shape), np.zeros(len(batch), bool)
        if self.shortcut is not None:
            settled = self.shortcut.solve(batch.counts, coding, coefficients)
        left, step = np.flatnonzero(~settled), max(1, _GRAM_CELLS // basis.size**2)
        for start in range(0, len(left), step):
            some = left[start : start + step]
            sums = grams(self.design, batch.counts if len(some) == len(batch) else batch.counts[some], self.weights)
            weighty = sums[:, 0, 0] > 0
            if len(some := some[weighty]):
                coefficients[some] = self.solver.solve(sums if weighty.all() else sums[weighty], coding.of(some))
                settled[some] = True
        return self.design.predict(coefficients, batch), settled


class _ByRows:
    """The form for more features than rows: one equation for each distinct drawn row.

    Unless the replicates recode the features, the products of all pairs of rows are formed only once.
    """

    def __init__(
        self, goal: LeastSquares, X: np.ndarray, targets: np.ndarray, weights: np.ndarray, recoded: bool
    ) -> None:
        self.goal, self.X, self.targets, self.weights = goal, X, targets, weights
        if not recoded:
            centred = self._centred(X)
            self.products = centred @ centred.T

    def needs_svd(self) -> bool:
        return self._fit(self.products, self.targets, self.weights) is None

    def predict(self, batch: Batch, recoding: Recoding | None) -> tuple[np.ndarray, np.ndarray]:
        predictions = np.empty((len(self.goal.alphas), len(batch.rows), self.targets.shape[1]))
        settled = np.zeros(len(batch), bool)
        for r, mass in enumerate(batch.counts * self.weights):
            drawn, rows = np.flatnonzero(mass), batch.rows[batch.span(r)]
            if recoding is None:
                columns = self.products[drawn]
                among, across = columns.take(drawn, axis=1), columns.take(rows, axis=1)
            else:
                X = self._centred(recoding.apply(self.X, r))
                train = X[drawn]
                among, across = train @ train.T, train @ X[rows].T
            if len(drawn) and (fit := self._fit(among, self.targets[drawn], mass[drawn])):
                predictions[:, batch.span(r)], settled[r] = (fit[0] @ across + fit[1]).mT, True
        return predictions, settled

    def _centred(self, X: np.ndarray) -> np.ndarray:
        return X - medians(X[:15]) if self.goal.intercept else X

    def _fit(self, products: np.ndarray, targets: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """(models, outputs, rows) multipliers of the products with these rows, and the intercepts."""
        share, root = self.goal.intercept * mass / mass.sum(), np.sqrt(mass)
        means, level = products @ share, share @ targets
        matrix = products - means
        matrix -= (means - share @ means)[:, None]
        matrix *= root
        matrix *= root[:, None]
        sizes = mass * (products.diagonal() + share @ means)
        sides = np.array([(targets - level).T * root] * len(self.goal.alphas), order="C")
        for alpha, side in zip(self.goal.alphas, sides, strict=True):
            if not cholesky.solve(matrix, sizes, alpha, self.goal.cutoff, side):
                return None
        multipliers = sides * root
        multipliers -= multipliers.sum(axis=-1, keepdims=True) * share
        return multipliers, (level - multipliers @ means)[..., None]
