"""scikit-learn's histogram boosting: its weights, the rows that it sets aside, its baseline and its bins."""

from dataclasses import dataclass
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.utils import compute_sample_weight

from daskboot.engines.base import Rule, any_value, is_count, is_seed
from daskboot.engines.boosting.bins import MAX_BINS, MISSING, Binning
from daskboot.engines.boosting.engine import Boosting, Resample, directions_of, tree_size
from daskboot.engines.boosting.feature_draws import FeatureDraws, NodeDraws
from daskboot.engines.boosting.fit import Features, category_columns
from daskboot.engines.boosting.replicate import Setup
from daskboot.engines.boosting.state import (
    BEST_FIRST,
    DEPTH_FIRST,
    NARROW_CELL,
    QUANTILE,
    SQUARED,
    TWEEDIE,
    WIDE_CELL,
    BoostingSample,
    BoostingSettings,
    Loss,
)
from daskboot.engines.boosting.stopping import EarlyStopping
from daskboot.engines.boosting.subsampling import Subsampling
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.scores import prior_scores
from daskboot.engines.releases import release_of
from daskboot.errors import Unsupported
from daskboot.jit import lean
from daskboot.models.stopping import set_aside, stops_early
from daskboot.problem import Problem

_TRAITS = (
    Trait.PADS_DIVISOR
    | Trait.WORTH_FROM_VALUE
    | Trait.GAIN_FROM_THE_LEFT
    | Trait.MISSING_GO_WITH_MOST
    | Trait.RANKS_MISSING
)
_SUMS_MISSING_FIRST = release_of("sklearn") >= (1, 10)
_EPSILON = float(np.finfo(np.float64).eps)
# scikit-learn's own limits.
_BINNED_ROWS = 200_000  # the most that it cuts bins from
_LARGEST_THRESHOLD = 1e300
_MIN_HESSIAN = 1e-3
_LOSSES = {
    **dict.fromkeys(("squared_error", "log_loss"), Loss(SQUARED)),  # A classifier's follows from the drawn classes.
    "absolute_error": Loss.absolute(slope_at_target=-1.0),
    "poisson": Loss(TWEEDIE, 1.0),
    "gamma": Loss(TWEEDIE, 2.0),
}
_MOST_GIVEN = 2**26  # flags for the features of all leaves, which are drawn beforehand


