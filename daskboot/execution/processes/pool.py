"""The pool for models that must be refitted, when no cluster was asked for."""

import re
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, wait
from concurrent.futures import Future as LocalFuture
from contextlib import ExitStack
from functools import cached_property
from multiprocessing import parent_process
from typing import Any

from daskboot.errors import FitError, crash_report
from daskboot.execution import tasks
from daskboot.execution.context import WorkerContext
from daskboot.execution.pool import Future, Task
from daskboot.execution.processes import worker
from daskboot.execution.processes.backlog import Backlog
from daskboot.execution.processes.kept import KeptWorker, end_workers, kept_worker, ready_workers
from daskboot.execution.processes.trial import Trial
from daskboot.execution.processes.worker import Parcel
from daskboot.execution.threads import Threads

# The least work left for which workers are called: if they have to be started, and if they only have to be tried.
STARTING_WORTH_SECONDS = 0.15
TRYING_WORTH_SECONDS = 0.03
SETTLING_SECONDS = 0.04  # Until then, the first fits may be slow only because they import something.
LONG_FIT_SECONDS = 2.0  # To start a worker anew is quicker than to wait for such a fit to end.
BUSY_SHARE = 0.95  # Threads that compute for less of their time are waiting for the GIL.
WORKERS_PER_CORE = 3  # in one call: a kept one, a fresh one if that is out of date, and one more if that is killed
_SIGNALS_FROM_OUTSIDE = (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM))


