"""Stopping early: the metrics of the validation rows, and the rule that the three libraries share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import huber, log_softmax

from daskboot.engines import tweedie
from daskboot.engines.boosting.state import BINARY, HUBER, MULTICLASS, PSEUDO_HUBER, QUANTILE, TWEEDIE, Loss
from daskboot.stats.scores import SCORES

_TIED_DIGITS = 13  # Two rounds often have the same share of rows or pairs right, whatever the order of the sum.


class Validation(NamedTuple):
    """The distinct rows that tell when to stop."""

    rows: np.ndarray
    targets: np.ndarray
    shares: np.ndarray  # of the weight


# From (rounds, scores, rows) to a number for each round, of which the lowest is the best.
Metric = Callable[[np.ndarray, Validation, Loss], np.ndarray]


def own_loss(scores: np.ndarray, rows: Validation, loss: Loss) -> np.ndarray:
    """On scikit-learn's scale, which its `tol` refers to."""
    score = scores[:, 0]
    miss = score - rows.targets
    if loss.kind == MULTICLASS:
        losses = -log_softmax(scores, axis=1)[:, rows.targets.astype(np.intp), np.arange(len(rows.targets))]
    elif loss.kind == BINARY:
        losses = np.log1p(np.exp(-abs(score))) + score.clip(min=0) - rows.targets * score
    elif loss.kind == TWEEDIE:
        losses = tweedie.losses(loss.shape, score, rows.targets)
    elif loss.kind == QUANTILE:
        losses = np.maximum(miss * loss.slopes[0], miss * loss.slopes[-1])
    elif loss.kind == PSEUDO_HUBER:
        losses = np.hypot(loss.shape, miss)
    else:
        losses = huber(loss.shape, miss) if loss.kind == HUBER else miss**2 / 2
    return losses @ rows.shares


def squared_error(scores: np.ndarray, rows: Validation, loss: Loss) -> np.ndarray:
    return (loss.predictions(scores[:, 0]) - rows.targets) ** 2 @ rows.shares


def absolute_error(scores: np.ndarray, rows: Validation, loss: Loss) -> np.ndarray:
    return abs(loss.predictions(scores[:, 0]) - rows.targets) @ rows.shares


def error_rate(scores: np.ndarray, rows: Validation, loss: Loss) -> np.ndarray:
    labels = scores.argmax(axis=1) if loss.kind == MULTICLASS else scores[:, 0] > 0
    return ((labels != rows.targets) @ rows.shares).round(_TIED_DIGITS)


def negative_auc(scores: np.ndarray, rows: Validation, loss: Loss) -> np.ndarray:
    areas = [SCORES["roc_auc"].of(rows.targets, np.hstack([-each.T, each.T]), rows.shares) for each in scores]
    return -np.round(areas, _TIED_DIGITS)


@dataclass(frozen=True)
class EarlyStopping:
    patience: int  # rounds without a better metric after which to stop
    metric: Metric = own_loss
    tol: float = 0.0
    keeps_best: bool = True  # Otherwise the model keeps all its rounds, and the baseline is the first to beat.


@dataclass
class History:
    """One fit's metric, after 0 rounds, 1 round, and so on."""

    rule: EarlyStopping
    metrics: list[float] = field(default_factory=list)

    @property
    def rounds_left(self) -> int:
        """The fewest that must follow before the fit can stop: after a round that `patience` others fail to beat."""
        rule = self.rule
        for at in range(int(rule.keeps_best), len(self.metrics)):
            rivals = self.metrics[at + 1 : at + 1 + rule.patience]
            if not any(rival < self.metrics[at] - rule.tol for rival in rivals):
                return rule.patience - len(rivals)
        return rule.patience + 1

    def rounds_kept(self, most: int) -> int:
        """By a model that may have so many."""
        if self.rule.keeps_best:
            return 1 + int(np.argmin(self.metrics[1 : most + 1]))
        return min(most, len(self.metrics) - 1)
