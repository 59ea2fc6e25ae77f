"""Histogram gradient boosting: features sorted once, and each resample boosted in compiled code."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from scipy.special import expit, softmax

from daskboot.engines.base import Engine, Predictions, Recoding, Rule, anything, at_most, require
from daskboot.engines.boosting.bins import Bins, Levels
from daskboot.engines.boosting.rounds import boost
from daskboot.engines.boosting.sample import Roles
from daskboot.engines.boosting.state import (
    BINARY,
    CURVED_CELL,
    FLAT_CELL,
    MAX_LEAVES,
    MULTICLASS,
    POISSON,
    SQUARED,
    Room,
    Rules,
    aligned,
)
from daskboot.errors import Unsupported
from daskboot.models.fitting import blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

TRIAL_ROUNDS = 3  # Each round depends on those before it, so a few show whether all follow the model.
LARGEST_CUT = 1e300  # scikit-learn clips its thresholds to this

TREE_PARAMETERS = ("learning_rate", "max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "l2_regularization")
RULES: dict[str, Rule] = {
    **dict.fromkeys(TREE_PARAMETERS, anything),
    **dict.fromkeys(("max_bins", "early_stopping", "validation_fraction", "n_iter_no_change", "tol"), anything),
    **dict.fromkeys(("quantile", "warm_start", "class_weight"), anything),
    **dict.fromkeys(("monotonic_cst", "interaction_cst"), (None,)),
    "loss": ("squared_error", "poisson", "log_loss"),
    "scoring": ("loss",),
    "max_features": (1.0,),
    "categorical_features": (None, "from_dtype"),
    "verbose": (0,),
    "random_state": lambda seed: seed is None or isinstance(seed, Integral),
}


class Boosting(Engine):
    reason = "Each feature is sorted once, and each resample is binned from its counts and boosted in compiled code."
    fast_alone = True
    sweeps = ("max_iter",)

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, RULES)
        if isinstance(by_class := getattr(models[0], "class_weight", None), dict) and min([0, *by_class.values()]) < 0:
            raise Unsupported("A class has a negative weight.")
        if problem.y.ndim != 1:
            raise Unsupported("Boosting takes a single column of targets.")
        if (np.abs(problem.matrix) >= LARGEST_CUT).any():
            raise Unsupported("The features have infinite or huge values.")
        self.model, self.rules = models[0], _rules(models[0])
        self.levels = Levels.of(problem.matrix)

    @classmethod
    def trial_settings(cls, model: Any) -> dict[str, Any]:
        return at_most(model, "max_iter", TRIAL_ROUNDS)

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        predictions = self.blank(batch)
        for r in np.flatnonzero(batch.n_scored).tolist():
            if (answers := self._answers(batch.only(r))) is None:
                predictions.declined[r] = True
            else:
                predictions.values[:, batch.span(r)] = answers
        return predictions

    def _answers(self, one: Batch) -> np.ndarray | None:
        """One replicate's predictions, or None if only the real model can judge it."""
        drawn, y = one.drawn(0), self.problem.y
        loss, present = POISSON if self.model.loss == "poisson" else SQUARED, np.arange(0)
        if self.problem.classes is not None:
            seen = np.bincount(y[drawn], minlength=len(self.problem.classes)) > 0
            y, present = (np.cumsum(seen) - 1)[y], np.flatnonzero(seen)
            loss = BINARY if len(present) == 2 else MULTICLASS
        if len(present) == 1 or (loss == POISSON and not (y[drawn].min() >= 0 and y[drawn].any())):
            return None
        with blaming(self.model, one.replicates[0]):
            roles = Roles.of(self.model, drawn, y.astype(np.float64), self.problem, int(one.seeds[0]))
        stages = None if roles.is_weightless() else self._scores(roles, loss, len(present), one.rows)
        return None if stages is None else np.stack([self._read(scores, loss, present) for scores in stages])

    def _scores(self, roles: Roles, loss: int, n_classes: int, asked: np.ndarray) -> list[np.ndarray] | None:
        """Each model's raw scores for the asked rows. A shorter model is a stage of the longest."""
        sample, baseline = roles.sample(asked), roles.baseline(loss, n_classes)
        bins = Bins.of(self.levels, roles.census(), self.model.max_bins, sample.rows, len(sample.copies))
        if bins is None:
            return None
        cell = FLAT_CELL if loss == SQUARED and roles.weights is None else CURVED_CELL
        room, terms = Room.of(bins, self.rules, cell), aligned(len(baseline), len(sample.copies), cell)
        scores = np.repeat(baseline[:, None], len(sample.rows), axis=1)
        lengths = [model.max_iter for model in self.models]
        losses, done, stages = np.empty(max(lengths) + 1), 0, {}
        for length in sorted(lengths):
            done = boost(bins, sample, self.rules, room, loss, terms, scores, losses[: length + 1], done)
            stages[length] = scores[:, -len(asked) :].T.copy()
        return [stages[length] for length in lengths]

    def _read(self, scores: np.ndarray, loss: int, present: np.ndarray) -> np.ndarray:
        """The values, labels or probabilities that raw scores stand for."""
        if self.problem.output == "value":
            return np.exp(scores) if loss == POISSON else scores
        binary = loss == BINARY
        if self.problem.output == "label":
            return present[(scores > 0).astype(int) if binary else scores.argmax(axis=1, keepdims=True)]
        chances = np.zeros((len(scores), self.problem.width))
        chances[:, present] = np.hstack([1 - expit(scores), expit(scores)]) if binary else softmax(scores, axis=1)
        return chances


def _rules(model: Any) -> Rules:
    depth = model.max_depth or MAX_LEAVES
    leaves = min(model.max_leaf_nodes or np.inf, 2 ** min(int(depth), MAX_LEAVES))
    if leaves > MAX_LEAVES:
        raise Unsupported(f"The boosting engine grows at most {MAX_LEAVES} leaves on a tree.")
    return Rules(
        learning_rate=float(model.learning_rate),
        max_leaves=int(leaves),
        max_depth=int(depth),
        min_leaf=float(model.min_samples_leaf),
        l2=float(model.l2_regularization),
        patience=int(model.n_iter_no_change),
        tol=float(model.tol),
        gaps_first=tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10),
    )
