"""A model that is given as a function, which builds a fresh one for each fit."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from daskboot.data.types import Table
from daskboot.errors import InputError
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.generators import borrowing_generators, with_global_seed
from daskboot.models.identity import is_known, same
from daskboot.models.inspection import copy_with, has_method, is_estimator, is_frozen, kind, parameter_names, parts
from daskboot.models.secrets import hide, secrets_in

_CALLS_COMPARED = 20  # A function that tosses a coin gives the same model so often once in a million.


@dataclass(frozen=True)
class Builder:
    """The user's function, and what its models are like. No model is kept, as one may not survive copying."""

    function: Callable[..., Estimator]
    kind: str | None
    gives_probabilities: bool
    keywords: tuple[str, ...]  # the function's own
    parameters: tuple[str, ...]  # of the models that the function builds
    secrets: frozenset[str] = field(repr=False)  # among the parameters, to keep out of messages

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


class Built(BaseEstimator):
    """Stands for the models of a `Builder`. A `Recipe` looks through it; inside another model it is an estimator."""

    def __init__(self, builder: Builder, settings: Settings) -> None:
        self.builder = builder
        self.settings = settings

    def build(self) -> Estimator:
        """A fresh model. A setting goes to the function if that takes it, and else to the model."""
        keywords = {name: value for name, value in self.settings.items() if name in self.builder.keywords}
        model = self.builder.function(**keywords)
        if others := {name: value for name, value in self.settings.items() if name not in keywords}:
            model.set_params(**others)
        return model

    def get_params(self, deep: bool = True) -> Settings:
        settable = dict.fromkeys((*self.builder.keywords, *self.builder.parameters))
        return settable | self.settings if deep else dict(self.settings)

    def set_params(self, **settings: Any) -> Self:
        self.settings = self.settings | settings
        return self

    def fit(self, X: Table, y: Any, **params: Any) -> Self:
        self.model_ = self.build()
        self.model_.fit(X, y, **params)
        if self.builder.kind == "classifier":
            self.classes_ = getattr(self.model_, "classes_", np.unique(y))
        return self

    def predict(self, X: Table) -> Any:
        return self.model_.predict(X)

    @available_if(lambda self: self.builder.gives_probabilities)
    def predict_proba(self, X: Table) -> Any:
        return self.model_.predict_proba(X)

    def __sklearn_clone__(self) -> "Built":
        return Built(self.builder, self.settings)

    def __sklearn_tags__(self) -> Tags:
        tags = replace(super().__sklearn_tags__(), estimator_type=self.builder.kind)
        tags.classifier_tags = ClassifierTags() if self.builder.kind == "classifier" else None
        tags.regressor_tags = RegressorTags() if self.builder.kind == "regressor" else None
        return tags

    def __repr__(self) -> str:
        return f"{self.builder.name}()"


def as_estimator(model: Any) -> Estimator:
    """A function becomes an estimator. Anything else stays as it is."""
    if is_estimator(model) or isinstance(model, type) or not callable(model):
        return model
    first = _call(model)
    if not is_estimator(first):
        raise InputError(f"The function given as a model must return one, and it returned a {type(first).__name__}.")
    second = _call(model)
    if {id(part) for part in parts(first) if not is_frozen(part)} & set(map(id, parts(second))):
        return first  # The function hands out the same objects again, so each fit needs a copy.
    builder = Builder(
        function=model,
        kind=kind(first),
        gives_probabilities=has_method(first, "predict_proba"),
        keywords=tuple(inspect.signature(model).parameters),
        parameters=tuple(parameter_names(first)),
        secrets=frozenset(secrets_in(first)),
    )
    return Built(builder, {})


def specimen(model: Estimator) -> Estimator:
    """An object to look into: the model itself, or one that its function builds."""
    return _call(model.build) if isinstance(model, Built) else model


def constant_model(built: Built) -> Estimator | None:
    """The model that a function builds, if every call builds the same model, from known classes that a copy reproduces.

    Copies of it then equal fresh calls, and an engine can serve it.
    """
    first = _call(built.build)
    if not all(map(is_known, parts(first))) or not _is_as_constructed(first):
        return None
    with borrowing_generators():
        is_constant = all(same(first, _call(built.build, seed)) for seed in range(1, _CALLS_COMPARED + 1))
    return first if is_constant else None


def _is_as_constructed(model: Estimator) -> bool:
    """Whether the model holds only what a copy would: no fitted state, and no further attributes."""
    pairs = zip(parts(model), parts(copy_with(model, {})), strict=True)
    return all(vars(own).keys() == vars(copied).keys() for own, copied in pairs)


def name_of(model: Estimator) -> str:
    return model.builder.name if isinstance(model, Built) else type(model).__name__


def _call(function: Callable[[], Estimator], seed: int = 0) -> Estimator:
    try:
        return with_global_seed(function, seed)
    except Exception as error:  # The function is the user's, and may raise anything.
        cause = hide(f"{type(error).__name__}: {error}", secrets_in(function))
        raise InputError(f"The function that builds the model, called with no arguments, raised {cause}") from None
