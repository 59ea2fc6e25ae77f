"""What a run gives only when it is asked to: scores, and every prediction."""

import os
from dataclasses import replace
from math import exp

import pandas as pd

from daskboot.api.options import Options
from daskboot.data.io.storage import absolute
from daskboot.errors import InputError
from daskboot.execution import memory
from daskboot.job import Job
from daskboot.models.built import name_of
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import has_method
from daskboot.models.scorers import Scorer, Target, scorers_for
from daskboot.stats.resampling import Bootstrap, Resampling

PREDICTION_COPIES = 4  # as they are merged, sent, and made into a table with their resamples and rows
POSITION_BYTES = 4
VALUE_BYTES = 8


def with_extras(job: Job, options: Options) -> Job:
    if options.scoring is not None:
        job = _with_scorers(job, options)
    if isinstance(options.return_predictions, str | os.PathLike):
        folder = absolute(options.return_predictions)
        if options.checkpoint is not None and f"{folder}/".startswith(f"{absolute(options.checkpoint).rstrip('/')}/"):
            raise InputError("The predictions need a folder of their own, outside the checkpoint.")
        return replace(job, plan=replace(job.plan, keeps_predictions=True, predictions_folder=folder))
    return _holding_predictions(job) if options.return_predictions else job


def _with_scorers(job: Job, options: Options) -> Job:
    assert options.scoring is not None

    def first_labels(count: int) -> pd.Index:
        return job.source.read(0, count).index

    target = Target(job.layout.classes, job.loss.size, job.plan.data.weighted, job.target_form, first_labels)
    scorers = scorers_for(options.scoring, target)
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


def _holding_predictions(job: Job) -> Job:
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
    if not isinstance(resampling, Bootstrap):
        return exp(-1)
    drawn = resampling.size(n_rows) / n_rows
    return exp(-drawn) if resampling.replace else 1 - drawn
