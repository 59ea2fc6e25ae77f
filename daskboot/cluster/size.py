"""How large a cluster to start.

`python -m daskboot.cluster.size` prints the variables with which daskboot tunes a cluster, as lines of shell.
"""

from dataclasses import dataclass
from typing import Self

from dask.utils import parse_bytes

from daskboot.cluster.settings import exports
from daskboot.errors import InputError

MIB = 2**20
GIB = 2**30
DEFAULT_WORKERS = 4
DEFAULT_BYTES_PER_CORE = 2 * GIB
MIN_MB_PER_CORE = 400  # With less, Dask pauses a process that has only loaded its libraries.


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
        if n_bytes < cores * MIN_MB_PER_CORE * 10**6:
            raise InputError(
                f"--memory {memory} is too little: a worker needs at least {MIN_MB_PER_CORE}MB for each of its "
                f"cores, so {cores * MIN_MB_PER_CORE}MB. Give a size with its unit, such as {2 * cores}GB."
            )
        return cls(workers or DEFAULT_WORKERS, cores, n_bytes)

    @property
    def memory_per_process(self) -> int:
        return self.memory // self.cores


def _bytes(memory: str | int) -> int:
    try:
        return parse_bytes(memory)
    except (ValueError, OverflowError):
        raise InputError(f"--memory must be a size such as 4GB or 512MiB, not {memory!r}.") from None


if __name__ == "__main__":
    print(*exports(), sep="\n")
