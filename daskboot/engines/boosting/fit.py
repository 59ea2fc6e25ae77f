"""A boosted model: how it reads the features, its bins and its trees."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from daskboot.engines.base import Fit
from daskboot.engines.boosting.bins import MAX_BINS, Binning, blank_bins
from daskboot.engines.boosting.columns import Levels
from daskboot.engines.boosting.rounds import add_rounds
from daskboot.engines.boosting.state import POISSON, Trees
from daskboot.engines.numerics.scores import answers_from_scores
from daskboot.engines.numerics.simd import WORD
from daskboot.errors import Unsupported
from daskboot.problem import Problem


@dataclass(frozen=True)
class Features:
    """How a library turns a table into numbers."""

    categories: dict[int, pd.Index] = field(default_factory=dict)  # by position: a value's code is its place here
    in_float32: bool = False
    order: np.ndarray | slice = field(default_factory=lambda: slice(None))  # of the columns
    largest: float = np.inf  # No value to train on may reach it.

    def matrix(self, rows: Problem, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """An unknown category is a missing value."""
        if self.categories:
            frame = pd.DataFrame(rows.X).iloc[at].copy(deep=False)
            for position, categories in self.categories.items():
                codes = categories.get_indexer(frame.iloc[:, position])
                frame.isetitem(position, np.where(codes < 0, np.nan, codes))
            matrix = replace(rows, X=frame).matrix
        else:
            matrix = rows.matrix[at]
        return (as_float32(matrix) if self.in_float32 else matrix)[:, self.order]

    def training_matrix(self, rows: Problem) -> np.ndarray:
        matrix = self.matrix(rows)
        if max(np.fmax.reduce(matrix, None, initial=0), -np.fmin.reduce(matrix, None, initial=0)) >= self.largest:
            raise Unsupported("The features have infinite or huge values.")
        return matrix

    def levels(self, problem: Problem, categorical: np.ndarray) -> Levels:
        """The features that a model is fitted on. Some with codes may count as numbers."""
        if any(len(categories) > MAX_BINS for categories in self.categories.values()):
            raise Unsupported(f"A feature has over {MAX_BINS} categories.")
        return Levels.of(self.training_matrix(problem), categorical[self.order])


@dataclass(frozen=True)
class BoostedFit(Fit):
    features: Features
    binnings: list[Binning]
    trees: Trees
    baseline: np.ndarray  # the first value of each score
    lengths: np.ndarray  # each model's number of rounds
    sums_in_float32: bool
    loss: int
    classes: np.ndarray  # the positions of those that were drawn; empty for regression

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        scores = self.decision_function(rows, at)
        if len(self.classes):
            return answers_from_scores(scores, self.classes, rows)
        return np.exp(scores) if self.loss == POISSON else scores

    def decision_function(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(self.features.matrix(rows, at).T)
        bins = blank_bins(len(self.binnings), len(at))
        for binning, column, out in zip(self.binnings, columns, bins, strict=True):
            binning.write(column, out)
        scratch = np.empty(bins.shape[1] + WORD, np.uint8), np.empty(bins.shape[1] + 2 * WORD, np.uint32)
        running = np.repeat(self.baseline.astype(np.float64)[:, None], len(at), axis=1)
        scores = np.empty((len(self.lengths), len(at), len(self.baseline)))
        n_done = 0
        for model in self.lengths.argsort():
            length = int(self.lengths[model])
            add_rounds(self.trees, (n_done, length), bins, self.sums_in_float32, *scratch, running)
            scores[model] = running.T
            n_done = length
        return scores


def category_columns(problem: Problem) -> np.ndarray:
    """(p,) which features have pandas' category type."""
    if not isinstance(problem.X, pd.DataFrame):
        return np.zeros(problem.n_features, bool)
    return np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in problem.X.dtypes])


def pandas_categories(problem: Problem) -> dict[int, pd.Index]:
    """The categories of each categorical column, by the column's position."""
    return {at: problem.X.iloc[:, at].cat.categories for at in np.flatnonzero(category_columns(problem)).tolist()}


def as_float32(values: np.ndarray) -> np.ndarray:
    """The values as float64, but rounded to float32."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    if np.isinf(rounded).any():
        raise Unsupported("The table has infinite values, or some too large for float32.")
    return rounded.astype(np.float64)
