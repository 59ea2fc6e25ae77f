"""Where a job runs: on this machine or on a cluster, and in one block or in many."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import current_process, parent_process
from typing import TYPE_CHECKING, TypeVar, cast

from joblib import cpu_count

from daskboot.cluster.connection import Cluster, connected, current_client, in_dask_task
from daskboot.data.types import Map
from daskboot.engines.base import Engine
from daskboot.engines.refit import Refit
from daskboot.execution import memory, tasks
from daskboot.execution.blocks import split_job
from daskboot.execution.context import WorkerContext
from daskboot.execution.graph import OnProgress, Run
from daskboot.execution.pool import Pool, idle
from daskboot.execution.processes.pool import Processes
from daskboot.execution.processes.shared_arrays import CAN_SHARE
from daskboot.execution.running_tally import RunningTally
from daskboot.execution.threads import Threads
from daskboot.job import Bundle, Job
from daskboot.models.confine import become_worker
from daskboot.outcome import Outcome
from daskboot.stats.tally import Tally, merge

if TYPE_CHECKING:
    from distributed import Client

    from daskboot.checkpoint import Checkpoint
    from daskboot.cluster.monitor import ClusterMonitor
    from daskboot.engines.driver import Driver

BRIEF_BYTES = 2**24  # Over fewer in all, threads lose more in handing each other the GIL than they gain.

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Launch:
    """A cluster that is started only when there is work for it, and that ends with the call."""

    start: Callable[[], AbstractContextManager["ClusterMonitor"]]


class Backend:
    """A cluster, or without one this machine."""

    def __init__(self, launch: Launch | None, resources: ExitStack) -> None:
        self._launch = launch
        self._resources = resources
        self._monitor: ClusterMonitor | None = None

    def mapper(self, in_memory: bool) -> Map:
        """The way to go through a source's blocks: on the workers, if there are to be any and they can read it."""
        return map if in_memory or self._launch is None else self._map_on_workers

    def run(self, job: Job, checkpoint: "Checkpoint | None", per_task: int | None, on_progress: OnProgress) -> Outcome:
        """The data is one block if a process has room for that."""
        if self._launch:
            from daskboot.execution.remote import Remote, pack

            packed = pack(job)  # What cannot travel is refused before anything starts.
            monitor = self.monitor()
            tick = partial(on_progress, 0, job.plan.cap, monitor.link)
            worker = monitor.await_workers(tick)
            ask_workers = partial(monitor.client.run, memory.group_limits, on_error="ignore")
            groups = monitor.wait_for(ask_workers, tick, "the reading of their memory limits")
            available = memory.of_worker(worker.memory, groups.values())
            threads = worker.threads
            least = memory.needed(job, threads)
        else:
            threads = 1 if in_dask_task() else cpu_count()  # A worker's other cores are for its other tasks.
            least = memory.needed(job, threads=1)
            available = memory.free(least)
        with ExitStack() as stack:
            store = checkpoint
            if least > available:
                from daskboot.checkpoint.store import scratch_checkpoint

                store = checkpoint or stack.enter_context(scratch_checkpoint())
                job = split_job(job, available, threads, store.folder.location, self.mapper(job.source.in_memory))
            if self._launch:
                pool: Pool = Remote(monitor, pack(job) if job.split else packed, job.model_names)
            else:
                pool = _on_this_machine(job, threads, least, available)
            stack.callback(pool.close)
            job = _decided(pool, job, checkpoint)
            return Run(pool, job, RunningTally(pool, job, store, checkpoint is not None), per_task, on_progress).run()

    def monitor(self) -> "ClusterMonitor":
        """The first call starts the cluster, or connects to it."""
        assert self._launch
        if self._monitor is None:
            self._monitor = self._resources.enter_context(self._launch.start())
        return self._monitor

    def _map_on_workers(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        from daskboot.execution.remote import map_on

        return map_on(self.monitor(), function, items)


@contextmanager
def open_backend(client: "Client | Cluster | str | Launch | None") -> Iterator[Backend]:
    if in_dask_task() and parent_process() is not None:
        become_worker()
    where = current_client() if client is None else client
    with _ending_cleanly(), ExitStack() as resources:
        if where is None or isinstance(where, Launch):
            yield Backend(where, resources)
            return
        backend = Backend(Launch(partial(_monitored, where)), resources)
        backend.monitor()  # A wrong address is reported at once.
        yield backend


@contextmanager
def _monitored(where: "Client | Cluster | str") -> Iterator["ClusterMonitor"]:
    from daskboot.cluster.monitor import ClusterMonitor

    with connected(where) as client:
        yield ClusterMonitor(client)


def _decided(pool: Pool, job: Job, checkpoint: "Checkpoint | None") -> Job:
    """The job with its engines chosen, and its models held against any checkpoint."""
    deciding = pool.submit(tasks.decide)
    reading = []
    if pool.remote and not (job.source.in_memory or job.split):  # While one worker chooses, the others read the rows.
        reading = pool.map(tasks.read, [()] * min(pool.width, job.plan.cap))
    job = replace(job, plan=replace(job.plan, passes=pool.fetch(deciding, idle)))
    reading.clear()
    if checkpoint:
        from daskboot.checkpoint.behaviour import confirm_behaviour

        confirm_behaviour(checkpoint, job.plan, partial(_redo, pool))
    return job


def _redo(pool: Pool, bundles: Sequence[Bundle]) -> Tally:
    futures = pool.map(tasks.redo, [(each.served, number) for each in bundles for number in each.replicates])
    return merge(*(pool.fetch(future, idle) for future in futures))


def _on_this_machine(job: Job, cores: int, least: float, free: float) -> Pool:
    """`least` is the memory that one thread needs for the job, and `free` what there is."""
    context = WorkerContext(job, cores)
    if job.split:
        return Threads(context, cores)
    # Not on this thread: Ctrl-C would be lost if it came while the compiler calls back into Python.
    with closing(Threads(context, 1)) as deciding:
        engines = deciding.fetch(deciding.submit(_engines), idle)
    if all(engine.light for engine in engines) and job.survey.n_bytes * job.plan.cap < BRIEF_BYTES:
        return Threads(context, 1)
    threads = 1
    if all(engine.releases_gil for engine in engines):
        threads = next(n for n in range(cores, 0, -1) if memory.needed(job, n) <= free)
    compiled = all(engine.releases_gil and not isinstance(engine, Refit) for engine in engines)
    shared = job.survey.n_bytes if CAN_SHARE else 0
    for_each_worker = memory.PROCESS_BYTES + least - shared
    n_workers = min(cores, int(max(0, free - least - shared) // for_each_worker))
    width = min(cores, n_workers + 1)  # This process fits too, unless there is a worker for every core.
    if compiled or width == 1 or n_workers < threads or _in_pool_of_processes():
        return Threads(context, threads)
    return Processes(context, threads, n_workers, width, job.plan.cap)


def _engines(context: WorkerContext) -> list[Engine]:
    return [cast("Driver", context.engines.of(served)).engine for served in tasks.decide(context)]


def _in_pool_of_processes() -> bool:
    """That of multiprocessing or of joblib, which has filled the cores already."""
    process = current_process()
    return process.daemon or process.name.startswith("LokyProcess")


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Have SIGTERM and a hang-up unwind as Ctrl-C does, so that the checkpoint is saved and the cluster released."""
    endings = []
    if threading.current_thread() is threading.main_thread():
        known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
        endings = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    unwinding = False

    def unwind(number: int, _: object) -> None:
        nonlocal unwinding
        if not unwinding:  # A signal to a group of processes may also be passed on by one of them.
            unwinding = True
            sys.exit(128 + number)

    for number in endings:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_DFL)
