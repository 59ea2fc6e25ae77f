"""A Pipeline in front of a fast engine: its steps become a recoding, or are refitted on each resample."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from daskboot.data.dataset import take
from daskboot.engines.assembly import build, engine_class, shortened
from daskboot.engines.base import Engine, Predictions, Recoding
from daskboot.engines.numerics.recoding import recode
from daskboot.engines.refit import Refit
from daskboot.engines.wrappers.steps import Plan, plan_of
from daskboot.errors import FitError, Unsupported
from daskboot.models.fitting import Recipe, blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

TRIAL_ROWS = 500  # on which the steps' shortcut is held against the real steps
SAMPLES = 24  # resamples whose recodings show an engine what to expect


class Piped(Engine):
    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        if problem.weights is not None and get_config()["enable_metadata_routing"]:
            raise Unsupported("With metadata routing, sample weights may go to any step.")
        *steps, (final_name, final) = models[0].steps
        self.finals = [model.steps[-1][1] for model in models]
        self.steps = Recipe(Pipeline([*steps, (final_name, Receiver(final))]))
        self.alone = engine_class(final).fast_alone
        self.shared: Shared | None = None
        self.engine: Engine | None = None
        with warnings.catch_warnings(action="ignore"):
            try:
                self.shared = Shared.of(models[0], problem, self.steps)
                self.engine = self._sharing_engine(self.shared)
            except Unsupported:
                if not self.alone:
                    raise
                self._try_afresh()
            if self.shared is not None and self.shared.sparse:
                with _on_trial():  # Engines work on dense matrices, and the model may refuse a sparse one.
                    Refit([shortened(models[0])], problem).predict(self.shared.trial)

    def _sharing_engine(self, shared: "Shared") -> Engine:
        """One engine for all replicates."""
        recoded = bool(shared.plan.rules)
        engine = build(self.finals, replace(self.problem, X=shared.matrix), recoded)
        if recoded:
            engine.anchor(shared.samples())
        self.stand_for(engine, f"the pipeline's steps {'follow from the counts' if recoded else 'are applied once'}")
        return engine

    def _try_afresh(self) -> None:
        """Make sure that an engine can be set up for a replicate of its own."""
        with _on_trial():
            problem, _ = self._own_problem(_trial(len(self.problem.y)))
        treatment = "are refitted on each resample" if self.shared is None else "follow from the counts"
        self.stand_for(build(self.finals, problem), f"the pipeline's steps {treatment}")
        self.releases_gil &= self.shared is not None

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        batch = self.steps.arrange(batch)
        if self.shared is None or self.engine is None:
            return Predictions.joined([self._predict_afresh(batch.only(r)) for r in range(len(batch))])
        if not self.shared.plan.rules:
            return self.engine.predict(batch)
        recoding, odd = self.shared.recoding(batch.counts)
        if not odd.any():
            return self.engine.predict(batch, recoding)
        parts = []
        for r in range(len(batch)):
            if odd[r]:
                parts.append(self._predict_afresh(batch.only(r)))
            else:
                parts.append(self.engine.predict(batch.only(r), recoding.of(slice(r, r + 1))))
        return Predictions.joined(parts)

    def _predict_afresh(self, one: Batch) -> Predictions:
        """Set up an engine for one replicate, unless that is no gain or only the real model can judge it."""
        with suppress(Unsupported, FitError):
            if self.alone and len(one.rows):
                problem, own = self._own_problem(one)
                return build(self.finals, problem).predict(own)
        return self.declining(one)

    def _own_problem(self, one: Batch) -> tuple[Problem, Batch]:
        """One replicate's rows as its model sees them."""
        if self.shared is not None:
            recoding, odd = self.shared.recoding(one.counts)
            if not odd[0]:
                return replace(self.problem, X=recode(self.shared.matrix, recoding, 0)), one
        tables = _transformed(self.steps, self.problem, one)
        if self.shared is None and sparse.issparse(tables[0]):
            raise Unsupported("The pipeline's steps give a sparse matrix.")
        return _distinct(self.problem, one, *(_dense(self.problem, table) for table in tables))


