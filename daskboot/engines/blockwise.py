"""Fitting any model on rows that no process holds at once, as long as one resample fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskboot.engines.base import BlockEngine, Fits, SeparateFits
from daskboot.engines.choice import driver_for, footprint_of
from daskboot.models.estimator import Estimator
from daskboot.plan import REFIT, Gathers, Pass
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

REFIT_COPIES = 3  # of a resample: its distinct rows, the resample itself, and what the model makes of it
DRAW_BYTES = 40  # for each drawn row: its position, count, label and place in the order


@dataclass(frozen=True)
class Drawn:
    """The distinct rows that one replicate draws from one block, in the order of the data."""

    problem: Problem
    batch: Batch  # with counts for these rows alone, and none to predict


class Gathering(BlockEngine):
    """Brings a replicate's drawn rows together, and fits them with the engine of the pass."""

    gathers = Gathers.ROWS

    def __init__(self, models: Sequence[Estimator], decision: Pass) -> None:
        self.models = models
        self.decision = decision

    def replicate_bytes(self, n_drawn: int, row_bytes: float) -> float:
        footprint = footprint_of(self.models[0], self.decision.engine)
        copies = REFIT_COPIES if self.decision.engine == REFIT else footprint.shared + footprint.per_thread
        return n_drawn * (copies * row_bytes + DRAW_BYTES)

    def gather(self, block: Problem, start: int, batch: Batch) -> list[Drawn]:
        at = np.flatnonzero(batch.counts.any(axis=0))
        no_rows = np.empty(0, batch.rows.dtype)  # An empty slice would keep all of the block's rows alive.
        own = replace(batch, counts=batch.counts[:, at], rows=no_rows, bounds=np.zeros_like(batch.bounds))
        return [Drawn(replace(block.take(at), numbers=start + at), own)]

    def merge(self, *parts: list[Drawn]) -> list[Drawn]:
        return [drawn for part in parts for drawn in part]

    def solve(self, merged: list[Drawn]) -> Fits:
        problem = Problem.stacked([part.problem for part in merged])
        counts = np.ascontiguousarray(np.hstack([part.batch.counts for part in merged]))
        batch = replace(merged[0].batch, counts=counts)
        merged.clear()  # The fit needs their memory.
        if not len(problem.y):  # Such a replicate predicts no row either.
            return SeparateFits(len(self.models), [None] * len(batch))
        if batch.orders is not None and problem.numbers is not None:
            batch = replace(batch, orders=[problem.numbers.searchsorted(order) for order in batch.orders])
        return driver_for(self.decision, self.models, problem, split=True).fit(batch)
