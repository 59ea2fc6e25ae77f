"""XGBoost's `hist` method: its parameters, its baseline, its bins and its draws. It works in float32."""

from collections.abc import Sequence
from functools import cache
from math import exp, log
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from xgboost import QuantileDMatrix

from daskboot.engines.base import Rule, any_value, is_count, is_seed
from daskboot.engines.boosting import xgboost_release as release
from daskboot.engines.boosting.bins import MAX_BINS, MISSING, Binning
from daskboot.engines.boosting.columns import Levels, ValueCounts
from daskboot.engines.boosting.engine import Boosting, Resample, Setup, tree_size
from daskboot.engines.boosting.fit import Features, as_float32, category_columns, pandas_categories
from daskboot.engines.boosting.state import BINARY, MULTICLASS, SQUARED, BoostingSample, BoostingSettings
from daskboot.engines.boosting.subsampling import Subsampling, shuffle_as_xgboost
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.boosting.xgboost_sketch import sketched_levels
from daskboot.errors import Unsupported
from daskboot.problem import Problem

# What XGBoost takes None for.
_DEFAULTS = {
    "colsample_bytree": 1.0,
    "gamma": 0.0,
    "learning_rate": 0.3,
    "max_bin": 256,
    "max_depth": 6,
    "max_leaves": 0,
    "min_child_weight": 1.0,
    "n_estimators": 100,
    "reg_alpha": 0.0,
    "reg_lambda": 1.0,
    "scale_pos_weight": 1.0,
    "subsample": 1.0,
}
_NEGLIGIBLE = np.float32(1e-6)  # to XGBoost, as a gain or a probability
_LAST_BIN_MARGIN = np.float32(1e-5)  # The last bin reaches this far, and the largest value's size, beyond that value.
_LARGEST_SUM = 1e18  # of the gradients: the square of a larger one may overflow
_EXACT_COUNT = 2**23  # float32 holds any sum of two smaller counts exactly
_ONE = np.float32(1)


