"""A model in one line, for people. It holds no secret."""

import inspect
from collections.abc import Mapping
from functools import cache

from sklearn.pipeline import Pipeline

from daskboot.models.adapters import adapter_for
from daskboot.models.built import name_of
from daskboot.models.estimator import Estimator
from daskboot.models.identity import is_known
from daskboot.models.secrets import HIDDEN, hide, is_secret, secrets_in

MAX_VALUE_LENGTH = 60


def describe(model: Estimator) -> str:
    """The class, and the parameters that differ from their defaults."""
    if isinstance(model, Pipeline):
        return " → ".join(describe(step) for _, step in model.steps if hasattr(step, "fit"))
    if not hasattr(model, "get_params"):
        return name_of(model)
    defaults = _defaults(model.__class__)
    changed = [
        f"{name}={shown(value, name)}"
        for name, value in adapter_for(model).parameters(model).items()
        if value is not defaults.get(name) and _text(value) != _text(defaults.get(name))
    ]
    return f"{name_of(model)}({', '.join(changed)})"


def shown(value: object, name: str = "") -> str:
    """The value of the parameter with this name."""
    if is_secret(name, value):
        return HIDDEN
    if hasattr(value, "get_params") and not isinstance(value, type):
        return describe(value)  # type: ignore[arg-type]
    text = hide(_text(value), secrets_in(value))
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
    if is_known(value) or type(value).__module__.partition(".")[0] in ("builtins", "numpy"):
        return " ".join(repr(value).split())
    return type(value).__name__


@cache
def _defaults(cls: type) -> dict[str, object]:
    """scikit-learn's own `repr` looks these up anew each time, and takes as long as a small job."""
    signatures = [inspect.signature(base.__init__) for base in reversed(cls.__mro__)]  # type: ignore[misc]
    return {each.name: each.default for signature in signatures for each in signature.parameters.values()}
