"""What fits in a worker's memory, when all the rows do not."""

from dataclasses import dataclass

from dask.utils import format_bytes

from daskboot.errors import InputError
from daskboot.job import Job

BLOCK_SHARE = 0.5  # of the memory, for the blocks that a worker's threads hold
STRETCH_SHARE = 0.1  # and for a stretch's gathered parts and fitted models
ROW_COPIES = 6  # of a block's rows, from reading, converting and encoding them
TALLY_COPIES = 3  # of its sums: the earlier ones, the new ones, and those being written
FIT_COPIES = 4  # of a resample: its parts, their union, the repeated rows, and what the model makes of those
DRAW_BYTES = 400  # for each row, in a batch's counts and predictions
GATHER_BYTES = 20  # for each gathered row, in its position and counts


@dataclass(frozen=True)
class MemoryBudget:
    memory: float  # of one worker
    threads: int  # that share it
    needed_whole: float  # to hold all rows at once

    def block_rows(self, job: Job) -> int:
        """The most rows in a block."""
        sums_per_row = job.tally_bytes / job.survey.n_rows
        per_row = ROW_COPIES * job.row_bytes + TALLY_COPIES * sums_per_row + DRAW_BYTES
        return int(BLOCK_SHARE * self.memory / self.threads / per_row)

    def resample_rows(self, job: Job) -> int:
        """The most rows in a resample that is gathered. Each thread may be fitting one while another arrives."""
        n_copies = 1 + FIT_COPIES * self.threads
        return int(self.memory / n_copies / gathered_row_bytes(job))

    def holds_summary(self, n_bytes: int) -> bool:
        return FIT_COPIES * n_bytes <= self.memory

    def stretch_replicates(self, bytes_each: float) -> float:
        return STRETCH_SHARE * self.memory / bytes_each

    @property
    def shortfall(self) -> str:
        return (
            f"The job needs about {format_bytes(int(self.needed_whole))} of memory in one process, and "
            f"{format_bytes(int(self.memory))} is available."
        )

    def refusal(self, why: str) -> InputError:
        return InputError(
            f"{self.shortfall} {why} Ways out: a smaller max_samples (--max-samples), fewer features or rows "
            "(--features, --filter), Ridge or LinearRegression, which are exact at any size, "
            "or workers with more memory."
        )


def gathered_row_bytes(job: Job) -> float:
    return job.row_bytes + GATHER_BYTES