@dataclass(frozen=True)
class Shared:
    """The matrix that all replicates recode, by a plan that has been held against the real steps."""

    plan: Plan
    matrix: np.ndarray
    gappy: np.ndarray  # (p,) which columns hold NaN
    trial: Batch
    sparse: bool = False  # whether the real steps would hand the model a sparse matrix

    @classmethod
    def of(cls, pipeline: Any, problem: Problem, steps: Recipe) -> Self:
        if sparse.issparse(problem.X):
            raise Unsupported("The features are sparse.")
        try:
            plan = plan_of([step for _, step in pipeline.steps[:-1]], Plan(problem.X))
            matrix = plan.matrix()
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Unsupported(f"The pipeline's steps failed on the whole table: {error}") from error
        if plan.rules and np.isinf(matrix).any():
            raise Unsupported("The features have infinite values.")
        gappy = np.isnan(matrix).any(axis=0)
        if set(np.flatnonzero(gappy)) - plan.filled and not get_tags(pipeline.steps[-1][1]).input_tags.allow_nan:
            raise Unsupported("The pipeline's steps leave missing values.")
        return cls(plan, matrix, gappy, _trial(len(matrix)))._checked(problem, steps)

    def recoding(self, counts: np.ndarray) -> tuple[Recoding, np.ndarray]:
        return self.plan.recoding(counts, self.gappy)

    def samples(self) -> Recoding:
        """The recodings of the whole table and of some resamples."""
        rng, n_rows = np.random.default_rng(0), len(self.matrix)
        counts = np.ones((SAMPLES, n_rows), np.int32)
        for row in counts[1:]:
            row[:] = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
        return self.recoding(counts)[0]

    def _checked(self, problem: Problem, steps: Recipe) -> Self:
        trial = self.trial
        if self.recoding(trial.counts)[1][0]:
            trial = replace(trial, counts=trial.counts + 1)
        recoding, odd = self.recoding(trial.counts)
        with _on_trial():
            tables = _transformed(steps, problem, trial)
        ours, real = recoding.apply(self.matrix[trial.rows], 0), _dense(problem, tables[1])
        if odd[0] or ours.shape != real.shape or not np.allclose(ours, real, 1e-5, 1e-5, equal_nan=True):
            raise Unsupported("The pipeline's steps and their shortcut differ on a trial fit.")
        return replace(self, trial=trial, sparse=sparse.issparse(tables[1]))


class Receiver(BaseEstimator):
    """Stands in for a pipeline's model, with its seeds, and keeps the table that the model would get."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.table_ = X
        return self

    def predict(self, X: Any) -> Any:
        return X


def _transformed(steps: Recipe, problem: Problem, one: Batch) -> tuple[Any, Any]:
    """What the real steps make of the drawn rows, and of those to predict."""
    with blaming(steps.model, one.replicates[0]):
        fitted = steps.fit(problem, one.drawn(0), int(one.seeds[0])).model
        if fitted is not None:
            return fitted[-1].table_, fitted.predict(take(problem.X, one.rows))
    raise Unsupported("A resample has a single class.")


def _dense(problem: Problem, table: Any) -> np.ndarray:
    return replace(problem, X=table.toarray() if sparse.issparse(table) else table).matrix


@contextmanager
def _on_trial() -> Iterator[None]:
    try:
        yield
    except FitError as error:
        raise Unsupported(f"The pipeline failed a trial fit: {error.__cause__}") from error


def _distinct(problem: Problem, one: Batch, train: np.ndarray, test: np.ndarray) -> tuple[Problem, Batch]:
    """A problem of the training rows and then those to predict. Copies that came out alike are one row."""
    drawn = one.drawn(0)
    rows, first, order = np.unique(drawn, return_index=True, return_inverse=True)
    if (np.abs(train - train[first[order]]) > 1e-12 * np.abs(train).max(axis=0)).any():
        rows, first, order = drawn, np.arange(len(drawn)), np.arange(len(drawn))
    every = np.concatenate([rows, one.rows])
    weights = None if problem.weights is None else problem.weights[every]
    groups = every if problem.groups is None else problem.groups[every]
    own = Problem(np.vstack([train[first], test]), problem.y[every], problem.output, problem.classes, weights, groups)
    counts = np.bincount(order, minlength=len(every)).astype(np.int32)
    return own, replace(Batch.of(one.replicates, one.seeds, counts[None], [order]), ordered=one.ordered)


def _trial(n_rows: int) -> Batch:
    """One resample, with a few of its undrawn rows to predict."""
    rng = np.random.default_rng(0)
    counts = np.bincount(rng.integers(1, n_rows, size=n_rows), minlength=n_rows).astype(np.int32)
    rows = np.sort(rng.permutation(np.flatnonzero(counts == 0))[:TRIAL_ROWS]).astype(np.uint32)
    return Batch(np.zeros(1, np.int64), np.zeros(1, np.int64), counts[None], rows, np.array([0, len(rows)]))
