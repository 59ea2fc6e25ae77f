"""From checked arguments to a job and its plan. Bad input ends here, before any fit."""

import os
import platform
from dataclasses import replace
from math import exp

import sklearn

from daskboot import __version__
from daskboot.api.copies import with_copies_together
from daskboot.api.diagnosing import as_diagnosis, require_diagnosable
from daskboot.api.fit_params import fit_params, for_predictions
from daskboot.api.forecasting import with_naive_baseline
from daskboot.api.metrics import choose_loss, classifies, with_scorers
from daskboot.api.options import Options
from daskboot.api.schemes import scheme_for
from daskboot.api.study import Entry, Study
from daskboot.api.validation import require_unseen_rows
from daskboot.data.dataset import Source
from daskboot.data.io.storage import absolute
from daskboot.data.sources.joined import JoinedSource
from daskboot.data.types import Map
from daskboot.errors import InputError
from daskboot.execution import memory
from daskboot.job import Job
from daskboot.models.analysis import analyse
from daskboot.models.description import as_code, class_names, describe, is_literal
from daskboot.plan import DataPlan, ModelPlan, Plan
from daskboot.problem import TargetForm
from daskboot.results.names import plain_name
from daskboot.stats.resampling import NO_CLASSES, Bootstrap, Listed, Resampling, RollingOrigins

PREDICTION_COPIES = 4  # as they are merged, sent, and made into a table with their resamples and rows
POSITION_BYTES = 4
VALUE_BYTES = 8


def plan_job(study: Study, source: Source, test: Source | None, form: TargetForm, options: Options, run: Map) -> Job:
    """`run` goes through the source's blocks, on the workers if there are any."""
    if study.kind == "diagnosis":
        require_diagnosable(options)
    classification = classifies(study.models, options.loss)
    if classification is None:
        classification = not source.survey(labels=False, run=run).numeric
    survey = source.survey(labels=classification, run=run)
    n_train = max(survey.n_rows - options.n_last_rows(survey.n_rows), 0)
    tested = test is not None or n_train < survey.n_rows
    seed = options.seed()
    scheme = scheme_for(options.resampling, source, n_train, seed, run)
    if n_train < (2 if tested or isinstance(scheme, Listed) else 3):
        raise InputError(f"Too few rows: {n_train} cannot be split into a resample and rows to predict.")
    params = fit_params(options.params or {}, source, survey.n_rows, bool(options.filters), run)
    params, on_params = for_predictions(params, options.params or {}, study.models, test, run)
    table = source
    if test is not None:
        source = JoinedSource(source, test)
        survey = source.survey(labels=classification, run=run)
    needs_probabilities = study.kind == "diagnosis" and classification and options.loss == "auto"
    loss = choose_loss(study.models, "brier" if needs_probabilities else options.loss, survey, classification)
    analyses = [analyse(model) for model in study.models]
    for model, analysis in zip(study.models, analyses, strict=True):
        require_unseen_rows(model, analysis, source, n_train, classification, run)
    schemes = _schemes(study, scheme)
    for each in schemes:
        each.check(n_train, options.groups is not None, tested)
        if isinstance(each, Bootstrap) and each.stratify is True and not classification:
            raise InputError(NO_CLASSES)
    data = DataPlan(
        name=source.name,
        n_rows=n_train,
        n_test_rows=survey.n_rows - n_train,
        n_features=survey.n_features,
        targets=tuple(map(str, survey.targets)),
        grouped=options.groups is not None,
        weighted=options.sample_weight is not None,
        tests_last_rows=tested and test is None,
        params=tuple(options.params or ()),
    )
    default_tol = options.default_tol(scheme, n_train)
    plan = Plan(
        kind=study.kind,
        parameter=study.parameter,
        data=data,
        models=tuple(map(_model_plan, study.entries, schemes)),
        random_state=seed,
        tol=float(options.tol) if options.tol else default_tol,
        tol_is_default=default_tol is not None,
        cap=options.cap(scheme),
        versions={"daskboot": __version__, "scikit-learn": sklearn.__version__, "python": platform.python_version()},
        notes=(*study.notes, *dict.fromkeys(note for each in analyses for note in each.notes), *on_params),
        grid=study.grid,
    )
    job = Job(plan, source, survey, study.models, schemes, loss, options.engine, params, form)
    # A forecast draws whole periods, and so keeps the copies of a row together in any case.
    if isinstance(scheme, RollingOrigins):
        job = with_naive_baseline(job, scheme, run)
    else:
        job = with_copies_together(job, table, run)
    if options.scoring is not None:
        job = with_scorers(job, options.scoring)
    if options.return_predictions:
        job = _keeping_predictions(job, options)
    return as_diagnosis(job, study.entries[0].bare, run) if study.kind == "diagnosis" else job


def _model_plan(entry: Entry, scheme: Resampling) -> ModelPlan:
    description = describe(entry.model)
    return ModelPlan(
        name=plain_name(entry.name),
        description=description,
        resampling=scheme.describe(),
        estimator=description if entry.bare is entry.model else describe(entry.bare),
        estimator_class=class_names(entry.bare),
        code=as_code(entry.short_name or entry.bare),
        name_is_value=is_literal(entry.name),
    )


def _schemes(study: Study, scheme: Resampling) -> list[Resampling]:
    if study.kind != "learning_curve":
        return [scheme] * len(study.models)
    if not isinstance(scheme, Bootstrap | RollingOrigins) or scheme.max_samples is not None:
        raise InputError(
            "A learning curve sets the size of each resample, so it needs a Forecast, or a Bootstrap "
            "without max_samples."
        )
    return [replace(scheme, max_samples=entry.name) for entry in study.entries]


def _keeping_predictions(job: Job, options: Options) -> Job:
    """In a folder, or else in memory if there is room."""
    if isinstance(options.return_predictions, str | os.PathLike):
        folder = absolute(options.return_predictions)
        if options.checkpoint is not None and f"{folder}/".startswith(f"{absolute(options.checkpoint).rstrip('/')}/"):
            raise InputError("The predictions need a folder of their own, outside the checkpoint.")
        return replace(job, plan=replace(job.plan, keeps_predictions=True, predictions_folder=folder))
    data = job.plan.data
    n_each = sum(data.n_test_rows or data.n_rows * _share_left_out(each, data.n_rows) for each in job.resamplings)
    n_predictions = round(job.plan.cap * n_each)
    width = 1 if job.loss.output == "label" else job.loss.size
    n_bytes = PREDICTION_COPIES * n_predictions * (POSITION_BYTES + VALUE_BYTES * width)
    if n_bytes > (free := memory.free(n_bytes)):
        from dask.utils import format_bytes  # Dask is slow to import, and a small job does without it.

        raise InputError(
            f"Up to {n_predictions:,} predictions would take {format_bytes(n_bytes)} of memory, and "
            f"{format_bytes(int(free))} is free. Give a folder to write them to as Parquet, "
            "return_predictions='predictions/', or ask for fewer resamples."
        )
    return replace(job, prediction_bytes=n_bytes, plan=replace(job.plan, keeps_predictions=True))


def _share_left_out(resampling: Resampling, n_rows: int) -> float:
    if isinstance(resampling, RollingOrigins):
        return resampling.origins.step / resampling.origins.stop
    if not isinstance(resampling, Bootstrap):
        return exp(-1)
    drawn = resampling.size(n_rows) / n_rows
    return exp(-drawn) if resampling.replace else 1 - drawn
