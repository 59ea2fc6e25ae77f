"""A Pipeline in front of a fast engine: its steps become a recoding, or are refitted on each resample."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from daskboot.data.dataset import take
from daskboot.engines.assembly import build, engine_class
from daskboot.engines.base import Engine, Predictions
from daskboot.engines.numerics.arrays import gappy_columns, precision_of
from daskboot.engines.numerics.recoding import Recoding, dense_of
from daskboot.engines.wrappers.steps import Reading, read, steps_of
from daskboot.engines.wrappers.words import Words, counts_words
from daskboot.errors import FitError, Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.fitting import Recipe, blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_TRIAL_ROWS = 500  # on which the steps' shortcut is held against the real steps
_TRIAL_TOLERANCE = 1e-5  # enough for steps that work in single precision
_SAMPLES = 24  # resamples whose recodings show an engine what to expect
_ALIKE = 1e-12  # the share of a column's size within which two copies of a row came out the same


class Piped(Engine):
    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        steps = steps_of(models[0], problem)
        *named_steps, (final_name, final) = models[0].steps
        self.finals = [model.steps[-1][1] for model in models]
        self.steps = Recipe(Pipeline([*named_steps, (final_name, Receiver(final))]))
        self.kind = engine_class(final)
        self.shared: Shared | None = None
        self.words: Words | None = None
        self.engine: Engine | None = None
        with warnings.catch_warnings(action="ignore"):
            if counts_words(steps):
                self.words = Words(steps, problem.X)
                self._try_afresh("follow from the counts, and each text is split into words once")
                return
            try:
                self.shared = Shared.of(steps, final, problem, self.steps)
                self.engine = self._sharing_engine(self.shared)
            except Unsupported:
                if not self.kind.fast_alone:
                    raise
                self._try_afresh("are refitted on each resample" if self.shared is None else "follow from the counts")
                self.releases_gil &= self.shared is not None

    def _sharing_engine(self, shared: "Shared") -> Engine:
        """One engine for all replicates."""
        reading = shared.reading
        if reading.mixing is not None and not self.kind.takes_axes:
            raise Unsupported("Each resample mixes the columns in its own way, so the resamples share no work.")
        table = reading.matrix() if self.kind.takes_sparse else self._dense_reading(reading)
        problem = replace(self.problem, X=table.astype(shared.precision, copy=False))
        engine = build(self.finals, problem, recoded=not reading.is_fixed)
        if reading.is_fixed:
            self.stand_for(engine, "the pipeline's steps are applied once")
        else:
            engine.anchor(shared.samples())
            self.stand_for(engine, "the pipeline's steps follow from the counts")
        return engine

    def _dense_reading(self, reading: Reading) -> np.ndarray:
        if sparse.issparse(reading.table) and not self.kind.densifies:
            raise Unsupported("The pipeline's steps give a sparse matrix.")
        return reading.dense()

    def _try_afresh(self, treatment: str) -> None:
        """Make sure that an engine can be set up for a replicate of its own."""
        with _on_trial():
            problem, _, _ = self._own_problem(_trial(len(self.problem.y)))
        self.stand_for(build(self.finals, problem), f"the pipeline's steps {treatment}")
        self.light = False
        self.min_batch = 1

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        batch = self.steps.arrange(batch)
        if self.shared is None or self.engine is None:
            return Predictions.joined([self._predict_afresh(batch.only(r)) for r in range(len(batch))])
        if self.shared.reading.is_fixed:
            return self.engine.predict(batch)
        recoding, odd = self.shared.reading.recoding(batch.counts)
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
            if len(one.rows) and (self.kind.fast_alone or self.words is not None):
                problem, own, chosen = self._own_problem(one)
                predictions = self._predict_alone(problem, own)
                for model in range(len(self.finals)):
                    predictions.note_choice(model, one.replicates[0], chosen)
                return predictions
        return self.declining(one)

    def _predict_alone(self, problem: Problem, one: Batch) -> Predictions:
        if self.kind.fast_alone:
            return build(self.finals, problem).predict(one)
        # Such an engine tries a table with fits of its own, unless it is recoded. That has been done.
        return build(self.finals, problem, recoded=True).predict(one, Recoding.identity(1, problem.n_features))

    def _own_problem(self, one: Batch) -> tuple[Problem, Batch, Settings]:
        """One replicate's rows as its model sees them, and what any searches among the steps chose."""
        if self.words is not None:
            return replace(self.problem, X=self.words.features(one.counts[0])), one, {}
        if self.shared is not None:
            recoding, odd = self.shared.reading.recoding(one.counts)
            if not odd[0]:
                return replace(self.problem, X=recoding.apply(self._dense_reading(self.shared.reading), 0)), one, {}
        *tables, chosen = _transformed(self.steps, self.problem, one)
        if (self.shared is None or not self.kind.densifies) and sparse.issparse(tables[0]):
            raise Unsupported("The pipeline's steps give a sparse matrix.")
        return *_distinct(self.problem, one, *(_dense(self.problem, table) for table in tables)), chosen


