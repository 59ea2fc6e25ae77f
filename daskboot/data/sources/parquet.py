"""Parquet files as one table."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from daskboot.data.arrow import cast, is_vector, is_whole, plain_type, require_flat, spread, stored_index, to_frame
from daskboot.data.dataset import shares
from daskboot.data.filters.conditions import Condition
from daskboot.data.io.files import Files, in_threads, reading
from daskboot.data.io.schemas import all_names, common_type, lacking_columns, partition_keys, refuse_any
from daskboot.data.request import Request
from daskboot.data.sources.stored import StoredSource, StoredTable
from daskboot.data.text import other_spellings, require_distinct
from daskboot.data.types import ColumnName, Map, Range

_BATCH_CELLS = 2**18  # decoded at a time, where only some rows of a row group are wanted
_FEW_ROWS = 64  # decoded at a time, in the search for a column's first list
# For each column. Without a buffer, Arrow reads each column of a row group whole. A store's round trips need more.
_BUFFER_BYTES = 2**16
_STORE_BUFFER_BYTES = 2**20
_REMEDY = (
    "It must be a whole Parquet file that every worker can reach. "
    "To pass over other files in a folder, give a glob such as 'folder/**/*.parquet'."
)


def from_parquet(files: Files, request: Request, run: Map) -> StoredSource:
    footers = in_threads(partial(_footer, files, files.filesystem()), range(len(files.paths)))
    table = ParquetTable(files, footers, request.condition)
    selection = request.select_in_any_case(table.columns, [name for name in table.index.values() if name is not None])
    lists = [name for name in selection.features if name in table.types and is_vector(table.types[name])]
    selection = selection.with_lists(dict(zip(lists, run(table.list_length, lists), strict=True)), table.columns)
    table.elements = selection.elements
    table.list_of = {element: name for name, elements in selection.elements.items() for element in elements}
    table.require(selection.needed)
    return StoredSource(table, selection)


class _Footer(NamedTuple):
    schema: pa.Schema
    group_rows: list[int]
    incomplete: set[str]  # the integer and boolean columns that may have missing values


class ParquetTable(StoredTable):
    most_blocks_in_one = 1

    def __init__(self, files: Files, footers: list[_Footer], condition: Condition | None) -> None:
        self.name = files.name
        self.files = files
        self.keys = partition_keys(files.paths)
        self.starts = np.cumsum([0, *(sum(footer.group_rows) for footer in footers)])
        wanted = self._wanted(condition, footers[0].schema.names)
        self.group_starts = np.unique(np.cumsum([0, *(n for footer in footers for n in footer.group_rows)]))
        self.group_wanted = wanted[self.part_of(self.group_starts[:-1])]
        # Writers leave empty files with makeshift types, which must not count against the others.
        informative = np.flatnonzero(wanted & (np.diff(self.starts) > 0)).tolist() or [0]
        self._settle_columns(_distinct({files.paths[file]: footers[file].schema for file in informative}))
        incomplete = set(self.keys).union(*(footers[file].incomplete for file in informative))
        self.unsettled = {
            name
            for name, kind in self.types.items()
            if pa.types.is_dictionary(kind) or pa.types.is_decimal(kind) or (is_whole(kind) and name in incomplete)
        }
        self.elements: dict[ColumnName, list[str]] = {}  # of the lists that are offered as a column for each
        self.list_of: dict[ColumnName, ColumnName] = {}  # for each element
        self._readers: dict[tuple[Any, ...], _GroupReader] = {}  # for each thread and set of columns

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_readers": {}}

    def require(self, names: Sequence[ColumnName]) -> None:
        """Refuse columns that are nested, or on which the files disagree."""
        refuse_any(self.conflicts, names)
        require_flat(pa.schema(self.types), names)

    def pieces(self) -> list[Range]:
        starts = self.group_starts[:-1][self.group_wanted]
        stops = self.group_starts[1:][self.group_wanted]
        return list(zip(starts.tolist(), stops.tolist(), strict=True))

    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        numbers = self.numbering[start:stop]
        names = [name for name in columns if name != numbers.name]
        self.require(names)
        stored = list(dict.fromkeys(self.list_of.get(name, name) for name in names if name not in self.keys))
        tables = self._read(stored, shares(self.starts, start, stop)) if stored else []
        with reading(self.name, "Rewrite the files with one type for each column."):
            loaded = {name: _joined(tables, name, self.types[name]) for name in stored}
        for name in self.elements.keys() & stored:
            loaded |= spread(name, loaded.pop(name), self.elements[name])
        for name in self.keys.keys() & names:
            n_rows = np.diff(np.clip(self.starts, start, stop))
            loaded[name] = self.keys[name].take(np.repeat(np.arange(len(n_rows)), n_rows))
        frame = to_frame(pa.table(loaded)) if loaded else pd.DataFrame(index=range(stop - start))
        frame.index = numbers
        return frame.assign(**{numbers.name: numbers}) if numbers.name in columns else frame

    def place(self, row: int) -> str:
        file = int(self.part_of(row))
        return f"row {row - self.starts[file]} of {self.files.paths[file]}"

    def list_length(self, name: ColumnName) -> int:
        """The length of a column's first list. Other lists are held against it when they are read."""
        filesystem = self.files.filesystem()
        for file in np.unique(self.part_of(self.group_starts[:-1][self.group_wanted])):
            with _opened(self.files, filesystem, file) as parquet:
                for batch in parquet.iter_batches(_FEW_ROWS, columns=[name], use_threads=False):
                    if len(lists := batch[name].drop_null()):
                        return len(lists[0].as_py()) or 1
        return 1

    def _wanted(self, condition: Condition | None, stored: list[str]) -> np.ndarray:
        """For each file, whether its partition keys leave its rows a chance to pass the filter."""
        if condition is None or not self.keys:
            return np.ones(len(self.files.paths), bool)
        spellings = other_spellings(condition.columns, [*stored, *self.keys])
        condition = condition.renamed(lambda name: spellings.get(str(name), name))
        return condition.truth(to_frame(pa.table(self.keys))).to_numpy(bool, na_value=True)

    def _settle_columns(self, schemas: dict[str, pa.Schema]) -> None:
        headers = {file: schema.names for file, schema in schemas.items()}
        names = all_names(headers)
        self.keys = {name: values for name, values in self.keys.items() if name not in names}
        self.types: dict[ColumnName, pa.DataType] = {}
        self.conflicts = lacking_columns(headers)
        for name in (name for name in names if name not in self.conflicts):
            try:
                self.types[name] = common_type({file: schema.field(name).type for file, schema in schemas.items()})
            except TypeError as conflict:
                self.conflicts[name] = str(conflict)
        self.types |= {name: values.type for name, values in self.keys.items()}
        levels = {field: name for schema in schemas.values() for field, name in stored_index(schema).items()}
        self.index = {} if self.conflicts.keys() & levels else levels
        self.columns = [name for name in (*names, *self.keys) if name not in levels]
        self.numbering = pd.RangeIndex(self.n_rows)
        self._follow_pandas(next(iter(schemas.values())).pandas_metadata or {})

    def _follow_pandas(self, notes: dict[str, list]) -> None:
        """Restore what pandas keeps only in its notes: column order, categories of numbers, a range index."""
        noted = {column.get("field_name"): column for column in notes.get("columns", [])}
        if self.keys and noted.keys() >= (columns := set(self.columns)):
            self.columns = [name for name in noted if name in columns]
        for name, kind in self.types.items():
            if noted.get(name, {}).get("pandas_type") == "categorical" and name not in self.keys:
                self.types[name] = kind if pa.types.is_dictionary(kind) else pa.dictionary(pa.int32(), kind)
        levels = notes.get("index_columns", [])
        if len(self.files.paths) != 1 or len(levels) != 1 or not isinstance(levels[0], dict):
            return
        (level,) = levels
        label = level["name"] if isinstance(level["name"], str) and level["name"] not in noted else None
        numbering = pd.RangeIndex(level["start"], level["stop"], level["step"], name=label)
        if len(numbering) == self.n_rows:
            self.numbering = numbering
            self.index = {label: label} if label else {}

    def _read(self, columns: list[ColumnName], wanted: list[tuple[int, int, int]]) -> list[pa.Table]:
        if not wanted:
            return []
        filesystem = self.files.filesystem()
        key = (threading.get_ident(), *columns)
        earlier = self._readers.pop(key, None)
        if earlier and not earlier.goes_on_to(*wanted[0][:2]):  # Its buffers must go before another's are made.
            earlier = None

        def read_in_group(file: int, rows: range, group: int, start: int, stop: int) -> pa.Table:
            reader = earlier if earlier and (earlier.file, earlier.group) == (file, group) else None
            reader = reader or _GroupReader(self.files, file, group, columns, rows)
            table = reader.read(start, stop)
            if reader.is_worth_keeping:
                self._readers[key] = reader
            return table

        def read(share: tuple[int, int, int]) -> pa.Table:
            file, start, stop = share
            with _opened(self.files, filesystem, file, ahead=filesystem.type_name != "local") as parquet:
                if stop - start == parquet.metadata.num_rows:
                    return parquet.read(columns, use_threads=False)
                sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
                starts = np.cumsum([0, *sizes])
                in_groups = shares(starts, start, stop)
                parts = []
                for are_whole, run in groupby(in_groups, lambda own: own[2] - own[1] == sizes[own[0]]):
                    if are_whole:
                        parts.append(parquet.read_row_groups([own[0] for own in run], columns, use_threads=False))
                    else:
                        parts += [read_in_group(file, range(*starts[own[0] : own[0] + 2]), *own) for own in run]
                return pa.concat_tables(parts)

        tables = list(map(read, wanted)) if filesystem.type_name == "local" else in_threads(read, wanted)
        are_alike = all(table.schema.equals(tables[0].schema) for table in tables)
        return [pa.concat_tables(tables)] if are_alike else tables


