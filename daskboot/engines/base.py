"""What an engine is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.adapters import adapter_for
from daskboot.models.description import shown
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted
from daskboot.plan import Gathers
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.tally import Choices


@dataclass(frozen=True)
class Predictions:
    """What the fits of a batch predict. A label is given as its position in `problem.classes`."""

    values: np.ndarray  # (models, batch.rows, width) C-ordered float64; undefined for a declined replicate
    declined: np.ndarray  # (replicates,) bool: those that only the model's own `fit` can answer
    refitted: np.ndarray  # (replicates,) bool: those that the model's own `fit` has answered
    choices: Choices = field(default_factory=dict)  # under the positions in `values` and the replicates' numbers

    @classmethod
    def of(cls, values: np.ndarray, declined: np.ndarray, choices: Choices | None = None) -> Self:
        """The predictions of a fast engine."""
        return cls(values, declined, np.zeros_like(declined), choices or {})

    @classmethod
    def declining(cls, n_models: int, rows: Problem, batch: Batch) -> Self:
        return cls.of(np.empty((n_models, len(batch.rows), rows.width)), np.ones(len(batch), bool))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The predictions of consecutive batches, as one."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            values=np.concatenate([part.values for part in parts], axis=1),
            declined=np.concatenate([part.declined for part in parts]),
            refitted=np.concatenate([part.refitted for part in parts]),
            choices={key: chosen for part in parts for key, chosen in part.choices.items()},
        )


class Fits(ABC):
    """The fitted models of a batch of replicates. They are small, can be pickled, and hold no link to their engine."""

    declined: np.ndarray  # (replicates,) bool

    @abstractmethod
    def predict(self, rows: Problem, batch: Batch) -> Predictions:
        """Predict any rows. `batch` has the same replicates, and says which of the rows each one predicts.

        Raises `Unsupported` for rows that the model cannot take.
        """

    def real(self, model: int, r: int) -> Fitted | None:
        """A fitted copy of the user's own model, if the r-th replicate has one."""
        return None


