"""Whether models, rows, target and loss suit each other."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from daskboot.data.dataset import Source, Survey, even_ranges, stack
from daskboot.data.limits import MAX_CLASSES
from daskboot.data.types import Map
from daskboot.errors import InputError
from daskboot.models.adapters import adapter_for
from daskboot.models.analysis import Analysis
from daskboot.models.built import Built, name_of, specimen
from daskboot.models.classes import library
from daskboot.models.description import shown
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import copy_with, has_method, is_estimator, kind, last_step, parts
from daskboot.models.secrets import hide, secrets_in
from daskboot.models.training import already_predicts, keepers
from daskboot.models.weights import takes_weights
from daskboot.stats.losses import LOSSES, Loss, Tweedie, loss_named

MAX_FRACTIONAL_CLASSES = 20  # Half-star ratings are classes; prices are not.
PROBE_STRETCHES = 5  # A table may be sorted, so a model is tried on rows from several places in it.
PROBE_ROWS = 200  # in each of them

# The parameters in which scikit-learn's wrappers hold an estimator, and those in which they list some under names.
_WRAPPED = ("estimator", "regressor", "final_estimator")
_NAMED_MEMBERS = ("steps", "estimators", "transformers", "transformer_list")

GIVE_A_FUNCTION = "Give a function that builds a fresh model, such as `lambda: Network()`, or file.py:function."


def require_model(model: Estimator, weighted: bool) -> None:
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Give a model made from it: {model.__name__}().")
    name = name_of(model)
    example = specimen(model)
    for part in parts(example):
        _require_estimators_inside(part)
        if adapter_for(part).ranks(part):
            raise InputError(
                f"This {type(part).__name__} is a ranker. Its scores only order the rows of a query, so it has no "
                "error to split. Use a regressor or a classifier, with the queries as `groups`."
            )
    for method in ("fit", "predict"):
        if not has_method(example, method):
            raise InputError(f"The model must have `fit` and `predict`, and this {name} has no `{method}`.")
    if kind(model) not in ("regressor", "classifier", None):
        raise InputError(f"{name} is neither a regressor nor a classifier, so it has no error to split.")
    try:
        copy_with(model, {})
    except Exception as error:
        cause = hide(str(error), secrets_in(model))
        message = f"Each resample needs a fresh copy of the model, but copying {name} fails: {cause}. {GIVE_A_FUNCTION}"
        raise InputError(message) from None
    if weighted and not takes_weights(example):
        raise InputError(f"{name_of(last_step(example))} cannot be fitted with weights. Leave sample_weight out.")


def _require_estimators_inside(wrapper: Estimator) -> None:
    if library(wrapper) != "sklearn":
        return
    given = adapter_for(wrapper).parameters(wrapper)
    members = [pair[1] for name in _NAMED_MEMBERS for pair in _pairs(given.get(name))]
    for member in [*map(given.get, _WRAPPED), *members]:
        is_left_out = member is None or (isinstance(member, str) and member in ("drop", "passthrough"))
        if not (is_left_out or is_estimator(member)):
            raise InputError(
                f"{type(wrapper).__name__} holds {shown(member):.60} in place of an estimator. "
                "Write out one that is made from its class, such as DecisionTreeRegressor()."
            )


def _pairs(members: object) -> list[Sequence[object]]:
    listed = members if isinstance(members, list | tuple) else []
    return [pair for pair in listed if isinstance(pair, list | tuple) and len(pair) > 1]


def require_unseen_rows(
    model: Estimator, analysis: Analysis, source: Source, n_train: int, classification: bool, run: Map
) -> None:
    """Refuse a model that would see the rows which it predicts, through the features or an earlier training."""
    if analysis.pairwise:
        survey = source.survey(labels=False, run=run)
        _require_features(analysis, square=survey.n_features in (n_train, survey.n_rows))
    if isinstance(model, Built) or not (suspects := keepers(analysis)):
        return
    candidates = [model, *(each for each in suspects if is_estimator(each) and each is not model)]
    if any(run(partial(_predicts_its_rows, source, n_train, classification), candidates)):
        raise InputError(
            f"This {type(suspects[0]).__name__} already predicts these rows, and each copy would keep what it has "
            f"learnt, so no row would be out of bag. {GIVE_A_FUNCTION}"
        )


def _require_features(analysis: Analysis, square: bool) -> None:
    """A pairwise part is sound only where an earlier step makes its matrix from each resample's features."""
    fed = set(map(id, analysis.later_steps))
    if square or any(id(part) not in fed for part in analysis.pairwise):
        raise InputError("A precomputed kernel or distance matrix cannot be resampled by rows. Give features.")