@contextmanager
def _opened(files: Files, filesystem: fs.FileSystem, file: int, ahead: bool = False) -> Iterator[pq.ParquetFile]:
    """With `ahead`, the wanted columns of a row group are fetched whole, which saves an object store's round trips."""
    with files.opened(file, _REMEDY, filesystem) as stream:
        yield pq.ParquetFile(
            stream,
            pre_buffer=ahead,
            buffer_size=_BUFFER_BYTES if filesystem.type_name == "local" else _STORE_BUFFER_BYTES,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's year 9999 would wrap round.
            page_checksum_verification=True,
        )


def _footer(files: Files, filesystem: fs.FileSystem, file: int) -> _Footer:
    with _opened(files, filesystem, file) as parquet:
        schema = parquet.schema_arrow
        groups = [parquet.metadata.row_group(group) for group in range(parquet.metadata.num_row_groups)]
    whole = {field.name for field in schema if is_whole(plain_type(field.type)) or pa.types.is_null(field.type)}
    chunks = (group.column(position) for group in groups for position in range(group.num_columns) if whole)
    counted = (chunk for chunk in chunks if chunk.path_in_schema in whole)
    incomplete = {chunk.path_in_schema for chunk in counted if getattr(chunk.statistics, "null_count", None) != 0}
    return _Footer(schema, [group.num_rows for group in groups], incomplete)


