"""Decision trees, grown from counts on features that are sorted once, with scikit-learn's own random draws."""

import platform
import threading
from collections.abc import Sequence
from math import ceil, frexp, log2, sqrt
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import get_tags

from daskboot.engines.base import Engine, Predictions, Recoding, Rule, any_value, is_count, is_seed, require
from daskboot.engines.numerics.arrays import row_weights
from daskboot.engines.releases import release_of
from daskboot.engines.tree import replicate
from daskboot.engines.tree.replicate import TreeSample, Views
from daskboot.engines.tree.state import BINARY, ENTROPY, GINI, OUTPUTS, SINGLE, UNLIMITED, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.errors import Unsupported
from daskboot.models.fitting import own_seed
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

GROWTH_RULES: dict[str, Rule] = {
    **any_value("ccp_alpha", "max_features", "min_impurity_decrease", "min_weight_fraction_leaf"),
    **any_value("min_samples_leaf", "min_samples_split"),
    **dict.fromkeys(("max_depth", "max_leaf_nodes"), lambda value: value is None or is_count(value)),
    "categorical_features": (None,),
    "class_weight": lambda value: value in (None, "balanced") or isinstance(value, dict),
    "criterion": ("squared_error", "gini", "entropy", "log_loss"),
    "monotonic_cst": (None,),
    "random_state": is_seed,
}
_MAX_OFFSET = 1e5  # in standard deviations: scikit-learn's sums of squares then keep only six digits of a variance
_MAX_TARGET = 1e120  # The square of a sum of smaller targets stays finite.
_SORTS_PER_LIST = 0.3  # A node that looks at a smaller share of the features sorts those, and keeps no lists.
_LISTED_SHARE = 0.02  # A tree on a smaller share of the rows keeps none either: the root's take a pass over all rows.
# On a table with fewer distinct rows, the same ties come up in every resample, and where sums are not exact,
# scikit-learn's rounding favours one side of each. With 10 rows that moves the terms by up to 5%.
_FEW_DISTINCT_ROWS = 30
# With a set seed, the engine's side of each tie is also the same in every resample. The terms of a lone tree then move
# by up to 4% with 30 rows, and by 1% with 60. Over several trees, each with a seed of its own, the effect averages out.
_FEW_ROWS_WITH_SEED = 100
_FEW_TREES = 10
_SURE_COPIES = 5  # of a row: a tree's own bootstrap then leaves them all out once in 150 times
_MAX_UNSEEN = 0.02  # the share of the rows to predict whose place ties may decide

# Compilers for other processors fuse the products and sums in scikit-learn's Gini score, which changes its last digit.
_ROUNDS_EACH_PRODUCT = platform.machine().lower() in ("x86_64", "amd64")
_SIDE_FIRST = release_of("sklearn") >= (1, 10)
_EXACT_BITS = 51  # of float64's 53: a resample's sum of squares may be four times the table's
_TRIAL_LEAVES = 16  # of the least size, that a trial's rows must allow


