"""scikit-learn's exact gradient boosting, on the tree engine."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Rule, any_value, is_count
from daskboot.engines.numerics.scores import drawn_classes, prior_scores, probabilities_of
from daskboot.engines.tree.engine import GROWTH_RULES, Tree
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.stages import Stages, boost
from daskboot.engines.tree.state import Pruning
from daskboot.engines.tree.table import SortedTable
from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= 1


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

    def _means(self, one: Batch, table: SortedTable) -> np.ndarray | None:
        counts = one.counts[0]
        drawn = np.flatnonzero(counts)
        mass = counts[drawn] * self.weights[drawn]
        if self.problem.classes is None:
            targets = self.table.targets[drawn, 0]
            baseline = np.average(targets, weights=mass, keepdims=True)
        else:
            classes, places = drawn_classes(self.problem, counts)
            targets = places[drawn]
            if len(classes) == 1 or not np.bincount(targets.astype(np.intp), mass).all():
                return None
            baseline = prior_scores(targets, mass, len(classes))
        rows = np.concatenate([drawn, one.rows]).astype(np.uint32)
        table = table._replace(targets=np.zeros((len(counts), 1)), n_classes=0)
        work = self._workspace(table)
        stages = Stages(
            learning_rate=float(self.model.learning_rate),
            lengths=self.lengths,
            n_stages=int(self.lengths.max()),
            is_classifier=self.problem.classes is not None,
            rows=rows,
            targets=targets,
            scores=np.repeat(baseline[:, None], len(rows), axis=1),
            residuals=np.empty((len(baseline), len(drawn))),
            curvatures=np.empty(len(work.nodes)),
        )
        sample = self._sample(one)
        settings = self._settings(self.growths[0], sample, len(table.kept))
        pruning = Pruning(settings.max_depth, settings.max_leaves, float(self.model.ccp_alpha))
        scores = np.empty((len(self.models), len(one.rows), len(baseline)))
        boost(sample, stages, pruning, None, table, settings, work, scores)
        return scores if self.problem.classes is None else probabilities_of(scores, classes, self.table.n_classes)

    def _sample(self, one: Batch) -> TreeSample:
        sample = super()._sample(one)
        if self.model.subsample == 1:
            return sample
        drawn = one.drawn(0)
        return sample._replace(n_draws=max(1, int(self.model.subsample * len(drawn))), drawn=drawn)
