"""The tally of all replicates so far, which lies where the tasks run, and how it is kept from being lost."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from daskboot.data.dataset import even_ranges
from daskboot.errors import ClusterError
from daskboot.execution import memory, tasks
from daskboot.execution.pool import Future, Pool, Tick, tree
from daskboot.execution.release import release_freed_memory
from daskboot.job import Job
from daskboot.outcome import Outcome
from daskboot.stats.decompose import Totals
from daskboot.stats.tally import Tally, merge

if TYPE_CHECKING:
    from daskboot.checkpoint import Checkpoint

# Dask remembers every task behind the tally, and would redo them all if the tally were lost. After this many
# tasks or seconds the tally is fetched and sent back as plain data.
HISTORY_TASKS = 3_000
HISTORY_SECONDS = 30
HISTORY_BYTES_PER_SECOND = 2e6  # A large tally waits longer, so that its round trips take a few percent of the time.
LAST_SAVE_SECONDS = 10  # for the last save. Batch systems and Kubernetes kill a process 30 s after they ask it to end.
LAST_SAVE_BYTES_PER_SECOND = 5e6  # A large tally gets longer, in case nothing is about to kill the process.


class RunningTally:
    """It covers the replicates from 0 up to `n_done`, and begins with those in the checkpoint.

    On data larger than memory its sums are in the checkpoint's folder, which is a temporary one unless `is_resumable`.
    """

    def __init__(self, pool: Pool, job: Job, checkpoint: "Checkpoint | None", is_resumable: bool) -> None:
        self.is_resumable = is_resumable
        self.n_done = checkpoint.n_done if checkpoint else 0
        self._pool = pool
        self._job = job
        self._checkpoint = checkpoint
        self._tally: Future | None = None
        self._history_began = time.monotonic()
        self._n_history_tasks = 0
        if self.n_done:
            self._start_from(self._saved())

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
        if self._job.split:
            return self.outcome(tick).totals
        return self._pool.fetch(self._pool.submit(tasks.figures, self._tally), tick)

    def outcome(self, tick: Tick) -> Outcome:
        """It is also saved, if there is a checkpoint."""
        pool = self._pool
        checkpoint = self._checkpoint
        if not (checkpoint and self._job.split):
            outcome = self._outcome(*pool.fetch(pool.submit(tasks.summarise, self._tally), tick))
            if checkpoint:
                with checkpoint.timed():
                    checkpoint.save(outcome, self._fetch(tick))
            return outcome

        def on_all_threads(save: str) -> Any:
            runs = [range(*ends) for ends in even_ranges(0, len(self._job.blocks), pool.width)]
            saving = [pool.submit(tasks.save_blocks, self._tally, save, run) for run in runs]
            return pool.fetch(tree(pool, tasks.add_saved, saving), tick)

        if self.n_done > checkpoint.n_done:
            with checkpoint.timed():
                self._save_blocks(self._fetch(tick), on_all_threads)
            release_freed_memory()
            self._start_from(self._saved())
        release_freed_memory()
        return replace(checkpoint.outcome(), plan=self._job.plan, source=self._job.source)

    def save_if_due(self, tick: Tick) -> None:
        """Save it, and cut it loose from its history, if either is due."""
        if self._checkpoint and self._checkpoint.due():
            self.outcome(tick)
        if self._pool.remote and self._history_is_long():
            self._start_from(self._fetch(tick))

    def save_before_exit(self, finished: list[Future]) -> None:
        """Save the tally and the tallies that continue it, unless the cluster was told to end at the same moment.

        They are merged here, since every thread of the pool may be in the middle of a long fit.
        """
        pool = self._pool
        checkpoint = self._checkpoint
        deadline = time.monotonic() + LAST_SAVE_SECONDS + memory.tally_bytes(self._job) / LAST_SAVE_BYTES_PER_SECOND

        def tick() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        if not (checkpoint and self.is_resumable and (finished or self.n_done > checkpoint.n_done)):
            return
        with suppress(TimeoutError, ClusterError):
            parts = [pool.fetch(future, tick) for future in finished]
            if self.n_done:
                parts.insert(0, self._fetch(tick) if self.n_done > checkpoint.n_done else self._saved())
            tally = merge(*parts)
            if self._job.split:
                blocks = range(len(self._job.blocks))
                self._save_blocks(
                    tally, lambda save: pool.run_at_once(tasks.save_blocks, tally, save, blocks, tick=tick)
                )
            else:
                checkpoint.save(self._outcome(*pool.run_at_once(tasks.summarise, tally, tick=tick)), tally)

    def _save_blocks(self, tally: Tally, write: Callable[[str], Any]) -> None:
        assert self._checkpoint
        with self._checkpoint.new_save() as save:
            totals, parts = write(save)
            self._checkpoint.commit(save, self._outcome(tally, totals), parts)

    def _outcome(self, tally: Tally, totals: Totals, *blocks: Any) -> Outcome:
        return Outcome(self._job.plan, self._job.layout.classes, tally, totals, list(blocks), self._job.source)

    def _saved(self) -> Tally:
        assert self._checkpoint
        return self._checkpoint.tally(None if self._job.split else range(self._job.survey.n_rows))

    def _start_from(self, tally: Tally) -> None:
        self._tally = self._pool.submit(tasks.merge, tally)
        self._history_began = time.monotonic()
        self._n_history_tasks = 0

    def _fetch(self, tick: Tick) -> Tally:
        assert self._tally is not None
        return self._pool.fetch(self._tally, tick)

    def _history_is_long(self) -> bool:
        seconds = max(HISTORY_SECONDS, memory.tally_bytes(self._job) / HISTORY_BYTES_PER_SECOND)
        return self._n_history_tasks > HISTORY_TASKS or time.monotonic() > self._history_began + seconds
