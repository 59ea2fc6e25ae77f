"""Carrying out a pass on rows that no process holds at once.

A fitter takes from each block what some replicates need, merges those parts, fits, and then predicts a block
at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskboot.engines.base import BlockEngine, Predictions
from daskboot.engines.choice import driver_for
from daskboot.errors import FitError
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted, Recipe, blaming
from daskboot.plan import Pass
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Fitter(ABC):
    together: int  # replicates to take at a time

    @abstractmethod
    def gather(self, block: Problem, start: int, batch: Batch) -> Any:
        """`start` is the block's position in the data."""

    @abstractmethod
    def merge(self, parts: Sequence[Any]) -> Any:
        """The parts are in the order of their blocks."""

    @abstractmethod
    def fit(self, merged: Any) -> Any: ...

    @abstractmethod
    def predict(self, fits: Any, block: Problem, start: int, batch: Batch) -> Predictions:
        """As `Driver.predict`."""


class Summed(Fitter):
    """For an engine whose fit follows from sums: exact at any size."""

    def __init__(self, engine: BlockEngine) -> None:
        self.engine = engine
        self.together = engine.min_batch

    def gather(self, block: Problem, start: int, batch: Batch) -> Any:
        return self.engine.summarise(block, batch)

    def merge(self, parts: Sequence[Any]) -> Any:
        return self.engine.merge(*parts)

    def fit(self, merged: Any) -> Any:
        return self.engine.solve(merged)

    def predict(self, fits: Any, block: Problem, start: int, batch: Batch) -> Predictions:
        return Predictions(self.engine.predict_block(fits, block, batch), np.zeros(len(batch), bool))


class LeftOut(Fitter):
    """For optional fits whose rows would not fit in memory. They fail without having gathered any."""

    together = 1

    def gather(self, block: Problem, start: int, batch: Batch) -> None:
        return None

    def merge(self, parts: Sequence[None]) -> None:
        return None

    def fit(self, merged: None) -> None:
        return None

    def predict(self, fits: None, block: Problem, start: int, batch: Batch) -> Predictions:
        raise FitError("The rows do not fit in memory.")


@dataclass(frozen=True)
class Drawn:
    """The distinct rows that some replicates draw, in the order of the data."""

    rows: Problem
    numbers: np.ndarray  # their positions in the data
    batch: Batch  # with counts for these rows alone, and none to predict

    def local_batch(self) -> Batch:
        """The batch, with any listed orders as positions among these rows."""
        if self.batch.orders is None:
            return self.batch
        return replace(self.batch, orders=[np.searchsorted(self.numbers, order) for order in self.batch.orders])


class _Gathering(Fitter):
    """For any model, as long as its resamples fit in memory."""

    def __init__(self, models: Sequence[Estimator]) -> None:
        self.models = models

    def gather(self, block: Problem, start: int, batch: Batch) -> list[Drawn]:
        at = np.flatnonzero(batch.counts.any(axis=0))
        no_rows = np.empty(0, batch.rows.dtype)  # An empty slice would keep all of the block's rows alive.
        own = replace(batch, counts=batch.counts[:, at], rows=no_rows, bounds=np.zeros_like(batch.bounds))
        return [Drawn(block.take(at), start + at, own)]

    def merge(self, parts: Sequence[list[Drawn]]) -> list[Drawn]:
        return [drawn for part in parts for drawn in part]


class FittedOnce(_Gathering):
    """The model's own `fit`, whose result then goes to every block."""

    together = 1

    def fit(self, merged: list[Drawn]) -> list[Fitted]:
        drawn = _joined(merged)
        batch = drawn.local_batch()
        fits = []
        for model in self.models if len(drawn.numbers) else ():
            with blaming(model, batch.replicates[0]):
                recipe = Recipe(model)
                order = recipe.arrange(batch).drawn(0)
                fits.append(recipe.fit(drawn.rows, order, int(batch.seeds[0]), drawn.numbers))
        return fits

    def predict(self, fits: list[Fitted], block: Problem, start: int, batch: Batch) -> Predictions:
        values = np.empty((len(self.models), len(batch.rows), block.width))
        predictions = Predictions(values, np.ones(1, bool))
        for at, fitted in enumerate(fits if len(batch.rows) else ()):
            with blaming(self.models[at], batch.replicates[0]):
                values[at] = fitted.predict(block, batch.rows)
                predictions.note_choice(at, batch.replicates[0], fitted.chosen)
        return predictions


class FittedByBlock(_Gathering):
    """A fast engine keeps no fitted model, so the drawn rows go to every block, and it runs on the two together."""

    def __init__(self, models: Sequence[Estimator], decision: Pass, together: int) -> None:
        super().__init__(models)
        self.decision = decision
        self.together = together

    def fit(self, merged: list[Drawn]) -> Drawn:
        return _joined(merged)

    def predict(self, fits: Drawn, block: Problem, start: int, batch: Batch) -> Predictions:
        if not len(batch.rows):
            return Predictions(np.empty((len(self.models), 0, block.width)), np.zeros(len(batch), bool))
        stop = start + len(block.y)
        before = np.flatnonzero(fits.numbers < start)
        after = np.flatnonzero(fits.numbers >= stop)
        rows = Problem.stacked([fits.rows.take(before), block, fits.rows.take(after)])
        numbers = np.concatenate([fits.numbers[before], np.arange(start, stop), fits.numbers[after]])
        counts = np.hstack([fits.batch.counts[:, before], batch.counts, fits.batch.counts[:, after]])
        together = replace(batch, counts=np.ascontiguousarray(counts), rows=batch.rows + np.uint32(len(before)))
        return driver_for(self.decision, self.models, rows).predict(Drawn(rows, numbers, together).local_batch())


def _joined(parts: Sequence[Drawn]) -> Drawn:
    rows = Problem.stacked([part.rows for part in parts])
    numbers = np.concatenate([part.numbers for part in parts])
    counts = np.hstack([part.batch.counts for part in parts])
    return Drawn(rows, numbers, replace(parts[0].batch, counts=counts))
