"""Early stopping that keeps all copies of a row, or of a group, on one side of its split.

Judged on copies of its own training rows, a model goes on for too long. Histogram boosting stops early by default
on a large table, and its variance can then double.
"""

import inspect
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array, compute_sample_weight

from daskboot.data.types import Table
from daskboot.models.adapters import adapter_for
from daskboot.models.adapters.catboost import CODED_BY_TARGET
from daskboot.models.adapters.lightgbm import PATIENCE_NAMES
from daskboot.models.boosting_monitor import Side, stopping_monitor
from daskboot.models.classes import descends_from, replaced, subclass
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.origins import Origins
from daskboot.problem import take

STOPS_EARLY_ABOVE = 10_000  # rows: scikit-learn's own limit
VALIDATION_SHARE = 0.1  # for a booster that has no parameter for it: scikit-learn's default
_FEWEST_ASIDE = 2  # rows: a network refuses to validate on fewer


def stops_early(model: Estimator, n_rows: int) -> bool:
    if descends_from(model, "catboost", "CatBoost"):  # With `has_time` CatBoost holds out the last rows.
        return bool(_validation_size(model)) and not model.get_params().get("has_time")
    if not hasattr(model, "early_stopping"):  # GradientBoosting
        return model.n_iter_no_change is not None
    return n_rows > STOPS_EARLY_ABOVE if model.early_stopping == "auto" else bool(model.early_stopping)


def set_aside(
    model: Estimator, rows: np.ndarray, groups: np.ndarray | None, y: np.ndarray, seed: int
) -> np.ndarray | None:
    """A mask of the training `rows` that judge when to stop, or None if the model's own split does no harm."""
    size = _validation_size(model)
    if size is None:
        return None
    share = int(size) / len(rows) if isinstance(size, Integral) else size
    strata = _strata(model, y)
    choices = [rows] if groups is None else [groups[rows], rows]  # A lone group can only be split by rows.
    for units in choices:
        if len(pd.unique(units)) < len(units) and 0 < share < 1:
            aside = _whole_units(units, strata, share, seed)
            if aside.sum() >= _FEWEST_ASIDE:
                return aside
    return None


def _strata(model: Estimator, y: np.ndarray) -> np.ndarray:
    return pd.factorize(y.reshape(len(y), -1)[:, 0])[0] if is_classifier(model) else np.zeros(len(y), int)


def _validation_size(model: Estimator) -> Any:
    """A share or a count of the rows, or None."""
    if descends_from(model, "catboost", "CatBoost"):
        return model.get_params().get("eval_fraction")
    return model.validation_fraction


