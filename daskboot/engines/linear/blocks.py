"""LinearRegression and Ridge on rows that come a block at a time: their sums of products simply add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from daskboot.data.dataset import take
from daskboot.engines.base import BlockEngine
from daskboot.engines.linear.gram import grams
from daskboot.engines.linear.least_squares import LeastSquares, Solver
from daskboot.engines.numerics.arrays import features, row_weights, targets_of
from daskboot.engines.numerics.design import Design
from daskboot.engines.wrappers.block_steps import BlockSteps
from daskboot.errors import Unsupported
from daskboot.models.fitting import blaming
from daskboot.models.inspection import served_step
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

SLAB_CELLS = 2**19  # encoded at a time: dummies can make a block a hundred times its stored size


@dataclass(frozen=True)
class Summary:
    """All that R replicates need to know of some rows."""

    replicates: np.ndarray
    grams: np.ndarray  # (R, columns, columns)
    moments: np.ndarray  # (R, 4, features) for the pipeline's steps


@dataclass(frozen=True)
class Slab:
    """Consecutive rows of a block, encoded and then kept compactly."""

    rows: slice
    design: Any
    learnt: np.ndarray  # the features that the pipeline's steps learn from


class LinearBlocks(BlockEngine):
    reason = "The data is larger than memory, so each block's sums of products are added up and solved."
    sweeps = ("alpha",)
    min_batch = 16  # replicates that share one pass over a block

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        finals = [served_step(model) for model in models]
        if hasattr(finals[0], "regressor") or hasattr(finals[0], "estimator"):
            raise Unsupported(f"{type(finals[0]).__name__} is neither LinearRegression nor Ridge.")
        self.final = finals[0]
        self.steps = BlockSteps.of(models[0], problem)
        X = self._matrix(problem)
        gappy = np.flatnonzero(self.steps.filled)
        self.solver = Solver(LeastSquares.of(finals, X.shape), X, targets_of(problem), gappy)
        self.summary_bytes = 8 * (self.solver.basis.size**2 + 4 * len(self.solver.basis.centre))

    def summarise(self, block: Problem, batch: Batch) -> Summary:
        def of_slab(slab: Slab) -> Summary:
            counts = np.ascontiguousarray(batch.counts[:, slab.rows])
            moments = self.steps.moments(slab.learnt, self.solver.basis.centre, counts)
            return Summary(batch.replicates, grams(slab.design, counts, weights[slab.rows]), moments)

        weights = row_weights(block)
        return reduce(self.merge, map(of_slab, self._slabs(block, batch)))

    def merge(self, *summaries: Summary) -> Summary:
        first, *rest = summaries
        return Summary(
            first.replicates,
            sum((each.grams for each in rest), first.grams),
            sum((each.moments for each in rest), first.moments),
        )

    def solve(self, summary: Summary) -> np.ndarray:
        """(R, models, outputs, columns) coefficients, for `predict_block`."""
        for replicate in summary.replicates[summary.grams[:, 0, 0] == 0]:
            with blaming(self.final, replicate):
                raise ValueError("every drawn row has weight zero")
        basis = self.solver.basis
        recoding = self.steps.recoding(summary.moments, basis.centre)
        return self.solver.solve(summary.grams, basis.coding(recoding, len(summary.grams)))

    def predict_block(self, coefficients: np.ndarray, block: Problem, batch: Batch) -> np.ndarray:
        predictions = np.empty((coefficients.shape[1], len(batch.rows), block.width))
        for slab in self._slabs(block, batch):
            at, own = _within(batch, slab.rows)
            predictions[:, at] = slab.design.predict(coefficients, own)
        return predictions

    def _slabs(self, block: Problem, batch: Batch) -> list[Slab]:
        if self not in block.derived:
            step = max(1, SLAB_CELLS // self.solver.basis.size)
            with blaming(self.final, batch.replicates[0]):
                block.derived[self] = [self._slab(block, slice(at, at + step)) for at in range(0, len(block.y), step)]
        return block.derived[self]

    def _slab(self, block: Problem, rows: slice) -> Slab:
        at = np.arange(*rows.indices(len(block.y)))
        part = Problem(take(block.X, at), block.y[at])
        X = self._matrix(part)
        return Slab(rows, Design.of(self.solver.basis, X, targets_of(part)), X[:, self.steps.learnt])

    def _matrix(self, block: Problem) -> np.ndarray:
        X, gappy = features(self.steps.apply(block), recoded=True)
        if not self.steps.filled[gappy].all():
            raise Unsupported("The features have missing values that no imputer fills.")
        return X


def _within(batch: Batch, rows: slice) -> tuple[np.ndarray, Batch]:
    """Where some consecutive rows lie in `batch.rows`, and the batch that predicts just those."""
    ends = np.array([rows.start, rows.stop], np.uint32)
    spans = [np.arange(*batch.bounds[r] + batch.rows[batch.span(r)].searchsorted(ends)) for r in range(len(batch))]
    at, bounds = np.concatenate(spans), np.cumsum([0, *map(len, spans)])
    return at, replace(batch, counts=batch.counts[:, rows], rows=batch.rows[at] - ends[0], bounds=bounds)
