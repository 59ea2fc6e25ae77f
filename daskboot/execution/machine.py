"""Using this machine's cores when no cluster was asked for."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future as LocalFuture
from contextlib import ExitStack, closing
from typing import Any

from daskboot.errors import InputError
from daskboot.execution.context import WorkerContext
from daskboot.execution.pool import Future, Pool, Tick
from daskboot.execution.threads import Threads

START_SECONDS = 3.0  # what starting and ending a LocalCluster costs, with its workers' imports
TRIAL_SECONDS = 0.4  # The first fit often imports or warms something, so it says little about the rest.


class Machine(Pool):
    """Runs a model that holds the GIL on one thread, and moves to a LocalCluster once that is seen to pay."""

    def __init__(self, context: WorkerContext, workers: int, stack: ExitStack) -> None:
        self._job, self._workers, self._stack = context.job, workers, stack
        self._here = stack.enter_context(closing(Threads(context, 1)))
        self._pool: Pool = self._here
        self.on_trial, self.remote, self.lookahead = True, False, 1

    @property
    def n_done(self) -> float:  # type: ignore[override]
        return sum(pool.n_done for pool in {self._here, self._pool})

    @property
    def width(self) -> int:
        return self._pool.width

    def expect(self, n_replicates: int, seconds_each: float, elapsed: float) -> None:
        saved = seconds_each * (n_replicates - -(-n_replicates // self._workers))
        if not (self.on_trial and elapsed > TRIAL_SECONDS and saved > START_SECONDS):
            return
        from daskboot.execution.remote import Remote, pack
        from daskboot.launch.local import local_cluster

        self.on_trial = False
        try:
            packed = pack(self._job)
        except InputError:
            return  # What cannot travel runs here.
        watch = self._stack.enter_context(local_cluster(min(self._workers, n_replicates), memory=0))
        self._pool = pool = self._stack.enter_context(closing(Remote(watch, packed)))
        self.remote, self.lookahead, self.link = pool.remote, pool.lookahead, pool.link

    def map(
        self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]], worth: Sequence[float] = ()
    ) -> list[Future]:
        return self._pool.map(task, calls, worth)

    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        if self.remote:
            args = tuple(arg.result() if isinstance(arg, LocalFuture) else arg for arg in args)
        return self._pool.submit(task, *args)

    def check(self, future: Future) -> None:
        self._owner(future).check(future)

    def fetch(self, future: Future, tick: Tick) -> Any:
        return self._owner(future).fetch(future, tick)

    def _owner(self, future: Future) -> Pool:
        return self._here if isinstance(future, LocalFuture) else self._pool
