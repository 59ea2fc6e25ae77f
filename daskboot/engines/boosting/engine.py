"""Histogram gradient boosting: features sorted once, and each resample boosted in compiled code.

One grower serves scikit-learn, XGBoost and LightGBM. A subclass for each names its library's traits, and says what
the library does with a resample before the first tree.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from daskboot.engines import tweedie
from daskboot.engines.base import Fit, OneByOne, Rule, require
from daskboot.engines.boosting.bins import Bins, blank_bins, type_of_bins
from daskboot.engines.boosting.columns import Columns, Levels
from daskboot.engines.boosting.fit import Features, as_float32
from daskboot.engines.boosting.lightgbm_bundles import lose_values
from daskboot.engines.boosting.replicate import Binned, Setup, boosted
from daskboot.engines.boosting.state import BEST_FIRST, BINARY, MULTICLASS, QUANTILE, TWEEDIE, BoostingSettings, Loss
from daskboot.engines.boosting.stopping import EarlyStopping, Validation
from daskboot.engines.numerics.arrays import precision_of
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.numerics.scores import drawn_classes
from daskboot.engines.registry import entry_for
from daskboot.errors import Unsupported
from daskboot.models.stopping import in_eval_set
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_TRIAL_SHARE = 1 / 20  # of a large table, whose size changes how a library bins and when it stops
_DEEPEST = 64  # levels of a tree whose leaves are not limited. It may hold a histogram for each.
_NEAR_ZERO = 1e-9  # A shifted value that is nearer may or may not be zero after the real steps.


@dataclass(frozen=True)
class Resample:
    """One replicate, as a model is shown it."""

    problem: Problem  # whose features are read only through `columns`
    columns: Columns
    batch: Batch  # of this replicate alone
    targets: np.ndarray  # (n,) float64; a class is its place among those drawn
    classes: np.ndarray  # the positions of the classes that are drawn; empty for regression
    loss: Loss
    seed: int  # the model's own, or else the replicate's

    @property
    def copies(self) -> np.ndarray:
        return self.batch.counts[0]

    def places_drawn(self) -> np.ndarray:
        """Each copy's place among the distinct rows that are drawn, in the order that the model sees."""
        return (np.cumsum(self.copies > 0) - 1)[self.batch.drawn(0)]

    def validation(self, rows: np.ndarray, weights: np.ndarray | None) -> Validation:
        """From the rows of some copies, and each row's weight."""
        distinct, copies = np.unique(rows, return_counts=True)
        mass = copies if weights is None else copies * weights[distinct]
        return Validation(distinct, self.targets[distinct], mass / mass.sum())

    def without_eval_set(self, model: Any) -> tuple["Resample", Validation]:
        """What XGBoost or LightGBM trains on if it stops early, and what it then judges by."""
        drawn = self.batch.drawn(0)
        groups = self.problem.groups
        seed = int(self.batch.seeds[0])
        aside = in_eval_set(model, drawn if groups is None else groups[drawn], self.targets[drawn], seed)
        training = self.batch.training_on(drawn[~aside])
        return replace(self, batch=training), self.validation(drawn[aside], self.problem.weights)


