"""LogisticRegression under its default solver: its parameters, and what each resample minimises."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskboot.engines.base import Rule, any_value, require
from daskboot.engines.logistic.descending import Descending, seen_by
from daskboot.engines.logistic.fit import Objectives, class_sums
from daskboot.engines.numerics.basis import Coding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem

RULES: dict[str, Rule] = {
    "solver": ("lbfgs", "auto"),
    "penalty": ("deprecated", "l2", None),
    "l1_ratio": (0, None),
    "dual": (False, "deprecated"),
    "verbose": (0,),
    **any_value("C", "alpha", "tol", "max_iter", "fit_intercept", "class_weight"),
    **any_value("intercept_scaling", "random_state", "warm_start", "n_jobs"),  # without effect
}
_HOPELESS = -1e200  # the score of a class that a resample lacks


class Logistic(Descending):
    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        for model in models:
            require(model, RULES)
        if problem.classes is None or len(problem.classes) < 2:
            raise Unsupported("The target does not have two or more classes.")
        self.classes = problem.classes.tolist()
        self.fitted = [1] if len(self.classes) == 2 else [*range(1, len(self.classes)), 0]  # classes with weights
        super().__init__(models, problem, recoded)

    def objectives(self, model: Estimator, counts: np.ndarray, coding: Coding) -> Objectives:
        drawn = np.zeros((len(counts), len(self.classes)))
        masses = np.zeros_like(drawn)
        class_sums(self.rows, counts, drawn, masses)
        present = drawn > 0
        class_weights = class_weights_of(model.class_weight, self.classes, present, masses)
        totals = (masses * class_weights if class_weights.size else masses).sum(axis=1)
        # A resample with just two classes fits only the second.
        free = present & ((present.sum(axis=1, keepdims=True) > 2) | (present.cumsum(axis=1) > 1))
        free = free.take(self.fitted, axis=1)
        floors = np.where(present, 0.0, _HOPELESS)
        penalties = np.full(len(counts), 1 / inverse_penalty(model))
        starts = np.zeros(len(counts))
        return Objectives(
            class_weights, totals, penalties, starts, free, floors, seen_by(coding), coding, bool(model.fit_intercept)
        )


def inverse_penalty(model: Estimator) -> float:
    """C, which scikit-learn 1.10 replaces by alpha = 1 / C."""
    if getattr(model, "penalty", "l2") is None:
        return np.inf
    if model.C == "deprecated":
        return 1 / float(model.alpha) if model.alpha else np.inf
    return float(model.C)


def class_weights_of(setting: Any, classes: list[Any], present: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """(R, classes). NaN fails a descent, which leaves scikit-learn to say what is wrong with the resample."""
    if setting is None:
        return np.empty((len(present), 0))
    if setting == "balanced":
        even = masses.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
        return np.where(present, even / np.where(masses > 0, masses, np.nan), 0)
    named = (present & [label in setting for label in classes]).sum(axis=1, keepdims=True)
    understood = (named == len(setting)) | (named == present.sum(axis=1, keepdims=True))
    return np.where(understood, [float(setting.get(label, 1)) for label in classes], np.nan)
