"""The parts that run inside the workers and the scheduler of a cluster that was given or started for one run."""

import os
import pickle
import socket
import threading
from typing import TYPE_CHECKING

from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

from daskboot.cluster.versions import installed, require_same
from daskboot.errors import ClusterError

if TYPE_CHECKING:
    from daskboot.execution.context import WorkerContext
    from daskboot.execution.pool import Task

_unpacking = threading.Lock()


class JobPlugin(WorkerPlugin):
    """Holds a job on a worker. The first task unpacks it, so that a failure to do so is that task's."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._versions = installed()
        self._caller = _this_process()
        self._context: WorkerContext | None = None

    def context(self, address: str) -> "WorkerContext":
        from daskboot.execution.context import WorkerContext  # A scheduler has no use for its libraries.
        from daskboot.models.confine import become_worker

        with _unpacking:
            if self._context is None:
                require_same(self._versions, installed(), f"Worker {address}")  # It may have joined late.
                if _this_process() != self._caller:  # A cluster of threads runs in the caller's own process.
                    become_worker()
                try:
                    self._context = WorkerContext(pickle.loads(self._packed))
                except (ImportError, AttributeError) as error:
                    raise ClusterError(f"Worker {address} cannot load the model: {error}. Install it there.") from error
                self._packed = b""
            return self._context


class JobRemover(SchedulerPlugin):
    """Takes a job off a shared cluster when its client vanishes without doing so."""

    def __init__(self, client: str, name: str) -> None:
        self.client = client
        self.name = name

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def in_context(name: str, task: "Task", *args: object, dask_worker: Worker | None = None) -> object:
    """Run a task of the job that has this name. `Client.run` gives the worker."""
    worker = dask_worker or get_worker()
    plugin = worker.plugins.get(name)
    if not isinstance(plugin, JobPlugin):  # The run is already over.
        return None
    return task(plugin.context(worker.address), *args)


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()
