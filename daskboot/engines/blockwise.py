"""Fitting any model on rows that no process holds at once, as long as one resample fits in memory."""

from collections.abc import Sequence

from daskboot.engines.base import BlockDraws, BlockEngine, Fits, Gatherer, ResampleSize, SeparateFits
from daskboot.engines.choice import driver_for, footprint_of
from daskboot.engines.drawn import Drawn
from daskboot.models.estimator import Estimator
from daskboot.plan import REFIT, Gathers, Pass

REFIT_COPIES = 2  # of a resample, beside its distinct rows: the one that the model gets, and what it makes of that
DRAW_BYTES = 40  # for each drawn row: its position, count, label and place in the order


class Gathering(BlockEngine, Gatherer):
    """Brings a replicate's drawn rows together, and fits them with the engine of the pass."""

    gathers = Gathers.ROWS

    def __init__(self, models: Sequence[Estimator], decision: Pass) -> None:
        self.models = models
        self.decision = decision

    def replicate_bytes(self, size: ResampleSize) -> float:
        footprint = footprint_of(self.models[0], self.decision.engine)
        n_held = size.n_drawn * (footprint.shared + footprint.per_thread)
        if self.decision.engine == REFIT:
            n_held = size.n_distinct + REFIT_COPIES * size.n_drawn
        return n_held * size.row_bytes + DRAW_BYTES * size.n_drawn

    def gather(self, block: BlockDraws) -> list[Drawn]:
        return [Drawn.of(block)]

    def merge(self, *parts: list[Drawn]) -> list[Drawn]:
        return [drawn for part in parts for drawn in part]

    def solve(self, merged: list[Drawn]) -> Fits:
        drawn = Drawn.joined(merged)
        if not len(drawn.problem.y):  # Such a replicate predicts no row either.
            return SeparateFits(len(self.models), [None] * len(drawn.batch))
        return driver_for(self.decision, self.models, drawn.problem, split=True).fit(drawn.batch)
