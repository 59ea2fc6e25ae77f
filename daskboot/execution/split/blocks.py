"""Cutting the rows into blocks that can each be drawn from by themselves."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from daskboot.data.limits import at_most
from daskboot.execution.pool import Future, Pool, idle
from daskboot.execution.split import tasks
from daskboot.execution.split.budget import MemoryBudget
from daskboot.execution.split.tasks import Block
from daskboot.job import Job
from daskboot.stats.resampling import Bootstrap

MIN_BLOCK_ROWS = 500  # Below this, a block's fixed costs would take all the time.
MAX_BLOCK_ROWS = 2**18
MAX_GROUPS = 10_000_000  # Every worker holds all their names.


@dataclass(frozen=True)
class Partition:
    blocks: list[Block]
    n_units: int  # the rows or groups that can be drawn
    group_names: Future | None = None


def partition(pool: Pool, job: Job, budget: MemoryBudget) -> Partition:
    windows = _windows(job, budget)
    stratified = any(isinstance(scheme, Bootstrap) and scheme.stratify for scheme in job.resamplings)
    if stratified or job.plan.data.grouped:
        return _with_units_counted(pool, job, windows)
    return Partition([Block(window) for window in windows], job.plan.data.n_rows)


def _windows(job: Job, budget: MemoryBudget) -> list[range]:
    most = min(MAX_BLOCK_ROWS, budget.block_rows(job))
    if most < MIN_BLOCK_ROWS:
        raise budget.refusal(f"Not even {MIN_BLOCK_ROWS} rows at a time fit.")
    windows: list[range] = []
    for start, stop in job.source.blocks():
        n_windows = ceil((stop - start) / most)
        cuts = np.linspace(start, stop, n_windows + 1, dtype=int).tolist()
        windows += [range(*ends) for ends in pairwise(cuts)]
    return windows


def _with_units_counted(pool: Pool, job: Job, windows: list[range]) -> Partition:
    """Draws by class or by group depend on all blocks, which takes a pass of its own."""
    groups = None
    class_sizes = None  # in the blocks so far
    class_starts = []  # for each block
    for future in pool.map(tasks.count_units, [(window,) for window in windows]):
        own = pool.fetch(future, idle)
        if own.groups is not None:
            groups = own.groups if groups is None else groups.append(own.groups).unique()
            at_most(len(groups), MAX_GROUPS, "groups in data larger than memory")
        before = own.class_starts if class_sizes is None else class_sizes
        class_starts.append(before)
        if own.class_sizes is not None:
            class_sizes = before + own.class_sizes
    blocks = [Block(window, class_sizes, starts) for window, starts in zip(windows, class_starts, strict=True)]
    n_units = job.plan.data.n_rows if groups is None else len(groups)
    return Partition(blocks, n_units, pool.submit(tasks.share_groups, groups))