def _predicts_its_rows(source: Source, n_train: int, classification: bool, model: Estimator) -> bool:
    stretches = even_ranges(0, n_train, PROBE_STRETCHES)
    rows = [source.read(start, min(stop, start + PROBE_ROWS)) for start, stop in stretches]
    X = stack([each.X for each in rows])
    return already_predicts(model, X, np.concatenate([each.y for each in rows]), classification)


def classifies(models: Sequence[Estimator], loss: str) -> bool | None:
    """Whether this is classification, or None if only the target can tell."""
    kinds = {kind(model) for model in models} - {None}
    if len(kinds) > 1:
        raise InputError("Some of the models are classifiers and some regressors, so no loss suits them all.")
    if loss == "auto":
        return "classifier" in kinds if kinds else None
    needed = "regressor" if loss_named(loss).output == "value" else "classifier"
    if kinds - {needed}:
        fitting = [name for name in LOSSES if (loss_named(name).output == "value") != (needed == "regressor")]
        raise InputError(f"The {loss} loss needs a {needed}. For a {kinds.pop()}, use {' or '.join(fitting)}.")
    return needed == "classifier"


def choose_loss(models: Sequence[Estimator], name: str, survey: Survey, classification: bool) -> Loss:
    target = ", ".join(map(repr, survey.targets))
    if not classification:
        if not survey.numeric:
            raise InputError(f"The target {target} is not numbers, so it needs a classifier, not a regressor.")
        loss = loss_named("squared_error" if name == "auto" else name, len(survey.targets))
        if isinstance(loss, Tweedie):
            _require_domain(loss, target, survey.minimum)
        return loss
    labels = survey.labels
    if len(survey.targets) > 1:
        raise InputError(f"Classification takes one target at a time, and {len(survey.targets)} were given.")
    if labels is None:
        raise InputError(f"The target {target} has more than {MAX_CLASSES:,} classes. For a quantity, use a regressor.")
    if labels.dtype.kind == "f" and len(labels) > MAX_FRACTIONAL_CLASSES and (labels % 1).any():
        raise InputError(f"The target {target} is continuous, so it needs a regressor, not a classifier.")
    if len(labels) < 2:
        raise InputError(f"The target {target} has the one class {labels.tolist()[0]!r}, so there is nothing to learn.")
    loss = loss_named("zero_one" if name == "auto" else name, len(labels))
    for model in models:
        if loss.output == "probability" and not has_method(model, "predict_proba"):
            raise InputError(
                f"The {name} loss needs probabilities, and {name_of(model)} gives none. Wrap it in "
                "CalibratedClassifierCV, or split its zero_one loss with bias_variance (daskboot run)."
            )
    return loss


def _require_domain(loss: Tweedie, target: str, minimum: float) -> None:
    if loss.size > 1:
        raise InputError(f"The {loss.name} loss takes one target at a time.")
    if minimum < 0:
        needs = "counts" if loss.power == 1 else "amounts that are not negative"
        raise InputError(f"The {loss.name} loss needs {needs}, but the target {target} goes down to {minimum:g}.")
    if minimum == 0 and loss.power == 2:
        raise InputError(f"The gamma loss needs positive amounts, but the target {target} has zeros. Use tweedie.")
