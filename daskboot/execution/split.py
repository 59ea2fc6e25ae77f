"""The task graph for data larger than a worker's memory.

The rows are cut into blocks, and a stretch of replicates takes two passes over them. The first gathers what
the fits need, and merges it in a tree. The second predicts each block, adds to its sums, and writes them and
the rows' terms straight to storage. Workers hold a block at a time, and the client only figures.
"""

import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

import numpy as np
from dask.utils import format_bytes

from daskboot.checkpoint import Checkpoint, open_checkpoint
from daskboot.checkpoint.behaviour import Redo, confirm_behaviour
from daskboot.data.limits import at_most
from daskboot.engines.base import BlockEngine
from daskboot.engines.blockwise import FittedByBlock, FittedOnce, Fitter, Summed
from daskboot.errors import InputError
from daskboot.execution import split_tasks as tasks
from daskboot.execution.goal import Goal
from daskboot.execution.pool import Future, Pool, idle, tree
from daskboot.execution.split_tasks import Block, Scored, Share
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.plan import REFIT, Pass
from daskboot.stats.diagnosis.holdouts import HoldOut
from daskboot.stats.resampling import Bootstrap, Listed
from daskboot.stats.tally import BRANCHES, Tally, merge

MIN_BLOCK_ROWS = 500  # Below this, a block's fixed costs would take all the time.
MAX_BLOCK_ROWS = 2**18
MAX_GROUPS = 10_000_000  # Every worker holds all their names.
MAX_STRETCH = 10_000  # replicates
STRETCH_MEMORY = 0.1  # the share of a worker's memory for a stretch's gathered parts and fitted models
BLOCK_MEMORY = 0.5  # and for the blocks that its threads hold
ROW_COPIES = 6  # of a block's rows, from reading, converting and encoding them
TALLY_COPIES = 3  # of its sums: the earlier ones, the new ones, and those being written
DRAW_BYTES = 400  # for each row, in a batch's counts and predictions
GATHER_BYTES = 20  # for each gathered row, in its position and counts
FIT_COPIES = 4  # of a resample: its parts, their union, the repeated rows, and what the model makes of those
SAVE_BYTES_PER_SECOND = 1.5e8  # for writing sums and reading them back
SAVE_SHARE = 0.05  # the most of the time that saving should take
LEAST_SAVE_SECONDS = 5
# A fast engine fits anew for each block. That pays while all those fits together take no more rows than
# one pass over the data and this many resamples do, which is about how much faster than the model it is.
ENGINE_GAIN = 8
GATHERED_TOGETHER = 16  # replicates that share a fast engine's preparation of a block,
GATHERED_BLOCKS = 2  # as long as the rows that they draw are no more than this many blocks


@dataclass(frozen=True)
class MemoryBudget:
    memory: float  # of one worker
    threads: int  # that share it
    needed_whole: float

    def refusal(self, why: str) -> InputError:
        return InputError(
            f"The job needs about {format_bytes(int(self.needed_whole))} of memory in one process, and "
            f"{format_bytes(int(self.memory))} is available. {why} Ways out: a smaller max_samples "
            "(--max-samples), fewer features or rows (--features, --filter), Ridge or LinearRegression, which are "
            "exact at any size, or workers with more memory."
        )


def run_split(pool: Pool, job: Job, goal: Goal, checkpoint: Checkpoint | None, budget: MemoryBudget) -> Outcome:
    if job.scorers or job.plan.keeps_predictions:
        raise InputError(
            f"`scoring` and `return_predictions` need all rows in one process. That takes about "
            f"{format_bytes(int(budget.needed_whole))} of memory, and {format_bytes(int(budget.memory))} is available. "
            "Leave them out, or use fewer rows or resamples, or workers with more memory."
        )
    run = SplitRun(pool, job, goal, budget)
    if checkpoint:
        confirm_behaviour(checkpoint, run.job.plan, run.redo)
        return run.into(checkpoint, resumable=True)
    scratch = tempfile.mkdtemp(prefix="daskboot-")
    with open_checkpoint(scratch, {}, goal.n_resamples) as store:
        weakref.finalize(store.folder, shutil.rmtree, scratch, ignore_errors=True)  # once no result reads it
        return run.into(store, resumable=False)