class Fit(ABC):
    """The fitted models of one replicate. A sweep's shorter or shallower models are views of its largest."""

    fitted: Sequence[Fitted] = ()  # copies of the user's own models, if the fit consists of those
    is_refit: bool = False  # whether no engine had a part in it

    @abstractmethod
    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        """(models, len(at), rows.width) predictions of the rows at some positions."""

    def decision_function(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        """(models, len(at), scores) what a classifier's method of this name gives."""
        raise Unsupported("The fast engine has no decision function.")


class SeparateFits(Fits):
    """Replicates that were fitted one by one. A declined replicate has None."""

    def __init__(self, n_models: int, each: Sequence[Fit | None]) -> None:
        self.n_models = n_models
        self.each = each
        self.declined = np.array([fit is None for fit in each])

    def predict(self, rows: Problem, batch: Batch) -> Predictions:
        values = np.empty((self.n_models, len(batch.rows), rows.width))
        predictions = Predictions.of(values, self.declined & (batch.n_scored > 0))
        for r in np.flatnonzero(batch.n_scored).tolist():
            if (fit := self.each[r]) is None:
                continue
            values[:, batch.span(r)] = fit.predict(rows, batch.rows[batch.span(r)])
            predictions.refitted[r] = fit.is_refit
            for model, fitted in enumerate(fit.fitted):
                if chosen := fitted.chosen:
                    predictions.choices[model, int(batch.replicates[r])] = chosen
        return predictions

    def real(self, model: int, r: int) -> Fitted | None:
        fit = self.each[r]
        return fit.fitted[model] if fit is not None and fit.fitted else None


class Engine(ABC):
    """A way to fit replicates: counts go in, and fitted models come out.

    The constructor prepares what all replicates share, or raises `Unsupported`. The methods are then called
    from several threads at once, and a replicate's predictions must not depend on its batch. A fast engine never
    falls back on the model: it declines the replicate, and the `Driver` refits it.

    With `recoded`, a pipeline's steps fill, scale and drop columns anew for each replicate. NaN in
    `problem.matrix` then marks a value to fill, `prepare_for` is called once, and `predict` gets a `Recoding`.
    """

    reason: str  # one sentence for the result: why this engine is fast
    takes_recodings: ClassVar[bool] = False
    n_sample_recodings: ClassVar[int] = 1  # that `prepare_for` is to be shown
    takes_axes: ClassVar[bool] = False  # whether a recoding may have `axes`, as after PCA
    takes_sparse: ClassVar[bool] = False  # whether a pipeline's shortcut may hand it a sparse matrix
    zeros_are_values: ClassVar[bool] = True  # whether the model takes a sparse matrix for the same as a dense one
    random: bool = False  # whether chance or the model's own rounding may settle ties otherwise than the engine does
    meets_ties: bool = False  # whether a tie can set all of a fit apart, so that one differing fit proves nothing
    stops_by_rounding: bool = False  # whether rounding can end the model's solver a step sooner or later
    finds_optimum: ClassVar[bool] = False  # whether it goes on to where the model's own solver is only heading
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

    def fit(self, batch: Batch) -> Fits:
        """An engine that gains only on its own rows, such as by lists of their neighbours, declines every replicate."""
        return SeparateFits(len(self.models), [None] * len(batch))

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        """Fit, and predict the engine's own `batch.rows`. An engine may have a shortcut for that."""
        return self.fit(batch).predict(self.problem, batch)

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
        """Room for the result of `fit_predict`, with no replicate declined."""
        values = np.empty((len(self.models), len(batch.rows), self.problem.width))
        return Predictions.of(values, np.zeros(len(batch), bool))

    def declining(self, batch: Batch) -> Predictions:
        return Predictions.declining(len(self.models), self.problem, batch)


class OneByOne(Engine):
    """An engine that gains nothing from fitting several replicates together."""

    @abstractmethod
    def fit_one(self, one: Batch) -> Fit | None:
        """The fit of a batch of one replicate, or None to decline it."""

    def fit(self, batch: Batch) -> SeparateFits:
        return SeparateFits(len(self.models), [self.fit_one(one) for one in batch.singly()])

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        """Each fit is dropped before the next is made."""
        parts = []
        for r, one in enumerate(batch.singly()):
            own_recoding = recoding and recoding.only(r)
            fit, rows = self.fit_to_predict(one, own_recoding) if len(one.rows) else (None, self.problem)
            parts.append(SeparateFits(len(self.models), [fit]).predict(rows, one))
        return Predictions.joined(parts)

    def fit_to_predict(self, one: Batch, recoding: Recoding | None) -> tuple[Fit | None, Problem]:
        """A fit that has to predict only once, and the engine's rows as that fit takes them."""
        if recoding is None:
            return self.fit_one(one), self.problem
        rows = replace(self.problem, X=recoding.apply(self.problem.matrix, 0))
        return type(self)(self.models, rows).fit_one(one), rows


class ResampleSize(NamedTuple):
    n_drawn: int
    n_distinct: int
    row_bytes: float


class BlockDraws(NamedTuple):
    """A block of rows, and what some replicates draw from it."""

    problem: Problem
    start: int  # its position in the data
    batch: Batch


class BlockEngine(ABC):
    """A way to fit replicates on rows that no process holds at once. It is also a `Gatherer` or a `Rereader`."""

    gathers: ClassVar[Gathers]
    min_batch: int = 1  # replicates that share one pass over a block

    @abstractmethod
    def replicate_bytes(self, size: ResampleSize) -> float:
        """The memory that it takes to gather and fit one resample."""


class Gatherer(ABC):
    """One pass over the blocks, which many replicates and many workers can share. It is pickled for each block."""

    @abstractmethod
    def gather(self, block: BlockDraws) -> Any:
        """All that the replicates need of one block."""

    @abstractmethod
    def merge(self, *parts: Any) -> Any:
        """What was gathered from several blocks, given in their order."""

    @abstractmethod
    def solve(self, merged: Any) -> "Fits | Gatherer":
        """The fitted models, of which none is declined. Or else the next pass."""


class ReadBlocks(Protocol):
    def __call__(self, with_features: bool = True) -> Iterator[BlockDraws]: ...


class Rereader(ABC):
    """Fits one replicate in one task, and reads the blocks as often as that takes."""

    @abstractmethod
    def fit_from(self, read: ReadBlocks) -> Fits | None:
        """None if only the model's own `fit` can answer."""


def seed_of(model: Estimator, one: Batch) -> int:
    """The `random_state` with which the model itself would be fitted."""
    return int(one.seeds[0] if model.random_state is None else model.random_state)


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
    for name, value in adapter_for(model).parameters(model).items():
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
