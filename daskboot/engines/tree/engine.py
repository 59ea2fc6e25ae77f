"""Decision trees, grown from counts on features that are sorted once."""

import threading
from collections.abc import Sequence
from math import ceil, log, log2, sqrt
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import get_tags

from daskboot.engines.base import Engine, Predictions, Recoding, Rule, anything, require
from daskboot.engines.numerics.arrays import row_weights
from daskboot.engines.tree import replicate
from daskboot.engines.tree.state import ENTROPY, GINI, OUTPUTS, SINGLE, Room, Rules, Table
from daskboot.errors import Unsupported
from daskboot.jit import kernel
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

GROWTH: dict[str, Rule] = {
    "categorical_features": (None,),
    "ccp_alpha": (0,),
    "class_weight": lambda value: value in (None, "balanced") or isinstance(value, dict),
    "criterion": ("squared_error", "gini", "entropy", "log_loss"),
    "max_leaf_nodes": (None,),
    "monotonic_cst": (None,),
    "random_state": lambda value: value is None or isinstance(value, Integral),
    **dict.fromkeys(("max_depth", "max_features", "min_impurity_decrease", "min_weight_fraction_leaf"), anything),
    **dict.fromkeys(("min_samples_leaf", "min_samples_split"), anything),
}
_UNLIMITED = 2**31
_MANY_TREES = 30  # over which one seed is as good as another
_FAR = 1e5  # standard deviations
_SORTS_PER_LIST = 0.3  # A node that looks at a smaller share of the features sorts those, and keeps no lists.
_NO_COPIES = np.empty(0, np.intp), np.empty(0), np.empty(0, bool)


class Tree(Engine):
    reason = "Each feature is sorted once for all resamples, and no branch is grown that has no row to predict."
    sweeps = ("max_depth",)
    takes_recodings = True
    fast_alone = True
    random = True
    known: ClassVar[dict[str, Rule]] = {**GROWTH, "splitter": ("best", "random")}

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, self.known)
        self.model = model = models[0]
        self.columns = np.ascontiguousarray(problem.matrix.T) if recoded else None
        self.random_cuts = getattr(model, "splitter", None) == "random" or "Extra" in type(model).__name__
        n_features = problem.matrix.shape[1]
        if isinstance(model.max_features, Integral) and model.max_features > n_features:
            raise Unsupported("max_features is more than the table has.")
        n_trees, drawn_at_random = getattr(model, "n_estimators", 1), self._max_features(n_features) < n_features
        if model.random_state is not None and (self.random_cuts or drawn_at_random) and n_trees < _MANY_TREES:
            raise Unsupported("With so few trees, a set random_state decides the model, which only a refit follows.")
        self.keeps_lists = not self.random_cuts and self._max_features(n_features) >= _SORTS_PER_LIST * n_features
        self.table, self.gappy = _sorted(problem, recoded, self.random_cuts)
        if self.gappy.any() and not recoded and not get_tags(model).input_tags.allow_nan:
            raise Unsupported("The features have missing values.")
        spread = self.table.targets.std(axis=0)
        if (abs(self.table.targets.mean(axis=0)) > _FAR * spread)[spread > 0].any():
            raise Unsupported("The target is so far from zero that scikit-learn's trees lose digits of it.")
        self.weights = row_weights(problem) * self._fixed_class_weights()
        self.depths = np.array([each.max_depth or _UNLIMITED for each in models], np.int64)
        self.rooms = threading.local()

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        if not hasattr(self.rooms, "room"):
            self.rooms.room = Room.of(self.table, self.keeps_lists)
        predictions, table, rules = self.blank(batch), self.table, None
        kept, filled = np.arange(len(self.gappy), dtype=np.uint32), np.zeros(len(self.gappy), bool)
        if recoding is not None:
            table = table._replace(values=np.empty_like(table.values))
        for r, n_drawn in enumerate(batch.n_drawn.tolist()):
            if recoding is not None:
                _recode(self.columns, recoding.fill[r], recoding.shift[r], recoding.scale[r], table.values)
                kept, filled = np.flatnonzero(recoding.kept[r]).astype(np.uint32), self.gappy
            if rules is None or rules[0] != (n_drawn, len(kept)):
                rules = (n_drawn, len(kept)), self._rules(n_drawn, len(kept))
            rows, sample = batch.rows[batch.span(r)], self._sample(batch, r)
            if self.problem.weights is not None and not batch.counts[r] @ sample.weights > 0:
                predictions.declined[r] = True
            elif len(rows):
                seed = int(batch.seeds[r] if self.model.random_state is None else self.model.random_state)
                sums = np.zeros((len(self.models), len(rows), table.n_classes or self.problem.width))
                replicate.predict(table, rules[1], self.rooms.room, sample, kept, filled, seed, rows, sums)
                by_vote = self.problem.output == "label"
                predictions.values[:, batch.span(r)] = (
                    sums.argmax(axis=2)[..., None] if by_vote else sums / sample.n_trees
                )
        return predictions

    def _sample(self, batch: Batch, r: int) -> replicate.Sample:
        counts, weights = batch.counts[r], self.weights
        if getattr(self.model, "class_weight", None) == "balanced":
            sizes = np.bincount(self.problem.y, counts, self.table.n_classes)
            weights = weights * (sizes.sum() / np.count_nonzero(sizes) / sizes.clip(min=1))[self.problem.y]
        return replicate.Sample(counts, weights, 1, 0, *_NO_COPIES)

    def _fixed_class_weights(self) -> Any:
        given, classes = getattr(self.model, "class_weight", None), self.problem.classes
        if given == "balanced" and self.problem.weights is not None:
            raise Unsupported("Balanced class weights together with sample weights depend on the release.")
        if not isinstance(given, dict) or classes is None:
            return 1.0
        if set(given) != set(classes.tolist()) or min(given.values()) <= 0:
            raise Unsupported("class_weight does not give each class a positive weight.")
        return np.array([given[label] for label in classes.tolist()], float)[self.problem.y]

    def _rules(self, n_drawn: int, n_features: int) -> Rules:
        model, n_classes, n_outputs = self.model, self.table.n_classes, self.table.targets.shape[1]
        if model.criterion in ("entropy", "log_loss"):
            criterion, gain_per_impurity = ENTROPY, log(2)
        elif n_classes:
            criterion, gain_per_impurity = (SINGLE, 0.5) if n_classes == 2 else (GINI, 1.0)
        else:
            criterion, gain_per_impurity = SINGLE if n_outputs == 1 else OUTPUTS, n_outputs

        def rows(size: Any) -> int:
            return int(size) if isinstance(size, Integral) else ceil(size * n_drawn)

        return Rules(
            criterion,
            self.depths,
            int(self.depths.max()),
            rows(model.min_samples_split),
            rows(model.min_samples_leaf),
            float(model.min_weight_fraction_leaf),
            float(model.min_impurity_decrease * gain_per_impurity),
            self._max_features(n_features),
            self.random_cuts,
            self.keeps_lists,
        )

    def _max_features(self, n_features: int) -> int:
        wanted: Any = self.model.max_features
        if wanted is None or isinstance(wanted, Integral):
            return int(wanted or n_features)
        named = {"sqrt": sqrt(n_features), "log2": log2(n_features)}
        return max(1, int(named[wanted] if isinstance(wanted, str) else wanted * n_features))


