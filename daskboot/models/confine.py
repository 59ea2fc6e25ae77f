"""Keeping a model's fit to itself: on one thread, and with its warnings counted instead of printed."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from daskboot.stats.tally import CapturedWarning

# scikit-learn empties the process's warning filters for a moment around each of its jobs. A fit on another thread
# that finds them empty gives this warning, which says nothing about the model.
_FALSE_ALARM = "`sklearn.utils.parallel.delayed` should be used with"


class _ThisThread(threading.local):
    confined = False
    captured: list[CapturedWarning] | None = None


_thread = _ThisThread()
_lock = threading.Lock()
_process_wide = ExitStack()  # BLAS limits and warning filters last while any thread is confined.
_n_confined = 0


@contextmanager
def confined() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread. Any number of threads may do so at once, and may nest it."""
    global _n_confined
    if _thread.confined:
        yield
        return
    with _lock:
        blas, openmp = _native_libraries(len(sys.modules))
        if not _n_confined:
            _process_wide.enter_context(blas.limit(limits=1))
            _process_wide.enter_context(warnings.catch_warnings(action="always"))
            warnings.showwarning = _diverted(warnings.showwarning)
        _n_confined += 1
    try:
        _thread.confined = True
        with openmp.limit(limits=1):  # OpenMP's limit belongs to the calling thread.
            yield
    finally:
        _thread.confined = False
        with _lock:
            _n_confined -= 1
            if not _n_confined:
                _process_wide.close()


@contextmanager
def capture_warnings() -> Iterator[list[CapturedWarning]]:
    """Confine this thread and collect its warnings."""
    with confined():
        outer = _thread.captured
        _thread.captured = []
        try:
            yield _thread.captured
        finally:
            _thread.captured = outer


def editing_warnings(edit: Callable[[str], str]) -> AbstractContextManager[None]:
    """Pass the text of each warning that this thread captures meanwhile through a function."""
    return _replacing_warnings(lambda captured: [replace(each, text=edit(each.text)) for each in captured])


def discarding_warnings() -> AbstractContextManager[None]:
    """Forget the warnings that this thread captures meanwhile."""
    return _replacing_warnings(lambda captured: [])


@contextmanager
def _replacing_warnings(change: Callable[[list[CapturedWarning]], list[CapturedWarning]]) -> Iterator[None]:
    captured = [] if _thread.captured is None else _thread.captured
    start = len(captured)
    try:
        yield
    finally:
        captured[start:] = change(captured[start:])


def _diverted(show: Callable[..., None]) -> Callable[..., None]:
    def divert(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if _thread.captured is None:
            show(message, category, *args, **kwargs)
        elif not str(message).startswith(_FALSE_ALARM):
            _thread.captured.append(CapturedWarning(f"{category.__name__}: {message}", 1, category))

    return divert


@lru_cache(maxsize=1)
def _native_libraries(n_modules: int) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Finding them takes milliseconds, and only an import can load another."""
    found = ThreadpoolController()
    return found.select(user_api="blas"), found.select(user_api="openmp")
