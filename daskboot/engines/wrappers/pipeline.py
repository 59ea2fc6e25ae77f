"""A Pipeline in front of a fast engine.

Where its steps amount to a recoding of one shared table, one engine serves all replicates. Otherwise each replicate
gets a table of its own, and an engine is set up for that.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from daskboot.engines.assembly import build, engine_class
from daskboot.engines.base import Engine, Predictions
from daskboot.engines.numerics.arrays import incomplete_columns
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.wrappers.powers import ROWS_PER_PRODUCT, Powers
from daskboot.engines.wrappers.real_steps import RealSteps, on_trial, trial_resample
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.engines.wrappers.steps import read, steps_of
from daskboot.engines.wrappers.words import Words, counts_words
from daskboot.errors import FitError, Unsupported
from daskboot.models.confine import capture_warnings
from daskboot.models.estimator import Estimator, Settings
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class PipelineEngine(Engine):
    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        steps = steps_of(models[0], problem)
        self.finals = [model.steps[-1][1] for model in models]
        self.real_steps = RealSteps(models[0], problem)
        self.inner_class = engine_class(self.finals[0])
        self.shared: SharedTable | None = None  # set once it has been held against the real steps
        self.words: Words | None = None
        self.inner: Engine | None = None  # the one engine for all replicates, if there is one
        with capture_warnings():
            if counts_words(steps):
                self.words = Words(steps, problem.X)
                self._try_alone("follow from the counts, and each text is split into words once")
                return
            try:
                self._share(steps)
            except Unsupported:
                if not self.inner_class.fast_alone:
                    raise
                self._try_alone("are refitted on each resample" if self.shared is None else "follow from the counts")
                self.releases_gil &= self.shared is not None

    def _share(self, steps: Sequence[Estimator]) -> None:
        """Set up one engine for all replicates."""
        shared = read(steps, SharedTable(self.problem.X))
        _require_usable_values(shared, self.finals[0])
        precision = self.real_steps.check(shared)
        self.shared = shared
        if shared.mixer is not None and not self.inner_class.takes_axes:
            raise Unsupported("Each resample mixes the columns in its own way, so the resamples share no work.")
        table = shared.matrix() if self.inner_class.takes_sparse else self._densified(shared)
        problem = replace(self.problem, X=table.astype(precision, copy=False))
        inner = build(self.finals, problem, recoded=not shared.is_fixed)
        if shared.is_fixed:
            self.inherit_from(inner, "the pipeline's steps are applied once")
        else:
            inner.prepare_for(_sample_recodings(shared, self.inner_class.n_sample_recodings))
            self.inherit_from(inner, "the pipeline's steps follow from the counts")
        if isinstance(shared.mixer, Powers):
            self.trial_rows = max(self.trial_rows, ROWS_PER_PRODUCT * table.shape[1])
        self.inner = inner

    def _densified(self, shared: SharedTable) -> np.ndarray:
        if sparse.issparse(shared.table) and not self.inner_class.densifies:
            raise Unsupported("The pipeline's steps give a sparse matrix.")
        return shared.dense()

    def _try_alone(self, treatment: str) -> None:
        """Make sure that an engine can be set up for a replicate of its own."""
        n_rows = len(self.problem.y)
        with on_trial():
            problem, _, _ = self._own_problem(trial_resample(n_rows, n_rows))
        self.inherit_from(build(self.finals, problem), f"the pipeline's steps {treatment}")
        self.light = False
        self.min_batch = 1

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        batch = self.real_steps.recipe.arrange(batch)
        if self.shared is None or self.inner is None:
            return Predictions.joined([self._predict_alone(batch.only(r)) for r in range(len(batch))])
        if self.shared.is_fixed:
            return self.inner.fit_predict(batch)
        recoding, irregular = self.shared.recoding(batch.counts)
        if not irregular.any():
            return self.inner.fit_predict(batch, recoding)
        parts = []
        for r in range(len(batch)):
            if irregular[r]:
                parts.append(self._predict_alone(batch.only(r)))
            else:
                parts.append(self.inner.fit_predict(batch.only(r), recoding.only(r)))
        return Predictions.joined(parts)

    def _predict_alone(self, one: Batch) -> Predictions:
        """Set up an engine for one replicate, unless that is no gain or only the real model can judge it."""
        with suppress(Unsupported, FitError):
            if len(one.rows) and (self.inner_class.fast_alone or self.words is not None):
                problem, own, chosen = self._own_problem(one)
                predictions = self._by_own_engine(problem, own)
                for model in range(len(self.finals)):
                    if chosen:
                        predictions.choices.setdefault((model, int(one.replicates[0])), {}).update(chosen)
                return predictions
        return self.declining(one)

    def _by_own_engine(self, problem: Problem, one: Batch) -> Predictions:
        if self.inner_class.fast_alone:
            return build(self.finals, problem).fit_predict(one)
        # Such an engine tries a table with fits of its own, unless it is recoded. That has been done.
        return build(self.finals, problem, recoded=True).fit_predict(one, Recoding.identity(1, problem.n_features))

    def _own_problem(self, one: Batch) -> tuple[Problem, Batch, Settings]:
        """One replicate's rows as its model sees them, and what any searches among the steps chose."""
        if self.words is not None:
            return replace(self.problem, X=self.words.features(one.counts[0])), one, {}
        if self.shared is not None:
            recoding, irregular = self.shared.recoding(one.counts)
            if not irregular[0]:
                return replace(self.problem, X=recoding.apply(self._densified(self.shared), 0)), one, {}
        tables = self.real_steps.transform(one)
        if sparse.issparse(tables.drawn) and (self.shared is None or not self.inner_class.densifies):
            raise Unsupported("The pipeline's steps give a sparse matrix.")
        return *self.real_steps.as_problem(one, tables), tables.chosen


def _require_usable_values(shared: SharedTable, final: Estimator) -> None:
    values = shared.table.data if sparse.issparse(shared.table) else shared.table
    if not shared.is_fixed and np.isinf(values).any():
        raise Unsupported("The features have infinite values.")
    if set(incomplete_columns(shared.table)) - shared.filled and not get_tags(final).input_tags.allow_nan:
        raise Unsupported("The pipeline's steps leave missing values.")


def _sample_recodings(shared: SharedTable, n_recodings: int) -> Recoding:
    """That of the whole table, and then those of some resamples."""
    rng = np.random.default_rng(0)
    n_rows = shared.table.shape[0]
    counts = np.ones((n_recodings, n_rows), np.int32)
    for row in counts[1:]:
        row[:] = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
    recoding, _ = shared.recoding(counts)
    return recoding
