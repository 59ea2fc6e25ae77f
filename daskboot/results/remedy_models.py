"""A model with a remedy applied, as a diagnosis has measured it, and ready to be fitted and used."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from daskboot.data.types import Table
from daskboot.errors import InputError
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.fitting import Fitted, Recipe
from daskboot.models.inner_splits import able_to_stop_early
from daskboot.models.inspection import adapted_class, copy_with, with_subclasses
from daskboot.outcome import Outcome
from daskboot.problem import Problem
from daskboot.stats.diagnosis.combining import recalibration
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.losses import Loss, loss_named
from daskboot.stats.resampling import BlockBootstrap, Bootstrap, Population
from daskboot.stats.resampling.forecast import block_of_periods

N_FOLDS = 10  # whose held-out predictions a recalibration is learnt from


def remedied(outcome: Outcome, remedy: str, chosen: str) -> Estimator:
    """`chosen` is as in a `Remedy`."""
    plan = outcome.plan
    if not outcome.models:
        raise InputError("A stored result holds no models. Repeat the call: with a checkpoint, little is fitted again.")
    if remedy in ("tuning", "other_model"):
        members = (at for at, model in enumerate(plan.models) if model.role.is_panel and model.name[2] == chosen)
        model = outcome.models[int(chosen) if remedy == "tuning" else next(members)]
        if outcome.classes is not None and not np.array_equal(outcome.classes, range(len(outcome.classes))):
            model = with_subclasses(model, adapted_class)  # XGBoost's own class takes no other labels.
        return able_to_stop_early(copy_with(model, {}), plan.random_state)
    if plan.data.params:
        raise InputError(f"The model for {remedy} cannot pass on the arguments for `fit` that were given as params.")
    scheme = plan.models[0].resampling
    settings: Settings = {
        "block_length": scheme.get("length"),
        "time": scheme.get("time"),
        "random_state": plan.random_state,
    }
    model = copy_with(outcome.models[0], {})
    if remedy == "bagging":
        return Bagged(model, outcome.tally.loss.name, max_samples=scheme.get("max_samples"), **settings)
    return Recalibrated(model, outcome.tally.loss.name, **settings)


class _Remedied(BaseEstimator, ABC):
    """`groups`, in `fit`, are the rows that belong together. For a forecast they are by default the column `time`."""

    estimator: Estimator
    loss: str
    time: Any

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None) -> Self:
        y = np.asarray(y)
        if self._classifies():
            self.classes_, y = np.unique(y.ravel(), return_inverse=True)
        if groups is None and self.time is not None and self.time in getattr(X, "columns", ()):
            groups = X[self.time]
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        codes = None if groups is None else pd.factorize(pd.Series(groups), sort=True)[0]
        problem = replace(self._problem(X, y), weights=weights, groups=None if self.time is not None else codes)
        self.n_outputs_ = problem.width
        self._fit(problem, np.arange(len(y)) if codes is None else codes)
        return self

    def predict(self, X: Table) -> np.ndarray:
        answers = self._answers(X)
        if self._classifies():
            return self.classes_[answers.argmax(axis=1)]
        return answers[:, 0] if self.n_outputs_ == 1 else answers

    @available_if(lambda self: self._classifies())
    def predict_proba(self, X: Table) -> np.ndarray:
        return self._answers(X)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        metric = accuracy_score if self._classifies() else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._classifies():
            return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())
        return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    @abstractmethod
    def _fit(self, problem: Problem, units: np.ndarray) -> None: ...

    @abstractmethod
    def _predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray: ...

    def _answers(self, X: Table) -> np.ndarray:
        check_is_fitted(self)
        n_rows = np.shape(X)[0]
        y = np.zeros(n_rows, int) if self._classifies() else np.zeros((n_rows, self.n_outputs_))
        return self._predict(self._problem(X, y), np.arange(n_rows))

    def _problem(self, X: Any, y: np.ndarray) -> Problem:
        if not isinstance(X, pd.DataFrame | pd.Series):
            X = sparse.csr_matrix(X) if sparse.issparse(X) else np.asarray(X)
        return Problem(X, y, loss_named(self.loss).output, self.classes_ if self._classifies() else None)

    def _loss(self) -> Loss:
        return loss_named(self.loss, self.n_outputs_)

    def _classifies(self) -> bool:
        return loss_named(self.loss).output != "value"


class Bagged(_Remedied):
    """The average of fits on bootstrap resamples: the mean, or for log loss and the deviances their own average."""

    def __init__(
        self,
        estimator: Estimator,
        loss: str = "squared_error",
        n_estimators: int = 100,
        max_samples: float | None = None,
        block_length: int | None = None,
        time: Any = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.block_length = block_length
        self.time = time
        self.random_state = random_state

    def _fit(self, problem: Problem, units: np.ndarray) -> None:
        n_units = int(units.max()) + 1
        length = self.block_length if self.time is None else block_of_periods(n_units)
        scheme = BlockBootstrap(length) if length else Bootstrap(self.max_samples)
        recipe = Recipe(self.estimator)
        self.fits_: list[Fitted] = []
        for replicate in range(self.n_estimators):
            batch = scheme.batch(Population(n_units, range(n_units)), self.random_state, np.array([replicate]))
            batch = recipe.arrange(replace(batch, counts=batch.counts[:, units]))
            self.fits_.append(recipe.fit(problem, batch.drawn(0), int(batch.seeds[0])))

    def _predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        loss = self._loss()
        sums = np.zeros((loss.width, len(rows)))
        for fitted in self.fits_:
            loss.add_for_each(sums, problem.y, fitted.predict(problem, rows).astype(float))
        return loss.prediction(sums, problem.y)


class Recalibrated(_Remedied):
    """A fit on all rows, behind a straight-line map that is learnt from held-out predictions."""

    def __init__(
        self,
        estimator: Estimator,
        loss: str = "squared_error",
        block_length: int | None = None,
        time: Any = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.block_length = block_length
        self.time = time
        self.random_state = random_state

    def _fit(self, problem: Problem, units: np.ndarray) -> None:
        recipe = Recipe(self.estimator)
        seed = self.random_state % 2**31
        units = units // (self.block_length or 1)
        n_units = int(units.max()) + 1
        if self.time is None:
            folds = (np.random.default_rng(seed).permutation(n_units) % N_FOLDS)[units]
        else:  # The last periods are each predicted from those before.
            folds = units - max(n_units - N_FOLDS, n_units // 2)
        held_out = np.flatnonzero(folds >= 0)
        predictions = np.empty((len(units), problem.width))
        for fold in np.unique(folds[held_out]):
            drawn = np.flatnonzero(folds != fold if self.time is None else folds < fold)
            predictions[folds == fold] = recipe.fit(problem, drawn, seed).predict(
                problem, np.flatnonzero(folds == fold)
            )
        y = problem.y if self._classifies() else problem.y.astype(float).reshape(len(units), -1)
        weights = np.ones(len(units)) if problem.weights is None else problem.weights
        sample = Sample(self._loss(), y, weights, units, folds, pd.RangeIndex(len(units))).take(held_out)
        self.line_ = recalibration(sample, predictions[held_out], sample.all_rows)
        self.fit_ = recipe.fit(problem, np.arange(len(units)), seed)

    def _predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        return self.line_(self.fit_.predict(problem, rows).astype(float))
