"""Fitting a fresh copy of the user's model on one resample, and reading its predictions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline

from daskboot.data.dataset import take
from daskboot.errors import FitError
from daskboot.models.folds import cross_validates, keeping_copies_together, needs_order
from daskboot.models.inspection import (
    copy_with,
    library,
    parameters,
    parts,
    quiet,
    reading_text_columns,
    single_threaded,
    unset_seeds,
)
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

# liblinear and libsvm draw from one generator per process, so fits in two threads would disturb each other.
_SHARED_GENERATOR = threading.Lock()


@dataclass(frozen=True)
class Fitted:
    """A fitted model, and how to read its answers."""

    model: Any  # None when the resample had a single class
    present: np.ndarray | None = None  # the positions of the classes that it was shown
    labels: np.ndarray | None = None  # the names under which it was shown them

    def predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        X = take(problem.X, rows)
        if self.present is None or self.labels is None:
            return _shaped(self.model.predict(X), len(rows), problem.width)
        if problem.output == "probability":
            probabilities = np.zeros((len(rows), problem.width))
            if self.model is None:
                probabilities[:, self.present] = 1
            else:
                columns = self._positions(getattr(self.model, "classes_", self.labels))
                probabilities[:, columns] = _shaped(self.model.predict_proba(X), len(rows), len(columns))
            return probabilities
        if self.model is None:
            return np.full((len(rows), 1), self.present[0])
        return self._positions(_shaped(self.model.predict(X), len(rows), 1))

    def _positions(self, labels: Any) -> np.ndarray:
        assert self.present is not None
        assert self.labels is not None
        at = np.searchsorted(self.labels, labels).clip(max=len(self.labels) - 1)
        if (unknown := self.labels[at] != labels).any():
            raise ValueError(f"it predicted {np.asarray(labels)[unknown][0]!r}, which is not a class")
        return self.present[at]


class Recipe:
    """How to fit one model afresh, worked out once."""

    def __init__(self, model: Any) -> None:
        self.model = reading_text_columns(quiet(single_threaded(model)))
        self.seeds = unset_seeds(self.model)
        self.cross_validates = cross_validates(self.model)
        self.needs_order = needs_order(self.model)
        inside = parts(self.model).values()
        self.needs_numbered_classes = any(library(part) == "xgboost" for part in inside)
        self.lock = _SHARED_GENERATOR if any(map(_shares_generator, inside)) else nullcontext()

    def arrange(self, batch: Batch) -> Batch:
        """The batch with its drawn rows in the order that this model needs."""
        return batch.in_order() if self.needs_order else batch

    def fit(
        self,
        problem: Problem,
        drawn: np.ndarray,
        seed: int,
        numbers: np.ndarray | None = None,
        settings: dict[str, Any] | None = None,
    ) -> Fitted:
        y, present, labels = problem.y[drawn], None, None
        if problem.classes is not None:
            present = np.flatnonzero(np.bincount(y))
            numbered = self.needs_numbered_classes or not _usable_as_labels(problem.classes)
            labels = np.arange(len(present)) if numbered else problem.classes[present]
            if len(present) == 1:  # Most classifiers refuse this, and there is only one thing to learn.
                return Fitted(None, present, labels)
            y = labels[np.searchsorted(present, y)]
        seeds = {name: (seed + k) % 2**31 for k, name in enumerate(self.seeds)}
        model = self.fresh(seeds | (settings or {}))
        folds = keeping_copies_together(model, drawn, problem.groups, y, seed, numbers)
        weights = {} if problem.weights is None else {weight_keyword(model): problem.weights[drawn]}
        with folds if self.cross_validates else nullcontext(), self.lock:
            model.fit(take(problem.X, drawn), y, **weights)
        return Fitted(model, present, labels)

    def fresh(self, settings: dict[str, Any]) -> Any:
        return copy_with(self.model, settings)


def weight_keyword(model: Any) -> str:
    """The name under which `fit` takes weights. In a Pipeline they go to the last step."""
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{weight_keyword(last)}"
    if isinstance(inner := getattr(model, "estimator", None), Pipeline) and hasattr(model, "refit"):
        return weight_keyword(inner)
    return "sample_weight"


@contextmanager
def blaming(model: Any, replicate: int) -> Iterator[None]:
    """Turn whatever a model raises into a `FitError` that names the replicate."""
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise FitError(f"{type(model).__name__} failed on replicate {replicate}: {cause}") from error


def _shaped(predictions: Any, n_rows: int, width: int) -> np.ndarray:
    predictions = np.asarray(predictions)
    if predictions.shape[:1] != (n_rows,) or predictions.size != n_rows * width:
        raise ValueError(f"it predicted shape {predictions.shape} where ({n_rows}, {width}) was due")
    return predictions.reshape(n_rows, width)


def _usable_as_labels(classes: np.ndarray) -> bool:
    """Whether scikit-learn takes these for classes. It refuses fractions, dates and boxed numbers."""
    if classes.dtype.kind == "f":
        return bool((classes % 1 == 0).all())
    return classes.dtype.kind in "biu" or isinstance(classes[0], str)


def _shares_generator(part: Any) -> bool:
    settings = parameters(part)
    return (
        type(part).__name__ in ("LinearSVC", "LinearSVR")
        or settings.get("solver") == "liblinear"
        or settings.get("probability") is True
    )
