"""Arguments of `fit` that a prediction needs too. A model that was fitted beside an offset has learnt only the rest."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy, deepcopy
from typing import Any

from sklearn.pipeline import Pipeline

from daskboot.models.adapters import adapter_for
from daskboot.models.adapters.base import Methods
from daskboot.models.classes import descends_from
from daskboot.models.estimator import Estimator

OFFSETS = ("base_margin", "init_score", "baseline", "offset")  # in XGBoost, LightGBM, CatBoost and statistics

# Wrappers that hand all of their rows and arguments to one estimator, and the attributes that hold that estimator:
# its fitted copy, and else the one that was given.
_HANDING_ON = {
    "BaseSearchCV": ("best_estimator_", "estimator"),
    "TransformedTargetRegressor": ("regressor_", "regressor"),
    "BaseThresholdClassifier": ("estimator_", "estimator"),
}


def receiver(model: Estimator, name: str) -> tuple[Estimator, str]:
    """The innermost estimator that an argument of the model's `fit` is known to reach, and its name there."""
    if isinstance(model, Pipeline):
        step, _, inner_name = name.partition("__")
        return receiver(model.named_steps.get(step), inner_name) if inner_name else receiver(model[-1], name)
    for wrapper, (fitted, given) in _HANDING_ON.items():
        if descends_from(model, "sklearn", wrapper):
            return receiver(getattr(model, fitted, getattr(model, given)), name)
    return model, name


def reaching_predictions(model: Estimator, names: Collection[str]) -> list[str]:
    """The arguments of `fit` that the model's predictions take as well."""
    receivers = {name: receiver(model, name) for name in names}
    return [name for name, (part, own) in receivers.items() if adapter_for(part).predicts_with(part, own)]


def with_arguments(fitted: Estimator, arguments: Mapping[str, Any]) -> Estimator:
    """A copy of a fitted model that predicts some rows from their features alone, as wrappers and scorers expect.

    `arguments` has the rows' values of each argument that reaches predictions.
    """
    by_part: dict[int, tuple[Estimator, dict[str, Any]]] = {}
    for name, values in arguments.items():
        part, own_name = receiver(fitted, name)
        by_part.setdefault(id(part), (part, {}))[1][own_name] = values
    return with_methods(fitted, [(part, adapter_for(part).methods_with(part, own)) for part, own in by_part.values()])


def with_methods(fitted: Estimator, changes: Iterable[tuple[Estimator, Methods]]) -> Estimator:
    """A copy of a fitted model, in which some parts predict in other ways."""
    stand_ins = {}
    for part, methods in changes:
        stand_ins[id(part)] = copy(part)
        for name, method in methods.items():
            method.__name__ = name  # scikit-learn's scorers go by it.
            setattr(stand_ins[id(part)], name, method)
    return deepcopy(fitted, stand_ins)
