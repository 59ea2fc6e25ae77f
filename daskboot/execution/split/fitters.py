"""Choosing how each pass is fitted: from sums over the blocks, or on each resample's gathered rows."""

from dataclasses import dataclass, replace

from dask.utils import format_bytes

from daskboot.engines.blockwise import FittedByBlock, FittedOnce, Fitter, LeftOut, Summed
from daskboot.execution.split.blocks import Partition
from daskboot.execution.split.budget import MemoryBudget, gathered_row_bytes
from daskboot.execution.split.tasks import Candidate
from daskboot.job import Job
from daskboot.plan import REFIT, Pass
from daskboot.stats.diagnosis.holdouts import HoldOut
from daskboot.stats.resampling import Bootstrap, Listed

ENGINE_GAIN = 8  # about how many times faster than the model a fast engine fits
READS_PER_FIT = 10  # about how many rows are read and predicted while an engine fits one
GATHERED_TOGETHER = 16  # the most replicates that share a fast engine's preparation of a block
_GATHERED = "The data is larger than memory, so each resample's rows are gathered from all blocks."


@dataclass(frozen=True)
class FitterChoice:
    decision: Pass  # the entry in the plan
    fitter: Fitter
    part_bytes: float  # of one replicate's merged parts


def choose_fitter(job: Job, partition: Partition, budget: MemoryBudget, candidate: Candidate) -> FitterChoice:
    served = candidate.served
    if (summing := candidate.summing) is not None:
        if not budget.holds_summary(summing.summary_bytes):
            raise budget.refusal(f"One replicate's sums of products take {format_bytes(summing.summary_bytes)}.")
        return FitterChoice(served, Summed(summing), summing.summary_bytes)
    n_drawn = _most_drawn(job, partition, served)
    if n_drawn > budget.resample_rows(job):
        if job.plan.role_of(served).is_panel:
            return FitterChoice(replace(served, reason="Its rows do not fit in memory."), LeftOut(), part_bytes=0)
        raise budget.refusal(
            f"It cannot be summed block by block. {served.reason} A resample has {n_drawn:,} rows, "
            f"and about {budget.resample_rows(job):,} fit."
        )
    is_settled = served.engine in (REFIT, job.engine)
    if not (is_settled or _engine_pays(job, partition, budget, candidate, n_drawn)):
        served = Pass(served.models, REFIT, "One real fit for all blocks then costs less than a fast one for each.")
    fitter = gathering_fitter(job, served, _n_together(job, budget, n_drawn))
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


def _engine_pays(job: Job, partition: Partition, budget: MemoryBudget, candidate: Candidate, n_drawn: int) -> bool:
    """A fast engine prepares and fits anew for each block, beside the drawn rows.

    All those fits may take as long as the model's one fit and a pass over the data. A light engine's time goes on
    preparing, which small resamples do not shorten.
    """
    if n_drawn > budget.block_rows(job):
        return False
    for_one_fit = ENGINE_GAIN * n_drawn
    for_one_pass = 0 if candidate.light else job.survey.n_rows / READS_PER_FIT
    return len(partition.blocks) * n_drawn <= for_one_fit + for_one_pass


def _n_together(job: Job, budget: MemoryBudget, n_drawn: int) -> int:
    """The rows that they draw may take as much memory as a block."""
    n_fitting = budget.block_rows(job) // max(n_drawn, 1)
    return min(max(n_fitting, 1), GATHERED_TOGETHER)
