"""The method, as one task does it: draw, fit, predict, tally. And at the end, decompose."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
from sklearn import get_config

from daskboot.data.dataset import Source, Survey
from daskboot.engines.base import Predictions
from daskboot.engines.choice import footprint_of
from daskboot.engines.driver import Driver
from daskboot.engines.registry import Footprint
from daskboot.errors import FitError
from daskboot.models.built import name_of
from daskboot.models.confine import discarding_warnings
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import n_dummies
from daskboot.models.scorers import Scorer
from daskboot.outcome import Outcome, RowBlock
from daskboot.plan import Pass, Plan, Role
from daskboot.problem import FitParams, TargetForm
from daskboot.rows import Layout, Rows, Units
from daskboot.stats.batch import Batch
from daskboot.stats.decompose import RowTerms, Totals, decompose
from daskboot.stats.losses import Loss
from daskboot.stats.resampling import Resampling
from daskboot.stats.sums import BRANCHED_ROWS, RowSums, Sums, thinned
from daskboot.stats.tally import BRANCHES, RECORD, Choices, Scores, Tally

T = TypeVar("T")

DUMMY_BYTES = 8  # a float
ROWS_PER_THREAD = 20_000  # Fewer are decomposed before a thread would have started.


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
    sklearn_config: dict[str, Any] = field(default_factory=get_config)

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
        """For each model, the share of the rows that keep branches. A diagnosis's further fits need none."""
        share = min(1.0, BRANCHED_ROWS / self.plan.data.n_rows_to_score)
        return [share if model.role is Role.BASE else 0.0 for model in self.plan.models]

    @property
    def tally_bytes(self) -> int:
        n_sets = sum(BRANCHES * share + (share < 1) for share in self.branched_shares)
        return int(n_sets * self.loss.width * self.survey.n_rows * np.dtype(self.loss.dtype).itemsize)

    @property
    def model_names(self) -> str:
        """For an error that any of the models may have caused."""
        return " or ".join(dict.fromkeys(name_of(model) for model in self.models))

    @cached_property
    def row_bytes(self) -> float:
        """The size of a row, with the dummies that a model is set to make of it."""
        return self.survey.n_bytes / self.survey.n_rows + DUMMY_BYTES * max(map(n_dummies, self.models))

    @cached_property
    def footprints(self) -> set[Footprint]:
        """Those of the models that are fitted on all rows."""
        planned = zip(self.models, self.plan.models, strict=True)
        return {footprint_of(model, self.engine) for model, plan in planned if not plan.role.is_panel}

    def models_of(self, served: Pass) -> list[Estimator]:
        return [self.models[at] for at in served.models]

    def resampling_of(self, served: Pass) -> Resampling:
        return self.resamplings[served.models[0]]

    def read(self, window: range, units: Units | None = None) -> Rows:
        return Rows.of(self.source.read(window.start, window.stop), window, self.layout, units)

    def decided(self, passes: Sequence[Pass]) -> "Job":
        """The job with its plan complete."""
        return replace(self, plan=replace(self.plan, passes=tuple(passes)))

    def outcome(self, tally: Tally, totals: Totals, blocks: Sequence[RowBlock]) -> Outcome:
        return Outcome(self.plan, self.layout.classes, tally, totals, blocks, self.source)


# Takes a model's position, a replicate's number, its rows' positions among those up for prediction, and their values.
Keep = Callable[[int, int, np.ndarray, np.ndarray], None]


def run_replicates(
    job: Job, rows: Rows, drivers: dict[Pass, Driver], batches: Iterable[range], keep: Keep | None = None
) -> Tally:
    """Draw, fit, predict and tally some replicates of one branch."""
    sums: Sums = {}
    records: list[np.ndarray] = []
    choices: Choices = {}
    scores: Scores = {}
    for replicates in batches:
        for resampling, passes in _by_resampling(job, drivers):
            own = resampling.runs(replicates)
            if not own:
                continue
            batch = draw(job, rows, resampling, own)
            for served in passes:
                with recording_failure(job, served, batch, records):
                    predictions = drivers[served].fit_predict(batch)
                    records.append(tally(job, rows, served, batch, predictions, sums))
                    choices |= by_plan_position(served, predictions.choices)
                    scores |= by_plan_position(served, predictions.scores)
                    if keep is not None:
                        _keep_predictions(keep, rows, served, batch, predictions)
    sums = thinned(job.loss, sums, job.branched_shares)
    return Tally(job.loss, sums, np.concatenate(records, dtype=RECORD), choices=choices, scores=scores)


def draw(job: Job, rows: Rows, resampling: Resampling, replicates: Sequence[int]) -> Batch:
    return resampling.batch(rows.population, job.plan.random_state, np.array(replicates))


