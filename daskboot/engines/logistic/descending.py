"""Models that L-BFGS fits, by the very steps of that solver, taken for many resamples in one pass.

Solving to the optimum would be another model. At its default `tol` the solver can stop short of it by a third
of the spread between resamples, even on scaled columns.
"""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from daskboot.engines.base import Engine, Fits, Predictions
from daskboot.engines.logistic.fit import Objectives, TrainingSet, Workspace, descend
from daskboot.engines.logistic.lbfgs import EXHAUSTED, FAILED, Descents
from daskboot.engines.numerics.arrays import features, lanes_for, precision_of, row_weights
from daskboot.engines.numerics.basis import Basis, Coding, medians, spaced
from daskboot.engines.numerics.design import GROUP, Design
from daskboot.engines.numerics.recoding import Matrix, Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_SPARSE = 0.04  # the share of non-zeros under which a column is cheaper as a list of them
_SPARSE_GIVEN = 0.15  # the same for sparse features, of which many dense columns would leave the cache
_ROUNDINGS = 4  # units in the last place, by which the model's own arithmetic may be off
_WEIGHTS = 2**13  # of the models fitted at a time, so that the solver's memory of them stays in the cache
_CACHED = 2**19  # numbers in a table that stays in the cache from one pass to the next
_CELL_COST = 16  # a listed cell's product takes as long as this many dense ones
_STREAMING = 16  # lanes that take as long as reading a larger table does
# How far rounding may move the predictions, as a share of the difference between two resamples. Where max_iter
# cuts the solver off, some resamples drift thousands of times as far as others.
_DRIFT = 0.02
_CUT_OFF_DRIFT = 1e-4
_PILOTS = 2  # resamples on which that is tried
# On badly scaled features most resamples may agree to the last digit, and one in thirty end somewhere else.
_SUSPECT_CONDITION = 1e7
_SUSPECT_PILOTS = 8
_LOST_DIGITS = 1e-3  # the condition number times the rounding, from which no number of pilots would tell


@dataclass
class Weights(Fits):
    basis: Basis
    coefficients: np.ndarray  # (models, R, classes - 1, inputs): the scores of the classes but the first
    floors: np.ndarray  # (R,) the score of the first class
    status: np.ndarray  # (models, R) in which each descent ended
    is_glm: bool

    def __post_init__(self) -> None:
        self.declined = (self.status == FAILED).any(axis=0)

    def predict(self, rows: Problem, batch: Batch) -> Predictions:
        return self.predict_from(_design(self.basis, features(rows)[0]), rows.width, batch)

    def predict_from(self, design: Design, width: int, batch: Batch) -> Predictions:
        values = np.empty((len(self.coefficients), len(batch.rows), width))
        first = self.floors.repeat(batch.n_scored)
        for coefficients, out in zip(self.coefficients, values, strict=True):
            scores = design.predict(coefficients[:, :, None], batch)[..., 0]
            _write_answers(None if self.is_glm else first, scores, out)
        return Predictions.of(values, self.declined.copy())


