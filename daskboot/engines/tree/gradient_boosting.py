"""scikit-learn's exact gradient boosting, on the tree engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Fit, Rule, any_value, is_count
from daskboot.engines.numerics.quantiles import Residuals
from daskboot.engines.numerics.scores import answers_from_scores, drawn_classes, prior_scores
from daskboot.engines.tree.engine import GROWTH_RULES, Tree
from daskboot.engines.tree.grove import Grove, Views
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.stages import ABSOLUTE, HUBER, LOG_LOSS, QUANTILE, SQUARED, Stages, boost
from daskboot.engines.tree.state import WALKED_TOGETHER
from daskboot.engines.tree.table import Columns, SortedTable
from daskboot.errors import Unsupported
from daskboot.models.boosting_monitor import Patience, losses_at
from daskboot.models.stopping import set_aside
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_LOSSES = {
    "squared_error": SQUARED,
    "log_loss": LOG_LOSS,
    "absolute_error": ABSOLUTE,
    "quantile": QUANTILE,
    "huber": HUBER,
}
# Slopes that are multiples of this are summed exactly. At other quantiles, rounding adds up to 3% to Variance.
_EXACT_STEP = 1 / 64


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
        running = np.repeat(self.baseline[:, None], len(at), axis=1)
        scores = np.empty((len(self.lengths), len(at), len(self.baseline)))
        n_done = 0
        for model in self.lengths.argsort():
            _add_stages(self.grove, np.arange(n_done, self.lengths[model]), columns, at, running)
            scores[model] = running.T
            n_done = self.lengths[model]
        return scores


def _add_stages(grove: Grove, stages: np.ndarray, columns: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
    for k, sums in enumerate(scores):
        grove.add_to(sums.reshape(1, -1, 1), stages * len(scores) + k, columns, rows)


class GradientBoosting(Tree):
    reason = "All stages of all resamples share one sorting, and are boosted in compiled code."
    rules: ClassVar[dict[str, Rule]] = {
        **GROWTH_RULES,
        **any_value("alpha", "learning_rate", "tol", "validation_fraction", "warm_start"),
        "criterion": ("deprecated", "friedman_mse", "squared_error"),  # It has no effect.
        "init": (None,),
        "loss": tuple(_LOSSES),
        "n_estimators": is_count,
        "n_iter_no_change": lambda value: value is None or is_count(value),
        "subsample": _is_share,
        "verbose": (0,),
    }
    fits_residuals = True

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        if problem.y.ndim != 1:
            raise Unsupported("Boosting takes a single column of targets.")
        self.loss = _LOSSES[self.model.loss]
        if self.loss == QUANTILE and self.model.alpha % _EXACT_STEP:
            raise Unsupported("At this quantile, scikit-learn's rounding splits nodes whose rows all have one slope.")
        if self.loss == HUBER and self.model.n_iter_no_change:
            raise Unsupported("No fast engine stops early by Huber's loss.")
        self.lengths = np.array([model.n_estimators for model in models], np.int64)

    @classmethod
    def n_rounds(cls, model: Any) -> int:
        return model.n_estimators

    def _has_exact_sums(self) -> bool:
        return self.model.loss in ("absolute_error", "quantile") and not (self.weights % 1).any()

    def _grow(self, one: Batch, table: SortedTable) -> Fit | None:
        classes, targets = np.arange(0), self.table.targets[:, 0]
        if self.problem.classes is not None:
            classes, targets = drawn_classes(self.problem, one.counts[0])
        validation = np.arange(0)
        if self.model.n_iter_no_change:
            order = one.drawn(0)
            if (aside := set_aside(self.model, order, self.problem.groups, targets[order], int(one.seeds[0]))) is None:
                return None
            one, validation = one.training_on(order[~aside]), order[aside]
        drawn = np.flatnonzero(one.counts[0])
        if (
            baseline := self._baseline(targets[drawn], one.counts[0, drawn], self.weights[drawn], len(classes))
        ) is None:
            return None
        table = table._replace(targets=np.zeros((len(targets), 1)), n_classes=0)
        work = self._workspace(table)
        stages = Stages(
            learning_rate=float(self.model.learning_rate),
            loss=self.loss,
            quantile=float(getattr(self.model, "alpha", 0)),
            rows=drawn.astype(np.uint32),
            targets=targets[drawn],
            scores=np.repeat(baseline[:, None], len(drawn), axis=1),
            residuals=np.empty((len(baseline), len(drawn))),
            leaves=np.empty(len(drawn), np.uint32),
            masses=np.empty(len(drawn)),
            curvatures=np.empty(len(work.nodes)),
            walking=np.empty(WALKED_TOGETHER, np.uint32),
        )
        by_leaf = None if self.loss in (SQUARED, LOG_LOSS) else Residuals.with_room(len(drawn), len(work.nodes))
        sample = self._sample(one)
        view = Views(*(limits[:1] for limits in self.growths[0]))  # All models prune alike.
        n_stages = int(self.lengths.max())
        grove = Grove.with_room(n_stages * len(baseline), view, work)
        growing = by_leaf, view, None, table, self._settings(view, sample, len(table.kept)), work, grove
        if not len(validation):
            boost(sample, stages, (0, n_stages), *growing)
        else:
            patience = Patience(self.model)
            scores = np.repeat(baseline[:, None], len(validation), axis=1)
            for n_stages in range(1, self.lengths.max() + 1):
                boost(sample, stages, (n_stages - 1, n_stages), *growing)
                _add_stages(grove, np.array([n_stages - 1]), table.values, validation, scores)
                if patience.ends_at(losses_at(self.model, scores.T, targets[validation]), self.weights[validation]):
                    break
        grove = grove._replace(starts=grove.starts[: n_stages * len(baseline) + 1]).trimmed()
        return StagesFit(grove, baseline, self.lengths.clip(max=n_stages), classes, self.allows_missing)

    def _baseline(
        self, targets: np.ndarray, copies: np.ndarray, weights: np.ndarray, n_classes: int
    ) -> np.ndarray | None:
        """None if there is only one class, or one has no weight."""
        mass = copies * weights
        if n_classes:
            is_learnable = n_classes > 1 and np.bincount(targets.astype(np.intp), mass, n_classes).all()
            return prior_scores(targets, mass, n_classes) if is_learnable else None
        if self.loss == SQUARED:
            return np.average(targets, weights=mass, keepdims=True)
        percent = [100 * self.model.alpha if self.loss == QUANTILE else 50]
        if self.problem.weights is None:
            return np.percentile(targets.repeat(copies), percent)
        return np.percentile(targets, percent, weights=mass, method="inverted_cdf")

    def _sample(self, one: Batch) -> TreeSample:
        sample = super()._sample(one)
        if self.model.subsample == 1:
            return sample
        drawn = one.drawn(0)
        return sample._replace(n_draws=max(1, int(self.model.subsample * len(drawn))), drawn=drawn)
