"""Keeping the copies of a row together in every split that a model makes of its training rows.

A resample repeats rows. A model that splits it blindly validates on its own training rows, and picks whatever
overfits most. Where the model takes a splitter it gets `WholeFolds`. The classes here take none, so each is
replaced by a subclass with a `fit` of its own.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, compute_class_weight

from daskboot.data.types import Table
from daskboot.models.adapters import adapter_for
from daskboot.models.adapters.base import InnerFolds
from daskboot.models.adapters.catboost import CODED_BY_TARGET
from daskboot.models.adapters.lightgbm import PATIENCE_NAMES
from daskboot.models.classes import descends_from, library, library_class, replaced, subclass
from daskboot.models.estimator import Estimator
from daskboot.models.folds import WholeFolds, rows_of
from daskboot.models.inspection import grids, is_frozen, parts, with_subclasses
from daskboot.models.origins import Origins
from daskboot.models.stopping import (
    stopping_booster,
    stopping_boosting,
    stopping_catboost,
    stopping_histograms,
    stopping_network,
    stopping_sgd,
    waits_for_eval_set,
)

SPLITTING_ARGUMENTS = ("callbacks", *CODED_BY_TARGET)  # of `fit`, which can turn a split on as a parameter does
_OFF = (None, False, "deprecated")  # The last is the default of `SVC.probability`.


@dataclass(frozen=True)
class InnerSplit:
    """Some classes that hold rows out by a split of their own."""

    package: str
    classes: tuple[str, ...]  # or ancestors of them
    switches: tuple[str, ...]  # the parameters that turn the split on, unless it is always made
    without_leak: Callable[[type, Origins, int], type]  # the subclass, for one resample and its seed
    hook: str = "fit"  # the method that the subclass needs its base to have


def keep_copies_together(
    model: Estimator, origins: Origins, seed: int, numbers: np.ndarray | None, arguments: Collection[str] = ()
) -> Estimator:
    """The model to fit on one resample, with its splits changed at any depth. `model` is a private, unfitted copy.

    If the rows of `origins` are positions in only a part of the data, `numbers` gives their positions in the whole.
    `arguments` names those that `fit` will get.
    """
    live = [part for part in parts(model) if not is_frozen(part)]
    names = [*arguments, *(name for part in live for grid in grids(part) for name in grid)]
    searched = {name.rpartition("__")[2] for name in names}
    may_leave_one_out = origins.groups is None or origins.groups_are_copies

    def splits(part: Estimator) -> bool:
        return bool(adapter_for(part).folds(part) or inner_split_of(part, searched))

    def subclass_for(part: Estimator) -> type | None:
        if _leaves_one_out(part):
            return _leaving_copies_out(type(part), origins)
        inner_split = inner_split_of(part, searched)
        if inner_split and is_within_reach(part, inner_split):
            return inner_split.without_leak(type(part), origins, seed)
        return None

    for part in live:
        folds = adapter_for(part).folds(part)
        if folds and not (may_leave_one_out and _leaves_one_out(part)):
            nested = any(map(splits, parts(part)[1:]))
            part.set_params(cv=WholeFolds(folds, origins, seed, numbers, nested))
    return with_subclasses(model, subclass_for)


def able_to_stop_early(model: Estimator, seed: int) -> Estimator:
    """The model for its user to fit. A booster in it that waits for an `eval_set` makes one for itself."""

    def subclass_for(part: Estimator) -> type | None:
        inner_split = inner_split_of(part)
        is_booster = inner_split and inner_split.without_leak is stopping_booster and is_within_reach(part, inner_split)
        return stopping_booster(type(part), None, seed) if is_booster and waits_for_eval_set(part, {}) else None

    return with_subclasses(model, subclass_for)


def inner_split_of(part: Estimator, searched: Collection[str] = ()) -> InnerSplit | None:
    """The split that a part makes as it is set, or may make once a search has set the `searched` parameters."""
    ancestors = {cls.__name__ for cls in type(part).__mro__}
    for inner_split in _INNER_SPLITS:
        if not ancestors.isdisjoint(inner_split.classes) and descends_from(
            part, inner_split.package, *inner_split.classes
        ):
            given = adapter_for(part).parameters(part)
            are_on = [switch in searched or _is_on(given.get(switch)) for switch in inner_split.switches]
            return inner_split if any(are_on) or not are_on else None
    return None


def _is_on(setting: object) -> bool:
    return isinstance(setting, np.ndarray | pd.Index) or setting not in _OFF


def is_within_reach(part: Estimator, inner_split: InnerSplit) -> bool:
    """A user's own subclass is left alone, as its `fit` may take other arguments."""
    given = library_class(part).__module__.partition(".")[0]
    return given == inner_split.package and hasattr(part, inner_split.hook)