class Tree(Engine):
    reason = "Each feature is sorted once for all resamples, and counts stand in for repeated rows."
    sweeps: ClassVar[tuple[str, ...]] = ("max_depth", "max_leaf_nodes", "ccp_alpha")
    takes_recodings = True
    fast_alone = True
    meets_ties = True
    rules: ClassVar[dict[str, Rule]] = {**GROWTH_RULES, "splitter": ("best", "random")}
    fits_residuals: ClassVar[bool] = False  # whether the trees are regressions on another target than the problem's

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, self.rules)
        self.model = model = models[0]
        n_features = problem.matrix.shape[1]
        if isinstance(model.max_features, Integral) and int(model.max_features) > n_features:
            raise Unsupported("max_features is more than the table has.")
        self.random_cuts = getattr(model, "splitter", None) == "random" or "Extra" in type(model).__name__
        self.keeps_lists = not self.random_cuts and self._max_features(n_features) >= _SORTS_PER_LIST * n_features
        self.columns = np.ascontiguousarray(problem.matrix.T) if recoded else None
        self.table = SortedTable.of(problem, recoded, sort=not self.random_cuts)
        self._check_table(recoded)
        self.weights = row_weights(problem) * self._fixed_class_weights()
        self.criterion = self._criterion()
        self.is_exact = self._has_exact_sums()
        self.groups = None if self.is_exact else self.table.few_groups(_few_rows(model))
        rounds_alike = self.is_exact and (self.criterion == SINGLE or _ROUNDS_EACH_PRODUCT)
        # Without a seed, a sweep's shallower trees and a bag's trees are grown as under another seed.
        self.random = model.random_state is None or not rounds_alike
        self.trial_rows = max(map(_rows_to_reach_limits, models))
        self.seed_of = own_seed(model)
        self.growths = _growths(models)
        self.workspaces = threading.local()

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        predictions = self.blank(batch)
        table = self.table
        for r in np.flatnonzero(batch.n_scored).tolist():
            if recoding is not None and self.columns is not None:
                table = self.table.recoded(self.columns, recoding, r)
            has_weight = self.problem.weights is None or batch.counts[r] @ self.weights > 0
            one = batch.only(r)
            means = self._means(one, table) if has_weight and not self._hangs_on_ties(one) else None
            if means is None:
                predictions.declined[r] = True
            elif self.problem.output == "label":
                predictions.values[:, batch.span(r), 0] = means.argmax(axis=2)
            else:
                predictions.values[:, batch.span(r)] = means
        return predictions

    def _means(self, one: Batch, table: SortedTable) -> np.ndarray | None:
        """(models, rows, width) values or probabilities for a batch of one replicate, or None to decline it."""
        sample = self._sample(one)
        sums = np.zeros((len(self.models), len(one.rows), table.n_classes or self.problem.width))
        cut_draws = np.empty((len(table.kept), 2), np.int64) if self.random_cuts else None
        for views in self.growths:
            settings = self._settings(views, sample, len(table.kept))
            replicate.predict(sample, views, one.rows, cut_draws, table, settings, self._workspace(table), sums)
        return sums / len(sample.seeds)

    def _hangs_on_ties(self, one: Batch) -> bool:
        """Whether the table has few distinct rows of features, and many rows to predict are not among those drawn."""
        if self.groups is None:
            return False
        copies = np.bincount(self.groups, one.counts[0])
        return np.mean(copies[self.groups[one.rows]] < _SURE_COPIES) > _MAX_UNSEEN

    def _sample(self, one: Batch) -> TreeSample:
        counts = one.counts[0]
        seeds = np.array([self.seed_of(int(one.seeds[0]))], np.int64)
        if getattr(self.model, "class_weight", None) != "balanced":
            return TreeSample(counts, self.weights, seeds)
        sizes = np.bincount(self.problem.y, counts, self.table.n_classes)
        by_class = sizes.sum() / (np.count_nonzero(sizes) * sizes.clip(min=1))
        return TreeSample(counts, self.weights * by_class[self.problem.y], seeds)

    def _workspace(self, table: SortedTable) -> TreeWorkspace:
        if not hasattr(self.workspaces, "own"):
            self.workspaces.own = TreeWorkspace.of(table, self.keeps_lists, max(map(_most_leaves, self.models)))
        return self.workspaces.own

    def _check_table(self, recoded: bool) -> None:
        if self.table.incomplete.any() and not recoded and not get_tags(self.model).input_tags.allow_nan:
            raise Unsupported("The features have missing values.")
        targets = self.table.targets
        if np.abs(targets).max() > _MAX_TARGET:
            raise Unsupported("The target is too large to square.")
        spread = targets.std(axis=0)
        if not self.fits_residuals and (abs(targets.mean(axis=0)) > _MAX_OFFSET * spread)[spread > 0].any():
            raise Unsupported("The target is so far from zero that scikit-learn's trees lose digits of it.")

    def _fixed_class_weights(self) -> np.ndarray | float:
        given = getattr(self.model, "class_weight", None)
        classes = self.problem.classes
        if given == "balanced" and self.problem.weights is not None:
            raise Unsupported("Balanced class weights together with sample weights depend on the release.")
        if not isinstance(given, dict) or classes is None:
            return 1.0
        if set(given) != set(classes.tolist()) or min(given.values()) <= 0:
            raise Unsupported("class_weight does not give each class a positive weight.")
        return np.array([given[label] for label in classes.tolist()], float)[self.problem.y]

    def _criterion(self) -> int:
        if self.fits_residuals or not self.table.n_classes:
            return SINGLE if self.table.targets.shape[1] == 1 else OUTPUTS
        if self.model.criterion != "gini":
            return ENTROPY
        return BINARY if self.table.n_classes == 2 else GINI

    def _has_exact_sums(self) -> bool:
        """Whether the targets are whole multiples of a power of two that leaves room for the sum of their squares."""
        if self.fits_residuals or self.criterion in (OUTPUTS, ENTROPY):
            return False
        # A forest's bootstrap turns any weights into counts.
        is_balanced = getattr(self.model, "class_weight", None) == "balanced"
        if not getattr(self.model, "bootstrap", False) and (is_balanced or (self.weights % 1).any()):
            return False
        targets = self.table.targets[:, 0]
        _, n_bits = frexp(self.weights.clip(min=1) @ targets**2)
        in_units = np.ldexp(targets, (_EXACT_BITS - n_bits) // 2)
        return np.array_equal(in_units, in_units.round())

    def _settings(self, views: Views, sample: TreeSample, n_features: int) -> TreeSettings:
        n_drawn = int(sample.counts.sum())

        def n_rows(size: float) -> int:
            return int(size) if isinstance(size, Integral) else ceil(size * n_drawn)

        return TreeSettings(
            criterion=self.criterion,
            max_depth=int(views.depths.max()),
            max_leaves=int(views.max_leaves.max()),
            min_split=n_rows(self.model.min_samples_split),
            min_leaf=n_rows(self.model.min_samples_leaf),
            min_weight_fraction=float(self.model.min_weight_fraction_leaf),
            min_decrease=float(self.model.min_impurity_decrease),
            max_features=self._max_features(n_features),
            is_exact=self.is_exact,
            side_first=_SIDE_FIRST,
            keeps_lists=self.keeps_lists and (sample.n_draws or n_drawn) >= _LISTED_SHARE * len(sample.counts),
        )

    def _max_features(self, n_features: int) -> int:
        wanted = self.model.max_features
        if wanted is None or isinstance(wanted, Integral):
            return int(wanted or n_features)
        if isinstance(wanted, str):
            return max(1, int({"sqrt": sqrt, "log2": log2}[wanted](n_features)))
        return max(1, int(wanted * n_features))


def _growths(models: Sequence[Any]) -> list[Views]:
    """The models of a sweep, grouped by the tree that each is a part of.

    A tree with fewer leaves, or a pruned one, is a part of the larger tree. A shallower tree makes fewer draws, so
    it is a part of the deeper one only as under another seed. That serves a model which has no seed of its own.
    """
    depths = np.array([min(model.max_depth or UNLIMITED, UNLIMITED) for model in models], np.int64)
    max_leaves = np.array([min(model.max_leaf_nodes or UNLIMITED, UNLIMITED) for model in models], np.int64)
    alphas = np.array([model.ccp_alpha for model in models], float)
    groups: dict[tuple[bool, int | None], list[int]] = {}
    for at, model in enumerate(models):
        best_first = model.max_leaf_nodes is not None
        shares_depths = model.random_state is None and not best_first
        groups.setdefault((best_first, None if shares_depths else depths[at]), []).append(at)
    return [Views(np.array(group), depths[group], max_leaves[group], alphas[group]) for group in groups.values()]


def _few_rows(model: Any) -> int:
    is_one_seed = model.random_state is not None and getattr(model, "n_estimators", 1) < _FEW_TREES
    return _FEW_ROWS_WITH_SEED if is_one_seed else _FEW_DISTINCT_ROWS


def _most_leaves(model: Any) -> int:
    by_depth = 2 ** min(model.max_depth or UNLIMITED.bit_length(), UNLIMITED.bit_length())
    return int(min(model.max_leaf_nodes or UNLIMITED, by_depth))


def _rows_to_reach_limits(model: Any) -> int:
    """A limit that is a share of the rows is reached on any number of them."""
    limits = (model.min_samples_leaf, model.min_samples_split)
    least_leaf = max(int(limit) if isinstance(limit, Integral) else 1 for limit in limits)
    return int(2 * least_leaf * (model.max_leaf_nodes or _TRIAL_LEAVES))