def _sorted(problem: Problem, recoded: bool, unsorted: bool) -> tuple[Table, np.ndarray]:
    """The table, and which features have gaps. Recoding keeps the order of the exact values, but not their ties."""
    X = problem.matrix
    with np.errstate(over="ignore"):
        values = X.T.astype(np.float32, order="C")
    if np.isinf(values).any():
        raise Unsupported("The features have infinite values, or some too large for float32.")
    gaps = np.isnan(values)
    values[gaps] = np.inf
    values += 0  # Minus zero becomes zero: equal values must have equal bits.
    order, ranks = np.empty((2, len(values), 0 if unsorted else len(X)), np.uint32)
    for feature in range(0 if unsorted else len(values)):
        column = np.nan_to_num(X[:, feature], nan=np.inf) if recoded else values[feature]
        _rank(column.astype(float), column.argsort(), order[feature], ranks[feature])
    targets = np.array(problem.y, float, order="C").reshape(len(X), -1)
    n_classes = 0 if problem.classes is None else len(problem.classes)
    return Table(values, order, ranks, targets, n_classes), np.asarray(gaps.any(axis=1))


@kernel
def _rank(column: np.ndarray, by_value: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> None:
    """Equal values are put in the order of their rows, which is the same on any machine and kind to the cache."""
    places, rank = np.empty(len(column), np.uint32), -1
    for i, row in enumerate(by_value):
        if not i or column[row] != column[by_value[i - 1]]:
            rank += 1
            places[rank] = i
        ranks[row] = rank
    for row in range(len(column)):
        order[places[ranks[row]]] = row
        places[ranks[row]] += 1


@kernel
def _recode(columns: np.ndarray, fill: np.ndarray, shift: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for feature in range(len(columns)):
        gap = np.inf if np.isnan(fill[feature]) else fill[feature]
        by, over = shift[feature], scale[feature]
        for row in range(columns.shape[1]):
            value = columns[feature, row]
            out[feature, row] = ((gap if np.isnan(value) else value) - by) / over
            out[feature, row] += 0
