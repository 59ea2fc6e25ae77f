"""What each column holds, counted block by block. The counts add up, so file layout does not show."""

from collections import Counter
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from daskboot.data.dataset import Map, Source

MAX_COUNTED_LEVELS = 100_000


@dataclass(frozen=True)
class Contents:
    n_values: int
    n_gaps: int
    n_infinite: int
    levels: Counter[Any] | None  # of text or categories, unless there are too many to count

    def __add__(self, other: "Contents") -> "Contents":
        levels = None if self.levels is None or other.levels is None else self.levels + other.levels
        return Contents(
            self.n_values + other.n_values,
            self.n_gaps + other.n_gaps,
            self.n_infinite + other.n_infinite,
            levels if levels is not None and len(levels) <= MAX_COUNTED_LEVELS else None,
        )


@dataclass(frozen=True)
class Census:
    columns: dict[Any, Contents]
    largest_target: float  # in magnitude; 0 for labels

    def __add__(self, other: "Census") -> "Census":
        columns = {name: contents + other.columns[name] for name, contents in self.columns.items()}
        return Census(columns, max(self.largest_target, other.largest_target))


_taken: WeakKeyDictionary[Source, Census] = WeakKeyDictionary()  # The models of a comparison share one.


def census_of(source: Source, run: Map) -> Census:
    if source not in _taken:
        run = map if source.in_memory else run
        _taken[source] = reduce(Census.__add__, run(partial(_count, source), source.blocks(run)))
    return _taken[source]


def is_text(dtype: Any) -> bool:
    return dtype.kind not in "biufmM"


def _count(source: Source, block: tuple[int, int]) -> Census:
    data = source.read(*block)
    largest = float(np.abs(data.y.astype(float)).max()) if data.y.dtype.kind in "iuf" else 0.0
    return Census({name: _contents(column) for name, column in pd.DataFrame(data.X).items()}, largest)


def _contents(column: pd.Series) -> Contents:
    n_gaps, levels = int(column.isna().sum()), None
    if is_text(column.dtype):
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0]
        levels = Counter(counts.to_dict()) if len(counts) <= MAX_COUNTED_LEVELS else None
    n_infinite = int(np.isinf(column).sum()) if column.dtype.kind == "f" else 0
    return Contents(len(column) - n_gaps, n_gaps, n_infinite, levels)