def _distinct(schemas: dict[str, pa.Schema]) -> dict[str, pa.Schema]:
    """Each schema once, under the first file that has it."""
    found: dict[str, pa.Schema] = {}
    for file, schema in schemas.items():
        if not any(map(schema.equals, reversed(found.values()))):
            require_distinct(schema.names)
            found[file] = schema
    return found


class _GroupReader:
    """Reads a row group in batches, since one may be larger than memory.

    A row group can be decoded only from its start, so the reader is kept for the rows that follow.
    """

    def __init__(self, files: Files, file: int, group: int, columns: list[ColumnName], rows: range) -> None:
        """`rows` are the group's, in its file."""
        self.rows = rows
        self.file = file
        self.group = group
        self.row = 0  # where the current batch starts
        self.is_worth_keeping = False
        self._batches = _batches(files, file, group, columns)
        self._batch = next(self._batches)

    def goes_on_to(self, file: int, row_of_file: int) -> bool:
        return file == self.file and row_of_file in self.rows[self.row :]

    def read(self, start: int, stop: int) -> pa.Table:
        taken = [self._batch[max(start - self.row, 0) : stop - self.row]]
        while self.row + len(self._batch) <= stop:
            if (batch := next(self._batches, None)) is None:
                self.is_worth_keeping = False
                break
            self.row += len(self._batch)
            self._batch = batch
            self.is_worth_keeping = True
            taken = [*(each for each in taken if len(each)), batch[max(start - self.row, 0) : stop - self.row]]
        return pa.Table.from_batches(taken)


def _batches(files: Files, file: int, group: int, columns: list[ColumnName]) -> Iterator[pa.RecordBatch]:
    with _opened(files, files.filesystem(), file) as parquet:
        yield from parquet.iter_batches(_BATCH_CELLS // len(columns) + 1, [group], columns, use_threads=False)


def _joined(tables: list[pa.Table], name: ColumnName, kind: pa.DataType) -> pa.ChunkedArray:
    """A column of all the tables, end to end, in its common type."""
    chunks = [chunk for table in tables for chunk in cast(table[name], kind).chunks]
    return pa.chunked_array(chunks or [pa.nulls(0, kind)], kind)
