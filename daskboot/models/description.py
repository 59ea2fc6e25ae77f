"""A model in one line, for people. It holds no secret."""

import ast
import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.pipeline import Pipeline

from daskboot.models.adapters import adapter_for
from daskboot.models.built import name_of
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.identity import CONFIGURED, is_known
from daskboot.models.inspection import estimators_in, is_frozen
from daskboot.models.secrets import HIDDEN, hide, is_secret, secrets_in

MAX_VALUE_LENGTH = 60

_DEFAULTS: WeakKeyDictionary[type, dict[str, object]] = WeakKeyDictionary()  # weak, so that a user's class can go


def describe(model: Estimator) -> str:
    """The class, and the parameters that differ from their defaults."""
    if isinstance(model, Pipeline):
        return _chain(model, describe)
    if _is_union(model):
        return class_names(model)
    if not hasattr(model, "get_params"):
        return name_of(model)
    changed = [f"{name}={shown(value, name)}" for name, value in _changed(model).items()]
    return f"{name_of(model)}({', '.join(changed)})"


def class_names(model: Estimator) -> str:
    if _is_union(model):
        return _members(adapter_for(model).contents(model)) or name_of(model)
    return _chain(model, class_names) if isinstance(model, Pipeline) else name_of(model)


def _is_union(model: Estimator) -> bool:
    """Whether the model only puts transformers side by side. Their names then say more than its own."""
    return library(model) == "sklearn" and name_of(model) in ("ColumnTransformer", "FeatureUnion")


def _members(value: object) -> str:
    """The classes of the estimators in a value, each once. Empty if there are none."""
    names = dict.fromkeys(map(class_names, estimators_in(value)))
    return f"[{', '.join(names)}]" if names else ""


def _chain(pipeline: Pipeline, text_of: Callable[[Estimator], str]) -> str:
    return " → ".join(text_of(step) for _, step in pipeline.steps if hasattr(step, "fit"))


def as_code(value: object, name: str = "") -> str | None:
    """Python that makes a model or a parameter's value again, or None if that takes more than names and literals."""
    if is_secret(name, value):
        return None
    if is_literal(value):
        return literal(value) if repr(value) == shown(value) else None
    if not set(CONFIGURED).isdisjoint(getattr(value, "__dict__", ())):
        return None
    if type(value) is Pipeline:
        maker = "make_pipeline"
        arguments = [("", as_code(step)) for _, step in value.steps]  # type: ignore[attr-defined]
    elif hasattr(value, "get_params") and is_known(value) and not (isinstance(value, type) or is_frozen(value)):  # type: ignore[arg-type]
        maker = type(value).__name__
        arguments = [(f"{key}=", as_code(item, key)) for key, item in _changed(value).items()]  # type: ignore[arg-type]
    else:
        return None
    if any(code is None for _, code in arguments):
        return None
    return f"{maker}({', '.join(f'{keyword}{code}' for keyword, code in arguments)})"


def literal(value: object) -> str | None:
    """Python for plain texts and numbers, in any nest of lists, tuples and dicts. None for anything else."""
    with np.printoptions(legacy="1.25"):  # which writes NumPy's numbers as Python's
        code = repr(value)
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(code) == value:
            return code
    return None


def is_literal(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_literal, value))
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int | np.integer | np.bool_)


def _changed(model: Estimator) -> Settings:
    defaults = _defaults(model.__class__)
    return {
        name: value
        for name, value in adapter_for(model).parameters(model).items()
        if value is not defaults.get(name) and _text(value) != _text(defaults.get(name))
    }


def shown(value: object, name: str = "") -> str:
    """The value of the parameter with this name."""
    if is_secret(name, value):
        return HIDDEN
    if hasattr(value, "get_params") and not isinstance(value, type):
        return describe(value)  # type: ignore[arg-type]
    text = hide(_text(value), secrets_in(value))
    if isinstance(value, list) and (len(text) > MAX_VALUE_LENGTH or "..." in text) and _members(value):
        return _members(value)  # the models of a vote or a stack
    return text if len(text) <= MAX_VALUE_LENGTH else "..."


def _text(value: object) -> str:
    """An object of an unknown class goes by that class, since its `repr` could say anything."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_text(key)}: {shown(item, str(key))}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value))}{',' if len(value) == 1 else ''})"
    if isinstance(name := getattr(value, "__name__", None), str):
        return name
    if is_known(value) or library(value) in ("builtins", "numpy"):
        return " ".join(repr(value).split())
    return type(value).__name__


def _defaults(cls: type) -> dict[str, object]:
    """scikit-learn's own `repr` looks these up anew each time, and takes as long as a small job."""
    if cls not in _DEFAULTS:
        signatures = [inspect.signature(base.__init__) for base in reversed(cls.__mro__)]  # type: ignore[misc]
        _DEFAULTS[cls] = {each.name: each.default for found in signatures for each in found.parameters.values()}
    return _DEFAULTS[cls]
