"""A Dask cluster on this machine, which admits only the process that started it.

Dask's own LocalCluster would run the user's script again in each worker, hold the scheduler in this process, where
a fit can starve it, and change this process's environment and logging. So the scheduler and the workers
are plain subprocesses.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from daskboot.cluster.connection import disconnect, silenced
from daskboot.cluster.key import Key
from daskboot.cluster.settings import WORKER_VARIABLES
from daskboot.errors import ClusterError

if TYPE_CHECKING:
    from daskboot.cluster.monitor import ClusterMonitor

FATAL_SHARE = 0.95  # of its memory limit, at which a worker is ended, as Dask's nanny would


class PrivateCluster:
    """A scheduler, and workers that are named 0, 1 and so on.

    All speak TLS on loopback, with a key that the scheduler makes and that travels only through pipes. Each ends
    when its pipe from this process closes, so none outlives it.
    """

    def __init__(self, settings: Mapping[str, object], n_workers: int, threads: int, memory_limit: int) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="daskboot-"))  # Only its owner can enter it.
        self._options = {"folder": str(self._folder), "settings": dict(settings), "memory_limit": memory_limit}
        self._threads = threads
        self._memory_limit = memory_limit
        self._credentials = ""  # the scheduler's address and key, once it has them
        self._scheduler = self._spawn("scheduler", subprocess.PIPE)
        self._workers = [self._spawn_worker(name) for name in range(n_workers)]

    def await_scheduler(self) -> dict[str, str]:
        """The scheduler's address, key and link."""
        assert self._scheduler.stdout
        with self._scheduler.stdout as pipe:
            self._credentials = pipe.readline()
        if not self._credentials:
            raise ClusterError("The scheduler of the local cluster did not start.")
        for worker in self._workers:
            self._send_credentials(worker)
        return json.loads(self._credentials)

    def maintain(self) -> bool:
        """Replace the workers that have ended or outgrown their limit. False: workers are not awaited for ever."""
        for name, worker in enumerate(self._workers):
            if worker.poll() is not None or self._has_outgrown_limit(worker):
                _end(worker)
                self._workers[name] = self._spawn_worker(name)
        return False

    def close(self) -> None:
        for process in (*self._workers, self._scheduler):
            _end(process)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _has_outgrown_limit(self, worker: "subprocess.Popen[str]") -> bool:
        with suppress(psutil.Error):
            return 0 < FATAL_SHARE * self._memory_limit < psutil.Process(worker.pid).memory_info().rss
        return False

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
            env=os.environ | WORKER_VARIABLES | {"PYTHONPATH": path},
            # Out of reach of Ctrl-C: the caller alone handles the signal, and can still save what the workers hold.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _send_credentials(self, worker: "subprocess.Popen[str]") -> None:
        with suppress(OSError):  # The worker has ended already.
            print(self._credentials, end="", file=worker.stdin, flush=True)


@contextmanager
def local_cluster(
    n_workers: int, threads: int = 1, memory: int = 0, settings: Mapping[str, object] | None = None
) -> Iterator["ClusterMonitor"]:
    """A cluster for one run. `memory` is each worker's limit, and 0 for none."""
    with closing(PrivateCluster(settings or {}, n_workers, threads, memory)) as cluster:
        from distributed import Client  # while the processes start

        from daskboot.cluster.monitor import ClusterMonitor

        credentials = cluster.await_scheduler()
        security = Key(credentials["certificate"], credentials["private"]).security()
        client = Client(credentials["address"], security=security, set_as_default=False, direct_to_workers=True)
        try:
            with silenced():
                yield ClusterMonitor(client, cluster.maintain, credentials["link"])
        finally:
            disconnect(client)


def _end(process: "subprocess.Popen[str]") -> None:
    process.kill()
    process.wait()
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
