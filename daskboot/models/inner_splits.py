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
from sklearn.utils import check_array, compute_class_weight

from daskboot.data.types import Table
from daskboot.models.adapters import adapter_for
from daskboot.models.adapters.base import InnerFolds
from daskboot.models.classes import descends_from, library, rebound, replaced, subclass, uses_name
from daskboot.models.estimator import Estimator
from daskboot.models.folds import WholeFolds, rows_of
from daskboot.models.inspection import grids, is_frozen, parts
from daskboot.models.origins import Origins
from daskboot.models.stopping import (
    stopping_boosting,
    stopping_catboost,
    stopping_histograms,
    stopping_network,
    stopping_sgd,
)

_OFF = (None, False, "deprecated")  # The last is the default of `SVC.probability`.


@dataclass(frozen=True)
class InnerSplit:
    """Some classes that hold rows out by a split of their own."""

    package: str
    classes: tuple[str, ...]  # or ancestors of them
    switch: str | None  # the parameter that turns the split on, unless it is always made
    without_leak: Callable[[type, Origins, int], type]  # the subclass, for one resample and its seed
    has_hooks: Callable[[type], bool] = lambda cls: True  # whether the private names that it replaces are still there


def keep_copies_together(model: Estimator, origins: Origins, seed: int, numbers: np.ndarray | None) -> None:
    """Change the splits of a private, unfitted copy of a model, at any depth, for a fit on one resample.

    If the rows of `origins` are positions in only a part of the data, `numbers` gives their positions in the whole.
    """
    live = [part for part in parts(model) if not is_frozen(part)]
    searched = {name.rpartition("__")[2] for part in live for grid in grids(part) for name in grid}

    def splits(part: Estimator) -> bool:
        return bool(adapter_for(part).folds(part) or inner_split_of(part, searched))

    for part in live:
        if _leaves_one_out(part) and (origins.groups is None or origins.groups_are_copies):
            part.__class__ = _leaving_copies_out(part.__class__, origins)
        elif folds := adapter_for(part).folds(part):
            nested = any(map(splits, parts(part)[1:]))
            part.set_params(cv=WholeFolds(folds, origins, seed, numbers, nested))
        elif (inner_split := inner_split_of(part, searched)) and is_within_reach(part, inner_split):
            part.__class__ = inner_split.without_leak(part.__class__, origins, seed)


def inner_split_of(part: Estimator, searched: Collection[str] = ()) -> InnerSplit | None:
    """The split that it makes as it is set, or may make once a search has set the `searched` parameters."""
    ancestors = {cls.__name__ for cls in type(part).__mro__}
    for inner_split in _INNER_SPLITS:
        if not ancestors.isdisjoint(inner_split.classes) and descends_from(
            part, inner_split.package, *inner_split.classes
        ):
            switch = inner_split.switch
            is_on = switch is None or switch in searched or adapter_for(part).parameters(part).get(switch) not in _OFF
            return inner_split if is_on else None
    return None


def is_within_reach(part: Estimator, inner_split: InnerSplit) -> bool:
    """A user's own subclass is left alone, as its `fit` may take other arguments."""
    packages = (cls.__module__.partition(".")[0] for cls in type(part).__mro__)
    given = next(package for package in packages if package != "daskboot")  # An adapter may have derived from it.
    return given == inner_split.package and inner_split.has_hooks(type(part))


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


def _sampling_by_whole_folds(sampler: Any, origins: Origins, seed: int) -> type:
    """imbalanced-learn's sampler takes a number of folds, and makes the splitter itself."""

    def whole_folds(n_splits: int, shuffle: bool, random_state: object) -> WholeFolds:
        folds = InnerFolds(n_splits, stratified=True, shuffle=shuffle, random_state=random_state)
        return WholeFolds(folds, origins, seed, None, nested=False)

    return subclass(sampler, _fit_resample=rebound(sampler._fit_resample, StratifiedKFold=whole_folds))


_INNER_SPLITS = (
    InnerSplit("sklearn", ("BaseHistGradientBoosting",), "early_stopping", stopping_histograms),
    InnerSplit(
        "sklearn",
        ("BaseGradientBoosting",),
        "n_iter_no_change",
        stopping_boosting,
        lambda cls: uses_name(cls, "fit", "train_test_split"),
    ),
    InnerSplit(
        "sklearn",
        ("BaseMultilayerPerceptron",),
        "early_stopping",
        stopping_network,
        lambda cls: uses_name(cls, "_fit_stochastic", "train_test_split"),
    ),
    InnerSplit(
        "sklearn", ("BaseSGD",), "early_stopping", stopping_sgd, lambda cls: hasattr(cls, "_make_validation_split")
    ),
    InnerSplit("catboost", ("CatBoost",), "eval_fraction", stopping_catboost),
    InnerSplit("sklearn", ("SVC", "NuSVC"), "probability", _calibrating_svm),
    InnerSplit("category_encoders", ("LeaveOneOutEncoder", "CatBoostEncoder"), None, _encoding_each_row_once),
    InnerSplit(
        "imblearn",
        ("InstanceHardnessThreshold",),
        None,
        _sampling_by_whole_folds,
        lambda cls: uses_name(cls, "_fit_resample", "StratifiedKFold"),
    ),
)
