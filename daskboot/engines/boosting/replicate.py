"""Boosting one resample that has its bins: some rounds at a time, until they are all done or it stops early."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskboot.engines.boosting.bins import Binning, Bins, blank_bins
from daskboot.engines.boosting.extras import Extras
from daskboot.engines.boosting.feature_draws import FeatureDraws, NodeDraws
from daskboot.engines.boosting.fit import BoostedFit, Features, first_scores, staged
from daskboot.engines.boosting.rounds import boost
from daskboot.engines.boosting.state import (
    BINARY,
    MAX_LEAVES,
    MULTICLASS,
    NARROW_CELL,
    QUANTILE,
    SQUARED,
    BoostingSample,
    BoostingSettings,
    BoostingWorkspace,
    Loss,
    Membership,
    Trees,
)
from daskboot.engines.boosting.stopping import EarlyStopping, History, Validation
from daskboot.engines.boosting.subsampling import Subsampling
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.quantiles import Residuals

# The rounds that are made at a time have room for so many leaves, or so many scores of the validation rows.
_ROOM = 2**19


@dataclass(frozen=True)
class Setup:
    """What a library has made of a resample before its first tree."""

    sample: BoostingSample
    binnings: list[Binning]
    baseline: np.ndarray  # the first value of each score
    subsampling: Subsampling
    node_draws: NodeDraws = None
    validation: Validation | None = None
    cell: np.dtype = NARROW_CELL
    bundles: Sequence[list[int]] = ()  # LightGBM's

    def rows(self) -> np.ndarray:
        """Those that need bins. The validation rows come last, unless they are the training rows."""
        if self.validation is None or np.array_equal(self.validation.rows, self.sample.rows):
            return self.sample.rows
        return np.append(self.sample.rows, self.validation.rows.astype(np.uint32))


@dataclass(frozen=True)
class Binned:
    """All that the rounds need of a resample."""

    setup: Setup
    bins: Bins
    loss: Loss
    classes: np.ndarray
    predicted_bins: np.ndarray | None


class Judge:
    """Follows the validation rows through the rounds."""

    def __init__(self, binned: Binned, validation: Validation, rule: EarlyStopping) -> None:
        self.loss = binned.loss
        self.validation = validation
        n_rows = len(validation.rows)
        end = len(binned.setup.rows())
        self.bins = blank_bins(len(binned.bins.sizes), n_rows)
        self.bins[:, :n_rows] = binned.bins.by_feature[:, end - n_rows : end]
        self.scores = first_scores(binned.setup.baseline, n_rows)
        self.history = History(rule, rule.metric(self.scores[None], validation, self.loss).tolist())

    def rounds_to_make(self) -> int:
        return min(self.history.rounds_left, 1 + _ROOM // self.scores.size)

    def see(self, trees: Trees, in_float32: bool) -> None:
        lengths = np.arange(len(trees.n_leaves) // len(self.scores)) + 1
        stages = staged(trees, lengths, self.bins, in_float32, self.scores)
        self.history.metrics += self.history.rule.metric(stages, self.validation, self.loss).tolist()


def boosted(
    binned: Binned, settings: BoostingSettings, lengths: np.ndarray, rule: EarlyStopping | None, features: Features
) -> BoostedFit | None:
    """The models with these numbers of rounds. None if a tree outgrows the kernels, or the metric is undefined."""
    setup = binned.setup
    settings = settings._replace(max_leaves=min(settings.max_leaves, len(setup.sample.rows), MAX_LEAVES))
    judge = Judge(binned, setup.validation, rule) if rule and setup.validation else None
    trees = _trees(binned, settings, int(lengths.max()), judge)
    if trees.n_leaves.max() == MAX_LEAVES or (judge and not np.isfinite(judge.history.metrics).all()):
        return None
    return BoostedFit(
        features=features,
        binnings=setup.binnings,
        trees=trees,
        baseline=setup.baseline,
        lengths=np.array(list(map(judge.history.rounds_kept, lengths))) if judge else lengths,
        sums_in_float32=bool(settings.traits & Trait.FLOAT32_VALUES),
        loss=binned.loss,
        classes=binned.classes,
        predicted_bins=binned.predicted_bins,
    )


def _trees(binned: Binned, settings: BoostingSettings, n_rounds: int, judge: Judge | None) -> Trees:
    setup = binned.setup
    n_rows = len(setup.sample.rows)
    n_scores = len(setup.baseline)
    given = binned.loss, setup.sample, binned.bins, setup.subsampling, settings
    work = BoostingWorkspace.of(binned.bins, setup.sample, n_scores, settings, setup.cell)
    rows = Membership.of(n_rows, settings.max_leaves)
    extras = _extras(binned, settings)
    scores = first_scores(setup.baseline, n_rows + 1)
    at_a_time = 1 + _ROOM // (n_scores * settings.max_leaves)
    parts = []
    n_done = n_with_splits = 0
    while size := min(n_rounds - n_done, at_a_time, judge.rounds_to_make() if judge else at_a_time):
        trees = Trees.with_room(size * n_scores, settings.max_leaves, binned.bins)
        n_with_splits = boost(*given, work, rows, extras, scores, n_done * n_scores, n_with_splits, trees)
        if judge:
            judge.see(trees, bool(settings.traits & Trait.FLOAT32_VALUES))
        parts.append(trees.resized(trees.n_leaves.max()))
        n_done += size
    return Trees.joined(parts)


def _extras(binned: Binned, settings: BoostingSettings) -> Extras | None:
    draws = binned.setup.node_draws
    if binned.loss.kind in (SQUARED, BINARY, MULTICLASS) and not (draws or settings.is_bounded):
        return None
    n_residuals = len(binned.setup.sample.rows) if binned.loss.kind == QUANTILE else 0
    residuals = Residuals.with_room(n_residuals, settings.max_leaves)
    return Extras(bool(draws), draws or FeatureDraws.of(np.ones(0, bool), (0, 0, 0), 0, 0), residuals)