class HistGradientBoosting(Boosting):
    rules: ClassVar[dict[str, Rule]] = {
        **any_value("learning_rate", "max_leaf_nodes", "max_depth", "min_samples_leaf", "max_bins"),
        **any_value("early_stopping", "validation_fraction", "n_iter_no_change", "tol"),
        **any_value("l2_regularization", "categorical_features", "quantile", "warm_start"),
        **any_value("monotonic_cst", "max_features"),
        "interaction_cst": (None,),
        "class_weight": lambda weights: not isinstance(weights, dict) or min([0, *weights.values()]) == 0,
        "loss": (*_LOSSES, "quantile"),
        "max_iter": is_count,
        "random_state": is_seed,
        "scoring": ("loss",),
        "verbose": (0,),
    }

    def read_model(self) -> None:
        model = self.model
        problem = self.problem
        if problem.is_sparse:
            raise Unsupported("The features are sparse.")
        self.regression_loss = _LOSSES.get(model.loss) or Loss.pinball(
            float(model.quantile or 0), target_is_below=False
        )
        self.stopping = EarlyStopping(model.n_iter_no_change, tol=model.tol, keeps_best=False)
        self.directions = directions_of(model.monotonic_cst, problem)
        max_leaves, max_depth = tree_size(model.max_leaf_nodes, model.max_depth)
        self.settings = BoostingSettings(
            traits=_TRAITS,
            learning_rate=float(model.learning_rate),
            max_leaves=max_leaves,
            max_depth=max_depth,
            min_count=float(model.min_samples_leaf),
            min_hessian=_MIN_HESSIAN,
            l2=float(model.l2_regularization),
            missing_first=_SUMS_MISSING_FIRST,
            order=DEPTH_FIRST if model.max_leaf_nodes is None and model.max_features == 1 else BEST_FIRST,
        )
        self.categorical = categorical = _categorical(model.categorical_features, problem)
        categories = {at: _sorted_categories(problem, at) for at in np.flatnonzero(categorical).tolist()}
        order = np.argsort(~categorical, kind="stable")  # The model moves categories to the front, where they win ties.
        self.features = Features(categories, order=order if categories else slice(None), largest=_LARGEST_THRESHOLD)
        self.highest_bin = model.max_bins
        self.quantiles = np.linspace(0, 100, model.max_bins + 1)[1:-1] / 100

    def set_up(self, resample: Resample) -> Setup | None:
        n_features = len(resample.columns.categorical)
        n_searches = self.n_trees(resample) * 2 * self.settings.max_leaves
        if self.model.max_features < 1 and n_searches * n_features > _MOST_GIVEN:
            return None
        try:
            roles = _RowRoles.of(self.model, resample)
        except ValueError:  # The model will refuse it too, as for a class that is too rare to split.
            return None
        if roles.is_weightless() or (binnings := self._binnings(resample, roles)) is None:
            return None
        copies = np.bincount(roles.training, minlength=len(resample.targets))
        hessian_is_count = resample.loss.kind in (SQUARED, QUANTILE) and roles.weights is None
        return Setup(
            sample=BoostingSample.of(copies, resample.targets, roles.weights),
            binnings=binnings,
            baseline=_baseline(resample, roles),
            subsampling=Subsampling(np.ones((1, n_features), bool)),
            node_draws=self._node_draws(resample.seed, n_searches, n_features),
            validation=resample.validation(roles.validation, roles.weights) if len(roles.validation) else None,
            cell=NARROW_CELL if hessian_is_count else WIDE_CELL,
        )

    def _node_draws(self, seed: int, n_searches: int, n_features: int) -> NodeDraws:
        """Each leaf that is searched gets the next shuffle of the same flags."""
        if self.model.max_features == 1:
            return None
        _, own_seed = np.random.RandomState(seed).randint(2**32 - 1, size=2, dtype=np.uint64)
        flags = np.arange(n_features) < max(1, ceil(self.model.max_features * n_features))
        given = np.random.default_rng(own_seed).permuted(np.tile(flags, (n_searches, 1)), axis=1)
        return FeatureDraws.of(np.ones(n_features, bool), (0, 0, 0), self.settings.max_depth, 0)._replace(given=given)

    def _binnings(self, resample: Resample, roles: "_RowRoles") -> list[Binning] | None:
        """None if a feature has no value or too many categories, or if rounding decides a threshold."""
        n_rows = len(resample.targets)
        rows = roles.training
        weights = roles.weights_of(rows)
        if len(rows) > _BINNED_ROWS:
            chances = None if weights is None else weights / weights.sum()
            rows = np.random.RandomState(roles.seed).choice(rows, _BINNED_ROWS, p=chances)
            weights = None
        mass = np.bincount(rows, weights, n_rows).astype(np.float64)
        is_exact = weights is None or (not (weights % 1).any() and mass.sum() < 2**53)
        doubt = 0.0 if is_exact else _EPSILON * (2 + len(rows) * mass.sum())
        encoded = np.bincount(roles.encoded, minlength=n_rows).astype(np.float64)
        thresholds = np.empty(len(self.quantiles))
        binnings = []
        for feature, (values, tally) in enumerate(resample.columns.value_counts(mass, encoded)):
            if resample.columns.categorical[feature]:
                bin_of = np.where(tally > 0, np.cumsum(tally > 0), MISSING).astype(np.uint16)
                bin_of[-1] = MISSING
                size = int(bin_of.max())
                # The model takes a lone category beside missing values for a number, when it predicts.
                if not 1 + (tally[-1] > 0) <= size <= self.model.max_bins:
                    return None
                binnings.append(Binning(bin_of, size))
            else:
                size = _cut(values.copy(), tally, self.quantiles, weights is not None, doubt, thresholds)
                if size < 0:
                    return None
                binnings.append(Binning.at(values, thresholds[:size]))
        return binnings


