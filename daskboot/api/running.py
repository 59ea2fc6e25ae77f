"""The steps of every verb: open the data, prepare the models, plan the job, run it, and wrap its outcome."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from daskboot.api.compiling import compiling_ahead
from daskboot.api.held_out_scores import with_held_out_scores
from daskboot.api.lazy import computed_together
from daskboot.api.options import DEFAULT_RESAMPLES, Options
from daskboot.api.planning import plan_job
from daskboot.api.preparing import prepared_study
from daskboot.api.study import Study
from daskboot.data.dataset import Source
from daskboot.data.open import open_source
from daskboot.data.types import Map
from daskboot.execution.backend import Backend, open_backend
from daskboot.job import Job
from daskboot.models.secrets import hide_known
from daskboot.outcome import Outcome
from daskboot.plan import Origin, Plan
from daskboot.preparation.short_names import Task
from daskboot.problem import TargetForm
from daskboot.report.call import keywords_as_code
from daskboot.report.findings import not_converged, set_by_clipping
from daskboot.report.progress import progress_bar
from daskboot.results import AnyResult, Comparison, Diagnosis, result_of
from daskboot.stats.resampling import Forecast
from daskboot.stats.tally import CapturedWarning

_USERS_CALL = 3  # the stack level of a warning in `run_study`: above it are the verb, and then the user's code


@dataclass(frozen=True)
class CommandLine:
    """What a command adds to its call of a verb, under the keyword `_command_line`."""

    origin: Origin | None = None
    task: Task | None = None  # for short names
    by: Sequence[str] = ()  # columns that will be looked up after the run, so that a wrong name is found before it
    show_notes: Callable[[Sequence[str]], None] = lambda notes: None  # is given the set-up before the first fit
    is_stored: bool = False  # whether a report may reopen the data, and so must know if it has changed


def run_study(study: Study, X: object, y: object, keywords: dict[str, Any]) -> AnyResult:
    command_line: CommandLine = keywords.pop("_command_line", CommandLine())
    options = Options.of(keywords)
    begun = _plan_in_checkpoint(options)
    if begun and options.random_state is None:  # A run that leaves its seed to chance keeps the one that it picked.
        options = replace(options, random_state=begun.random_state)
    X, y, options = computed_together(X, y, options)
    with open_backend(options.client) as backend:
        on_workers = backend.mapper(in_memory=False)
        source, test = open_data(X, y, options, on_workers)
        for column in command_line.by:
            (test or source).column(column, 0, 0)
        study = prepared_study(study, source, test, options, on_workers, command_line.task)
        job = plan_job(study, source, test, _form_of(y, source), options, backend.mapper(source.in_memory))
        origin = command_line.origin
        if origin is not None:
            origin = replace(origin, command=hide_known(origin.command, study.secrets))
        job = replace(job, plan=replace(job.plan, origin=origin, keywords=keywords_as_code(keywords)))
        if begun:
            job = replace(job, plan=_continuing(job.plan, begun))
        command_line.show_notes(study.notes)
        if options.checkpoint is not None or command_line.is_stored:
            fingerprint = job.source.fingerprint(backend.mapper(job.source.in_memory))
            job = replace(job, plan=replace(job.plan, fingerprint=fingerprint))
        outcome = _run(job, options, backend)
    result = result_of(outcome)
    for warning in _warnings_about(outcome, result):
        warnings.warn(warning, stacklevel=_USERS_CALL)
    return result


def open_data(X: object, y: object, options: Options, run: Map = map) -> tuple[Source, Source | None]:
    """The rows to draw from, and any test rows that are a table of their own."""
    of_both: dict[str, Any] = {"features": options.features, "drop": options.dropped, "csv": options.csv, "run": run}
    of_both["meant"] = tuple(options.resampling.columns) if isinstance(options.resampling, Forecast) else ()
    weights = options.sample_weight
    source = open_source(X, y, filters=options.filters, groups=options.groups, sample_weight=weights, **of_both)
    if options.test_data is None:
        return source, None
    # Test rows are never drawn, so they need no groups. A table of test rows has the weight column too.
    X_test, y_test = options.test_data
    has_weight_column = isinstance(weights, str) and isinstance(y_test, str)
    return source, open_source(X_test, y_test, sample_weight=weights if has_weight_column else None, **of_both)


def _form_of(y: object, source: Source) -> TargetForm:
    """`source` has been surveyed."""
    is_labelled = bool(source.roles.target) or hasattr(y, "iloc")
    names = source.survey(labels=False).targets if is_labelled else ()
    return TargetForm(is_column=tuple(getattr(y, "shape", ()))[1:] == (1,), names=names)


def _plan_in_checkpoint(options: Options) -> Plan | None:
    if options.checkpoint is None:
        return None
    from daskboot.checkpoint import stored_plan

    return stored_plan(options.checkpoint)


def _continuing(plan: Plan, begun: Plan) -> Plan:
    """A run goes on as it began: with its sample of the rows, and by default with its 200 resamples."""
    plan = replace(plan, branched_rows=begun.branched_rows)
    if plan.tol_is_default and (begun.tol, begun.cap) == (None, DEFAULT_RESAMPLES):
        return replace(plan, tol=None, tol_is_default=False, cap=begun.cap)
    return plan


def _run(job: Job, options: Options, backend: Backend) -> Outcome:
    """Run a job while holding its checkpoint and its folder of predictions. Storage is slow to import."""
    with ExitStack() as stack:
        checkpoint = None
        if options.checkpoint is not None:
            from daskboot.checkpoint import identity, open_checkpoint

            checkpoint = stack.enter_context(open_checkpoint(options.checkpoint, identity(job), job.plan.cap))
        predictions = None
        if job.plan.predictions_folder is not None:
            from daskboot.checkpoint.predictions import PredictionFolder

            predictions = PredictionFolder(job.plan)
            predictions.require_own(is_resumed=bool(checkpoint and checkpoint.n_done))
        on_progress = stack.enter_context(progress_bar(options.progress))
        stack.enter_context(compiling_ahead(job))
        outcome = backend.run(job, checkpoint, options.resamples_per_task, on_progress)
        outcome = replace(outcome, models=job.models)
        if job.plan.kind == "diagnosis" and job.scorers:
            outcome = with_held_out_scores(outcome, job)
            if checkpoint:
                checkpoint.add_held_out_scores(outcome)
    if predictions is not None:
        predictions.cut_back(outcome.n_resamples)
    return outcome


def _warnings_about(outcome: Outcome, result: AnyResult) -> list[Warning]:
    plan = outcome.plan
    of_users_models = [each for each in plan.passes if not plan.role_of(each).may_fail]
    surprises = dict.fromkeys(each.reason for each in of_users_models if each.unexpected)
    texts = [f"{reason} The model was refitted, which gives the same answer more slowly." for reason in surprises]
    if plan.tol and not (plan.tol_is_default or isinstance(result, Diagnosis) or result.converged):
        texts.append(not_converged(plan.tol, plan.cap))
    if isinstance(result, Comparison) and result.clipped:
        texts.append(set_by_clipping(list(map(repr, result.clipped))))
    from_fits = [_with_count(captured, outcome.n_resamples) for captured in outcome.tally.warnings]
    return [*from_fits, *map(UserWarning, texts)]


def _with_count(captured: CapturedWarning, n_resamples: int) -> Warning:
    text = f"{captured.text} [{captured.count:,} times in {n_resamples:,} resamples]"
    with suppress(TypeError):  # A category's constructor may want more than a message.
        return captured.category(text.removeprefix(f"{captured.category.__name__}: "))
    return UserWarning(text)
