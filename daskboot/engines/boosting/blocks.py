"""Boosting on rows that come a block at a time. A replicate holds its rows' bins, and never their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.engines.assembly import build
from daskboot.engines.base import BlockEngine, Fit, Fits, OneByOne, ReadBlocks, Rereader, ResampleSize, SeparateFits
from daskboot.engines.boosting.bins import type_of_bins
from daskboot.engines.boosting.engine import Boosting
from daskboot.engines.boosting.fit import category_columns
from daskboot.engines.boosting.state import NARROW_CELL, n_histograms
from daskboot.engines.boosting.streamed import MOST_COUNTED_ROWS, StreamedColumns
from daskboot.engines.drawn import Drawn
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.refit import Refit
from daskboot.engines.registry import entry_for
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.engines.wrappers.steps import read, steps_of
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import served_step
from daskboot.plan import Gathers
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

LAYOUTS = 2  # of the bins: by feature, to split leaves, and by row, to sum histograms
ROW_BYTES = 76  # its target, weight and count, its terms in a histogram, and its leaf
SCORE_BYTES = 16  # for each row and score: itself, its gradient and its hessian
VALUE_BYTES = 24  # for each value that bins are cut from: itself, its count and its bin


@dataclass(frozen=True)
class Encoding:
    """What a pipeline's steps make of any rows, once they have learnt from one resample."""

    steps: Sequence[Estimator]
    zeros_are_values: bool
    recoding: Recoding | None = None

    def shared(self, rows: Problem) -> SharedTable:
        return read(self.steps, SharedTable(rows.X, partial=True), keeps_frame=True)

    def of(self, rows: Problem) -> Problem:
        if not self.steps:
            return rows
        shared = self.shared(rows)
        if isinstance(shared.table, pd.DataFrame):  # It may have categories, which a booster takes as they are.
            return replace(rows, X=shared.table)
        if sparse.issparse(shared.table) and not self.zeros_are_values:
            raise Unsupported("The model gets a sparse matrix.")
        matrix = shared.dense()
        return replace(rows, X=matrix if self.recoding is None else self.recoding.apply(matrix, 0))


@dataclass(frozen=True)
class EncodedFit(Fit):
    encoding: Encoding
    fit: Fit

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        return self.fit.predict(self.encoding.of(rows.take(at)), np.arange(len(at)))


class BoostingBlocks(OneByOne, BlockEngine, Rereader):
    """Its `problem` is a sample of the rows, which tells the features' types and serves for the trial."""

    gathers = Gathers.BINS

    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        super().__init__(models, problem)
        self.finals = [served_step(model) for model in models]
        engine_class = entry_for(self.finals[0]).engine()
        self.encoding = Encoding(steps_of(models[0], problem), engine_class.zeros_are_values)
        self.shared = self.encoding.shared(problem) if self.encoding.steps else SharedTable(problem.X)
        engine = self._engine(self.encoding)
        if not category_columns(engine.problem)[list(engine.features.categories)].all():
            raise Unsupported("A feature's categories are known only if its type is category.")
        self.inherit_from(engine, "")
        self.reason = "The data is larger than memory, so each resample's rows are binned as they are read."
        self.n_features = len(engine.columns.categorical)
        self.highest_bin = engine.highest_bin
        self.histogram_bytes = n_histograms(engine.settings) * engine.highest_bin * NARROW_CELL.itemsize
        self.n_scores = 1 if problem.classes is None or len(problem.classes) == 2 else len(problem.classes)

    def replicate_bytes(self, size: ResampleSize) -> float:
        bin_bytes = np.dtype(type_of_bins(self.highest_bin, size.n_distinct)).itemsize
        per_row = LAYOUTS * bin_bytes * self.n_features + ROW_BYTES + SCORE_BYTES * self.n_scores
        per_feature = VALUE_BYTES * min(size.n_distinct, MOST_COUNTED_ROWS) + self.histogram_bytes
        return size.n_distinct * per_row + self.n_features * per_feature

    def fit_one(self, one: Batch) -> Fit | None:
        if (encoding := self._learnt(self.shared.observe(one.counts))) is None:
            return None
        fit = self._engine(encoding).fit_one(one)
        return fit and EncodedFit(encoding, fit)

    def fit_from(self, read: ReadBlocks) -> Fits | None:
        drawn, observed = self._drawn(read)
        if drawn.problem.classes is not None and np.ptp(drawn.problem.y) == 0:  # Its one class takes no features.
            return Refit(self.models, drawn.problem).fit(drawn.batch)
        if (encoding := self._learnt(observed)) is None:
            return None
        engine = self._engine(encoding)

        def matrix_of(rows: Problem) -> np.ndarray:
            return engine.features.training_matrix(encoding.of(rows))

        columns = StreamedColumns(read, matrix_of, engine.columns.categorical, len(drawn.problem.y))
        binned = engine.binned(drawn.problem, columns, drawn.batch)
        del drawn  # The rounds need its memory.
        fit = engine.boosted(binned)
        return None if fit is None else SeparateFits(len(self.models), [EncodedFit(encoding, fit)])

    def _drawn(self, read: ReadBlocks) -> tuple[Drawn, list[Any]]:
        """The drawn rows without their features, and what the steps have observed of those."""
        parts = []
        observed = []
        for block in read(with_features=not self.shared.is_fixed):
            if not self.shared.is_fixed:
                observed.append(self.encoding.shared(block.problem).observe(block.batch.counts))
            bare = replace(block.problem, X=np.empty((len(block.problem.y), 0)), index=None)
            parts.append(Drawn.of(block._replace(problem=bare)))
        return Drawn.joined(parts), [sum(each[1:], each[0]) for each in zip(*observed, strict=True)]

    def _learnt(self, observed: list[Any]) -> Encoding | None:
        """None if no recoding equals the real steps."""
        if self.shared.is_fixed:
            return self.encoding
        recoding, irregular = self.shared.recoding_from(observed, 1)
        return None if irregular[0] else replace(self.encoding, recoding=recoding)

    def _engine(self, encoding: Encoding) -> Boosting:
        return cast(Boosting, build(self.finals, encoding.of(self.problem)))
