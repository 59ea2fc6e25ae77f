"""LinearRegression and Ridge on rows that come a block at a time: their sums of products simply add up.

Any model may be offered, so what needs the compiler is imported only once the model is known to be linear.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from daskboot.engines.base import Problem, Unsupported
from daskboot.engines.check import check
from daskboot.engines.models import library
from daskboot.engines.refit import blaming
from daskboot.engines.registry import ENGINES
from daskboot.engines.shared_rows import features, row_weights, targets_of
from daskboot.stats.batch import Batch


@dataclass(frozen=True)
class Summary:
    """All that R replicates need to know of some rows."""

    replicates: np.ndarray
    grams: np.ndarray  # (R, columns, columns)
    moments: np.ndarray  # (R, 4, features) for the pipeline's steps


class LinearBlocks:
    """`head` is the first rows. It sets the coordinates in which all blocks are summed, not the answer."""

    def __init__(self, models: Sequence[Any], head: Problem) -> None:
        finals = [model.steps[-1][1] if type(model) is Pipeline else model for model in models]
        for final in finals:
            if type(final).__name__ not in ENGINES["linear.Linear"] or library(final) != "sklearn":
                raise Unsupported(f"{type(final).__name__} is neither LinearRegression nor Ridge.")
        if head.output != "value":
            raise Unsupported("The target is not a number.")

        from daskboot.engines.block_steps import BlockSteps
        from daskboot.engines.least_squares import LeastSquares, Solver
        from daskboot.engines.linear import Linear

        self.final, self.steps = finals[0], BlockSteps.of(models[0], head)
        X = self._matrix(head)
        self.solver = Solver(LeastSquares.of(finals, X.shape), X, targets_of(head), np.flatnonzero(self.steps.filled))
        for final in finals:
            check(Linear, final, "value")

    @property
    def summary_bytes(self) -> int:
        """The size of one replicate's summary."""
        return 8 * (self.solver.basis.size**2 + 4 * len(self.solver.basis.centre))

    def summarise(self, block: Problem, batch: Batch) -> Summary:
        from daskboot.engines.gram import grams

        X, design = self._design(block, batch)
        moments = self.steps.moments(X, self.solver.basis.centre, batch.counts)
        return Summary(batch.replicates, grams(design, batch.counts, row_weights(block)), moments)

    def merge(self, *summaries: Summary) -> Summary:
        first, *rest = summaries
        return Summary(
            first.replicates,
            sum((each.grams for each in rest), first.grams),
            sum((each.moments for each in rest), first.moments),
        )

    def solve(self, summary: Summary) -> np.ndarray:
        """(R, models, outputs, columns) coefficients, for `predict`."""
        for replicate in summary.replicates[summary.grams[:, 0, 0] == 0]:
            with blaming(self.final, replicate):
                raise ValueError("every drawn row has weight zero")
        basis = self.solver.basis
        recoding = self.steps.recoding(summary.moments, basis.centre)
        return self.solver.solve(summary.grams, basis.coding(recoding, len(summary.grams)))

    def predict(self, coefficients: np.ndarray, block: Problem, batch: Batch) -> np.ndarray:
        """As `Engine.predict`."""
        return self._design(block, batch)[1].predict(coefficients, batch)

    def _design(self, block: Problem, batch: Batch) -> tuple[np.ndarray, Any]:
        from daskboot.engines.design import Design

        if self not in block.derived:
            with blaming(self.final, batch.replicates[0]):
                X = self._matrix(block)
            block.derived[self] = X, Design.of(self.solver.basis, X, targets_of(block))
        return block.derived[self]

    def _matrix(self, block: Problem) -> np.ndarray:
        X, gappy = features(self.steps.apply(block), recoded=True)
        if not self.steps.filled[gappy].all():
            raise Unsupported("The features have missing values that no imputer fills.")
        return X
