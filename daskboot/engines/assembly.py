"""Putting together the engine for a model: a wrapper's engine around the engine of what it wraps."""

from collections.abc import Sequence
from typing import Any

from daskboot.engines.base import Engine
from daskboot.engines.registry import entry_for, imported
from daskboot.models.classes import library
from daskboot.models.inspection import copy_with
from daskboot.problem import Problem

# For each of scikit-learn's wrappers: the parameter that holds its estimator, and its engine in `wrappers`.
WRAPPERS = {
    "Pipeline": ("steps", "pipeline.Piped"),
    "TransformedTargetRegressor": ("regressor", "target.TransformedTarget"),
}


def unwrap(model: Any) -> tuple[str, Any]:
    """The estimator at the heart of a model, and the prefix under which `set_params` reaches it."""
    if not _is_wrapper(model):
        return "", model
    parameter, _ = WRAPPERS[type(model).__name__]
    name, inner = model.steps[-1] if parameter == "steps" else (parameter, getattr(model, parameter))
    if inner is None:  # The wrapper would pick its own.
        return "", model
    prefix, estimator = unwrap(inner)
    return f"{name}__{prefix}", estimator


def build(models: Sequence[Any], problem: Problem, recoded: bool = False) -> Engine:
    """The engine for models that differ only in what it sweeps. Raises `Unsupported` if there is none."""
    if unwrap(models[0])[1] is models[0]:
        return engine_class(models[0])(models, problem, recoded)
    _, location = WRAPPERS[type(models[0]).__name__]
    return imported(f"wrappers.{location}")(models, problem, recoded)


def engine_class(model: Any) -> type[Engine]:
    """That of the estimator at the heart of a model."""
    return entry_for(unwrap(model)[1]).engine()


def shortened(model: Any) -> Any:
    """The model itself if it is quick to fit, or else a copy that stops early."""
    prefix, estimator = unwrap(model)
    settings = engine_class(model).trial_settings(estimator)
    return copy_with(model, {prefix + name: value for name, value in settings.items()}) if settings else model


def _is_wrapper(model: Any) -> bool:
    return type(model).__name__ in WRAPPERS and library(model) == "sklearn"
