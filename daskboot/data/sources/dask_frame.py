"""Dask DataFrames as sources."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from dask.core import get_deps

from daskboot.data.dataset import Source
from daskboot.data.request import Request
from daskboot.data.sources.memory import from_frame
from daskboot.data.sources.stored import StoredSource, StoredTable
from daskboot.data.types import ColumnName, Map, Range
from daskboot.errors import InputError

if TYPE_CHECKING:
    from dask.dataframe import DataFrame

_NAME = "Dask DataFrame"


def from_dask(frame: "DataFrame", request: Request) -> Source:
    if not _can_stay_lazy(frame):
        return from_frame(frame.compute(), request, _NAME, indexed=False)
    table = DaskTable(frame)
    return StoredSource(table, request.select(table.columns, table.levels))


def _can_stay_lazy(frame: "DataFrame") -> bool:
    """Whether each partition can be computed alone, anywhere, from something other than this process's memory.

    Computed twice, a shuffle may order its rows in two ways. A graph that holds its rows would travel with all columns.
    """
    graph = dict(frame.optimize().__dask_graph__())
    if any(hasattr(task, "client") for task in graph.values()):
        return False
    dependencies, dependents = get_deps(graph)
    roots = [getattr(task, "value", task) for key, task in graph.items() if not dependencies[key]]
    if all(isinstance(root, pd.DataFrame) for root in roots):
        return False
    return all(len(keys) <= 1 for keys in (*dependencies.values(), *dependents.values()))


class DaskTable(StoredTable):
    def __init__(self, frame: "DataFrame") -> None:
        self.name = _NAME
        self.frame = frame
        self.columns = list(frame.columns)
        self.dtypes = frame.dtypes.to_dict()
        self.index = {}
        self.unsettled = set(self.columns)
        self.levels = [name for name in [frame.index.name] if name not in (None, *self.columns)]
        self.starts = np.zeros(1, np.int64)

    def pieces(self, run: Map) -> list[Range]:
        self.starts = np.cumsum([0, *run(partial(_length, self.frame), range(self.frame.npartitions))])
        self.n_rows = int(self.starts[-1])
        return list(pairwise(np.unique(self.starts).tolist()))

    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        parts = np.flatnonzero(np.diff(np.clip(self.starts, start, stop))).tolist()
        if not parts:
            return pd.DataFrame({name: pd.Series(dtype=self.dtypes.get(name)) for name in columns})
        stored = [name for name in columns if name not in self.levels]
        frame = self.frame[stored].partitions[parts].compute(scheduler="sync")
        first = self.starts[parts[0]]
        if len(frame) != self.starts[parts[-1] + 1] - first:
            raise InputError("The Dask DataFrame gives other rows each time. Write it to Parquet first.")
        frame = frame.iloc[start - first : stop - first]
        return frame.assign(**{name: frame.index for name in self.levels if name in columns})

    def place(self, row: int) -> str:
        part = np.searchsorted(self.starts, row, "right") - 1
        return f"row {row - self.starts[part]} of partition {part}"


def _length(frame: "DataFrame", part: int) -> int:
    return len(frame.partitions[part].index.compute(scheduler="sync"))
