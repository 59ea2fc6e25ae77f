"""scikit-learn's commonest scorers, straight from predictions. Its own spend most of their time checking input.

`y` is (rows, outputs) floats or (rows,) class codes, and `predictions` is (rows, width) as an engine gives them.
A row of weight k counts as k copies. A score that is not defined is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskboot.stats.losses import Output


@dataclass(frozen=True)
class Score:
    """Higher is better."""

    output: Output
    of: Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # of y, predictions and weights
    two_classes: bool = False  # whether it is defined for just two


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ values / weights.sum()


def _r2(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    spread = _mean((y - _mean(y, weights)) ** 2, weights)
    return float(np.mean(1 - _mean((y - predictions) ** 2, weights) / spread)) if np.ptp(y, axis=0).all() else np.nan


def _neg_squared_error(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    return -float(_mean((y - predictions) ** 2, weights).mean())


def _neg_root_squared_error(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    return -float(np.sqrt(_mean((y - predictions) ** 2, weights)).mean())


def _neg_absolute_error(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    return -float(_mean(np.abs(y - predictions), weights).mean())


def _accuracy(y: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    return float(_mean(y == labels[:, 0], weights))


def _neg_log_loss(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    least = np.finfo(float).eps  # scikit-learn's own floor
    return float(_mean(np.log(probabilities[np.arange(len(y)), y].clip(least, 1 - least)), weights))


def _roc_auc(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a row of the second class ranks above one of the first. A tie counts as half."""
    ranks = np.unique(probabilities[:, 1], return_inverse=True)[1]
    second = np.bincount(ranks, weights * (y == 1))
    first = np.bincount(ranks, weights * (y == 0))
    pairs = first.sum() * second.sum()
    return float(second @ (first.cumsum() - first / 2) / pairs) if pairs else np.nan


def _average_precision(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    """The precision at each threshold, from the top down, weighted by the recall that it adds."""
    ranks = np.unique(-probabilities[:, 1], return_inverse=True)[1]
    found = np.bincount(ranks, weights * (y == 1))
    precision = found.cumsum() / np.bincount(ranks, weights).cumsum()
    return float(found[found > 0] @ precision[found > 0] / found.sum())


def _neg_brier_score(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    return -float(_mean((probabilities[:, 1] - y) ** 2, weights))


def _confusion(y: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of two classes, with the axes (observed, predicted)."""
    return np.bincount(2 * y + labels[:, 0].astype(np.intp), weights, 4).reshape(2, 2)


def _precision(y: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    counts = _confusion(y, labels, weights)
    return float(counts[1, 1] / counts[:, 1].sum())


def _recall(y: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    counts = _confusion(y, labels, weights)
    return float(counts[1, 1] / counts[1].sum())


def _f1(y: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    counts = _confusion(y, labels, weights)
    return float(2 * counts[1, 1] / (counts[1].sum() + counts[:, 1].sum()))


def _balanced_accuracy(y: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    counts = _confusion(y, labels, weights)
    return float(np.mean(counts.diagonal() / counts.sum(axis=1)))


SCORES = {
    "r2": Score("value", _r2),
    "neg_mean_squared_error": Score("value", _neg_squared_error),
    "neg_root_mean_squared_error": Score("value", _neg_root_squared_error),
    "neg_mean_absolute_error": Score("value", _neg_absolute_error),
    "accuracy": Score("label", _accuracy),
    "neg_log_loss": Score("probability", _neg_log_loss),
    "roc_auc": Score("probability", _roc_auc, two_classes=True),
    # Unlike scikit-learn's, the scores below take the second of two classes for the positive one, not the label 1.
    # And they are NaN where scikit-learn makes up a number.
    "average_precision": Score("probability", _average_precision, two_classes=True),
    "neg_brier_score": Score("probability", _neg_brier_score, two_classes=True),
    "precision": Score("label", _precision, two_classes=True),
    "recall": Score("label", _recall, two_classes=True),
    "f1": Score("label", _f1, two_classes=True),
    "balanced_accuracy": Score("label", _balanced_accuracy, two_classes=True),
}
