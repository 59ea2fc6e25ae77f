"""The task graph for data that fits a worker's memory: replicates, merged in a tree, in stretches.

A stretch is a run of consecutive replicates. Its tasks are merged branch by branch, and then into the total.
So the total always covers the replicates from 0 up to some B, which is all that a checkpoint or a stopping
rule needs to know. Later stretches run meanwhile, and the scheduler never holds more than a few.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil, lcm
from typing import TYPE_CHECKING, Any

from daskboot.errors import ClusterError
from daskboot.execution.context import WorkerContext
from daskboot.execution.goal import Goal
from daskboot.execution.pool import Future, Pool, Tick, idle
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.plan import Pass
from daskboot.stats import tally as tallies
from daskboot.stats.decompose import Totals
from daskboot.stats.tally import BRANCHES, Tally

if TYPE_CHECKING:
    from daskboot.checkpoint import Checkpoint

FAN_IN = 8  # The total takes 11: itself and the branches.
TASK_SECONDS = 0.5  # Long enough to dwarf Dask's cost for a task, short enough to balance and to redo.
MAX_STRETCH_TASKS = 400
# Dask remembers every task behind the total, and would redo them all if the total were lost. After this many
# tasks or seconds the total is fetched and sent back as plain data.
HISTORY_TASKS, HISTORY_SECONDS = 3_000, 30


def tree(pool: Pool, combine: Callable[..., Any], futures: Sequence[Future]) -> Future:
    """Reduce on the workers. No input is held on to here, so each is freed as soon as it has been merged."""
    while len(futures) > 1:
        groups = [futures[at : at + FAN_IN] for at in range(0, len(futures), FAN_IN)]
        futures = [pool.submit(combine, *group) if len(group) > 1 else group[0] for group in groups]
    return futures[0]


def decide(context: WorkerContext) -> tuple[Pass, ...]:
    return context.decide()


def replicates(context: WorkerContext, passes: tuple[Pass, ...], numbers: range) -> Tally:
    return context.tally(passes, numbers)


def merge(context: WorkerContext, *parts: Tally) -> Tally:
    return tallies.merge(*parts)


def summarise(context: WorkerContext, total: Tally) -> Any:
    return context.summarise(total)


def figures(context: WorkerContext, total: Tally) -> Totals:
    return context.summarise(total)[1]


class Reduction:
    def __init__(self, pool: Pool, job: Job, goal: Goal, checkpoint: "Checkpoint | None") -> None:
        self.pool, self.job, self.goal, self.checkpoint = pool, job, goal, checkpoint
        self.done = self.started = self.resumed = checkpoint.n_done if checkpoint else 0
        self.total: Future = None
        if checkpoint and self.done:
            self.total = pool.submit(merge, checkpoint.tally(job.loss, range(job.survey.n_rows)))
        self.stop = goal.stops(self.done)[0]
        self.pending: deque[tuple[int, list[Future]]] = deque()  # each stretch's end, and its branches
        self.seconds_each: float | None = None  # that a replicate occupies a thread
        self.began = self.history_began = time.monotonic()
        self.mark = (self.began, 0.0)
        self.history_tasks = 0

    def run(self) -> Outcome:
        try:
            for stop in self.goal.stops(self.done):
                self.stop = stop
                while self.done < self.stop:
                    self._take_in_stretch()
                    self._keep_safe()
                if self.done == self.goal.n_resamples or self._accurate():
                    break
        except (KeyboardInterrupt, SystemExit):
            self._save_in_haste()
            raise
        self.goal.on_progress(self.done, self.done, self.pool.link)
        return self._save(idle) if self.checkpoint else self._outcome(idle)

    def _tick(self) -> None:
        finished, now = self.resumed + self.pool.n_done, time.monotonic()
        self.goal.on_progress(min(finished, self.stop), self.stop, self.pool.link)
        # With `tol` the end is unknown, and as much again as so far is the best guess.
        left = max(self.stop - finished, self.pool.n_done if self.goal.tol else 0)
        self.pool.expect(int(left) - 1, self.seconds_each or now - self.began, now - self.began)
        self._look_ahead()

    def _look_ahead(self) -> None:
        while len(self.pending) < self.pool.lookahead and self.started < self.goal.n_resamples:
            end = self.goal.stops(self.started + 1)[0]
            n_tasks, per_task = self._shape(end - self.started)
            stretch = range(self.started, min(end, self.started + n_tasks * per_task))
            branches = [stretch[g::BRANCHES] for g in range(min(BRANCHES, len(stretch)))]
            cut = [[b[at : at + per_task] for at in range(0, len(b), per_task)] for b in branches]
            shares = [share for branch in cut for share in branch]
            leaves = iter(
                self.pool.map(replicates, [(self.job.plan.passes, share) for share in shares], list(map(len, shares)))
            )
            merged = [tree(self.pool, merge, [next(leaves) for _ in branch]) for branch in cut]
            self.pending.append((stretch.stop, merged))
            self.started = stretch.stop
            self.history_tasks += len(shares)

    def _shape(self, left: int) -> tuple[int, int]:
        """How many tasks the next stretch has, and how many replicates each runs."""
        pool, forced = self.pool, self.goal.per_task
        per_second = 1 / self.seconds_each if self.seconds_each else 0
        if pool.on_trial:
            size = max(1, int(0.5 * TASK_SECONDS * per_second))
            return (ceil(size / forced), forced) if forced else (1, size)
        n_tasks = BRANCHES * ceil(2 * pool.width / BRANCHES) if pool.remote else lcm(BRANCHES, pool.width)
        if forced:
            wanted = 4 * TASK_SECONDS * per_second * pool.width / forced
            return max(n_tasks, min(MAX_STRETCH_TASKS, BRANCHES * int(wanted / BRANCHES))), forced
        even = ceil(left / n_tasks)
        if not (pool.remote or self.checkpoint):
            return n_tasks, even
        # One scheduler serves all workers, and each task's tally has to travel.
        overhead = 0.002 * pool.width + self.job.tally_bytes / BRANCHES / 3e8
        longest, shortest = max(TASK_SECONDS, 20 * overhead) * per_second, 10 * overhead * per_second
        return n_tasks, max(1, min(even, int(longest), max(even // 2, int(shortest))))  # They shrink at the end.

    def _take_in_stretch(self) -> None:
        self._look_ahead()
        end, branches = self.pending[0]
        total = self.pool.submit(merge, *branches, *([self.total] if self.done else []))
        branches.clear()
        self.pool.wait(total, self._tick)
        now, (then, before) = time.monotonic(), self.mark
        if (gained := self.pool.n_done - before) >= (end - self.done) / 2:
            self.seconds_each, self.mark = (now - then) * self.pool.width / gained, (now, self.pool.n_done)
        self.total, self.done = total, end
        self.pending.popleft()
        self._tick()

    def _accurate(self) -> bool:
        totals = self.pool.fetch(self.pool.submit(figures, self.total), self._tick)
        return self.goal.reached(totals, self.job.loss, self.done)

    def _keep_safe(self) -> None:
        if self.done == self.goal.n_resamples:
            return
        if self.checkpoint and self.checkpoint.due():
            self._save(self._tick)
        patience = max(HISTORY_SECONDS, self.job.tally_bytes / 2e6)
        long = self.history_tasks > HISTORY_TASKS or time.monotonic() > self.history_began + patience
        if long and self.pool.remote:
            self.total = self.pool.submit(merge, self.pool.fetch(self.total, self._tick))
            self.history_tasks, self.history_began = 0, time.monotonic()

    def _outcome(self, tick: Tick) -> Outcome:
        tally, totals, block = self.pool.fetch(self.pool.submit(summarise, self.total), tick)
        return self.job.outcome(tally, totals, [block])

    def _save(self, tick: Tick) -> Outcome:
        assert self.checkpoint
        outcome = self._outcome(tick)
        with self.checkpoint.timed():
            self.checkpoint.save(outcome, self.pool.fetch(self.total, tick))
        return outcome

    def _save_in_haste(self) -> None:
        """Save what has been merged, unless the cluster was told to end at the same moment."""
        deadline = time.monotonic() + 10

        def tick() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        if self.checkpoint and self.done > self.checkpoint.n_done:
            with suppress(TimeoutError, ClusterError):
                self._save(tick)
