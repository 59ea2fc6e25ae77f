"""From a classifier's scores to its answers. It has one score for two classes, or else one for each drawn class."""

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


def answers_from_scores(scores: np.ndarray, classes: np.ndarray, rows: Problem) -> np.ndarray:
    """What `rows.output` asks for, from scores of shape (models, rows, scores). `classes` are those drawn."""
    if len(classes) == 2:
        second = expit(scores)
        return answers_from_probabilities(np.concatenate([1 - second, second], axis=2), classes, rows)
    return answers_from_probabilities(softmax(scores, axis=2), classes, rows)


def answers_from_probabilities(probabilities: np.ndarray, classes: np.ndarray, rows: Problem) -> np.ndarray:
    """The same from the probabilities of the drawn classes. Any other class gets none."""
    if rows.output == "label":
        return classes[probabilities.argmax(axis=2, keepdims=True)]
    of_all = np.zeros((*probabilities.shape[:2], rows.width))
    of_all[..., classes] = probabilities
    return of_all
