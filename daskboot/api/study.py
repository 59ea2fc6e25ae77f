"""The models that one call is about, under their names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from math import prod
from typing import Any

from daskboot.data.limits import MAX_MODELS, at_most
from daskboot.errors import InputError
from daskboot.models.description import shown
from daskboot.models.estimator import Estimator
from daskboot.models.secrets import hide, hide_known, secrets_in
from daskboot.plan import Kind
from daskboot.results.names import plain_name


@dataclass(frozen=True)
class Entry:
    """One model. A verb gives the first three fields, and `preparing.py` completes them."""

    name: Any
    model: Any  # as the user gave it, and once it is prepared, all that is fitted
    settings: Mapping[str, object] = field(default_factory=dict)  # the parameters that a sweep changes
    bare: Any = None  # the estimator with those parameters, before steps were added to it
    short_name: str | None = None  # if the model was given as one


@dataclass(frozen=True)
class Study:
    kind: Kind
    entries: Sequence[Entry]
    parameter: str = "model"  # what the names are values of
    grid: tuple[str, ...] = ()  # the parameters of a sweep over a grid
    notes: tuple[str, ...] = ()  # on how the data was read, and what was added to the models

    def __post_init__(self) -> None:
        at_most(len(self.entries), MAX_MODELS, "models")
        if not self.entries:
            raise InputError(f"There is nothing to compare: give at least one {self.parameter}.")

    @property
    def models(self) -> list[Estimator]:
        return [entry.model for entry in self.entries]

    @property
    def secrets(self) -> set[str]:
        return secrets_in([entry.bare for entry in self.entries])


def of_sweep(model: object, parameter: str, values: Iterable[object]) -> Study:
    entries = [Entry(value, model, {parameter: value}) for value in _listed(values, "param_range")]
    return Study("sweep", entries, parameter)


def of_grid(model: object, grid: Mapping[str, Iterable[object]]) -> Study:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("param_grid must be one dict, with a list of values for each parameter.")
    axes = [_listed(values, f"param_grid[{parameter!r}]") for parameter, values in grid.items()]
    at_most(prod(map(len, axes)), MAX_MODELS, "models", "Give the grid fewer values.")
    entries = [Entry(point, model, dict(zip(grid, point, strict=True))) for point in product(*axes)]
    return Study("sweep", entries, f"({', '.join(map(str, grid))})", tuple(grid))


def of_sizes(model: object, sizes: Iterable[float]) -> Study:
    return Study("learning_curve", [Entry(size, model) for size in _listed(sizes, "train_sizes")], "train_size")


def with_public_names(study: Study) -> Study:
    """A sweep's names are values of a parameter, which may be a key. Other names can spell out a model's key."""
    secrets = study.secrets
    public = _public_value if study.kind == "sweep" else _public_name
    entries = [replace(each, name=public(each.name, number, secrets)) for number, each in enumerate(study.entries, 1)]
    texts = [repr(plain_name(entry.name)) for entry in entries]
    if twice := [text for text in texts if texts.count(text) > 1]:
        raise InputError(f"The {study.parameter} {twice[0]} is given twice.")
    return replace(study, entries=entries)


def _listed(values: Any, keyword: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{keyword} must be a list of values, not {values!r}.")
    listed = list(islice(values, MAX_MODELS + 1))  # A generator may never end.
    if len(listed) > MAX_MODELS:
        raise InputError(f"{keyword} has more values than the limit of {MAX_MODELS} models.")
    return listed


def _public_name(name: Any, number: int, secrets: set[str]) -> Any:
    """The name itself, unless it holds a secret of the models. What is left is numbered to stay distinct."""
    text = str(plain_name(name))
    return name if hide_known(text, secrets) == text else f"{hide_known(text, secrets)} #{number}"


def _public_value(value: Any, number: int, secrets: set[str]) -> Any:
    """The same for a parameter's value, which may also be a secret by its form."""
    if isinstance(value, tuple):
        return tuple(_public_value(each, number, secrets) for each in value)
    text = str(plain_name(value))
    if hide(text, secrets) == text and not secrets_in(value):
        return value
    return f"{hide(value if isinstance(value, str) else shown(value), secrets)} #{number}"
