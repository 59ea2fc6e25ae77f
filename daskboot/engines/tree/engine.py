"""Decision trees, grown from counts on features that are sorted once, with scikit-learn's own random draws."""

import platform
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, frexp, log2, sqrt
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import get_tags

from daskboot.engines.base import Fit, OneByOne, Recoding, Rule, any_value, is_count, is_seed, require, seed_of
from daskboot.engines.numerics.arrays import row_weights
from daskboot.engines.releases import release_of
from daskboot.engines.tree.grove import Grove, Views
from daskboot.engines.tree.replicate import TreeSample, grow_trees
from daskboot.engines.tree.state import BINARY, ENTROPY, GINI, OUTPUTS, SINGLE, UNLIMITED, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import Columns, SortedTable
from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

GROWTH_RULES: dict[str, Rule] = {
    **any_value("ccp_alpha", "max_features", "min_impurity_decrease", "min_weight_fraction_leaf"),
    **any_value("min_samples_leaf", "min_samples_split"),
    **dict.fromkeys(("max_depth", "max_leaf_nodes"), lambda value: value is None or is_count(value)),
    "categorical_features": (None,),
    "class_weight": lambda value: value in (None, "balanced", "balanced_subsample") or isinstance(value, dict),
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
_GROVE_NODES = 2**16  # for which there is room at a time


@dataclass(frozen=True)
class TreesFit(Fit):
    """A tree, or the mean of many."""

    groves: Iterable[tuple[Views, Grove]]
    n_trees: int  # in each model
    shape: tuple[int, int]  # the number of models, and that of outputs or classes
    allows_missing: bool

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        columns = Columns.of(rows, self.allows_missing).values
        means = np.zeros((self.shape[0], len(at), self.shape[1]))
        for views, grove in self.groves:
            sums = means[views.models]
            grove.add_to(sums, np.arange(len(grove.starts) - 1), columns, at)
            means[views.models] = sums
        means /= self.n_trees
        return means.argmax(axis=2, keepdims=True) if rows.output == "label" else means


class Tree(OneByOne):
    reason = "Each feature is sorted once for all resamples, and counts stand in for repeated rows."
    takes_recodings = True
    meets_ties = True
    rules: ClassVar[dict[str, Rule]] = {**GROWTH_RULES, "splitter": ("best", "random")}
    fits_residuals: ClassVar[bool] = False  # whether the trees are regressions on another target than the problem's
    balances_weights: ClassVar[bool] = False  # whether "balanced" evens out the classes' sample weights, or their rows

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
        self.allows_missing = get_tags(model).input_tags.allow_nan
        Columns.of(problem, self.allows_missing or recoded)
        self._check_targets()
        self.class_weight: Any = getattr(model, "class_weight", None)
        if self.class_weight == "balanced_subsample" and not getattr(model, "bootstrap", False):
            self.class_weight = "balanced"
        self.weights = row_weights(problem) * self._fixed_class_weights()
        self.criterion = self._criterion()
        self.is_exact = self._has_exact_sums()
        self.groups = None if self.is_exact else self.table.few_groups(_few_rows(model))
        rounds_alike = self.is_exact and (self.criterion == SINGLE or _ROUNDS_EACH_PRODUCT)
        # Without a seed, a sweep's shallower trees and a bag's trees are grown as under another seed.
        self.random = model.random_state is None or not rounds_alike
        self.trial_rows = max(map(_rows_to_reach_limits, models))
        self.growths = _growths(models)
        self.workspaces = threading.local()

    def fit_one(self, one: Batch) -> Fit | None:
        fit = self._grow(one, self.table) if self._follows(one) else None
        if isinstance(fit, TreesFit):
            return replace(fit, groves=[(views, grove.trimmed()) for views, grove in fit.groves])
        return fit

    def fit_to_predict(self, one: Batch, recoding: Recoding | None) -> tuple[Fit | None, Problem]:
        """The trees are grown while the fit predicts, so that a forest is never held whole."""
        table, rows = self.table, self.problem
        if recoding is not None and self.columns is not None:
            table, rows = table.recoded(rows, self.columns, recoding)
        return self._grow(one, table) if self._follows(one) else None, rows

    def _grow(self, one: Batch, table: SortedTable) -> Fit | None:
        sample = self._sample(one)
        shape = len(self.models), table.n_classes or table.targets.shape[1]
        return TreesFit(self._groves(sample, table), len(sample.seeds), shape, self.allows_missing)

    def _groves(self, sample: TreeSample, table: SortedTable) -> Iterator[tuple[Views, Grove]]:
        work = self._workspace(table)
        cut_draws = np.empty((len(table.kept), 2), np.int64) if self.random_cuts else None
        together = max(1, _GROVE_NODES // work.sums.size)
        for views in self.growths:
            settings = self._settings(views, sample, len(table.kept))
            for first in range(0, len(sample.seeds), together):
                some = sample._replace(seeds=sample.seeds[first : first + together])
                grove = Grove.with_room(len(some.seeds), views, work)
                grow_trees(some, views, cut_draws, table, settings, work, grove)
                yield views, grove

    def _follows(self, one: Batch) -> bool:
        """Whether the resample has any weight, and its predictions do not hang on ties.

        They do on a table of few distinct rows of features, if many of the rows to come are not among those drawn.
        """
        counts = one.counts[0]
        if self.problem.weights is not None and not counts @ self.weights > 0:
            return False
        if isinstance(self.class_weight, dict) and not self._suits_class_weight(counts):
            return False
        if self.groups is None:
            return True
        copies_of_undrawn = np.bincount(self.groups, counts)[self.groups[counts == 0]]
        return len(copies_of_undrawn) > 0 and np.mean(copies_of_undrawn < _SURE_COPIES) <= _MAX_UNSEEN

    def _suits_class_weight(self, counts: np.ndarray) -> bool:
        """scikit-learn wants a weight for each class that is drawn, or else none for a class that is not."""
        drawn = set(self.problem.classes[np.flatnonzero(np.bincount(self.problem.y, counts))].tolist())  # type: ignore[index]
        return drawn <= self.class_weight.keys() or drawn >= self.class_weight.keys()

    def _sample(self, one: Batch) -> TreeSample:
        counts = one.counts[0]
        seeds = np.array([seed_of(self.model, one)], np.int64)
        if self.class_weight != "balanced":
            return TreeSample(counts, self.weights, seeds)
        masses = counts * self.weights if self.balances_weights else counts
        sizes = np.bincount(self.problem.y, masses, self.table.n_classes)
        by_class = sizes.sum() / (np.count_nonzero(sizes) * np.where(sizes > 0, sizes, 1))
        return TreeSample(counts, self.weights * by_class[self.problem.y], seeds)

    def _workspace(self, table: SortedTable) -> TreeWorkspace:
        if not hasattr(self.workspaces, "own"):
            self.workspaces.own = TreeWorkspace.of(table, self.keeps_lists, max(map(_most_leaves, self.models)))
        return self.workspaces.own

    def _check_targets(self) -> None:
        targets = self.table.targets
        if np.abs(targets).max() > _MAX_TARGET:
            raise Unsupported("The target is too large to square.")
        spread = targets.std(axis=0)
        if not self.fits_residuals and (abs(targets.mean(axis=0)) > _MAX_OFFSET * spread)[spread > 0].any():
            raise Unsupported("The target is so far from zero that scikit-learn's trees lose digits of it.")

    def _fixed_class_weights(self) -> np.ndarray | float:
        given = self.class_weight
        classes = self.problem.classes
        if not isinstance(given, dict) or classes is None:
            return 1.0
        if min(given.values(), default=1) <= 0:
            raise Unsupported("class_weight does not give each class a positive weight.")
        return np.array([given.get(label, 1) for label in classes.tolist()], float)[self.problem.y]

    def _criterion(self) -> int:
        if self.fits_residuals or not self.table.n_classes:
            return SINGLE if self.table.targets.shape[1] == 1 else OUTPUTS
        if self.model.criterion != "gini":
            return ENTROPY
        return BINARY if self.table.n_classes == 2 else GINI

    def _has_exact_sums(self) -> bool:
        """Whether the targets are whole multiples of a power of two that leaves room for the sum of their squares."""
        if self.criterion in (OUTPUTS, ENTROPY) or self.class_weight == "balanced_subsample":
            return False
        # A forest's bootstrap turns any weights into counts.
        is_balanced = self.class_weight == "balanced"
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
