"""The method, as one task does it: draw, fit, predict, tally.

The rows come in blocks. Data that fits in memory is one block, on which an engine has been prepared. From several
blocks an engine first gathers what its fits need.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from sklearn import get_config

from daskboot.data.dataset import Source, Survey
from daskboot.engines.base import BlockDraws, BlockEngine, Fits, Gatherer, Predictions, Rereader
from daskboot.engines.blockwise import Gathering
from daskboot.engines.driver import Driver
from daskboot.engines.refit import Refit
from daskboot.engines.scoring import engines_output
from daskboot.errors import FitError, InputError, Unsupported
from daskboot.models.built import name_of
from daskboot.models.confine import discarding_warnings
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import n_dummies
from daskboot.models.scorers import Scorer
from daskboot.plan import REFIT, Pass, Plan, Role
from daskboot.problem import FitParams, Problem, TargetForm
from daskboot.rows import Block, Layout, Rows
from daskboot.stats.batch import Batch
from daskboot.stats.losses import Loss
from daskboot.stats.resampling import Resampling, all_rows
from daskboot.stats.tally import APPARENT

DUMMY_BYTES = 8  # a float


@dataclass(frozen=True)
class Split:
    """How a job runs on data that no process can hold."""

    blocks: Sequence[Block]
    folder: str  # where each block's sums and terms are stored
    memory: float  # the bytes that a process has for the job
    threads: int  # that share them
    block_bytes: float  # that a thread takes for the block that it is working on

    @property
    def for_fits(self) -> float:
        """The most that one replicate can have."""
        return self.memory - self.block_bytes

    @property
    def for_each_thread(self) -> float:
        """What a thread has for its fits while all threads work."""
        return self.memory / self.threads - self.block_bytes


@dataclass(frozen=True)
class Job:
    """The objects that a plan speaks of. It is sent to every worker once."""

    plan: Plan
    source: Source
    survey: Survey
    models: Sequence[Estimator]
    resamplings: Sequence[Resampling]  # one for each model
    loss: Loss
    engine: str  # as it was asked for
    params: FitParams = field(default_factory=FitParams)
    target_form: TargetForm = field(default_factory=TargetForm)
    copies: np.ndarray | None = None  # a code for each drawable row, if copies of a row are drawn as one group
    scorers: Sequence[Scorer] = ()
    prediction_bytes: int = 0  # to hold every prediction, if that was asked for
    split: Split | None = None
    sklearn_config: dict[str, Any] = field(default_factory=get_config)

    @property
    def blocks(self) -> Sequence[Block]:
        return self.split.blocks if self.split else [Block(range(self.survey.n_rows))]

    @property
    def layout(self) -> Layout:
        classes = None if self.loss.output == "value" else self.survey.labels
        return Layout(
            self.survey.n_rows,
            self.plan.data.n_rows,
            self.loss.output,
            classes,
            self.resamplings[0].own_strata,
            self.params,
            self.target_form,
            self.copies,
        )

    @cached_property
    def branched_shares(self) -> list[float]:
        """For each tallied model, the share of the rows that keep branches. A diagnosis's further fits need none."""
        share = min(1.0, self.plan.branched_rows / self.plan.data.n_rows_to_score)
        return [share if model.role is Role.BASE else 0.0 for model in self.plan.models[: self.plan.n_tallied]]

    @cached_property
    def row_bytes(self) -> float:
        """The size of a row, with the dummies that a model is set to make of it."""
        return self.survey.n_bytes / self.survey.n_rows + DUMMY_BYTES * max(map(n_dummies, self.models))

    @property
    def scorers_read_model(self) -> bool:
        return any(scorer.reads == "model" for scorer in self.scorers)

    @property
    def model_names(self) -> str:
        """For an error that any of the models may have caused."""
        return " or ".join(dict.fromkeys(name_of(model) for model in self.models))

    def models_of(self, served: Pass) -> list[Estimator]:
        return [self.models[at] for at in served.models]

    def resampling_of(self, served: Pass) -> Resampling:
        return self.resamplings[served.models[0]]

    def problem_for(self, model: int, problem: Problem) -> Problem:
        """The rows as a model's engine takes them. It must predict what the loss and the scorers both need."""
        problem = problem.giving(engines_output(self.loss.output, self.scorers))
        is_own_model = self.plan.models[model].role.is_panel
        return replace(problem, params=FitParams()) if is_own_model and problem.params else problem


@dataclass(frozen=True)
class Bundle:
    """Replicates of one pass that are fitted together."""

    served: Pass
    replicates: tuple[int, ...]


@dataclass(frozen=True)
class Predicted:
    """What a bundle's fits say of one block."""

    bundle: Bundle
    rows: Rows
    batch: Batch
    problem: Problem  # the rows as they were predicted
    predictions: Predictions
    fits: Fits | None  # unless each was dropped as soon as it had predicted


class Step(Protocol):
    """Something that is done with the predictions. `execution/steps.py` has the tally, the scores and keeping them."""

    def add(self, predicted: Predicted) -> None: ...

    def finish(self, bundle: Bundle, has_failed: bool) -> None:
        """The bundle has predicted all blocks."""


class ReadRows(Protocol):
    def __call__(self, with_features: bool = True) -> Iterable[Rows]: ...


# How far each bundle has come. A driver holds its rows, the next two have yet to read theirs, and None has failed.
Fitters = dict[Bundle, Driver | BlockEngine | Gatherer | Rereader | Fits | None]
Parts = dict[Bundle, Any]  # what the gatherers have gathered


