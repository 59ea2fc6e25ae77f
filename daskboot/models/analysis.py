"""The one analysis of a model: all that the rest of daskboot needs to know about it."""

import inspect
from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from daskboot.models.adapters import adapter_for
from daskboot.models.built import specimen
from daskboot.models.classes import descends_from, library
from daskboot.models.estimator import Estimator
from daskboot.models.folds import reads_order
from daskboot.models.identity import PLAIN, is_known
from daskboot.models.inner_splits import inner_split_of, is_within_reach
from daskboot.models.inspection import grids, is_estimator, is_frozen, leaves, parts


@dataclass(frozen=True)
class Analysis:
    parts: tuple[Estimator, ...]  # the model, and its wrappers, steps and estimators at any depth, but for the frozen
    frozen: tuple[Estimator, ...]  # parts that no fit changes
    foreign: tuple[object, ...]  # parts and parameters that run code which no adapter knows
    splits: bool  # whether the model holds out some of its training rows, by a split that daskboot can reach
    needs_order: bool  # whether the model may read meaning into the order of the rows
    needs_column: bool  # whether the model refuses a target of one dimension
    thread_safe: bool  # whether two of its fits in one process leave each other alone
    releases_gil: bool  # whether threads gain by running its fits side by side

    @property
    def notes(self) -> list[str]:
        """What a reader of the model's figures must know."""
        notes = [
            f"{_frozen_name(part)} is frozen, and was not refitted. Its own variance is not in the figures, "
            "and if it was trained on these rows, the error is too low."
            for part in self.frozen
        ]
        notes += [
            f"{type(part).__name__} holds rows out by a split of its own, which can put copies of a row on both "
            "sides. Bootstrap(0.63, replace=False) makes no copies."
            for part in self.parts
            if _splits_out_of_reach(part)
        ]
        return list(dict.fromkeys(notes))

    @property
    def is_lone(self) -> bool:
        """Whether the model is one known estimator with no other inside, so that only the user's features reach it."""
        return len(self.parts) == 1 and not self.foreign

    @property
    def has_unknown_part(self) -> bool:
        return any(not is_known(part) and library(part) != "daskboot" for part in self.parts)

    @property
    def pairwise(self) -> list[Estimator]:
        """The parts that take a square matrix of kernels or distances between rows, in place of features."""
        return [part for part in (*self.parts, *self.frozen) if _is_pairwise(part)]

    @property
    def later_steps(self) -> list[Estimator]:
        """The parts that get what an earlier step of a pipeline makes of the features."""
        steps = [step for part in self.parts if isinstance(part, Pipeline) for _, step in part.steps[1:]]
        return [part for step in steps if is_estimator(step) for part in parts(step)]


def analyse(model: Estimator) -> Analysis:
    """A model that is given as a function is judged by one that the function builds."""
    model = specimen(model)
    everything = parts(model)
    live = [part for part in everything if not is_frozen(part)]
    frozen = [part for part in everything if is_frozen(part)]
    values = [value for part in live for value in leaves(adapter_for(part).parameters(part))]
    thread_safe = all(adapter_for(part).thread_safe(part) for part in live)
    folds = [found for part in live if (found := adapter_for(part).folds(part))]
    splitters = [*(each.cv for each in folds), *(value for value in values if hasattr(value, "get_n_splits"))]
    foreign = (*frozen, *(value for value in (model, *values) if _is_foreign(value)))
    reads_text = any(hasattr(part, "build_analyzer") for part in live)  # which is done in Python
    compiled = any(adapter_for(part).releases_gil(part) for part in live) and not reads_text
    return Analysis(
        parts=tuple(live),
        frozen=tuple(frozen),
        foreign=foreign,
        splits=bool(folds) or any(map(inner_split_of, live)),
        needs_order=any(map(reads_order, splitters)) or any(map(_has_time, live)),
        needs_column=any(map(_needs_column, live)),
        thread_safe=thread_safe,
        releases_gil=thread_safe and compiled and not foreign,
    )


def _splits_out_of_reach(part: Estimator) -> bool:
    if inner_split := inner_split_of(part):
        return not is_within_reach(part, inner_split)
    adapter = adapter_for(part)
    holds_splitter = any(hasattr(value, "get_n_splits") for value in adapter.parameters(part).values())
    return holds_splitter and adapter.folds(part) is None


def _has_time(part: Estimator) -> bool:
    return descends_from(part, "catboost", "CatBoost") and bool(part.get_params().get("has_time"))


def _is_foreign(value: object) -> bool:
    if isinstance(value, (*PLAIN, np.ndarray, np.ufunc, np.random.RandomState)):
        return False
    if isinstance(value, type):
        return not issubclass(value, np.generic | float | int)
    if inspect.isfunction(value):  # One of scikit-learn's draws from the global generator if it could take a seed.
        ours = value.__module__.startswith(("sklearn.", "daskboot."))
        return not ours or "random_state" in inspect.signature(value).parameters
    return not (is_known(value) and is_estimator(value))


def _needs_column(part: Estimator) -> bool:
    if library(part) != "sklearn" or isinstance(part, Pipeline):
        return False
    try:
        return not get_tags(part).target_tags.single_output
    except AttributeError:  # An inner estimator is not built on scikit-learn's classes.
        return descends_from(part, "sklearn", "_MultiOutputEstimator", "_BaseChain")


def _is_pairwise(part: Estimator) -> bool:
    if any(isinstance(value, str) and value == "precomputed" for value in leaves(grids(part))):
        return True
    try:
        return get_tags(part).input_tags.pairwise
    except AttributeError:  # The part is not built on scikit-learn's classes.
        return False


def _frozen_name(part: Estimator) -> str:
    return type(part.estimator if descends_from(part, "sklearn", "FrozenEstimator") else part).__name__
