"""Histogram gradient boosting: features sorted once, and each resample boosted in compiled code.

One grower serves scikit-learn, XGBoost and LightGBM. A subclass for each names its library's traits, and says what
the library does with a resample before the first tree.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Fit, OneByOne, Rule, require, seed_of
from daskboot.engines.boosting.bins import Binning, Bins, blank_bins, type_of_bins
from daskboot.engines.boosting.columns import Columns
from daskboot.engines.boosting.fit import BoostedFit, Features
from daskboot.engines.boosting.rounds import boost
from daskboot.engines.boosting.state import (
    BINARY,
    MAX_LEAVES,
    MULTICLASS,
    NARROW_CELL,
    SQUARED,
    BoostingSample,
    BoostingSettings,
    BoostingWorkspace,
    Trees,
)
from daskboot.engines.boosting.subsampling import Subsampling
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.scores import drawn_classes
from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_TRIAL_SHARE = 1 / 20  # of a large table, whose size changes how a library bins and when it stops


@dataclass(frozen=True)
class Resample:
    """One replicate, as a model is shown it."""

    problem: Problem  # whose features are read only through `columns`
    columns: Columns
    batch: Batch  # of this replicate alone
    targets: np.ndarray  # (n,) float64; a class is its place among those drawn
    classes: np.ndarray  # the positions of the classes that are drawn; empty for regression
    loss: int
    seed: int  # the model's own, or else the replicate's

    @property
    def copies(self) -> np.ndarray:
        return self.batch.counts[0]

    def places_drawn(self) -> np.ndarray:
        """Each copy's place among the distinct rows that are drawn, in the order that the model sees."""
        return (np.cumsum(self.copies > 0) - 1)[self.batch.drawn(0)]


@dataclass(frozen=True)
class Setup:
    """What a library has made of a resample before its first tree."""

    sample: BoostingSample
    binnings: list[Binning]
    baseline: np.ndarray  # the first value of each score
    subsampling: Subsampling
    cell: np.dtype = NARROW_CELL


@dataclass(frozen=True)
class Binned:
    """All that the rounds need of a resample."""

    setup: Setup
    bins: Bins
    loss: int
    classes: np.ndarray


class Boosting(OneByOne):
    reason = "Each feature is sorted once, and each resample is binned from its counts and boosted in compiled code."
    takes_recodings = True
    takes_axes = True
    meets_ties = True
    rules: ClassVar[Mapping[str, Rule]]
    settings: BoostingSettings
    features: Features
    columns: Columns
    highest_bin: int  # that a numeric feature can have
    regression_loss = SQUARED

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, self.rules)
        if problem.y.ndim != 1:
            raise Unsupported("Boosting takes a single column of targets.")
        self.model = models[0]
        self.lengths = np.array([self.n_rounds(model) for model in models], np.int64)

    @property
    def trial_rows(self) -> int:  # type: ignore[override]
        """Twice the rows that a tree with all its leaves takes, since splits are uneven."""
        least_leaf = max(self.settings.min_count, self.settings.min_hessian, 1)
        return int(max(2 * self.settings.max_leaves * least_leaf, _TRIAL_SHARE * len(self.problem.y)))

    @classmethod
    def n_rounds(cls, model: Any) -> int:
        return getattr(model, cls.sweeps[0])

    @abstractmethod
    def set_up(self, resample: Resample) -> Setup | None:
        """None if only the real model can tell."""

    def fit_one(self, one: Batch) -> Fit | None:
        binned = self.binned(self.problem, self.columns, one)
        return None if binned is None else self.boosted(binned)

    def binned(self, problem: Problem, columns: Columns, one: Batch) -> Binned | None:
        """The rows are the engine's own, or others with the same features."""
        if (resample := self._resample(problem, columns, one)) is None or (setup := self.set_up(resample)) is None:
            return None
        rows = setup.sample.rows
        dtype = type_of_bins(max(binning.highest for binning in setup.binnings), len(rows))
        by_feature = blank_bins(len(setup.binnings), len(rows), dtype)
        columns.write_bins(setup.binnings, rows, by_feature)
        bins = Bins.of(by_feature, setup.binnings, columns.categorical, len(setup.sample.copies))
        small_binnings = [binning.for_new_rows() for binning in setup.binnings]
        return Binned(replace(setup, binnings=small_binnings), bins, resample.loss, resample.classes)

    def boosted(self, binned: Binned) -> Fit:
        setup = binned.setup
        sample = setup.sample
        settings = self.settings
        work = BoostingWorkspace.of(binned.bins, sample, len(setup.baseline), settings.max_leaves, setup.cell)
        scores = np.repeat(setup.baseline.astype(np.float64)[:, None], len(sample.rows) + 1, axis=1)
        trees = Trees.with_room(self.n_trees(binned), settings.max_leaves, binned.bins)
        losses = np.empty(self.lengths.max())
        boost(binned.loss, sample, binned.bins, setup.subsampling, settings, work, scores, losses, trees)
        return BoostedFit(
            features=self.features,
            binnings=setup.binnings,
            trees=trees,
            baseline=setup.baseline,
            lengths=self.lengths,
            sums_in_float32=bool(settings.traits & Trait.FLOAT32_VALUES),
            loss=binned.loss,
            classes=binned.classes,
        )

    def n_trees(self, resample: Resample | Binned) -> int:
        """In the longest model."""
        n_scores = len(resample.classes) if resample.loss == MULTICLASS else 1
        return int(self.lengths.max()) * n_scores

    def every_feature(self) -> np.ndarray:
        """`Subsampling.features` for trees that may use them all."""
        return np.ones((1, len(self.columns.categorical)), bool)

    def _resample(self, problem: Problem, columns: Columns, one: Batch) -> Resample | None:
        """None if there is nothing to learn from it: it has a single class, or no weight."""
        if problem.weights is not None and not one.counts[0] @ problem.weights > 0:
            return None
        seed = seed_of(self.model, one)
        if problem.classes is None:
            return Resample(
                problem, columns, one, np.asarray(problem.y, float), np.arange(0), self.regression_loss, seed
            )
        classes, targets = drawn_classes(problem, one.counts[0])
        if len(classes) == 1:
            return None
        return Resample(problem, columns, one, targets, classes, BINARY if len(classes) == 2 else MULTICLASS, seed)


def tree_size(max_leaves: int | None, max_depth: int | None) -> tuple[int, int]:
    """The most leaves that a tree can have, and its greatest depth. None or zero stands for no limit."""
    depth = MAX_LEAVES  # which no tree with so many leaves reaches
    if max_depth is not None and max_depth > 0:
        depth = min(max_depth, depth)
    leaves = min(max_leaves or 2**depth, 2**depth)
    if leaves > MAX_LEAVES:
        raise Unsupported(f"The boosting engine grows at most {MAX_LEAVES} leaves on a tree.")
    return int(leaves), int(depth)
