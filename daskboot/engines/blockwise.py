"""Fitting on rows that no process holds at once.

A fitter takes from each block what some replicates need, merges those parts, fits, and then predicts a block
at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskboot.data.dataset import stack, take
from daskboot.engines.choice import alike_groups
from daskboot.errors import Unsupported
from daskboot.models.fitting import Recipe, blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Fitter(ABC):
    name: str
    reason: str
    together: int  # replicates to take at a time

    @abstractmethod
    def part_bytes(self, drawn_bytes: float) -> float:
        """The size of a replicate's merged parts, given that of its drawn rows."""

    @abstractmethod
    def gather(self, block: Problem, start: int, batch: Batch) -> Any: ...

    @abstractmethod
    def merge(self, parts: Sequence[Any]) -> Any:
        """The parts are in the order of their blocks."""

    @abstractmethod
    def fit(self, merged: Any) -> Any: ...

    @abstractmethod
    def predict(self, fits: Any, block: Problem, batch: Batch) -> np.ndarray:
        """As `Engine.predict`."""


def fitters(models: Sequence[Any], head: Problem, wanted: str) -> list[tuple[list[int], Fitter]]:
    """Fitters for the models, each with the positions of those that it serves. `head` is the first rows."""
    chosen: list[tuple[list[int], Fitter]] = []
    sampled: list[int] = []
    reason = "The refit engine was asked for."
    for positions in alike_groups(models, lambda model: ("alpha",)):
        try:
            if wanted == "refit":
                raise Unsupported(reason)
            chosen.append((positions, Summed([models[at] for at in positions], head)))
        except Unsupported as refusal:
            sampled, reason = sampled + positions, str(refusal)
    return chosen + ([(sampled, Sampled([models[at] for at in sampled], reason))] if sampled else [])


class Summed(Fitter):
    """Linear models, exact at any size."""

    name = "linear"
    reason = "The data is larger than memory, so each block's sums of products are added up and solved."
    together = 16

    def __init__(self, models: Sequence[Any], head: Problem) -> None:
        from daskboot.engines.linear.blocks import LinearBlocks

        self.linear = LinearBlocks(models, head)

    def part_bytes(self, drawn_bytes: float) -> float:
        return self.linear.summary_bytes

    def gather(self, block: Problem, start: int, batch: Batch) -> Any:
        return self.linear.summarise(block, batch)

    def merge(self, parts: Sequence[Any]) -> Any:
        return self.linear.merge(*parts)

    def fit(self, merged: Any) -> Any:
        return self.linear.solve(merged)

    def predict(self, fits: Any, block: Problem, batch: Batch) -> np.ndarray:
        return self.linear.predict(fits, block, batch)


@dataclass(frozen=True)
class Drawn:
    """The distinct rows that one replicate draws from one block."""

    rows: Problem
    numbers: np.ndarray  # their positions in the data
    batch: Batch  # with counts for these rows alone


class Sampled(Fitter):
    """Any model, as long as one resample fits in memory."""

    name = "refit"
    together = 1

    def __init__(self, models: Sequence[Any], why_not_summed: str) -> None:
        self.models, self.why_not_summed = models, why_not_summed
        self.reason = "The data is larger than memory, so each resample's rows are gathered from all blocks."

    def part_bytes(self, drawn_bytes: float) -> float:
        return drawn_bytes

    def gather(self, block: Problem, start: int, batch: Batch) -> list[Drawn]:
        at = np.flatnonzero(batch.counts[0])
        rows = replace(block, **{name: take(values, at) for name, values in _columns(block).items()})
        return [Drawn(rows, start + at, replace(batch, counts=batch.counts[:, at], rows=np.empty(0, np.uint32)))]

    def merge(self, parts: Sequence[list[Drawn]]) -> list[Drawn]:
        return [drawn for part in parts for drawn in part]

    def fit(self, merged: list[Drawn]) -> Any:
        first, batch = merged[0].rows, merged[0].batch
        rows = replace(
            first, **{name: stack([getattr(each.rows, name) for each in merged]) for name in _columns(first)}
        )
        numbers = np.concatenate([each.numbers for each in merged])
        batch = replace(batch, counts=np.hstack([each.batch.counts for each in merged]))
        fits = []
        for model in self.models:
            with blaming(model, batch.replicates[0]):
                recipe = Recipe(model)
                drawn = recipe.arrange(batch).drawn(0)
                if batch.orders is not None:
                    drawn = np.searchsorted(numbers, drawn)
                fits.append(recipe.fit(rows, drawn, int(batch.seeds[0]), numbers))
        return fits

    def predict(self, fits: Any, block: Problem, batch: Batch) -> np.ndarray:
        predictions = np.empty((len(fits), len(batch.rows), block.width))
        for model, fitted, out in zip(self.models, fits, predictions, strict=True):
            with blaming(model, batch.replicates[0]):
                out[:] = fitted.predict(block, batch.rows) if len(batch.rows) else 0
        return predictions


def _columns(problem: Problem) -> dict[str, Any]:
    return {name: values for name in ("X", "y", "weights", "groups") if (values := getattr(problem, name)) is not None}
