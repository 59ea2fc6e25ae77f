"""The tally: all that is kept of some replicates. It is a task's result, and the source of every figure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskboot.stats.losses import Loss
from daskboot.stats.sums import Sums, merged

# A line for each replicate and model. `loss` and `weight` are summed over the rows that it predicted.
# `refitted` is 1 if the model's own `fit` gave the predictions, 0 if an engine did, and UNRECORDED if nobody counted.
RECORD = np.dtype(
    [
        ("replicate", "i8"),
        ("model", "i8"),
        ("n_drawn", "i8"),
        ("n_oob", "i8"),
        ("loss", "f8"),
        ("weight", "f8"),
        ("refitted", "i8"),
    ]
)
UNRECORDED = -1

# For each (model, replicate) that searched inside: the values that it chose, under their parameters' names.
Choices = dict[tuple[int, int], dict[str, object]]

# For each (model, replicate): the value of each scorer. Two further numbers stand for one fit on all rows,
Scores = dict[tuple[int, int], np.ndarray]
APPARENT = -1  # scored on those same rows,
NO_INFORMATION = -2  # and with its predictions and the targets paired at random.
ON_HALF = -3  # Less a replicate's number, this stands for its scores on a random half of the test rows.

# For each (model, replicate), if they were asked for: the positions of its rows among those up for prediction, and
# its (rows, width) predictions.
KeptPredictions = dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class CapturedWarning:
    """A warning that the models gave, and how often."""

    text: str
    count: int = 1
    category: type[Warning] = UserWarning


@dataclass(frozen=True)
class Tally:
    loss: Loss
    sums: Sums = field(default_factory=dict)
    records: np.ndarray = field(default_factory=lambda: np.empty(0, RECORD))
    warnings: tuple[CapturedWarning, ...] = ()
    choices: Choices = field(default_factory=dict)
    scores: Scores = field(default_factory=dict)
    predictions: KeptPredictions = field(default_factory=dict)
    stored: tuple[Any, ...] = ()  # the files that hold further sums, each for a block of rows

    @property
    def n_resamples(self) -> int:
        return int(np.count_nonzero(self.records["model"] == 0))

    def records_of(self, model: int) -> np.ndarray:
        """One model's records, in the order of their replicates."""
        return np.sort(self.records[self.records["model"] == model], order="replicate")

    def __sizeof__(self) -> int:
        """Dask places and spills results by their size."""
        kept = [array for pair in self.predictions.values() for array in pair]
        return sum(array.nbytes for array in (self.records, *(each.values for each in self.sums.values()), *kept))


def merge(*tallies: Tally) -> Tally:
    """The tally of all their replicates. The given ones stay as they are, since Dask may need them again."""
    loss = tallies[0].loss
    return Tally(
        loss,
        merged(loss, (tally.sums for tally in tallies)),
        np.concatenate([tally.records for tally in tallies], dtype=RECORD),
        counted(captured for tally in tallies for captured in tally.warnings),
        {key: chosen for tally in tallies for key, chosen in tally.choices.items()},
        {key: scores for tally in tallies for key, scores in tally.scores.items()},
        {key: kept for tally in tallies for key, kept in tally.predictions.items()},
        tuple(part for tally in tallies for part in tally.stored),
    )


def join(*blocks: Tally) -> Tally:
    """The tally of some replicates, from their tallies on different rows."""
    records = blocks[0].records.copy()
    for block in blocks[1:]:
        add_records(records, block.records)
    return replace(merge(*blocks), records=records)


def add_records(records: np.ndarray, of_other_rows: np.ndarray) -> None:
    for name in ("n_drawn", "n_oob", "loss", "weight"):
        records[name] += of_other_rows[name]
    records["refitted"] |= of_other_rows["refitted"]


def counted(warnings: Iterable[CapturedWarning]) -> tuple[CapturedWarning, ...]:
    """One warning for all that differ only in their numbers, with the counts added up."""
    total: dict[str, CapturedWarning] = {}
    for captured in warnings:
        key = re.sub(r"[-+]?\d[\d.e+-]*", "", captured.text)
        total[key] = replace(captured, count=captured.count + total[key].count) if key in total else captured
    return tuple(total.values())
