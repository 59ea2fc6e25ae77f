"""A run's arrays as Parquet tables, and back."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from daskboot.checkpoint.folder import File, Folder
from daskboot.checkpoint.manifest import read_manifest
from daskboot.checkpoint.migrations import with_a_line_for_each_row
from daskboot.errors import CheckpointError
from daskboot.outcome import RowBlock
from daskboot.stats.decompose import RowTerms
from daskboot.stats.sums import RowSums, Sums, merged, within
from daskboot.stats.tally import RECORD, Choices, KeptPredictions, Scores, Tally


class StoredSums(TypedDict):
    start: int  # The sums cover the rows from start to stop.
    stop: int
    sums: NotRequired[File]


class Part(StoredSums):
    """The files of one block of rows."""

    first: int  # Its terms cover the rows from this one on.
    rows: File


def write_part(folder: Folder, save: str, window: range, block: RowBlock, sums: Sums) -> Part:
    columns = {"y": block.y, "weight": block.weights, "group": block.groups}
    for term, values in vars(block.terms).items():
        columns |= {f"{term}.{model}": each for model, each in enumerate(values)}
    frame = pd.DataFrame(_flat(columns), index=block.index.set_names(_index_names(block.index)), copy=False)
    rows = folder.write_table(f"{save}/rows-{window.start}", table_of(frame, "index"))
    return Part(**write_sums(folder, save, window, sums), first=block.start, rows=rows)


def write_sums(folder: Folder, subfolder: str, window: range, sums: Sums) -> StoredSums:
    stored = StoredSums(start=window.start, stop=window.stop)
    if sums:
        stored["sums"] = folder.write_table(f"{subfolder}/sums-{window.start}", _sums_table(sums))
    return stored


def with_sums(folder: Folder, tally: Tally, window: range) -> Tally:
    """The tally with all its sums for some rows in memory, however the rows were cut when they were stored."""
    sums = within(tally.sums, window)
    for part in tally.stored:
        if "sums" in part and part["start"] < window.stop and part["stop"] > window.start:
            table = with_a_line_for_each_row(folder.read_table(part["sums"]), part["start"])
            sums = merged(tally.loss, [sums, within(_sums_from(table), window)])
    return replace(tally, sums=sums, stored=())


def _sums_table(sums: Sums) -> pa.Table:
    """A line for each branch, model and row that has a prediction."""
    tables = []
    for (branch, model), every in sums.items():
        own = every.where(every.values[0] > 0)
        keys = {"branch": np.full(len(own.rows), branch, np.int8), "model": np.full(len(own.rows), model, np.int32)}
        tables.append(pa.table(keys | {"row": own.rows} | _flat({"sum": own.values.T})))
    return pa.concat_tables(tables)


def _sums_from(table: pa.Table) -> Sums:
    branches, models, rows, *lines = (column.to_numpy() for column in table.columns)
    starts = np.flatnonzero(np.diff(branches, prepend=-2) | np.diff(models, prepend=-1)).tolist()
    return {
        (int(branches[start]), int(models[start])): RowSums(
            rows[start:stop], np.array([each[start:stop] for each in lines])
        )
        for start, stop in pairwise([*starts, len(rows)])
    }


class StoredBlocks(Sequence[RowBlock]):
    """Blocks of rows that are read each time they are asked for."""

    def __init__(self, folder: Folder, parts: Sequence[Part], n_models: int) -> None:
        self.folder = folder
        self.n_models = n_models
        self.parts = [part for part in parts if part["first"] < part["stop"]]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, at: Any) -> Any:
        table = self._read(self.parts[at]["rows"])
        terms = []
        for term in RowTerms.__annotations__:  # One at a time, so that only one is ever held twice.
            names = [name for name in table.column_names if name.startswith(f"{term}.")]
            frame = table.select(names).to_pandas(ignore_metadata=True)
            table = table.drop_columns(names)
            terms.append(np.array([_column(frame, f"{term}.{model}") for model in range(self.n_models)]))
        frame = table.to_pandas()
        y, weights, groups = (_column(frame, name) for name in ("y", "weight", "group"))
        index = frame.index.set_names([name.partition(":")[2] or None for name in frame.index.names])
        return RowBlock(self.parts[at]["first"], index, y, weights, groups, RowTerms(*terms))

    def _read(self, file: File) -> pa.Table:
        try:
            return self.folder.read_table(file)
        except CheckpointError:
            if file["path"].startswith(str((read_manifest(self.folder) or {}).get("save", ""))):
                raise
        raise CheckpointError(f"The run at {self.folder.name} has gone on since it was opened. Open it again.")


def records_table(records: np.ndarray, choices: Choices) -> pa.Table:
    columns: dict[str, Any] = {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}
    if choices:
        keys = zip(records["model"].tolist(), records["replicate"].tolist(), strict=True)
        columns["chosen"] = [json.dumps(choices[key]) if key in choices else None for key in keys]
    return pa.table(columns)


def choices_from(table: pa.Table) -> Choices:
    lines = table.select(["model", "replicate", "chosen"]).to_pylist() if "chosen" in table.column_names else []
    return {(line["model"], line["replicate"]): dict(json.loads(line["chosen"])) for line in lines if line["chosen"]}


def records_from(table: pa.Table) -> np.ndarray:
    records = np.zeros(len(table), RECORD)
    for name in set(table.column_names) - {"chosen"}:
        records[name] = table[name].to_numpy()
    return records


def scores_table(scores: Scores) -> pa.Table:
    models, replicates = np.array(list(scores)).T
    return pa.table({"model": models, "replicate": replicates, **_flat({"score": np.array(list(scores.values()))})})


def scores_from(table: pa.Table) -> Scores:
    frame = table.to_pandas()
    keys = zip(frame["model"].tolist(), frame["replicate"].tolist(), strict=True)
    return dict(zip(keys, _column(frame, "score"), strict=True))


def predictions_table(predictions: KeptPredictions) -> pa.Table:
    """A line for each model and replicate, with lists of its rows and of their values."""
    models, replicates = np.array(list(predictions)).T
    rows = _lists([rows for rows, _ in predictions.values()], pa.uint32())
    values = _lists([values.ravel() for _, values in predictions.values()], pa.float64())
    return pa.table({"model": models, "replicate": replicates, "rows": rows, "values": values})


def _lists(arrays: list[np.ndarray], kind: pa.DataType) -> pa.ChunkedArray:
    """A list for each array, without a copy."""
    return pa.chunked_array([pa.LargeListArray.from_arrays([0, len(each)], pa.array(each, kind)) for each in arrays])


def predictions_from(table: pa.Table) -> KeptPredictions:
    lines = table.select(["model", "replicate", "rows", "values"]).to_pandas().itertuples(index=False)
    return {(model, replicate): (rows, values.reshape(len(rows), -1)) for model, replicate, rows, values in lines}


def table_of(frame: pd.DataFrame, what: str) -> pa.Table:
    try:
        return pa.Table.from_pandas(frame, nthreads=1)
    except pa.ArrowException as error:
        raise CheckpointError(f"Parquet cannot hold the {what}: {error.args[0]}. Give it one plain type.") from error


def _flat(columns: dict[str, np.ndarray | None]) -> dict[str, np.ndarray]:
    """An array with several outputs becomes a column for each."""
    flat: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        if values is None:
            continue
        if values.ndim == 1:
            flat[name] = values
        else:
            flat |= {f"{name}:{output}": column for output, column in enumerate(values.T)}
    return flat


def _column(frame: pd.DataFrame, name: str) -> Any:
    if name in frame:
        return frame[name].to_numpy()
    outputs = [column for column in frame if column.startswith(f"{name}:")]
    return frame[outputs].to_numpy() if outputs else None


def _index_names(index: pd.Index) -> list[str]:
    """Names that cannot collide with a column or with each other."""
    return [f"index{level}:{'' if name is None else name}" for level, name in enumerate(index.names)]
