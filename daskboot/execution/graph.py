"""The task graph: replicates, merged in a tree, in stretches.

A stretch is a run of consecutive replicates. Its tasks are merged branch by branch, and then into the running tally.
So the running tally always covers the replicates from 0 up to some B, which is all that a checkpoint or a stopping
rule needs to know. Later stretches run meanwhile, and the scheduler never holds more than a few.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from daskboot.execution import memory, tasks
from daskboot.execution.pool import Future, Pool, idle, tree
from daskboot.execution.running_tally import RunningTally
from daskboot.execution.sizing import Stretch, TaskSizer, is_cut_by_block, runs_of_blocks
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.plan import Gathers, Role
from daskboot.stats.diagnosis.design import N_FOLDS
from daskboot.stats.uncertainty import estimates, rounds, within

# Takes the replicates done, those that the run now aims for, and a dashboard's link if there is one.
OnProgress = Callable[[float, int, str | None], None]


@dataclass(frozen=True)
class _UnderWay:
    stretch: Stretch
    n_tasks: int
    branches: list[Future]  # a tally for each
    shares: dict[range, Future]  # Only a run with a checkpoint holds on to its tasks' own tallies.


class Run:
    """`per_task` is the user's own number of replicates for each task."""

    def __init__(
        self, pool: Pool, job: Job, so_far: RunningTally, per_task: int | None, on_progress: OnProgress
    ) -> None:
        plan = job.plan
        self._pool = pool
        self._job = job
        self._so_far = so_far
        self._on_progress = on_progress
        self._sizer = TaskSizer(pool, job, per_task, so_far.is_resumable)
        self._summed = tuple(served for served in plan.passes if served.gathers is Gathers.SUMS)
        self._under_way: deque[_UnderWay] = deque()
        self._n_resumed = self._n_started = so_far.n_done
        # The B at which the run may end. They depend on nothing but the plan.
        stops = [plan.cap] if plan.tol is None else rounds(plan.cap, looks_early=plan.tol_is_default)
        self._stops = [stop for stop in stops if stop >= so_far.n_done]
        self._stop = self._stops[0]

    def run(self) -> Outcome:
        so_far = self._so_far
        try:
            for stop in self._stops:
                self._stop = stop
                while so_far.n_done < stop:
                    self._finish_stretch()
                if stop == self._job.plan.cap or self._is_accurate():
                    break
            self._on_progress(so_far.n_done, so_far.n_done, self._pool.link)
            return so_far.outcome(idle)
        except (KeyboardInterrupt, SystemExit):
            so_far.save_before_exit(self._finished_but_not_added())
            raise

    def _finish_stretch(self) -> None:
        self._start_stretches()
        first = self._under_way[0]
        self._so_far.add(first.branches, len(first.stretch.replicates), first.n_tasks, self._tick)
        self._sizer.measure(first.stretch)
        self._under_way.popleft().shares.clear()
        self._tick()
        if self._so_far.n_done < self._job.plan.cap:
            self._so_far.save_if_due(self._tick)

    def _start_stretches(self) -> None:
        lookahead = 1 if self._summed else self._pool.lookahead  # One stretch's sums take all the room set aside.
        limit = min(max(self._stop, self._to_fill_threads()), self._job.plan.cap)
        while len(self._under_way) < lookahead and self._n_started < limit:
            ends = [*self._stops, limit]
            if self._job.plan.kind == "diagnosis":  # Its first replicates have many more fits than the others.
                ends.append(N_FOLDS)
            end = min(each for each in ends if each > self._n_started)
            stretch = self._sizer.next_stretch(range(self._n_started, end))
            self._under_way.append(self._start(stretch))
            self._n_started = stretch.replicates.stop

    def _to_fill_threads(self) -> int:
        """Beyond where the run may end, only as many replicates start as there would be idle threads for.

        In shared passes no thread is idle. Other fits on blocks are slow, and would hold up the verdict on a round.
        """
        if self._job.split:
            return 0 if self._summed else self._pool.width
        return self._so_far.n_done + self._pool.width - 1

    def _start(self, stretch: Stretch) -> _UnderWay:
        """Branch after branch, so that tallies are merged soon. With a checkpoint, the lowest replicates go first."""
        pool = self._pool
        passes = self._job.plan.passes
        branches = stretch.shares()
        shares = [share for branch in branches for share in branch]
        if self._so_far.is_resumable:
            shares.sort(key=lambda share: share.start)
        fits = [self._fit_from_sums(shares)] if self._summed else []
        if is_cut_by_block(self._job):
            calls = [(passes, stretch.replicates, *fits, run) for run in self._runs_of_blocks]
            progress = [len(stretch.replicates) / len(calls)] * len(calls)
            futures = [tree(pool, tasks.join, pool.map(tasks.replicates, calls, progress))]
        else:
            futures = pool.map(tasks.replicates, [(passes, share, *fits) for share in shares], list(map(len, shares)))
        if fits:
            futures[0] = pool.submit(tasks.add_warnings, futures[0], *fits)
        leaves = dict(zip(shares, futures, strict=True))
        merged = [tree(pool, tasks.merge, [leaves[share] for share in branch]) for branch in branches]
        return _UnderWay(stretch, len(shares), merged, leaves if self._so_far.is_resumable else {})

    def _fit_from_sums(self, shares: list[range]) -> Future:
        """All workers share the passes over the blocks."""
        pool = self._pool
        fitters = pool.submit(tasks.bundle, self._summed, shares)
        while True:
            parts = pool.map(tasks.gather, [(fitters, run) for run in self._runs_of_blocks])
            fitters = pool.submit(tasks.fit, fitters, tree(pool, tasks.merge_parts, parts, fitters))
            parts.clear()
            if pool.fetch(pool.submit(tasks.are_fitted, fitters), self._show_progress):
                return fitters

    @cached_property
    def _runs_of_blocks(self) -> Sequence[Future | range]:
        """Blocks stay on the workers between the passes, if there is room. Otherwise each task reads its own."""
        runs = runs_of_blocks(self._job, self._pool.width)
        if not memory.keeps_blocks(self._job, self._pool.width):
            return runs
        return self._pool.map(tasks.keep_blocks, [(run,) for run in runs])

    def _finished_but_not_added(self) -> list[Future]:
        """The most finished tasks that continue the running tally without a gap, up to where the run may end."""
        first = self._so_far.n_done
        shares = [pair for each in self._under_way for pair in each.shares.items() if pair[0].start >= first]
        n_gapless = n_replicates = last = 0
        for n_tasks, (share, future) in enumerate(shares, 1):
            if not self._pool.has_result(future) or share[-1] >= self._stop:
                break
            n_replicates += len(share)
            last = max(last, share[-1])
            if first + n_replicates == last + 1:
                n_gapless = n_tasks
        return [future for _, future in shares[:n_gapless]]

    def _is_accurate(self) -> bool:
        plan = self._job.plan
        assert plan.tol
        _, corrected = estimates(self._so_far.figures(self._show_progress), self._job.loss, self._stop)
        return bool(within(plan.tol, corrected, self._stop)[plan.entries(Role.BASE)].all())

    def _tick(self) -> None:
        self._show_progress()
        self._start_stretches()

    def _show_progress(self) -> None:
        n_finished = self._n_resumed + self._pool.n_done
        self._on_progress(min(n_finished, self._stop), self._stop, self._pool.link)