@dataclass(frozen=True)
class _RowRoles:
    """What a fit does with each row of a resample. The rows are really repeated."""

    training: np.ndarray
    validation: np.ndarray  # those whose loss stops the boosting early
    encoded: np.ndarray  # those that tell which categories there are
    weights: np.ndarray | None  # (n,) of each copy
    seed: int

    @classmethod
    def of(cls, model: Any, resample: Resample) -> Self:
        problem = resample.problem
        drawn = resample.batch.drawn(0)
        targets = resample.targets[drawn]
        weights = problem.weights
        if getattr(model, "class_weight", None) is not None:
            weights = np.ones(len(problem.y)) if weights is None else weights.copy()
            weights[drawn] *= compute_sample_weight(model.class_weight, targets)
        seed = int(np.random.RandomState(resample.seed).randint(2**32 - 1, dtype=np.uint64))
        if not stops_early(model, len(drawn)):
            return cls(drawn, drawn[:0], drawn, weights, seed)
        if model.validation_fraction is None:
            return cls(drawn, drawn, drawn, weights, seed)
        if (aside := set_aside(model, drawn, problem.groups, targets, int(resample.batch.seeds[0]))) is not None:
            return cls(drawn[~aside], drawn[aside], drawn[~aside], weights, seed)
        strata = targets if model.loss == "log_loss" else None
        size = model.validation_fraction
        training, validation = train_test_split(drawn, test_size=size, stratify=strata, random_state=seed)
        return cls(training, validation, drawn, weights, seed)

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    def is_weightless(self) -> bool:
        """Whether the training rows, or those set aside, all have the weight 0."""
        parts = (self.weights_of(rows) for rows in (self.training, self.validation) if len(rows))
        return any(weights is not None and not weights.any() for weights in parts)


def _baseline(resample: Resample, roles: _RowRoles) -> np.ndarray:
    targets = resample.targets[roles.training]
    weights = roles.weights_of(roles.training)
    if len(resample.classes):
        return prior_scores(targets, weights, len(resample.classes))
    if resample.loss.kind == QUANTILE:
        return np.percentile(targets, [100 * resample.loss.shape])
    mean = np.average(targets, weights=weights, keepdims=True)
    return mean if resample.loss.kind == SQUARED else np.log(mean.clip(min=10 * _EPSILON))


def _categorical(wanted: Any, problem: Problem) -> np.ndarray:
    """(p,) the features that `categorical_features` stands for."""
    if isinstance(wanted, str):
        return category_columns(problem)
    chosen = np.asarray([] if wanted is None else wanted)
    if chosen.dtype.kind == "b" and len(chosen) == problem.n_features:
        return chosen
    known = np.arange(problem.n_features) if chosen.dtype.kind in "iu" else np.array(getattr(problem.X, "columns", []))
    if not set(chosen.tolist()) <= set(known.tolist()):
        raise Unsupported("categorical_features has a feature that the table lacks.")
    return np.isin(known, chosen) if len(chosen) else np.zeros(problem.n_features, bool)


def _sorted_categories(problem: Problem, position: int) -> pd.Index:
    given = pd.DataFrame(problem.X).iloc[:, position]
    is_typed = isinstance(given.dtype, pd.CategoricalDtype) and len(given.cat.categories) <= MAX_BINS
    column = np.asarray(given.cat.categories if is_typed else given)  # A type also knows those of other rows.
    codes, categories = pd.factorize(column, sort=True)
    if not all(isinstance(value, float) for value in column[codes < 0].tolist()):
        raise Unsupported("A categorical feature marks missing values otherwise than by NaN.")
    return pd.Index(categories)


@lean
def _cut(
    values: np.ndarray, tally: np.ndarray, quantiles: np.ndarray, weighted: bool, doubt: float, out: np.ndarray
) -> int:
    """Write the thresholds between bins and give their number, or -1 on failure. Uses up `values` and `tally`.

    They lie between the values if those are few. Otherwise they are the distinct "averaged_inverted_cdf" quantiles,
    rounded as by NumPy or, with weights, by scikit-learn, whose sums of `tally` may be off by `doubt`.
    """
    n_held = 0
    total = 0.0
    for level in range(len(values) - 1):
        mass = tally[level]
        total += mass
        values[n_held] = values[level]
        tally[n_held] = total
        n_held += mass > 0
    if n_held <= len(quantiles) + 1:
        for k in range(n_held - 1):
            out[k] = (values[k] + values[k + 1]) / 2
        return n_held - 1
    size = level = 0
    for quantile in quantiles:
        position = total * quantile
        while tally[level] < position - doubt:
            level += 1
        threshold = values[level]
        excess = tally[level] - position
        if excess < doubt:
            return -1
        if excess <= _EPSILON * weighted:
            above = values[level + 1]
            threshold = (threshold + above) / 2 if weighted else above - (above - threshold) * 0.5
        if size == 0 or threshold != out[size - 1]:
            out[size] = threshold
            size += 1
    return size
