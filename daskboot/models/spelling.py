"""Telling whether two models are the same, in one process or across runs."""

import re
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_INSTALLED = ("sklearn", "xgboost", "lightgbm", "numpy", "scipy", "pandas", "builtins", "daskboot")


def spelled(value: Any, within: tuple[int, ...] = ()) -> str:
    """A text that is the same in every process, and changes with any parameter or with the user's own code."""
    if id(value) in within:
        return "..."
    spell = partial(spelled, within=(*within, id(value)))
    if isinstance(value, np.ndarray | np.generic | range):
        return spell(np.asarray(value).tolist())
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, dict | set | frozenset):
        return f"{{{','.join(sorted(map(spell, value.items() if isinstance(value, dict) else value)))}}}"
    if isinstance(value, CodeType):
        return spell([value.co_code, value.co_names, value.co_consts])
    if isinstance(value, type | FunctionType):
        return value.__qualname__ + ("" if value.__module__.partition(".")[0] in _INSTALLED else spell(_code(value)))
    if isinstance(value, partial):
        return spell([value.func, value.args, value.keywords])
    if isinstance(value, np.random.RandomState):
        return spell(value.get_state())
    if hasattr(value, "get_params"):
        settings = value.get_params(deep=False)
        return spell(
            [type(value), {name: each for name, each in settings.items() if name not in ("n_jobs", "verbose")}]
        )
    if hasattr(value, "to_numpy"):
        return spell(value.to_numpy())
    if getattr(value, "__dict__", None) and not isinstance(value, np.ufunc):
        return spell([type(value), vars(value)])
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _code(thing: Any) -> Any:
    if isinstance(thing, type):
        methods = {name: each for name, each in vars(thing).items() if isinstance(each, FunctionType)}
        return [thing.__bases__, methods]
    constants = {name: thing.__globals__.get(name) for name in thing.__code__.co_names}
    settings = {name: each for name, each in constants.items() if isinstance(each, int | float | str)}
    return [thing.__code__, thing.__defaults__, [cell.cell_contents for cell in thing.__closure__ or ()], settings]
