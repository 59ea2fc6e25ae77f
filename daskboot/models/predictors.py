"""The estimators inside a model that make its predictions, as opposed to its steps and wrappers."""

from sklearn.pipeline import Pipeline

from daskboot.models.adapters import ADAPTERS, adapter_for
from daskboot.models.built import specimen
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import grids, is_estimator, is_frozen, parts

_AIMS = {"loss", "criterion", "objective", "loss_function", "quantile", "quantile_alpha"}


def predictors(model: Estimator, prefix: str = "") -> dict[str, Estimator]:
    """Under the prefixes by which `set_params` reaches them. Only the wrappers of known libraries are entered."""
    model = specimen(model)
    if not (members := _members(model)):
        return {prefix: model}
    return {
        path: each for name, member in members.items() for path, each in predictors(member, f"{prefix}{name}__").items()
    }


def searched(model: Estimator) -> set[str]:
    """The parameters that any search in the model sets, by their full names."""
    model = specimen(model)
    own = {f"estimator__{name}" for grid in grids(model) for name in grid}
    return own | {f"{name}__{each}" for name, member in _members(model).items() for each in searched(member)}


def quantile_loss(model: Estimator) -> str | None:
    """The loss of a model whose predictors all estimate the same median or quantile."""
    found = predictors(model)
    is_stack = any(hasattr(part, "final_estimator") for part in parts(specimen(model)))  # Its members are features.
    if is_stack or any(library(each) not in ADAPTERS for each in found.values()):
        return None
    losses = {adapter_for(each).quantile_loss(each) for each in found.values()}
    if len(losses) > 1 or None in losses:
        return None
    aims = {f"{prefix}{name}" for prefix, each in found.items() for name in _aims(each)}
    is_open = any(name in aims or f"{name}__" in found for name in searched(model))
    return None if is_open else losses.pop()


def _aims(predictor: Estimator) -> set[str]:
    """The parameters that can set what it estimates. To a QuantileRegressor, `alpha` is a penalty."""
    return _AIMS if hasattr(predictor, "quantile") else {*_AIMS, "alpha"}


def _members(wrapper: Estimator) -> dict[str, Estimator]:
    if library(wrapper) not in ("sklearn", "imblearn") or is_frozen(wrapper):
        return {}
    if isinstance(wrapper, Pipeline):
        listed = wrapper.steps[-1:]
    else:
        given = adapter_for(wrapper).parameters(wrapper)
        held = [(name, given.get(name)) for name in ("estimator", "regressor", "final_estimator")]
        listed = [*(given.get("estimators") or ()), *held]
    return {name: member for name, member in listed if is_estimator(member)}
