"""The tasks of a run. Their names show on Dask's dashboard.

A scheduler imports this module, and is spared the seconds that scikit-learn would take.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from daskboot.stats import tally as tallies

if TYPE_CHECKING:
    from daskboot.checkpoint.tables import Part
    from daskboot.execution.blocks import Blocks
    from daskboot.execution.context import WorkerContext
    from daskboot.job import Fitters, Parts
    from daskboot.outcome import RowBlock
    from daskboot.plan import Pass
    from daskboot.rows import Rows
    from daskboot.stats.decompose import Totals
    from daskboot.stats.tally import CapturedWarning, Tally


@dataclass(frozen=True)
class SharedFits:
    """How far the fits have come for which all workers share the passes over the blocks."""

    fitters: Fitters
    warnings: tuple[CapturedWarning, ...] = ()


def decide(context: WorkerContext) -> tuple[Pass, ...]:
    with context.fitting():
        return context.engines.decide()


def read(context: WorkerContext) -> int:
    return len(context.reader.held().y)


def replicates(
    context: WorkerContext,
    passes: tuple[Pass, ...],
    share: range,
    shared: SharedFits | None = None,
    blocks: Blocks | None = None,
) -> Tally:
    return context.tally(passes, share, shared.fitters if shared else None, blocks)


def redo(context: WorkerContext, served: Pass, number: int) -> Tally:
    return replace(context.tally([served], range(number, number + 1), is_new=False), sums={}, stored=())


def merge(context: WorkerContext, *parts: Tally) -> Tally:
    return tallies.merge(*parts)


def join(context: WorkerContext, *blocks: Tally) -> Tally:
    return tallies.join(*blocks)


def summarise(context: WorkerContext, tally: Tally) -> tuple[Tally, Totals, RowBlock]:
    """All that the client needs of a tally, which is much less than its sums."""
    return replace(tally, sums={}), *context.summarise(tally, block=0)


def figures(context: WorkerContext, tally: Tally) -> Totals:
    totals, _ = context.summarise(tally, block=0)
    return totals


def save_blocks(context: WorkerContext, tally: Tally, save: str, blocks: range) -> tuple[Totals, list[Part]]:
    """Gather each block's sums from storage, and write them back as one file, beside the rows' terms."""
    from daskboot.checkpoint.tables import with_sums, write_part

    saved = []
    for block in blocks:
        window = context.job.blocks[block].window
        own = with_sums(context.folder, tally, window)
        totals, terms = context.summarise(own, block)
        saved.append((totals, [write_part(context.folder, save, window, terms, own.sums)]))
    return add_saved(context, *saved)


def add_saved(context: WorkerContext, *saved: tuple[Totals, list[Part]]) -> tuple[Totals, list[Part]]:
    totals, parts = zip(*saved, strict=True)
    return sum(totals[1:], totals[0]), [part for some in parts for part in some]


# The passes over the blocks that all workers share, for engines that gather sums.


def bundle(context: WorkerContext, passes: tuple[Pass, ...], shares: list[range]) -> SharedFits:
    with context.fitting():
        drawn: Fitters = {
            each: context.engines.of(each.served) for share in shares for each in context.bundles(passes, share)
        }
        on_all_rows = [each for share in shares for each in context.fits_on_all_rows(passes, share)]
        return SharedFits({**drawn, **{each: context.engines.for_scores(each) for each in on_all_rows}})


def keep_blocks(context: WorkerContext, blocks: range) -> list[Rows]:
    return list(context.read(blocks))


def gather(context: WorkerContext, shared: SharedFits, blocks: Blocks) -> Parts:
    from daskboot import job

    with context.fitting():
        return job.gather(context.job, context.read(blocks), shared.fitters)


def merge_parts(context: WorkerContext, shared: SharedFits, *blocks: Parts) -> Parts:
    from daskboot import job

    return job.merge_parts(shared.fitters, *blocks)


def fit(context: WorkerContext, shared: SharedFits, parts: Parts) -> SharedFits:
    from daskboot import job

    with context.fitting() as warnings:
        fitters = job.fit(context.job, shared.fitters, parts)
    return SharedFits(fitters, (*shared.warnings, *warnings))


def are_fitted(context: WorkerContext, shared: SharedFits) -> bool:
    from daskboot import job

    return not job.gatherers(shared.fitters)


def add_warnings(context: WorkerContext, tally: Tally, shared: SharedFits) -> Tally:
    return replace(tally, warnings=tallies.counted([*tally.warnings, *shared.warnings]))
