"""Choosing how each pass is fitted: from sums over the blocks, or on each resample's gathered rows."""

from dataclasses import dataclass, replace

from dask.utils import format_bytes

from daskboot.engines.base import BlockEngine
from daskboot.engines.blockwise import FittedByBlock, FittedOnce, Fitter, LeftOut, Summed
from daskboot.execution.split.blocks import Partition
from daskboot.execution.split.budget import MemoryBudget, gathered_row_bytes
from daskboot.job import Job
from daskboot.plan import REFIT, Pass
from daskboot.stats.diagnosis.holdouts import HoldOut
from daskboot.stats.resampling import Bootstrap, Listed

# A fast engine fits anew for each block. That pays while all those fits together take no more rows than
# one pass over the data and this many resamples do, which is about how much faster than the model it is.
ENGINE_GAIN = 8
GATHERED_TOGETHER = 16  # replicates that share a fast engine's preparation of a block,
GATHERED_BLOCKS = 2  # as long as the rows that they draw are no more than this many blocks
_GATHERED = "The data is larger than memory, so each resample's rows are gathered from all blocks."


@dataclass(frozen=True)
class FitterChoice:
    decision: Pass  # the entry in the plan
    fitter: Fitter
    part_bytes: float  # of one replicate's merged parts


def choose_fitter(
    job: Job, partition: Partition, budget: MemoryBudget, served: Pass, summing: BlockEngine | None
) -> FitterChoice:
    """`summing` is the pass's engine, if that sums over blocks."""
    if summing is not None:
        if not budget.holds_summary(summing.summary_bytes):
            raise budget.refusal(f"One replicate's sums of products take {format_bytes(summing.summary_bytes)}.")
        return FitterChoice(served, Summed(summing), summing.summary_bytes)
    n_drawn = _most_drawn(job, partition, served)
    if n_drawn > budget.resample_rows(job):
        if job.plan.models[served.models[0]].in_panel:
            return FitterChoice(replace(served, reason="Its rows do not fit in memory."), LeftOut(), part_bytes=0)
        raise budget.refusal(
            f"It cannot be summed block by block. {served.reason} A resample has {n_drawn:,} rows, "
            f"and about {budget.resample_rows(job):,} fit."
        )
    engine_pays = len(partition.blocks) * n_drawn <= job.survey.n_rows + ENGINE_GAIN * n_drawn
    if not (engine_pays or served.engine in (REFIT, job.engine)):
        reason = "A resample is so large that one fit for all blocks beats a fast one for each."
        served = Pass(served.models, REFIT, reason)
    fitter = gathering_fitter(job, served, _n_together(job, partition, n_drawn))
    decision = replace(served, reason=f"{_GATHERED} {served.reason}")
    return FitterChoice(decision, fitter, n_drawn * gathered_row_bytes(job))


def gathering_fitter(job: Job, served: Pass, together: int) -> Fitter:
    models = job.models_of(served)
    return FittedOnce(models) if served.engine == REFIT else FittedByBlock(models, served, together)


def _most_drawn(job: Job, partition: Partition, served: Pass) -> int:
    """The rows in the largest resample."""
    scheme = job.resampling_of(served)
    n_rows = job.plan.data.n_rows
    if isinstance(scheme, Listed):
        return max(map(len, scheme.resamples))
    if isinstance(scheme, Bootstrap):
        return round(n_rows * scheme.size(partition.n_units) / partition.n_units)
    if isinstance(scheme, HoldOut):
        return round(n_rows * scheme.sample)
    return n_rows


def _n_together(job: Job, partition: Partition, n_drawn: int) -> int:
    room = GATHERED_BLOCKS * len(partition.blocks[0].window)
    if job.survey.n_rows <= room:
        return GATHERED_TOGETHER
    n_fitting = room // max(n_drawn, 1)
    return min(max(n_fitting, 1), GATHERED_TOGETHER)
