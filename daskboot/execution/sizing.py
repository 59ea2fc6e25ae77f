"""How many replicates the next stretch has, and how they are cut into shares. A share is what one task runs."""

import time
from dataclasses import dataclass
from math import ceil, lcm

from daskboot.data.dataset import even_ranges
from daskboot.execution import memory
from daskboot.execution.pool import Pool
from daskboot.job import Job
from daskboot.plan import Gathers, Role
from daskboot.stats.sums import BRANCHES

TASK_SECONDS = 0.5  # Long enough to dwarf Dask's cost for a task, short enough to balance and to redo.
TASKS_PER_THREAD = 2  # in a stretch on a cluster, so that a worker has its next task at hand
SCHEDULER_SECONDS = 0.002  # for each task. One scheduler serves all threads, so each waits for the others' tasks.
NETWORK_BYTES_PER_SECOND = 3e8  # at which a task's tally is serialised and sent
SMALL_TALLY_BYTES = 2e6  # which takes about as long to send as a task takes to schedule on a few threads
# A task lasts this many times its overhead, if it can. Towards the end of a run, balance matters more.
USUAL_OVERHEADS = 20
LEAST_OVERHEADS = 10
# Quick tasks are added to a stretch until it lasts this long. An adaptive cluster grows while each thread has over
# 5 s of tasks ahead, and two or three stretches are under way.
STRETCH_SECONDS = 4.0
MAX_STRETCH_TASKS = 400
MAX_SHARING = 64  # replicates that share their passes over the blocks. With more, reading would cost little less.
RUN_ROWS = 2**20  # in a task of a shared pass: a large row group, and a few seconds' work
SHARED_SUMS_SHARE = 0.25  # of a process's memory, for what they gather


@dataclass(frozen=True)
class Stretch:
    """A run of consecutive replicates."""

    replicates: range
    share_size: int  # at most
    n_branches: int = 1  # With `BRANCHES`, all replicates of a share are of one branch.

    def shares(self) -> list[list[range]]:
        """For each branch, its shares."""
        size = self.share_size
        step = self.n_branches
        branches = [self.replicates[first::step] for first in range(min(step, len(self.replicates)))]
        return [[branch[at : at + size] for at in range(0, len(branch), size)] for branch in branches]


class TaskSizer:
    """Sizes tasks by how fast the earlier ones were. Until that is known, each has one replicate.

    `checkpointed` runs get tasks as short as their overhead allows: an interrupt loses up to one for each branch.
    """

    def __init__(self, pool: Pool, job: Job, fixed_size: int | None, checkpointed: bool) -> None:
        self._pool = pool
        self._job = job
        self._fixed_size = fixed_size
        self._checkpointed = checkpointed
        # Where all rows keep their branches, the tally of a share of one branch is a tenth of the size. But a stretch
        # then has ten tasks at least, which costs a cluster more than sending a small tally whole.
        goes_whole = pool.remote and not checkpointed and memory.tally_bytes(job) < SMALL_TALLY_BYTES
        self._n_branches = BRANCHES if job.branched_shares[0] == 1 and not goes_whole else 1
        self._rate = 0.0  # replicates a second, on one thread
        self._measured_at = time.monotonic()
        self._n_measured = 0.0

    def next_stretch(self, remaining: range) -> Stretch:
        """The first part of these replicates."""
        if self._job.split:
            return self._over_blocks(remaining)
        n_tasks = self._least_tasks()
        size = self._fixed_size or self._size(even=ceil(len(remaining) / n_tasks))
        if self._fixed_size or self._pool.remote:
            # Half of what remains is left for later stretches, whose tasks can be smaller.
            n_replicates = min(STRETCH_SECONDS * self._rate * self._pool.width, len(remaining) / 2)
            n_wanted = self._n_branches * int(n_replicates / size / self._n_branches)
            n_tasks = max(n_tasks, min(n_wanted, MAX_STRETCH_TASKS))
        return Stretch(remaining[: n_tasks * size], size, self._n_branches)

    def measure(self, finished: Stretch) -> None:
        n_gained = self._pool.n_done - self._n_measured
        if n_gained < len(finished.replicates) / 2:  # Most of it had been done, and measured, with an earlier one.
            return
        now = time.monotonic()
        thread_seconds = (now - self._measured_at) * self._pool.width
        self._rate = n_gained / thread_seconds if thread_seconds else 0.0
        self._measured_at = now
        self._n_measured += n_gained

    def _over_blocks(self, remaining: range) -> Stretch:
        """A task reads all blocks, so it takes as many resamples as have, together, as many rows as the data."""
        job = self._job
        assert job.split
        width = self._pool.width
        if summed := sum(each.sums_bytes for each in job.plan.passes):
            remaining = remaining[: max(1, min(MAX_SHARING, int(SHARED_SUMS_SHARE * job.split.for_fits / summed)))]
        if is_cut_by_block(job):
            return Stretch(remaining, len(remaining))
        n_drawn = sum(memory.most_drawn(job, each) for each in job.plan.passes if each.gathers is not Gathers.SUMS)
        size = self._fixed_size or max(1, min(job.plan.data.n_rows // (n_drawn or 1), ceil(len(remaining) / width)))
        return Stretch(remaining if summed else remaining[: TASKS_PER_THREAD * width * size], size)

    def _least_tasks(self) -> int:
        """The same number for each branch. If one stretch is the whole run, also the same for each thread."""
        if self._pool.remote or self._checkpointed:
            return self._n_branches * ceil(TASKS_PER_THREAD * self._pool.width / self._n_branches)
        return lcm(self._n_branches, self._pool.width)

    def _size(self, even: int) -> int:
        """`even` is the size that would finish the run in one stretch."""
        if not (self._pool.remote or self._checkpointed):
            return even
        sending = memory.tally_bytes(self._job) / self._n_branches / NETWORK_BYTES_PER_SECOND
        overhead = SCHEDULER_SECONDS * self._pool.width + sending
        usual = int(max(0 if self._checkpointed else TASK_SECONDS, USUAL_OVERHEADS * overhead) * self._rate)
        least = int(LEAST_OVERHEADS * overhead * self._rate)
        near_the_end = max(even // 2, least)
        return max(1, min(even, usual, near_the_end))


def runs_of_blocks(job: Job, n_threads: int) -> list[range]:
    """The blocks for each task of a shared pass. A row group is decoded from its start, so neighbours go together."""
    n_tasks = max(TASKS_PER_THREAD * n_threads, job.survey.n_rows // RUN_ROWS)
    return [range(*ends) for ends in even_ranges(0, len(job.blocks), n_tasks)]


def is_cut_by_block(job: Job) -> bool:
    """Whether a task predicts some blocks for a whole stretch: all fits come from sums, and no step needs all rows."""
    needs_all_rows = job.scorers or job.plan.keeps_predictions or job.plan.entries(Role.TUNING)
    return not needs_all_rows and all(each.gathers is Gathers.SUMS for each in job.plan.passes)
