"""How much memory a job needs, and how much there is. docs/large-data.md gives the rules."""

import platform
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from math import ceil, inf
from pathlib import Path

import numpy as np
import psutil

from daskboot.engines.base import BlockEngine, ResampleSize
from daskboot.engines.choice import footprint_of
from daskboot.errors import InputError
from daskboot.job import Job
from daskboot.plan import Gathers, Pass, Role
from daskboot.stats.resampling import Bootstrap
from daskboot.stats.sums import BRANCHES

PROCESS_BYTES = 350e6  # a worker with its libraries and an engine loaded, and no data
READER_BYTES = 60e6  # for each thread that reads files: the pages and dictionaries of a row group's columns
SCARCE_BYTES = 300e6  # With less than this for a job, what the allocators keep in reserve is too much to spare.
PAUSING_SHARE = 0.8  # of its limit, at which Dask pauses a worker
USABLE_SHARE = 0.9  # of what is free on this machine
TRIFLING_BYTES = 2**26  # No container's limit is so tight that this would matter.
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

SHARED_TALLIES = 2  # the running tally, and the next one
TERMS_BYTES = 32  # for each row and model: its count, prediction, bias and variance
BLOCK_COPIES = 6  # of a block's rows, from reading, converting and encoding them
KEPT_COPIES = 4  # of a kept block: as read and as encoded, and as much again since workers get uneven shares
DRAW_BYTES = 400  # for each row of a block, in a bundle's counts and predictions
ANSWER_BYTES = 64  # for each prediction that is scored or kept: itself, its target, and their sorting


def needed(job: Job, threads: int) -> float:
    """Bytes for a process with so many threads, if it holds all rows."""
    of_user = [job.models[at] for at in job.plan.entries(Role.BASE)]
    footprints = (footprint_of(model, job.engine) for model in {id(each): each for each in of_user}.values())
    n_copies = max(each.shared + each.per_thread * threads for each in footprints)
    per_row = n_copies * job.row_bytes + TERMS_BYTES * job.plan.n_tallied
    tallies = SHARED_TALLIES * tally_bytes(job) + threads * tally_bytes(job, n_branches=2)
    return per_row * job.survey.n_rows + tallies + job.prediction_bytes


def tally_bytes(job: Job, n_branches: int = BRANCHES) -> float:
    n_sets = sum(n_branches * share + (share < 1) for share in job.branched_shares)
    return n_sets * job.loss.width * job.survey.n_rows * np.dtype(job.loss.dtype).itemsize


def block_row_bytes(job: Job) -> float:
    """What a row takes while its block is worked on."""
    state = (SHARED_TALLIES + 1) * tally_bytes(job) / job.survey.n_rows + TERMS_BYTES * job.plan.n_tallied
    return BLOCK_COPIES * job.row_bytes + state + DRAW_BYTES


def keeps_blocks(job: Job, n_threads: int) -> bool:
    """Whether a pool of so many threads has room for all blocks, beside what its tasks take."""
    assert job.split
    for_tasks = job.split.threads * job.split.block_bytes
    if job.scorers or job.plan.keeps_predictions or any(each.gathers is not Gathers.SUMS for each in job.plan.passes):
        for_tasks = max(for_tasks, job.split.threads * max(each.replicate_bytes for each in job.plan.passes))
    room = (job.split.memory - for_tasks) * n_threads / job.split.threads
    return KEPT_COPIES * job.row_bytes * job.survey.n_rows <= room


def most_drawn(job: Job, served: Pass) -> int:
    census = job.blocks[0].census
    n_rows = job.plan.data.n_rows
    n_units = n_rows if census is None or census.groups is None else len(census.groups)
    return job.resampling_of(served).most_drawn(n_rows, n_units)


def resample_size(job: Job, served: Pass, n_drawn: int | None = None) -> ResampleSize:
    """That of the pass's largest resample, or of one with so many rows."""
    n_drawn = n_drawn or most_drawn(job, served)
    return ResampleSize(n_drawn, job.resampling_of(served).n_distinct(n_drawn, job.plan.data.n_rows), job.row_bytes)


def of_replicate(job: Job, engine: BlockEngine, size: ResampleSize) -> float:
    """What one replicate takes on data larger than memory. Its fit has ended before its predictions begin."""
    return max(engine.replicate_bytes(size), of_answers(job, size))


