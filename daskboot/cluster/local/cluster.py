"""A Dask cluster on this machine, which admits only the process that started it.

Dask's own LocalCluster would run the user's script again in each worker, hold the scheduler in this process, where
a fit can starve it, and change this process's environment and logging. So these are plain subprocesses.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from daskboot.cluster.connection import disconnect, silenced
from daskboot.cluster.settings import ALLOCATOR_VARIABLES
from daskboot.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client, Security

    from daskboot.cluster.monitor import ClusterMonitor

FATAL_SHARE = 0.95  # of its memory limit, at which a worker is ended, as Dask's nanny would
# What must be set before a process starts.
ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    **{name: str(value) for name, value in ALLOCATOR_VARIABLES.items()},
}


class PrivateCluster:
    """A scheduler, and workers that are named 0, 1 and so on. No method waits for them to start.

    All speak TLS on loopback, with a key that the scheduler makes and that travels only through pipes. Each ends
    when its pipe from this process closes, so none outlives it.
    """

    def __init__(
        self, settings: Mapping[str, object], threads: int = 1, memory_limit: int = 0, dashboard: bool = False
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="daskboot-"))  # Only its owner can enter it.
        self.client: Future[Client] = Future()
        self.link: str | None = None
        self.workers: list[subprocess.Popen[str]] = []
        self._options = {"folder": str(self.folder), "settings": dict(settings), "memory_limit": memory_limit}
        self._threads = threads
        self._memory_limit = memory_limit
        self._lock = threading.RLock()
        self._credentials = ""  # the scheduler's address and key, once it has them
        self._closed = False
        self._scheduler = self._spawn("scheduler", subprocess.PIPE, dashboard=dashboard)
        threading.Thread(target=self._connect, name="daskboot-connect", daemon=True).start()

    @property
    def alive(self) -> bool:
        if self._closed or self._scheduler.poll() is not None or not self.folder.exists():
            return False
        if not self.client.done():  # It is still starting.
            return True
        return not self.client.exception() and self.client.result().status == "running"

    def grow(self, n_workers: int) -> None:
        """Have at least so many workers, and replace those that have ended."""
        with self._lock:
            if self._closed:
                return
            for name in range(n_workers):
                if name == len(self.workers):
                    self.workers.append(self._spawn_worker(name))
                elif self.workers[name].poll() is not None:
                    _end(self.workers[name])
                    self.workers[name] = self._spawn_worker(name)

    def maintain(self) -> bool:
        """Replace the workers that have ended or outgrown their limit. False: workers are not awaited for ever."""
        for worker in self.workers:
            with suppress(psutil.Error):
                used = psutil.Process(worker.pid).memory_info().rss
                if self._memory_limit and used > FATAL_SHARE * self._memory_limit:
                    _end(worker)
        self.grow(len(self.workers))
        return False

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self.client.done() and not self.client.exception():
            disconnect(self.client.result())
        for process in (*self.workers, self._scheduler):
            _end(process)
        shutil.rmtree(self.folder, ignore_errors=True)

    def release_pipes(self) -> None:
        """For a forked copy of this process."""
        for process in (*self.workers, self._scheduler):
            assert process.stdin
            process.stdin.close()

    def _spawn_worker(self, name: int) -> "subprocess.Popen[str]":
        worker = self._spawn("worker", None, name=str(name), threads=self._threads)
        self._send_credentials(worker)
        return worker

    def _spawn(self, role: str, stdout: int | None, **options: object) -> "subprocess.Popen[str]":
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "daskboot.cluster.local.process", role, json.dumps(self._options | options)],
            stdin=subprocess.PIPE,
            stdout=stdout,
            text=True,
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": path},
            # Out of reach of Ctrl-C: the caller alone handles that, and can still save what the workers hold.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _send_credentials(self, worker: "subprocess.Popen[str]") -> None:
        with suppress(OSError):  # It has ended already.
            print(self._credentials, end="", file=worker.stdin, flush=True)

    def _connect(self) -> None:
        try:
            from distributed import Client

            assert self._scheduler.stdout
            with self._scheduler.stdout as pipe:
                line = pipe.readline()
            with self._lock:
                if self._closed or not line:
                    raise ClusterError("The scheduler of the local cluster did not start.")
                self._credentials = line
                for worker in self.workers:
                    self._send_credentials(worker)
                credentials = json.loads(line)
                self.link = credentials["link"]
                client = Client(
                    credentials["address"],
                    security=security_of(credentials),
                    set_as_default=False,
                    direct_to_workers=True,
                )
            self.client.set_result(client)
        except Exception as error:
            self.client.set_exception(error)


@contextmanager
def local_cluster(
    n_workers: int, threads: int = 1, memory: int = 0, settings: Mapping[str, object] | None = None
) -> Iterator["ClusterMonitor"]:
    """A cluster for one run. `memory` is each worker's limit, and 0 for none."""
    with closing(PrivateCluster(settings or {}, threads, memory, dashboard=True)) as cluster:
        cluster.grow(n_workers)
        from daskboot.cluster.monitor import ClusterMonitor

        with silenced():
            yield ClusterMonitor(cluster.client.result(), cluster.maintain, cluster.link)


def security_of(credentials: Mapping[str, str]) -> "Security":
    from distributed import Security

    files = {"tls_ca_file": credentials["certificate"]}
    for role in ("client", "worker"):
        files |= {f"tls_{role}_cert": credentials["certificate"], f"tls_{role}_key": credentials["key"]}
    return Security(require_encryption=True, **files)


def _end(process: "subprocess.Popen[str]") -> None:
    process.kill()
    process.wait()
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
