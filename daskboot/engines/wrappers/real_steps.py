"""Fitting a pipeline's own steps to a resample: to check their shortcut, or where they have none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from daskboot.data.types import Table
from daskboot.engines.numerics.arrays import precision_of
from daskboot.engines.numerics.recoding import dense_of
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.errors import FitError, Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.fitting import Recipe, blaming
from daskboot.problem import Problem, take
from daskboot.stats.batch import Batch

_TRIAL_DRAWS = 2_000  # Fitting steps to this many rows costs little more than scikit-learn's fixed overhead.
_TRIAL_ROWS = 500  # on which the shortcut is held against the real steps
_TOLERANCE = 1e-5  # enough for steps that work in single precision
_ALIKE = 1e-12  # the share of a column's size within which two copies of a row came out the same


class Transformed(NamedTuple):
    """What the steps make of one resample."""

    drawn: Table
    predicted: Table
    chosen: Settings  # by any searches among the steps


class TableRecorder(BaseEstimator):
    """Stands in for a pipeline's model, with its seeds, and keeps the table that the model would get."""

    def __init__(self, model: Estimator) -> None:
        self.model = model

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self.table_ = X
        return self

    def predict(self, X: Table) -> Table:
        return X


class RealSteps:
    def __init__(self, pipeline: Pipeline, problem: Problem) -> None:
        *named_steps, (final_name, final) = pipeline.steps
        self.recipe = Recipe(Pipeline([*named_steps, (final_name, TableRecorder(final))]))
        self.problem = problem

    def transform(self, one: Batch) -> Transformed:
        with blaming(self.recipe.model, one.replicates[0]):
            fitted = self.recipe.fit(self.problem, one.drawn(0), int(one.seeds[0]))
            if fitted.model is not None:
                predicted = fitted.model.predict(take(self.problem.X, one.rows))
                return Transformed(fitted.model.steps[-1][1].table_, predicted, fitted.chosen)
        raise Unsupported("A resample has a single class.")

    def check(self, shared: SharedTable) -> type[np.floating]:
        """Raise `Unsupported` unless the shortcut equals the steps. Gives the floats that those hand to the model."""
        n_rows = len(self.problem.y)
        trial = trial_resample(n_rows, min(n_rows, _TRIAL_DRAWS))
        recoding, irregular = shared.recoding(trial.counts)
        if irregular[0] or self._has_one_class(trial):  # With every row drawn, no level or class is lacking.
            trial = replace(trial, counts=trial.counts + 1)
            recoding, irregular = shared.recoding(trial.counts)
        if irregular[0]:
            raise Unsupported("What the pipeline's steps learn from this table does not follow from the counts.")
        with on_trial():
            real = self.transform(trial).predicted
        ours = recoding.apply(dense_of(shared.table[trial.rows]), 0)
        theirs = self._dense(real)
        is_equal = ours.shape == theirs.shape and np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE, equal_nan=True)
        # A sparse matrix can mean something else to a model. The few levels of a small resample may make it dense.
        if not is_equal or (sparse.issparse(real) and not sparse.issparse(shared.table)):
            raise Unsupported("The pipeline's steps and their shortcut differ on a trial fit.")
        return precision_of(real)

    def as_problem(self, one: Batch, tables: Transformed) -> tuple[Problem, Batch]:
        """A problem of the drawn rows and then those to predict. Copies that came out alike are one row."""
        problem = self.problem
        train = self._dense(tables.drawn)
        drawn = one.drawn(0)
        rows, first, order = np.unique(drawn, return_index=True, return_inverse=True)
        if (np.abs(train - train[first[order]]) > _ALIKE * np.abs(train).max(axis=0)).any():
            rows = drawn
            first = order = np.arange(len(drawn))
        every = np.concatenate([rows, one.rows])
        own = Problem(
            X=np.vstack([train[first], self._dense(tables.predicted)]),
            y=problem.y[every],
            output=problem.output,
            classes=problem.classes,
            weights=None if problem.weights is None else problem.weights[every],
            groups=every if problem.groups is None else problem.groups[every],
        )
        counts = np.bincount(order, minlength=len(every)).astype(np.int32)
        return own, replace(Batch.of(one.replicates, one.seeds, counts[None], [order]), ordered=one.ordered)

    def _has_one_class(self, one: Batch) -> bool:
        return self.problem.classes is not None and np.ptp(self.problem.y[one.counts[0] > 0]) == 0

    def _dense(self, table: Table) -> np.ndarray:
        if library(table) == "polars":  # as steps give it after `set_output`
            table = np.asarray(table)
        elif sparse.issparse(table):
            table = dense_of(table)
        return replace(self.problem, X=table).matrix


@contextmanager
def on_trial() -> Iterator[None]:
    try:
        yield
    except FitError as error:
        raise Unsupported(f"The pipeline failed a trial fit: {error.__cause__}") from error


def trial_resample(n_rows: int, n_draws: int) -> Batch:
    """One resample, with a few of its undrawn rows to predict. The first row is never drawn, so there is one."""
    rng = np.random.default_rng(0)
    counts = np.bincount(rng.integers(1, n_rows, size=n_draws), minlength=n_rows).astype(np.int32)
    rows = np.sort(rng.permutation(np.flatnonzero(counts == 0))[:_TRIAL_ROWS]).astype(np.uint32)
    return Batch(np.zeros(1, np.int64), np.zeros(1, np.int64), counts[None], rows, np.array([0, len(rows)]))
