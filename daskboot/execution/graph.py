"""The task graph for data that fits a worker's memory: replicates, merged in a tree, in stretches.

A stretch is a run of consecutive replicates. Its tasks are merged branch by branch, and then into the total.
So the total always covers the replicates from 0 up to some B, which is all that a checkpoint or a stopping
rule needs to know. Later stretches run meanwhile, and the scheduler never holds more than a few.
"""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

from daskboot.execution import tasks
from daskboot.execution.goal import Goal
from daskboot.execution.pool import Future, Pool, idle, tree
from daskboot.execution.sizing import TaskSizer
from daskboot.execution.stretch import Stretch
from daskboot.execution.total import RunningTotal
from daskboot.job import Job
from daskboot.outcome import Outcome

if TYPE_CHECKING:
    from daskboot.checkpoint import Checkpoint


@dataclass(frozen=True)
class _UnderWay:
    stretch: Stretch
    n_tasks: int
    branches: list[Future]  # a tally for each
    shares: dict[range, Future]  # Only a run with a checkpoint holds on to its tasks' own tallies.


class WholeRun:
    def __init__(self, pool: Pool, job: Job, goal: Goal, checkpoint: "Checkpoint | None") -> None:
        self._pool = pool
        self._job = job
        self._goal = goal
        self._is_checkpointed = checkpoint is not None
        self._total = RunningTotal(pool, job, checkpoint)
        self._sizer = TaskSizer(pool, goal.per_task, job.tally_bytes, self._is_checkpointed)
        self._under_way: deque[_UnderWay] = deque()
        self._n_resumed = self._n_started = self._total.n_done
        self._stop = goal.stops(self._n_resumed)[0]  # the next B at which the run may end

    def run(self) -> Outcome:
        total = self._total
        try:
            for stop in self._goal.stops(total.n_done):
                self._stop = stop
                while total.n_done < stop:
                    self._finish_stretch()
                if stop == self._goal.n_resamples or self._accurate():
                    break
            self._goal.on_progress(total.n_done, total.n_done, self._pool.link)
            return total.outcome(idle)
        except (KeyboardInterrupt, SystemExit):
            total.save_before_exit(self._finished_since_total())
            raise

    def _finish_stretch(self) -> None:
        self._start_stretches()
        first = self._under_way[0]
        self._total.add(first.branches, len(first.stretch.replicates), first.n_tasks, self._tick)
        self._sizer.measure(first.stretch)
        self._under_way.popleft().shares.clear()
        self._tick()
        if self._total.n_done < self._goal.n_resamples:
            self._total.save_if_due(self._tick)

    def _start_stretches(self) -> None:
        while len(self._under_way) < self._pool.lookahead and self._n_started < self._goal.n_resamples:
            next_stop = self._goal.stops(self._n_started + 1)[0]
            stretch = self._sizer.next_stretch(range(self._n_started, next_stop))
            self._under_way.append(self._start(stretch))
            self._n_started = stretch.replicates.stop

    def _start(self, stretch: Stretch) -> _UnderWay:
        """Branch after branch, so that tallies are merged soon. With a checkpoint, the lowest replicates go first."""
        branches = stretch.shares()
        shares = [share for branch in branches for share in branch]
        if self._is_checkpointed:
            shares.sort(key=lambda share: share.start)
        calls = [(self._job.plan.passes, share) for share in shares]
        futures = self._pool.map(tasks.replicates, calls, progress=[len(share) for share in shares])
        leaves = dict(zip(shares, futures, strict=True))
        merged = [tree(self._pool, tasks.merge, [leaves[share] for share in branch]) for branch in branches]
        return _UnderWay(stretch, len(shares), merged, leaves if self._is_checkpointed else {})

    def _finished_since_total(self) -> list[Future]:
        """The most finished tasks that continue the total without a gap, and not beyond where the run may end."""
        first = self._total.n_done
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

    def _accurate(self) -> bool:
        return self._goal.reached(self._total.figures(self._tick), self._job.loss, self._total.n_done)

    def _tick(self) -> None:
        n_finished = self._n_resumed + self._pool.n_done
        self._goal.on_progress(min(n_finished, self._stop), self._stop, self._pool.link)
        self._start_stretches()
