"""Putting together the engine for a model: a wrapper's engine around the engine of what it wraps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sklearn.base import is_classifier

from daskboot.engines.base import Engine
from daskboot.engines.registry import entry_for, imported
from daskboot.errors import Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator
from daskboot.models.identity import same
from daskboot.models.inspection import copy_with, parameters, variant
from daskboot.problem import Problem


@dataclass(frozen=True)
class Wrapper:
    parameter: str  # that holds its estimator
    location: str  # of its engine, as "module.Class" in `wrappers`
    wraps_a_tree: bool = False  # whether None stands for a decision tree there


WRAPPERS = {
    "Pipeline": Wrapper("steps", "pipeline.PipelineEngine"),
    "TransformedTargetRegressor": Wrapper("regressor", "target.TargetEngine"),
    "BaggingRegressor": Wrapper("estimator", "bagging.BaggingEngine", wraps_a_tree=True),
    "BaggingClassifier": Wrapper("estimator", "bagging.BaggingEngine", wraps_a_tree=True),
    "GridSearchCV": Wrapper("estimator", "search.SearchEngine"),
    "RandomizedSearchCV": Wrapper("estimator", "search.SearchEngine"),
}


def build(models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> Engine:
    """The engine for models that differ only in what it sweeps. Raises `Unsupported` if there is none."""
    return _own_engine(models[0])(models, problem, recoded)


def wrapped(model: Estimator) -> Estimator | None:
    """The estimator directly inside a wrapper that the engines know. None for any other model."""
    if (wrapper := _wrapper_of(model)) is None:
        return None
    _, inner = _slot(model, wrapper)
    if inner is None and wrapper.wraps_a_tree:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        return DecisionTreeClassifier() if is_classifier(model) else DecisionTreeRegressor()
    return inner


def innermost(model: Estimator) -> Estimator:
    """The estimator at the heart of a model."""
    return model if (inner := wrapped(model)) is None else innermost(inner)


def engine_class(model: Estimator) -> type[Engine]:
    """That of the estimator at the heart of a model."""
    return entry_for(innermost(model)).engine()


def trial_models(models: Sequence[Estimator]) -> list[Estimator]:
    """The models whose trial stands for a whole pass. Of a booster's stages, that is the longest."""
    n_rounds = [engine_class(model).n_rounds(innermost(model)) for model in models]
    tried = [models[n_rounds.index(max(n_rounds))]] if any(n_rounds) else models
    return [_with_trial_settings(model) for model in tried]


def _with_trial_settings(model: Estimator) -> Estimator:
    settings: dict[str, object] = {}
    for prefix, layer in _layers(model):
        settings |= {prefix + name: value for name, value in _own_engine(layer).trial_settings(layer).items()}
    return copy_with(model, settings) if settings else model


def unseeded(model: Estimator) -> Estimator:
    """The model itself if no part of it has a seed, or else a copy without those."""
    seeds = [name for name, value in parameters(model).items() if name.endswith("random_state") and value is not None]
    return copy_with(model, dict.fromkeys(seeds)) if seeds else model


def sharing_passes(models: Sequence[Estimator]) -> list[list[int]]:
    """The positions of models that differ in nothing but parameters which their engine sweeps."""
    groups: list[list[int]] = []
    blanked = [_without_swept(model) for model in models]
    for at, model in enumerate(blanked):
        alike = (group for group in groups if model is not None and same(blanked[group[0]], model))
        if (group := next(alike, None)) is None:
            groups.append([at])
        else:
            group.append(at)
    return groups


def _without_swept(model: Estimator) -> Estimator | None:
    """The model with None for each parameter that its engine sweeps. None if there is no such parameter."""
    prefix, layer = _layers(model)[-1]
    with suppress(Unsupported):
        if blanks := {prefix + name: None for name in _own_engine(layer).sweeps if name in vars(layer)}:
            return variant(model, blanks)
    return None


def _layers(model: Estimator, prefix: str = "") -> list[tuple[str, Estimator]]:
    """The model and the estimators that it wraps, each with the prefix under which `set_params` reaches it."""
    if (wrapper := _wrapper_of(model)) is None:
        return [(prefix, model)]
    name, inner = _slot(model, wrapper)
    return [(prefix, model), *(() if inner is None else _layers(inner, f"{prefix}{name}__"))]


def _own_engine(model: Estimator) -> type[Engine]:
    if wrapped(model) is None:
        return entry_for(model).engine()
    return imported(f"wrappers.{WRAPPERS[type(model).__name__].location}")


def _wrapper_of(model: Estimator) -> Wrapper | None:
    return WRAPPERS.get(type(model).__name__) if library(model) == "sklearn" else None


def _slot(model: Estimator, wrapper: Wrapper) -> tuple[str, Estimator | None]:
    """The name under which a wrapper holds its estimator, and that estimator."""
    if wrapper.parameter == "steps":
        return model.steps[-1]
    return wrapper.parameter, getattr(model, wrapper.parameter)
