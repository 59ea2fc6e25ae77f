"""The usual form of a linear fit: one equation for each feature, from each replicate's Gram matrix."""

from dataclasses import dataclass

import numpy as np

from daskboot.engines.base import Fits, Predictions
from daskboot.engines.linear.conjugate import Conjugate
from daskboot.engines.linear.gram import design_for_grams, grams
from daskboot.engines.linear.least_squares import LeastSquares
from daskboot.engines.linear.solver import Solver
from daskboot.engines.numerics.arrays import features
from daskboot.engines.numerics.basis import Basis
from daskboot.engines.numerics.design import Design
from daskboot.engines.numerics.recoding import Matrix, Recoding
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.tally import Choices

_GRAM_CELLS = 2**19  # of the Gram matrices held at a time


@dataclass
class Coefficients(Fits):
    basis: Basis
    values: np.ndarray  # (R, models, outputs, inputs)
    declined: np.ndarray
    choices: Choices

    def predict(self, rows: Problem, batch: Batch) -> Predictions:
        X, _ = features(rows)
        return self.predict_from(design_for_grams(self.basis, X, np.zeros((X.shape[0], rows.width))), batch)

    def predict_from(self, design: Design, batch: Batch) -> Predictions:
        return Predictions.of(design.predict(self.values, batch), self.declined.copy(), dict(self.choices))


class ByColumns:
    def __init__(self, solver: Solver, n_models: int, X: Matrix, targets: np.ndarray, weights: np.ndarray) -> None:
        self.solver = solver
        self.X = X
        self.weights = weights
        self.shape = (n_models, targets.shape[1], solver.basis.inputs)  # of a replicate's coefficients
        self.design = design_for_grams(solver.basis, X, targets)
        self.shortcut: Conjugate | None = None

    def prepare_for(self, samples: Recoding | None) -> None:
        """Check that least squares suit the table, and look for a shortcut. The first sample is the whole table's."""
        if not isinstance(self.solver, LeastSquares):
            return
        whole_coding = self.solver.basis.coding(samples, 1).of(slice(1))
        whole = grams(self.design, np.ones((1, len(self.weights)), np.int32), self.weights)
        if whole[0, 0, 0] > 0:
            self.solver.check(self.X, whole, whole_coding)
            self.shortcut = Conjugate.where_faster(self.solver, self.design, self.weights, whole[0], whole_coding)

    def fit_predict(self, batch: Batch, recoding: Recoding | None) -> Predictions:
        return self.fit(batch, recoding).predict_from(self.design, batch)

    def fit(self, batch: Batch, recoding: Recoding | None = None) -> Coefficients:
        coding = self.solver.basis.coding(recoding, len(batch))
        coefficients = np.zeros((len(batch), *self.shape))
        settled = np.zeros(len(batch), bool)
        if self.shortcut is not None:
            settled = self.shortcut.solve(batch.counts, coding, coefficients)
        choices: Choices = {}
        left = np.flatnonzero(~settled)
        step = max(1, _GRAM_CELLS // self.solver.basis.size**2)
        for start in range(0, len(left), step):
            some = left[start : start + step]
            counts = batch.counts if len(some) == len(batch) else batch.counts[some]
            sums = grams(self.design, counts, self.weights)
            if not (weighty := sums[:, 0, 0] > 0).all():
                some = some[weighty]
                counts = counts[weighty]
                sums = sums[weighty]
            if len(some):
                fits, chosen = self.solver.fit(sums, coding.of(some), self.design, counts, self.weights)
                coefficients[some], settled[some] = fits
                choices |= {(0, int(b)): values for b, values in zip(batch.replicates[some], chosen, strict=False)}
        return Coefficients(self.solver.basis, coefficients, ~settled, choices)
