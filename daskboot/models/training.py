"""Noticing an object that was trained before it was given, and whose copies would keep what it learnt."""

from copy import deepcopy
from typing import Any

import numpy as np

from daskboot.data.types import Table
from daskboot.models.analysis import Analysis
from daskboot.models.confine import capture_warnings
from daskboot.models.estimator import Estimator
from daskboot.models.generators import with_global_seed
from daskboot.models.inspection import is_estimator

SKILL = 0.9  # Below this share of the best constant's loss, a model has learnt something of these rows.


def keepers(analysis: Analysis) -> list[Any]:
    """The objects in a model that are copied whole, with state that could have been learnt."""
    frozen = set(map(id, analysis.frozen))
    return [value for value in analysis.foreign if id(value) not in frozen and _keeps_state(value)]


def already_predicts(model: Estimator, X: Table, y: np.ndarray, classification: bool) -> bool:
    """Whether the model beats the best constant on these rows without being fitted."""
    try:
        with capture_warnings():
            predicted = np.asarray(with_global_seed(lambda: deepcopy(model).predict(X), 0))
        if not classification:
            return bool(np.mean((predicted.reshape(y.shape) - y) ** 2) < SKILL * np.mean(y.var(axis=0)))
        labels, sizes = np.unique(y, return_counts=True)
        return bool(np.mean(_as_labels(predicted, labels) != y) < SKILL * (1 - sizes.max() / len(y)))
    except Exception:  # An unfitted model may raise anything.
        return False


def _as_labels(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A network may predict probabilities."""
    if predicted.ndim == 2 and predicted.shape[1] == len(labels):
        return labels[predicted.argmax(axis=1)]
    return predicted.ravel()


def _keeps_state(value: object) -> bool:
    """`clone` rebuilds what has parameters. A fixed rule, with only names and whole numbers, has learnt nothing."""
    if isinstance(value, type) or hasattr(value, "get_n_splits"):
        return False
    if hasattr(value, "get_params") and is_estimator(value):
        return hasattr(value, "__sklearn_clone__") and "__sklearn_clone__" in vars(type(value))
    if not hasattr(value, "__dict__"):
        return is_estimator(value)
    return any(not isinstance(item, str | int | None) for item in vars(value).values())