def tally(job: Job, rows: Rows, served: Pass, batch: Batch, predictions: Predictions, sums: Sums) -> np.ndarray:
    """Add the predictions of replicates of one branch to the rows' sums. Give a record for each model and replicate."""
    weights = None if rows.problem.weights is None else rows.problem.weights[batch.rows]
    records = _blank_records(served, batch)
    if not len(batch.rows):
        return records.ravel()
    records["n_oob"] = batch.n_scored
    records["refitted"] = predictions.refitted
    records["weight"] = batch.n_scored if weights is None else batch.sum_each(weights)
    branch = int(batch.replicates[0]) % BRANCHES
    for model, values, record in zip(served.models, predictions.values, records, strict=True):
        if (branch, model) not in sums:
            sums[branch, model] = RowSums(rows.window, np.zeros((job.loss.width, len(rows.y)), job.loss.dtype))
        with np.errstate(all="ignore"):
            losses = job.loss.add(sums[branch, model].values, rows.y, batch, values)
            record["loss"] = batch.sum_each(losses if weights is None else losses * weights)
        failed = batch.replicates[~np.isfinite(record["loss"])]
        if len(failed):
            name = name_of(job.models[model])
            raise FitError(f"{name} failed on replicate {failed[0]}: it {job.loss.demands}.")
    return records.ravel()


def by_plan_position(served: Pass, found: dict[tuple[int, int], T]) -> dict[tuple[int, int], T]:
    """What was found for each (model, replicate) of a pass, under the models' positions in the plan."""
    return {(served.models[at], replicate): each for (at, replicate), each in found.items()}


def summarise(job: Job, rows: Rows, sums: Sums, n_resamples: int, threads: int = 1) -> tuple[Totals, RowBlock]:
    """Decompose the sums into the terms of the rows that were up for prediction, and add those up."""
    first = rows.first_scored
    window = rows.window[first:]
    y = rows.y[first:].copy()  # It may be the caller's own array, which can change later.
    weights = None if rows.problem.weights is None else rows.problem.weights[first:].copy()
    terms = RowTerms.blank(job.loss, len(job.models), len(window))
    sums = thinned(job.loss, sums, job.branched_shares)
    n_branches = min(n_resamples, BRANCHES)

    def decompose_part(start: int, stop: int) -> Totals:
        own = slice(start, stop)
        own_weights = np.ones(stop - start) if weights is None else weights[own]
        return decompose(
            job.loss, sums, job.branched_shares, n_branches, y[own], own_weights, window[own], terms[:, own]
        )

    n_parts = min(threads, 1 + len(window) // ROWS_PER_THREAD)
    cuts = np.linspace(0, len(window), 1 + n_parts, dtype=int)
    with ThreadPoolExecutor(n_parts) as pool:
        mapper = pool.map if n_parts > 1 else map
        totals = reduce(add, mapper(decompose_part, cuts, cuts[1:]))
    groups = None if rows.population.tested else rows.problem.groups
    return totals, RowBlock(window.start, rows.index[first:], y, weights, groups, terms)


def _by_resampling(job: Job, passes: Iterable[Pass]) -> list[tuple[Resampling, list[Pass]]]:
    """Passes share their draws if they have the very same resampling. Equal ones may differ: 1 row, or 1.0 of all."""
    sharing: dict[int, list[Pass]] = {}
    for served in passes:
        sharing.setdefault(id(job.resampling_of(served)), []).append(served)
    return [(job.resampling_of(each[0]), each) for each in sharing.values()]


def _keep_predictions(keep: Keep, rows: Rows, served: Pass, batch: Batch, predictions: Predictions) -> None:
    for r in np.flatnonzero(batch.n_scored).tolist():
        positions = batch.rows[batch.span(r)] - np.uint32(rows.first_scored)
        for model, values in zip(served.models, predictions.values, strict=True):
            keep(model, int(batch.replicates[r]), positions, values[batch.span(r)])


def _blank_records(served: Pass, batch: Batch) -> np.ndarray:
    records = np.zeros((len(served.models), len(batch)), RECORD)
    records["model"] = np.array(served.models)[:, None]
    records["replicate"] = batch.replicates
    records["n_drawn"] = batch.n_drawn
    return records


@contextmanager
def forgiving(job: Job, served: Pass) -> Iterator[None]:
    """Fits whose role may fail give no warnings, and their failure only ends the block."""
    if not job.plan.role_of(served).may_fail:
        yield
        return
    with discarding_warnings(), suppress(FitError):
        yield


@contextmanager
def recording_failure(job: Job, served: Pass, batch: Batch, records: list[np.ndarray]) -> Iterator[None]:
    """Fits that may fail, and do, leave records with a loss of NaN."""
    with forgiving(job, served):
        yield
        return
    failed = _blank_records(served, batch).ravel()
    failed["loss"] = np.nan
    records.append(failed)
