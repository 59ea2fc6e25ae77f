"""Dask DataFrames as sources."""

import numpy as np
import pandas as pd
from dask.dataframe import DataFrame

from daskboot.data.dataset import Source, shares
from daskboot.data.hashing import hash_rows
from daskboot.data.request import Request
from daskboot.data.sources.stored import StoredSource, StoredTable
from daskboot.data.types import ColumnName, Map
from daskboot.errors import InputError


def from_dask(frame: DataFrame, request: Request, run: Map) -> Source:
    """Each partition must be one that can be computed alone, anywhere. Other frames are collected beforehand."""
    levels = [name for name in [frame.index.name] if name not in (None, *frame.columns)]
    selection = request.select(list(frame.columns), levels)
    witness = [name for name in (*selection.roles.target, *selection.features) if name not in levels][:1]
    return StoredSource(DaskTable(frame, levels, witness, run), selection)


class DaskTable(StoredTable):
    def __init__(self, frame: DataFrame, levels: list[ColumnName], witness: list[ColumnName], run: Map) -> None:
        self.name = "Dask DataFrame"
        self.frame = frame
        self.columns = list(frame.columns)
        self.index = {}
        self.unsettled = set(self.columns)
        self.levels = levels
        self.witness = witness  # a column whose values show that a partition has the rows that it had
        lengths, self.hashes = zip(*run(self._measure, range(frame.npartitions)), strict=True)
        self.starts = np.cumsum([0, *lengths])

    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        if not (parts := [part for part, _, _ in shares(self.starts, start, stop)]):
            return pd.DataFrame({name: pd.Series(dtype=self.frame.dtypes.get(name)) for name in columns})
        stored = [name for name in dict.fromkeys([*columns, *self.witness]) if name not in self.levels]
        frame = self.frame[stored].partitions[parts].compute(scheduler="sync")
        first = self.starts[parts[0]]
        for part in parts:
            rows = frame[self.witness].iloc[self.starts[part] - first : self.starts[part + 1] - first]
            if len(frame) != self.starts[parts[-1] + 1] - first or _hash(rows) != self.hashes[part]:
                raise InputError(
                    "The Dask DataFrame gives other rows than at first. If its files have changed, "
                    "start the run again. If it draws at random, write it to Parquet first."
                )
        frame = frame.iloc[start - first : stop - first]
        return frame.assign(**{str(name): frame.index for name in self.levels if name in columns})

    def place(self, row: int) -> str:
        part = self.part_of(row)
        return f"row {row - self.starts[part]} of partition {part}"

    def _measure(self, part: int) -> tuple[int, int]:
        rows = self.frame[self.witness].partitions[part].compute(scheduler="sync")
        return len(rows), _hash(rows)


def _hash(rows: pd.DataFrame) -> int:
    """Integers become floats when their partition is joined with one that has missing values."""
    return hash_rows(rows.astype(dict.fromkeys(rows.select_dtypes("number"), float)), [], 0)
