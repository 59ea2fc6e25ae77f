"""A cluster of processes on this machine."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask
from distributed import LocalCluster

from daskboot.execution.remote import Watch, connected, silenced
from daskboot.launch.settings import tuning


@contextmanager
def local_cluster(workers: int, threads: int = 1, memory: str | int = "auto") -> Iterator[Watch]:
    """Start workers that listen on loopback only, and end them on the way out, whatever happens."""
    with ExitStack() as stack:
        stack.enter_context(silenced())
        stack.enter_context(dask.config.set(tuning()))
        stack.enter_context(_main_hidden())
        with _deaf_to_interrupts():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                memory_limit=memory,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL + 1,
                preload=["daskboot.execution.worker"],  # Imports then overlap with the rest of the start.
            )
            stack.enter_context(cluster)
        yield Watch(stack.enter_context(connected(cluster)))


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again, which they would do to rebuild `__main__`."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, object] = {name: main.pop(name) for name in ("__file__", "__spec__") if name in main}
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Processes started in here inherit a mask for Ctrl-C. The client alone handles it, and then ends them."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
