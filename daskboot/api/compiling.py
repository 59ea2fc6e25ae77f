"""The first run of an engine waits for the compiler. Spare cores meanwhile compile what the run will need next.

numba compiles one function at a time, so the helpers are processes, and hand over through numba's cache on disk.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from joblib import cpu_count

from daskboot import jit
from daskboot.engines.assembly import main_leaf
from daskboot.engines.registry import entry_for
from daskboot.errors import Unsupported
from daskboot.job import Job


@contextmanager
def compiling_ahead(job: Job) -> Iterator[None]:
    """Nothing is started unless this process has to compile, and nothing outlives the run."""
    compilers: list[subprocess.Popen[bytes]] = []

    @cache  # Only the first call counts.
    def start() -> None:
        parts = _parts_to_come(job)
        n_spare = min(cpu_count() - 1, len(parts))
        with suppress(OSError):  # This process then compiles it all.
            compilers.extend(_compiler(parts[first::n_spare]) for first in range(n_spare))

    jit.on_compile.append(start)
    try:
        yield
    finally:
        jit.on_compile.remove(start)
        for compiler in compilers:
            compiler.kill()  # Files of compiled code appear whole or not at all.
            compiler.wait()


def _parts_to_come(job: Job) -> list[str]:
    """What the helpers compile, the last needed first. This process compiles the first engine itself."""
    engines = []
    for model in job.models:
        with suppress(Unsupported):
            engines.append(entry_for(main_leaf(model)).name)
    return [job.loss.output, *reversed(list(dict.fromkeys(engines))[1:])]


def _compiler(parts: list[str]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-m", "daskboot.precompile", *parts],
        cwd=Path(jit.__file__).parent.parent,  # so that it finds this very package, and none of the user's modules
        env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"},  # It has no spare cores of its own.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
