"""What a process keeps between the tasks of one job, and how it takes a task's replicates through the loop."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import TYPE_CHECKING

from sklearn import config_context

from daskboot.engines.base import BlockEngine
from daskboot.engines.driver import Driver
from daskboot.engines.refit import Refit
from daskboot.errors import InputError
from daskboot.execution.blocks import Blocks, Reader
from daskboot.execution.engines import Engines
from daskboot.execution.release import release_freed_memory
from daskboot.execution.steps import Keeping, Scoring, Tallying, Weighing
from daskboot.job import Bundle, Fitters, Job, Split, Step, run_replicates
from daskboot.models.confine import capture_warnings, discarding_warnings
from daskboot.models.generators import borrowing_generators
from daskboot.outcome import RowBlock
from daskboot.plan import Gathers, Pass, Role
from daskboot.rows import Rows
from daskboot.stats.decompose import Totals, decompose
from daskboot.stats.resampling import RollingOrigins
from daskboot.stats.sums import Sums
from daskboot.stats.tally import APPARENT, CapturedWarning, Tally, counted, merge

if TYPE_CHECKING:
    from daskboot.checkpoint.folder import Folder

BATCH_CELLS = 500_000  # replicates × rows × numbers per prediction: what stays in the processor's cache
BATCH_SECONDS = 0.1  # A task can report progress, and stop, only between batches.


class WorkerContext:
    def __init__(self, job: Job, threads: int = 1, rows: Rows | None = None) -> None:
        """`rows` are all of the job's, if another process has read them."""
        self.job = job
        self.threads = threads
        self.on_progress: Callable[[float], None] | None = None  # told how many replicates have just been finished
        self.reader = Reader(job, rows)
        self.engines = Engines(job, self.reader)
        self._seconds_each = inf
        self._weighing = Weighing()
        self._room = threading.Condition()
        self._bytes_taken = 0.0  # by the fits that gather now

    def tally(
        self,
        passes: Sequence[Pass],
        replicates: range,
        fits: Fitters | None = None,
        blocks: Blocks | None = None,
        is_new: bool = True,
    ) -> Tally:
        """`fits` have been made already, and with `blocks` they predict those alone.

        Replicates that are not new are redone as a check. They count as no progress, and leave nothing in storage.
        """
        job = self.job
        tallying = Tallying(job, partial(self._store, replicates.start) if is_new else lambda window, sums: None)
        scoring = [Scoring(job)] if job.scorers else []
        keeping = [Keeping(job)] if is_new and (job.plan.keeps_predictions or job.plan.entries(Role.TUNING)) else []
        steps: list[Tallying | Scoring | Keeping] = [tallying, *scoring, *keeping]
        with self.fitting() as warnings:
            with discarding_warnings():  # The warnings of an engine's preparation are not those of any replicate.
                prepared = {served: self.engines.of(served) for served in passes}
            for some in self._batches(passes, replicates):
                for bundles in self._rounds(self.bundles(passes, some)):
                    fitters = {each: (fits or {}).get(each, prepared[each.served]) for each in bundles}
                    self._run(fitters, steps, blocks)
                self._advance(is_new * len(some) / (1 if blocks is None else len(job.blocks) / len(blocks)))
            for step in scoring:
                self._complete_scores(step, passes, replicates, fits or {})
        tally = merge(*(step.tally() for step in steps)) if len(steps) > 1 else tallying.tally()
        return replace(tally, warnings=counted(warnings))

    def bundles(self, passes: Sequence[Pass], replicates: range) -> list[Bundle]:
        bundles = []
        for served in passes:
            own = tuple(self.job.resampling_of(served).runs(replicates))
            size = self._bundle_size(served) or len(replicates)
            bundles += [Bundle(served, own[first : first + size]) for first in range(0, len(own), size)]
        return bundles

    def fits_on_all_rows(self, passes: Sequence[Pass], replicates: range) -> list[Bundle]:
        """Scores need one. It goes with replicate 0, so it is made once in a run, and saved with the rest."""
        of_user = [served for served in passes if self.job.plan.role_of(served) is Role.BASE]
        return [Bundle(served, (APPARENT,)) for served in of_user if self.job.scorers and 0 in replicates]

    def read(self, blocks: Blocks | None, with_features: bool = True) -> Iterator[Rows]:
        """Some blocks, or all."""
        is_whole_pass = blocks is None
        if is_whole_pass:
            release_freed_memory()
        for block in blocks or range(len(self.job.blocks)):
            self._advance(0)  # so that a run which has ended is noticed
            yield self.reader.block(block) if with_features else self.reader.targets(block)
        if is_whole_pass:
            release_freed_memory()

    def summarise(self, tally: Tally, block: int) -> tuple[Totals, RowBlock]:
        """Decompose the sums into the terms of a block's rows that were up for prediction, and add those up."""
        job = self.job
        rows = self.reader.targets(block)
        first = rows.population.n_drawable if rows.population.tested else 0
        window = rows.population.window[first:]
        y = rows.y[first:].copy()  # It may be the caller's own array, which can change later.
        weights = None if rows.problem.weights is None else rows.problem.weights[first:].copy()
        groups = None if rows.population.tested else rows.problem.groups
        if isinstance(scheme := job.resamplings[0], RollingOrigins):
            groups = scheme.origin_of(window)
        threads = 1 if job.split else self.threads
        totals, terms = decompose(tally, job.branched_shares, y, weights, window, threads)
        return totals, RowBlock(window.start, rows.index[first:], y, weights, groups, terms)

    @contextmanager
    def fitting(self) -> Iterator[list[CapturedWarning]]:
        """The surroundings of every fit: one thread, the caller's scikit-learn settings, warnings collected."""
        with capture_warnings() as warnings, config_context(**self.job.sklearn_config), borrowing_generators():
            yield warnings

    @cached_property
    def folder(self) -> "Folder":
        """Where the sums and terms of data larger than memory are stored."""
        from daskboot.checkpoint.folder import Folder
        from daskboot.checkpoint.manifest import MANIFEST

        folder = Folder(self._split.folder)
        if folder.read(MANIFEST) is None:
            raise InputError(
                f"Data larger than memory needs a folder that the workers share, and they do not see {folder.name}. "
                "Give a checkpoint on a shared filesystem or an object store."
            )
        return folder

    def _batches(self, passes: Sequence[Pass], replicates: range) -> Iterator[range]:
        """On rows in memory, as many replicates at a time as fit a bound on memory and one on time."""
        if self.job.split:
            yield replicates
            return
        rows = self.reader.held()
        least = max(fitter.engine.min_batch for each in passes if isinstance(fitter := self.engines.of(each), Driver))
        most = BATCH_CELLS // (len(rows.y) * rows.problem.width)
        while replicates:
            size = max(least, min(most, int(BATCH_SECONDS / self._seconds_each)))
            taken = replicates[:size]
            replicates = replicates[size:]
            began = time.perf_counter()
            yield taken
            self._seconds_each = (time.perf_counter() - began) / len(taken)

    def _bundle_size(self, served: Pass) -> int | None:
        fitter = self.engines.of(served)
        if isinstance(fitter, BlockEngine):
            return max(1, min(fitter.min_batch, int(self._split.for_each_thread / served.replicate_bytes)))
        keeps_real_fits = fitter and self.job.scorers and isinstance(fitter.engine, Refit)
        return 1 if keeps_real_fits else None

    def _rounds(self, bundles: Sequence[Bundle]) -> Iterator[list[Bundle]]:
        """Bundles share their passes over the same rows, as long as a thread has room for them all."""
        current: list[Bundle] = []
        for bundle in bundles:
            if current and not self._go_together([*current, bundle]):
                yield current
                current = []
            current.append(bundle)
        if current:
            yield current

    def _go_together(self, bundles: Sequence[Bundle]) -> bool:
        first, last = bundles[0].served, bundles[-1].served
        if Gathers.HELD in (first.gathers, last.gathers):
            return first.gathers is last.gathers and self._held(first) is self._held(last)
        return self._bytes_for(bundles) + sum(map(self._weighing.bytes_of, bundles)) <= self._split.for_each_thread

    def _run(self, fitters: Fitters, steps: Sequence[Step], blocks: Blocks | None = None) -> None:
        served = next(iter(fitters)).served
        if served.gathers is Gathers.HELD:
            run_replicates(self.job, lambda with_features=True: [self._held(served)], fitters, steps)
            return
        with self._taking(self._bytes_for(fitters) + self._split.block_bytes):
            run_replicates(self.job, partial(self.read, blocks), fitters, [*steps, self._weighing])

    def _complete_scores(self, scoring: Scoring, passes: Sequence[Pass], replicates: range, fits: Fitters) -> None:
        for bundle in [*dict.fromkeys(scoring.to_refit), *self.fits_on_all_rows(passes, replicates)]:
            if (fitter := self.engines.for_scores(bundle)) is not None:
                is_fitted = bundle.replicates == (APPARENT,) and bundle in fits
                self._run({bundle: fits[bundle] if is_fitted else fitter}, [scoring])

    def _held(self, served: Pass) -> Rows:
        return self.reader.held(served.models[0])

    def _bytes_for(self, bundles: Collection[Bundle]) -> float:
        """The fit on all rows may need all of the memory."""
        if any(each.replicates == (APPARENT,) for each in bundles):
            return self._split.for_fits
        return sum(each.served.replicate_bytes * len(each.replicates) for each in bundles)

    @property
    def _split(self) -> Split:
        assert self.job.split
        return self.job.split

    @contextmanager
    def _taking(self, n_bytes: float) -> Iterator[None]:
        """Wait until the other threads' fits leave room. So a process needs room for only one resample."""
        with self._room:
            self._room.wait_for(lambda: not self._bytes_taken or self._bytes_taken + n_bytes <= self._split.memory)
            self._bytes_taken += int(n_bytes)
        try:
            yield
        finally:
            with self._room:
                self._bytes_taken -= int(n_bytes)
                self._room.notify_all()

    def _store(self, first_replicate: int, window: range, sums: Sums) -> object:
        from daskboot.checkpoint.store import unsaved
        from daskboot.checkpoint.tables import write_sums

        return write_sums(self.folder, unsaved(first_replicate), window, sums)

    def _advance(self, n_replicates: float) -> None:
        if self.on_progress is not None:
            self.on_progress(n_replicates)
