"""scikit-learn's exact gradient boosting, on the tree engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Fit, Rule, any_value, is_count
from daskboot.engines.numerics.scores import answers_from_scores, drawn_classes, prior_scores
from daskboot.engines.tree.engine import GROWTH_RULES, Tree
from daskboot.engines.tree.grove import Grove, Views
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.stages import Stages, boost
from daskboot.engines.tree.state import WALKED_TOGETHER
from daskboot.engines.tree.table import Columns, SortedTable
from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= 1


@dataclass(frozen=True)
class StagesFit(Fit):
    grove: Grove  # a tree for each stage and score
    baseline: np.ndarray  # the first value of each score
    lengths: np.ndarray  # each model's number of stages
    classes: np.ndarray  # the positions of those that were drawn; empty for regression
    allows_missing: bool

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        scores = self.decision_function(rows, at)
        return answers_from_scores(scores, self.classes, rows) if len(self.classes) else scores

    def decision_function(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        columns = Columns.of(rows, self.allows_missing).values
        n_scores = len(self.baseline)
        scores = np.empty((len(self.lengths), len(at), n_scores))
        for k, first_value in enumerate(self.baseline):
            sums = np.full((1, len(at), 1), first_value)
            n_done = 0
            for model in self.lengths.argsort():
                stages = np.arange(n_done, self.lengths[model])
                self.grove.add_to(sums, stages * n_scores + k, columns, at)
                scores[model, :, k] = sums[0, :, 0]
                n_done = self.lengths[model]
        return scores


class GradientBoosting(Tree):
    reason = "All stages of all resamples share one sorting, and are boosted in compiled code."
    sweeps = ("n_estimators",)
    rules: ClassVar[dict[str, Rule]] = {
        **GROWTH_RULES,
        **any_value("alpha", "learning_rate", "tol", "validation_fraction", "warm_start"),
        "criterion": ("deprecated", "friedman_mse", "squared_error"),  # It has no effect.
        "init": (None,),
        "loss": ("squared_error", "log_loss"),
        "n_estimators": is_count,
        "n_iter_no_change": (None,),
        "subsample": _is_share,
        "verbose": (0,),
    }
    fits_residuals = True

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        if problem.y.ndim != 1:
            raise Unsupported("Boosting takes a single column of targets.")
        self.lengths = np.array([model.n_estimators for model in models], np.int64)

    @classmethod
    def n_rounds(cls, model: Any) -> int:
        return model.n_estimators

    def _grow(self, one: Batch, table: SortedTable) -> Fit | None:
        counts = one.counts[0]
        drawn = np.flatnonzero(counts)
        mass = counts[drawn] * self.weights[drawn]
        if self.problem.classes is None:
            classes = np.arange(0)
            targets = self.table.targets[drawn, 0]
            baseline = np.average(targets, weights=mass, keepdims=True)
        else:
            classes, places = drawn_classes(self.problem, counts)
            targets = places[drawn]
            if len(classes) == 1 or not np.bincount(targets.astype(np.intp), mass).all():
                return None
            baseline = prior_scores(targets, mass, len(classes))
        table = table._replace(targets=np.zeros((len(counts), 1)), n_classes=0)
        work = self._workspace(table)
        stages = Stages(
            learning_rate=float(self.model.learning_rate),
            n_stages=int(self.lengths.max()),
            is_classifier=len(classes) > 0,
            rows=drawn.astype(np.uint32),
            targets=targets,
            scores=np.repeat(baseline[:, None], len(drawn), axis=1),
            residuals=np.empty((len(baseline), len(drawn))),
            leaves=np.empty(len(drawn), np.uint32),
            curvatures=np.empty(len(work.nodes)),
            walking=np.empty(WALKED_TOGETHER, np.uint32),
        )
        sample = self._sample(one)
        view = Views(*(limits[:1] for limits in self.growths[0]))  # All models prune alike.
        grove = Grove.with_room(stages.n_stages * len(baseline), view, work)
        boost(sample, stages, view, None, table, self._settings(view, sample, len(table.kept)), work, grove)
        return StagesFit(grove.trimmed(), baseline, self.lengths, classes, self.allows_missing)

    def _sample(self, one: Batch) -> TreeSample:
        sample = super()._sample(one)
        if self.model.subsample == 1:
            return sample
        drawn = one.drawn(0)
        return sample._replace(n_draws=max(1, int(self.model.subsample * len(drawn))), drawn=drawn)
