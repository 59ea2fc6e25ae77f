"""How a model is put together, and which engine serves it.

A pipeline or a transformed target can have an engine around that of its last model, so that resamples share work.
In any wrapper, the leaves that an engine fits faster even one at a time can get stand-ins.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.pipeline import Pipeline

from daskboot.engines.base import Engine
from daskboot.engines.registry import entry_for, entry_of_class, imported
from daskboot.errors import Unsupported
from daskboot.models.adapters import adapter_for
from daskboot.models.classes import descends_from, library, library_class
from daskboot.models.estimator import Estimator
from daskboot.models.identity import same
from daskboot.models.inspection import copy_with, estimators_in, is_frozen, parameters, variant
from daskboot.problem import Problem

# The wrappers that have engines of their own, each with what builds that engine in `wrappers`.
SHARING_WRAPPERS = {"Pipeline": "pipeline.pipeline_engine", "TransformedTargetRegressor": "target.TargetEngine"}
# The parameters in which wrappers hold the estimators whose predictions they use.
MEMBER_SLOTS = ("estimator", "estimators", "final_estimator", "regressor")
_BAGGING = ("BaggingRegressor", "BaggingClassifier")


def build(models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> Engine:
    """The engine for models that differ only in what it sweeps. Raises `Unsupported` if there is none."""
    return _own_engine(models[0])(models, problem, recoded)


def main_leaf(model: Estimator) -> Estimator:
    """The estimator whose engine names the pass: the first that gets a stand-in, or else the innermost."""
    return next(iter(leaves_with_stand_ins(model)), innermost(model))


def innermost(model: Estimator) -> Estimator:
    """The estimator inside any pipelines and transformed targets."""
    return _innermost(model)[1]


def engine_class(model: Estimator) -> type[Engine]:
    return entry_for(innermost(model)).engine()


def is_wrapper(part: Any) -> bool:
    """Whether it is known to fit other estimators. A selector reads more than predictions, so it does not count."""
    is_known = library_class(part).__module__.startswith(("sklearn.", "imblearn."))
    return is_known and not is_frozen(part) and not hasattr(part, "get_support") and bool(_members(part))


def member_in(wrapper: Estimator, slot: str) -> Any:
    """What a wrapper holds in one of `MEMBER_SLOTS`, if anything. Bagging's default tree is spelt out."""
    member = adapter_for(wrapper).parameters(wrapper).get(slot)
    if member is None and slot == "estimator" and descends_from(wrapper, "sklearn", *_BAGGING):
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        return DecisionTreeClassifier() if isinstance(wrapper, ClassifierMixin) else DecisionTreeRegressor()
    return member


def gets_stand_in(part: Any) -> bool:
    try:
        return entry_of_class(library_class(part)).fast_alone
    except Unsupported:
        return False


def leaves_with_stand_ins(model: Estimator) -> list[Estimator]:
    """The estimators at any depth inside a wrapper that would get one."""
    members = _members(model) if is_wrapper(model) else []
    return [
        leaf for member in members for leaf in ([member] if gets_stand_in(member) else leaves_with_stand_ins(member))
    ]


def trial_models(models: Sequence[Estimator]) -> list[Estimator]:
    """The models whose trial stands for a whole pass. Of a booster's stages, that is the longest."""
    n_rounds = [engine_class(model).n_rounds(innermost(model)) for model in models]
    tried = [models[n_rounds.index(max(n_rounds))]] if any(n_rounds) else models
    return [_with_trial_settings(model) for model in tried]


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


def _members(wrapper: Estimator) -> list[Estimator]:
    if isinstance(wrapper, Pipeline):
        return estimators_in(list(wrapper.steps[-1:]))
    return estimators_in([member_in(wrapper, slot) for slot in MEMBER_SLOTS])


def _with_trial_settings(model: Estimator) -> Estimator:
    prefix, inner = _innermost(model)
    settings = {prefix + name: value for name, value in engine_class(inner).trial_settings(inner).items()}
    return copy_with(model, settings) if settings else model


def _without_swept(model: Estimator) -> Estimator | None:
    """The model with None for each parameter that its engine sweeps. None if there is no such parameter."""
    prefix, inner = _innermost(model)
    with suppress(Unsupported):
        if blanks := {prefix + name: None for name in entry_for(inner).sweeps if name in vars(inner)}:
            return variant(model, blanks)
    return None


def _innermost(model: Estimator, prefix: str = "") -> tuple[str, Estimator]:
    """With the prefix under which `set_params` reaches that estimator."""
    if (slot := _sharing_slot(model)) is None:
        return prefix, model
    name, inner = slot
    return _innermost(inner, f"{prefix}{name}__")


def _own_engine(model: Estimator) -> Callable[[Sequence[Estimator], Problem, bool], Engine]:
    if _sharing_slot(model) is None:
        return entry_for(model).engine()
    return imported(f"wrappers.{SHARING_WRAPPERS[type(model).__name__]}")


def _sharing_slot(model: Estimator) -> tuple[str, Estimator] | None:
    """The name under which one of `SHARING_WRAPPERS` holds its estimator, and that estimator."""
    if library(model) != "sklearn" or type(model).__name__ not in SHARING_WRAPPERS:
        return None
    name, inner = model.steps[-1] if isinstance(model, Pipeline) else ("regressor", model.regressor)
    return None if inner is None else (name, inner)
