"""Choosing how each pass is fitted: from sums over the blocks, or on each resample's gathered rows."""

from dataclasses import dataclass, replace

from dask.utils import format_bytes

from daskboot.engines.base import BlockEngine
from daskboot.engines.blockwise import Gathering
from daskboot.execution.split.blocks import Partition
from daskboot.execution.split.budget import MemoryBudget, gathered_row_bytes
from daskboot.execution.split.tasks import Candidate
from daskboot.job import Job
from daskboot.plan import REFIT, Pass
from daskboot.stats.diagnosis.holdouts import HoldOut
from daskboot.stats.resampling import Bootstrap, Listed

_GATHERED = "The data is larger than memory, so each resample's rows are gathered from all blocks."


@dataclass(frozen=True)
class FitterChoice:
    decision: Pass  # the entry in the plan
    fitter: BlockEngine | None  # None for optional fits whose rows would not fit in memory
    part_bytes: float  # of one replicate's merged parts


def choose_fitter(job: Job, partition: Partition, budget: MemoryBudget, candidate: Candidate) -> FitterChoice:
    served = candidate.served
    if (summing := candidate.summing) is not None:
        if not budget.holds_summary(summing.summary_bytes):
            raise budget.refusal(f"One replicate's sums of products take {format_bytes(summing.summary_bytes)}.")
        return FitterChoice(served, summing, summing.summary_bytes)
    n_drawn = _most_drawn(job, partition, served)
    if n_drawn > budget.resample_rows(job):
        if job.plan.role_of(served).is_panel:
            return FitterChoice(replace(served, reason="Its rows do not fit in memory."), None, part_bytes=0)
        raise budget.refusal(
            f"It cannot be summed block by block. {served.reason} A resample has {n_drawn:,} rows, "
            f"and about {budget.resample_rows(job):,} fit."
        )
    if served.engine not in (REFIT, job.engine) and n_drawn > budget.block_rows(job):
        served = Pass(served.models, REFIT, "What a fast engine makes of them would not fit in memory.")
    decision = replace(served, reason=f"{_GATHERED} {served.reason}")
    return FitterChoice(decision, Gathering(job.models_of(served), served), n_drawn * gathered_row_bytes(job))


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
