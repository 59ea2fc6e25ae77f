"""The tasks of a run whose data fits a worker's memory. Their names show on Dask's dashboard.

A scheduler imports this module, and is spared the seconds that scikit-learn would take.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from daskboot.stats import tally as tallies

if TYPE_CHECKING:
    from daskboot.execution.context import WorkerContext
    from daskboot.outcome import RowBlock
    from daskboot.plan import Pass
    from daskboot.stats.decompose import Totals
    from daskboot.stats.tally import Tally


def decide(context: WorkerContext) -> tuple[Pass, ...]:
    return context.decide()


def read(context: WorkerContext) -> int:
    return len(context.rows.y)


def replicates(context: WorkerContext, passes: tuple[Pass, ...], numbers: range) -> Tally:
    return context.tally(passes, numbers)


def redo(context: WorkerContext, served: Pass, number: int) -> Tally:
    return replace(context.redo([served], range(number, number + 1)), sums={})


def merge(context: WorkerContext, *parts: Tally) -> Tally:
    return tallies.merge(*parts)


def summarise(context: WorkerContext, total: Tally) -> tuple[Tally, Totals, RowBlock]:
    return context.summarise(total)


def figures(context: WorkerContext, total: Tally) -> Totals:
    _, totals, _ = context.summarise(total)
    return totals
