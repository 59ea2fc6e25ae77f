"""LightGBM's `gbdt` method: its parameters, its weights, its baseline and its draws."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from lightgbm import LGBMModel

from daskboot.engines.base import Rule, any_value, is_count, is_seed
from daskboot.engines.boosting import lightgbm_bins, stopping
from daskboot.engines.boosting.bins import MAX_BINS, Binning
from daskboot.engines.boosting.columns import Levels
from daskboot.engines.boosting.engine import Boosting, Resample, directions_of, tree_size
from daskboot.engines.boosting.feature_draws import FeatureDraws, NodeDraws
from daskboot.engines.boosting.fit import Features, as_float32, category_columns, pandas_categories
from daskboot.engines.boosting.lightgbm_bundles import ROWS_PER_CLASH, bundles_of
from daskboot.engines.boosting.replicate import Setup
from daskboot.engines.boosting.state import (
    BINARY,
    HUBER,
    MULTICLASS,
    QUANTILE,
    SQUARED,
    TWEEDIE,
    BoostingSample,
    BoostingSettings,
    Loss,
)
from daskboot.engines.boosting.subsampling import (
    LIGHTGBM_ROWS_PER_STREAM,
    Subsampling,
    choose_as_lightgbm,
    lightgbm_seeds,
)
from daskboot.engines.boosting.traits import Trait
from daskboot.errors import Unsupported
from daskboot.models.adapters.lightgbm import MEDIAN_NAMES, PATIENCE_NAMES
from daskboot.problem import Problem

_TRAITS = (
    Trait.FLOAT32_RESIDUALS
    | Trait.SCALES_SOFTMAX_HESSIAN
    | Trait.HESSIANS_DRIFT
    | Trait.DROPS_USELESS_FEATURES
    | Trait.COMPARES_WORTHS
    | Trait.TRIES_MISSING_LEFT_FIRST
    | Trait.FEW_CATEGORIES_SINGLY
    | Trait.ROUNDS_SUPPORT
    | Trait.TRIES_IN_GROUPS
    | Trait.OWN_WORTH_IS_UNBOUNDED
    | Trait.ROOT_TAKES_NO_QUANTILE
    | Trait.DRAWS_FOR_SMALLER_FIRST
)
_EPSILON = float(np.float32(1e-15))  # LightGBM's
_ABSORBS_EPSILON = 16  # Adding that to a hessian of this size changes nothing.
_SQUARED_NAMES = ("regression", "regression_l2", "l2", "mse", "mean_squared_error", "rmse")
_REGRESSIONS = (*_SQUARED_NAMES, *MEDIAN_NAMES, "huber", "quantile", "poisson", "gamma", "tweedie")
_OBJECTIVES = {BINARY: "binary", MULTICLASS: "multiclass"}
_REGRESSION_METRICS = {
    **dict.fromkeys(_SQUARED_NAMES, stopping.squared_error),
    **dict.fromkeys(MEDIAN_NAMES, stopping.absolute_error),
}
_BINARY_METRICS = {
    "binary_logloss": stopping.own_loss,
    "binary_error": stopping.error_rate,
    "auc": stopping.negative_auc,
}
_MULTICLASS_METRICS = {"multi_logloss": stopping.own_loss, "multi_error": stopping.error_rate}
# LightGBM's own names for some parameters of its scikit-learn classes. Given as keywords, they take precedence.
_OWN_NAMES = {
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree",
    "feature_fraction_bynode": "colsample_bynode",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "min_data_in_leaf": "min_child_samples",
    "min_gain_to_split": "min_split_gain",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "seed": "random_state",
}
# What LightGBM takes for a parameter that is None, or that its classes do not have.
_DEFAULTS = {
    "alpha": 0.9,
    "colsample_bynode": 1.0,
    "colsample_bytree": 1.0,
    "is_unbalance": False,
    "learning_rate": 0.1,
    "max_bin": 255,
    "max_depth": -1,
    "min_child_weight": 1e-3,
    "min_data_in_bin": 3,
    "min_split_gain": 0.0,
    "num_leaves": 31,
    "poisson_max_delta_step": 0.7,
    "random_state": None,
    "reg_alpha": 0.0,
    "reg_lambda": 0.0,
    "scale_pos_weight": 1.0,
    "subsample": 1.0,
    "subsample_freq": 0,
    "tweedie_variance_power": 1.5,
}


class LightGBM(Boosting):
    rules: ClassVar[dict[str, Rule]] = {
        **any_value(*_OWN_NAMES, *_OWN_NAMES.values(), "scale_pos_weight"),
        **any_value("learning_rate", "max_depth", "num_leaves", "importance_type", "metric"),
        **any_value("alpha", "poisson_max_delta_step", "tweedie_variance_power", "monotone_constraints"),
        **dict.fromkeys(PATIENCE_NAMES, lambda value: value is None or (is_count(value) and value is not True)),
        **dict.fromkeys(("random_state", "seed"), is_seed),
        **any_value("deterministic", "force_col_wise", "force_row_wise"),
        **any_value("n_jobs", "num_threads", "verbose", "verbosity"),
        **dict.fromkeys(("min_child_samples", "min_data_in_bin", "min_data_in_leaf"), is_count),
        **dict.fromkeys(("n_estimators", "subsample_for_bin"), is_count),
        "boosting_type": ("gbdt",),
        "class_weight": lambda value: value in (None, "balanced") or isinstance(value, dict),
        "is_unbalance": (False, True),
        "max_bin": lambda value: isinstance(value, Integral) and 3 <= int(value) <= MAX_BINS,
        "monotone_constraints_method": ("basic",),
        "objective": (None, *_REGRESSIONS, *_OBJECTIVES.values()),
    }

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        if unknown := set(models[0].get_params()) - set(inspect.signature(LGBMModel).parameters) - set(self.rules):
            raise Unsupported(f"No fast engine knows LightGBM's {min(unknown)!r}.")
        super().__init__(models, problem, recoded)

    def read_model(self) -> None:
        problem = self.problem
        if problem.classes is None and self.model.objective in _OBJECTIVES.values():
            raise Unsupported(f"No fast engine knows a regressor with the objective {self.model.objective!r}.")
        if problem.classes is None and self.model.class_weight is not None:
            raise Unsupported("No fast engine knows class_weight for a regressor.")
        self.given = _with_defaults(self.model.get_params())
        self.seed = self.given["random_state"]
        self.regression_loss = _regression_loss(self.model.objective, self.given)
        self.stopping = self._stopping()
        self.directions = directions_of(self.given.get("monotone_constraints"), problem)
        self.highest_bin = self.given["max_bin"]
        max_leaves, max_depth = tree_size(self.given["num_leaves"], self.given["max_depth"])
        is_plain = problem.classes is None and problem.weights is None and self.regression_loss.kind != TWEEDIE
        hessian_is_count = is_plain and self.given["min_child_samples"] >= _ABSORBS_EPSILON
        self.settings = BoostingSettings(
            traits=_TRAITS,
            learning_rate=float(self.given["learning_rate"]),
            max_leaves=max_leaves,
            max_depth=max_depth,
            min_count=float(self.given["min_child_samples"]),
            min_hessian=float(self.given["min_child_weight"]),
            l2=float(self.given["reg_lambda"]),
            l1=float(self.given["reg_alpha"]),
            min_gain=float(self.given["min_split_gain"]),
            padding=_EPSILON,
            estimates_counts=not hessian_is_count,
        )
        self.features = Features(pandas_categories(problem), in_float32=not _is_double(problem.X))
        self.categorical = _unordered_categories(problem)
        if self.given["colsample_bynode"] < 1 and self.categorical.any():
            raise Unsupported("No fast engine knows LightGBM's draws for each node together with categories.")

    def set_up(self, resample: Resample) -> Setup | None:
        if len(resample.classes) and self.model.objective not in (None, _OBJECTIVES[resample.loss.kind]):
            return None
        resample = replace(resample, targets=as_float32(resample.targets))
        resample, validation = resample.without_eval_set(self.model) if self.stopping else (resample, None)
        bin_seed, row_seed, _, feature_seed = lightgbm_seeds(resample.seed, 4)
        if (weights := self._weights(resample)) is None:
            return None
        binnings, useful, bundles = self._binnings(resample, bin_seed)
        targets = resample.targets
        baseline = _baseline(resample, resample.copies * weights)
        if resample.loss.kind == BINARY:  # Class weights weigh on the gradients, but not on the baseline.
            weights = weights * self._label_weights(resample)[targets.clip(min=0).astype(np.intp)]
        sample = BoostingSample.of(resample.copies, targets, None if (weights == 1).all() else weights)
        return Setup(
            sample,
            binnings,
            baseline,
            *self._draws(resample, useful, row_seed, feature_seed),
            validation,
            bundles=bundles,
        )

    def _stopping(self) -> stopping.EarlyStopping | None:
        patiences = {self.given[name] for name in PATIENCE_NAMES if name in self.given}
        if not patiences:
            return None
        metrics = _REGRESSION_METRICS
        if self.problem.classes is not None:
            metrics = _BINARY_METRICS if len(self.problem.classes) == 2 else _MULTICLASS_METRICS
        name = self.given.get("metric", self.model.objective)
        if len(patiences) > 1 or name not in (*metrics, self.model.objective):
            raise Unsupported(f"No fast engine stops early by LightGBM's metric {name!r}.")
        return stopping.EarlyStopping(patiences.pop(), metrics.get(name, stopping.own_loss))

    def _weights(self, resample: Resample) -> np.ndarray | None:
        """Each row's sample weight times that of its class. None if `class_weight` names a class that is not drawn."""
        problem = resample.problem
        weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
        if problem.classes is None or (wanted := self.model.class_weight) is None:
            return as_float32(weights)
        if wanted == "balanced":
            sizes = np.bincount(problem.y, resample.copies)
            by_class = sizes.sum() / (len(resample.classes) * sizes.clip(min=1))
        elif set(wanted) <= set(problem.classes[resample.classes].tolist()):
            by_class = np.array([wanted.get(label, 1) for label in problem.classes.tolist()], float)
        else:
            return None
        return as_float32(weights * by_class[problem.y])

    def _label_weights(self, resample: Resample) -> np.ndarray:
        """The weights of the negative and the positive class."""
        weights = np.array([1.0, self.given["scale_pos_weight"]])
        if self.given["is_unbalance"]:
            sizes = np.bincount(resample.problem.y, resample.copies)[resample.classes]
            weights *= sizes.max() / sizes
        return weights

    def _binnings(self, resample: Resample, seed: int) -> tuple[list[Binning], np.ndarray, list[list[int]]]:
        """Also which features LightGBM keeps, and the bundles in which it may lose values.

        Columns that are not in memory keep those few values.
        """
        sampled = resample.copies
        n_drawn = int(sampled.sum())
        if n_drawn > (n_sampled := self.given["subsample_for_bin"]):
            chosen = np.zeros(n_drawn, bool)
            choose_as_lightgbm(seed, n_sampled, chosen)
            sampled = np.bincount(resample.batch.drawn(0)[chosen], minlength=len(sampled))
        min_rows = int(self.settings.min_count * sampled.sum() / n_drawn)
        limits = self.given["max_bin"], self.given["min_data_in_bin"]
        columns = resample.columns
        may_clash = n_drawn >= min(ROWS_PER_CLASH, n_sampled + 1)
        ranks = columns.ranks if may_clash and isinstance(columns, Levels) else None
        sampled_rows = None if ranks is None else np.flatnonzero(sampled).repeat(sampled[sampled > 0])
        binnings = []
        useful = []
        unusual = {}
        n_nonzero = {}
        mass = sampled.astype(np.float64)
        for feature, (values, tally) in enumerate(columns.value_counts(mass, mass)):
            if categorical := columns.categorical[feature]:
                binning = lightgbm_bins.category_binning(tally, *limits)
            else:
                binning = lightgbm_bins.numeric_binning(values, tally, *limits)
            sizes = np.bincount(binning.bin_of, tally, binning.size + 1)
            binnings.append(binning)
            useful.append(lightgbm_bins.can_split(sizes, categorical, min_rows))
            if useful[-1] and ranks is not None:
                unusual[feature] = (binning.bin_of != binning.omitted).take(ranks[feature].take(sampled_rows))
                n_nonzero[feature] = tally @ (values != 0)
        bundles = bundles_of(unusual, n_nonzero, n_drawn) if unusual else []
        return binnings, np.array(useful), [features for features in bundles if len(features) > 1]

    def _draws(
        self, resample: Resample, useful: np.ndarray, row_seed: int, feature_seed: int
    ) -> tuple[Subsampling, NodeDraws]:
        sizes = []
        n_features = int(useful.sum())
        for share in (self.given["colsample_bytree"], self.given["colsample_bynode"]):
            n_features = max(min(n_features, 1), int(n_features * share + 0.5))
            sizes.append(n_features if share < 1 else 0)
        subsampling, node_draws = Subsampling(useful[None]), None
        if any(sizes):
            draws = FeatureDraws.of(useful, (sizes[0], 0, sizes[1]), self.settings.max_depth, feature_seed)
            features, _, node_draws = draws.for_trees(self.n_trees(resample), _TRAITS)
            subsampling = Subsampling(features)
        if self.given["subsample"] < 1 and self.given["subsample_freq"] > 0:
            drawn = resample.places_drawn()
            streams = row_seed + np.arange(len(drawn) // LIGHTGBM_ROWS_PER_STREAM + 1)
            share, period = float(self.given["subsample"]), int(self.given["subsample_freq"])
            subsampling = Subsampling(subsampling.features, share, period, drawn, streams)
        return subsampling, node_draws


def _with_defaults(parameters: dict[str, Any]) -> dict[str, Any]:
    """The values that LightGBM works with, under the names of its scikit-learn classes."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return _DEFAULTS | given | {name: given[own] for own, name in _OWN_NAMES.items() if own in given}


def _regression_loss(objective: str | None, given: dict[str, Any]) -> Loss:
    losses: dict[str | None, Loss] = {
        **dict.fromkeys(MEDIAN_NAMES, Loss.absolute(slope_at_target=0.0)),
        "huber": Loss(HUBER, float(given["alpha"])),
        "quantile": Loss.pinball(float(np.float32(given["alpha"])), target_is_below=True),
        "poisson": Loss(TWEEDIE, 1.0, float(given["poisson_max_delta_step"])),
        "gamma": Loss(TWEEDIE, 2.0),
        "tweedie": Loss(TWEEDIE, float(given["tweedie_variance_power"])),
    }
    return losses.get(objective, Loss(SQUARED))


def _unordered_categories(problem: Problem) -> np.ndarray:
    """LightGBM takes ordered categories for numbers."""
    categorical = category_columns(problem)
    if categorical.any():
        categorical &= [not getattr(dtype, "ordered", False) for dtype in problem.X.dtypes]
    return categorical


def _is_double(X: Any) -> bool:
    """LightGBM keeps double precision only if some column needs it. The codes of categories never do."""
    if not isinstance(X, pd.DataFrame):
        return X.dtype == np.float64
    return np.result_type(np.float32, *(dtype.type for dtype in X.dtypes if dtype.kind in "biuf")) == np.float64


def _baseline(resample: Resample, mass: np.ndarray) -> np.ndarray:
    targets = resample.targets
    if resample.loss.kind == QUANTILE:
        return as_float32(np.quantile(targets.repeat(resample.copies), [resample.loss.shape]))
    if resample.loss.kind == MULTICLASS:
        shares = np.bincount(targets.clip(min=0).astype(np.intp), mass) / mass.sum()
        return np.log(shares.clip(min=_EPSILON))
    mean = np.average(targets, weights=mass, keepdims=True)
    if resample.loss.kind == TWEEDIE:
        mean = np.log(mean)
    if resample.loss.kind == BINARY:
        mean = mean.clip(_EPSILON, 1 - _EPSILON)
        mean = np.log(mean / (1 - mean))
    return np.where(abs(mean) > _EPSILON, mean, 0)
