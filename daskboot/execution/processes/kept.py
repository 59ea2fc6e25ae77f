"""The worker processes that calls with no client share. Each ends with the interpreter, or after some idle minutes.

Each has a loky executor of its own, so that a job can be sent to it once, and tried on it. loky's one global executor
is left to joblib, which would otherwise start its workers anew after each of our calls.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psutil

from daskboot.cluster.settings import WORKER_VARIABLES, timeout

if TYPE_CHECKING:
    from daskboot.execution.processes.worker import Parcel

ORPHAN_SECONDS = 0.5  # at most, from the death of the calling process to the end of its workers


class KeptWorker:
    def __init__(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self._executor = ProcessPoolExecutor(
            max_workers=1, timeout=timeout("idle"), env=WORKER_VARIABLES, initializer=_begin, initargs=(os.getpid(),)
        )
        self._tried: dict[int, object] = {}  # the members of the libraries' classes with which it passed a trial
        self._is_killed = False
        self._process: Future[psutil.Process] = Future()
        self.send(os.getpid).add_done_callback(self._note_process)  # It answers before the slow imports.
        self.started: Future[None] = self.send(_get_ready)

    @property
    def has_ended(self) -> bool:
        if self._is_killed or not self.started.done():
            return self._is_killed
        return self.started.exception() is not None or not (self._process.done() and self.process.is_running())

    @property
    def process(self) -> psutil.Process:
        return self._process.result()

    def knows(self, parcel: "Parcel") -> bool:
        """Whether a job needs no trial: it has only libraries' classes, and none has been patched since the last."""
        return not parcel.has_users_code and parcel.members.keys() <= self._tried.keys()

    def learn(self, parcel: "Parcel") -> None:
        if not parcel.has_users_code:
            self._tried |= parcel.members

    def send(self, function: Callable[..., Any], *args: object) -> Future[Any]:
        try:
            return self._executor.submit(function, *args)
        except RuntimeError as error:  # The worker has ended.
            refused: Future[Any] = Future()
            refused.set_exception(error)
            return refused

    def kill(self) -> None:
        """loky then tidies up. Its own `kill_workers` fails where a task has only just been sent."""
        self._is_killed = True
        self._process.add_done_callback(_kill)

    def _note_process(self, answer: Future[int]) -> None:
        with suppress(RuntimeError, psutil.Error):  # It could not start.
            self._process.set_result(psutil.Process(answer.result()))


_workers: dict[int, KeptWorker] = {}
_lock = threading.Lock()


def kept_worker(number: int) -> KeptWorker:
    """The worker of this number, which may still be starting. Any number of calls can use it at once."""
    with _lock:
        if number not in _workers or _workers[number].has_ended:
            _workers[number] = KeptWorker()
            # loky waits for its workers at exit, also for one that is starting. A later handler runs before loky's.
            threading._register_atexit(end_workers)  # type: ignore[attr-defined]
        return _workers[number]


def ready_workers() -> dict[int, KeptWorker]:
    return {number: each for number, each in _workers.copy().items() if each.started.done() and not each.has_ended}


def end_workers() -> None:
    while _workers:
        _workers.popitem()[1].kill()


def _kill(process: Future[psutil.Process]) -> None:
    with suppress(psutil.Error):
        process.result().kill()


def _disown() -> None:
    """A forked child must neither use its parent's workers nor end them."""
    global _lock
    _lock = threading.Lock()
    _workers.clear()


def _begin(caller: int) -> None:
    """The first thing that a worker does. This module imports little, so that Ctrl-C is ignored early."""
    from joblib.externals.loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller alone handles it.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**63  # loky would take a job of over 300 MB for a leak, and restart.
    threading.Thread(target=_end_with, args=(psutil.Process(caller),), daemon=True).start()


def _end_with(caller: psutil.Process) -> None:
    with suppress(psutil.Error):
        while caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE:
            time.sleep(ORPHAN_SECONDS)
    os._exit(0)


def _get_ready() -> None:
    from daskboot.execution.processes import worker

    worker.get_ready()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
