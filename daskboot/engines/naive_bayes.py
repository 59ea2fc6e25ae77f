"""GaussianNB, whose fit is the mean and the variance of each feature in each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from daskboot.engines.base import Engine, Fits, Predictions, Rule, anything, require
from daskboot.engines.numerics.arrays import features, lanes_for
from daskboot.engines.numerics.elementary import exp
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.wrappers.columns import Columns
from daskboot.errors import Unsupported
from daskboot.jit import FUSED, SUMS, inlined, lean
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_RULES: dict[str, Rule] = {"priors": (None,), "var_smoothing": anything}
_MOST_MEANS = 2**15  # classes × features: a batch of replicates holds about ten numbers for each


@dataclass
class Gaussians(Fits):
    fill: np.ndarray  # (R, p) for missing values; NaN where the model takes none
    means: np.ndarray  # (R, classes, p)
    precisions: np.ndarray  # (R, classes, p) one over twice the variances
    intercepts: np.ndarray  # (R, classes)
    declined: np.ndarray

    def predict(self, rows: Problem, batch: Batch) -> Predictions:
        X = rows.finite_matrix if np.isnan(self.fill).all() else rows.matrix
        values = np.empty((1, len(batch.rows), rows.width))
        scratch = np.empty(X.shape[1]), np.empty(self.means.shape[1])
        for r in np.flatnonzero(~self.declined).tolist():
            span = batch.span(r)
            fit = self.fill[r], self.means[r], self.precisions[r], self.intercepts[r]
            _classify(X, batch.rows[span], *fit, *scratch, values[0, span])
        return Predictions.of(values, self.declined.copy())


class NaiveBayes(Engine):
    reason = "The fit is each class's means and variances, which follow from the counts."
    takes_recodings = True
    light = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        (self.model,) = models
        require(self.model, _RULES)
        if problem.weights is not None or problem.classes is None or problem.is_sparse:
            raise Unsupported("GaussianNB is refitted with sample weights, or on sparse features.")
        if len(problem.classes) * problem.n_features > _MOST_MEANS:
            raise Unsupported("With so many classes and features, GaussianNB's own fit takes less memory.")
        self.X, _ = features(problem, recoded)
        self.members = [np.flatnonzero(problem.y == label) for label in range(len(problem.classes))]
        self.columns = [Columns(self.X[rows]) for rows in self.members]
        self.min_batch = lanes_for(len(problem.y))

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        return self.fit(batch, recoding).predict(self.problem, batch)

    def fit(self, batch: Batch, recoding: Recoding | None = None) -> Fits:
        recoding = recoding or Recoding.identity(len(batch), self.X.shape[1])
        by_class = [
            columns.moments(batch.counts.take(rows, axis=1)).filled(recoding.fill)
            for rows, columns in zip(self.members, self.columns, strict=True)
        ]
        # All is in the units of the shared matrix. A feature's scale then shifts every class's score alike.
        whole = reduce(add, by_class)
        widest = (recoding.kept * whole.squares / whole.size.clip(min=1) / recoding.scale**2).max(axis=1)
        smoothing = self.model.var_smoothing * widest[:, None] * recoding.scale**2
        sizes = np.stack([each.size for each in by_class], axis=1)
        means = np.nan_to_num(np.stack([each.mean for each in by_class], axis=1))
        variances = np.stack([each.squares for each in by_class], axis=1) / sizes.clip(min=1) + smoothing[:, None]
        kept = recoding.kept[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            precisions = np.where(kept, 0.5 / variances, 0)
            intercepts = np.log(sizes.max(axis=2)) - 0.5 * np.where(kept, np.log(variances), 0).sum(axis=2)
        return Gaussians(recoding.fill, means, precisions, intercepts, ~np.isfinite(precisions.sum(axis=(1, 2))))


@lean(fastmath=FUSED)
def _classify(
    X: np.ndarray,
    rows: np.ndarray,
    fill: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    intercepts: np.ndarray,
    point: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the rows' probabilities, or in a single column their likeliest class."""
    for at, row in enumerate(rows):
        for j in range(len(point)):
            point[j] = fill[j] if np.isnan(X[row, j]) else X[row, j]
        best = 0
        for label in range(len(scores)):
            scores[label] = intercepts[label] - _distance(point, means[label], precisions[label])
            best = label if scores[label] > scores[best] else best
        if out.shape[1] == 1:
            out[at, 0] = best
            continue
        total = 0.0
        for label in range(len(scores)):
            out[at, label] = exp(scores[label] - scores[best])
            total += out[at, label]
        for label in range(len(scores)):
            out[at, label] /= total


@inlined(fastmath=SUMS)
def _distance(point: np.ndarray, means: np.ndarray, precisions: np.ndarray) -> float:
    total = 0.0
    for j in range(len(point)):
        total += precisions[j] * (point[j] - means[j]) ** 2
    return total
