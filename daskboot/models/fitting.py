"""Fitting a fresh copy of the user's model on one resample, and reading its predictions."""

import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context

from daskboot.errors import FitError
from daskboot.models.adapters import adapter_for
from daskboot.models.analysis import analyse
from daskboot.models.built import Built, name_of
from daskboot.models.choices import choices_of
from daskboot.models.classes import library
from daskboot.models.confine import editing_warnings
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.generators import GeneratorUse, with_global_seed
from daskboot.models.inner_splits import SPLITTING_ARGUMENTS, keep_copies_together
from daskboot.models.inspection import adapted_class, copy_with, is_frozen, parts, with_subclasses
from daskboot.models.labels import Relabel, fit_despite_repeated_labels
from daskboot.models.offsets import reaching_predictions, with_arguments
from daskboot.models.origins import Origins
from daskboot.models.secrets import hide, secrets_in
from daskboot.models.weights import passing_weights_on, routed
from daskboot.problem import Problem, take
from daskboot.stats.batch import Batch
from daskboot.stats.tally import APPARENT

T = TypeVar("T")
BeforeFit = Callable[[Estimator, Origins | None], None]  # a last change to the fresh copy of a model

SEED_LIMIT = 2**31  # Some libraries hold a seed in a signed 32-bit number.
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_NOT_THREAD_SAFE: dict[int, threading.Lock] = {}  # by process: a forked child would wait for ever for its parent's


@dataclass(frozen=True)
class Fitted:
    """A fitted model, and how to read its answers."""

    model: Estimator | None  # None when the resample had a single class
    present: np.ndarray | None = None  # the positions of the classes that it was shown
    labels: np.ndarray | None = None  # the names under which it was shown them
    seed: int = 0
    generator_use: GeneratorUse | None = None  # None if it is known not to draw from the global generators
    is_lone: bool = False  # as in `Analysis`
    searches: bool = False  # whether it may have picked values for itself

    def predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        """(rows, problem.width) values, probabilities, or the positions of labels in `problem.classes`."""
        with config_context(assume_finite=(self.is_lone and _all_finite(problem)) or None):
            return _seeded(lambda: self._predict(problem, rows), self.seed + 1, self.generator_use)

    @property
    def chosen(self) -> Settings:
        """What any searches inside the model chose."""
        return choices_of(self.model) if self.searches and self.model is not None else {}

    def model_for(self, problem: Problem, rows: np.ndarray) -> Estimator:
        """The model, ready to predict these rows from their features: it knows their offsets, if there are any."""
        assert self.model is not None
        per_row = problem.params.per_row
        if not (names := reaching_predictions(self.model, per_row)):
            return self.model
        return with_arguments(self.model, {name: take(per_row[name], rows) for name in names})

    def _predict(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        if problem.output == "probability":
            return self._probabilities(problem, rows)
        if self.model is None:
            return np.full((len(rows), 1), self.present)
        predictions = self.model_for(problem, rows).predict(take(problem.X, rows))
        predictions = _shaped(predictions, len(rows), problem.width)
        return predictions if self.labels is None else self._positions(predictions)

    def _probabilities(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(rows), problem.width))
        if self.model is None:
            probabilities[:, self.present] = 1
        else:
            columns = self._positions(np.asarray(getattr(self.model, "classes_", self.labels)))
            found = self.model_for(problem, rows).predict_proba(take(problem.X, rows))
            probabilities[:, columns] = _shaped(found, len(rows), len(columns))
        return probabilities

    def _positions(self, labels: np.ndarray) -> np.ndarray:
        assert self.present is not None
        assert self.labels is not None
        at = np.searchsorted(self.labels, labels).clip(max=len(self.labels) - 1)
        if (unknown := self.labels[at] != labels).any():
            raise ValueError(f"it predicted {labels[unknown][0]!r}, which is not a class")
        return self.present[at]