def of_answers(job: Job, size: ResampleSize) -> float:
    """A replicate's predictions, if those are needed whole. The fit on all rows predicts them all."""
    data = job.plan.data
    n_predicted = data.n_test_rows or data.n_rows - size.n_distinct or data.n_rows
    per_answer: float = ANSWER_BYTES * bool(job.scorers or job.plan.keeps_predictions)
    if job.scorers_read_model:
        per_answer += 2 * job.row_bytes
    return per_answer * n_predicted


def refusal(job: Job, engines: Mapping[Pass, BlockEngine], n_drawn: int) -> InputError:
    """For resamples that a process has no room for. Each way out that it names leaves room."""
    assert job.split
    room = job.split.for_fits

    def most_needed(limit: float) -> float:
        sizes = {each: resample_size(job, each, min(round(limit), most_drawn(job, each))) for each in engines}
        return max(of_replicate(job, engine, sizes[served]) for served, engine in engines.items())

    ways = [f"Run it where each process has {_enough_for(job, most_needed(n_drawn))} (--memory, on a cluster)"]
    data = job.plan.data
    # With groups a whole number would count groups, so the size is given as a share.
    powers = range(-1, -7, -1) if data.grouped else range(10, 0, -1)
    sizes = {value: value * data.n_rows if data.grouped else value for value in _round_numbers(powers)}
    value = next((each for each, size in sizes.items() if size < n_drawn and most_needed(size) <= room), None)
    if value and job.plan.kind == "learning_curve":
        ways.append(f"give train_sizes of at most {value}")
    elif value and isinstance(job.resamplings[0], Bootstrap):
        ways.append(f"fit on fewer rows with resampling=Bootstrap(max_samples={value}) (--max-samples {value})")
    return InputError(
        f"One resample of {n_drawn:,} rows needs about {_in_words(most_needed(n_drawn))} of memory, and a process has "
        f"{_in_words(room)} to spare. {', or '.join(ways)}."
    )


def no_room_for_blocks(job: Job, available: float, n_rows: int) -> InputError:
    wanted = n_rows * block_row_bytes(job)
    return InputError(
        f"Even {n_rows} rows at a time need about {_in_words(wanted)} of memory, and a thread has "
        f"{_in_words(available)} to spare. Run it with more memory (--memory, on a cluster)."
    )


def _enough_for(job: Job, fit_bytes: float) -> str:
    """A limit under which a process has room for a fit, beside its libraries and the largest of blocks."""
    block = block_row_bytes(job) * max(stop - start for start, stop in job.source.blocks())
    n_bytes = PROCESS_BYTES + READER_BYTES + block + fit_bytes + job.prediction_bytes
    return f"{ceil(n_bytes / PAUSING_SHARE / 1e8) / 10:g}GB"


def _round_numbers(powers: range) -> list[float]:
    """Those of one digit, from the largest down."""
    return [round(digit * 10**power, -power) for power in powers for digit in range(9, 0, -1)]


def _in_words(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def of_worker(limit: int, groups: Collection[Mapping[str, int]] = ()) -> float:
    """What a job can have on a worker. `limit` is Dask's, or 0 for none. `groups` has each worker's `group_limits`."""
    n_members = Counter(name for limits in groups for name in limits)
    shares = [n_bytes / n_members[name] for limits in groups for name, n_bytes in limits.items()]
    least = min([limit or inf, *shares])
    return max(0, PAUSING_SHARE * least - PROCESS_BYTES)


def free(wanted: float) -> float:
    """What this process can have."""
    available = psutil.virtual_memory().available
    if wanted < TRIFLING_BYTES:
        return available
    return USABLE_SHARE * min(available, system_limit() - psutil.Process().memory_info().rss)


@cache
def system_limit() -> int:
    """The machine's memory, or the limit of this process's container or batch job."""
    return min([psutil.virtual_memory().total, *group_limits().values()])


def group_limits() -> dict[str, int]:
    """The limits of the control groups that hold this process, by a name that all processes of a group agree on.

    A batch system sets its limit on a control group deep in the tree, and Dask reads only the root's.
    """
    limits = {}
    for file in _limit_files():
        with suppress(OSError, ValueError):  # There is no such group here, or it says "max".
            limits[f"{platform.node()}:{file.stat().st_ino}"] = int(file.read_text())
    return limits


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
