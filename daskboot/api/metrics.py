"""What a run measures: the loss that suits the models and the target, and any scorers."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from daskboot.data.dataset import Survey
from daskboot.data.limits import MAX_CLASSES
from daskboot.errors import InputError
from daskboot.job import Job
from daskboot.models.built import name_of
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import has_method, kind
from daskboot.models.predictors import quantile_loss
from daskboot.models.scorers import Scorer, Scoring, Target, scorers_for
from daskboot.stats.losses import LOSSES, Loss, Pinball, Tweedie, loss_named

MAX_FRACTIONAL_CLASSES = 20  # Half-star ratings are classes; prices are not.


def classifies(models: Sequence[Estimator], loss: str) -> bool | None:
    """Whether the task is classification, or None if only the target can tell."""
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
        loss = loss_named(_suiting(models, survey) if name == "auto" else name, len(survey.targets))
        if isinstance(loss, Pinball | Tweedie) and loss.size > 1:
            raise InputError(f"The {loss.name} loss takes one target at a time.")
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


def _suiting(models: Sequence[Estimator], survey: Survey) -> str:
    """Squared error, unless all models are known to estimate the same median or quantile."""
    first, *others = set(map(quantile_loss, models))
    return first if first and not others and len(survey.targets) == 1 else "squared_error"


def _require_domain(loss: Tweedie, target: str, minimum: float) -> None:
    if minimum < 0:
        needs = "counts" if loss.power == 1 else "amounts that are not negative"
        raise InputError(f"The {loss.name} loss needs {needs}, but the target {target} goes down to {minimum:g}.")
    if minimum == 0 and loss.power == 2:
        raise InputError(f"The gamma loss needs positive amounts, but the target {target} has zeros. Use tweedie.")


def with_scorers(job: Job, scoring: Scoring) -> Job:
    def first_labels(count: int) -> pd.Index:
        return job.source.read(0, count).index

    target = Target(job.layout.classes, job.loss.size, job.plan.data.weighted, job.target_form, first_labels)
    scorers = scorers_for(scoring, target)
    for scorer in scorers:
        for model in job.models:
            _require_answers(model, scorer)
    needing_models = [scorer.name for scorer in scorers if scorer.reads == "model"]
    if needing_models and job.engine not in ("auto", "refit"):
        raise InputError(f"The scorer {needing_models[0]!r} needs the fitted model, which no fast engine keeps.")
    return replace(job, scorers=scorers, plan=replace(job.plan, scoring=tuple(scorer.name for scorer in scorers)))


def _require_answers(model: Estimator, scorer: Scorer) -> None:
    methods = {"probability": ["predict_proba"], "ranking": ["decision_function", "predict_proba"]}.get(scorer.reads)
    if methods and not any(has_method(model, method) for method in methods):
        raise InputError(f"The scorer {scorer.name!r} needs {' or '.join(methods)}, which {name_of(model)} lacks.")