def _whole_units(units: np.ndarray, strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A share of the units, spread evenly over the strata. Each stratum keeps a unit to train on."""
    unit, names = pd.factorize(units, sort=True)
    stratum = np.zeros(len(names), int)
    np.maximum.at(stratum, unit, strata)
    order = np.random.default_rng(seed).permutation(len(names))
    order = order[np.argsort(stratum[order], kind="stable")]
    count = ceil(share * len(names))
    chosen = np.zeros(len(names), bool)
    evenly_spaced = (2 * np.arange(count) + 1) * len(names) // (2 * count)
    chosen[order[evenly_spaced]] = True
    emptied = np.flatnonzero(np.bincount(strata, ~chosen[unit]) == 0)
    for each in emptied:
        chosen[unit[np.argmax(strata == each)]] = False
    return chosen[unit]


def stopping_histograms(booster: Any, origins: Origins, seed: int) -> type:
    """HistGradientBoosting takes its validation rows as arguments of `fit`."""

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None, **validation: Any) -> Any:
        y = np.ravel(y)
        aside = None if validation else _rows_aside(self, X, y, origins, seed)
        if aside is None:
            return booster.fit(self, X, y, sample_weight, **validation)
        # The booster would decide both settings from the training part alone.
        settings: Settings = {"early_stopping": True}
        if getattr(self, "class_weight", None) is not None:
            by_class = compute_sample_weight(self.class_weight, np.unique(y, return_inverse=True)[1])
            sample_weight = by_class if sample_weight is None else by_class * sample_weight
            settings["class_weight"] = None
        X, X_val, y, y_val = _split(aside, X, y)
        validation = {"X_val": X_val, "y_val": y_val}
        if sample_weight is not None:
            sample_weight, validation["sample_weight_val"] = _split(aside, np.asarray(sample_weight))
        with replaced(self, **settings):
            return booster.fit(self, X, y, sample_weight, **validation)

    return subclass(booster, fit=fit)


def stopping_boosting(booster: Any, origins: Origins, seed: int) -> type:
    """GradientBoosting takes no validation rows, but asks a `monitor` after each stage whether to stop."""

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None, monitor: Any = None) -> Any:
        aside = _rows_aside(self, X, y, origins, seed)
        if aside is None:
            return booster.fit(self, X, y, sample_weight, monitor)
        weights = np.ones(len(aside)) if sample_weight is None else np.asarray(sample_weight)
        sides = _split(aside, X, np.ravel(y), weights)
        training, validation = Side(*sides[0::2]), Side(*sides[1::2])
        stopping = stopping_monitor(self, training, validation, monitor)
        with replaced(self, n_iter_no_change=None):
            return booster.fit(
                self, training.X, training.y, None if sample_weight is None else training.weights, stopping
            )

    return subclass(booster, fit=fit)


def stopping_network(network: Any, origins: Origins, seed: int) -> type:
    """An MLP takes no validation rows, but has a private method that judges each epoch.

    A loop over `partial_fit` would be public, but could not lower an adaptive learning rate as `fit` does.
    """

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None) -> Any:
        aside = None if self.solver == "lbfgs" else _rows_aside(self, X, y, origins, seed)
        if aside is None:
            return network.fit(self, X, y, sample_weight)
        X, X_val, y, y_val = _split(aside, X, np.asarray(y))
        X_val = check_array(X_val, accept_sparse="csr", dtype=(np.float64, np.float32))
        weights, weights_val = (None, None) if sample_weight is None else _split(aside, np.asarray(sample_weight))

        def judge_epoch(*_: object) -> None:
            if self.n_iter_ == 1:
                self.validation_scores_ = []
                self.best_validation_score_ = -np.inf
            network._update_no_improvement_count(self, True, X_val, y_val, weights_val)

        with replaced(self, early_stopping=False, _update_no_improvement_count=judge_epoch):
            network.fit(self, X, y, weights)
        self.coefs_ = self._best_coefs
        self.intercepts_ = self._best_intercepts
        return self

    return subclass(network, fit=fit)


def stopping_sgd(sgd: Any, origins: Origins, seed: int) -> type:
    """SGD and its kin take no validation rows, but ask a private method for a mask of those rows."""

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        aside = _rows_aside(self, X, y, origins, seed)
        mask = {} if aside is None else {"_make_validation_split": lambda *_, **__: aside}
        with replaced(self, **mask):
            return sgd.fit(self, X, y, sample_weight=sample_weight, **params)

    return subclass(sgd, fit=fit)


def stopping_catboost(booster: Any, origins: Origins, seed: int) -> type:
    """In place of its `eval_fraction`, CatBoost takes an `eval_set`."""
    from catboost import Pool

    def fit(self: Any, X: Table, y: Any, **params: Any) -> Any:
        aside = None if "eval_set" in params else _rows_aside(self, X, y, origins, seed)
        if aside is None:
            return booster.fit(self, X, y, **params)
        given = self.get_params() | params
        of_pool = {kind: given.get(kind) for kind in CODED_BY_TARGET}
        for name, name_in_pool in (("sample_weight", "weight"), ("baseline", "baseline")):
            if params.get(name) is not None:
                params[name], of_pool[name_in_pool] = _split(aside, np.asarray(params[name]))
        X, X_val, y, y_val = _split(aside, X, np.asarray(y))
        self.set_params(eval_fraction=0.0)
        return booster.fit(self, X, y, eval_set=Pool(X_val, y_val, thread_count=1, **of_pool), **params)

    return subclass(booster, fit=fit)


def stopping_booster(booster: Any, origins: Origins | None, seed: int) -> type:
    """XGBoost and LightGBM cannot stop early without an `eval_set`, so they get one from their training rows."""
    is_lightgbm = any(cls.__module__.startswith("lightgbm.") for cls in booster.__mro__)
    per_row = {"sample_weight": "sample_weight_eval_set", "base_margin": "base_margin_eval_set"}
    if is_lightgbm:
        per_row = {"sample_weight": "eval_sample_weight", "init_score": "eval_init_score"}

    def fit(self: Any, X: Table, y: Any, *, sample_weight: Any = None, **params: Any) -> Any:
        params["sample_weight"] = sample_weight
        if not waits_for_eval_set(self, params):
            return booster.fit(self, X, y, **params)
        y = np.asarray(y)
        units = np.arange(len(y)) if origins is None else origins.units(X, origins.find(y))
        aside = in_eval_set(self, units, y, seed)
        for name, name_for_validation in per_row.items():
            if params.get(name) is not None:
                params[name], held_out = _split(aside, np.asarray(params[name]))
                params[name_for_validation] = [held_out]
        X, X_val, y, y_val = _split(aside, X, y)
        validation: Settings = {"eval_set": [(X_val, y_val)]}
        if not is_lightgbm:
            validation["verbose"] = False
        if "eval_X" in inspect.signature(booster.fit).parameters:  # LightGBM's newer spelling
            validation = {"eval_X": (X_val,), "eval_y": (y_val,)}
        return booster.fit(self, X, y, **validation | params)

    return subclass(booster, fit=fit)


def in_eval_set(booster: Estimator, units: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """A mask of the training rows that XGBoost or LightGBM is to judge by. Rows of one unit stay together."""
    return _whole_units(units, _strata(booster, y), VALIDATION_SHARE, seed)


def waits_for_eval_set(booster: Estimator, params: Settings) -> bool:
    """Whether XGBoost or LightGBM is set to stop early, and the arguments of `fit` give it no rows to judge by."""
    given = adapter_for(booster).parameters(booster) | params
    callbacks = [type(each).__name__ for each in given.get("callbacks") or ()]
    stops = any(map(given.get, PATIENCE_NAMES)) or any("EarlyStopping" in name for name in callbacks)
    return stops and params.get("eval_set") is None and params.get("eval_X") is None


def _rows_aside(model: Estimator, X: Table, y: Any, origins: Origins, seed: int) -> np.ndarray | None:
    y = np.asarray(y)
    if not stops_early(model, len(y)):
        return None
    rows = origins.find(y)
    if rows is None:
        return set_aside(model, origins.units(X, None), None, y, seed)
    return set_aside(model, rows, origins.groups, y, seed)


def _split(aside: np.ndarray, *arrays: Table) -> list[Any]:
    """As `train_test_split`: the training part and the validation part of each array."""
    sides = (np.flatnonzero(~aside), np.flatnonzero(aside))
    indexable = [sparse.csr_array(array) if sparse.issparse(array) else array for array in arrays]
    return [take(array, rows) for array in indexable for rows in sides]