class SplitRun:
    def __init__(self, pool: Pool, job: Job, goal: Goal, budget: MemoryBudget) -> None:
        self.pool = pool
        self.job = job
        self.goal = goal
        self.budget = budget
        self.n_units = job.plan.data.n_rows  # the rows or groups that can be drawn
        self.groups: Future | None = None  # all groups' names
        self.blocks = self._blocks(self._windows())
        self.fitters = dict(self._fitter(*each) for each in pool.fetch(pool.submit(tasks.decide), idle))
        self.job = job.decided(list(self.fitters))
        self.part_bytes = sum(self._part_bytes(served, fitter) for served, fitter in self.fitters.items())
        self.fit_bytes: float | None = None  # of one replicate's fitted models
        self.seconds_each: float | None = None
        self.resumed = self.stop = 0

    def into(self, store: Checkpoint, resumable: bool) -> Outcome:
        self.resumed = done = store.n_done
        while not (done and self.goal.reached(store.outcome().totals, self.job.loss, done)):
            self.stop, began = self.goal.stops(done + 1)[0], time.monotonic()
            stretch = range(done, min(self.stop, done + self._stretch_size(resumable)))
            self._run(stretch, store, keep_sums=resumable or stretch.stop < self.goal.n_resamples)
            done, self.seconds_each = stretch.stop, (time.monotonic() - began) / len(stretch)
        self.goal.on_progress(done, done, self.pool.link)
        return replace(store.outcome(), plan=self.job.plan, source=self.job.source)

    def redo(self, redos: Sequence[Redo]) -> Tally:
        """The records of replicates that a checkpoint already has. Nothing is written."""
        shares = [
            Share(
                each.served, self._redoing_fitter(each.served), range(each.replicate, each.replicate + 1), is_new=False
            )
            for each in redos
        ]
        records = []
        at_once = self._stretch_size(resumable=False) * len(self.fitters)
        for first in range(0, len(shares), at_once):
            fits = self._fits(shares[first : first + at_once])
            of_blocks = self.pool.map(tasks.redo, [(block, self.groups, fits) for block in self.blocks])
            records.append(self.pool.fetch(tree(self.pool, tasks.merge_records, of_blocks), idle))
        return Tally(self.job.loss, records=np.concatenate(records))

    def _redoing_fitter(self, served: Pass) -> Fitter:
        planned = self.fitters[self.job.plan.pass_of(served.models[0])]
        if isinstance(planned, Summed):  # It is exact, and a whole resample may not fit.
            return planned
        models = [self.job.models[at] for at in served.models]
        return FittedOnce(models) if served.engine == REFIT else FittedByBlock(models, served, together=1)

    def _fits(self, shares: list[Share], worth: Sequence[float] = ()) -> Future:
        """The first pass over the blocks, and the fits that follow from it."""
        pool = self.pool
        parts = pool.map(tasks.gather, [(block, self.groups, shares) for block in self.blocks], worth)
        gathered = tree(pool, tasks.merge_parts, parts)
        return tree(pool, tasks.bundle, pool.map(tasks.fit, [(gathered, at) for at in range(len(shares))]))

    def _run(self, stretch: range, store: Checkpoint, keep_sums: bool) -> None:
        pool = self.pool
        worth = [len(stretch) / len(self.blocks) / 2] * len(self.blocks)
        fits = self._fits(self._shares(stretch), worth)
        if self.fit_bytes is None:
            self.fit_bytes = pool.fetch(pool.submit(tasks.weigh, fits), self._tick) / len(stretch)
        with store.new_save() as name:
            target = tasks.Target(store.folder, name, keep_sums)
            calls = [(block, self.groups, fits, target.after(store.parts, block.window)) for block in self.blocks]
            scored: Scored = pool.fetch(tree(pool, tasks.merge_scored, pool.map(tasks.score, calls, worth)), self._tick)
            tally = Tally(self.job.loss, {}, scored.records, scored.warnings, scored.choices)
            tally = merge(store.outcome().tally, tally) if store.n_done else tally
            store.commit(name, self.job.outcome(tally, scored.totals, []), scored.parts)

    def _tick(self) -> None:
        self.goal.on_progress(min(self.resumed + self.pool.n_done, self.stop), self.stop, self.pool.link)

    def _shares(self, stretch: range) -> list[Share]:
        shares = []
        for served, fitter in self.fitters.items():
            own = self.job.resampling_of(served).runs(stretch)
            shares += [
                Share(served, fitter, own[at : at + fitter.together]) for at in range(0, len(own), fitter.together)
            ]
        return shares

    def _stretch_size(self, resumable: bool) -> int:
        """As many replicates as memory holds parts and models for, since each stretch reads the data twice."""
        size = STRETCH_MEMORY * self.budget.memory / (self.part_bytes + (self.fit_bytes or 0))
        if self.fit_bytes is None and any(isinstance(fitter, FittedOnce) for fitter in self.fitters.values()):
            size = min(size, self.pool.width)  # Nothing is known yet of how large its models are.
        if resumable:  # No more should be at stake than saving makes necessary.
            saving = self.job.tally_bytes / SAVE_BYTES_PER_SECOND / self.pool.width
            seconds = max(LEAST_SAVE_SECONDS, saving / SAVE_SHARE)
            size = min(size, max(BRANCHES, seconds / (self.seconds_each or np.inf)))
        return max(1, int(min(size, MAX_STRETCH)))

    def _windows(self) -> list[range]:
        sums_per_row = self.job.tally_bytes / self.job.survey.n_rows
        per_row = ROW_COPIES * self.job.row_bytes + TALLY_COPIES * sums_per_row + DRAW_BYTES
        most = int(min(MAX_BLOCK_ROWS, BLOCK_MEMORY * self.budget.memory / self.budget.threads / per_row))
        if most < MIN_BLOCK_ROWS:
            raise self.budget.refusal(f"Not even {MIN_BLOCK_ROWS} rows at a time fit.")
        windows: list[range] = []
        for start, stop in self.job.source.blocks():
            cuts = np.linspace(start, stop, 1 + ceil((stop - start) / most), dtype=int).tolist()
            windows += [range(*ends) for ends in pairwise(cuts)]
        return windows

    def _blocks(self, windows: list[range]) -> list[Block]:
        """Draws by class or by group depend on all blocks, which takes a pass of its own."""
        stratified = any(isinstance(scheme, Bootstrap) and scheme.stratify for scheme in self.job.resamplings)
        if not (stratified or self.job.plan.data.grouped):
            return [Block(window) for window in windows]
        groups = None
        sizes = None
        starts = []
        for future in self.pool.map(tasks.count_units, [(window,) for window in windows]):
            own = self.pool.fetch(future, idle)
            if own.groups is not None:
                groups = own.groups if groups is None else groups.append(own.groups).unique()
                at_most(len(groups), MAX_GROUPS, "groups in data larger than memory")
                self.n_units = len(groups)
            starts.append(own.class_starts if sizes is None else sizes)
            sizes = None if own.class_sizes is None else starts[-1] + own.class_sizes
        self.groups = self.pool.submit(tasks.hold, groups)
        return [Block(window, sizes, start) for window, start in zip(windows, starts, strict=True)]

    def _fitter(self, served: Pass, summing: BlockEngine | None) -> tuple[Pass, Fitter]:
        """How a pass is carried out, and its entry in the plan."""
        if summing is not None:
            return served, Summed(summing)
        n_drawn = self._n_drawn(served)
        room = self.budget.memory / (1 + FIT_COPIES * self.budget.threads) / (self.job.row_bytes + GATHER_BYTES)
        if n_drawn > room:
            raise self.budget.refusal(
                f"It cannot be summed block by block. {served.reason} A resample has {n_drawn:,} rows, "
                f"and about {int(room):,} fit."
            )
        models = [self.job.models[at] for at in served.models]
        gathered = "The data is larger than memory, so each resample's rows are gathered from all blocks."
        if served.engine == REFIT:
            return replace(served, reason=f"{gathered} {served.reason}"), FittedOnce(models)
        pays = len(self.blocks) * n_drawn <= self.job.survey.n_rows + ENGINE_GAIN * n_drawn
        if pays or self.job.engine == served.engine:
            spare = GATHERED_BLOCKS * len(self.blocks[0].window)
            fitting = GATHERED_TOGETHER if self.job.survey.n_rows <= spare else spare // max(n_drawn, 1)
            together = int(np.clip(fitting, 1, GATHERED_TOGETHER))
            return replace(served, reason=f"{gathered} {served.reason}"), FittedByBlock(models, served, together)
        reason = f"{gathered} A resample is so large that one fit for all blocks beats a fast one for each."
        return Pass(served.models, REFIT, reason), FittedOnce(models)

    def _n_drawn(self, served: Pass) -> int:
        """The most rows in a resample."""
        scheme = self.job.resampling_of(served)
        n_rows = self.job.plan.data.n_rows
        if isinstance(scheme, Listed):
            return max(map(len, scheme.resamples))
        if isinstance(scheme, Bootstrap):
            return round(n_rows * scheme.size(self.n_units) / self.n_units)
        return round(n_rows * scheme.sample) if isinstance(scheme, HoldOut) else n_rows

    def _part_bytes(self, served: Pass, fitter: Fitter) -> float:
        """The size of one replicate's merged parts."""
        if fitter.summary_bytes is None:
            return self._n_drawn(served) * (self.job.row_bytes + GATHER_BYTES)
        if fitter.summary_bytes > self.budget.memory / FIT_COPIES:
            raise self.budget.refusal(f"One replicate's sums of products take {format_bytes(fitter.summary_bytes)}.")
        return fitter.summary_bytes
