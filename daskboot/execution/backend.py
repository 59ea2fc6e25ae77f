"""Where a job runs: deciding between this process and a cluster, and between whole and split data."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from multiprocessing import current_process
from typing import TYPE_CHECKING, Any

import psutil
from joblib import cpu_count

from daskboot.data.dataset import Map
from daskboot.execution.context import WorkerContext
from daskboot.execution.goal import Goal
from daskboot.execution.graph import Reduction, decide
from daskboot.execution.machine import Machine
from daskboot.execution.pool import Pool, idle
from daskboot.execution.threads import Threads
from daskboot.job import Job
from daskboot.outcome import Outcome

if TYPE_CHECKING:
    from daskboot.checkpoint import Checkpoint
    from daskboot.execution.remote import Watch

BRIEF_BYTES = 2**24  # Over fewer in all, threads lose more in handing each other the GIL than they gain.
PROCESS_BYTES = 300 * 2**20  # a worker with its libraries loaded, and no data


@dataclass(frozen=True)
class Launch:
    """A cluster that is started only once the job has been checked, and that ends with it."""

    start: Callable[[], AbstractContextManager["Watch"]]


@dataclass(frozen=True)
class Venue:
    """A running cluster, one to start, or with neither this machine."""

    watch: "Watch | None" = None
    launch: Launch | None = None

    def mapper(self, in_memory: bool) -> Map:
        """The way to go through a source's blocks: on the workers, if they are there and can read it."""
        return map if in_memory or self.watch is None else self.watch.map

    def run(self, job: Job, goal: Goal, checkpoint: "Checkpoint | None") -> Outcome:
        with ExitStack() as stack:
            if self.watch or self.launch:
                pool, memory, threads = self._cluster(job, goal, stack)
            else:
                pool, memory, threads = _this_machine(job, goal, stack)
            if (needed := _needed(job, threads)) <= memory:
                passes = pool.fetch(pool.submit(decide), idle)
                return Reduction(pool, job.decided(passes), goal, checkpoint).run()
            from daskboot.execution.split import MemoryBudget, run_split

            return run_split(pool, job, goal, checkpoint, MemoryBudget(memory, threads, needed))

    def _cluster(self, job: Job, goal: Goal, stack: ExitStack) -> tuple[Pool, float, int]:
        """The pool, one worker's memory, and the number of threads that share that."""
        from daskboot.execution.remote import Remote, pack

        packed = pack(job)
        watch = stack.enter_context(self.launch.start()) if self.launch else self.watch
        assert watch
        watch.await_workers(lambda: goal.on_progress(0, goal.stops(0)[0], watch.link))
        limit, threads = watch.worker_memory()
        memory = 0.8 * limit - PROCESS_BYTES if limit else float("inf")  # Dask pauses a worker at 80%.
        return stack.enter_context(closing(Remote(watch, packed))), max(memory, 0), threads


@contextmanager
def venue(client: Any) -> Iterator[Venue]:
    where = _current_client() if client is None else client
    with _ending_cleanly():
        if where is None or isinstance(where, Launch):
            yield Venue(launch=where)
            return
        from daskboot.execution.remote import Watch, connected

        with connected(where) as connection:
            yield Venue(Watch(connection))


def _this_machine(job: Job, goal: Goal, stack: ExitStack) -> tuple[Pool, float, int]:
    cores, least = cpu_count(), _needed(job, 1)
    memory, context = _free_memory(least), WorkerContext(job, cores)
    if least > memory:
        return stack.enter_context(closing(Threads(context, cores))), memory, cores
    drivers = context.drivers(context.decide()).values()
    if all(driver.light for driver in drivers) and job.survey.n_bytes * goal.n_resamples < BRIEF_BYTES:
        threads = 1
    elif all(driver.releases_gil for driver in drivers):
        threads = max(n for n in range(1, cores + 1) if _needed(job, n) <= memory)
    else:
        threads, workers = 1, min(cores, int(memory // (PROCESS_BYTES + least)) - 1)
        if workers > 1 and not current_process().daemon:  # A daemon may start no processes.
            return Machine(context, workers, stack), memory, threads
    return stack.enter_context(closing(Threads(context, threads))), memory, threads


def _needed(job: Job, threads: int) -> float:
    """Bytes to run a job whole: the rows, what engines make of them, a resample for each thread, and tallies."""
    return (3 + threads) * job.row_bytes * job.survey.n_rows + (2 + 0.2 * threads) * job.tally_bytes


def _free_memory(needed: float) -> float:
    free = psutil.virtual_memory().available
    if needed < 2**26:
        return free
    from distributed.system import memory_limit  # It knows the limits of containers and batch jobs.

    return 0.9 * min(free, memory_limit() - psutil.Process().memory_info().rss)


def _current_client() -> Any:
    if "distributed" not in sys.modules:  # Then there is none, and importing it takes a while.
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Have SIGTERM unwind as Ctrl-C does, so that the checkpoint is saved and the cluster released."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
