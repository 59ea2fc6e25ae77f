"""Running tasks on a Dask cluster."""

import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import cloudpickle
from distributed import Future as DaskFuture

from daskboot.cluster.monitor import ClusterMonitor, explained
from daskboot.data.dataset import even_ranges
from daskboot.errors import InputError
from daskboot.execution.pool import Future, Pool, Task, Tick, idle
from daskboot.execution.worker import JobPlugin, JobRemover, in_context
from daskboot.job import Job

MAX_SENT_BYTES = 2**31 - 2**20  # Dask's messages hold no longer byte string.
URGENT = 1  # Dask runs higher priorities first. All other tasks get 0 or less, in the order of their start.
SURVEY_TASKS_PER_THREAD = 4  # so that workers which join late, or are quicker, take their part

Item = TypeVar("Item")
Result = TypeVar("Result")


class Remote(Pool):
    """The job travels in a worker plugin: each worker gets it once, also one that joins or restarts later."""

    remote = True
    lookahead = 3

    def __init__(self, monitor: ClusterMonitor, packed: bytes, models: str) -> None:
        self._models = models
        self.link = monitor.link
        self._monitor = monitor
        self._client = monitor.client
        self._token = uuid.uuid4().hex
        self._name = f"daskboot-{self._token}"
        self._n_started = 0
        self._n_done = 0.0
        self._live: WeakValueDictionary[tuple[str, int], DaskFuture] = WeakValueDictionary()
        monitor.poll()
        with explained():
            self._client.register_plugin(JobRemover(self._client.id, self._name), name=self._name)
            self._client.register_plugin(JobPlugin(packed), name=self._name)

    @property
    def width(self) -> int:
        return max(1, self._monitor.threads)

    @property
    def n_done(self) -> float:
        return self._n_done

    def map(self, task: Task, calls: Sequence[tuple[object, ...]], progress: Sequence[float] = ()) -> list[Future]:
        futures = self._start(task, calls, priority=-self._n_started)
        for future, n_replicates in zip(futures, progress, strict=False):
            future.add_done_callback(partial(self._advance, n_replicates))
        return futures

    def submit(self, task: Task, *args: object) -> Future:
        return self._start(task, [args], priority=URGENT)[0]

    def run_at_once(self, task: Task, *args: object, tick: Tick) -> Any:
        """On a worker that holds a result of the job, and so its rows. `Client.run` needs none of its threads."""

        def run() -> Any:
            holders = self._client.who_has(list(self._live.values()))
            worker = next(address for addresses in holders.values() for address in addresses)
            return self._client.run(in_context, self._name, task, *args, workers=[worker])[worker]

        return self._monitor.wait_for(run, tick, self._models)

    def has_result(self, future: Future) -> bool:
        return isinstance(future, DaskFuture) and future.status == "finished"

    def check(self, future: Future) -> None:
        if isinstance(future, DaskFuture) and future.status in ("error", "cancelled"):
            self.fetch(future, idle)
        self._monitor.poll()

    def fetch(self, future: Future, tick: Tick) -> Any:
        return self._monitor.wait_for(future.result, tick, self._models)

    def close(self) -> None:
        if self._client.status != "running":
            return
        with suppress(OSError):  # Then the JobRemover does it, if there is still a scheduler.
            # Not `cancel`: at a merge whose future is gone, the scheduler fails and drops the client.
            for future in list(self._live.values()):
                future.release()
            self._client.unregister_worker_plugin(self._name)
            self._client.unregister_scheduler_plugin(self._name)

    def _start(self, task: Task, calls: Sequence[tuple[object, ...]], priority: int) -> list[Future]:
        group = f"{task.__name__.strip('_')}-{self._token}"
        keys = [(group, self._n_started + i) for i in range(len(calls))]
        self._n_started += len(calls)
        columns = zip(*((self._name, task, *args) for args in calls), strict=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # A tally sent this way outlives workers.
            futures = self._client.map(in_context, *columns, key=keys, priority=priority, pure=False)
        self._live.update(zip(keys, futures, strict=True))
        return list(futures)

    def _advance(self, n_replicates: float, _: Future) -> None:
        self._n_done += n_replicates


def pack(job: Job) -> bytes:
    """The job as it travels. Models defined in a script or a notebook go by value."""
    if job.source.in_memory and job.survey.n_bytes > MAX_SENT_BYTES:
        raise InputError("More than 2 GB in memory cannot be sent to workers. Write Parquet, and give its path.")
    try:
        return cloudpickle.dumps(replace(job, source=job.source.for_workers()))
    except Exception as error:
        raise InputError(f"The model or the data cannot be sent to workers: {error}") from error


def map_on(monitor: ClusterMonitor, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `map`, on the workers. A task takes consecutive items, since neighbouring blocks are read most quickly."""
    monitor.await_workers(idle)
    runs = even_ranges(0, len(items), SURVEY_TASKS_PER_THREAD * monitor.threads)
    calls = [_Opaque(function, items[start:stop]) for start, stop in runs]
    futures = monitor.client.map(_survey, calls, pure=False)
    results = monitor.wait_for(partial(monitor.client.gather, futures), idle, "the survey of the data")
    return [result for run in results for result in run]


class _Opaque:
    """Hides a call from Dask, which would otherwise search its arguments for keys and tasks."""

    def __init__(self, function: Callable[[Any], object], items: Sequence[object]) -> None:
        self.function = function
        self.items = items


def _survey(hidden: _Opaque) -> list[object]:
    return list(map(hidden.function, hidden.items))
