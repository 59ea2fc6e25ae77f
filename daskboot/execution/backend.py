"""Where a job runs: deciding between this machine and a cluster, and between whole and split data."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import current_process, parent_process
from typing import TYPE_CHECKING, TypeVar

from joblib import cpu_count

from daskboot.cluster.connection import Cluster, connected, current_client, in_dask_task
from daskboot.data.types import Map
from daskboot.engines.refit import Refit
from daskboot.execution import memory, tasks
from daskboot.execution.context import WorkerContext
from daskboot.execution.goal import Goal
from daskboot.execution.graph import WholeRun
from daskboot.execution.pool import Pool, idle
from daskboot.execution.processes.pool import Processes
from daskboot.execution.threads import Threads
from daskboot.job import Job
from daskboot.models.confine import become_worker
from daskboot.outcome import Outcome
from daskboot.stats.tally import Tally, merge

if TYPE_CHECKING:
    from distributed import Client

    from daskboot.checkpoint import Checkpoint
    from daskboot.checkpoint.behaviour import Redo
    from daskboot.cluster.monitor import ClusterMonitor

BRIEF_BYTES = 2**24  # Over fewer in all, threads lose more in handing each other the GIL than they gain.

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Launch:
    """A cluster that is started only when there is work for it, and that ends with the call."""

    start: Callable[[], AbstractContextManager["ClusterMonitor"]]


@dataclass(frozen=True)
class Capacity:
    pool: Pool
    memory: float  # bytes that one process has for the job
    threads: int  # that share them


class Backend:
    """A cluster, or without one this machine."""

    def __init__(self, launch: Launch | None, resources: ExitStack) -> None:
        self._launch = launch
        self._resources = resources
        self._monitor: ClusterMonitor | None = None

    def mapper(self, in_memory: bool) -> Map:
        """The way to go through a source's blocks: on the workers, if there are to be any and they can read it."""
        return map if in_memory or self._launch is None else self._map_on_workers

    def run(self, job: Job, goal: Goal, checkpoint: "Checkpoint | None") -> Outcome:
        capacity = self._on_cluster(job, goal) if self._launch else _on_this_machine(job, goal)
        with closing(capacity.pool):
            needed = memory.needed(job, capacity.threads)
            if needed <= capacity.memory:
                return _run_whole(capacity.pool, job, goal, checkpoint)
            from daskboot.execution.split.budget import MemoryBudget
            from daskboot.execution.split.run import run_split

            budget = MemoryBudget(capacity.memory, capacity.threads, needed)
            return run_split(capacity.pool, job, goal, checkpoint, budget)

    def monitor(self) -> "ClusterMonitor":
        """The first call starts the cluster, or connects to it."""
        assert self._launch
        if self._monitor is None:
            self._monitor = self._resources.enter_context(self._launch.start())
        return self._monitor

    def _map_on_workers(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        from daskboot.execution.remote import map_on

        return map_on(self.monitor(), function, items)

    def _on_cluster(self, job: Job, goal: Goal) -> Capacity:
        from daskboot.execution.remote import Remote, pack

        packed = pack(job)  # What cannot travel is refused before anything starts.
        monitor = self.monitor()
        worker = monitor.await_workers(lambda: goal.on_progress(0, goal.stops(0)[0], monitor.link))
        pool = Remote(monitor, packed, job.model_names)
        return Capacity(pool, memory.of_worker(worker.memory), worker.threads)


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


def _run_whole(pool: Pool, job: Job, goal: Goal, checkpoint: "Checkpoint | None") -> Outcome:
    deciding = pool.submit(tasks.decide)
    reading = []
    if pool.remote and not job.source.in_memory:  # While one worker chooses the engines, the others read the rows.
        reading = pool.map(tasks.read, [()] * min(pool.width, goal.n_resamples))
    passes = pool.fetch(deciding, idle)
    reading.clear()
    job = job.decided(passes)
    if checkpoint:
        from daskboot.checkpoint.behaviour import confirm_behaviour

        confirm_behaviour(checkpoint, job.plan, partial(_redo, pool))
    return WholeRun(pool, job, goal, checkpoint).run()


def _redo(pool: Pool, redos: Sequence["Redo"]) -> Tally:
    futures = pool.map(tasks.redo, [(each.served, each.replicate) for each in redos])
    return merge(*(pool.fetch(future, idle) for future in futures))


def _on_this_machine(job: Job, goal: Goal) -> Capacity:
    cores = 1 if in_dask_task() else cpu_count()  # A worker's other cores are for its other tasks.
    context = WorkerContext(job, cores)
    least = memory.needed(job, threads=1)
    free = memory.free(least)
    if least > free:
        return Capacity(Threads(context, cores), free, cores)
    # Not on this thread: Ctrl-C would be lost if it came while the compiler calls back into Python.
    with closing(Threads(context, 1)) as deciding:
        drivers = context.drivers(deciding.fetch(deciding.submit(tasks.decide), idle))
    engines = [driver.engine for driver in drivers.values()]
    if all(engine.light for engine in engines) and job.survey.n_bytes * goal.n_resamples < BRIEF_BYTES:
        return Capacity(Threads(context, 1), free, 1)
    threads = 1
    if all(engine.releases_gil for engine in engines):
        threads = max(n for n in range(1, cores + 1) if memory.needed(job, n) <= free)
    compiled = all(engine.releases_gil and not isinstance(engine, Refit) for engine in engines)
    n_workers = min(cores, int((free - least) // (memory.PROCESS_BYTES + least)))
    width = min(cores, n_workers + 1)  # This process fits too, unless there is a worker for every core.
    if compiled or width == 1 or n_workers < threads or _in_pool_of_processes():
        return Capacity(Threads(context, threads), free, threads)
    return Capacity(Processes(context, threads, n_workers, width, goal.n_resamples), free, threads)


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
