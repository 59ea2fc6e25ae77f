"""What the task graph needs of the place where it runs."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from daskboot.cluster.settings import TICK_SECONDS

Task = Callable[..., object]  # Its first argument is the `WorkerContext` of its process.
Tick = Callable[[], None]  # It is called again and again during a wait, as to show progress.

FAN_IN = 8  # of a merge. That of the running tally is 11: itself and the branches.


class Future(Protocol):
    """Of `concurrent.futures` or of `distributed`."""

    def result(self) -> Any: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...


def idle() -> None:
    """A `Tick` that does nothing."""


class Pool(ABC):
    """Runs one job's tasks. Arguments that are futures of this pool arrive as their results."""

    remote: bool  # whether results cost a transfer, and can be lost
    lookahead: int  # how many stretches of replicates to have under way
    link: str | None = None  # to the dashboard

    @property
    @abstractmethod
    def width(self) -> int:
        """How many tasks run at once."""

    @property
    @abstractmethod
    def n_done(self) -> float:
        """Replicates finished so far."""

    @abstractmethod
    def map(self, task: Task, calls: Sequence[tuple[object, ...]], progress: Sequence[float] = ()) -> list[Future]:
        """Start a task for each tuple of arguments, behind those already started.

        `progress` says how many replicates each adds to `n_done`.
        """

    @abstractmethod
    def submit(self, task: Task, *args: object) -> Future:
        """Start a task that goes before all those from `map`, because it frees their memory or is waited for."""

    @abstractmethod
    def run_at_once(self, task: Task, *args: object, tick: Tick) -> Any:
        """The result of a task that does not wait for a fit to end. Its arguments are plain values."""

    @abstractmethod
    def has_result(self, future: Future) -> bool: ...

    @abstractmethod
    def check(self, future: Future) -> None:
        """Raise if the future has failed, or can never finish."""

    @abstractmethod
    def close(self) -> None:
        """Drop the tasks that have not finished."""

    def wait(self, future: Future, tick: Tick) -> None:
        """Block until the future has a result, calling `tick` meanwhile."""
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(TICK_SECONDS):
            self.check(future)
            tick()
        self.check(future)

    def fetch(self, future: Future, tick: Tick) -> Any:
        self.wait(future, tick)
        return future.result()


def tree(pool: Pool, combine: Task, futures: Sequence[Future], *first: object) -> Future:
    """Reduce on the workers. No input is held on to here, so each is freed as soon as it has been merged."""
    while len(futures) > 1:
        groups = [futures[at : at + FAN_IN] for at in range(0, len(futures), FAN_IN)]
        futures = [pool.submit(combine, *first, *group) if len(group) > 1 else group[0] for group in groups]
    return futures[0]
