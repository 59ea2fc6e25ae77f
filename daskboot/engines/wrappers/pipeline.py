"""A Pipeline whose steps follow from the counts, in front of a fast engine. The real steps then need not run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from daskboot.engines.assembly import build, engine_class, leaves_with_stand_ins
from daskboot.engines.base import Engine, Predictions
from daskboot.engines.numerics.arrays import incomplete_columns
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.stand_ins.engine import StandIns
from daskboot.engines.wrappers.powers import ROWS_PER_PRODUCT, Powers
from daskboot.engines.wrappers.real_steps import check_shortcut
from daskboot.engines.wrappers.selection import Selection
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.engines.wrappers.steps import read, steps_of
from daskboot.engines.wrappers.words import Words, counts_words
from daskboot.errors import Unsupported
from daskboot.models.confine import capture_warnings
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


def pipeline_engine(models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> Engine:
    steps = steps_of(models[0], problem)
    with capture_warnings():
        return (WordsEngine if counts_words(steps) else RecodingEngine)(models, problem, recoded, steps)


class RecodingEngine(Engine):
    """The steps amount to a recoding of one shared table, so one engine serves all replicates."""

    def __init__(
        self, models: Sequence[Estimator], problem: Problem, recoded: bool, steps: Sequence[Estimator]
    ) -> None:
        super().__init__(models, problem, recoded)
        finals = [model.steps[-1][1] for model in models]
        inner_class = engine_class(finals[0])
        self.shared = shared = read(steps, SharedTable(problem.X, y=problem.y))
        _require_usable_values(shared, finals[0])
        precision = check_shortcut(models[0], problem, shared)
        if (shared.mixer is not None or shared.merges_levels) and not inner_class.takes_axes:
            raise Unsupported("Each resample mixes the columns in its own way, so the resamples share no work.")
        table = shared.matrix() if inner_class.takes_sparse else shared.dense()
        self.inner = build(finals, replace(problem, X=table.astype(precision, copy=False)), not shared.is_fixed)
        self.needs_sparse = sparse.issparse(table) and not inner_class.zeros_are_values
        if self.needs_sparse and table.shape[1] <= shared.dense_up_to:
            raise Unsupported("The steps give a sparse matrix on some resamples, and a dense one on others.")
        if shared.is_fixed:
            self.inherit_from(self.inner, "the pipeline's steps are applied once")
        else:
            self.inner.prepare_for(_sample_recodings(shared, inner_class.n_sample_recodings))
            self.inherit_from(self.inner, "the pipeline's steps follow from the counts")
        self.releases_gil &= not isinstance(shared.mixer, Selection)
        if isinstance(shared.mixer, Powers):
            self.trial_rows = max(self.trial_rows, ROWS_PER_PRODUCT * table.shape[1])

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        if self.shared.is_fixed:
            return self.inner.fit_predict(batch)
        recoding, irregular = self.shared.recoding(batch.counts)
        if self.needs_sparse:
            irregular |= recoding.kept.sum(axis=1) <= self.shared.dense_up_to
        if not irregular.any():
            return self.inner.fit_predict(batch, recoding)
        parts = []
        for r, one in enumerate(batch.singly()):
            if not irregular[r]:
                parts.append(self.inner.fit_predict(one, recoding.only(r)))
            elif self._real_steps is not None:
                parts.append(self._real_steps.fit_predict(one))
            else:
                parts.append(self.declining(one))
        return Predictions.joined(parts)

    @cached_property
    def _real_steps(self) -> StandIns | None:
        """For an irregular replicate."""
        return StandIns(self.models, self.problem) if leaves_with_stand_ins(self.models[0]) else None


class WordsEngine(Engine):
    """Each text is split into words once. A replicate has its own vocabulary, and so its own engine."""

    def __init__(
        self, models: Sequence[Estimator], problem: Problem, recoded: bool, steps: Sequence[Estimator]
    ) -> None:
        super().__init__(models, problem, recoded)
        self.finals = [model.steps[-1][1] for model in models]
        self.words = Words(steps, problem.X)
        inner = build(self.finals, self._encoded(np.ones(len(problem.y), np.int32)))
        self.inherit_from(inner, "the pipeline's steps follow from the counts, and each text is split into words once")
        self.light = False
        self.min_batch = 1

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        return Predictions.joined([self._fit_predict_one(one) for one in batch.singly()])

    def _fit_predict_one(self, one: Batch) -> Predictions:
        if not len(one.rows):
            return self.blank(one)
        encoded = self._encoded(one.counts[0])
        # With a recoding, an engine spares itself the trial fits to its table that the constructor has already made.
        engine = build(self.finals, encoded, recoded=True)
        return engine.fit_predict(one, Recoding.identity(1, encoded.n_features))

    def _encoded(self, counts: np.ndarray) -> Problem:
        return replace(self.problem, X=self.words.features(counts))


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
