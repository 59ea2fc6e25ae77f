"""The tally: all that is kept of some replicates. It is a task's result, and the source of every figure."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from daskboot.stats.losses import Loss

BRANCHES = 10  # Replicate b is in branch b mod 10. Standard errors come from leaving each branch out.

# A line for each replicate and model. `loss` and `weight` are summed over the rows that it predicted.
RECORD = np.dtype(
    [("replicate", "i8"), ("model", "i8"), ("n_drawn", "i8"), ("n_oob", "i8"), ("loss", "f8"), ("weight", "f8")]
)


@dataclass(frozen=True)
class Remark:
    """A warning that the models gave, and how often."""

    text: str
    count: int = 1
    category: type[Warning] = UserWarning


@dataclass(frozen=True)
class Tally:
    loss: Loss
    sums: dict[int, np.ndarray] = field(default_factory=dict)  # for each branch: (models, loss.width, rows)
    records: np.ndarray = field(default_factory=lambda: np.empty(0, RECORD))
    engines: tuple[tuple[str, str], ...] = ()  # for each model: the engine's name, and why that one
    remarks: tuple[Remark, ...] = ()

    def __sizeof__(self) -> int:
        """Dask places and spills results by their size."""
        return self.records.nbytes + sum(sums.nbytes for sums in self.sums.values())


def merge(*tallies: Tally) -> Tally:
    """The tally of all their replicates. The given ones stay as they are, since Dask may need them again."""
    loss = tallies[0].loss
    branches = sorted({branch for tally in tallies for branch in tally.sums})
    return Tally(
        loss,
        {g: _pooled(loss, [tally.sums[g] for tally in tallies if g in tally.sums]) for g in branches},
        np.concatenate([tally.records for tally in tallies], dtype=RECORD),
        max(tally.engines for tally in tallies),
        counted(remark for tally in tallies for remark in tally.remarks),
    )


def counted(remarks: Iterable[Remark]) -> tuple[Remark, ...]:
    """One remark for all that differ only in their numbers, with the counts added up."""
    total: dict[str, Remark] = {}
    for remark in remarks:
        key = re.sub(r"[-+]?\d[\d.e+-]*", "", remark.text)
        total[key] = replace(remark, count=remark.count + total[key].count) if key in total else remark
    return tuple(total.values())


def _pooled(loss: Loss, parts: Sequence[np.ndarray]) -> np.ndarray:
    so_far, out = parts[0], np.empty_like(parts[0])
    for part in parts[1:]:
        for model in range(len(part)):
            loss.merge(so_far[model], part[model], out[model])
        so_far = out
    return so_far
