"""The local cluster that calls with no client share. It ends with the interpreter, or after some idle minutes."""

import atexit
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from daskboot.cluster.local.cluster import PrivateCluster
from daskboot.cluster.settings import timeout

# A call must hear of a worker's death at once. It knows better than Dask whether to redo the work.
_SETTINGS = {"distributed.scheduler.allowed-failures": 0, "distributed.scheduler.worker-ttl": None}


class KeptCluster:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._cluster: PrivateCluster | None = None
        self._n_borrowers = 0
        self._idle_timer: threading.Timer | None = None

    @property
    def started(self) -> bool:
        return self._cluster is not None

    @contextmanager
    def borrowed(self, n_workers: int) -> Iterator[PrivateCluster]:
        """The cluster, which may still be starting. Any number of calls can have it at once."""
        with self._lock:
            if self._cluster is None or not self._cluster.alive:
                self.close()
                self._cluster = PrivateCluster(_SETTINGS)
            cluster = self._cluster
            cluster.grow(n_workers)
            self._n_borrowers += 1
            if self._idle_timer:
                self._idle_timer.cancel()
        try:
            yield cluster
        finally:
            self._take_back()

    def close(self) -> None:
        with self._lock:
            if self._cluster:
                self._cluster.close()
            self._cluster = None

    def _take_back(self) -> None:
        with self._lock:
            self._n_borrowers -= 1
            if not self._n_borrowers:
                self._idle_timer = threading.Timer(timeout("idle"), self._close_if_idle)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def _close_if_idle(self) -> None:
        with self._lock:
            if not self._n_borrowers:
                self.close()

    def disown(self) -> None:
        """A forked child must neither use its parent's cluster, nor end it, nor keep it alive."""
        if self._cluster:
            self._cluster.release_pipes()
        self._lock = threading.RLock()  # A thread that the child does not have may hold the old one.
        self._cluster = None
        self._n_borrowers = 0
        self._idle_timer = None


def call_pickled(call: bytes) -> object:
    """A task that the scheduler can read without importing the libraries of the call, which would take it seconds."""
    return pickle.loads(call)()


kept = KeptCluster()
atexit.register(kept.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=kept.disown)
