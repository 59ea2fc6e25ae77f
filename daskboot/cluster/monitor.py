"""Keeping an eye on a cluster, so that nothing waits for a cluster that is gone, empty or out of memory."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from math import inf
from typing import Any, TypeVar

from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from daskboot.cluster.settings import TICK_SECONDS, timeout
from daskboot.cluster.versions import require_same_on_cluster
from daskboot.errors import ClusterError

# How often the scheduler is asked for its workers: rarely while it has some, and eagerly while it has none.
BUSY_POLL_SECONDS = 1.0
EMPTY_POLL_SECONDS = 0.1
ALL_WORKERS = -1  # for Dask's `n_workers`. To list them all is costly on a large cluster.
_LOST = "The connection to the scheduler was lost. With a checkpoint, the same call resumes the run."

Result = TypeVar("Result")


@dataclass(frozen=True)
class WorkerSize:
    memory: int  # the smallest limit that a worker has, or 0 if none has one
    threads: int  # the most that a worker has


class ClusterMonitor:
    """`expects_workers` may raise, or say that workers are known to be on their way, as in a batch queue."""

    def __init__(
        self, client: Client, expects_workers: Callable[[], bool] = lambda: False, dashboard: str | None = None
    ) -> None:
        self.client = client
        self.threads = 0  # of all workers, when last looked at
        self.link = (dashboard or client.dashboard_link) if find_spec("bokeh") else None
        self._expects_workers = expects_workers
        self._worker_timeout = timeout("worker")
        self._answer_timeout = max(self._worker_timeout, timeout("connect"))
        self._polled_at = -inf
        self._had_workers_at = time.monotonic()
        self._could_work_at = time.monotonic()
        self._versions_agree = False

    def poll(self) -> None:
        """Raise if there is no point in waiting."""
        if self.client.status != "running":
            raise ClusterError(_LOST)
        now = time.monotonic()
        if now < self._polled_at + (BUSY_POLL_SECONDS if self.threads else EMPTY_POLL_SECONDS):
            return
        self._polled_at = now
        glance = self._describe(n_workers=1)
        self.threads = glance["total_threads"]
        is_stalled = _are_stalled(glance["workers"]) and _are_stalled(self._describe(ALL_WORKERS)["workers"])
        if not is_stalled:
            self._could_work_at = now
        elif now > self._could_work_at + self._worker_timeout:
            raise ClusterError(
                f"Dask has paused every worker for {self._worker_timeout:.0f} s, as each is close to its memory limit. "
                "Give the workers more memory (--memory), or use fewer features or a smaller max_samples."
            )
        if self._expects_workers() or self.threads:
            self._had_workers_at = now
        elif now > self._had_workers_at + self._worker_timeout:
            raise ClusterError(
                f"The cluster has had no worker for {self._worker_timeout:.0f} s. See the workers' logs: each needs "
                "daskboot installed. To wait longer, set Dask's `daskboot.worker-timeout`."
            )

    def await_workers(self, tick: Callable[[], None]) -> WorkerSize:
        """Wait for the first worker, and make sure that the cluster can run daskboot."""
        self.poll()
        demand = None
        while not (workers := self._workers()):
            demand = demand or self.client.submit(int, pure=False)  # An adaptive cluster grows only for tasks.
            tick()
            time.sleep(TICK_SECONDS)
            self.poll()
        if not self._versions_agree:
            with explained():
                require_same_on_cluster(self.client)
            self._versions_agree = True
        limits = [worker.memory for worker in workers if worker.memory]
        return WorkerSize(min(limits, default=0), max(worker.threads for worker in workers))

    def wait_for(self, blocking: Callable[[], Result], tick: Callable[[], None], work: str) -> Result:
        """The result of a call that would block for ever on a dead cluster. `work` is blamed if workers die."""
        outcome: Future[Result] = Future()

        def call() -> None:
            try:
                outcome.set_result(blocking())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        while not wait([outcome], TICK_SECONDS).done:
            self.poll()
            tick()
        with explained(work):
            return outcome.result()

    def _describe(self, n_workers: int) -> dict[str, Any]:
        """The cluster's totals, and the details of `n_workers`. `scheduler_info` would take no timeout."""
        client = self.client
        try:
            return client.sync(client.scheduler.identity, n_workers=n_workers, callback_timeout=self._answer_timeout)
        except OSError as error:
            raise ClusterError(_LOST) from error

    def _workers(self) -> list[WorkerSize]:
        if not self.threads:
            return []
        workers = self._describe(ALL_WORKERS)["workers"].values()
        sizes = [WorkerSize(worker["memory_limit"] or 0, worker["nthreads"]) for worker in workers]
        self.threads = sum(size.threads for size in sizes)
        return sizes


def _are_stalled(workers: dict[str, Any]) -> bool:
    """Whether all workers are paused, with no running task whose end could free their memory."""
    if {worker["status"] for worker in workers.values()} != {"paused"}:
        return False
    return not any(worker["metrics"]["task_counts"].get("executing") for worker in workers.values())


@contextmanager
def explained(work: str = "the same task") -> Iterator[None]:
    """Turn Dask's errors into ours."""
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"Workers died {error.allowed_failures + 1} times while running {work}. It probably crashes its process "
            "or runs out of memory: try it once by itself, or give the workers more memory."
        ) from error
    except CommClosedError as error:
        raise ClusterError(_LOST) from error
    except CancelledError as error:
        raise ClusterError(f"The scheduler dropped the run's tasks: {error}") from error
