"""Early stopping that keeps all copies of a row, or of a group, on one side of its split.

Histogram boosting stops early by default on a large table. Judged on copies of its own training rows it
goes on for too long, which can double its variance.
"""

from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import compute_sample_weight

from daskboot.data.dataset import take
from daskboot.data.types import Table
from daskboot.models.classes import library, subclass
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.origins import Origins

STOPS_EARLY_ABOVE = 10_000  # rows: scikit-learn's own limit


def is_booster(part: Estimator) -> bool:
    return library(part) == "sklearn" and type(part).__name__.startswith("HistGradientBoosting")


def stops_early(model: Estimator, n_rows: int) -> bool:
    return n_rows > STOPS_EARLY_ABOVE if model.early_stopping == "auto" else bool(model.early_stopping)


def set_aside(
    model: Estimator, rows: np.ndarray, groups: np.ndarray | None, y: np.ndarray, seed: int
) -> np.ndarray | None:
    """A mask of the training `rows` that judge when to stop, or None if the model's own split does no harm."""
    if model.validation_fraction is None:
        return None
    size = model.validation_fraction
    share = int(size) / len(rows) if isinstance(size, Integral) else size
    strata = pd.factorize(y)[0] if is_classifier(model) else np.zeros(len(rows), int)
    choices = [rows] if groups is None else [groups[rows], rows]  # A lone group can only be split by rows.
    for units in choices:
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
    evenly_spaced = (2 * np.arange(count) + 1) * len(names) // (2 * count)
    chosen[order[evenly_spaced]] = True
    emptied = np.flatnonzero(np.bincount(strata, ~chosen[unit]) == 0)
    for each in emptied:
        chosen[unit[np.argmax(strata == each)]] = False
    return chosen[unit]


def stopping_on_unseen_rows(booster: Any, origins: Origins, seed: int) -> type:
    """The booster's class, with a `fit` that validates on whole rows or groups."""

    def rows_aside(model: Estimator, X: Table, y: np.ndarray) -> np.ndarray | None:
        if not stops_early(model, len(y)):
            return None
        rows = origins.find(y)
        if rows is None:
            return set_aside(model, origins.units(X, None), None, y, seed)
        return set_aside(model, rows, origins.groups, y, seed)

    def fit(self: Any, X: Table, y: Any, sample_weight: Any = None, **validation: Any) -> Any:
        y = np.ravel(y)
        aside = None if validation else rows_aside(self, X, y)
        if aside is None:
            return booster.fit(self, X, y, sample_weight, **validation)
        # The booster would decide these two from the training part alone.
        settings: Settings = {"early_stopping": True}
        if getattr(self, "class_weight", None) is not None:
            by_class = compute_sample_weight(self.class_weight, np.unique(y, return_inverse=True)[1])
            sample_weight = by_class if sample_weight is None else by_class * sample_weight
            settings["class_weight"] = None
        given = {name: getattr(self, name) for name in settings}
        train = np.flatnonzero(~aside)
        judge = np.flatnonzero(aside)
        validation = {"X_val": take(X, judge), "y_val": y[judge]}
        if sample_weight is not None:
            validation["sample_weight_val"] = np.asarray(sample_weight)[judge]
            sample_weight = np.asarray(sample_weight)[train]
        booster.fit(self.set_params(**settings), take(X, train), y[train], sample_weight, **validation)
        return self.set_params(**given)

    return subclass(booster, fit=fit)