@dataclass(frozen=True)
class Shared:
    """The reading of a pipeline's steps, which has been held against the real ones."""

    reading: Reading
    precision: type[np.floating]  # of the table that those hand to the model

    @classmethod
    def of(cls, steps: Sequence[Estimator], final: Estimator, problem: Problem, recipe: Recipe) -> Self:
        reading = read(steps, Reading(problem.X))
        values = reading.table.data if sparse.issparse(reading.table) else reading.table
        if not reading.is_fixed and np.isinf(values).any():
            raise Unsupported("The features have infinite values.")
        if set(gappy_columns(reading.table)) - reading.filled and not get_tags(final).input_tags.allow_nan:
            raise Unsupported("The pipeline's steps leave missing values.")
        trial = _trial(len(problem.y))
        if reading.recoding(trial.counts)[1][0]:
            trial = replace(trial, counts=trial.counts + 1)
        recoding, odd = reading.recoding(trial.counts)
        if odd[0]:
            raise Unsupported("What the pipeline's steps learn from this table does not follow from the counts.")
        with _on_trial():
            _, real, _ = _transformed(recipe, problem, trial)
        ours = recoding.apply(dense_of(reading.table[trial.rows]), 0)
        theirs = _dense(problem, real)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, _TRIAL_TOLERANCE, _TRIAL_TOLERANCE, True):
            raise Unsupported("The pipeline's steps and their shortcut differ on a trial fit.")
        return cls(reading, precision_of(real))

    def samples(self) -> Recoding:
        """The recodings of the whole table and of some resamples."""
        rng = np.random.default_rng(0)
        n_rows = self.reading.table.shape[0]
        counts = np.ones((_SAMPLES, n_rows), np.int32)
        for row in counts[1:]:
            row[:] = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
        return self.reading.recoding(counts)[0]


class Receiver(BaseEstimator):
    """Stands in for a pipeline's model, with its seeds, and keeps the table that the model would get."""

    def __init__(self, model: Estimator) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.table_ = X
        return self

    def predict(self, X: Any) -> Any:
        return X


def _transformed(steps: Recipe, problem: Problem, one: Batch) -> tuple[Any, Any, Settings]:
    """What the real steps make of the drawn rows, and of those to predict, and what they chose."""
    with blaming(steps.model, one.replicates[0]):
        fitted = steps.fit(problem, one.drawn(0), int(one.seeds[0]))
        if fitted.model is not None:
            return fitted.model.steps[-1][1].table_, fitted.model.predict(take(problem.X, one.rows)), fitted.chosen
    raise Unsupported("A resample has a single class.")


def _dense(problem: Problem, table: Any) -> np.ndarray:
    if library(table) == "polars":  # as steps give it after `set_output`
        table = table.to_numpy()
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
    if (np.abs(train - train[first[order]]) > _ALIKE * np.abs(train).max(axis=0)).any():
        rows = drawn
        first = np.arange(len(drawn))
        order = np.arange(len(drawn))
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
    rows = np.sort(rng.permutation(np.flatnonzero(counts == 0))[:_TRIAL_ROWS]).astype(np.uint32)
    return Batch(np.zeros(1, np.int64), np.zeros(1, np.int64), counts[None], rows, np.array([0, len(rows)]))
