"""Refusing a model that cannot be fitted afresh on each resample, or that would see the rows which it predicts."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from daskboot.data.dataset import Source, even_ranges, stack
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

PROBE_STRETCHES = 5  # A table may be sorted, so a model is tried on rows from several places in it.
PROBE_ROWS = 200  # in each stretch

# The parameters of scikit-learn's wrappers that hold one estimator, and the parameters that list several by name.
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
