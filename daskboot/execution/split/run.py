"""Running the stretches of a split job, each into the checkpoint."""

import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from daskboot.checkpoint import Checkpoint, open_checkpoint
from daskboot.checkpoint.behaviour import Redo, confirm_behaviour
from daskboot.engines.blockwise import Gathering
from daskboot.errors import InputError
from daskboot.execution.goal import Goal
from daskboot.execution.pool import Future, Pool, Task, idle, tree
from daskboot.execution.split import tasks
from daskboot.execution.split.blocks import partition
from daskboot.execution.split.budget import MemoryBudget
from daskboot.execution.split.fitters import choose_fitter
from daskboot.execution.split.tasks import Destination, Scored, Share
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.stats.tally import BRANCHES, Tally, merge

MAX_STRETCH = 10_000  # replicates
SAVE_BYTES_PER_SECOND = 1.5e8  # for writing sums and reading them back
SAVE_SHARE = 0.05  # the most of the time that saving should take
LEAST_SAVE_SECONDS = 5


def run_split(pool: Pool, job: Job, goal: Goal, checkpoint: Checkpoint | None, budget: MemoryBudget) -> Outcome:
    if job.scorers or job.plan.keeps_predictions:
        raise InputError(
            f"`scoring` and `return_predictions` need all rows in one process. {budget.shortfall} "
            "Leave them out, or use fewer rows or resamples, or workers with more memory."
        )
    run = SplitRun(pool, job, goal, budget)
    if checkpoint:
        confirm_behaviour(checkpoint, run.job.plan, run.redo)
        return run.run(checkpoint, resumable=True)
    scratch = tempfile.mkdtemp(prefix="daskboot-")
    with open_checkpoint(scratch, {}, goal.n_resamples) as store:
        weakref.finalize(store.folder, shutil.rmtree, scratch, ignore_errors=True)  # once no result reads it
        return run.run(store, resumable=False)


class SplitRun:
    def __init__(self, pool: Pool, job: Job, goal: Goal, budget: MemoryBudget) -> None:
        self._pool = pool
        self._goal = goal
        self._budget = budget
        self._partition = partition(pool, job, budget)
        candidates = pool.fetch(pool.submit(tasks.decide), idle)
        choices = [choose_fitter(job, self._partition, budget, candidate) for candidate in candidates]
        self._fitters = {choice.decision: choice.fitter for choice in choices}
        self.job = job.decided(list(self._fitters))
        # What one replicate takes. The last two are known only after the first stretch.
        self._part_bytes = sum(choice.part_bytes for choice in choices)
        self._model_bytes: float | None = None
        self._seconds_each = inf
        self._n_resumed = 0
        self._stop = 0  # the next B at which the run may end

    def run(self, store: Checkpoint, resumable: bool) -> Outcome:
        goal = self._goal
        self._n_resumed = n_done = store.n_done
        while not (n_done and goal.reached(store.outcome().totals, self.job.loss, n_done)):
            self._stop = goal.stops(n_done + 1)[0]
            stretch = range(n_done, self._stop)[: self._stretch_size(resumable)]
            began = time.monotonic()
            self._run_stretch(stretch, store, keep_sums=resumable or stretch.stop < goal.n_resamples)
            self._seconds_each = (time.monotonic() - began) / len(stretch)
            n_done = stretch.stop
        goal.on_progress(n_done, n_done, self._pool.link)
        return replace(store.outcome(), plan=self.job.plan, source=self.job.source)

    def redo(self, redos: Sequence[Redo]) -> Tally:
        """The records of replicates that a checkpoint already has. Nothing is written."""
        shares = [self._share_to_redo(each) for each in redos]
        at_once = self._stretch_size(resumable=False) * len(self._fitters)
        records = []
        for first in range(0, len(shares), at_once):
            fits = self._gather_and_fit(shares[first : first + at_once])
            merged = self._over_blocks(tasks.redo, tasks.merge_records, fits)
            records.append(self._pool.fetch(merged, idle))
        return Tally(self.job.loss, records=np.concatenate(records))

    def _run_stretch(self, stretch: range, store: Checkpoint, keep_sums: bool) -> None:
        pool = self._pool
        progress = len(stretch) / tasks.PASSES_OVER_BLOCKS
        fits = self._gather_and_fit(self._shares(stretch), progress)
        if self._model_bytes is None:
            self._model_bytes = pool.fetch(pool.submit(tasks.pickled_size, fits), self._tick) / len(stretch)
        with store.new_save() as name:
            destination = Destination(store.folder, name, keep_sums, earlier=store.parts)
            calls = [
                (block, self._partition.group_names, fits, destination.of(block.window))
                for block in self._partition.blocks
            ]
            merged = tree(pool, tasks.merge_scored, pool.map(tasks.score, calls, self._for_each_block(progress)))
            scored: Scored = pool.fetch(merged, self._tick)
            tally = Tally(self.job.loss, {}, scored.records, scored.warnings, scored.choices)
            if store.n_done:
                tally = merge(store.outcome().tally, tally)
            store.commit(name, self.job.outcome(tally, scored.totals, []), scored.parts)

    def _gather_and_fit(self, shares: list[Share], progress: float = 0) -> Future:
        """The first pass over the blocks, and the fits that follow from it."""
        gathered = self._over_blocks(tasks.gather, tasks.merge_parts, shares, progress)
        calls = [(gathered, at) for at in range(len(shares))]
        return tree(self._pool, tasks.merge_fits, self._pool.map(tasks.fit, calls))

    def _over_blocks(self, task: Task, combine: Task, argument: object, progress: float = 0) -> Future:
        calls = [(block, self._partition.group_names, argument) for block in self._partition.blocks]
        return tree(self._pool, combine, self._pool.map(task, calls, self._for_each_block(progress)))

    def _for_each_block(self, progress: float) -> list[float]:
        n_blocks = len(self._partition.blocks)
        return [progress / n_blocks] * n_blocks

    def _shares(self, stretch: range) -> list[Share]:
        shares = []
        for served, fitter in self._fitters.items():
            own = self.job.resampling_of(served).runs(stretch)
            together = 1 if fitter is None else fitter.min_batch
            for first in range(0, len(own), together):
                shares.append(Share(served, fitter, own[first : first + together]))
        return shares

    def _share_to_redo(self, redo: Redo) -> Share:
        fitter = self._fitters[self.job.plan.pass_of(redo.served.models[0])]
        if isinstance(fitter, Gathering):  # Sums are exact, and a whole resample may not fit.
            fitter = Gathering(self.job.models_of(redo.served), redo.served)
        return Share(redo.served, fitter, range(redo.replicate, redo.replicate + 1), is_new=False)

    def _stretch_size(self, resumable: bool) -> int:
        """As many replicates as memory holds parts and models for, since each stretch reads the data twice."""
        limits = [MAX_STRETCH, self._budget.stretch_replicates(self._part_bytes + (self._model_bytes or 0))]
        keeps_models = any(isinstance(fitter, Gathering) for fitter in self._fitters.values())
        if keeps_models and self._model_bytes is None:
            limits.append(self._pool.width)
        if resumable:  # No more should be at stake than saving makes necessary.
            saving_seconds = self.job.tally_bytes / SAVE_BYTES_PER_SECOND / self._pool.width
            seconds = max(LEAST_SAVE_SECONDS, saving_seconds / SAVE_SHARE)
            limits.append(max(BRANCHES, seconds / self._seconds_each))
        return max(1, int(min(limits)))

    def _tick(self) -> None:
        n_finished = self._n_resumed + self._pool.n_done
        self._goal.on_progress(min(n_finished, self._stop), self._stop, self._pool.link)
