"""GradientBoosting's rule for stopping early, as a `monitor` that judges by rows of our choice."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.base import is_classifier

from daskboot.data.types import Table
from daskboot.models.estimator import Estimator

Monitor = Callable[[int, Estimator, dict[str, Any]], bool]  # given a stage's number, the booster and its variables


class Side(NamedTuple):
    """The rows on one side of the split."""

    X: Table
    y: np.ndarray
    weights: np.ndarray


class Patience:
    """Ends at the first stage whose loss is not `tol` below any of the last `n_iter_no_change` losses."""

    def __init__(self, booster: Estimator) -> None:
        self.tol = booster.tol
        self.recent = deque([np.inf], maxlen=booster.n_iter_no_change)

    def ends_at(self, losses: np.ndarray, weights: np.ndarray) -> bool:
        loss = losses @ weights / weights.sum()
        has_improved = loss + self.tol < max(self.recent)
        self.recent.append(loss)
        return not has_improved


def stopping_monitor(booster: Estimator, training: Side, validation: Side, users: Monitor | None) -> Monitor:
    patience = Patience(booster)
    losses = _staged_losses(booster, training, validation)

    def monitor(stage: int, booster: Estimator, variables: dict[str, Any]) -> bool:
        if users is not None and users(stage, booster, variables):
            return True
        return patience.ends_at(next(losses), validation.weights)

    return monitor


def _staged_losses(booster: Estimator, training: Side, validation: Side) -> Iterator[np.ndarray]:
    """Each validation row's loss, stage by stage while the booster is fitted."""
    if is_classifier(booster):
        codes = np.searchsorted(booster.classes_, validation.y)
        for scores in booster.staged_decision_function(validation.X):
            yield losses_at(booster, scores.reshape(len(codes), -1), codes)
    else:
        thresholds = _huber_thresholds(booster, training)
        for predictions in booster.staged_predict(validation.X):
            if booster.loss == "huber":
                yield special.huber(next(thresholds), validation.y - predictions)
            else:
                yield losses_at(booster, predictions[:, None], validation.y)


def losses_at(booster: Estimator, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From (rows, scores), on the scale that `tol` has. A class is given as its position."""
    if scores.shape[1] > 1:
        return -special.log_softmax(scores, axis=1)[np.arange(len(targets)), targets.astype(np.intp)]
    if booster.loss in ("log_loss", "exponential"):
        margins = (2 * targets - 1) * scores[:, 0]
        return np.exp(-margins) if booster.loss == "exponential" else -2 * special.log_expit(margins)
    misses = targets - scores[:, 0]
    if booster.loss == "quantile":
        return np.maximum(booster.alpha * misses, (booster.alpha - 1) * misses)
    return np.abs(misses) if booster.loss == "absolute_error" else misses**2


def _huber_thresholds(booster: Estimator, training: Side) -> Iterator[float]:
    """A stage's threshold is a quantile of the training rows' misses before that stage."""
    start = 0.0 if booster.init_ == "zero" else booster.init_.predict(training.X)
    for predictions in chain([start], booster.staged_predict(training.X)):
        misses = np.abs(training.y - predictions)
        yield np.quantile(misses, booster.alpha, weights=training.weights, method="inverted_cdf")
