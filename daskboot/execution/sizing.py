"""How many replicates the next stretch has, and how many of them each task runs."""

import time
from math import ceil, lcm

from daskboot.execution.pool import Pool
from daskboot.execution.stretch import Stretch
from daskboot.stats.tally import BRANCHES

TASK_SECONDS = 0.5  # Long enough to dwarf Dask's cost for a task, short enough to balance and to redo.
TASKS_PER_THREAD = 2  # in a stretch on a cluster, so that a worker has its next task at hand
SCHEDULER_SECONDS = 0.002  # for each task. One scheduler serves all threads, so each waits for the others' tasks.
NETWORK_BYTES_PER_SECOND = 3e8  # at which a task's tally is serialised and sent
# A task lasts this many times its overhead, if it can. Towards the end of a run, balance matters more.
USUAL_OVERHEADS = 20
LEAST_OVERHEADS = 10
# Quick tasks are added to a stretch until it lasts this long. An adaptive cluster grows while each thread has over
# 5 s of tasks ahead, and two or three stretches are under way.
STRETCH_SECONDS = 4.0
MAX_STRETCH_TASKS = 400


class TaskSizer:
    """Sizes tasks by how fast the earlier ones were. Until that is known, each has one replicate.

    `checkpointed` runs get tasks as short as their overhead allows: an interrupt loses up to one for each branch.
    """

    def __init__(self, pool: Pool, fixed_size: int | None, tally_bytes: int, checkpointed: bool) -> None:
        self._pool = pool
        self._fixed_size = fixed_size
        self._tally_bytes = tally_bytes
        self._checkpointed = checkpointed
        self._rate = 0.0  # replicates a second, on one thread
        self._measured_at = time.monotonic()
        self._n_measured = 0.0

    def next_stretch(self, remaining: range) -> Stretch:
        """The first part of these replicates."""
        n_tasks = self._least_tasks()
        size = self._fixed_size or self._size(even=ceil(len(remaining) / n_tasks))
        if self._fixed_size or self._pool.remote:
            # Half of what remains is left for later stretches, whose tasks can be smaller.
            n_replicates = min(STRETCH_SECONDS * self._rate * self._pool.width, len(remaining) / 2)
            n_wanted = BRANCHES * int(n_replicates / size / BRANCHES)
            n_tasks = max(n_tasks, min(n_wanted, MAX_STRETCH_TASKS))
        return Stretch(remaining[: n_tasks * size], size)

    def measure(self, finished: Stretch) -> None:
        n_gained = self._pool.n_done - self._n_measured
        if n_gained < len(finished.replicates) / 2:  # Most of it had been done, and measured, with an earlier one.
            return
        now = time.monotonic()
        thread_seconds = (now - self._measured_at) * self._pool.width
        self._rate = n_gained / thread_seconds if thread_seconds else 0.0
        self._measured_at = now
        self._n_measured += n_gained

    def _least_tasks(self) -> int:
        """The same number for each branch. If one stretch is the whole run, also the same for each thread."""
        if self._pool.remote or self._checkpointed:
            return BRANCHES * ceil(TASKS_PER_THREAD * self._pool.width / BRANCHES)
        return lcm(BRANCHES, self._pool.width)

    def _size(self, even: int) -> int:
        """`even` is the size that would finish the run in one stretch."""
        if not (self._pool.remote or self._checkpointed):
            return even
        overhead = SCHEDULER_SECONDS * self._pool.width + self._tally_bytes / BRANCHES / NETWORK_BYTES_PER_SECOND
        usual = int(max(0 if self._checkpointed else TASK_SECONDS, USUAL_OVERHEADS * overhead) * self._rate)
        least = int(LEAST_OVERHEADS * overhead * self._rate)
        near_the_end = max(even // 2, least)
        return max(1, min(even, usual, near_the_end))
