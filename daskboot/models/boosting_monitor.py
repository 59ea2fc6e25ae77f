"""GradientBoosting's rule for stopping early, as a `monitor` that judges by rows of our choice."""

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


def stopping_monitor(booster: Estimator, training: Side, validation: Side, users: Monitor | None) -> Monitor:
    """Stops at the first stage whose loss is not `tol` below any of the last `n_iter_no_change` losses."""
    recent = np.full(booster.n_iter_no_change, np.inf)
    losses = _class_losses(booster, validation) if is_classifier(booster) else _losses(booster, training, validation)

    def monitor(stage: int, booster: Estimator, variables: dict[str, Any]) -> bool:
        if users is not None and users(stage, booster, variables):
            return True
        loss = np.average(next(losses), weights=validation.weights)
        has_improved = loss + booster.tol < recent.max()
        recent[stage % len(recent)] = loss
        return not has_improved

    return monitor


def _class_losses(booster: Estimator, validation: Side) -> Iterator[np.ndarray]:
    """Each validation row's loss, stage by stage while the classifier is fitted, on the scale that `tol` has."""
    codes = np.searchsorted(booster.classes_, validation.y)
    for scores in booster.staged_decision_function(validation.X):
        if len(booster.classes_) > 2:
            yield -special.log_softmax(scores, axis=1)[np.arange(len(codes)), codes]
        else:
            margins = (2 * codes - 1) * scores.ravel()
            yield np.exp(-margins) if booster.loss == "exponential" else -2 * special.log_expit(margins)


def _losses(booster: Estimator, training: Side, validation: Side) -> Iterator[np.ndarray]:
    """As `_class_losses`, for a regressor."""
    thresholds = _huber_thresholds(booster, training)
    for predictions in booster.staged_predict(validation.X):
        misses = validation.y - predictions
        if booster.loss == "huber":
            yield special.huber(next(thresholds), misses)
        elif booster.loss == "quantile":
            yield np.maximum(booster.alpha * misses, (booster.alpha - 1) * misses)
        else:
            yield np.abs(misses) if booster.loss == "absolute_error" else misses**2


def _huber_thresholds(booster: Estimator, training: Side) -> Iterator[float]:
    """A stage's threshold is a quantile of the training rows' misses before that stage."""
    start = 0.0 if booster.init_ == "zero" else booster.init_.predict(training.X)
    for predictions in chain([start], booster.staged_predict(training.X)):
        misses = np.abs(training.y - predictions)
        yield np.quantile(misses, booster.alpha, weights=training.weights, method="inverted_cdf")