class Descending(Engine):
    reason = "The resamples take the solver's own steps side by side, and share each pass over the rows."
    takes_recodings = True
    takes_axes = True
    takes_sparse = True
    power: float | None = None  # of a GLM's Tweedie loss

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        X, incomplete = features(problem, recoded)
        self.X = X
        self.n_scores = 1 if problem.classes is None else len(problem.classes) - 1
        self.basis = Basis(medians(X), incomplete, np.empty(0))
        targets = np.array(problem.y, float if problem.classes is None else np.int32)
        self.rows = TrainingSet(_design(self.basis, X), targets, row_weights(problem), incomplete)
        self.min_batch = 2 * lanes_for(len(targets) * (self.n_scores + 1))  # Many passes make sharing worth more.
        if not recoded:
            self.prepare_for(None)

    @abstractmethod
    def objectives(self, model: Estimator, counts: np.ndarray, coding: Coding) -> Objectives: ...

    def prepare_for(self, samples: Recoding | None) -> None:
        """Raise `Unsupported` if rounding steers the solver, for then only the model itself gives its answer."""
        whole_coding = self.basis.coding(samples, 1).of(slice(1))
        rounding = np.finfo(precision_of(self.problem.X)).eps
        condition = self._condition(whole_coding)
        n_resamples = _PILOTS if condition < _SUSPECT_CONDITION else _SUSPECT_PILOTS
        if condition * rounding > _LOST_DIGITS or self._drifts(whole_coding, _ROUNDINGS * rounding, n_resamples):
            raise Unsupported(
                "The model's solver stops so far from the optimum that rounding decides where; "
                "scaled features or a lower C would let it converge."
            )

    def _condition(self, whole_coding: Coding) -> float:
        """Roughly the condition number that the features' scales and offsets alone give the problem."""
        sample = spaced(self.X)
        columns = self.basis.expand(sample, np.empty((sample.shape[0], 0)))[:, self.basis.features]
        centred_means = columns.mean(axis=0)
        variances = ((columns**2).mean(axis=0) - centred_means**2) / whole_coding.scale[0] ** 2
        means = (centred_means + whole_coding.offset[0]) / whole_coding.scale[0]
        varying = whole_coding.kept[0] & (variances > 0)
        steepest = np.max(means**2 + variances, where=whole_coding.kept[0], initial=1)
        return steepest * (1 + (means[varying] ** 2 / variances[varying]).sum())

    def _drifts(self, whole_coding: Coding, rounding: float, n_resamples: int) -> bool:
        """Some resamples are each fitted twice, with the features' scales apart by rounding error."""
        n_rows = len(self.problem.y)
        rng = np.random.default_rng(0)
        counts = [np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows) for _ in range(n_resamples)]
        rows = spaced(np.arange(n_rows, dtype=np.uint32))
        places = np.arange(2 * n_resamples)
        bounds = len(rows) * np.arange(len(places) + 1)
        batch = Batch(places, places, np.array(2 * counts, np.int32), np.tile(rows, len(places)), bounds)
        coding = whole_coding.of(np.zeros_like(places))
        coding.scale[n_resamples:] *= 1 + rounding * rng.normal(size=coding.scale[n_resamples:].shape)
        weights = self._fit(batch.counts, coding)
        answers = weights.predict_from(self.rows.design, self.n_scores + (self.power is None), batch).values
        for predictions, status in zip(answers, weights.status, strict=True):
            first, again = predictions.reshape(2, n_resamples, -1)
            ended = (status != FAILED).reshape(2, -1).all(axis=0)
            if self.power is not None and not ended.all():  # The score overflows, and would in most resamples.
                return True
            drift = np.linalg.norm(again - first, axis=1).max(where=ended, initial=0)
            if drift > (_CUT_OFF_DRIFT if EXHAUSTED in status else _DRIFT) * np.linalg.norm(first[0] - first[1]):
                return True
        return False

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        return self.fit(batch, recoding).predict_from(self.rows.design, self.problem.width, batch)

    def fit(self, batch: Batch, recoding: Recoding | None = None) -> Weights:
        weights = self._fit(batch.counts, self.basis.coding(recoding, len(batch)))
        for _ in range((weights.status == EXHAUSTED).sum()):
            message = f"lbfgs had not converged when it reached max_iter={self.models[0].max_iter}."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        return weights

    def _fit(self, counts: np.ndarray, coding: Coding) -> Weights:
        status = np.full((len(self.models), len(counts)), FAILED)
        coefficients = np.zeros((*status.shape, self.n_scores, self.basis.inputs))
        for at, model in enumerate(self.models):
            objectives = self.objectives(model, counts, coding)
            size = objectives.free.shape[1] * (1 + objectives.seen.shape[1])
            for some, rows, own_counts in self._groups(counts, size):
                own = objectives.of(some)
                descents = Descents.of(len(some), size, model.tol, model.max_iter)
                descents.trials[:, 0] = own.starts
                work = Workspace.of(rows, own)
                descend(rows, own_counts, own, self.power, descents, work)
                coefficients[at, some] = work.lanes[:, rows.design.order].reshape(len(some), work.width, -1)
                status[at, some] = descents.status
        return Weights(self.basis, coefficients, objectives.floors[:, 0], status, self.power is not None)

    def _groups(self, counts: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, TrainingSet, np.ndarray]]:
        """Replicates to fit together, their rows and their counts of those. Each has `size` weights.

        One with few rows, many classes or mostly listed columns does better alone, on a copy of the rows that it drew.
        """
        width = self.n_scores
        n_columns = self.rows.design.dense.shape[1]
        distinct = np.array([np.count_nonzero(drawn) for drawn in counts])
        # What a replicate's dense columns cost on their own, in lanes: whole groups, and a little for the copy.
        lanes = np.maximum(ceil(width / GROUP) * GROUP + 1, _STREAMING * (distinct * n_columns > _CACHED))
        n_rows = counts.shape[1]
        cell_cost = width * _CELL_COST * len(self.rows.design.cells) / n_rows  # of a row, alone or not
        alone = distinct * (lanes * n_columns + cell_cost) < n_rows * (width * n_columns + cell_cost)
        for r in np.flatnonzero(alone & (distinct > 0)):
            drawn = np.flatnonzero(counts[r] > 0)
            yield np.array([r]), self.rows.only(drawn), counts[r, drawn][None]
        others = np.flatnonzero(~alone)
        step = GROUP * max(_WEIGHTS // size // GROUP, GROUP // width, 1)
        for start in range(0, len(others), step):
            some = others[start : start + step]
            yield some, self.rows, counts if len(some) == len(counts) else counts[some]


def _design(basis: Basis, X: Matrix) -> Design:
    return Design.of(basis, X, np.empty((X.shape[0], 0)), _SPARSE if isinstance(X, np.ndarray) else _SPARSE_GIVEN)


@np.errstate(all="ignore")  # A failed descent leaves any scores at all.
def _write_answers(first: np.ndarray | None, others: np.ndarray, out: np.ndarray) -> None:
    """From the scores of the first class and of the others: the probabilities, or in a single column the labels.

    A GLM has no first class.
    """
    if first is None:
        np.exp(others[0], out=out[:, 0])
    elif len(others) > 1:
        scores = np.vstack([first, others])
        out[:] = scores.argmax(axis=0)[:, None] if out.shape[1] == 1 else softmax(scores, axis=0).T
    elif out.shape[1] == 1:
        out[:, 0] = others[0] > first
    else:  # As scikit-learn has it: the first probability is zero once the second has rounded to one.
        expit(others[0] - first, out=out[:, 1])
        np.subtract(1, out[:, 1], out=out[:, 0])


def seen_by(coding: Coding) -> np.ndarray:
    """`Objectives.seen`."""
    return np.asarray(coding.axes.any(axis=1)) if coding.axes.size else coding.kept
