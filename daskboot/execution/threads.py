"""Running tasks in this process."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from concurrent.futures import Future as LocalFuture
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from queue import Empty, PriorityQueue
from typing import Any, NamedTuple

from daskboot.errors import FitError
from daskboot.execution.context import WorkerContext
from daskboot.execution.pool import Future, Pool, Task, Tick
from daskboot.models.confine import confined_thread, prepared_process
from daskboot.models.generators import borrowing_generators

CLOSING_SECONDS = 1.0  # for all threads to finish their batches. A longer fit is left to end by itself.


class Priority(IntEnum):
    STOP = 0
    FIRST = 1
    IN_TURN = 2


@dataclass(frozen=True)
class _Call:
    task: Task
    args: tuple[object, ...]
    future: LocalFuture[object]


class _QueueItem(NamedTuple):
    priority: Priority
    serial: int
    call: _Call | None  # None ends the thread that takes it.


class Threads(Pool):
    """The same graph as on a cluster, at microseconds a task.

    The threads are daemons, so that Ctrl-C does not wait for a long fit to end.
    """

    remote = False
    lookahead = 2

    def __init__(self, context: WorkerContext, n_threads: int) -> None:
        self._context = context
        context.on_progress = self._advance
        self._n_done = 0.0
        self._ready: PriorityQueue[_QueueItem] = PriorityQueue()
        self._serials = count()
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._process_wide = ExitStack()  # The caller holds these, so they do not last as long as an abandoned fit.
        self._process_wide.enter_context(prepared_process())
        self._process_wide.enter_context(borrowing_generators())
        self._threads: list[threading.Thread] = []
        for _ in range(n_threads):
            self._start_thread(self._work)

    @property
    def width(self) -> int:
        return len(self._threads)

    @property
    def n_done(self) -> float:
        return self._n_done

    def map(self, task: Task, calls: Sequence[tuple[object, ...]], progress: Sequence[float] = ()) -> list[Future]:
        return [self._start(Priority.IN_TURN, task, args) for args in calls]

    def submit(self, task: Task, *args: object) -> Future:
        return self._start(Priority.FIRST, task, args)

    def run_at_once(self, task: Task, *args: object, tick: Tick) -> Any:
        return task(self._context, *args)

    def has_result(self, future: Future) -> bool:
        return isinstance(future, LocalFuture) and future.done() and future.exception() is None

    def check(self, future: Future) -> None:
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        with self._process_wide:
            self._fail(CancelledError())
            with suppress(Empty):
                while self._ready.get_nowait():  # The calls that never ran would keep this pool and its rows alive.
                    pass
            for _ in self._threads:
                self._ready.put(_QueueItem(Priority.STOP, next(self._serials), None))
            deadline = time.monotonic() + CLOSING_SECONDS
            for thread in self._threads:
                thread.join(timeout=max(0, deadline - time.monotonic()))
        self._context.on_progress = None  # With no cycle left, the rows are freed at once.

    def _start_thread(self, work: Callable[..., None], *args: object) -> None:
        def run() -> None:
            try:
                work(*args)
            except BaseException as error:
                self._fail(error)

        thread = threading.Thread(target=run, name="daskboot", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _start(self, priority: Priority, task: Task, args: tuple[object, ...]) -> Future:
        future: LocalFuture[object] = LocalFuture()
        inputs = [arg for arg in args if isinstance(arg, LocalFuture)]
        # Each input pops one item as it finishes, and the last gets the call. So no future keeps its inputs alive.
        countdown: list[_QueueItem | None] = [_QueueItem(priority, next(self._serials), _Call(task, args, future))]
        countdown += [None] * len(inputs)

        def count_down(_: object = None) -> None:
            if queued := countdown.pop():
                self._ready.put(queued)

        for each in inputs:
            each.add_done_callback(count_down)
        count_down()
        return future

    def _work(self) -> None:
        with confined_thread():
            while call := self._ready.get().call:
                self._run(call)
                del call  # Its inputs are not to be held while this thread waits.

    def _run(self, call: _Call) -> None:
        try:
            args = [arg.result() if isinstance(arg, LocalFuture) else arg for arg in call.args]
            call.future.set_result(call.task(self._context, *args))
        except BaseException as error:
            self._fail(error)
            call.future.set_exception(error)

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, SystemExit):  # Raised in the caller's thread, it would end the program without a word.
            error = FitError(f"{self._context.job.model_names} called sys.exit({error.code!r}).")
        self._failure = self._failure or error

    def _advance(self, n_replicates: float) -> None:
        if self._failure is not None:
            raise CancelledError
        with self._lock:
            self._n_done += n_replicates
