"""The task graph for data larger than a worker's memory.

The rows are cut into blocks, and a stretch of replicates takes two passes over them. The first gathers what
the fits need, and merges it in a tree. The second predicts each block, adds to its sums, and writes them and
the rows' terms straight to storage. Workers hold a block at a time, and the client only figures.
"""

import shutil
import tempfile
import time
import weakref
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from dask.utils import format_bytes

from daskboot.checkpoint import Checkpoint, open_checkpoint
from daskboot.data.limits import at_most
from daskboot.errors import InputError
from daskboot.execution import split_tasks as tasks
from daskboot.execution.goal import Goal
from daskboot.execution.graph import tree
from daskboot.execution.pool import Future, Pool, idle
from daskboot.execution.split_tasks import Scored, Share
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.stats.resampling import Bootstrap, Listed
from daskboot.stats.tally import BRANCHES, Tally, merge

MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 500, 2**18
MAX_GROUPS = 10_000_000


@dataclass(frozen=True)
class Room:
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


def run_split(pool: Pool, job: Job, goal: Goal, checkpoint: Checkpoint | None, room: Room) -> Outcome:
    run = SplitRun(pool, job, goal, room)
    if checkpoint:
        return run.into(checkpoint, resumable=True)
    scratch = tempfile.mkdtemp(prefix="daskboot-")
    with open_checkpoint(scratch, {}, goal.n_resamples) as store:
        weakref.finalize(store.folder, shutil.rmtree, scratch, ignore_errors=True)  # once no result reads it
        return run.into(store, resumable=False)


class SplitRun:
    def __init__(self, pool: Pool, job: Job, goal: Goal, room: Room) -> None:
        self.pool, self.job, self.goal, self.room = pool, job, goal, room
        self.windows = self._windows()
        self.plan = pool.fetch(pool.submit(tasks.plan), idle)
        self.censuses = self._censuses()
        self.part_bytes = sum(self._part_bytes(positions[0], fitter) for positions, fitter in self.plan)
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
        return replace(store.outcome(), about=self.job.about, source=self.job.source)

    def _run(self, stretch: range, store: Checkpoint, keep_sums: bool) -> None:
        pool, shares = self.pool, self._shares(stretch)
        worth = [len(stretch) / len(self.windows) / 2] * len(self.windows)
        blocks = [(window, *census) for window, census in zip(self.windows, self.censuses, strict=True)]
        gathered = tree(pool, tasks.merge_parts, pool.map(tasks.gather, [(*block, shares) for block in blocks], worth))
        fits = tree(pool, tasks.bundle, pool.map(tasks.fit, [(gathered, at) for at in range(len(shares))]))
        del gathered
        if self.fit_bytes is None:
            self.fit_bytes = pool.fetch(pool.submit(tasks.weigh, fits), self._tick) / len(stretch)
        with store.new_save() as name:
            target = tasks.Target(store.folder, name, keep_sums)
            calls = [(*block, fits, target.after(store.parts, block[0])) for block in blocks]
            scored: Scored = pool.fetch(tree(pool, tasks.merge_scored, pool.map(tasks.score, calls, worth)), self._tick)
            names = {at: (fitter.name, fitter.reason) for positions, fitter in self.plan for at in positions}
            tally = Tally(self.job.loss, {}, scored.records, tuple(names[at] for at in sorted(names)), scored.remarks)
            tally = merge(store.outcome().tally, tally) if store.n_done else tally
            store.commit(name, self.job.outcome(tally, scored.totals, []), scored.parts)

    def _tick(self) -> None:
        self.goal.on_progress(min(self.resumed + self.pool.n_done, self.stop), self.stop, self.pool.link)

    def _shares(self, stretch: range) -> list[Share]:
        return [
            Share(positions, fitter, stretch[at : at + fitter.together])
            for positions, fitter in self.plan
            for at in range(0, len(stretch), fitter.together)
        ]

    def _stretch_size(self, resumable: bool) -> int:
        """As many replicates as memory holds parts and models for, since each stretch reads the data twice."""
        size = 0.1 * self.room.memory / (self.part_bytes + (self.fit_bytes or 0))
        if self.fit_bytes is None and any(fitter.name == "refit" for _, fitter in self.plan):
            size = min(size, self.pool.width)  # Nothing is known yet of how large its models are.
        if resumable:  # Saving should take a twentieth of the time, and no more should be at stake.
            saving = 2 * self.job.tally_bytes / 3e8 / self.pool.width
            size = min(size, max(BRANCHES, max(5, 20 * saving) / (self.seconds_each or np.inf)))
        return max(1, int(min(size, 10_000)))

    def _windows(self) -> list[range]:
        """A thread holds a block's rows several times over, its sums, and a batch of draws."""
        per_row = 6 * self.job.row_bytes + 3 * self.job.tally_bytes / self.job.survey.n_rows + 400
        most = min(MAX_BLOCK_ROWS, int(0.5 * self.room.memory / self.room.threads / per_row))
        if most < MIN_BLOCK_ROWS:
            raise self.room.refusal(f"Not even {MIN_BLOCK_ROWS} rows at a time fit.")
        windows: list[range] = []
        for start, stop in self.job.source.blocks():
            cuts = np.linspace(start, stop, 1 + ceil((stop - start) / most), dtype=int).tolist()
            windows += [range(*ends) for ends in pairwise(cuts)]
        return windows

    def _censuses(self) -> list[tuple[Future, Any, Any]]:
        """For each block: all groups' names, all classes' sizes, and how many of each class precede it."""
        stratified = any(isinstance(scheme, Bootstrap) and scheme.stratify for scheme in self.job.resamplings)
        self.n_units = self.job.n_train
        if not (stratified or self.job.about["data"]["grouped"]):
            return [(None, None, None)] * len(self.windows)
        groups, sizes, starts = None, None, []
        for future in self.pool.map(tasks.census, [(window,) for window in self.windows]):
            own = self.pool.fetch(future, idle)
            if own.groups is not None:
                groups = own.groups if groups is None else groups.append(own.groups).unique()
                at_most(len(groups), MAX_GROUPS, "groups in data larger than memory")
                self.n_units = len(groups)
            starts.append(own.class_starts if sizes is None else sizes)
            sizes = None if own.class_sizes is None else starts[-1] + own.class_sizes
        sent = self.pool.submit(tasks.hold, groups)
        return [(sent, sizes, start) for start in starts]

    def _part_bytes(self, model: int, fitter: Any) -> float:
        scheme, n_drawn = self.job.resamplings[model], self.job.n_train
        if isinstance(scheme, Bootstrap):
            n_drawn = round(n_drawn * scheme.size(self.n_units) / self.n_units)
        elif isinstance(scheme, Listed):
            n_drawn = max(map(len, scheme.resamples))
        # A fit has the parts, their union, the repeated rows, and what the model makes of those.
        fitting_rows = int(self.room.memory / (1 + 4 * self.room.threads) / (self.job.row_bytes + 20))
        if fitter.name == "refit" and n_drawn > fitting_rows:
            raise self.room.refusal(
                f"It cannot be summed block by block: {fitter.why_not_summed} A resample has {n_drawn:,} rows, "
                f"and about {fitting_rows:,} fit."
            )
        if (size := fitter.part_bytes(n_drawn * (self.job.row_bytes + 20))) > self.room.memory / 4:
            raise self.room.refusal(f"One replicate's sums of products take {format_bytes(int(size))}.")
        return size
