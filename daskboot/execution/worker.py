"""The parts that run inside Dask's workers and scheduler."""

import pickle
import threading
from collections.abc import Callable
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from daskboot.errors import ClusterError
from daskboot.execution.context import WorkerContext


def _version_probe() -> Callable[[], dict[str, str | None]]:
    def versions() -> dict[str, str | None]:  # Local, so that it travels by value to where daskboot is not.
        from importlib import import_module
        from importlib.util import find_spec

        return {name: import_module(name).__version__ if find_spec(name) else None for name in ("daskboot", "sklearn")}

    return versions


_versions = _version_probe()
_unpacking = threading.Lock()


def require_same_versions(client: Client) -> None:
    if client.run_on_scheduler(_version_probe())["daskboot"] is None:
        raise ClusterError("The scheduler lacks daskboot. Install it there, as on the workers.")
    for address, theirs in client.run(_versions, on_error="ignore").items():
        _compare(_versions(), theirs, address)


class JobPlugin(WorkerPlugin):
    """Holds a job on a worker. The first task unpacks it, so that a failure to do so is that task's."""

    def __init__(self, packed: bytes) -> None:
        self.packed, self.versions = packed, _versions()
        self.unpacked: WorkerContext | None = None

    def context(self, address: str) -> WorkerContext:
        with _unpacking:
            if self.unpacked is None:
                _compare(self.versions, _versions(), address)
                try:
                    self.unpacked = WorkerContext(pickle.loads(self.packed))
                except (ImportError, AttributeError) as error:
                    raise ClusterError(f"Worker {address} cannot load the model: {error}. Install it there.") from error
                self.packed = b""
            return self.unpacked


class Janitor(SchedulerPlugin):
    """Takes a job off a shared cluster when its client vanishes without doing so."""

    def __init__(self, client: str, name: str) -> None:
        self.client, self.name = client, name

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def in_context(name: str, task: Callable[..., Any], *args: Any) -> Any:
    worker = get_worker()
    plugin: Any = worker.plugins.get(name)
    return plugin and task(plugin.context(worker.address), *args)  # With no plugin, the run is already over.


def _compare(ours: dict[str, str | None], theirs: dict[str, str | None], address: str) -> None:
    for module, version in ours.items():
        package = module.replace("sklearn", "scikit-learn")
        if theirs[module] != version:
            has = f"has {package} {theirs[module]}" if theirs[module] else f"lacks {package}"
            raise ClusterError(f"Worker {address} {has}. Install {package} {version} there, as on this machine.")
