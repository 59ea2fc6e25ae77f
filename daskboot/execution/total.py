"""The tally of all replicates so far, which lies where the tasks run, and how it is kept from being lost."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from daskboot.errors import ClusterError
from daskboot.execution import tasks
from daskboot.execution.pool import Future, Pool, Tick
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.stats.decompose import Totals
from daskboot.stats.tally import Tally, merge

if TYPE_CHECKING:
    from daskboot.checkpoint import Checkpoint

# Dask remembers every task behind the total, and would redo them all if the total were lost. After this many
# tasks or seconds the total is fetched and sent back as plain data.
HISTORY_TASKS = 3_000
HISTORY_SECONDS = 30
HISTORY_BYTES_PER_SECOND = 2e6  # A large total waits longer, so that its round trips take a few percent of the time.
LAST_SAVE_SECONDS = 10  # for the last save. Batch systems and Kubernetes kill a process 30 s after they ask it to end.


class RunningTotal:
    """It covers the replicates from 0 up to `n_done`, and begins with those in the checkpoint."""

    def __init__(self, pool: Pool, job: Job, checkpoint: "Checkpoint | None") -> None:
        self._pool = pool
        self._job = job
        self._checkpoint = checkpoint
        self.n_done = checkpoint.n_done if checkpoint else 0
        self._tally: Future | None = None
        if checkpoint and self.n_done:
            self._tally = pool.submit(tasks.merge, checkpoint.tally(job.loss, range(job.survey.n_rows)))
        self._history_began = time.monotonic()
        self._n_history_tasks = 0

    def add(self, parts: list[Future], n_replicates: int, n_tasks: int, tick: Tick) -> None:
        """Wait for the next replicates' tallies. The list is emptied, so that each is freed once it is merged."""
        if self._tally is not None:
            parts.append(self._tally)
        merged = self._pool.submit(tasks.merge, *parts)
        parts.clear()
        self._pool.wait(merged, tick)
        self._tally, self.n_done = merged, self.n_done + n_replicates  # In one step: Ctrl-C saves them as a pair.
        self._n_history_tasks += n_tasks

    def figures(self, tick: Tick) -> Totals:
        return self._pool.fetch(self._pool.submit(tasks.figures, self._tally), tick)

    def outcome(self, tick: Tick) -> Outcome:
        """It is also saved, if there is a checkpoint."""
        tally, totals, block = self._pool.fetch(self._pool.submit(tasks.summarise, self._tally), tick)
        outcome = self._job.outcome(tally, totals, [block])
        if self._checkpoint:
            with self._checkpoint.timed():
                self._checkpoint.save(outcome, self._fetch(tick))
        return outcome

    def save_if_due(self, tick: Tick) -> None:
        """Save it, and cut it loose from its history, if either is due."""
        if self._checkpoint and self._checkpoint.due():
            self.outcome(tick)
        if self._pool.remote and self._history_is_long():
            self._tally = self._pool.submit(tasks.merge, self._fetch(tick))
            self._history_began = time.monotonic()
            self._n_history_tasks = 0

    def save_before_exit(self, finished: list[Future]) -> None:
        """Save the total and the tallies that continue it, unless the cluster was told to end at the same moment.

        They are merged here, since every thread of the pool may be in the middle of a long fit.
        """
        deadline = time.monotonic() + LAST_SAVE_SECONDS

        def tick() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        checkpoint = self._checkpoint
        if checkpoint is None or not (finished or self.n_done > checkpoint.n_done):
            return
        with suppress(TimeoutError, ClusterError):
            parts = [self._pool.fetch(future, tick) for future in finished]
            if self.n_done > checkpoint.n_done:
                parts.insert(0, self._fetch(tick))
            elif self.n_done:
                parts.insert(0, checkpoint.tally(self._job.loss, range(self._job.survey.n_rows)))
            total = merge(*parts)
            tally, totals, block = self._pool.run_at_once(tasks.summarise, total, tick=tick)
            checkpoint.save(self._job.outcome(tally, totals, [block]), total)

    def _fetch(self, tick: Tick) -> Tally:
        assert self._tally is not None
        return self._pool.fetch(self._tally, tick)

    def _history_is_long(self) -> bool:
        seconds = max(HISTORY_SECONDS, self._job.tally_bytes / HISTORY_BYTES_PER_SECOND)
        return self._n_history_tasks > HISTORY_TASKS or time.monotonic() > self._history_began + seconds
