"""XGBoost's `hist` method: its parameters, its baseline and its draws. It works in float32."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import exp, log
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Rule, any_value, is_count, is_seed
from daskboot.engines.boosting import stopping
from daskboot.engines.boosting import xgboost_release as release
from daskboot.engines.boosting.bins import MAX_BINS
from daskboot.engines.boosting.engine import Boosting, Resample, directions_of, tree_size
from daskboot.engines.boosting.feature_draws import FeatureDraws, NodeDraws
from daskboot.engines.boosting.fit import Features, as_float32, category_columns, pandas_categories
from daskboot.engines.boosting.replicate import Setup
from daskboot.engines.boosting.state import (
    BEST_FIRST,
    BINARY,
    BREADTH_FIRST,
    DEPTH_FIRST,
    MULTICLASS,
    PSEUDO_HUBER,
    QUANTILE,
    SQUARED,
    TWEEDIE,
    BoostingSample,
    BoostingSettings,
    Loss,
)
from daskboot.engines.boosting.subsampling import Subsampling
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.boosting.xgboost_bins import binnings_for
from daskboot.errors import Unsupported
from daskboot.models.adapters import adapter_for
from daskboot.problem import Problem

# What XGBoost takes None for.
_DEFAULTS: dict[str, Any] = {
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
    "colsample_bytree": 1.0,
    "gamma": 0.0,
    "huber_slope": 1.0,
    "learning_rate": 0.3,
    "max_bin": 256,
    "max_delta_step": 0.0,
    "max_depth": 6,
    "max_leaves": 0,
    "min_child_weight": 1.0,
    "n_estimators": 100,
    "quantile_alpha": 0.0,
    "random_state": None,
    "reg_alpha": 0.0,
    "reg_lambda": 1.0,
    "scale_pos_weight": 1.0,
    "subsample": 1.0,
    "tweedie_variance_power": 1.5,
}
_OWN_NAMES = {"random_state": "seed", "learning_rate": "eta", "reg_alpha": "alpha", "reg_lambda": "lambda"}
# The objectives of regression, each with the metric that is its own loss.
_REGRESSIONS = {
    "reg:squarederror": "rmse",
    "reg:pseudohubererror": "mphe",
    "reg:absoluteerror": "mae",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson-nloglik",
    "reg:gamma": "gamma-deviance",
    "reg:tweedie": None,
}
_CLASSIFICATIONS = ("binary:logistic", "multi:softprob")
_REGRESSION_METRICS: dict[Any, stopping.Metric] = {"rmse": stopping.squared_error, "mae": stopping.absolute_error}
_BINARY_METRICS: dict[Any, stopping.Metric] = {
    "logloss": stopping.own_loss,
    "error": stopping.error_rate,
    "auc": stopping.negative_auc,
}
_MULTICLASS_METRICS: dict[Any, stopping.Metric] = {"mlogloss": stopping.own_loss, "merror": stopping.error_rate}
_POISSON_STEP = 0.7
_NEGLIGIBLE = np.float32(1e-6)  # to XGBoost, as a gain or a probability
_LARGEST_SUM = 1e18  # of the gradients: the square of a larger one may overflow
_ONE = np.float32(1)


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, Real)


class XGBoost(Boosting):
    zeros_are_values = False  # XGBoost takes what a sparse matrix leaves out for missing.
    rules: ClassVar[dict[str, Rule]] = {
        **dict.fromkeys((*_DEFAULTS, *_OWN_NAMES.values(), "base_score", "early_stopping_rounds"), _is_number),
        **any_value("enable_categorical", "eval_metric", "importance_type", "monotone_constraints"),
        **any_value("n_jobs", "nthread", "silent", "use_label_encoder", "validate_parameters", "verbosity"),
        **dict.fromkeys(("callbacks", "feature_types", "feature_weights"), (None,)),
        **dict.fromkeys(("random_state", "seed"), is_seed),
        "booster": (None, "gbtree"),
        "device": (None, "cpu"),
        "grow_policy": (None, "depthwise", "lossguide"),
        "interaction_constraints": (None, ""),
        "max_bin": lambda value: value is None or (isinstance(value, Integral) and 2 <= int(value) <= MAX_BINS),
        "max_cat_threshold": (None, 64),
        "max_cat_to_onehot": (None,) if release.TRAITS & Trait.ALL_CATEGORIES_SINGLY else (None, 4),
        "missing": lambda value: isinstance(value, float) and np.isnan(value),
        "multi_strategy": (None, "one_output_per_tree"),
        "n_estimators": lambda value: value is None or is_count(value),
        "num_parallel_tree": (None, 1),
        "objective": [name for name in (*_REGRESSIONS, *_CLASSIFICATIONS) if name not in release.SMOOTHED],
        "sampling_method": (None, "uniform"),
        "tree_method": (None, "auto", "hist"),
    }

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        if release.RELEASE < release.OLDEST:
            raise Unsupported(f"The boosting engine follows XGBoost from {release.OLDEST[0]}.{release.OLDEST[1]} on.")
        if unknown := set(getattr(models[0], "kwargs", None) or ()) - set(self.rules):
            raise Unsupported(f"No fast engine knows XGBoost's {min(unknown)!r}.")
        super().__init__(models, problem, recoded)

    def read_model(self) -> None:
        model = self.model
        problem = self.problem
        self.given = given = _with_defaults(model)
        if (model.objective in _CLASSIFICATIONS) == (problem.classes is None):
            raise Unsupported(f"No fast engine knows {type(model).__name__}(objective={model.objective!r}).")
        if release.SPLITS_ON_ROUNDING and problem.weights is not None and not given["min_child_weight"]:
            raise Unsupported("With sample weights and no min_child_weight, rounding makes XGBoost's leaves.")
        total_weight = len(problem.y) if problem.weights is None else as_float32(problem.weights).sum()
        if np.abs(problem.y).max() * total_weight > _LARGEST_SUM:
            raise Unsupported("The target is so large that XGBoost's gains may overflow.")
        self.seed = given["random_state"]
        self.settings = _settings(given, model.grow_policy)
        self.regression_loss = _regression_loss(model.objective, given)
        self.stopping = self._stopping() if model.early_stopping_rounds else None
        self.directions = directions_of(model.monotone_constraints, problem)
        if self.directions is not None and self.settings.l1 and release.CHANGED_MONOTONE_L1:
            raise Unsupported("No fast engine knows this XGBoost's monotone constraints together with reg_alpha.")
        categories = pandas_categories(problem) if model.enable_categorical else {}
        self.features = Features(categories, in_float32=True, zeros_are_values=self.zeros_are_values)
        self.categorical = category_columns(problem)
        self.highest_bin = given["max_bin"] + 1

    @classmethod
    def n_rounds(cls, model: Any) -> int:
        return _DEFAULTS["n_estimators"] if model.n_estimators is None else model.n_estimators

    def set_up(self, resample: Resample) -> Setup | None:
        kind = resample.loss.kind
        positive_weight = _float32(self.given["scale_pos_weight"])
        if not len(resample.classes) and positive_weight != 1:
            return None
        if kind == BINARY and (self.model.objective != "binary:logistic" or self._has_undrawn_class(resample)):
            return None
        if kind == MULTICLASS and self.model.base_score is not None:
            return None
        resample = replace(resample, targets=as_float32(resample.targets))
        resample, validation = resample.without_eval_set(self.model) if self.stopping else (resample, None)
        targets = resample.targets
        weights = given = None if resample.problem.weights is None else as_float32(resample.problem.weights)
        if kind == BINARY and positive_weight != 1:
            weights = as_float32((1 if given is None else given) * np.where(targets == 1, positive_weight, 1))
        return Setup(
            BoostingSample.of(resample.copies, targets, weights),
            binnings_for(resample, given, self.given["max_bin"]),
            self._baseline(resample, np.ones(len(targets)) if weights is None else weights),
            *self._draws(resample),
            validation,
        )

    def _has_undrawn_class(self, resample: Resample) -> bool:
        """Whether the metric for stopping is one for more classes than the resample has."""
        return self.stopping is not None and len(resample.classes) < len(resample.problem.classes)  # type: ignore[arg-type]

    def _stopping(self) -> stopping.EarlyStopping:
        """The last metric decides."""
        name = self.model.eval_metric
        name = name[-1] if isinstance(name, list | tuple) and name else name
        metrics: Mapping[Any, stopping.Metric]
        if self.problem.classes is None:
            metrics = {_REGRESSIONS[self.model.objective]: stopping.own_loss, **_REGRESSION_METRICS}
        else:
            metrics = _BINARY_METRICS if len(self.problem.classes) == 2 else _MULTICLASS_METRICS
        if name is not None and name not in metrics:
            raise Unsupported(f"No fast engine stops early by XGBoost's metric {name!r}.")
        return stopping.EarlyStopping(self.model.early_stopping_rounds, metrics.get(name, stopping.own_loss))

    def _baseline(self, resample: Resample, weights: np.ndarray) -> np.ndarray:
        """Logarithms are taken in double precision, since NumPy's float32 ones are not rounded as C's are."""
        targets = resample.targets
        mass = resample.copies * weights
        if resample.loss.kind == MULTICLASS:
            drawn = resample.batch.drawn(0)
            sizes = np.zeros(len(resample.classes), np.float32)
            np.add.at(sizes, targets[drawn].astype(np.intp), weights[drawn].astype(np.float32))
            shares = (sizes.astype(np.float64) * (1 / mass.sum())).astype(np.float32)
            logs = np.log((shares + _NEGLIGIBLE).astype(np.float64)).astype(np.float32)
            return logs - np.cumsum(logs / np.float32(len(logs)))[-1]
        start = self._first_prediction(resample, mass) if self.model.base_score is None else self.model.base_score
        start = np.float32(start)
        if resample.loss.kind == BINARY:
            start = np.float32(start.clip(_NEGLIGIBLE, _ONE - _NEGLIGIBLE))
            return np.array([-log(_ONE / start - _ONE)], np.float32)
        return np.array([log(start) if resample.loss.kind == TWEEDIE else start], np.float32)

    def _first_prediction(self, resample: Resample, mass: np.ndarray) -> Any:
        targets = resample.targets
        loss = resample.loss
        if loss.kind == QUANTILE:
            quantile = np.float32(np.quantile(targets.repeat(resample.copies), loss.shape, method="weibull"))
            if self.model.objective == "reg:quantileerror":
                return quantile
            return float(np.float32(float(quantile) * mass.sum())) * (1 / mass.sum())  # as if for several workers
        if loss.kind == PSEUDO_HUBER:  # One Newton step from 0.
            root = np.hypot(1, targets / loss.shape)
            return mass @ (targets / root) / max(mass @ root**-3, _NEGLIGIBLE)
        if abs(self.given["scale_pos_weight"] - 1) > _NEGLIGIBLE and release.STEPS_TO_REWEIGHTED_BASELINE:
            step = np.float32(4 * np.average(targets - 0.5, weights=mass))
            return _ONE / (np.float32(exp(-step)) + _ONE)
        return np.average(targets, weights=mass)

    def _draws(self, resample: Resample) -> tuple[Subsampling, NodeDraws]:
        every_feature = np.ones(len(resample.columns.categorical), bool)
        row_share = _float32(self.given["subsample"])
        sizes = []
        n_features = len(every_feature)
        for name in ("colsample_bytree", "colsample_bylevel", "colsample_bynode"):
            share = np.float32(self.given[name])
            n_features = max(1, int(share * np.float32(n_features)))
            sizes.append(n_features if share < 1 else 0)
        if row_share == 1 and not any(sizes):
            return Subsampling(every_feature[None]), None
        draws = FeatureDraws.of(every_feature, (sizes[0], sizes[1], sizes[2]), self.settings.max_depth, 0)
        draws = draws.as_xgboost(resample.seed, row_share < 1, release.TRAITS)
        features, streams, node_draws = draws.for_trees(self.n_trees(resample), release.TRAITS)
        return Subsampling(features, row_share, drawn=resample.places_drawn(), streams=streams), node_draws


def _with_defaults(model: Any) -> dict[str, Any]:
    """The values that XGBoost works with, under the names of its scikit-learn classes."""
    given = {name: value for name, value in adapter_for(model).parameters(model).items() if value is not None}
    for name, own in _OWN_NAMES.items():
        if own in given and given.setdefault(name, given[own]) != given[own]:
            raise Unsupported(f"XGBoost is given both {name} and {own}.")
    if model.objective == "count:poisson" and release.DAMPS_POISSON:
        given.setdefault("max_delta_step", _POISSON_STEP)
    return _DEFAULTS | given


def _regression_loss(objective: str, given: dict[str, Any]) -> Loss:
    return {
        "reg:pseudohubererror": Loss(PSEUDO_HUBER, _float32(given["huber_slope"])),
        "reg:absoluteerror": Loss.absolute(slope_at_target=0.0),
        "reg:quantileerror": Loss.pinball(_float32(given["quantile_alpha"]), target_is_below=True),
        "count:poisson": Loss(TWEEDIE, 1.0, _float32(given["max_delta_step"])),
        "reg:gamma": Loss(TWEEDIE, 2.0),
        "reg:tweedie": Loss(TWEEDIE, _float32(given["tweedie_variance_power"])),
    }.get(objective, Loss(SQUARED))


def _settings(given: dict[str, Any], grow_policy: str | None) -> BoostingSettings:
    if given["max_leaves"] and grow_policy != "lossguide":
        raise Unsupported("No fast engine knows XGBoost's max_leaves without grow_policy='lossguide'.")
    if not (given["min_child_weight"] or given["reg_lambda"]):
        raise Unsupported("With neither min_child_weight nor reg_lambda, rounding makes XGBoost's leaves.")
    max_leaves, max_depth = tree_size(given["max_leaves"], given["max_depth"])
    negligible_gain = float(_NEGLIGIBLE) if release.IGNORES_NEGLIGIBLE_GAINS else 0.0
    draws_by_level = min(given["colsample_bylevel"], given["colsample_bynode"]) < 1
    return BoostingSettings(
        traits=release.TRAITS,
        learning_rate=_float32(given["learning_rate"]),
        max_leaves=max_leaves,
        max_depth=max_depth,
        min_count=0.0,
        min_hessian=max(_float32(given["min_child_weight"]), float(np.finfo(np.float64).tiny)),
        l2=_float32(given["reg_lambda"]),
        l1=_float32(given["reg_alpha"]),
        min_gain=max(negligible_gain, float(np.nextafter(_float32(given["gamma"]), 0))),  # Reaching gamma suffices.
        order=BEST_FIRST if grow_policy == "lossguide" else BREADTH_FIRST if draws_by_level else DEPTH_FIRST,
        is_bounded=bool(given["max_delta_step"]),
        max_step=_float32(given["max_delta_step"]) or np.inf,
    )


def _float32(value: float) -> float:
    return float(np.float32(value))
