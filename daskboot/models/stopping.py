"""Early stopping that keeps all copies of a row, or of a group, on one side of its split.

Histogram boosting stops early by default on a large table. Judged on copies of its own training rows it
goes on for too long, which can double its variance.
"""

from collections.abc import Callable
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import compute_sample_weight

from daskboot.data.dataset import take

STOPS_EARLY_ABOVE = 10_000  # rows: scikit-learn's own limit
BOOSTERS = ("HistGradientBoostingRegressor", "HistGradientBoostingClassifier")


def stops_early(model: Any, n_rows: int) -> bool:
    return n_rows > STOPS_EARLY_ABOVE if model.early_stopping == "auto" else bool(model.early_stopping)


def set_aside(model: Any, rows: np.ndarray, groups: np.ndarray | None, y: np.ndarray, seed: int) -> np.ndarray | None:
    """A mask of the training `rows` that judge when to stop, or None if the model's own split does no harm."""
    if model.validation_fraction is None:
        return None
    size = model.validation_fraction
    share = int(size) / len(rows) if isinstance(size, Integral) else size
    strata = pd.factorize(y)[0] if is_classifier(model) else np.zeros(len(rows), int)
    for units in [rows] if groups is None else [groups[rows], rows]:  # A lone group can only be split by rows.
        if (aside := _whole_units(units, strata, share, seed)).any():
            return aside
    return None


def _whole_units(units: np.ndarray, strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A share of the units, spread evenly over the strata. Each stratum keeps a unit to train on."""
    unit, names = pd.factorize(units, sort=True)
    if len(names) == len(units) or not 0 < share < 1:
        return np.zeros(len(units), bool)
    stratum = np.zeros(len(names), int)
    np.maximum.at(stratum, unit, strata)
    order = np.random.default_rng(seed).permutation(len(names))
    order = order[np.argsort(stratum[order], kind="stable")]
    count = ceil(share * len(names))
    chosen = np.zeros(len(names), bool)
    chosen[order[(2 * np.arange(count) + 1) * len(names) // (2 * count)]] = True
    emptied = np.flatnonzero(np.bincount(strata, ~chosen[unit]) == 0)
    chosen[unit[[np.argmax(strata == each) for each in emptied]]] = False
    return chosen[unit]


def stopping_on_unseen_rows(booster: Any, aside_of: Callable[[Any, Any, np.ndarray], np.ndarray | None]) -> type:
    """The booster's class, with a `fit` that validates on the rows which `aside_of(model, X, y)` marks."""

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        y = np.ravel(y)
        if (aside := aside_of(self, X, y)) is None:
            return booster.fit(self, X, y, sample_weight)
        # The booster would decide these two from the training part alone.
        given = vars(self).copy()
        settings: dict[str, Any] = {"early_stopping": True}
        if getattr(self, "class_weight", None) is not None:
            by_class = compute_sample_weight(self.class_weight, np.unique(y, return_inverse=True)[1])
            sample_weight = by_class if sample_weight is None else by_class * sample_weight
            settings["class_weight"] = None
        train, judge = np.flatnonzero(~aside), np.flatnonzero(aside)
        weights = [None if sample_weight is None else np.asarray(sample_weight)[part] for part in (train, judge)]
        validation = {"X_val": take(X, judge), "y_val": y[judge], "sample_weight_val": weights[1]}
        booster.fit(self.set_params(**settings), take(X, train), y[train], weights[0], **validation)
        return self.set_params(**{name: given[name] for name in settings})

    return type(booster.__name__, (booster,), {"fit": fit})
