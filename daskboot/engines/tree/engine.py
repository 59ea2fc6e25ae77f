"""Decision trees, grown from counts on features that are sorted once."""

import threading
import zlib
from collections.abc import Sequence
from math import ceil, log, log2, sqrt
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import get_tags

from daskboot.engines.base import Engine, Predictions, Recoding, Rule, any_value, is_count, is_seed, require
from daskboot.engines.numerics.arrays import row_weights
from daskboot.engines.tree import replicate
from daskboot.engines.tree.best_first import Pruning
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.state import ENTROPY, GINI, OUTPUTS, SINGLE, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.errors import Unsupported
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
_UNLIMITED = 2**31
_MANY_TREES = 30  # over which one seed is as good as another
_MAX_OFFSET = 1e5  # in standard deviations: scikit-learn's sums of squares then keep only six digits of a variance
_MAX_TARGET = 1e120  # The square of a sum of smaller targets stays finite.
_SORTS_PER_LIST = 0.3  # A node that looks at a smaller share of the features sorts those, and keeps no lists.
_LARGE_NODE = 1 / 32  # of the rows: a node that may come up, with its ties, in resample after resample
# On a table with fewer distinct rows, the same ties come up in every resample, and scikit-learn's rounding favours one
# side of each. With 10 rows that moves the terms by up to 5%, and with 30 or 60 by about 1%.
_FEW_DISTINCT_ROWS = 30
# Where ties are weighed, a replicate is declined if those in large nodes put more at stake, as a share of its squared
# error. On real tables of 2,000 rows or more the share is about 0.01. On groups of equal rows it is 0.2 to 10.
_MAX_STAKE = 0.1


