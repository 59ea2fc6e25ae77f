"""From a job's models to their drivers: choosing each one's engine, or following a choice that was made elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from daskboot.engines.choice import ANY_FAST, Choice, choose, driver_for
from daskboot.engines.driver import Driver
from daskboot.engines.scoring import ScoringDriver, engines_output
from daskboot.engines.subset import SubsetDriver
from daskboot.job import Job
from daskboot.plan import REFIT, Pass
from daskboot.problem import FitParams, Problem
from daskboot.rows import Rows


def choose_on_rows(job: Job, rows: Rows) -> list[Choice]:
    """A choice for each pass."""

    def choose_for(positions: list[int]) -> list[Choice]:
        models = [job.models[at] for at in positions]
        problem, used = _rows_for(job, rows, positions[0])
        if any(scorer.reads == "model" for scorer in job.scorers):
            choices = [_explained(each, "A scorer needs the fitted model.") for each in choose(models, problem, REFIT)]
        else:
            choices = choose(models, problem, _wanted(job, positions[0]))
        return [Choice(each.decision, _wrapped(job, rows, each.driver, used)) for each in choices]

    return _for_each_resampling(job, choose_for)


def choose_on_sample(job: Job, sample: Problem) -> list[Choice]:
    """The same, for data larger than memory."""

    def choose_for(positions: list[int]) -> list[Choice]:
        return choose([job.models[at] for at in positions], sample, _wanted(job, positions[0]), split=True)

    return _for_each_resampling(job, choose_for)


def build_driver(job: Job, rows: Rows, served: Pass) -> Driver:
    problem, used = _rows_for(job, rows, served.models[0])
    return _wrapped(job, rows, driver_for(served, job.models_of(served), problem), used)


def identities(job: Job, positions: Sequence[int]) -> tuple[int, ...]:
    """Entries of a plan that have the very same models share their drivers, and so must use the same rows."""
    return tuple(id(job.models[at]) for at in positions)


def _for_each_resampling(job: Job, choose_for: Callable[[list[int]], list[Choice]]) -> list[Choice]:
    """Models under the same resampling are chosen for together, and come together."""
    users: dict[int, list[int]] = {}
    for at, resampling in enumerate(job.resamplings):
        users.setdefault(id(resampling), []).append(at)
    made: dict[tuple[int, ...], list[Choice]] = {}
    choices = []
    for positions in users.values():
        key = identities(job, positions)
        if key not in made:
            made[key] = choose_for(positions)
        for choice in made[key]:
            in_plan = tuple(positions[at] for at in choice.decision.models)
            choices.append(Choice(replace(choice.decision, models=in_plan), choice.driver))
    return choices


def _wanted(job: Job, model: int) -> str:
    return ANY_FAST if job.plan.models[model].role.is_panel else job.engine


def _explained(choice: Choice, reason: str) -> Choice:
    return Choice(replace(choice.decision, reason=reason), choice.driver)


def _rows_for(job: Job, rows: Rows, model: int) -> tuple[Problem, np.ndarray | None]:
    """The rows that a model's resampling uses, and their positions unless they are all."""
    problem = rows.problem.giving(engines_output(job.loss.output, job.scorers))
    if job.plan.models[model].role.is_panel:
        problem = replace(problem, params=FitParams())
    used = job.resamplings[model].rows_used(rows.population, job.plan.random_state)
    return (problem, None) if used is None else (problem.take(used), used)


def _wrapped(job: Job, rows: Rows, driver: Driver, used: np.ndarray | None) -> Driver:
    if job.scorers:
        return ScoringDriver(driver, rows.problem, job.scorers, job.plan.data.n_rows)
    return driver if used is None else SubsetDriver(driver, used)