class Recipe:
    """How to fit one model afresh, worked out once."""

    def __init__(self, model: Estimator) -> None:
        self.analysis = analyse(model)
        self.model = model if isinstance(model, Built) else _prepared(copy_with(model, {}))
        self.may_draw = bool(self.analysis.foreign) or isinstance(model, Built)  # from the global generators
        self._generator_use = GeneratorUse() if self.may_draw else None
        self._vetted = False  # whether a fit has shown the parameters to be valid

    def arrange(self, batch: Batch) -> Batch:
        """The batch with its drawn rows in the order that this model needs."""
        return batch.in_order() if self.analysis.needs_order else batch

    def fit(
        self,
        problem: Problem,
        drawn: np.ndarray,
        seed: int,
        settings: Settings | None = None,
        even_one_class: bool = False,
        before_fit: BeforeFit | None = None,
    ) -> Fitted:
        """Fit on the rows `drawn`."""
        y = problem.y[drawn]
        present = labels = None
        if problem.classes is not None:
            present = np.flatnonzero(np.bincount(y))
            labels = problem.classes[present] if _usable_as_labels(problem.classes) else np.arange(len(present))
            if len(present) == 1 and not even_one_class:  # Most classifiers refuse it, and there is nothing to learn.
                return Fitted(None, present, labels)
            y = labels[np.searchsorted(present, y)]
        keeps_column = problem.target_form.is_column and self.analysis.has_unknown_part
        if y.ndim == 1 and (self.analysis.needs_column or keeps_column):
            y = y[:, None]

        def fit_afresh(relabel: Relabel) -> Estimator:
            model = self._fresh(seed, settings or {})
            return self._fit(model, problem, drawn, y.copy(), seed, relabel, before_fit)

        def fit_seeded(relabel: Relabel) -> Estimator:
            return _seeded(partial(fit_afresh, relabel), seed, self._generator_use)

        return Fitted(
            model=fit_despite_repeated_labels(fit_seeded, problem.X, drawn),
            present=present,
            labels=labels,
            seed=seed,
            generator_use=self._generator_use,
            is_lone=self.analysis.is_lone,
            searches=self.analysis.splits,
        )

    def _fresh(self, seed: int, settings: Settings) -> Estimator:
        """An unfitted model. The k-th part that lacks a seed gets this one plus k: a final estimator gets it as is."""
        if self._generator_use is None:  # For known classes this equals `clone`, which takes a fifth of a small fit.
            model, unseeded = self._copy()
        else:
            model = _prepared(self.model.build()) if isinstance(self.model, Built) else copy_with(self.model, {})
            unseeded = _unseeded(model)
        _assign(model, settings)
        for k, (part, name) in enumerate(unseeded):
            _assign(part, {name: (seed + k) % SEED_LIMIT})
        return model

    def _copy(self) -> tuple[Estimator, list[tuple[Estimator, str]]]:
        """A copy of the prepared model, with its unseeded parts."""
        if self._pickled is None:
            return deepcopy(self._template)
        return pickle.loads(self._pickled)  # several times quicker

    @cached_property
    def _template(self) -> tuple[Estimator, list[tuple[Estimator, str]]]:
        return self.model, _unseeded(self.model)

    @cached_property
    def _pickled(self) -> bytes | None:
        try:
            return pickle.dumps(self._template)
        except (pickle.PicklingError, AttributeError):  # An adapter has given some part a class of its own making.
            return None

    def _fit(
        self,
        model: Estimator,
        problem: Problem,
        drawn: np.ndarray,
        y: np.ndarray,
        seed: int,
        relabel: Relabel,
        before_fit: BeforeFit | None,
    ) -> Estimator:
        X = relabel(take(problem.X, drawn))
        target = relabel(problem.as_given(y, drawn)) if self.analysis.foreign else y  # Known classes want no labels.
        given = {}
        if problem.params:
            constant = deepcopy(dict(problem.params.constant))  # A callback may keep state, so each fit gets its own.
            given = constant | {name: relabel(take(values, drawn)) for name, values in problem.params.per_row.items()}
        arguments = {routed(model, name): value for name, value in given.items()}
        if problem.weights is not None:
            model = passing_weights_on(model)
            arguments[routed(model, "sample_weight")] = problem.weights[drawn]
        may_split = self.analysis.splits or any(name.endswith(SPLITTING_ARGUMENTS) for name in given)
        origins = Origins(X, y, drawn, problem.groups, problem.groups_are_copies) if may_split else None
        if origins is not None:
            model = keep_copies_together(model, origins, seed, problem.numbers, given)
        if before_fit is not None:
            before_fit(model, origins)
        lock = (
            nullcontext() if self.analysis.thread_safe else _NOT_THREAD_SAFE.setdefault(os.getpid(), threading.Lock())
        )
        finite = self.analysis.is_lone and _all_finite(problem)
        with lock, config_context(skip_parameter_validation=self._vetted or None, assume_finite=finite or None):
            model.fit(X, target, **arguments)
        self._vetted = self._generator_use is None and origins is None  # A search may try other values next time.
        if origins is not None:
            origins.forget()
        return model


@contextmanager
def blaming(model: Estimator, replicate: int) -> Iterator[None]:
    """Turn whatever a model raises into a `FitError` that names any replicate. No message keeps a secret."""

    def without_secrets(text: str) -> str:
        return hide(text, secrets_in(model))

    try:
        with editing_warnings(without_secrets):
            yield
    except Exception as error:
        cause = without_secrets(f"{type(error).__name__}: {error}")
        # A traceback shows the messages of the whole chain of causes.
        shown = RuntimeError(cause) if secrets_in(model) or secrets_in(str(error)) else error
        where = "all rows" if replicate == APPARENT else f"replicate {replicate}"
        raise FitError(f"{name_of(model)} failed on {where}: {cause}") from shown


def _all_finite(problem: Problem) -> bool:
    """Whether no fit need check the features again: they are finite, even in the float32 that some models use."""
    if "all finite" not in problem.derived:
        X = problem.X
        columns = [column for _, column in X.items()] if isinstance(X, pd.DataFrame) else [X]
        problem.derived["all finite"] = not problem.params and all(map(_within_float32, columns))
    return problem.derived["all finite"]


def _within_float32(values: Any) -> bool:
    if sparse.issparse(values) or not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"):
        return False
    values = np.asarray(values)
    return values.size > 0 and float(values.min()) > -_FLOAT32_MAX and float(values.max()) < _FLOAT32_MAX


def _own_parts(model: Estimator) -> list[Estimator]:
    return [part for part in parts(model) if not is_frozen(part)]


def _prepared(model: Estimator) -> Estimator:
    for part in _own_parts(model):
        adapter_for(part).prepare(part)
    return with_subclasses(model, adapted_class)


def _unseeded(model: Estimator) -> list[tuple[Estimator, str]]:
    """The parts that the user has given no seed, each with the parameter that takes one."""
    return [(part, name) for part in _own_parts(model) if (name := adapter_for(part).unset_seed(part))]


def _assign(part: Estimator, settings: Settings) -> None:
    """`set_params`, for parameters of the part itself. On scikit-learn's own classes that is mere assignment."""
    if library(part) == "sklearn":
        vars(part).update(settings)
    elif settings:
        part.set_params(**settings)


def _seeded(call: Callable[[], T], seed: int, generator_use: GeneratorUse | None) -> T:
    return call() if generator_use is None else with_global_seed(call, seed, generator_use)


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
