"""Names and figures in the forms that JSON can hold."""

import math
from collections.abc import Iterable, Iterator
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


def dtype_for(values: Iterable[object]) -> type | None:
    """For values of mixed types. Else pandas would turn None into NaN, and 2 into 2.0."""
    return object if len(set(map(type, values))) > 1 else None


def json_ready(value: Any) -> Any:
    """Plain dicts, lists and numbers, with None for a figure that cannot be had."""
    if isinstance(value, NamedNumbers):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): json_ready(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [json_ready(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


class NamedNumbers:
    """Numbers that can be had as attributes or as items. `dict` takes them too."""

    def __getitem__(self, name: str) -> float:
        return vars(self)[name]

    def keys(self) -> list[str]:
        return list(vars(self))

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))


@dataclass(frozen=True)
class Terms(NamedNumbers):
    """A figure for each term, as `terms.variance` or `terms["variance"]`.

    Attributes
    ----------
    bias_squared : float
        For how far a row's average prediction is from its y. That includes the noise in y.
    variance : float
        For how much a row's predictions differ from each other.
    error : float
        For the mean loss of the predictions, which is the sum of the two terms.
    """

    bias_squared: float
    variance: float
    error: float


@dataclass(frozen=True)
class Domingos(NamedNumbers):
    """Domingos's (2000) terms about each row's majority vote: error = bias + unbiased_variance − biased_variance.

    Attributes
    ----------
    bias : float
        The share of rows whose majority vote is wrong.
    variance : float
        The share of votes that differ from their row's majority.
    unbiased_variance : float
        The share of votes that are wrong on a row whose majority is right.
    biased_variance : float
        The share of votes that are right on a row whose majority is wrong.
    """

    bias: float
    variance: float
    unbiased_variance: float
    biased_variance: float


TERMS = tuple(Terms.__annotations__)
