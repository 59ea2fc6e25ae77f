"""Whether models, target and loss suit each other."""

import inspect
from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from daskboot.data.dataset import Survey
from daskboot.data.limits import MAX_CLASSES
from daskboot.errors import InputError
from daskboot.models.inspection import copy_with, kind
from daskboot.stats.losses import LOSSES, Loss

MAX_FRACTIONAL_CLASSES = 20  # Half-star ratings are classes; prices are not.


def require_model(model: Any, weighted: bool) -> None:
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Give a model made from it: {model.__name__}().")
    name, last = type(model).__name__, _last_step(model)
    for method in ("fit", "predict"):
        if not _has(last, method):
            raise InputError(f"The model must have `fit` and `predict`, and this {name} has no `{method}`.")
    if kind(model) not in ("regressor", "classifier", None):
        raise InputError(f"{name} is neither a regressor nor a classifier, so it has no error to split.")
    try:
        copy_with(model, {})
    except Exception as error:
        raise InputError(f"Each resample needs a fresh copy of the model, but copying {name} fails: {error}") from error
    if "precomputed" in (str(getattr(last, "kernel", "")), str(getattr(last, "metric", ""))):
        raise InputError("A precomputed kernel or distance matrix cannot be resampled by rows. Give features.")
    if weighted:
        takes = inspect.signature(last.fit).parameters.values()
        if not any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in takes):
            raise InputError(f"{type(last).__name__} cannot be fitted with weights. Leave sample_weight out.")


def classifies(models: Sequence[Any], loss: str) -> bool | None:
    """Whether this is classification, or None if only the target can tell."""
    kinds = {kind(model) for model in models} - {None}
    if len(kinds) > 1:
        raise InputError("Some of the models are classifiers and some regressors, so no loss suits them all.")
    if loss == "auto":
        return "classifier" in kinds if kinds else None
    needed = "regressor" if LOSSES[loss].output == "value" else "classifier"
    if kinds - {needed}:
        fitting = [name for name, each in LOSSES.items() if (each.output == "value") != (needed == "regressor")]
        raise InputError(f"The {loss} loss needs a {needed}. For a {kinds.pop()}, use {' or '.join(fitting)}.")
    return needed == "classifier"


def choose_loss(models: Sequence[Any], name: str, survey: Survey, classification: bool) -> Loss:
    target = ", ".join(map(repr, survey.targets))
    if not classification:
        if not survey.numeric:
            raise InputError(f"The target {target} is not numbers, so it needs a classifier, not a regressor.")
        if name == "poisson" and len(survey.targets) > 1:
            raise InputError("The poisson loss takes one target at a time.")
        if name == "poisson" and survey.minimum < 0:
            raise InputError(f"The poisson loss needs counts, but the target {target} goes down to {survey.minimum:g}.")
        return LOSSES["squared_error" if name == "auto" else name](len(survey.targets))
    labels = survey.labels
    if len(survey.targets) > 1:
        raise InputError(f"Classification takes one target at a time, and {len(survey.targets)} were given.")
    if labels is None:
        raise InputError(f"The target {target} has more than {MAX_CLASSES:,} classes. For a quantity, use a regressor.")
    if labels.dtype.kind == "f" and len(labels) > MAX_FRACTIONAL_CLASSES and (labels % 1).any():
        raise InputError(f"The target {target} is continuous, so it needs a regressor, not a classifier.")
    if len(labels) < 2:
        raise InputError(f"The target {target} has the one class {labels.tolist()[0]!r}, so there is nothing to learn.")
    loss = LOSSES["zero_one" if name == "auto" else name](len(labels))
    for model in models:
        if loss.output == "probability" and not _has(_last_step(model), "predict_proba"):
            raise InputError(
                f"The {name} loss needs probabilities, and {type(model).__name__} gives none. Use zero_one."
            )
    return loss


def _last_step(model: Any) -> Any:
    return _last_step(model.steps[-1][1]) if isinstance(model, Pipeline) and model.steps else model


def _has(model: Any, method: str) -> bool:
    """Stacking with its default final estimator shows its methods only once it is fitted."""
    holder = type(model) if getattr(model, "final_estimator", 0) is None else model
    return callable(getattr(holder, method, None))