class Processes(Threads):
    """This process fits from the first moment, and hands its cores over to workers as they pass their `Trial`.

    Each worker is fed by a thread of its own. A model that releases the GIL gets several `n_threads` in this
    process, and workers are started for it only if those threads wait for each other.
    """

    def __init__(self, context: WorkerContext, n_threads: int, n_workers: int, width: int, n_replicates: int) -> None:
        super().__init__(context, n_threads)
        self._n_threads = n_threads
        self._n_workers = min(n_workers, n_replicates)
        self._width = width
        self._backlog = Backlog(width)
        self._resources = ExitStack()
        self._trial: LocalFuture[Trial] = LocalFuture()
        self._closed: LocalFuture[None] = LocalFuture()
        self._began: float | None = None
        self._wall_seconds = self._busy_seconds = 0.0  # of the fits in this process
        self._deciding = threading.Lock()
        self._has_called_workers = False
        self._needs_workers = False  # whether only they can seed the model
        self._hoped_for: set[int] = set()  # the numbers of the workers that have not failed for good
        self._serving: set[int] = set()  # and of those that take pieces, or are about to

    @property
    def width(self) -> int:
        return self._width

    def map(self, task: Task, calls: Sequence[tuple[Any, ...]], progress: Sequence[float] = ()) -> list[Future]:
        if task is not tasks.replicates:
            return super().map(task, calls, progress)
        futures: list[Future] = [self._backlog.add(*call) for call in calls]
        self._began = self._began or time.perf_counter()
        if ready_workers() and self._known_workers():
            self._call_workers()
        self._wake(self._n_threads)
        return futures

    def check(self, future: Future) -> None:
        super().check(future)
        self._consider_workers()

    def close(self) -> None:
        with self._deciding:
            self._has_called_workers = True
        self._backlog.close()
        self._closed.set_result(None)
        super().close()
        self._resources.close()
        if parent_process() is not None:  # A child of multiprocessing would wait for its workers as it ends.
            end_workers()

    def _wake(self, n_threads: int) -> None:
        """Have this process look for a piece, once any merges are done."""
        if not self._closed.done():
            super().map(self._fit_here, [()] * n_threads)

    def _fit_here(self, context: WorkerContext) -> None:
        with self._deciding:
            is_relieved = self._hoped_for if self._needs_workers else len(self._serving) >= self._width
            if is_relieved or (piece := self._backlog.take(block=False)) is None:
                return
            if trial := None if self._trial.done() else Trial(context, piece):
                self._trial.set_result(trial)
        began, busy_before = time.perf_counter(), time.thread_time()
        tally = trial.run(context) if trial else context.tally(piece.passes, piece.replicates)
        seconds = time.perf_counter() - began
        self._wall_seconds += seconds
        self._busy_seconds += time.thread_time() - busy_before
        if trial and trial.lacked_seed:
            self._needs_workers = True
            self._call_workers()
            self._backlog.put_back(piece)
        else:
            self._backlog.deliver(piece, tally, seconds)
            self._consider_workers()
        self._wake(1)

    def _consider_workers(self) -> None:
        if self._began is None or self._has_called_workers:
            return
        seconds = time.perf_counter() - self._began
        seconds_left = self._backlog.n_waiting * seconds / max(1, self._n_done)
        if ready_workers():
            is_worth_it = seconds_left > TRYING_WORTH_SECONDS
        else:
            threads_suffice = self._n_threads > 1 and self._busy_seconds >= BUSY_SHARE * self._wall_seconds
            is_worth_it = seconds > SETTLING_SECONDS and seconds_left > STARTING_WORTH_SECONDS and not threads_suffice
        if is_worth_it:
            self._call_workers()

    def _call_workers(self) -> None:
        with self._deciding:
            if self._has_called_workers:
                return
            self._has_called_workers = True
            if self._parcel is not None:
                self._hoped_for.update(range(self._n_workers))
                self._serving.update(self._hoped_for & self._known_workers())
                for number in range(self._n_workers):
                    self._start_thread(self._keep_core_busy, number, self._parcel)

    @cached_property
    def _parcel(self) -> Parcel | None:
        try:
            return Parcel.of(self._context.job, self._context.reader.held(), self._resources)
        except Exception:  # What cannot travel runs here.
            return None

    def _known_workers(self) -> set[int]:
        """Those that can begin at once, with no trial."""
        parcel = self._parcel
        return {number for number, kept in ready_workers().items() if parcel and kept.knows(parcel)}

    def _keep_core_busy(self, number: int, parcel: Parcel) -> None:
        """Whatever keeps a worker from starting, or from fitting the model, only leaves its core to this process."""
        for _ in range(WORKERS_PER_CORE):
            try:
                kept = kept_worker(number)
                is_fresh = not kept.started.done()
                self._await(kept.started)
            except Exception:
                break
            try:
                if has_passed := self._passes_trial(number, kept, parcel):
                    self._serving.add(number)
                    self._serve(kept, parcel)
            finally:
                kept.send(worker.drop, parcel.name, parcel.has_users_code)
            if self._closed.done() or (is_fresh and not has_passed):
                break
            kept.kill()
            self._hand_back(number)
        self._hoped_for.discard(number)
        self._hand_back(number)

    def _hand_back(self, number: int) -> None:
        """Give a worker's core back to this process."""
        self._serving.discard(number)
        self._wake(self._n_threads)

    def _passes_trial(self, number: int, kept: KeptWorker, parcel: Parcel) -> bool:
        try:
            self._ask(kept, worker.load, parcel.for_worker())
            if kept.knows(parcel):
                return True
            self._hand_back(number)  # It may stand in for a known worker that has just ended.
            trial: Trial = self._await(self._trial)
            arguments = (parcel.name, trial.passes, trial.replicates, trial.states_before)
            tally, states = self._ask(kept, worker.try_out, *arguments)
            self._await(trial.answer)
            if trial.is_matched_by(tally):
                trial.undo_draws(states)
                kept.learn(parcel)
                return True
            # No trial can judge a model that differs from itself. All its code must then have come with the job.
            if self._ask(kept, worker.has_imported_users_code):
                return False
            return not self._await(self.submit(trial.is_repeatable))
        except Exception:
            return False

    def _serve(self, kept: KeptWorker, parcel: Parcel) -> None:
        """Until the run or the worker ends."""
        while piece := self._backlog.take(block=True):
            began = time.perf_counter()
            try:
                tally = self._ask(kept, worker.tally, parcel.name, piece.passes, piece.replicates)
            except FitError:
                raise
            except Exception as error:
                if status := _crash_status(error):
                    raise FitError(crash_report(int(status), self._context.job.model_names)) from None
                self._backlog.put_back(piece)
                return
            self._backlog.deliver(piece, tally, time.perf_counter() - began)
            self._advance(len(piece.replicates))

    def _ask(self, kept: KeptWorker, function: Callable[..., Any], *args: object) -> Any:
        began = time.perf_counter()
        try:
            return self._await(kept.send(function, *args))
        except CancelledError:
            if max(time.perf_counter() - began, self._backlog.seconds_each) > LONG_FIT_SECONDS:
                kept.kill()
            raise

    def _await(self, future: Any) -> Any:
        """Its result, unless the pool is closed first."""
        wait([future, self._closed], return_when=FIRST_COMPLETED)
        if not future.done():
            raise CancelledError
        return future.result()


def _crash_status(error: Exception) -> str | None:
    """That of a worker which has ended by itself, and not from outside. loky gives it only in its message."""
    found = re.search(r"\((-?\d+)\)}", str(error)) if isinstance(error, BrokenExecutor) else None
    return found[1] if found and -int(found[1]) not in _SIGNALS_FROM_OUTSIDE else None
