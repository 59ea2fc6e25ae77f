"""Finding or making the Dask client that a call is to use."""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from daskboot.cluster.settings import timeout
from daskboot.errors import ClusterError, InputError

if TYPE_CHECKING:
    from distributed import Client

CLOSING_SECONDS = 5
_NOISY_LOGGERS = ("distributed", "tornado.application", "bokeh")

_silence_lock = threading.Lock()
_silence = ExitStack()  # The silence lasts while any thread wants it.
_n_silencing = 0


@runtime_checkable
class Cluster(Protocol):
    """A LocalCluster, a SLURMCluster, a cluster of Dask Gateway, and so on."""

    @property
    def scheduler_address(self) -> str: ...


def in_dask_task() -> bool:
    if "distributed" not in sys.modules:  # Importing distributed takes a while.
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def current_client() -> "Client | None":
    """The client that a call which was given none should use.

    Not in a task: a cluster's threads could then all be waiting for tasks that have no thread to run on.
    """
    if "distributed" not in sys.modules or in_dask_task():
        return None
    from distributed import default_client

    try:
        client = default_client()
    except ValueError:
        return None
    return None if client.asynchronous else client


@contextmanager
def connected(where: "Client | Cluster | str") -> Iterator["Client"]:
    """A client for a client, a cluster or an address. A client that is made here is closed here."""
    from distributed import Client, worker_client

    if not isinstance(where, Client | Cluster | str):
        raise InputError(f"client must be a Dask client, a cluster or an address, not {type(where).__name__}.")
    if getattr(where, "asynchronous", False):
        raise InputError(
            "daskboot waits for its result, which would block an asynchronous client's event loop. "
            "Call it on another thread: await asyncio.to_thread(daskboot.bias_variance, ..., client=client)."
        )
    with ExitStack() as stack:
        if in_dask_task():
            stack.enter_context(worker_client())  # The calling task gives up its thread to the run's tasks.
        if not isinstance(where, Client):
            where = _connect(where)
            stack.callback(disconnect, where)
        yield where


def disconnect(client: "Client") -> None:
    with silenced(), suppress(OSError):
        client.close(timeout=CLOSING_SECONDS)


@contextmanager
def silenced() -> Iterator[None]:
    """Keep Dask from logging what is reported anyway, or what is only the noise of shutting down."""
    global _n_silencing
    with _silence_lock:
        if not _n_silencing:
            for logger in map(logging.getLogger, _NOISY_LOGGERS):
                _silence.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)
        _n_silencing += 1
    try:
        yield
    finally:
        with _silence_lock:
            _n_silencing -= 1
            if not _n_silencing:
                _silence.close()


def _connect(where: Cluster | str) -> "Client":
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):  # See versions.py.
            return Client(where, set_as_default=False, timeout=timeout("connect"))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"Cannot connect to the scheduler at {where}: {error.__cause__ or error}") from error
