"""Keeping a model's fit to itself: on one thread, and with its warnings counted instead of printed.

Python 3.11 has one list of warning filters for all threads. So daskboot adds one filter and one hook, which act only
on the threads that fit, and removes them as the call ends.
"""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from traceback import walk_stack
from typing import Any

from threadpoolctl import ThreadpoolController

from daskboot.stats.tally import CapturedWarning

# scikit-learn empties the process's warning filters for a moment around each of its jobs. A fit on another thread
# that finds them empty gives this warning, which says nothing about the model.
_FALSE_ALARM = "`sklearn.utils.parallel.delayed` should be used with"
# The packages whose own threads run none of the user's code: pools' plumbing, progress bars, and a notebook's kernel.
_SERVANTS = ("daskboot", "joblib", "multiprocessing", "rich", "tqdm", "ipykernel", "IPython", "zmq", "debugpy", "pydev")


class _ThisThread(threading.local):
    confined = False
    captured: list[CapturedWarning] | None = None


class _MatchesWhileCapturing(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _thread.captured is not None


class WarningOfAFit(Warning, metaclass=_MatchesWhileCapturing):
    """In a filter it stands for any warning of a thread that captures them, and for none of another thread."""


@dataclass(frozen=True)
class _Hook:
    """For `warnings.showwarning`."""

    show: Callable[..., None]

    def __call__(self, message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if _thread.captured is None:
            self.show(message, category, *args, **kwargs)
        elif not str(message).startswith(_FALSE_ALARM):
            _thread.captured.append(CapturedWarning(f"{category.__name__}: {message}", 1, category))


_FILTER = ("always", None, WarningOfAFit, None, 0)
_thread = _ThisThread()
_lock = threading.Lock()
_process_wide = ExitStack()
_n_preparing = 0
_is_worker = False


def become_worker() -> None:
    """From now on this process is taken to be there for the fits, whatever other threads it has."""
    global _is_worker
    _is_worker = True


def is_worker() -> bool:
    return _is_worker


def has_company() -> bool:
    """Whether other threads may run the user's code. What all threads share must then be left as it is."""
    if _is_worker or threading.current_thread() is not threading.main_thread():
        return not _is_worker
    frames = sys._current_frames()
    others = [thread.ident for thread in threading.enumerate() if thread is not threading.current_thread()]
    for frame in (frames[ident] for ident in others if ident in frames):
        modules = [str(each.f_globals.get("__name__")) for each, _ in walk_stack(frame)]
        began_in = next((module for module in reversed(modules) if module != "threading"), None)
        if began_in is None or not began_in.lstrip("_").startswith(_SERVANTS):
            return True
    return False


@contextmanager
def prepared_process() -> Iterator[None]:
    """What fits need of the whole process, for as long as any thread asks: the hook, and BLAS on one thread."""
    global _n_preparing
    with _lock:
        if not _n_preparing:
            blas, _ = _native_libraries(len(sys.modules))
            _process_wide.enter_context(blas.limit(limits=1))
            if not has_company():  # Fits on several threads can leave each other's passing filters behind.
                _process_wide.enter_context(warnings.catch_warnings())
            _process_wide.callback(_stop_listening)
        _n_preparing += 1
    try:
        yield
    finally:
        with _lock:
            _n_preparing -= 1
            if not _n_preparing:
                _process_wide.close()


@contextmanager
def confined_thread() -> Iterator[None]:
    """Hold this thread's OpenMP to one thread. Whoever starts the thread sees to `prepared_process`."""
    _, openmp = _native_libraries(len(sys.modules))
    _thread.confined = True
    try:
        with openmp.limit(limits=1):
            yield
    finally:
        _thread.confined = False


@contextmanager
def capture_warnings() -> Iterator[list[CapturedWarning]]:
    """Confine this thread and collect its warnings."""
    with ExitStack() as stack:
        if not _thread.confined:
            stack.enter_context(prepared_process())
            stack.enter_context(confined_thread())
        _listen()
        stack.callback(setattr, _thread, "captured", _thread.captured)
        _thread.captured = []
        yield _thread.captured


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


def _listen() -> None:
    """Each time, since `catch_warnings` on another thread may have put back what it found before."""
    with _lock:
        if _n_preparing and _FILTER not in warnings.filters:
            warnings.simplefilter("always", WarningOfAFit)
        if _n_preparing and not isinstance(warnings.showwarning, _Hook):
            warnings.showwarning = _Hook(warnings.showwarning)


def _stop_listening() -> None:
    with suppress(ValueError):
        warnings.filters.remove(_FILTER)  # type: ignore[attr-defined]
    if isinstance(warnings.showwarning, _Hook):
        warnings.showwarning = warnings.showwarning.show


def _unlock() -> None:
    """In a forked child, which lacks the thread that may hold the lock."""
    global _lock
    _lock = threading.Lock()


@lru_cache(maxsize=1)
def _native_libraries(n_modules: int) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Finding them takes milliseconds, and only an import can load another."""
    found = ThreadpoolController()
    return found.select(user_api="blas"), found.select(user_api="openmp")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
