"""The tasks of a split run, in the order in which they run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from daskboot.checkpoint.folder import Folder
from daskboot.checkpoint.manifest import MANIFEST
from daskboot.checkpoint.tables import Part, read_sums, write_part
from daskboot.engines.blockwise import Fitter, fitters
from daskboot.errors import InputError, Unsupported
from daskboot.job import Bench, Census, Rows
from daskboot.stats.decompose import Totals
from daskboot.stats.tally import BRANCHES, RECORD, Remark, Tally, counted

HEAD_ROWS = 2_000


@dataclass(frozen=True)
class Share:
    """Some replicates, for the models at some positions."""

    positions: list[int]
    fitter: Fitter
    replicates: range


@dataclass(frozen=True)
class Progress:
    """What has been made of each share so far: gathered parts, and later fitted models."""

    items: list[tuple[Share, Any]]
    remarks: tuple[Remark, ...] = ()


@dataclass(frozen=True)
class Target:
    """Where a block's results go, and where its sums so far lie."""

    folder: Folder
    save: str
    keep_sums: bool
    earlier: Sequence[Part] = ()

    def after(self, parts: Sequence[Part], window: range) -> "Target":
        return replace(self, earlier=[p for p in parts if p["start"] < window.stop and p["stop"] > window.start])


@dataclass(frozen=True)
class Scored:
    records: np.ndarray
    totals: Totals
    parts: list[Part]
    remarks: tuple[Remark, ...]


def plan(bench: Bench) -> list[tuple[list[int], Fitter]]:
    job = bench.job
    head = Rows(job, range(min(HEAD_ROWS, job.n_train))).problem
    return [
        ([users[at] for at in served], fitter)
        for _, users in job.schemes()
        for served, fitter in fitters([job.models[at] for at in users], head, job.engine)
    ]


def census(bench: Bench, window: range) -> Census:
    return Rows(bench.job, window).census


def hold(bench: Bench, value: Any) -> Any:
    return value


def gather(bench: Bench, window: range, groups: Any, sizes: Any, starts: Any, shares: list[Share]) -> Progress:
    with _working_on(bench, window, Census(groups, sizes, starts)) as (rows, heard):
        items = []
        for share in shares:
            batch = rows.draw(bench.job.resamplings[share.positions[0]], share.replicates)
            items.append((share, share.fitter.gather(rows.problem, window.start, batch)))
            bench.on_batch(_worth(bench, window, share))
    return Progress(items, counted(heard))


def merge_parts(bench: Bench, *blocks: Progress) -> Progress:
    of_each_share = zip(*(block.items for block in blocks), strict=True)
    items = [(same[0][0], same[0][0].fitter.merge([part for _, part in same])) for same in of_each_share]
    return Progress(items, _remarks(blocks))


def fit(bench: Bench, gathered: Progress, at: int) -> Progress:
    share, merged = gathered.items[at]
    with bench.fitting() as heard:
        fits = share.fitter.fit(merged)
    return Progress([(share, fits)], counted(heard))


def bundle(bench: Bench, *fitted: Progress) -> Progress:
    return Progress([item for each in fitted for item in each.items], _remarks(fitted))


def weigh(bench: Bench, fits: Progress) -> int:
    return sum(len(cloudpickle.dumps(fitted)) for _, fitted in fits.items)


def score(bench: Bench, window: range, groups: Any, sizes: Any, starts: Any, fits: Progress, target: Target) -> Scored:
    job, records = bench.job, []
    if target.folder.read(MANIFEST) is None:
        raise InputError(
            f"Data larger than memory needs a folder that the workers share, and they do not see "
            f"{target.folder.name}. Give a checkpoint on a shared filesystem or an object store."
        )
    with _working_on(bench, window, Census(groups, sizes, starts)) as (rows, heard):
        sums = read_sums(target.folder, target.earlier, job.loss, window)
        for share, fitted in fits.items:
            batch = rows.draw(job.resamplings[share.positions[0]], share.replicates)
            predictions = share.fitter.predict(fitted, rows.problem, batch)
            for r, b in enumerate(share.replicates):
                if b % BRANCHES not in sums:
                    sums[b % BRANCHES] = rows.no_sums()
                records.append(
                    rows.add(sums[b % BRANCHES], share.positions, batch.only(r), predictions[:, batch.span(r)])
                )
            bench.on_batch(_worth(bench, window, share))
        totals, block = rows.summarise(Tally(job.loss, sums))
        part = write_part(target.folder, target.save, window, block, sums if target.keep_sums else None)
    remarks = counted([*heard, *(fits.remarks if window.start == 0 else ())])
    return Scored(np.concatenate(records, dtype=RECORD), totals, [part], remarks)


def merge_scored(bench: Bench, *blocks: Scored) -> Scored:
    records = blocks[0].records.copy()
    for name in ("n_drawn", "n_oob", "loss", "weight"):
        records[name] = sum(block.records[name] for block in blocks)
    totals = reduce(add, (block.totals for block in blocks))
    return Scored(records, totals, [part for block in blocks for part in block.parts], _remarks(blocks))


@contextmanager
def _working_on(bench: Bench, window: range, census: Census) -> Iterator[tuple[Rows, list[Remark]]]:
    try:
        with bench.fitting() as heard:
            yield Rows(bench.job, window, census), heard
    except Unsupported as reason:  # The first rows did not show it.
        raise InputError(f"Rows {window.start:,} to {window.stop - 1:,} do not suit the model. {reason}") from None
    finally:
        pa.default_memory_pool().release_unused()


def _worth(bench: Bench, window: range, share: Share) -> float:
    """How many whole replicates one pass of a share over a block amounts to."""
    job = bench.job
    return len(share.replicates) * len(share.positions) / len(job.models) * len(window) / job.survey.n_rows / 2


def _remarks(results: Sequence[Progress | Scored]) -> tuple[Remark, ...]:
    return counted(remark for result in results for remark in result.remarks)
