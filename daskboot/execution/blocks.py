"""Reading a job's rows: all at once, a block at a time, or a sample of them."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from daskboot.data.dataset import Source, even_ranges
from daskboot.data.limits import at_most
from daskboot.data.types import Map
from daskboot.execution import memory
from daskboot.execution.release import release_compilers_code, release_freed_memory
from daskboot.job import Job, Split
from daskboot.problem import Problem
from daskboot.rows import Block, Census, Layout, Rows
from daskboot.stats.diagnosis.holdouts import HoldOut
from daskboot.stats.resampling import Bootstrap

MIN_BLOCK_ROWS = 500  # Below this, a block's fixed costs would take all the time.
MAX_BLOCK_ROWS = 2**18
MAX_TERMS_BYTES = 2**25  # in a block. The client reads them back, a block at a time.
BLOCKS_SHARE = 0.5  # of the memory, at most, for the blocks that a process's threads work on
MAX_GROUPS = 10_000_000  # Every worker holds all their names.
# Engines are chosen on this many runs of this many rows, from all over the data: a column may start late.
SAMPLE_RUNS = 5
SAMPLE_RUN_ROWS = 400
SAMPLE_CLASS_ROWS = 10  # Then every resample of the sample draws some.

Blocks = Sequence[Rows] | range  # consecutive ones, as they were kept or by their numbers


def split_job(job: Job, available: float, threads: int, folder: str, run: Map) -> Job:
    """The job in blocks, for processes that have `available` bytes for their threads."""
    available -= job.prediction_bytes
    if not job.source.in_memory:
        available -= min(threads * memory.READER_BYTES, available / 2)
    row_bytes = memory.block_row_bytes(job)
    to_read_back = MAX_TERMS_BYTES // (memory.TERMS_BYTES * job.plan.n_tallied)
    most_rows = min(MAX_BLOCK_ROWS, to_read_back, int(BLOCKS_SHARE * available / threads / row_bytes))
    if most_rows < MIN_BLOCK_ROWS:
        raise memory.no_room_for_blocks(job, BLOCKS_SHARE * available / threads, MIN_BLOCK_ROWS)
    blocks = _blocks(job, most_rows, run)
    block_bytes = row_bytes * max(len(block.window) for block in blocks)
    return replace(job, split=Split(blocks, folder, available, threads, block_bytes))


def _blocks(job: Job, most_rows: int, run: Map) -> list[Block]:
    """Blocks that can each be drawn from by themselves. Draws by class or by group take a pass to count those."""
    cuts = (even_ranges(start, stop, -(-(stop - start) // most_rows)) for start, stop in job.source.blocks())
    windows = [range(*ends) for cut in cuts for ends in cut]
    if not (job.plan.data.grouped or any(isinstance(each, Bootstrap) and each.stratify for each in job.resamplings)):
        return [Block(window, Census()) for window in windows]
    own = list(run(partial(_census_of, job.source.without_features(), job.layout), windows))
    groups = own[0].groups
    if groups is not None:
        groups = groups.append([each.groups for each in own[1:]]).unique()
        at_most(len(groups), MAX_GROUPS, "groups in data larger than memory")
    if own[0].class_sizes is None:
        return [Block(window, Census(groups)) for window in windows]
    *starts, sizes = np.cumsum([own[0].class_starts, *(each.class_sizes for each in own)], axis=0)
    return [Block(window, Census(groups, sizes, before)) for window, before in zip(windows, starts, strict=True)]


def _census_of(source: Source, layout: Layout, window: range) -> Census:
    return Rows.read(source, layout, Block(window)).census


class Reader:
    """Reads the rows for one process, and keeps those on which its engines are prepared."""

    def __init__(self, job: Job, all_rows: Rows | None = None) -> None:
        self._job = job
        self._lock = threading.RLock()
        self._held: dict[float, Rows] = {} if all_rows is None else {1: all_rows}  # by the share of the rows

    def held(self, model: int = 0) -> Rows:
        """All rows that a model uses, as one block. They are read when first asked for."""
        scheme = self._job.resamplings[model]
        share = share_used(self._job, model)
        with self._lock:
            if share == 1 and share not in self._held:
                self._held[share] = self.block(0)
            elif share not in self._held:
                assert isinstance(scheme, HoldOut)
                seed = self._job.plan.random_state
                blocks = map(self.block, range(len(self._job.blocks))) if self._job.split else [self.held()]
                parts = [rows.take(scheme.rows_used(rows.population, seed)) for rows in blocks]
                self._held[share] = Rows.stacked(parts)
            return self._held[share]

    def block(self, number: Rows | int) -> Rows:
        """A block that has been kept is given in place of its number."""
        if isinstance(number, Rows):
            return number
        if (split := self._job.split) and split.memory < memory.SCARCE_BYTES:
            release_freed_memory()
            release_compilers_code()
        return Rows.read(self._job.source, self._job.layout, self._job.blocks[number])

    def targets(self, number: Rows | int) -> Rows:
        """A block, of which the features are not needed."""
        if isinstance(number, Rows):
            return number
        if self._job.split is None:
            return self.held()
        return Rows.read(self._job.source.without_features(), self._job.layout, self._job.blocks[number])

    @cached_property
    def sample(self) -> Problem:
        n_rows = self._job.plan.data.n_rows
        length = min(SAMPLE_RUN_ROWS, max(1, n_rows // SAMPLE_RUNS))
        starts = np.unique(np.linspace(0, n_rows - length, SAMPLE_RUNS, dtype=int)).tolist()
        runs = [Block(range(start, start + length), Census()) for start in starts]
        sample = Problem.stacked([Rows.read(self._job.source, self._job.layout, run).problem for run in runs])
        release_freed_memory()  # The survey's memory is needed for the engines, which are imported next.
        return sample if sample.classes is None else Problem.stacked([sample, *self._of_rare_classes(sample)])

    def _of_rare_classes(self, sample: Problem) -> Iterator[Problem]:
        """Rows of the classes that the sample all but lacks, without which no engine could be tried."""
        assert sample.classes is not None
        lacking = SAMPLE_CLASS_ROWS - np.bincount(sample.y, minlength=len(sample.classes))
        for number in range(len(self._job.blocks)):
            if not (lacking > 0).any():
                return
            y = self.targets(number).problem.y
            at = np.concatenate([np.flatnonzero(y == rare)[: lacking[rare]] for rare in np.flatnonzero(lacking > 0)])
            if len(at):
                lacking -= np.bincount(y[at], minlength=len(lacking))
                yield replace(self.block(number).problem.take(at), groups=None)


def share_used(job: Job, model: int) -> float:
    """The share of the rows that a model ever draws or predicts."""
    scheme = job.resamplings[model]
    return scheme.sample if isinstance(scheme, HoldOut) else 1.0
