"""Looking into a user's model, and copying it."""

import operator
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from daskboot.models.adapters import adapter_for
from daskboot.models.classes import descends_from, library
from daskboot.models.estimator import Estimator, Settings


def parameters(model: Estimator) -> Settings:
    """All parameters, nested ones too. A class that is not built on scikit-learn's may have none."""
    return model.get_params() if hasattr(model, "get_params") else {}


def parameter_names(model: Estimator) -> list[str]:
    """All that `set_params` takes."""
    listed = parameters(model)
    holders = {"": model} | {f"{name}__": value for name, value in listed.items() if is_estimator(value)}
    unlisted = [
        prefix + name for prefix, part in holders.items() for name in adapter_for(part).unlisted_parameters(part)
    ]
    return [*listed, *unlisted]


def is_estimator(value: object) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type)


def is_frozen(part: Estimator) -> bool:
    """Whether a part is its own clone, as a `FrozenEstimator` is. A frozen part is never changed."""
    return _clones_itself(part) and part.__sklearn_clone__() is part


def _clones_itself(part: Estimator) -> bool:
    return getattr(type(part), "__sklearn_clone__", None) not in (None, BaseEstimator.__sklearn_clone__)


def leaves(value: object) -> Iterator[object]:
    """What lies in nested lists, tuples and dicts, such as a pipeline's steps or a search's grid."""
    if type(value) in (list, tuple, dict):
        items = value.values() if isinstance(value, dict) else value
        for item in items:  # type: ignore[attr-defined]
            yield from leaves(item)
    else:
        yield value


def estimators_in(value: object) -> list[Estimator]:
    return list(filter(is_estimator, leaves(value)))  # type: ignore[arg-type]


def parts(model: Estimator) -> list[Estimator]:
    """The model, then the estimators at any depth inside it, later steps first. A frozen part is not entered."""
    if is_frozen(model):
        return [model]
    inner = estimators_in(adapter_for(model).contents(model))
    return [model, *(part for each in reversed(inner) for part in parts(each))]


def grids(part: Estimator) -> list[Mapping[str, object]]:
    """The candidates of a search, under their parameters' names. Any other part has none."""
    if not descends_from(part, "sklearn", "BaseSearchCV"):
        return []
    given = getattr(part, "param_grid", None) or getattr(part, "param_distributions", None)
    listed = given if isinstance(given, list | tuple) else [given]
    return [grid for grid in listed if isinstance(grid, Mapping)]


def last_step(model: Estimator) -> Estimator:
    """The estimator at the end of a pipeline, however nested, or else the model itself."""
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) and model.steps else model


def served_step(model: Estimator) -> Estimator:
    """What a fast engine would stand in for: the last step of a plain Pipeline, or else the model itself."""
    return model.steps[-1][1] if type(model) is Pipeline else model


def kind(model: Estimator) -> str | None:
    """The model's type, such as "classifier" or "regressor", if the model shows one."""
    try:
        declared = get_tags(model).estimator_type
    except AttributeError:  # The model is not built on scikit-learn's classes.
        declared = None
    declared = declared or getattr(model, "_estimator_type", None)
    return declared or ("classifier" if hasattr(model, "predict_proba") else None)


def has_method(model: Estimator, name: str) -> bool:
    """Stacking with its default final estimator shows its methods only once it is fitted."""
    last = last_step(model)
    holder = type(last) if getattr(last, "final_estimator", 0) is None else last
    return callable(getattr(holder, name, None))


def n_dummies(model: Estimator) -> int:
    """How many dense columns a pipeline's one-hot encoders make, as far as they list their categories."""
    inside = parts(model) if isinstance(model, Pipeline) else []
    encoders = [part for part in inside if type(part).__name__ == "OneHotEncoder" and not part.sparse_output]
    return sum(sum(map(len, each.categories)) for each in encoders if not isinstance(each.categories, str))


def copy_with(model: Estimator, settings: Settings) -> Estimator:
    """An unfitted copy that shares nothing with the model but its frozen parts, with some parameters changed."""
    try:
        unfitted = clone(model, safe=False)
    except RuntimeError:  # `clone` refuses some of CatBoost's models, but takes the adapter's subclass.
        unfitted = clone(with_subclasses(model, adapted_class), safe=False)
    if settings:
        unfitted.set_params(**settings)
    return unfitted


def adapted_class(part: Estimator) -> type | None:
    return adapter_for(part).adapted_class(part)


def with_subclasses(value: Any, subclass_for: Callable[[Estimator], type | None]) -> Any:
    """A model in which some parts, at any depth, are built anew from subclasses. The given model is not changed.

    As in `clone`, the estimators around a new part are built anew too. All other parts are shared with the model.
    """
    if type(value) in (list, tuple):
        return type(value)(with_subclasses(item, subclass_for) for item in value)
    if type(value) is dict:
        return {key: with_subclasses(item, subclass_for) for key, item in value.items()}
    if not is_estimator(value) or is_frozen(value):
        return value
    changed = {}
    for name, old in adapter_for(value).parameters(value).items():
        new = with_subclasses(old, subclass_for)
        if not all(map(operator.is_, leaves(new), leaves(old))):
            changed[name] = new
    if subclass := subclass_for(value):
        return _rebuilt(value, subclass, changed)
    if not changed:
        return value
    if _clones_itself(value):  # The constructor may take other arguments than the parameters.
        return clone(value).set_params(**changed)
    return _rebuilt(value, type(value), changed)


def _rebuilt(part: Estimator, cls: type, changed: Settings) -> Estimator:
    """The new part keeps what the old part was given after its construction, as by `set_output` or a fit."""
    adapter = adapter_for(part)
    new = adapter.construct(cls, adapter.parameters(part) | changed)
    for name, old in vars(part).items():
        constructed = vars(new).get(name)
        may_lead_to_new_parts = callable(constructed) or estimators_in(constructed)
        if not may_lead_to_new_parts:
            vars(new)[name] = old
    return new


def variant(model: Estimator, settings: Settings) -> Estimator:
    """The model with some parameters changed. Unlike a copy, it holds the very same objects in all other places.

    That is how the models of a sweep are known to have the same steps, whatever those steps are.
    """
    if library(model) != "sklearn":
        return copy_with(model, settings)
    changed = copy(model)
    changed.set_params(**{name: value for name, value in settings.items() if "__" not in name})
    for name, value in settings.items():
        holder, _, inner_name = name.partition("__")
        if inner_name:
            changed.set_params(**{holder: variant(parameters(changed)[holder], {inner_name: value})})
    return changed
