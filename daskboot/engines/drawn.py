"""The distinct rows that a replicate draws, brought together from the blocks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskboot.engines.base import BlockDraws
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


@dataclass(frozen=True)
class Drawn:
    problem: Problem  # in the order of the data
    batch: Batch  # with counts for these rows alone, and none to predict

    @classmethod
    def of(cls, block: BlockDraws) -> Self:
        batch = block.batch
        at = np.flatnonzero(batch.counts.any(axis=0))
        no_rows = np.empty(0, batch.rows.dtype)  # An empty slice would keep all of the block's rows alive.
        own = replace(batch, counts=batch.counts[:, at], rows=no_rows, bounds=np.zeros_like(batch.bounds))
        return cls(replace(block.problem.take(at), numbers=block.start + at), own)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The list is emptied, since the fit needs the parts' memory."""
        problem = Problem.stacked([part.problem for part in parts])
        counts = np.ascontiguousarray(np.hstack([part.batch.counts for part in parts]))
        batch = replace(parts[0].batch, counts=counts)
        parts.clear()
        if batch.orders is not None and problem.numbers is not None:
            batch = replace(batch, orders=[problem.numbers.searchsorted(order) for order in batch.orders])
        return cls(problem, batch)
