"""Names and figures in the forms that JSON can hold."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


def plain_name(name: Any) -> Any:
    """A model's name or a parameter's value: itself if it is plain, a sequence as a tuple, else its text."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, list | tuple):
        return tuple(map(plain_name, name))
    if name is None or isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)):
        return name
    return " ".join(getattr(name, "__name__", repr(name)).split())


def json_ready(value: Any) -> Any:
    """Plain dicts, lists and numbers, with None for a figure that cannot be had."""
    if isinstance(value, Figures):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): json_ready(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [json_ready(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Figures:
    """Named numbers, to be had as attributes or as items."""

    def __getitem__(self, name: str) -> float:
        return vars(self)[name]

    def keys(self) -> list[str]:
        return list(vars(self))

    def __iter__(self) -> Any:
        return iter(vars(self))


@dataclass(frozen=True)
class Terms(Figures):
    bias_squared: float
    variance: float
    error: float


@dataclass(frozen=True)
class Domingos(Figures):
    """The terms about the majority vote: error = bias + unbiased_variance − biased_variance."""

    bias: float
    variance: float
    unbiased_variance: float
    biased_variance: float


TERMS = tuple(Terms.__annotations__)