def _leaves_one_out(part: Estimator) -> bool:
    return library(part) == "sklearn" and type(part).__name__ in ("RidgeCV", "RidgeClassifierCV") and part.cv is None


def _leaving_copies_out(ridge: Any, origins: Origins) -> type:
    """RidgeCV's leave-one-out, on distinct rows weighted by their counts: all copies then leave together."""

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None) -> Any:
        first, original = origins.distinct(X, y)
        weights = np.bincount(original, sample_weight)
        return ridge.fit(self, rows_of(X, first), np.asarray(y)[first], sample_weight=weights)

    return subclass(ridge, fit=fit)


def _calibrating_svm(svm: Any, origins: Origins, seed: int) -> type:
    """libsvm calibrates on five folds. Distinct rows weighted by their counts give the same machine, and no copies."""

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None) -> Any:
        first, original = origins.distinct(X, y)
        if self.probability in _OFF or len(first) == len(original):
            return svm.fit(self, X, y, sample_weight)
        weights = np.bincount(original, sample_weight)
        with replaced(self, **_fixed_class_weight(self, y), **_fixed_gamma(self, X)):
            return svm.fit(self, rows_of(X, first), np.asarray(y)[first], weights)

    return subclass(svm, fit=fit)


def _fixed_class_weight(svm: Estimator, y: Any) -> dict[str, object]:
    """What "balanced" comes to on the whole resample. An SVM counts rows and not their weights."""
    if svm.class_weight != "balanced":
        return {}
    classes = np.unique(y)
    weights = compute_class_weight("balanced", classes=classes, y=np.ravel(y))
    return {"class_weight": dict(zip(classes, weights, strict=True))}


def _fixed_gamma(svm: Estimator, X: Table) -> dict[str, object]:
    """What "scale" comes to on the whole resample."""
    if svm.gamma != "scale" or callable(svm.kernel):
        return {}
    matrix = check_array(X, accept_sparse="csr", dtype=np.float64)
    variance = matrix.multiply(matrix).mean() - matrix.mean() ** 2 if sparse.issparse(matrix) else matrix.var()
    return {"gamma": 1 / (matrix.shape[1] * variance) if variance else 1.0}


def _encoding_each_row_once(encoder: Any, origins: Origins, seed: int) -> type:
    """An encoder that keeps a row's own target out of its code would still find that target in the row's copies."""

    def fit_transform(self: Any, X: Table, y: Any = None, **params: Any) -> Any:
        if origins.find(y) is None:  # Equal levels and targets do not show that two rows are copies.
            return encoder.fit_transform(self, X, y, **params)
        first, original = origins.distinct(X, y)
        codes = encoder.fit_transform(self, rows_of(X, first), np.asarray(y)[first], **params)
        codes = rows_of(codes, original)
        return codes.set_axis(X.index) if isinstance(codes, pd.DataFrame) and isinstance(X, pd.DataFrame) else codes

    return subclass(encoder, fit_transform=fit_transform)


