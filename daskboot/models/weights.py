"""Getting `sample_weight`, and other arguments for `fit`, to the estimator at the end of a model."""

import inspect
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline

from daskboot.models.classes import descends_from, once_for_each_class, subclass
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import last_step, with_subclasses


def takes_weights(model: Estimator) -> bool:
    if not hasattr(last := last_step(model), "fit"):  # A pipeline of steps may end in "passthrough".
        return False
    arguments = inspect.signature(last.fit).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in arguments)


def passing_weights_on(model: Estimator) -> Estimator:
    """The model, with pipelines inside that let weights through."""
    if get_config()["enable_metadata_routing"]:  # The user has said where the weights go.
        return model

    def subclass_for(part: Estimator) -> type | None:
        is_inner_pipeline = part is not model and isinstance(part, Pipeline)
        return _taking_weights(type(part)) if is_inner_pipeline and takes_weights(part) else None

    return with_subclasses(model, subclass_for)


def routed(model: Estimator, name: str) -> str:
    """A Pipeline takes only arguments that name a step. A bare name means its last, as in a sweep."""
    if "__" in name or get_config()["enable_metadata_routing"]:
        return name
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        return f"{step}__{routed(last, name)}"
    if descends_from(model, "sklearn", "BaseSearchCV") and name != "groups":  # A search hands on the others.
        return routed(model.estimator, name)
    return name


@once_for_each_class
def _taking_weights(pipeline: Any) -> type:
    """Wrappers such as bagging and voting know only `sample_weight`, which a Pipeline refuses."""

    def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is not None:
            params[routed(self, "sample_weight")] = sample_weight
        return pipeline.fit(self, X, y, **params)

    return subclass(pipeline, fit=fit)
