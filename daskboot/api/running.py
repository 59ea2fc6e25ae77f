"""Running one or several models on the same resamples."""

import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from daskboot.api.compiling import compiling_ahead
from daskboot.api.options import Options
from daskboot.api.planning import plan_job
from daskboot.api.study import Study
from daskboot.data.dataset import Source
from daskboot.data.open import open_source
from daskboot.execution.backend import Backend
from daskboot.execution.goal import Goal
from daskboot.outcome import Outcome
from daskboot.report.findings import not_converged, set_by_clipping
from daskboot.report.progress import progress_bar
from daskboot.results import Comparison, Decomposition, Diagnosis, result_of


def open_data(X: Any, y: Any, test: Any, **how: Any) -> tuple[Source, Source | None]:
    """The rows to draw from, and the test rows. `how` is for `open_source`."""
    source = open_source(X, y, **how)
    if test is None:
        return source, None
    # Test rows are never drawn, so they need no groups. A weight column is theirs too, if they are a table.
    theirs: dict[str, Any] = how | {"groups": None, "filters": None}
    if not (isinstance(how.get("sample_weight"), str) and isinstance(test[1], str)):
        theirs["sample_weight"] = None
    return source, open_source(test[0], test[1], **theirs)


def run(
    study: Study, source: Source, test: Source | None, options: Options, backend: Backend
) -> Decomposition | Comparison | Diagnosis:
    if options.checkpoint is not None and options.random_state is None:
        from daskboot.checkpoint import stored_seed

        options = replace(options, random_state=stored_seed(options.checkpoint))
    with ExitStack() as stack:
        job = plan_job(study, source, test, options, backend.mapper(source.in_memory))
        cap = job.plan.cap
        checkpoint = None
        if options.checkpoint is not None:
            from daskboot.checkpoint import identity, open_checkpoint

            same = identity(job, backend.mapper(job.source.in_memory))
            job = replace(job, plan=replace(job.plan, fingerprint=same["data"][0]))
            checkpoint = stack.enter_context(open_checkpoint(options.checkpoint, same, cap))
        if job.plan.predictions_folder is not None:
            from daskboot.checkpoint.predictions import PredictionFolder

            PredictionFolder(job.plan).require_own(is_resumed=bool(checkpoint and checkpoint.n_done))
        on_progress = stack.enter_context(progress_bar(options.progress))
        stack.enter_context(compiling_ahead(job))
        outcome = backend.run(job, Goal(cap, options.tol, options.resamples_per_task, on_progress), checkpoint)
    if outcome.plan.predictions_folder is not None:
        PredictionFolder(outcome.plan).cut_back(outcome.n_resamples)
    result = result_of(outcome)
    _pass_on_warnings(outcome)
    if not isinstance(result, Diagnosis) and result.converged is False:
        warnings.warn(not_converged(options.tol, cap), stacklevel=4)
    if isinstance(result, Comparison) and result.clipped:
        warnings.warn(set_by_clipping(list(map(repr, result.clipped))), stacklevel=4)
    return result


def _pass_on_warnings(outcome: Outcome) -> None:
    own = [each for each in outcome.plan.passes if not outcome.plan.models[each.models[0]].optional]
    for reason in dict.fromkeys(each.reason for each in own if each.unexpected):
        warnings.warn(f"{reason} The model was refitted, which gives the same answer more slowly.", stacklevel=5)
    for captured in outcome.tally.warnings:
        text = f"{captured.text} [{captured.count:,} times in {outcome.n_resamples:,} resamples]"
        warning: Warning = UserWarning(text)
        with suppress(TypeError):  # A category may want more than a message.
            warning = captured.category(text.removeprefix(f"{captured.category.__name__}: "))
        warnings.warn(warning, stacklevel=5)
