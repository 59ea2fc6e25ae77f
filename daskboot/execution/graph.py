"""The task graph for data that fits a worker's memory: replicates, merged in a tree, in stretches.

A stretch is a run of consecutive replicates. Its tasks are merged branch by branch, and then into the total.
So the total always covers the replicates from 0 up to some B, which is all that a checkpoint or a stopping
rule needs to know. Later stretches run meanwhile, and the scheduler never holds more than a few.
"""

from collections import deque
from math import ceil
from typing import TYPE_CHECKING

from daskboot.execution.goal import Goal
from daskboot.execution.pool import Future, Pool, idle
from daskboot.execution.sizing import TaskSizer
from daskboot.execution.stretch import Stretch
from daskboot.execution.total import RunningTotal
from daskboot.job import Job
from daskboot.outcome import Outcome

if TYPE_CHECKING:
    from daskboot.checkpoint import Checkpoint


class WholeRun:
    def __init__(self, pool: Pool, job: Job, goal: Goal, checkpoint: "Checkpoint | None") -> None:
        self._pool = pool
        self._job = job
        self._goal = goal
        self._total = RunningTotal(pool, job, checkpoint)
        self._sizer = TaskSizer(pool, goal.per_task, job.tally_bytes, checkpointed=checkpoint is not None)
        self._under_way: deque[tuple[Stretch, list[Future]]] = deque()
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
        except (KeyboardInterrupt, SystemExit):
            total.save_before_exit()
            raise
        self._goal.on_progress(total.n_done, total.n_done, self._pool.link)
        return total.outcome(idle)

    def _finish_stretch(self) -> None:
        self._start_stretches()
        stretch, tallies = self._under_way[0]
        n_replicates = len(stretch.replicates)
        self._total.add(tallies, n_replicates, ceil(n_replicates / stretch.share_size), self._tick)
        self._sizer.measure(stretch)
        self._under_way.popleft()
        self._tick()
        if self._total.n_done < self._goal.n_resamples:
            self._total.save_if_due(self._tick)

    def _start_stretches(self) -> None:
        while len(self._under_way) < self._pool.lookahead and self._n_started < self._goal.n_resamples:
            next_stop = self._goal.stops(self._n_started + 1)[0]
            stretch = self._sizer.next_stretch(range(self._n_started, next_stop))
            self._under_way.append((stretch, self._pool.tally(self._job.plan.passes, stretch)))
            self._n_started = stretch.replicates.stop

    def _accurate(self) -> bool:
        return self._goal.reached(self._total.figures(self._tick), self._job.loss, self._total.n_done)

    def _tick(self) -> None:
        n_finished = self._n_resumed + self._pool.n_done
        self._goal.on_progress(min(n_finished, self._stop), self._stop, self._pool.link)
        self._start_stretches()