class Boosting(OneByOne):
    reason = "Each feature is sorted once, and each resample is binned from its counts and boosted in compiled code."
    takes_recodings = True
    takes_axes = True
    takes_sparse = True
    meets_ties = True
    rules: ClassVar[Mapping[str, Rule]]
    settings: BoostingSettings
    features: Features
    categorical: np.ndarray  # (p,) in the table's order
    highest_bin: int  # that a numeric feature can have
    regression_loss: Loss
    stopping: EarlyStopping | None
    directions: np.ndarray | None  # (p,) of any monotone constraints, in the table's order

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, self.rules)
        if problem.y.ndim != 1:
            raise Unsupported("Boosting takes a single column of targets.")
        self.model = models[0]
        self.seed = self.model.random_state
        self.lengths = np.array([self.n_rounds(model) for model in models], np.int64)
        self.read_model()
        if self.regression_loss.kind == QUANTILE and problem.weights is not None:
            raise Unsupported("Each library has its own quantiles for weighted rows.")
        if self.directions is not None:
            if len(self.directions) != problem.n_features or self.directions[self.categorical].any():
                raise Unsupported("The monotone constraints are not one for each numeric feature.")
            self.settings = self.settings._replace(is_bounded=True)
        if recoded:  # The values are not yet rounded or left out, since the steps come first.
            self.matrix = Features(largest=self.features.largest).training_matrix(problem)
            self.columns = Levels.of(self.matrix, np.zeros(problem.n_features, bool))
        else:
            self.columns = self.features.levels(problem, self.categorical)

    @abstractmethod
    def read_model(self) -> None:
        """Set the attributes that the class declares, or raise `Unsupported`."""

    @abstractmethod
    def set_up(self, resample: Resample) -> Setup | None:
        """None if only the real model can tell."""

    @property
    def trial_rows(self) -> int:  # type: ignore[override]
        """Twice the rows that a tree with all its leaves takes, since splits are uneven. Any depth takes few."""
        n_leaves = self.settings.max_leaves if self.settings.order == BEST_FIRST else self.settings.max_depth
        least_leaf = max(self.settings.min_count, self.settings.min_hessian, 1)
        return int(max(2 * n_leaves * least_leaf, _TRIAL_SHARE * len(self.problem.y)))

    @classmethod
    def n_rounds(cls, model: Any) -> int:
        return getattr(model, entry_for(model).sweeps[0])

    def prepare_for(self, samples: Recoding) -> None:
        if self._blanks_zeros and samples.axes is None:
            self.columns.recoded(samples, self._finished)

    def fit_one(self, one: Batch) -> Fit | None:
        return self.boosted(self.binned(self.problem, self.columns, one))

    def fit_to_predict(self, one: Batch, recoding: Recoding | None) -> tuple[Fit | None, Problem]:
        """The bins of the rows to predict follow from their ranks, so their values are neither recoded nor read."""
        if recoding is not None and (recoding.axes is not None or self.categorical.any()):
            rows = self._recoded_rows(recoding)
            return type(self)(self.models, rows).fit_to_predict(one, None)
        columns = self.columns if recoding is None else self.columns.recoded(recoding, self._finished)
        return self.boosted(self.binned(self.problem, columns, one, one.rows)), self.problem

    def binned(
        self, problem: Problem, columns: Columns, one: Batch, predicted: np.ndarray | None = None
    ) -> Binned | None:
        """The rows are the engine's own, or others with the same features. A fit may be for `predicted` rows alone."""
        directions = (
            np.zeros(len(columns.categorical)) if self.directions is None else self.directions[self.features.order]
        )
        if len(directions) != len(columns.categorical):  # The steps have dropped a column.
            return None
        if (resample := self._resample(problem, columns, one)) is None or (setup := self.set_up(resample)) is None:
            return None
        rows = setup.rows()
        dtype = type_of_bins(max(binning.highest for binning in setup.binnings), len(rows))
        by_feature = blank_bins(len(setup.binnings), len(rows), dtype)
        columns.write_bins(setup.binnings, rows, by_feature)
        lose_values(setup.bundles, setup.binnings, by_feature[:, : len(setup.sample.rows)])
        bins = Bins.of(
            by_feature,
            setup.binnings,
            columns.categorical,
            directions,
            len(setup.sample.rows),
            self.settings.max_leaves,
        )
        predicted_bins = None
        if predicted is not None:
            predicted_bins = blank_bins(len(setup.binnings), len(predicted))
            columns.write_bins(setup.binnings, predicted, predicted_bins)
        small_binnings = [binning.for_new_rows() for binning in setup.binnings]
        return Binned(replace(setup, binnings=small_binnings), bins, resample.loss, resample.classes, predicted_bins)

    def boosted(self, binned: Binned | None) -> Fit | None:
        return None if binned is None else boosted(binned, self.settings, self.lengths, self.stopping, self.features)

    def n_trees(self, resample: Resample) -> int:
        """In the longest model."""
        n_scores = len(resample.classes) if resample.loss.kind == MULTICLASS else 1
        return int(self.lengths.max()) * n_scores

    @cached_property
    def _blanks_zeros(self) -> bool:
        return self.problem.is_sparse and not self.zeros_are_values

    def _recoded_rows(self, recoding: Recoding) -> Problem:
        X = recoding.apply(self.matrix, 0).astype(precision_of(self.problem.X), copy=False)
        if self._blanks_zeros:
            X[X == 0] = np.nan
        return replace(self.problem, X=X)

    def _finished(self, values: np.ndarray, is_shifted: np.ndarray) -> np.ndarray:
        """Recoded values, as the library takes them."""
        if self._blanks_zeros:
            if (is_shifted & (abs(values) < _NEAR_ZERO)).any():
                raise Unsupported("Rounding decides which values the steps leave out of their sparse matrix.")
            values = np.where(values == 0, np.nan, values)
        return as_float32(values) if self.features.in_float32 or precision_of(self.problem.X) is np.float32 else values

    def _resample(self, problem: Problem, columns: Columns, one: Batch) -> Resample | None:
        """None if the model will refuse it, or has nothing to learn: it has a single class, or no weight."""
        if problem.weights is not None and not one.counts[0] @ problem.weights > 0:
            return None
        seed = int(one.seeds[0] if self.seed is None else self.seed)
        if problem.classes is None:
            targets = np.asarray(problem.y, float)
            loss = self.regression_loss
            if loss.kind == TWEEDIE:
                drawn = targets[one.counts[0] > 0]
                if not (tweedie.allows(loss.shape, drawn.min()) and drawn.max() > 0):
                    return None
            return Resample(problem, columns, one, targets, np.arange(0), loss, seed)
        classes, targets = drawn_classes(problem, one.counts[0])
        if len(classes) == 1:
            return None
        loss = Loss(BINARY if len(classes) == 2 else MULTICLASS)
        return Resample(problem, columns, one, targets, classes, loss, seed)


def tree_size(max_leaves: int | None, max_depth: int | None) -> tuple[int, int]:
    """The most leaves that a tree can have, and its greatest depth. None or zero stands for no limit."""
    if max_depth is not None and 0 < max_depth <= _DEEPEST:
        return int(min(max_leaves or 2**31, 2 ** int(max_depth))), int(max_depth)
    if not max_leaves:
        raise Unsupported("The boosting engine needs a limit on a tree's leaves or depth.")
    return int(max_leaves), int(min(max_leaves, max_depth if max_depth and max_depth > 0 else max_leaves))


def directions_of(constraints: Any, problem: Problem) -> np.ndarray | None:
    """Monotone constraints, which are listed or given by name, with a place for each feature."""
    if isinstance(constraints, str):
        constraints = [int(each) for each in constraints.strip("()[] ").split(",") if each.strip()]
    if isinstance(constraints, Mapping):
        names = list(getattr(problem.X, "columns", ()))
        if not set(constraints) <= set(names):
            raise Unsupported("A monotone constraint names a feature that the table lacks.")
        constraints = [constraints.get(name, 0) for name in names]
    return None if constraints is None or not len(constraints) else np.array(constraints, float)
