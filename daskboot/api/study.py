"""The models that one call is about, under their names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from math import prod
from typing import Any, Self

from sklearn.pipeline import Pipeline

from daskboot.data.limits import MAX_MODELS, at_most
from daskboot.errors import InputError, suggest
from daskboot.models.built import as_estimator, name_of, specimen
from daskboot.models.description import shown
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import parameter_names, variant
from daskboot.models.secrets import hide, hide_known, secrets_in
from daskboot.plan import Origin
from daskboot.problem import TargetForm
from daskboot.results.names import plain_name


@dataclass(frozen=True)
class Study:
    kind: str
    parameter: str  # what the names are values of
    names: Sequence[Any]
    models: Sequence[Estimator]
    notes: tuple[str, ...] = ()  # for the plan
    origin: Origin | None = None
    grid: tuple[str, ...] = ()  # the parameters of a sweep over a grid
    bare: Sequence[Estimator] = ()  # each model before steps were added to it
    short_names: Sequence[str | None] = ()  # for each model that was given as one
    target_form: TargetForm = field(default_factory=TargetForm)

    def __post_init__(self) -> None:
        at_most(len(self.names), MAX_MODELS, "models")
        if not self.names:
            raise InputError(f"There is nothing to compare: give at least one {self.parameter}.")
        object.__setattr__(self, "models", [as_estimator(model) for model in self.models])
        self._hide_secrets()
        texts = [repr(plain_name(name)) for name in self.names]
        if twice := [text for text in texts if texts.count(text) > 1]:
            raise InputError(f"The {self.parameter} {twice[0]} is given twice.")

    def _hide_secrets(self) -> None:
        """A sweep's names are values of a parameter. Other names, and the recorded command, can spell some out."""
        secrets = secrets_in(self.models)
        public = _public_value if self.kind == "sweep" else _public_name
        object.__setattr__(self, "names", [public(name, number, secrets) for number, name in enumerate(self.names, 1)])
        if self.origin is not None:
            command = hide_known(self.origin.command, secrets)
            object.__setattr__(self, "origin", replace(self.origin, command=command))

    @classmethod
    def single(cls, model: Any) -> Self:
        model = as_estimator(model)
        return cls("single", "model", [name_of(model)], [model])

    @classmethod
    def diagnosis(cls, model: Any) -> Self:
        return replace(cls.single(model), kind="diagnosis")

    @classmethod
    def compare(cls, models: Mapping[Any, Any]) -> Self:
        return cls("compare", "model", list(models), list(models.values()))

    @classmethod
    def sweep(cls, model: Any, parameter: str, values: Iterable[Any]) -> Self:
        model = as_estimator(model)
        values = _listed(values, "param_range")
        full_name = _full_name(model, parameter)
        return cls("sweep", parameter, values, [variant(model, {full_name: value}) for value in values])

    @classmethod
    def over_grid(cls, model: Any, grid: Mapping[str, Iterable[Any]]) -> Self:
        if not isinstance(grid, Mapping) or not grid:
            raise InputError("param_grid must be one dict, with a list of values for each parameter.")
        model = as_estimator(model)
        full_names = [_full_name(model, parameter) for parameter in grid]
        if len(set(full_names)) < len(full_names):
            raise InputError("param_grid names one parameter twice.")
        axes = [_listed(values, f"param_grid[{parameter!r}]") for parameter, values in grid.items()]
        at_most(prod(map(len, axes)), MAX_MODELS, "models", "Give the grid fewer values.")
        points = list(product(*axes))
        models = [variant(model, dict(zip(full_names, point, strict=True))) for point in points]
        return cls("sweep", f"({', '.join(grid)})", points, models, grid=tuple(grid))

    @classmethod
    def learning_curve(cls, model: Any, sizes: Iterable[float]) -> Self:
        sizes = _listed(sizes, "train_sizes")
        return cls("learning_curve", "train_size", sizes, [as_estimator(model)] * len(sizes))


def _listed(values: Any, keyword: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{keyword} must be a list of values, not {values!r}.")
    listed = list(islice(values, MAX_MODELS + 1))  # It may never end.
    if len(listed) > MAX_MODELS:
        raise InputError(f"{keyword} has more values than the limit of {MAX_MODELS} models.")
    return listed


def _full_name(model: Estimator, parameter: str) -> str:
    """The name for `set_params`. In a Pipeline, a bare name means that parameter of the last step."""
    known = parameter_names(model)
    example = specimen(model)
    last = f"{example.steps[-1][0]}__" if isinstance(example, Pipeline) else ""
    for name in (parameter, f"{last}{parameter}"):
        if name in known:
            return name
    hint = suggest(parameter, [name.removeprefix(last) for name in known])
    raise InputError(f"{name_of(model)} has no parameter {parameter!r}. {hint}")


def _public_name(name: Any, number: int, secrets: set[str]) -> Any:
    """The name itself, unless it holds a secret of the models. A text without that is numbered to stay distinct."""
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