def _catboost_on_each_row_once(booster: Any, origins: Origins, seed: int) -> type:
    """CatBoost codes a level by the targets of earlier rows, among which it would find a row's own copies.

    So it gets the distinct rows, weighted by their counts. Without such columns it gets the copies.
    """
    stopping: Any = stopping_catboost(booster, origins, seed)

    def fit(self: Any, X: Table, y: Any, *, sample_weight: Any = None, **params: Any) -> Any:
        given = self.get_params() | params
        has_coded_columns = any(given.get(kind) is not None and len(given[kind]) for kind in CODED_BY_TARGET)
        if has_coded_columns and (rows := origins.find(y)) is not None:
            first, original = origins.distinct(X, y)
            if len(first) < len(original):
                kept = origins.noted(first, rows, np.asarray(y))  # so that `eval_fraction` still knows their groups
                X, y = rows_of(X, kept), np.asarray(y)[kept]
                sample_weight = np.bincount(original, sample_weight)[original[kept]]
                if params.get("baseline") is not None:
                    params["baseline"] = np.asarray(params["baseline"])[kept]
        return stopping.fit(self, X, y, sample_weight=sample_weight, **params)

    return subclass(stopping, fit=fit)


def _sampling_by_whole_folds(sampler: Any, origins: Origins, seed: int) -> type:
    """imbalanced-learn's sampler takes no splitter. So a second sampler is given the out-of-fold probabilities."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import cross_val_predict

    def fit_resample(self: Any, X: Table, y: Any) -> Any:
        units = origins.units(X, origins.find(y))
        if len(np.unique(units)) == len(units):
            return sampler.fit_resample(self, X, y)
        self.fit(X, y)
        judge = RandomForestClassifier(random_state=self.random_state) if self.estimator is None else self.estimator
        folds = InnerFolds(self.cv, stratified=True, shuffle=True, random_state=self.random_state)
        splitter = WholeFolds(folds, origins, seed, None, nested=False)
        probabilities = cross_val_predict(judge, X, y, cv=splitter, method="predict_proba")
        chooser = sampler(estimator=_Echo(), sampling_strategy=self.sampling_strategy, cv=self.cv, random_state=0)
        chooser.fit_resample(probabilities, np.ravel(y))
        self.sample_indices_ = chooser.sample_indices_
        return rows_of(X, self.sample_indices_), rows_of(y, self.sample_indices_)

    return subclass(sampler, fit_resample=fit_resample)


class _Echo(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its probabilities, however the rows are split."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_Echo":
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[X.argmax(axis=1)]


_INNER_SPLITS = (
    InnerSplit("sklearn", ("BaseHistGradientBoosting",), ("early_stopping",), stopping_histograms),
    InnerSplit("sklearn", ("BaseGradientBoosting",), ("n_iter_no_change",), stopping_boosting),
    InnerSplit(
        "sklearn", ("BaseMultilayerPerceptron",), ("early_stopping",), stopping_network, "_update_no_improvement_count"
    ),
    InnerSplit("sklearn", ("BaseSGD",), ("early_stopping",), stopping_sgd, "_make_validation_split"),
    InnerSplit("catboost", ("CatBoost",), ("eval_fraction", *CODED_BY_TARGET), _catboost_on_each_row_once),
    InnerSplit("xgboost", ("XGBModel",), ("early_stopping_rounds", "callbacks"), stopping_booster),
    InnerSplit("lightgbm", ("LGBMModel",), (*PATIENCE_NAMES, "callbacks"), stopping_booster),
    InnerSplit("sklearn", ("SVC", "NuSVC"), ("probability",), _calibrating_svm),
    InnerSplit("category_encoders", ("LeaveOneOutEncoder", "CatBoostEncoder"), (), _encoding_each_row_once),
    InnerSplit("imblearn", ("InstanceHardnessThreshold",), (), _sampling_by_whole_folds),
)
