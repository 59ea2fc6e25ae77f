"""How much memory a job needs if its data is held whole, and how much there is."""

from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path

import psutil

from daskboot.job import Job

PROCESS_BYTES = 300 * 2**20  # a worker with its libraries loaded, and no data
SHARED_TALLIES = 2  # the total, and the next one
TALLIES_PER_THREAD = 0.2  # two of its ten branches
PAUSING_SHARE = 0.8  # of its limit, at which Dask pauses a worker
USABLE_SHARE = 0.9  # of what is free on this machine
TRIFLING_BYTES = 2**26  # No container's limit is so tight that this would matter.
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def needed(job: Job, threads: int) -> float:
    """Bytes, for a process with so many threads."""
    n_copies = max(each.shared + each.per_thread * threads for each in job.footprints)
    rows = n_copies * job.row_bytes * job.survey.n_rows
    tallies = (SHARED_TALLIES + TALLIES_PER_THREAD * threads) * job.tally_bytes
    return rows + tallies + job.prediction_bytes


def of_worker(limit: int) -> float:
    """What a job can have of a worker's limit, which is 0 if there is none."""
    return max(0, PAUSING_SHARE * limit - PROCESS_BYTES) if limit else inf


def free(wanted: float) -> float:
    """What this process can have."""
    available = psutil.virtual_memory().available
    if wanted < TRIFLING_BYTES:
        return available
    return USABLE_SHARE * min(available, system_limit() - psutil.Process().memory_info().rss)


@cache
def system_limit() -> int:
    """The machine's memory, or the limit of this process's container or batch job.

    A batch system sets its limit on a control group deep in the tree, and Dask would read only the root's.
    """
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # There is no such group here, or it says "max".
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files() -> list[Path]:
    """Those of this process's control groups and of all groups above them, in versions 1 and 2."""
    files = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:
                files += [CGROUPS / group / "memory.max", CGROUPS / group / "memory.high"]
            elif "memory" in controllers.split(","):
                files.append(CGROUPS / "memory" / group / "memory.limit_in_bytes")
    return files
