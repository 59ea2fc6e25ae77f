"""What a process keeps between the tasks of one job: the rows, and the engines that were prepared on them."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
from sklearn import config_context

from daskboot.engines.driver import Driver
from daskboot.execution.drivers import build_driver, choose_on_rows, identities
from daskboot.job import Job, Keep, run_replicates, summarise
from daskboot.models.confine import capture_warnings
from daskboot.models.generators import borrowing_generators
from daskboot.outcome import RowBlock
from daskboot.plan import Pass
from daskboot.rows import Rows
from daskboot.stats.decompose import Totals
from daskboot.stats.tally import CapturedWarning, KeptPredictions, Tally, counted

BATCH_CELLS = 500_000  # replicates × rows × numbers per prediction: what stays in the processor's cache
BATCH_SECONDS = 0.1  # A task can report progress, and stop, only between batches.


class WorkerContext:
    def __init__(self, job: Job, threads: int = 1) -> None:
        self.job = job
        self.threads = threads
        self.on_batch: Callable[[float], None] | None = None  # told how many replicates have just been finished
        self._lock = threading.RLock()
        self._rows: Rows | None = None
        self._passes: tuple[Pass, ...] = ()
        self._drivers: dict[tuple[str | int, ...], Driver] = {}  # under `_key`: several passes may share one
        self._seconds_each = inf

    @property
    def rows(self) -> Rows:
        """All rows, which are read when first asked for."""
        with self._lock:
            if self._rows is None:
                self._rows = self.job.read(range(self.job.survey.n_rows))
            return self._rows

    def decide(self) -> tuple[Pass, ...]:
        """Choose the engines. One process does so for a whole run, and the others follow."""
        with self._lock:
            if not self._passes:
                with self.fitting():
                    choices = choose_on_rows(self.job, self.rows)
                self._drivers = {self._key(each.decision): each.driver for each in choices}
                self._passes = tuple(each.decision for each in choices)
            return self._passes

    def drivers(self, passes: Sequence[Pass]) -> dict[Pass, Driver]:
        with self._lock:
            for each in passes:
                if (key := self._key(each)) not in self._drivers:
                    self._drivers[key] = build_driver(self.job, self.rows, each)
            return {each: self._drivers[self._key(each)] for each in passes}

    def tally(self, passes: Sequence[Pass], replicates: range) -> Tally:
        with self.fitting():  # The warnings of an engine's preparation are not those of any replicate.
            drivers = self.drivers(passes)
        batches = self._batches(replicates, least=max(driver.engine.min_batch for driver in drivers.values()))
        kept: KeptPredictions = {}
        with self.fitting() as warnings:
            tally = run_replicates(self.job, self.rows, drivers, batches, self._keeper(kept))
        return replace(tally, warnings=counted(warnings), predictions=kept)

    def redo(self, passes: Sequence[Pass], replicates: range) -> Tally:
        """Replicates that have been done before. They count as no progress, and no prediction is kept."""
        with self.fitting():
            return run_replicates(self.job, self.rows, self.drivers(passes), [replicates])

    def summarise(self, tally: Tally) -> tuple[Tally, Totals, RowBlock]:
        """All that the client needs of a tally, which is much less than its sums."""
        totals, block = summarise(self.job, self.rows, tally.sums, tally.n_resamples, self.threads)
        return replace(tally, sums={}), totals, block

    @contextmanager
    def fitting(self) -> Iterator[list[CapturedWarning]]:
        """The surroundings of every fit: one thread, the caller's scikit-learn settings, warnings collected."""
        with capture_warnings() as warnings, config_context(**self.job.sklearn_config), borrowing_generators():
            yield warnings

    def advance(self, n_replicates: float) -> None:
        if self.on_batch is not None:
            self.on_batch(n_replicates)

    def _keeper(self, kept: KeptPredictions) -> Keep | None:
        """What takes each replicate's predictions, if they were asked for: a folder, or else `kept`."""
        plan = self.job.plan
        if plan.predictions_folder is not None:
            from daskboot.checkpoint.predictions import PredictionFolder

            index = self.rows.index[self.rows.first_scored :]
            return partial(PredictionFolder(plan).write, self.job.layout.classes, index)

        def keep(model: int, replicate: int, rows: np.ndarray, values: np.ndarray) -> None:
            kept[model, replicate] = (rows, values)

        return keep if plan.keeps_predictions else None

    def _batches(self, replicates: range, least: int) -> Iterator[range]:
        """As many replicates at a time as fit a bound on memory and one on time."""
        most = BATCH_CELLS // (len(self.rows.y) * self.rows.problem.width)
        while replicates:
            size = max(least, min(most, int(BATCH_SECONDS / self._seconds_each)))
            taken = replicates[:size]
            replicates = replicates[size:]
            began = time.perf_counter()
            yield taken
            self._seconds_each = (time.perf_counter() - began) / len(taken)
            self.advance(len(taken))

    def _key(self, served: Pass) -> tuple[str | int, ...]:
        return (served.engine, *identities(self.job, served.models))
