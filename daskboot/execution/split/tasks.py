"""The tasks of a split run, in the order in which they run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa

from daskboot.checkpoint.folder import Folder
from daskboot.checkpoint.manifest import MANIFEST
from daskboot.checkpoint.tables import Part, read_sums, write_part
from daskboot.engines.base import BlockEngine, Fits, Predictions
from daskboot.errors import InputError, Unsupported
from daskboot.execution.context import WorkerContext
from daskboot.execution.drivers import choose_on_sample
from daskboot.job import Job, by_plan_position, draw, forgiving, recording_failure, summarise, tally
from daskboot.plan import Pass
from daskboot.problem import Problem
from daskboot.rows import Rows, Units
from daskboot.stats.batch import Batch
from daskboot.stats.decompose import Totals
from daskboot.stats.sums import Sums, merged, thinned
from daskboot.stats.tally import RECORD, CapturedWarning, Choices, counted

# Engines are chosen on this many runs of this many rows, from all over the data: a column may start late.
SAMPLE_RUNS = 5
SAMPLE_RUN_ROWS = 400
PASSES_OVER_BLOCKS = 2  # for each stretch: `gather` and `score`


@dataclass(frozen=True)
class Candidate:
    """A pass as it was chosen on a sample, before its cost over all blocks is weighed."""

    served: Pass
    summing: Any  # its engine, if that sums over blocks


@dataclass(frozen=True)
class Share:
    """Some replicates of one pass."""

    served: Pass
    fitter: BlockEngine | None
    replicates: Sequence[int]
    is_new: bool = True  # Otherwise they are redone as a check, which is no progress.


@dataclass(frozen=True)
class Block:
    """Rows that one task holds."""

    window: range
    class_sizes: np.ndarray | None = None  # as in `Units`
    class_starts: np.ndarray | None = None


@dataclass(frozen=True)
class ShareStates:
    """What has been made of each share so far: gathered parts, and later fitted models."""

    items: list[tuple[Share, Any]]
    warnings: tuple[CapturedWarning, ...] = ()


@dataclass(frozen=True)
class Destination:
    """Where a block's results go, and where its sums so far lie."""

    folder: Folder
    save: str
    keep_sums: bool
    earlier: Sequence[Part]

    def of(self, window: range) -> "Destination":
        """With only those earlier parts that overlap these rows."""
        overlapping = [part for part in self.earlier if part["start"] < window.stop and part["stop"] > window.start]
        return replace(self, earlier=overlapping)


@dataclass(frozen=True)
class Scored:
    records: np.ndarray
    totals: Totals
    parts: list[Part]
    warnings: tuple[CapturedWarning, ...]
    choices: Choices


