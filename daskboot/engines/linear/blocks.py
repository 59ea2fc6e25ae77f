"""LinearRegression and Ridge on rows that come a block at a time: their sums of products simply add up.

Any model may be offered, so what needs the compiler is imported only once the model is known to be linear.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from daskboot.data.dataset import take
from daskboot.engines.check import check
from daskboot.engines.numerics.arrays import features, row_weights, targets_of
from daskboot.engines.registry import ENGINES
from daskboot.errors import Unsupported
from daskboot.models.fitting import blaming
from daskboot.models.inspection import library, served_step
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


class LinearBlocks:
    """`head` is the first rows. It sets the coordinates in which all blocks are summed, not the answer."""

    def __init__(self, models: Sequence[Any], head: Problem) -> None:
        finals = [served_step(model) for model in models]
        for final in finals:
            if type(final).__name__ not in ENGINES["linear.engine.Linear"] or library(final) != "sklearn":
                raise Unsupported(f"{type(final).__name__} is neither LinearRegression nor Ridge.")
        if head.output != "value":
            raise Unsupported("The target is not a number.")

        from daskboot.engines.linear.engine import Linear
        from daskboot.engines.linear.least_squares import LeastSquares, Solver
        from daskboot.engines.wrappers.block_steps import BlockSteps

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
        from daskboot.engines.linear.gram import grams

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
        """(R, models, outputs, columns) coefficients, for `predict`."""
        for replicate in summary.replicates[summary.grams[:, 0, 0] == 0]:
            with blaming(self.final, replicate):
                raise ValueError("every drawn row has weight zero")
        basis = self.solver.basis
        recoding = self.steps.recoding(summary.moments, basis.centre)
        return self.solver.solve(summary.grams, basis.coding(recoding, len(summary.grams)))

    def predict(self, coefficients: np.ndarray, block: Problem, batch: Batch) -> np.ndarray:
        """As `Engine.predict`."""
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
        from daskboot.engines.numerics.design import Design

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
