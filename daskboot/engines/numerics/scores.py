"""A boosted classifier's scores: one for two classes, and otherwise one for each class that its resample holds."""

import numpy as np
from scipy.special import expit, logit, softmax

from daskboot.problem import Problem

_EPSILON = float(np.finfo(np.float64).eps)


def drawn_classes(problem: Problem, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the classes that are drawn, and each row's class as a float: its place among those."""
    is_drawn = np.bincount(problem.y, counts) > 0
    return np.flatnonzero(is_drawn), (np.cumsum(is_drawn) - 1.0)[problem.y]


def prior_scores(targets: np.ndarray, weights: np.ndarray | None, n_classes: int) -> np.ndarray:
    """The scores that scikit-learn starts from: those of the classes' shares."""
    if n_classes == 2:
        return logit(np.average(targets, weights=weights, keepdims=True).clip(10 * _EPSILON, 1 - 10 * _EPSILON))
    shares = np.array([np.average(targets == k, weights=weights) for k in range(n_classes)])
    shares = shares.clip(_EPSILON, 1 - _EPSILON)
    return np.log(shares / np.exp(np.log(shares).mean()))


def probabilities_of(scores: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """From scores of shape (models, rows, scores). A class that is not among those drawn gets none."""
    probabilities = np.zeros((*scores.shape[:2], n_classes))
    if len(classes) == 2:
        probabilities[..., classes] = np.concatenate([1 - expit(scores), expit(scores)], axis=2)
    else:
        probabilities[..., classes] = softmax(scores, axis=2)
    return probabilities
