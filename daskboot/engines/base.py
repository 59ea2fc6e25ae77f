"""What an engine is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.description import shown
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.tally import Choices, Scores


@dataclass(frozen=True)
class Predictions:
    """What an engine makes of a batch. A label is given as its position in `problem.classes`."""

    values: np.ndarray  # (models, batch.rows, width) C-ordered float64; undefined for a declined replicate
    declined: np.ndarray  # (replicates,) bool: those that only the model's own `fit` can answer
    choices: Choices = field(default_factory=dict)  # under the positions in `values` and the replicates' numbers
    scores: Scores = field(default_factory=dict)  # likewise; they are no engine's concern

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Those of consecutive batches, as one."""
        values = np.concatenate([part.values for part in parts], axis=1)
        choices = {key: chosen for part in parts for key, chosen in part.choices.items()}
        return cls(values, np.concatenate([part.declined for part in parts]), choices)

    def note_choice(self, model: int, replicate: int, chosen: Mapping[str, object]) -> None:
        if chosen:
            self.choices.setdefault((model, int(replicate)), {}).update(chosen)


class Engine(ABC):
    """A fast way to get replicates' predictions: counts go in, and predictions come out.

    The constructor prepares what all replicates share, or raises `Unsupported`. `predict` is then called
    from several threads at once, and a replicate's predictions must not depend on its batch. An engine never
    falls back on the model: it declines the replicate, and the `Driver` refits it.

    With `recoded`, a pipeline's steps fill, scale and drop columns anew for each replicate. NaN in
    `problem.matrix` then marks a value to fill, `prepare_for` is called once, and `predict` gets a `Recoding`.
    """

    reason: str  # one sentence for the result: why this engine is fast
    sweeps: ClassVar[tuple[str, ...]] = ()  # parameters in which the models of one pass may differ
    takes_recodings: ClassVar[bool] = False
    n_sample_recodings: ClassVar[int] = 1  # that `prepare_for` is to be shown
    takes_axes: ClassVar[bool] = False  # whether a recoding may have `axes`, as after PCA
    takes_sparse: ClassVar[bool] = False  # whether it keeps sparse features sparse
    densifies: ClassVar[bool] = True  # whether the model takes a sparse matrix to mean the same as a dense one
    fast_alone: ClassVar[bool] = False  # whether it beats the model's fit even if set up for a single replicate
    random: bool = False  # whether chance or the model's own rounding may settle ties otherwise than the engine does
    meets_ties: bool = False  # whether a tie can set all of a fit apart, so that one differing fit proves nothing
    stops_by_rounding: bool = False  # whether rounding can end the model's solver a step sooner or later
    releases_gil: bool = True  # whether threads run it in parallel, and safely
    light: bool = False  # whether a replicate takes about as long as reading the rows does
    trial_rows: int = 0  # on which the model reaches its limits, such as that on a tree's leaves
    min_batch: int = 1  # replicates worth taking together however many rows there are

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        if recoded and not self.takes_recodings:
            raise Unsupported("This engine needs the same features in every resample.")
        self.models = models
        self.problem = problem

    @classmethod
    def trial_settings(cls, model: Estimator) -> dict[str, Any]:
        """Parameters for the trial against the real model, such as fewer of some fits that are all made alike."""
        return {}

    @classmethod
    def n_rounds(cls, model: Estimator) -> int:
        """For boosting, whose shorter models are stages of the longest. 0 for any other model."""
        return 0

    def prepare_for(self, samples: Recoding) -> None:  # noqa: B027
        """Hear what recodings to expect: first the whole table's, then those of some resamples."""

    @abstractmethod
    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        """Each model's predictions for `batch.rows`."""

    def inherit_from(self, inner: "Engine", remark: str) -> None:
        """For a wrapper: take on the traits of the engine beneath it, and add a remark to its reason."""
        self.reason = f"{inner.reason.removesuffix('.')}; {remark}."
        self.random = inner.random
        self.meets_ties = inner.meets_ties
        self.stops_by_rounding = inner.stops_by_rounding
        self.releases_gil = inner.releases_gil
        self.light = inner.light
        self.trial_rows = inner.trial_rows
        self.min_batch = inner.min_batch

    def blank(self, batch: Batch) -> Predictions:
        """Room for the result of `predict`, with no replicate declined."""
        values = np.empty((len(self.models), len(batch.rows), self.problem.width))
        return Predictions(values, np.zeros(len(batch), bool))

    def declining(self, batch: Batch) -> Predictions:
        """The answer that declines every replicate."""
        return Predictions(self.blank(batch).values, np.ones(len(batch), bool))


class BlockEngine(Engine):
    """An engine whose fit needs only sums over the rows, so that no process has to hold them all.

    Its `problem` is a sample of the rows, which may set how sums are kept but never the answer.
    """

    summary_bytes: int  # of one replicate

    @abstractmethod
    def summarise(self, block: Problem, batch: Batch) -> Any:
        """All that the replicates need to know of one block of rows."""

    @abstractmethod
    def merge(self, *summaries: Any) -> Any: ...

    @abstractmethod
    def solve(self, summary: Any) -> Any:
        """The fitted models, from the summary of all blocks."""

    @abstractmethod
    def predict_block(self, fits: Any, block: Problem, batch: Batch) -> np.ndarray:
        """The `values` of `Predictions`, for one block."""

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        fits = self.solve(self.summarise(self.problem, batch))
        return Predictions(self.predict_block(fits, self.problem, batch), np.zeros(len(batch), bool))


Rule = Collection[Any] | Callable[[Any], bool]  # for one parameter: its allowed values, or a test of them


def anything(value: Any) -> bool:
    return True


def any_value(*names: str) -> dict[str, Rule]:
    """The rules for parameters that may have any value."""
    return dict.fromkeys(names, anything)


def is_seed(value: Any) -> bool:
    return value is None or isinstance(value, Integral)


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


class Unexpected(Unsupported):
    """An engine has failed, or a library has changed under it. The user is warned that this costs speed."""


def require(model: Estimator, rules: Mapping[str, Rule]) -> None:
    """Raise `Unsupported` unless each parameter of the model has a rule, and a value that the rule allows."""
    kind = type(model).__name__
    for name, value in model.get_params(deep=False).items():
        if name not in rules:
            raise Unexpected(f"No fast engine knows the parameter {name!r} of {kind}.")
        rule = rules[name]
        if not (rule(value) if callable(rule) else any(_same(value, allowed) for allowed in rule)):
            raise Unsupported(f"No fast engine knows {kind}({name}={shown(value, name)}).")


def at_most(model: Estimator, parameter: str, limit: int) -> dict[str, Any]:
    """The `trial_settings` that cap a count, such as that of trees. A bad value stays, to be refused."""
    value = getattr(model, parameter)
    return {parameter: limit} if isinstance(value, Integral) and int(value) > limit else {}


def _same(value: Any, allowed: Any) -> bool:
    return value is allowed or (np.isscalar(value) and value == allowed)
