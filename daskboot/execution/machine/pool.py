"""The pool for models that must be refitted, when no cluster was asked for."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import psutil

from daskboot.cluster.local.kept import kept
from daskboot.execution.context import WorkerContext
from daskboot.execution.machine.claims import SharedStretch
from daskboot.execution.pool import Future
from daskboot.execution.stretch import Stretch
from daskboot.execution.threads import Threads
from daskboot.plan import Pass

if TYPE_CHECKING:
    from daskboot.execution.machine.helpers import Helpers

# The least work that workers are asked to help with: if they have to be started, and if they are there.
STARTING_WORTH_SECONDS = 0.15
SHARING_WORTH_SECONDS = 0.03
SLOW_FIT_SECONDS = 0.04  # A first fit that is still running by then speaks for itself.
LONG_FIT_SECONDS = 2.0  # To start a worker anew is quicker than to wait for such a fit to end.
# Threads that keep less than this share of their cores busy, over at least so long, are waiting for the GIL.
BUSY_SHARE = 0.92
OBSERVING_SECONDS = 0.1


@dataclass(frozen=True)
class Clocks:
    wall: float
    busy: float  # CPU seconds of this process
    idle: float  # CPU seconds that nothing on the machine wanted

    @classmethod
    def now(cls) -> Self:
        return cls(time.perf_counter(), time.process_time(), psutil.cpu_times().idle)

    def wasted_cores(self, since: "Clocks", n_cores: int) -> bool:
        available = (self.wall - since.wall) * n_cores
        busy = self.busy - since.busy
        others_took_them = self.idle - since.idle < (available - busy) / 2  # Then processes would fare no better.
        return busy < BUSY_SHARE * available and not others_took_them


class Machine(Threads):
    """Fits in this process from the first moment, and calls in the kept cluster's workers for the other cores.

    A model that releases the GIL is given a thread for each core, and needs workers only if those are seen to wait
    for each other, as they do when fits are very short.
    """

    def __init__(self, context: WorkerContext, n_threads: int, n_workers: int, n_replicates: int) -> None:
        self._n_workers = n_workers
        self._n_replicates = n_replicates
        self._n_spare_threads = min(n_threads - 1, n_workers)  # which make way for the workers
        self._stretches: list[SharedStretch] = []
        self._helpers: Helpers | None = None
        self._decided = False
        self._deciding = threading.RLock()
        self._began = time.perf_counter()
        self._since_first_fit: Clocks | None = None
        super().__init__(context, n_threads)

    @property
    def width(self) -> int:
        return max(len(self._threads), 1 + self._n_workers)

    @property
    def n_done(self) -> float:
        return self._n_done + (self._helpers.n_done if self._helpers else 0)

    def tally(self, passes: tuple[Pass, ...], stretch: Stretch) -> list[Future]:
        shared = SharedStretch(passes, stretch.shrinking_shares(self.width))
        with self._deciding:
            self._stretches = [each for each in self._stretches if each.unclaimed] + [shared]
            if self._helpers:
                self._helpers.invite(shared)
        self.map(self._run_unless_claimed, [(shared, index) for index in range(len(shared.shares))])
        return [shared.tally]

    def check(self, future: Future) -> None:
        super().check(future)
        self._consider_help()
        if self._helpers:
            self._helpers.check()

    def close(self) -> None:
        with self._deciding:
            self._decided = True
        if self._helpers:
            self._helpers.close(end_fits=self._seconds_each() > LONG_FIT_SECONDS)
        super().close()

    def _run_unless_claimed(self, context: WorkerContext, stretch: SharedStretch, index: int) -> None:
        if stretch.claim(index):
            self._run_share(context, stretch, index)
            return
        with self._deciding:
            self._stop_threads(self._n_spare_threads)
            self._n_spare_threads = 0

    def _run_share(self, context: WorkerContext, stretch: SharedStretch, index: int) -> None:
        stretch.deliver(context.tally(stretch.passes, stretch.shares[index]), n_shares=1)

    def _redo(self, stretch: SharedStretch, index: int) -> None:
        self.submit(self._run_share, stretch, index)

    def _advance(self, n_replicates: float) -> None:
        super()._advance(n_replicates)
        self._consider_help()

    def _consider_help(self) -> None:
        if self._decided:
            return
        with self._deciding:
            if self._decided or not (self._enough_left() and self._cores_to_spare()):
                return
            self._decided = True
            from daskboot.execution.machine.helpers import Helpers

            with suppress(Exception):  # What cannot travel runs here.
                self._helpers = Helpers(self._context.job, self._n_workers, self._redo, self._fail)
            if self._helpers:
                for stretch in self._stretches:
                    self._helpers.invite(stretch)

    def _seconds_each(self) -> float:
        return (time.perf_counter() - self._began) / max(1, self._n_done)

    def _enough_left(self) -> bool:
        if not any(stretch.unclaimed for stretch in self._stretches):
            return False
        if not self._n_done and self._seconds_each() < SLOW_FIT_SECONDS:
            return False
        seconds_left = self._seconds_each() * (self._n_replicates - self._n_done)
        return seconds_left > (SHARING_WORTH_SECONDS if kept.started else STARTING_WORTH_SECONDS)

    def _cores_to_spare(self) -> bool:
        if len(self._threads) == 1:
            return True
        if not self._n_done:  # A first fit often imports something, which says nothing about the rest.
            return False
        now = Clocks.now()
        if self._since_first_fit is None:
            self._since_first_fit = now
        then = self._since_first_fit
        long_enough = now.wall - then.wall > (SHARING_WORTH_SECONDS if kept.started else OBSERVING_SECONDS)
        return long_enough and now.wasted_cores(then, self.width)