class Tree(Engine):
    reason = "Each feature is sorted once for all resamples, and counts stand in for repeated rows."
    sweeps: ClassVar[tuple[str, ...]] = ("max_depth", "max_leaf_nodes", "ccp_alpha")
    takes_recodings = True
    fast_alone = True
    random = True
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
        is_drawn_at_random = self.random_cuts or self._max_features(n_features) < n_features
        has_few_trees = min(getattr(each, "n_estimators", 1) for each in models) < _MANY_TREES
        if model.random_state is not None and is_drawn_at_random and has_few_trees:
            raise Unsupported("With so few trees, a set random_state decides the model, which only a refit follows.")
        self.keeps_lists = not self.random_cuts and self._max_features(n_features) >= _SORTS_PER_LIST * n_features
        self.columns = np.ascontiguousarray(problem.matrix.T) if recoded else None
        self.table = SortedTable.of(problem, recoded, sort=not self.random_cuts)
        self._check_table(recoded)
        self.has_few_rows = self.table.count_distinct_rows() < _FEW_DISTINCT_ROWS
        self.weighs_ties = self.has_few_rows or model.random_state is not None
        self.weights = row_weights(problem) * self._fixed_class_weights()
        self.criterion, self.gain_per_impurity = self._criterion()
        self.depths = np.array([each.max_depth or _UNLIMITED for each in models], np.int64)
        self.pruning = self._pruning()
        self.workspaces = threading.local()

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        predictions = self.blank(batch)
        table = self.table
        for r in np.flatnonzero(batch.n_scored).tolist():
            if recoding is not None and self.columns is not None:
                table = self.table.recoded(self.columns, recoding, r)
            has_weight = self.problem.weights is None or batch.counts[r] @ self.weights > 0
            if has_weight and (values := self._predict_one(batch.only(r), table)) is not None:
                predictions.values[:, batch.span(r)] = values
            else:
                predictions.declined[r] = True
        return predictions

    def _predict_one(self, one: Batch, table: SortedTable) -> np.ndarray | None:
        """A batch of one replicate's predictions, or None to decline it."""
        sample = self._sample(one)
        settings = self._settings(int(sample.counts.sum()), len(table.kept))
        work = self._workspace()
        means = np.zeros((len(self.models), len(one.rows), table.n_classes or self.problem.width))
        replicate.predict(sample, self._seed(one), self.pruning, one.rows, table, settings, work, means)
        stake = work.stake[0] / sample.n_trees
        if not self.has_few_rows:  # The trees then meet different ties, which average out.
            stake /= sample.n_trees
        return self._answer(means / sample.n_trees, stake, one.rows)

    def _answer(self, means: np.ndarray, stake: float, rows: np.ndarray) -> np.ndarray | None:
        """The predictions for some values or probabilities, or None if too much of them hangs on ties."""
        if stake:
            truth = self.table.targets[rows]
            if self.table.n_classes:
                truth = truth == np.arange(self.table.n_classes)
            if stake > _MAX_STAKE * np.square(means - truth).sum(axis=(1, 2)).min():
                return None
        return means.argmax(axis=2)[..., None] if self.problem.output == "label" else means

    def _sample(self, one: Batch) -> TreeSample:
        counts = one.counts[0]
        if getattr(self.model, "class_weight", None) != "balanced":
            return TreeSample(counts, self.weights)
        sizes = np.bincount(self.problem.y, counts, self.table.n_classes)
        by_class = sizes.sum() / np.count_nonzero(sizes) / sizes.clip(min=1)
        return TreeSample(counts, self.weights * by_class[self.problem.y])

    def _seed(self, one: Batch) -> int:
        """A model with its own seed is a function of its rows, but on other rows its draws fall to other nodes."""
        if self.model.random_state is None:
            return int(one.seeds[0])
        drawn = np.flatnonzero(one.counts[0])
        resample = one.counts[0, drawn].tobytes() + self.table.targets[drawn].tobytes()
        return int(self.model.random_state) + zlib.crc32(resample)

    def _workspace(self) -> TreeWorkspace:
        if not hasattr(self.workspaces, "own"):
            max_leaves = None if self.pruning is None else int(self.pruning.max_leaves.max())
            self.workspaces.own = TreeWorkspace.of(self.table, self.keeps_lists, max_leaves)
        self.workspaces.own.stake[0] = 0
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

    def _criterion(self) -> tuple[int, float]:
        """Also the kernels' gain for each unit by which scikit-learn's weighted impurity falls."""
        n_outputs = self.table.targets.shape[1]
        if self.fits_residuals or not self.table.n_classes:
            return (SINGLE if n_outputs == 1 else OUTPUTS), n_outputs
        if self.model.criterion != "gini":
            return ENTROPY, log(2)
        return (SINGLE, 0.5) if self.table.n_classes == 2 else (GINI, 1.0)

    def _pruning(self) -> Pruning | None:
        """None if the trees can be grown depth first."""
        limits = np.array([each.max_leaf_nodes or _UNLIMITED for each in self.models], np.int64)
        alphas = np.array([each.ccp_alpha for each in self.models], float)
        limits_leaves = limits.min() < _UNLIMITED
        if limits_leaves and np.ptp(self.depths):
            raise Unsupported("With max_leaf_nodes, a shallower tree is no part of a deeper one.")
        if not (limits_leaves or alphas.any() or self.fits_residuals):
            return None
        return Pruning(limits.clip(max=len(self.weights)), alphas * self.gain_per_impurity)

    def _settings(self, n_drawn: int, n_features: int) -> TreeSettings:
        def n_rows(size: float) -> int:
            return int(size) if isinstance(size, Integral) else ceil(size * n_drawn)

        return TreeSettings(
            criterion=self.criterion,
            depths=self.depths,
            max_depth=int(self.depths.max()),
            min_split=n_rows(self.model.min_samples_split),
            min_leaf=n_rows(self.model.min_samples_leaf),
            min_weight_fraction=float(self.model.min_weight_fraction_leaf),
            min_decrease=float(self.model.min_impurity_decrease * self.gain_per_impurity),
            min_impurity=0.0 if self.pruning is None else float(self.pruning.alphas.min()),
            max_features=self._max_features(n_features),
            random_cuts=self.random_cuts,
            keeps_lists=self.keeps_lists,
            large_node=ceil(_LARGE_NODE * n_drawn) if self.weighs_ties else _UNLIMITED,
        )

    def _max_features(self, n_features: int) -> int:
        wanted = self.model.max_features
        if wanted is None or isinstance(wanted, Integral):
            return int(wanted or n_features)
        if isinstance(wanted, str):
            return max(1, int({"sqrt": sqrt, "log2": log2}[wanted](n_features)))
        return max(1, int(wanted * n_features))
