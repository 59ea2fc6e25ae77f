"""Running tasks in this process."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from itertools import count
from queue import PriorityQueue
from typing import Any

from daskboot.execution.context import WorkerContext
from daskboot.execution.pool import Pool
from daskboot.models.confine import confined

_STOP, _FIRST, _IN_TURN = range(3)


class Threads(Pool):
    """The same graph as on a cluster, at microseconds a task. The threads are daemons, so that Ctrl-C does not
    wait for a long fit to end."""

    remote = False
    lookahead = 2

    def __init__(self, context: WorkerContext, width: int) -> None:
        super().__init__()
        self._context = context
        context.on_batch = self._advance
        self._ready: PriorityQueue[tuple[int, int, Any]] = PriorityQueue()
        self._serial = count()
        self._lock = threading.Lock()
        self._ended: BaseException | None = None
        self._threads = [threading.Thread(target=self._work, name="daskboot", daemon=True) for _ in range(width)]
        for thread in self._threads:
            thread.start()

    @property
    def width(self) -> int:
        return len(self._threads)

    def map(
        self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]], worth: Sequence[float] = ()
    ) -> list[Future]:
        return [self._start(_IN_TURN, task, args) for args in calls]

    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        return self._start(_FIRST, task, args)

    def check(self, future: Future) -> None:
        if self._ended is not None:
            raise self._ended

    def close(self) -> None:
        self._ended = self._ended or CancelledError()
        for _ in self._threads:
            self._ready.put((_STOP, next(self._serial), None))
        for thread in self._threads:
            thread.join(timeout=1 / self.width)
        self._context.on_batch = None  # With no cycle left, the rows are freed at once.

    def _start(self, rank: int, task: Callable[..., Any], args: tuple[Any, ...]) -> Future:
        future: Future = Future()
        inputs = [arg for arg in args if isinstance(arg, Future)]
        # The last input to finish takes the entry out, so that no future keeps its inputs alive.
        waiting: list[Any] = [(rank, next(self._serial), (future, task, args)), *[None] * len(inputs)]

        def count_down(_: Any = None) -> None:
            if entry := waiting.pop():
                self._ready.put(entry)

        for each in inputs:
            each.add_done_callback(count_down)
        count_down()
        return future

    def _work(self) -> None:
        with confined():
            while self._run(self._ready.get()[2]):
                pass

    def _run(self, entry: Any) -> bool:
        if entry is None:
            return False
        future, task, args = entry
        try:
            future.set_result(task(self._context, *(a.result() if isinstance(a, Future) else a for a in args)))
        except BaseException as error:
            self._ended = self._ended or error
            future.set_exception(error)
        return True

    def _advance(self, n_replicates: float) -> None:
        if self._ended is not None:
            raise CancelledError
        with self._lock:
            self.n_done += n_replicates
