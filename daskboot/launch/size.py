"""How large a cluster to start, and how its processes are tuned."""

import shlex
from dataclasses import dataclass
from typing import Any, Self

import dask
from dask.utils import parse_bytes

from daskboot.errors import InputError
from daskboot.launch.local import SETTINGS

DEFAULT_WORKERS, DEFAULT_BYTES_PER_CORE = 4, 2 * 2**30
MIN_BYTES_PER_CORE = 400 * 10**6  # With less, Dask pauses a process that has only loaded its libraries.
# A fit that holds the GIL stops its worker's heartbeat, and Dask ends a worker after five silent minutes.
# TCP itself finds a node that is dead or cut off, so this limit is only for a process that is frozen.
_TUNING = SETTINGS | {"distributed.scheduler.worker-ttl": "2 hours"}
_PLAIN_VARIABLE = "distributed.nanny.pre-spawn-environ."


@dataclass(frozen=True)
class Size:
    """A worker is one batch job or Pod. Many models hold the GIL, so it runs a process for each core."""

    workers: int
    cores: int
    memory: int  # bytes for a worker, which its processes share equally

    @classmethod
    def of(cls, workers: int | None, cores: int | None, memory: str | int | None) -> Self:
        cores = cores or 1
        n_bytes = cores * DEFAULT_BYTES_PER_CORE if memory is None else _bytes(memory)
        if n_bytes < cores * MIN_BYTES_PER_CORE:
            raise InputError(
                f"--memory {memory} is too little: a worker needs at least 400MB for each of its cores, "
                f"so {cores * 400}MB. Give a size with its unit, such as {2 * cores}GB."
            )
        return cls(workers or DEFAULT_WORKERS, cores, n_bytes)

    @property
    def memory_per_process(self) -> int:
        return self.memory // self.cores


def tuning() -> dict[str, Any]:
    """The Dask settings that suit fits, except where the user's files or variables say otherwise."""
    own = dask.config.collect()
    return {key: dask.config.get(key, value, config=own) for key, value in _TUNING.items()}


def as_variables(settings: dict[str, Any]) -> dict[str, str]:
    """The environment that gives another process these Dask settings."""
    return {_variable(key): str(value) for key, value in settings.items()}


def exports() -> list[str]:
    """The tuning as lines of a shell script."""
    return [f"export {name}={shlex.quote(value)}" for name, value in as_variables(tuning()).items()]


def _variable(key: str) -> str:
    if key.startswith(_PLAIN_VARIABLE):
        return key.removeprefix(_PLAIN_VARIABLE)
    return "DASK_" + key.upper().replace(".", "__").replace("-", "_")


def _bytes(memory: str | int) -> int:
    try:
        return parse_bytes(memory)
    except (ValueError, OverflowError):
        raise InputError(f"--memory must be a size such as 4GB or 512MiB, not {memory!r}.") from None


if __name__ == "__main__":  # for scripts that start their own cluster
    print(*exports(), sep="\n")