def decide(context: WorkerContext) -> list[Candidate]:
    job = context.job
    n_rows = job.plan.data.n_rows
    length = min(SAMPLE_RUN_ROWS, max(1, n_rows // SAMPLE_RUNS))
    starts = np.unique(np.linspace(0, n_rows - length, SAMPLE_RUNS, dtype=int)).tolist()
    sample = Problem.stacked([job.read(range(start, start + length), Units()).problem for start in starts])
    with context.fitting():
        choices = choose_on_sample(job, sample)
    candidates = []
    for choice in choices:
        engine = choice.driver.engine
        summing = engine if isinstance(engine, BlockEngine) else None
        candidates.append(Candidate(choice.decision, summing))
    return candidates


def count_units(context: WorkerContext, window: range) -> Units:
    return context.job.read(window).units


def share_groups(context: WorkerContext, groups: pd.Index | None) -> pd.Index | None:
    """Send the groups' names once, not with every task."""
    return groups


def gather(context: WorkerContext, block: Block, groups: pd.Index | None, shares: list[Share]) -> ShareStates:
    with _working_on(context, block, groups) as (rows, warnings):
        items = []
        for share in shares:
            batch = _draw(context, rows, share)
            items.append((share, share.fitter and share.fitter.gather(rows.problem, block.window.start, batch)))
            context.advance(_progress(context, block.window, share))
    return ShareStates(items, counted(warnings))


def merge_parts(context: WorkerContext, *blocks: ShareStates) -> ShareStates:
    items = []
    for at, (share, _) in enumerate(blocks[0].items):
        parts = [block.items[at][1] for block in blocks]
        items.append((share, share.fitter and share.fitter.merge(*parts)))
    return ShareStates(items, _merged_warnings(blocks))


def fit(context: WorkerContext, gathered: ShareStates, at: int) -> ShareStates:
    share, parts = gathered.items[at]
    fits = None
    with context.fitting() as warnings, forgiving(context.job, share.served):
        fits = share.fitter and share.fitter.solve(parts)
    return ShareStates([(share, fits)], counted(warnings))


def merge_fits(context: WorkerContext, *fitted: ShareStates) -> ShareStates:
    return ShareStates([item for each in fitted for item in each.items], _merged_warnings(fitted))


def pickled_size(context: WorkerContext, fits: ShareStates) -> int:
    return sum(len(cloudpickle.dumps(fitted)) for _, fitted in fits.items)


def score(
    context: WorkerContext, block: Block, groups: pd.Index | None, fits: ShareStates, destination: Destination
) -> Scored:
    job = context.job
    window = block.window
    if destination.folder.read(MANIFEST) is None:
        raise InputError(
            f"Data larger than memory needs a folder that the workers share, and they do not see "
            f"{destination.folder.name}. Give a checkpoint on a shared filesystem or an object store."
        )
    with _working_on(context, block, groups) as (rows, warnings):
        sums: Sums = {}
        records, choices = _predict_and_tally(context, rows, fits, sums)
        earlier = read_sums(destination.folder, destination.earlier, job.loss, window)
        sums = merged(job.loss, [earlier, thinned(job.loss, sums, job.branched_shares)])
        n_resamples = 1 + max(share.replicates[-1] for share, _ in fits.items)
        totals, terms = summarise(job, rows, sums, n_resamples)
        part = write_part(destination.folder, destination.save, window, terms, sums if destination.keep_sums else None)
    if window.start == 0:  # Every block gets the fits, but their warnings count once.
        warnings += fits.warnings
    return Scored(records, totals, [part], counted(warnings), choices)


def redo(context: WorkerContext, block: Block, groups: pd.Index | None, fits: ShareStates) -> np.ndarray:
    with _working_on(context, block, groups) as (rows, _):
        return _predict_and_tally(context, rows, fits, {})[0]


def merge_records(context: WorkerContext, *blocks: np.ndarray) -> np.ndarray:
    """The same replicates' records, over all their blocks."""
    records = blocks[0].copy()
    for name in ("n_drawn", "n_oob", "loss", "weight"):
        records[name] = sum(block[name] for block in blocks)
    records["refitted"] = np.max([block["refitted"] for block in blocks], axis=0)
    return records


def merge_scored(context: WorkerContext, *blocks: Scored) -> Scored:
    records = merge_records(context, *(block.records for block in blocks))
    totals = reduce(add, (block.totals for block in blocks))
    choices = {key: chosen for block in blocks for key, chosen in block.choices.items()}
    parts = [part for block in blocks for part in block.parts]
    return Scored(records, totals, parts, _merged_warnings(blocks), choices)


def _predict_and_tally(context: WorkerContext, rows: Rows, fits: ShareStates, sums: Sums) -> tuple[np.ndarray, Choices]:
    records: list[np.ndarray] = []
    choices: Choices = {}
    for share, fitted in fits.items:
        batch = _draw(context, rows, share)
        predictions = _predict(context.job, rows, share, fitted, batch)
        choices |= by_plan_position(share.served, predictions.choices)
        for r in range(len(batch)):  # Consecutive replicates are of different branches.
            own = replace(predictions, values=predictions.values[:, batch.span(r)], refitted=predictions.refitted[[r]])
            one = batch.only(r)
            with recording_failure(context.job, share.served, one, records):
                records.append(tally(context.job, rows, share.served, one, own, sums))
        context.advance(_progress(context, rows.window, share))
    return np.concatenate(records, dtype=RECORD), choices


def _predict(job: Job, rows: Rows, share: Share, fitted: Fits | None, batch: Batch) -> Predictions:
    """Optional fits that have failed, or fail now, predict NaN."""
    if fitted is not None:
        with forgiving(job, share.served):
            return fitted.predict(rows.problem, batch)
    values = np.full((len(share.served.models), len(batch.rows), rows.problem.width), np.nan)
    return Predictions.of(values, np.zeros(len(batch), bool))


def _draw(context: WorkerContext, rows: Rows, share: Share) -> Batch:
    return draw(context.job, rows, context.job.resampling_of(share.served), share.replicates)


@contextmanager
def _working_on(
    context: WorkerContext, block: Block, groups: pd.Index | None
) -> Iterator[tuple[Rows, list[CapturedWarning]]]:
    window = block.window
    try:
        with context.fitting() as warnings:
            yield context.job.read(window, Units(groups, block.class_sizes, block.class_starts)), warnings
    except Unsupported as reason:  # The sample did not show it.
        raise InputError(f"Rows {window.start:,} to {window.stop - 1:,} do not suit the model. {reason}") from None
    finally:
        pa.default_memory_pool().release_unused()


def _progress(context: WorkerContext, window: range, share: Share) -> float:
    """How many whole replicates one pass of a share over a block amounts to."""
    if not share.is_new:
        return 0
    job = context.job
    of_models = len(share.served.models) / len(job.models)
    of_rows = len(window) / job.survey.n_rows
    return len(share.replicates) * of_models * of_rows / PASSES_OVER_BLOCKS


def _merged_warnings(results: Sequence[ShareStates | Scored]) -> tuple[CapturedWarning, ...]:
    return counted(captured for result in results for captured in result.warnings)
