"""The linear engine on rows that come a block at a time: their sums of products simply add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from daskboot.engines.base import BlockDraws, BlockEngine, Engine, Fits, Gatherer, Predictions, ResampleSize
from daskboot.engines.linear.engine import solver_for
from daskboot.engines.linear.gram import grams
from daskboot.engines.linear.slabs import Encoder, Slab, read_part
from daskboot.engines.linear.solver import Solver
from daskboot.engines.numerics.arrays import row_weights, targets_of
from daskboot.engines.wrappers.steps import steps_of
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import blaming
from daskboot.models.inspection import served_step
from daskboot.plan import Gathers
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

SUMMARY_COPIES = 4  # as summaries are moved to one centre, added and solved


@dataclass(frozen=True)
class Summary:
    """All that R replicates need to know of some rows."""

    replicates: np.ndarray
    centre: np.ndarray  # (p,) about which the sums are taken; NaN for a feature that has shown no value yet
    grams: np.ndarray  # (R, columns, columns)
    observed: list[Any]  # by each recoder of the pipeline's steps


class SummedFits(Fits):
    def __init__(self, encoder: Encoder, coefficients: np.ndarray, centre: np.ndarray) -> None:
        self.encoder = encoder
        self.coefficients = coefficients  # (R, models, outputs, inputs)
        self.centre = centre
        self.declined = np.zeros(len(coefficients), bool)

    def predict(self, rows: Problem, batch: Batch) -> Predictions:
        inputs = slice(self.encoder.basis.inputs)
        values = np.empty((self.coefficients.shape[1], len(batch.rows), rows.width))
        for slab in self.encoder.slabs(rows, batch.replicates[0]):
            at, own = _within(batch, slab.rows)
            move = self.encoder.move(slab.centre, self.centre)
            moved = self.coefficients if move is None else self.coefficients @ move[inputs, inputs].T
            values[:, at] = slab.design.predict(moved, own)
        return Predictions.of(values, self.declined.copy())


class LinearBlocks(Engine, BlockEngine, Gatherer):
    """Its `problem` is a sample of the rows, which may set how sums are kept but never the answer."""

    reason = "The data is larger than memory, so each block's sums of products are added up and solved."
    gathers = Gathers.SUMS
    min_batch = 16

    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        super().__init__(models, problem)
        finals = [served_step(model) for model in models]
        if hasattr(finals[0], "regressor") or hasattr(finals[0], "estimator"):
            raise Unsupported(f"The fit of {type(finals[0]).__name__} does not follow from sums.")
        steps = steps_of(models[0], problem)
        self.shared, X = read_part(steps, problem)
        incomplete = np.array(sorted(self.shared.filled), int)
        solver = solver_for(finals, is_sparse=not isinstance(X, np.ndarray))
        self.solver: Solver = solver(finals, X, targets_of(problem), incomplete)
        self.encoder = Encoder(steps, finals[0], self.solver.basis, X)
        n_moments = 4 * sum(stop - start for start, stop, _ in self.shared.recoders)
        self.summary_bytes = 8 * (self.solver.basis.size**2 + n_moments)  # of one replicate

    def replicate_bytes(self, size: ResampleSize) -> float:
        return SUMMARY_COPIES * self.summary_bytes

    def fit(self, batch: Batch) -> Fits:
        return self.solve(self.gather(BlockDraws(self.problem, 0, batch)))

    def gather(self, block: BlockDraws) -> Summary:
        def of_slab(slab: Slab) -> Summary:
            counts = np.ascontiguousarray(batch.counts[:, slab.rows])
            sums = grams(slab.design, counts, weights[slab.rows])
            return Summary(batch.replicates, slab.centre, sums, slab.shared.observe(counts))

        batch = block.batch
        weights = row_weights(block.problem)
        return reduce(self._add, map(of_slab, self.encoder.slabs(block.problem, batch.replicates[0])))

    def merge(self, *parts: Summary) -> Summary:
        return reduce(self._add, parts)

    def _add(self, one: Summary, other: Summary) -> Summary:
        centre = np.where(np.isnan(one.centre), other.centre, one.centre)
        move = self.encoder.move(other.centre, centre)
        sums = one.grams + (other.grams if move is None else move.T @ other.grams @ move)
        return Summary(one.replicates, centre, sums, [a + b for a, b in zip(one.observed, other.observed, strict=True)])

    def solve(self, merged: Summary) -> Fits:
        self._insist(merged.replicates, merged.grams[:, 0, 0] > 0, "every drawn row has weight zero")
        recoding, irregular = self.shared.recoding_from(merged.observed, len(merged.grams))
        self._insist(merged.replicates, ~irregular, "a feature has no value in the drawn rows")
        basis = replace(self.solver.basis, centre=np.nan_to_num(merged.centre))
        coefficients, settled = self.solver.solve(merged.grams, basis.coding(recoding, len(merged.grams)))
        self._insist(merged.replicates, settled, "collinear features differ too much in scale; add a StandardScaler")
        return SummedFits(self.encoder, coefficients, merged.centre)

    def _insist(self, replicates: np.ndarray, sound: np.ndarray, problem: str) -> None:
        """No process holds the rows on which the model itself could be asked."""
        for replicate in replicates[~sound]:
            with blaming(self.solver.model, replicate):
                raise ValueError(problem)


def _within(batch: Batch, rows: slice) -> tuple[np.ndarray, Batch]:
    """Where some consecutive rows lie in `batch.rows`, and the batch that predicts just those."""
    ends = np.array([rows.start, rows.stop], np.uint32)
    spans = [np.arange(*batch.bounds[r] + batch.rows[batch.span(r)].searchsorted(ends)) for r in range(len(batch))]
    at = np.concatenate(spans)
    bounds = np.cumsum([0, *map(len, spans)])
    return at, replace(batch, counts=batch.counts[:, rows], rows=batch.rows[at] - ends[0], bounds=bounds)
