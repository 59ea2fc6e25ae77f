"""What a run leaves behind. Results are views of it, and a checkpoint stores it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.dataset import Source
from daskboot.models.estimator import Estimator
from daskboot.plan import Plan
from daskboot.stats.baseline import best_constant
from daskboot.stats.decompose import RowTerms, Totals
from daskboot.stats.tally import Tally


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows that were up for prediction, with their terms under each model."""

    start: int  # the first one's position in the source
    index: pd.Index
    y: np.ndarray  # as the loss takes it: (rows, outputs) floats, or class codes
    weights: np.ndarray | None
    groups: np.ndarray | None  # codes. Under a `Forecast` they are those of the origins that score the rows.
    terms: RowTerms

    def weights_of(self, counted: np.ndarray) -> np.ndarray:
        """Each row's weight in a mean over those that count."""
        return counted * (1.0 if self.weights is None else self.weights)


class ChangedBlocks(Sequence[RowBlock]):
    """Blocks with other terms. They are still read only when asked for."""

    def __init__(self, blocks: Sequence[RowBlock], change: Callable[[RowTerms], RowTerms]) -> None:
        self._blocks = blocks
        self._change = change

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, at: Any) -> Any:
        block = self._blocks[at]
        return replace(block, terms=self._change(block.terms))


@dataclass(frozen=True)
class Baseline:
    """The best constant, or a naive forecast."""

    error: float
    losses: Callable[[RowBlock], np.ndarray]  # Those of a naive forecast are its mean loss at each row's origin.


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    classes: np.ndarray | None
    tally: Tally  # without its sums
    totals: Totals
    blocks: Sequence[RowBlock]  # Those of a dataset larger than memory are read on demand.
    source: Source | None = None  # for looking up other columns; not stored
    models: Sequence[Estimator] = ()  # one for each entry of the plan; not stored
    # For a diagnosis: each scorer's `Standings`, which stats/diagnosis/standings.py describes.
    held_out_scores: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    @property
    def n_resamples(self) -> int:
        return self.tally.n_resamples

    @cached_property
    def baseline(self) -> Baseline:
        """On the rows that any model has predicted."""
        loss = self.tally.loss

        def weights_in(block: RowBlock) -> np.ndarray:
            return block.weights_of(block.terms.n_oob.max(axis=0) > 0)

        if naive_errors := self.plan.naive_errors:

            def of_origins(block: RowBlock) -> np.ndarray:
                return np.take(naive_errors, block.groups)  # type: ignore[arg-type]

            sums = np.sum([(weights_in(each) @ of_origins(each), weights_in(each).sum()) for each in self.blocks], 0)
            return Baseline(float(sums[0] / sums[1]), of_origins)
        constant, error = best_constant(
            loss, self.totals.targets, lambda: ((block.y, weights_in(block)) for block in self.blocks)
        )
        return Baseline(error, lambda block: loss.of_constant(block.y, constant))

    def only(self, model: int) -> "Outcome":
        """One model's part, with nothing of the others."""
        own = slice(model, model + 1)
        records = self.tally.records[self.tally.records["model"] == model]
        records["model"] = 0

        def renumbered(found: dict[tuple[int, int], Any]) -> dict[tuple[int, int], Any]:
            return {(0, replicate): value for (at, replicate), value in found.items() if at == model}

        tally = replace(
            self.tally,
            records=records,
            choices=renumbered(self.tally.choices),
            scores=renumbered(self.tally.scores),
            predictions=renumbered(self.tally.predictions),
        )
        details = {name: sums[own] for name, sums in self.totals.details.items()}
        totals = replace(self.totals, terms=self.totals.terms[own], details=details, n_scored=self.totals.n_scored[own])
        blocks = ChangedBlocks(self.blocks, lambda terms: terms[own])
        return replace(self, plan=self.plan.only(model), tally=tally, totals=totals, blocks=blocks, held_out_scores={})

    @property
    def predicts_one_number(self) -> bool:
        """Whether a prediction is that of one target, or the probability of the second of two classes."""
        loss = self.tally.loss
        if loss.output == "probability":  # A stored result may have only the labels.
            return loss.size == 2 and self.blocks[0].terms.prediction.ndim == 3
        return loss.output == "value" and loss.size == 1


def value_columns(plan: Plan, classes: np.ndarray | None, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Values in the form of y: a column of labels, or one of numbers for each target."""
    if classes is not None:
        return {name: classes[values]}
    targets = plan.data.targets
    if len(targets) == 1:
        return {name: values[:, 0]}
    return {f"{name}_{target}": column for target, column in zip(targets, values.T, strict=True)}


def probability_columns(classes: np.ndarray, name: str, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """Of two classes the second one's, and else a column for each."""
    if len(classes) == 2:
        return {name: probabilities[:, 1]}
    return {f"{name}_{label}": column for label, column in zip(pd.Index(classes), probabilities.T, strict=True)}
