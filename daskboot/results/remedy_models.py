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
from daskboot.plan import Role
from daskboot.problem import Problem
from daskboot.results.measurements import member_names
from daskboot.stats.diagnosis.combining import recalibration
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.losses import Loss, loss_named
from daskboot.stats.resampling import BlockBootstrap, Bootstrap, Forecast, Population
from daskboot.stats.resampling.forecast import DEFAULT_ORIGINS, block_of_periods

N_FOLDS = 10  # whose held-out predictions a recalibration is learnt from


def remedied(outcome: Outcome, remedy: str, chosen: str) -> Estimator:
    """`chosen` is as in a `Remedy`."""
    plan = outcome.plan
    if not outcome.models:
        raise InputError("A stored result holds no models. Repeat the call: with a checkpoint, little is fitted again.")
    if remedy in ("tuning", "other_model"):
        members = {name: at for at, name in member_names(plan, Role.PANEL_FOLDS, Role.PANEL_WIDER).items()}
        model = outcome.models[int(chosen) if remedy == "tuning" else members[chosen]]
        if outcome.classes is not None and not np.array_equal(outcome.classes, range(len(outcome.classes))):
            model = with_subclasses(model, adapted_class)  # XGBoost's own class takes no other labels.
        return able_to_stop_early(copy_with(model, {}), plan.random_state)
    if plan.data.params:
        raise InputError(f"The model for {remedy} cannot pass on the arguments for `fit` that were given as params.")
    scheme = plan.models[0].resampling
    settings: Settings = {
        "block_length": scheme.get("length"),
        "time": scheme.get("time"),
        "needs_groups": plan.data.grouped,
        "random_state": plan.random_state,
    }
    model = copy_with(outcome.models[0], {})
    if remedy == "bagging":
        return Bagged(model, outcome.tally.loss.name, max_samples=scheme.get("max_samples"), **settings)
    of_forecast = {name: scheme[name] for name in ("horizon", "n_origins") if name in scheme}
    return Recalibrated(model, outcome.tally.loss.name, **of_forecast, **settings)


class _Remedied(BaseEstimator, ABC):
    """`groups`, in `fit`, are the rows that belong together. For a forecast they are by default the column `time`."""

    estimator: Estimator
    loss: str
    time: Any
    needs_groups: bool

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None) -> Self:
        y = np.asarray(y)
        if self._classifies():
            self.classes_, y = np.unique(y.ravel(), return_inverse=True)
        if groups is None:
            groups = self._default_groups(X)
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

    def _default_groups(self, X: Any) -> pd.Series | None:
        """Single rows cannot stand for groups or periods: a line would be learnt from rows that the fits have seen."""
        if self.needs_groups:
            raise InputError(
                "The diagnosis drew whole groups, or each row with its copies. Give `fit` those as groups=, "
                "with a value for each row."
            )
        if self.time is None:
            return None
        if self.time not in getattr(X, "columns", ()):
            raise InputError(f"The features lack the forecast's time, {self.time!r}. Give `fit` that as groups=.")
        return X[self.time]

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
        needs_groups: bool = False,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.block_length = block_length
        self.time = time
        self.needs_groups = needs_groups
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
        horizon: int = 1,
        n_origins: int = DEFAULT_ORIGINS,
        block_length: int | None = None,
        time: Any = None,
        needs_groups: bool = False,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.horizon = horizon
        self.n_origins = n_origins
        self.block_length = block_length
        self.time = time
        self.needs_groups = needs_groups
        self.random_state = random_state

    def _fit(self, problem: Problem, units: np.ndarray) -> None:
        recipe = Recipe(self.estimator)
        seed = self.random_state % 2**31
        units = units // (self.block_length or 1)
        n_units = int(units.max()) + 1
        if self.time is None:
            folds = (np.random.default_rng(seed).permutation(n_units) % N_FOLDS)[units]
        else:  # A fold is an origin, and the periods before the first have negative numbers.
            origins = Forecast(self.time, self.horizon, self.n_origins).origins(n_units)
            folds = (units - origins.start) // self.horizon
        held_out = np.flatnonzero(folds >= 0)
        predictions = np.empty((len(units), problem.width))
        for fold in np.unique(folds[held_out]):
            drawn = np.flatnonzero(folds != fold if self.time is None else folds < fold)
            scored = np.flatnonzero(folds == fold)
            predictions[scored] = recipe.fit(problem, drawn, seed).predict(problem, scored)
        y = problem.y if self._classifies() else problem.y.astype(float).reshape(len(units), -1)
        weights = np.ones(len(units)) if problem.weights is None else problem.weights
        sample = Sample(self._loss(), y, weights, units, folds, pd.RangeIndex(len(units))).take(held_out)
        self.line_ = recalibration(sample, predictions[held_out], sample.all_rows)
        self.fit_ = recipe.fit(problem, np.arange(len(units)), seed)

    def _predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        return self.line_(self.fit_.predict(problem, rows).astype(float))
