"""How much memory a job needs if its data is held whole, and how much there is."""

from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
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
    """The machine's memory, or the limit of its container or batch job. Dask does not document this function.

    Its module stands alone, and is loaded without the rest of `distributed`, which takes longer than many a run.
    """
    package = find_spec("distributed")
    assert package
    spec = spec_from_file_location("distributed.system", Path(str(package.origin)).with_name("system.py"))
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.memory_limit()
