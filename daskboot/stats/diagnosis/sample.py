"""The rows on which a diagnosis compares held-out predictions: all rows, or as many as the panel saw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from daskboot.stats.losses import Loss
from daskboot.stats.means import Mean, weighted_mean
from daskboot.stats.uncertainty import student

CROSS_FITS = 5  # What is learnt on four fifths of the rows is judged on the last.

# Takes the rows to learn from, and gives predictions for all rows.
Learner = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Sample:
    loss: Loss
    y: np.ndarray  # as the loss takes it
    weights: np.ndarray
    units: np.ndarray  # codes from 0 up. Rows of one group or block are not independent.
    folds: np.ndarray  # each row's, of `CROSS_FITS`
    index: pd.Index  # the rows' labels, for a scorer that reads them

    @cached_property
    def n_units(self) -> float:
        """Uneven groups and weights count for fewer."""
        return float(self.scatter(self.weights).n_units)

    @property
    def targets(self) -> np.ndarray:
        """(rows, width) what a perfect prediction would be."""
        return self.y if self.y.ndim == 2 else np.eye(self.loss.size)[self.y]

    @property
    def constant(self) -> np.ndarray:
        """(rows, width) the best prediction that is the same for every row."""
        return np.broadcast_to(self.loss.best_constant(self.y, self.weights), self.targets.shape)

    @property
    def all_rows(self) -> np.ndarray:
        """For a `Learner`."""
        return np.ones(len(self.y), bool)

    @property
    def reach(self) -> float:
        """How many standard errors a 95% interval reaches to each side."""
        return float(student(self.n_units - 1))

    def take(self, rows: np.ndarray) -> Self:
        units = np.unique(self.units[rows], return_inverse=True)[1]
        return type(self)(self.loss, self.y[rows], self.weights[rows], units, self.folds[rows], self.index[rows])

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return self.loss.of_each(self.y, predictions)

    def variances(self, *predictions: np.ndarray) -> np.ndarray:
        """Each row's plain Variance among several predictions."""
        sums = np.zeros((self.loss.width, len(self.y)))
        for each in predictions:
            self.loss.add_for_each(sums, self.y, each)
        return self.loss.terms(sums, self.y)[1]

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def standard_error(self, values: np.ndarray) -> float:
        """The standard error of the mean, from the choice of units."""
        return float(self.scatter(values).standard_error)

    def scatter(self, values: np.ndarray) -> Mean:
        return weighted_mean(values, self.weights, self.units)

    def cross_fitted(self, learn: Learner) -> np.ndarray:
        """Each row's prediction by what was learnt on the other folds."""
        predictions = np.empty(self.targets.shape)
        for fold in np.unique(self.folds):
            held_out = self.folds == fold
            predictions[held_out] = learn(~held_out)[held_out]
        return predictions
