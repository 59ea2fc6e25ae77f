"""A boosted model: how it reads the features, its bins and its trees."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from daskboot.engines.base import Fit
from daskboot.engines.boosting.bins import MAX_BINS, Binning, blank_bins
from daskboot.engines.boosting.columns import Levels
from daskboot.engines.boosting.rounds import add_rounds
from daskboot.engines.boosting.state import Loss, Membership, Trees
from daskboot.engines.numerics.arrays import densified, require_narrow
from daskboot.engines.numerics.scores import answers_from_scores
from daskboot.errors import Unsupported
from daskboot.problem import Problem


@dataclass(frozen=True)
class Features:
    """How a library turns a table into numbers."""

    categories: dict[int, pd.Index] = field(default_factory=dict)  # by position: a value's code is its place here
    in_float32: bool = False
    order: np.ndarray | slice = field(default_factory=lambda: slice(None))  # of the columns
    largest: float = np.inf  # No value to train on may reach it.
    zeros_are_values: bool = True  # in a sparse matrix

    def matrix(self, rows: Problem, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """An unknown category is a missing value."""
        if rows.is_sparse:
            matrix = densified(rows.X[at], self.zeros_are_values)
        elif self.categories:
            frame = pd.DataFrame(rows.X).iloc[at].copy(deep=False)
            for position, categories in self.categories.items():
                codes = categories.get_indexer(frame.iloc[:, position])
                frame.isetitem(position, np.where(codes < 0, np.nan, codes))
            matrix = replace(rows, X=frame).matrix
        else:
            matrix = rows.matrix[at]
        return (as_float32(matrix) if self.in_float32 else matrix)[:, self.order]

    def training_matrix(self, rows: Problem) -> np.ndarray:
        if rows.is_sparse:
            require_narrow(rows.X)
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
    loss: Loss
    classes: np.ndarray  # the positions of those that were drawn; empty for regression
    predicted_bins: np.ndarray | None  # by feature, if the fit is made to predict only certain rows

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        scores = self.decision_function(rows, at)
        if len(self.classes):
            return answers_from_scores(scores, self.classes, rows)
        return self.loss.predictions(scores)

    def decision_function(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        bins = self._bins(rows, at) if self.predicted_bins is None else self.predicted_bins
        scores = first_scores(self.baseline, len(at))
        lengths, of_model = np.unique(self.lengths, return_inverse=True)
        return staged(self.trees, lengths, bins, self.sums_in_float32, scores)[of_model].transpose(0, 2, 1)

    def _bins(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(self.features.matrix(rows, at).T)
        bins = blank_bins(len(self.binnings), len(at))
        for binning, column, out in zip(self.binnings, columns, bins, strict=True):
            binning.write(column, out)
        return bins


def first_scores(baseline: np.ndarray, n_rows: int) -> np.ndarray:
    """(scores, rows) before the first round."""
    return np.repeat(baseline.astype(np.float64)[:, None], n_rows, axis=1)


def staged(trees: Trees, lengths: np.ndarray, bins: np.ndarray, in_float32: bool, scores: np.ndarray) -> np.ndarray:
    """Add rounds to some (scores, rows), and give those after each of the ascending lengths."""
    stages = np.empty((len(lengths), *scores.shape))
    add_rounds(trees, lengths, bins, in_float32, Membership.of(scores.shape[1], trees.steps.shape[1]), scores, stages)
    return stages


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
