"""Running one or several models on the same resamples."""

import platform
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import sklearn

from daskboot import __version__
from daskboot.api.options import Options
from daskboot.api.study import Study
from daskboot.api.suitability import choose_loss, classifies, require_model
from daskboot.data.dataset import Source
from daskboot.data.open import open_source, with_test
from daskboot.errors import InputError
from daskboot.execution.backend import Venue
from daskboot.execution.goal import Goal
from daskboot.job import Job
from daskboot.models.inspection import describe
from daskboot.outcome import Outcome
from daskboot.report.progress import progress_bar
from daskboot.report.words import not_converged
from daskboot.results import Comparison, Decomposition, result_of
from daskboot.results.names import plain_name
from daskboot.stats.resampling import Bootstrap, Listed, Resampling


def open_data(X: Any, y: Any, test: Any, **how: Any) -> tuple[Source, Source | None]:
    """The rows to draw from, and the test rows. `how` is for `open_source`."""
    source = open_source(X, y, **how)
    if test is None:
        return source, None
    # Test rows are never drawn, so they need no groups. A weight column is theirs too, if they are a table.
    theirs = how | {"groups": None, "filters": None}
    if not (isinstance(how.get("sample_weight"), str) and isinstance(test[1], str)):
        theirs["sample_weight"] = None
    return source, open_source(test[0], test[1], **theirs)


def run(
    study: Study, source: Source, test: Source | None, options: Options, place: Venue
) -> Decomposition | Comparison:
    for model in study.models:
        require_model(model, weighted=options.sample_weight is not None)
    scheme = options.scheme()
    cap = options.cap(scheme)
    with ExitStack() as stack:
        job, checkpoint = _job(study, source, test, options, scheme, place), None
        if options.checkpoint is not None:
            from daskboot.checkpoint import identity, open_checkpoint

            same = identity(job, place.mapper(job.source.in_memory))
            job.about["fingerprint"] = same["data"][0]
            checkpoint = stack.enter_context(open_checkpoint(options.checkpoint, same, cap))
        on_progress = stack.enter_context(progress_bar(options.progress))
        outcome = place.run(job, Goal(cap, options.tol, options.resamples_per_task, on_progress), checkpoint)
    result = result_of(outcome)
    _pass_on_warnings(outcome)
    if result.converged is False:
        warnings.warn(not_converged(options.tol, cap), stacklevel=4)
    return result


def _job(study: Study, source: Source, test: Source | None, options: Options, scheme: Resampling, place: Venue) -> Job:
    run = place.mapper(source.in_memory)
    classification = classifies(study.models, options.loss)
    if classification is None:
        classification = not source.survey(labels=False, run=run).numeric
    survey = source.survey(labels=classification, run=run)
    n_train = survey.n_rows
    if n_train < (2 if test or isinstance(scheme, Listed) else 3):
        raise InputError(f"Too few rows: {n_train} cannot be split into a resample and rows to predict.")
    if test is not None:
        source = with_test(source, test)
        survey = source.survey(labels=classification, run=run)
    loss = choose_loss(study.models, options.loss, survey, classification)
    schemes = _schemes(study, scheme)
    for each in schemes:
        each.check(n_train, options.groups is not None, test is not None)
        if isinstance(each, Bootstrap) and each.stratify and not classification:
            raise InputError("Stratified draws need classes. With a regressor, leave `stratify` out.")
    seed = options.seed()
    about = {
        "kind": study.kind,
        "parameter": study.parameter,
        "names": [plain_name(name) for name in study.names],
        "models": [describe(model) for model in study.models],
        "resamplings": [each.describe() for each in schemes],
        "data": {
            "name": source.name,
            "n_rows": n_train,
            "n_test_rows": survey.n_rows - n_train,
            "n_features": survey.n_features,
            "targets": [str(name) for name in survey.targets],
            "grouped": options.groups is not None,
            "weighted": options.sample_weight is not None,
        },
        "random_state": seed,
        "tol": options.tol and float(options.tol),
        "cap": options.cap(scheme),
        "versions": {"daskboot": __version__, "scikit-learn": sklearn.__version__, "python": platform.python_version()},
        **study.about,
    }
    return Job(source, survey, n_train, study.models, schemes, loss, seed, options.engine, about)


def _schemes(study: Study, scheme: Resampling) -> list[Resampling]:
    if study.kind != "learning_curve":
        return [scheme] * len(study.models)
    if not isinstance(scheme, Bootstrap) or scheme.max_samples is not None:
        raise InputError(
            "A learning curve sets the size of each resample, so it needs a Bootstrap without max_samples."
        )
    return [replace(scheme, max_samples=size) for size in study.names]


def _pass_on_warnings(outcome: Outcome) -> None:
    for remark in outcome.tally.remarks:
        text = f"{remark.text} [{remark.count:,} times in {outcome.n_resamples:,} resamples]"
        warning: Warning = UserWarning(text)
        with suppress(TypeError):  # A category may want more than a message.
            warning = remark.category(text.removeprefix(f"{remark.category.__name__}: "))
        warnings.warn(warning, stacklevel=5)
