"""The models that one call is about, under their names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.pipeline import Pipeline

from daskboot.data.limits import MAX_MODELS, at_most
from daskboot.errors import InputError, suggest
from daskboot.models.inspection import copy_with, parameters
from daskboot.plan import Origin
from daskboot.results.names import plain_name


@dataclass(frozen=True)
class Study:
    kind: str
    parameter: str  # what the names are values of
    names: Sequence[Any]
    models: Sequence[Any]
    notes: tuple[str, ...] = ()  # for the plan
    origin: Origin | None = None

    def __post_init__(self) -> None:
        at_most(len(self.names), MAX_MODELS, "models")
        if not self.names:
            raise InputError(f"There is nothing to compare: give at least one {self.parameter}.")
        spelled = [repr(plain_name(name)) for name in self.names]
        if twice := [name for name in spelled if spelled.count(name) > 1]:
            raise InputError(f"The {self.parameter} {twice[0]} is given twice.")

    @classmethod
    def single(cls, model: Any) -> Self:
        return cls("single", "model", [type(model).__name__], [model])

    @classmethod
    def compare(cls, models: Mapping[Any, Any]) -> Self:
        if not isinstance(models, Mapping):
            raise InputError("Give the models as a dict with a name for each: {'tree': tree, 'ridge': ridge}.")
        return cls("compare", "model", list(models), list(models.values()))

    @classmethod
    def sweep(cls, model: Any, parameter: str, values: Iterable[Any]) -> Self:
        known, values = parameters(model), _listed(values, "param_range")
        last = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        full = next((name for name in (parameter, f"{last}{parameter}") if name in known), None)
        if full is None:
            hint = suggest(parameter, [name.removeprefix(last) for name in known])
            raise InputError(f"{type(model).__name__} has no parameter {parameter!r}. {hint}")
        return cls("sweep", parameter, values, [copy_with(model, {full: value}) for value in values])

    @classmethod
    def learning_curve(cls, model: Any, sizes: Iterable[float]) -> Self:
        sizes = _listed(sizes, "train_sizes")
        return cls("learning_curve", "train_size", sizes, [model] * len(sizes))


def _listed(values: Any, keyword: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{keyword} must be a list of values, not {values!r}.")
    return list(values)
