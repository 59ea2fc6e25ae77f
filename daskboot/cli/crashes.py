"""Telling the user when a model takes the whole process with it, by a segmentation fault or `os._exit`.

A process cannot report its own sudden death. So the command goes on in a fork, and the original only waits for it.
"""

import atexit
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from math import inf
from typing import NoReturn

from daskboot.cli.errors import FAILED, tell
from daskboot.errors import crash_report

ECHO_SECONDS = 0.5  # A terminal sends Ctrl-C to both processes, so the fork gets it twice within this time.
_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")  # by which a user ends a command


def supervise(models: Sequence[str]) -> None:
    """Return in a fork of this process. Call it before the libraries start threads, which a fork would not have."""
    if not hasattr(os, "fork") or "numpy" in sys.modules:
        return
    endings = [signal.Signals[name] for name in _ENDINGS]
    ended_in_order = mmap.mmap(-1, 1)  # Both processes see it.
    fork_end, own_end = os.pipe()
    sys.stdout.flush()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, endings)  # until both have their handlers
    if fork := os.fork():
        for number in endings:
            signal.signal(number, lambda number, _: os.kill(fork, number))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
        _end_as(status, bool(ended_in_order[0]), endings, models)
    os.close(own_end)
    threading.Thread(target=_end_with_supervisor, args=(fork_end,), daemon=True).start()
    atexit.register(ended_in_order.write_byte, 1)
    _take_interrupts_once()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_as(status: int, in_order: bool, endings: Sequence[int], models: Sequence[str]) -> NoReturn:
    if -status in endings:
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    if in_order and status >= 0:
        os._exit(status)
    tell("Error", crash_report(status, " or ".join(models)))
    os._exit(FAILED)


def _end_with_supervisor(pipe: int) -> None:
    os.read(pipe, 1)  # Nothing is ever written.
    os.kill(os.getpid(), signal.SIGKILL)


def _take_interrupts_once() -> None:
    last = -inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() > last + ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
