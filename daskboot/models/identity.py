"""Telling whether two models are the same. No text made from a model can prove sameness, so no text is compared."""

import hashlib
import json
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from daskboot.models.adapters import ADAPTERS, adapter_for
from daskboot.models.classes import library
from daskboot.models.estimator import Settings
from daskboot.models.inspection import is_frozen
from daskboot.models.secrets import HIDDEN, hide, is_secret

PLAIN = (type(None), Number, str, bytes, np.generic, np.dtype, range, slice)
CONFIGURED = ("_sklearn_output_config", "_metadata_request")  # by `set_output` and `set_fit_request`
_WITHOUT_EFFECT = ("n_jobs", "verbose")  # on the predictions


def is_known(value: object) -> bool:
    """Whether the value's own class, not just an ancestor, comes from a library that has an adapter."""
    return library(value) in ADAPTERS and hasattr(value, "__dict__")


def same(one: Any, other: Any) -> bool:
    """Whether two models, steps or values surely behave alike.

    They do if they are one object, or of one known class with parameters that are the same in turn.
    """
    if one is other:
        return True
    if type(one) is not type(other):  # To `max_features`, even 1 and 1.0 differ.
        return False
    if isinstance(one, PLAIN):
        return bool(one == other or (one != one and other != other))  # NaN
    if isinstance(one, np.ndarray):
        return one.dtype == other.dtype and same(one.tolist(), other.tolist())
    if type(one) in (list, tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if type(one) is dict:
        return same(list(one.items()), list(other.items()))
    return is_known(one) and not is_frozen(one) and same(_settings(one), _settings(other))


def plain_parameters(value: Any) -> Any:
    """A model's classes and parameters as JSON can hold them: free of secrets, and equal in every process.

    Functions and objects of unknown classes go by their names. So a difference here proves that two models differ,
    while equality does not prove them the same.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, PLAIN):
        return hide(repr(value))  # As text, 1.0 stays apart from 1, and NaN equals NaN.
    if isinstance(value, pd.Series | pd.DataFrame):
        value = value.to_numpy()
    if isinstance(value, list | tuple | np.ndarray):
        return _plain_sequence(value)
    if isinstance(value, set | frozenset):
        return sorted(map(plain_parameters, value), key=repr)
    if isinstance(value, Mapping):
        return {
            str(plain_parameters(key)): HIDDEN if is_secret(key, item) else plain_parameters(item)
            for key, item in value.items()
        }
    if isinstance(name := getattr(value, "__qualname__", None), str):
        return {"name": name}
    settings = _settings(value) if is_known(value) else adapter_for(value).parameters(value)
    effective = {name: item for name, item in settings.items() if name not in _WITHOUT_EFFECT}
    return {"class": type(value).__name__, "parameters": plain_parameters(effective)}


def _plain_sequence(values: list[Any] | tuple[Any, ...] | np.ndarray) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        digest = hashlib.sha256(np.ascontiguousarray(values).tobytes()).hexdigest()
        return {"shape": list(values.shape), "sha256": digest}
    if isinstance(values, np.ndarray):
        texts = json.dumps(plain_parameters(values.tolist()))  # The values may be a whole column of the user's data.
        return {"shape": list(values.shape), "sha256": hashlib.sha256(texts.encode()).hexdigest()}
    if len(values) == 2 and is_secret(*values) and isinstance(values[1], str):
        return [values[0], HIDDEN]
    return [plain_parameters(item) for item in values]


def _settings(known: Any) -> Settings:
    """All that a clone would take over. A splitter or a scorer has no `get_params`, and is copied whole."""
    if not hasattr(known, "get_params"):
        return dict(vars(known))
    configured = {name: vars(known)[name] for name in CONFIGURED if name in vars(known)}
    return adapter_for(known).parameters(known) | configured
