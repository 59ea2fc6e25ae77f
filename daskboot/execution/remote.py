"""Running tasks on a Dask cluster."""

import logging
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as LocalFuture
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from daskboot.errors import ClusterError, InputError
from daskboot.execution.pool import TICK_SECONDS, Pool, Tick, idle
from daskboot.execution.worker import Janitor, JobPlugin, in_context, require_same_versions
from daskboot.job import Job

MAX_SENT_BYTES = 2**31 - 2**20  # Dask's messages hold no longer byte string.
_LOST = "The connection to the scheduler was lost. With a checkpoint, the same call resumes the run."


class Watch:
    """Keeps an eye on a cluster, so that nothing waits for one that is gone or empty.

    `expects_workers` may raise, or say that workers are known to be on their way, as in a batch queue.
    """

    def __init__(self, client: Client, expects_workers: Callable[[], bool] = lambda: False) -> None:
        self.client, self.expects_workers = client, expects_workers
        self.link = client.dashboard_link if find_spec("bokeh") else None
        self.threads = 0
        self._patience = dask.utils.parse_timedelta(dask.config.get("daskboot.worker-timeout", "2 minutes"))
        self._looked, self._had_workers = -1e9, time.monotonic()

    def look(self) -> None:
        if self.client.status != "running":
            raise ClusterError(_LOST)
        if (now := time.monotonic()) < self._looked + (1 if self.threads else 0.1):
            return
        self._looked = now
        try:
            self.threads = sum(self.client.nthreads(callback_timeout=self._patience).values())
        except OSError as error:
            raise ClusterError(_LOST) from error
        if self.expects_workers() or self.threads:
            self._had_workers = now
        elif now > self._had_workers + self._patience:
            raise ClusterError(
                f"The cluster has had no worker for {self._patience:.0f} s. See the workers' logs: each needs "
                "daskboot installed. To wait longer, set Dask's `daskboot.worker-timeout`."
            )

    def await_workers(self, tick: Tick) -> None:
        self.look()
        while not self.threads:
            tick()
            time.sleep(0.05)
            self.look()
        with _explained():
            require_same_versions(self.client)

    def patiently(self, blocking: Callable[[], Any], tick: Tick) -> Any:
        """The result of a call that would block for ever on a dead cluster."""
        outcome: LocalFuture = LocalFuture()

        def call() -> None:
            try:
                outcome.set_result(blocking())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        while not wait([outcome], TICK_SECONDS).done:
            self.look()
            tick()
        with _explained():
            return outcome.result()

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        """A `Map` for sources."""
        self.await_workers(idle)
        futures = self.client.map(partial(_apply, function), [_Opaque(item) for item in items], pure=False)
        return self.patiently(partial(self.client.gather, futures), idle)

    def worker_memory(self) -> tuple[int, int]:
        """The smallest worker's memory limit (0 for none), and the most threads that a worker has."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
        return min(limits, default=0), max((worker["nthreads"] for worker in workers), default=1)


class Remote(Pool):
    """The job travels in a worker plugin: each worker gets it once, also one that joins or restarts later."""

    remote = True
    lookahead = 3

    def __init__(self, watch: Watch, packed: bytes) -> None:
        super().__init__()
        self._watch, self._client = watch, watch.client
        self._name = f"daskboot-{uuid.uuid4().hex}"
        self._serial = 0
        self._live: WeakValueDictionary[Any, Future] = WeakValueDictionary()
        self.link = watch.link
        watch.look()
        with _explained():
            self._client.register_plugin(Janitor(self._client.id, self._name), name=self._name)
            self._client.register_plugin(JobPlugin(packed), name=self._name)

    @property
    def width(self) -> int:
        return max(1, self._watch.threads)

    def map(
        self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]], worth: Sequence[float] = ()
    ) -> list[Future]:
        futures = self._start(task, calls, priority=-self._serial)
        for future, n_replicates in zip(futures, worth, strict=False):
            future.add_done_callback(partial(self._advance, n_replicates))
        return futures

    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        return self._start(task, [args], priority=1)[0]

    def check(self, future: Future) -> None:
        if future.status in ("error", "cancelled"):
            self._watch.patiently(future.result, idle)
        self._watch.look()

    def fetch(self, future: Future, tick: Tick) -> Any:
        return self._watch.patiently(future.result, tick)

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):  # Then the scheduler's Janitor does it, if there is still a scheduler.
                # Not `cancel`: at a merge whose future is gone, the scheduler fails and drops the client.
                for future in list(self._live.values()):
                    future.release()
                self._client.unregister_worker_plugin(self._name)
                self._client.unregister_scheduler_plugin(self._name)

    def _start(self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]], priority: int) -> list[Future]:
        group = f"{task.__name__.strip('_')}-{self._name[-32:]}"
        keys = [(group, self._serial + i) for i in range(len(calls))]
        self._serial += len(calls)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # A tally sent this way outlives workers.
            columns = zip(*((self._name, task, *args) for args in calls), strict=True)
            futures = self._client.map(in_context, *columns, key=keys, priority=priority, pure=False)
        self._live.update(zip(keys, futures, strict=True))
        return futures

    def _advance(self, n_replicates: float, future: Future) -> None:
        self.n_done += n_replicates


def pack(job: Job) -> bytes:
    """The job as it travels. Models defined in a script or a notebook go by value."""
    if job.source.in_memory and job.survey.n_bytes > MAX_SENT_BYTES:
        raise InputError("More than 2 GB in memory cannot be sent to workers. Write Parquet, and give its path.")
    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise InputError(f"The model or the data cannot be sent to workers: {error}") from error


@contextmanager
def connected(where: Any) -> Iterator[Client]:
    """A client for a client, a cluster or an address. One that is made here is closed here."""
    if isinstance(where, Client):
        yield where
        return
    if not (isinstance(where, str) or hasattr(where, "scheduler_address")):
        raise InputError(f"client must be a Dask client, a cluster or an address, not {type(where).__name__}.")
    try:
        with warnings.catch_warnings(action="ignore"):  # Versions that matter get an error of their own.
            client = Client(where, set_as_default=False, timeout=dask.config.get("daskboot.connect-timeout", "10 s"))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"Cannot connect to the scheduler at {where}: {error.__cause__ or error}") from error
    try:
        yield client
    finally:
        with silenced(), suppress(OSError):
            client.close(timeout=5)


@contextmanager
def silenced() -> Iterator[None]:
    """Keep Dask from logging what is reported anyway, or what is only the noise of shutting down."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado.application", "bokeh")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"Workers died {error.allowed_failures + 1} times while running the same task. The model probably "
            "crashes its process or runs out of memory: fit it once by itself, or give the workers more memory."
        ) from error
    except CommClosedError as error:
        raise ClusterError(_LOST) from error
    except CancelledError as error:
        raise ClusterError(f"The scheduler dropped the run's tasks: {error}") from error


class _Opaque:
    """Hides an item from Dask, which would otherwise search it for keys and tasks."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _apply(function: Callable[[Any], Any], wrapped: _Opaque) -> Any:
    return function(wrapped.item)
