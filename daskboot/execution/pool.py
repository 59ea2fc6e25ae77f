"""What the task graph needs of the place where it runs."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

Future = Any  # of `concurrent.futures` or of `distributed`
Tick = Callable[[], None]

TICK_SECONDS = 0.05


def idle() -> None:
    """The tick of one who has nothing to do while waiting."""


class Pool(ABC):
    """Runs one job's tasks. A task is a function whose first argument is the `WorkerContext` of its process.

    Arguments that are futures of this pool arrive as their results.
    """

    remote: bool  # whether results cost a transfer, and can be lost
    lookahead: int  # how many stretches of replicates to have under way
    on_trial = False  # whether it may yet move the job elsewhere, and so wants little at a time
    link: str | None = None  # to the dashboard

    def __init__(self) -> None:
        self.n_done: float = 0  # replicates finished so far

    @property
    @abstractmethod
    def width(self) -> int:
        """How many tasks run at once."""

    @abstractmethod
    def map(
        self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]], worth: Sequence[float] = ()
    ) -> list[Future]:
        """Start a task for each tuple of arguments, behind those already started.

        `worth` says how many replicates each stands for.
        """

    @abstractmethod
    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        """Start a task that goes before all those from `map`, because it frees their memory or is waited for."""

    @abstractmethod
    def check(self, future: Future) -> None:
        """Raise if the future has failed, or can never finish."""

    def expect(self, n_replicates: int, seconds_each: float, elapsed: float) -> None:  # noqa: B027
        """Hear how much work is still to be started."""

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