class XGBoost(Boosting):
    sweeps = ("n_estimators",)
    densifies = False  # XGBoost takes what a sparse matrix leaves out for missing.
    rules: ClassVar[dict[str, Rule]] = {
        **any_value(*_DEFAULTS),
        **any_value("enable_categorical", "eval_metric", "importance_type", "n_jobs", "verbosity"),
        **any_value("nthread", "use_label_encoder", "validate_parameters"),
        **dict.fromkeys(("base_score", "callbacks", "early_stopping_rounds", "feature_types"), (None,)),
        **dict.fromkeys(("feature_weights", "interaction_constraints", "monotone_constraints"), (None,)),
        **dict.fromkeys(("colsample_bylevel", "colsample_bynode", "num_parallel_tree"), (None, 1)),
        "booster": (None, "gbtree"),
        "device": (None, "cpu"),
        "grow_policy": (None, "depthwise", "lossguide"),
        "max_bin": lambda value: value is None or (isinstance(value, Integral) and 2 <= int(value) <= MAX_BINS),
        "max_cat_threshold": (None, 64),
        "max_cat_to_onehot": (None,) if release.TRAITS & Trait.ALL_CATEGORIES_SINGLY else (None, 4),
        "max_delta_step": (None, 0),
        "missing": lambda value: isinstance(value, float) and np.isnan(value),
        "multi_strategy": (None, "one_output_per_tree"),
        "n_estimators": lambda value: value is None or is_count(value),
        "objective": ("reg:squarederror", "binary:logistic", "multi:softprob"),
        "random_state": is_seed,
        "sampling_method": (None, "uniform"),
        "tree_method": (None, "auto", "hist"),
    }

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        if release.RELEASE < release.OLDEST:
            raise Unsupported(f"The boosting engine follows XGBoost from {release.OLDEST[0]}.{release.OLDEST[1]} on.")
        if unknown := set(getattr(models[0], "kwargs", None) or ()) - set(self.rules):
            raise Unsupported(f"No fast engine knows XGBoost's {min(unknown)!r}.")
        super().__init__(models, problem, recoded)
        model = self.model
        if (model.objective == "reg:squarederror") != (problem.classes is None):
            raise Unsupported(f"No fast engine knows {type(model).__name__}(objective={model.objective!r}).")
        if release.SPLITS_ON_ROUNDING and problem.weights is not None and not _given(model, "min_child_weight"):
            raise Unsupported("With sample weights and no min_child_weight, rounding makes XGBoost's leaves.")
        self.settings = _settings(model)
        total_weight = len(problem.y) if problem.weights is None else as_float32(problem.weights).sum()
        if np.abs(problem.y).max() * total_weight > _LARGEST_SUM:
            raise Unsupported("The target is so large that XGBoost's gains may overflow.")
        self.features = Features(pandas_categories(problem) if model.enable_categorical else {}, in_float32=True)
        self.columns = self.features.levels(problem, category_columns(problem))
        self.max_bin = _given(model, "max_bin")
        self.highest_bin = self.max_bin + 1

    @classmethod
    def n_rounds(cls, model: Any) -> int:
        return _given(model, "n_estimators")

    def set_up(self, resample: Resample) -> Setup | None:
        positive_weight = _float32(self.model, "scale_pos_weight")
        if resample.loss == SQUARED and positive_weight != 1:
            return None
        if resample.loss == BINARY and self.model.objective != "binary:logistic":
            return None
        targets = as_float32(resample.targets)
        weights = given = None if resample.problem.weights is None else as_float32(resample.problem.weights)
        if resample.loss == BINARY and positive_weight != 1:
            weights = as_float32((1 if given is None else given) * np.where(targets == 1, positive_weight, 1))
        return Setup(
            sample=BoostingSample.of(resample.copies, targets, weights),
            binnings=self._binnings(resample, given),
            baseline=self._baseline(resample, targets, np.ones(len(targets)) if weights is None else weights),
            subsampling=self._subsampling(resample),
        )

    def _baseline(self, resample: Resample, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Logarithms are taken in double precision, since NumPy's float32 ones are not rounded as C's are."""
        mass = resample.copies * weights
        if resample.loss == MULTICLASS:
            drawn = resample.batch.drawn(0)
            sizes = np.zeros(len(resample.classes), np.float32)
            np.add.at(sizes, targets[drawn].astype(np.intp), weights[drawn].astype(np.float32))
            shares = (sizes.astype(np.float64) * (1 / mass.sum())).astype(np.float32)
            logs = np.log((shares + _NEGLIGIBLE).astype(np.float64)).astype(np.float32)
            return logs - np.cumsum(logs / np.float32(len(logs)))[-1]
        mean = np.float32(np.average(targets, weights=mass))
        if resample.loss == SQUARED:
            return np.array([mean])
        is_reweighted = abs(_float32(self.model, "scale_pos_weight") - 1) > _NEGLIGIBLE
        if is_reweighted and release.STEPS_TO_REWEIGHTED_BASELINE:
            step = np.float32(4 * np.average(targets - 0.5, weights=mass))
            mean = _ONE / (np.float32(exp(-step)) + _ONE)
        mean = np.float32(mean.clip(_NEGLIGIBLE, _ONE - _NEGLIGIBLE))
        return np.array([-log(_ONE / mean - _ONE)], np.float32)

    def _binnings(self, resample: Resample, weights: np.ndarray | None) -> list[Binning]:
        copies = resample.copies.astype(np.float64)
        categorical = resample.columns.categorical
        counted = resample.columns.value_counts(copies if weights is None else copies * weights, copies)
        sketched = [
            at for at, each in enumerate(counted) if len(each.values) - 1 > self.max_bin and not categorical[at]
        ]
        sketches = {}
        if sketched:
            sketches = dict(zip(sketched, self._sketches(resample, sketched, counted, weights), strict=True))
        binnings = []
        for feature, (values, tally) in enumerate(counted):
            if categorical[feature]:  # Each code has a bin, up to the last drawn code.
                size = int(values[:-1][tally[:-1] > 0].max(initial=0)) + 1
                bin_of = np.append(values[:-1].clip(max=size) + 1, MISSING).astype(np.uint16)
                binnings.append(Binning(bin_of, size, unseen=size + 1))
                continue
            if (ends := sketches.get(feature)) is None:
                held = values[:-1][tally[:-1] > 0]
                ends = _bin_ends(np.append(held[1:], held[-1:]))
            thresholds = np.nextafter(ends.astype(np.float64), -np.inf)  # A bin does not include its end.
            binnings.append(Binning.at(values, thresholds)._replace(size=len(ends)))
        return binnings

    def _sketches(
        self, resample: Resample, features: list[int], counted: list[ValueCounts], weights: np.ndarray | None
    ) -> list[np.ndarray]:
        """Where the bins end, for features with more values than bins. That depends on the order of the rows.

        Columns that are not in memory cannot be had in that order, so XGBoost is shown their values' counts.
        """
        levels = resample.columns
        if not isinstance(levels, Levels):
            some = (counted[feature] for feature in features)
            return [_ask_for_bin_ends(values[:-1, None], counts[:-1], self.max_bin)[0] for values, counts in some]
        drawn = resample.batch.drawn(0)
        if weights is None and len(drawn) < _EXACT_COUNT and _sketch_is_known():
            return [_own_sketch(levels.values[at], levels.ranks[at][drawn], self.max_bin) for at in features]
        table = np.column_stack([levels.values[at][levels.ranks[at][drawn]] for at in features])
        return _ask_for_bin_ends(table, None if weights is None else weights[drawn], self.max_bin)

    def _subsampling(self, resample: Resample) -> Subsampling:
        feature_share = _float32(self.model, "colsample_bytree")
        row_share = _float32(self.model, "subsample")
        features = self.every_feature()
        if feature_share == 1 and row_share == 1:
            return Subsampling(features)
        n_features = features.shape[1]
        streams, orders = _draws(resample.seed, self.n_trees(resample), n_features, row_share, feature_share)
        n_chosen = max(1, int(np.float32(feature_share) * np.float32(n_features)))
        features = np.ascontiguousarray(orders.argsort(axis=1) < n_chosen)
        return Subsampling(features, row_share, drawn=resample.places_drawn(), streams=streams)


def _bin_ends(values: np.ndarray) -> np.ndarray:
    """From the values that start each bin but the first, and then the largest."""
    ends = values.astype(np.float32) if len(values) else np.zeros(1, np.float32)
    ends[-1] += abs(ends[-1]) + _LAST_BIN_MARGIN
    return ends


def _own_sketch(values: np.ndarray, ranks: np.ndarray, max_bin: int) -> np.ndarray:
    """What `_ask_for_bin_ends` gives for one feature without weights, but sooner."""
    ranks = ranks[ranks < len(values) - 1]
    return _bin_ends(values[sketched_levels(ranks, max_bin) if len(ranks) else ranks])


def _ask_for_bin_ends(table: np.ndarray, weights: np.ndarray | None, max_bin: int) -> list[np.ndarray]:
    starts, edges = QuantileDMatrix(table, weight=weights, max_bin=max_bin, nthread=1).get_quantile_cut()
    return [own[1:] for own in np.split(edges, starts[1:-1].astype(np.intp))]


@cache
def _sketch_is_known() -> bool:
    """Whether the installed XGBoost sketches as this engine does, on enough rows for its summaries to be merged."""
    ranks = np.random.default_rng(0).geometric(0.001, size=9000)
    (expected,) = _ask_for_bin_ends(ranks[:, None].astype(float), None, max_bin=16)
    return np.array_equal(_bin_ends(sketched_levels(ranks, max_bins=16)), expected)


def _settings(model: Any) -> BoostingSettings:
    if _given(model, "max_leaves") and model.grow_policy != "lossguide":
        raise Unsupported("No fast engine knows XGBoost's max_leaves without grow_policy='lossguide'.")
    if not (_given(model, "min_child_weight") or _given(model, "reg_lambda")):
        raise Unsupported("With neither min_child_weight nor reg_lambda, rounding makes XGBoost's leaves.")
    max_leaves, max_depth = tree_size(_given(model, "max_leaves"), _given(model, "max_depth"))
    negligible_gain = float(_NEGLIGIBLE) if release.IGNORES_NEGLIGIBLE_GAINS else 0.0
    return BoostingSettings(
        traits=release.TRAITS,
        learning_rate=_float32(model, "learning_rate"),
        max_leaves=max_leaves,
        max_depth=max_depth,
        min_count=0.0,
        min_hessian=max(_float32(model, "min_child_weight"), float(np.finfo(np.float64).tiny)),
        l2=_float32(model, "reg_lambda"),
        l1=_float32(model, "reg_alpha"),
        min_gain=max(negligible_gain, float(np.nextafter(_float32(model, "gamma"), 0))),  # Reaching gamma suffices.
    )


def _given(model: Any, name: str) -> Any:
    value = getattr(model, name)
    return _DEFAULTS[name] if value is None else value


def _float32(model: Any, name: str) -> float:
    return float(np.float32(_given(model, name)))


def _draws(
    seed: int, n_trees: int, n_features: int, row_share: float, feature_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each tree, the seed of its rows and its shuffled features. A Mersenne Twister seeds all other generators."""
    twister = np.random.RandomState()
    seeds = _outputs(twister, seed, 2 * n_trees)
    orders = np.tile(np.arange(n_features), (1 + n_trees, 1))
    if not release.SEEDS_EACH_SHUFFLE:  # The first seed serves all shuffles, of which one is made before any tree.
        if feature_share < 1:
            shuffle_as_xgboost(_outputs(twister, seeds[0], orders.size), orders)
        return seeds[1:], orders[1:]
    if feature_share == 1:
        return seeds, orders[1:]
    by_tree = seeds.reshape(-1, 2 if row_share < 1 else 1)[:n_trees]  # The rows' seed comes first.
    for order, own_seed in zip(orders[1:], by_tree[:, -1], strict=True):
        shuffle_as_xgboost(_outputs(twister, own_seed, n_features), order[None])
    return by_tree[:, 0].copy(), orders[1:]


def _outputs(twister: np.random.RandomState, seed: int, size: int) -> np.ndarray:
    """The first ones of C++'s `std::mt19937`, which NumPy's old generator shares. A new one would be slow to make."""
    twister.seed(seed % 2**32)
    return twister.randint(2**32, size=size, dtype=np.uint32).astype(np.int64)