def run_replicates(job: Job, read_blocks: ReadRows, fitters: Fitters, steps: Sequence[Step]) -> None:
    """Fit some replicates, and hand their predictions to the steps."""
    fitters = fitters | {
        bundle: _fit_by_rereading(job, bundle, fitter, read_blocks)
        for bundle, fitter in fitters.items()
        if isinstance(fitter, Rereader)
    }
    while gatherers(fitters):
        fitters = fit(job, fitters, gather(job, read_blocks(), fitters))
    failed = {bundle for bundle, fitter in fitters.items() if fitter is None}
    for rows in read_blocks():
        for bundle, batch in draw(job, rows, [each for each in fitters if each not in failed]):
            with _forgiving(job, bundle, failed):
                predicted = predict(job, rows, bundle, batch, fitters[bundle])
                for step in steps:
                    step.add(predicted)
    for bundle in fitters:
        for step in steps:
            step.finish(bundle, bundle in failed)


def draw(job: Job, rows: Rows, bundles: Iterable[Bundle]) -> Iterator[tuple[Bundle, Batch]]:
    """Bundles share their draws if they have the very same resampling. Equal ones may differ: 1 row, or 1.0 of all."""
    for _, same in groupby(bundles, lambda bundle: (id(job.resampling_of(bundle.served)), bundle.replicates)):
        first, *others = same
        batch_of = all_rows if first.replicates == (APPARENT,) else job.resampling_of(first.served).batch
        batch = batch_of(rows.population, job.plan.random_state, np.array(first.replicates))
        yield from ((bundle, batch) for bundle in (first, *others))


def gather(job: Job, blocks: Iterable[Rows], fitters: Fitters) -> Parts:
    """What each bundle needs of some blocks: sums, or its drawn rows. A bundle that fails has no part."""
    return reduce(partial(merge_parts, fitters), (_gather_from(job, rows, fitters) for rows in blocks))


def _gather_from(job: Job, rows: Rows, fitters: Fitters) -> Parts:
    engines = gatherers(fitters)
    parts = {}
    for bundle, batch in draw(job, rows, engines):
        with _forgiving(job, bundle, set()):
            parts[bundle] = engines[bundle].gather(_block_draws(job, rows, bundle, batch))
    return parts


def merge_parts(fitters: Fitters, *blocks: Parts) -> Parts:
    complete = {each: engine for each, engine in gatherers(fitters).items() if all(each in own for own in blocks)}
    return {bundle: engine.merge(*(parts[bundle] for parts in blocks)) for bundle, engine in complete.items()}


def fit(job: Job, fitters: Fitters, parts: Parts) -> Fitters:
    """Put in each gatherer's place its fits, or its next pass."""
    fitters = dict(fitters)
    for bundle, engine in gatherers(fitters).items():
        fitters[bundle] = None
        if bundle in parts:
            with _forgiving(job, bundle, set()):
                fitters[bundle] = engine.solve(parts[bundle])
    return fitters


def predict(job: Job, rows: Rows, bundle: Bundle, batch: Batch, fitter: Any) -> Predicted:
    """`fitter` is the bundle's fits, or a driver that makes them now."""
    problem = job.problem_for(bundle.served.models[0], rows.problem)
    if isinstance(fitter, Driver) and not (job.scorers and isinstance(fitter.engine, Refit)):
        return Predicted(bundle, rows, batch, problem, fitter.fit_predict(batch), fits=None)
    fits = fitter.fit(batch) if isinstance(fitter, Driver) else fitter
    if fits.real(0, 0) is not None:  # A real model may have a threshold of its own, so it is asked for its labels.
        problem = problem.giving(job.loss.output)
    return Predicted(bundle, rows, batch, problem, fits.predict(problem, batch), fits)


def gatherers(fitters: Fitters) -> dict[Bundle, Gatherer]:
    return {bundle: fitter for bundle, fitter in fitters.items() if isinstance(fitter, Gatherer)}


def _fit_by_rereading(job: Job, bundle: Bundle, engine: Rereader, read_blocks: ReadRows) -> Fits | Gatherer | None:
    """A replicate that the engine declines is gathered and refitted, if there is room."""

    def read(with_features: bool = True) -> Iterator[BlockDraws]:
        for rows in read_blocks(with_features):
            ((_, batch),) = draw(job, rows, [bundle])
            yield _block_draws(job, rows, bundle, batch)

    served = bundle.served
    with _forgiving(job, bundle, set()):
        if (fits := engine.fit_from(read)) is not None:
            return fits
        if served.has_room_to_refit:
            return Gathering(job.models_of(served), replace(served, engine=REFIT))
        raise Unsupported(
            f"Only its own fit can take those of replicate {bundle.replicates[0]}, and has no room for them. Look for "
            "a feature or a class with next to no values."
        )
    return None


def _block_draws(job: Job, rows: Rows, bundle: Bundle, batch: Batch) -> BlockDraws:
    return BlockDraws(job.problem_for(bundle.served.models[0], rows.problem), rows.population.window.start, batch)


@contextmanager
def _forgiving(job: Job, bundle: Bundle, failed: set[Bundle]) -> Iterator[None]:
    """Fits whose role may fail give no warnings, and their failure is only noted."""
    if job.plan.role_of(bundle.served).may_fail:
        try:
            with discarding_warnings():
                yield
        except (FitError, Unsupported):
            failed.add(bundle)
        return
    try:
        yield
    except Unsupported as reason:  # The engine was chosen on a sample, which did not show it.
        raise InputError(f"Some rows do not suit the model. {reason}") from None
