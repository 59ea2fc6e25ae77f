"""Parquet files as one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from daskboot.data.columns import require_distinct
from daskboot.data.filters.conditions import Condition
from daskboot.data.io.arrow import cast, is_whole, require_flat, stored_index, to_frame
from daskboot.data.io.files import Files, in_threads, reading
from daskboot.data.io.hive import partition_keys
from daskboot.data.io.schemas import all_names, common_type
from daskboot.data.io.vectors import element_names, is_vector, spread, with_elements
from daskboot.data.request import Request
from daskboot.data.sources.stored import StoredSource, StoredTable
from daskboot.data.types import ColumnName, Map, Range
from daskboot.errors import InputError

_BATCH_ROWS = 65_536  # decoded at a time, where only some rows of a file are wanted
_FEW_ROWS = 64  # decoded at a time, in the search for a column's first list
_BUFFER_BYTES = 2**20  # Without a buffer, Arrow reads each column of a row group whole.
_REMEDY = (
    "It must be a whole Parquet file that every worker can reach. "
    "To pass over other files in a folder, give a glob such as 'folder/**/*.parquet'."
)


def from_parquet(files: Files, request: Request, run: Map) -> StoredSource:
    footers = in_threads(partial(_footer, files, files.filesystem()), range(len(files.paths)))
    keys = partition_keys(files.paths)
    request, renamed = request.in_any_case([*footers[0].schema.names, *keys])
    table = ParquetTable(files, footers, keys, request.condition)
    selection = request.select(table.columns, [name for name in table.index.values() if name is not None])
    widths = table.spread_lists(selection.features, run)
    features, lists = with_elements(selection.features, widths, table.columns)
    selection = replace(selection, features=features)
    table.require([*selection.used, *selection.tested])
    source = StoredSource(table, selection)
    source.notes = [*renamed, *lists]
    return source


@dataclass(frozen=True)
class _Footer:
    schema: pa.Schema
    group_rows: list[int]
    incomplete: set[str]  # the integer and boolean columns that may have missing values


class ParquetTable(StoredTable):
    def __init__(
        self, files: Files, footers: list[_Footer], keys: dict[str, pa.Array], condition: Condition | None
    ) -> None:
        self.name = files.name
        self.files = files
        self.keys = keys
        self.file_starts = np.cumsum([0, *(sum(footer.group_rows) for footer in footers)])
        self.n_rows = int(self.file_starts[-1])
        wanted = self._wanted(condition)
        self.group_starts = np.unique(np.cumsum([0, *(n for footer in footers for n in footer.group_rows)]))
        self.group_wanted = wanted[self._file_of(self.group_starts[:-1])]
        # Writers leave empty files with makeshift types, which must not count against the others.
        informative = np.flatnonzero(wanted & (np.diff(self.file_starts) > 0)).tolist() or [0]
        self._settle_columns(_distinct({files.paths[file]: footers[file].schema for file in informative}))
        incomplete = set(self.keys).union(*(footers[file].incomplete for file in informative))
        self.unsettled = {
            name
            for name, kind in self.types.items()
            if pa.types.is_dictionary(kind) or (is_whole(kind) and name in incomplete)
        }
        self.list_of: dict[ColumnName, tuple[ColumnName, int]] = {}  # for each element, its list's name and length

    def spread_lists(self, features: Sequence[ColumnName], run: Map) -> dict[ColumnName, int]:
        """Offer the elements of the lists among the features as columns, and give each list's length."""
        lists = [name for name in features if name in self.types and is_vector(self.types[name])]
        widths = dict(zip(lists, run(self._list_length, lists), strict=True)) if lists else {}
        for name, width in widths.items():
            self.list_of |= dict.fromkeys(element_names(name, width), (name, width))
        return widths

    def require(self, names: Sequence[ColumnName]) -> None:
        """Refuse columns that are nested, or on which the files disagree."""
        for name in names:
            if name in self.conflicts:
                raise InputError(self.conflicts[name])
        require_flat(pa.schema(self.types), names)

    def pieces(self, run: Map) -> list[Range]:
        starts = self.group_starts[:-1][self.group_wanted]
        stops = self.group_starts[1:][self.group_wanted]
        return list(zip(starts.tolist(), stops.tolist(), strict=True))

    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        numbers = self.numbering[start:stop]
        names = [name for name in columns if name != numbers.name]
        self.require(names)
        lists = dict(self.list_of[name] for name in names if name in self.list_of)
        stored = [*(name for name in names if name not in self.keys and name not in self.list_of), *lists]
        shares = np.diff(np.clip(self.file_starts, start, stop))
        files = np.flatnonzero(shares)
        tables = self._read(stored, files.tolist(), start, stop)
        with reading(self.name, "Rewrite the files with one type for each column."):
            loaded = {name: _joined(tables, name, self.types[name]) for name in stored}
        for name, width in lists.items():
            loaded |= spread(name, loaded.pop(name), width)
        for name in self.keys.keys() & names:
            loaded[name] = self.keys[name].take(np.repeat(files, shares[files]))
        frame = to_frame(pa.table(loaded)) if loaded else pd.DataFrame(index=range(stop - start))
        frame.index = numbers
        return frame.assign(**{numbers.name: numbers}) if numbers.name in columns else frame

    def place(self, row: int) -> str:
        file = int(self._file_of(row))
        return f"row {row - self.file_starts[file]} of {self.files.paths[file]}"

    def _list_length(self, name: ColumnName) -> int:
        """That of a column's first list. The others are held against it when they are read."""
        filesystem = self.files.filesystem()
        for file in np.unique(self._file_of(self.group_starts[:-1][self.group_wanted])):
            with _opened(self.files, filesystem, file) as parquet:
                for batch in parquet.iter_batches(_FEW_ROWS, columns=[name], use_threads=False):
                    if len(lists := batch[name].drop_null()):
                        return len(lists[0].as_py()) or 1
        return 1

    def _file_of(self, rows: int | np.ndarray) -> np.ndarray:
        return np.searchsorted(self.file_starts, rows, "right") - 1

    def _wanted(self, condition: Condition | None) -> np.ndarray:
        """For each file, whether its partition keys leave its rows a chance to pass the filter."""
        if condition is None or not self.keys:
            return np.ones(len(self.files.paths), bool)
        return condition.truth(to_frame(pa.table(self.keys))).to_numpy(bool, na_value=True)

    def _settle_columns(self, schemas: dict[str, pa.Schema]) -> None:
        names = all_names(schemas)
        self.keys = {name: values for name, values in self.keys.items() if name not in names}
        self.types: dict[ColumnName, pa.DataType] = {}
        self.conflicts: dict[ColumnName, str] = {}  # They matter only once the column is used.
        for name in names:
            try:
                self.types[name] = common_type(name, schemas)
            except InputError as error:
                self.conflicts[name] = str(error)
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

    def _read(self, columns: list[ColumnName], files: list[int], start: int, stop: int) -> list[pa.Table]:
        if not columns or not files:
            return []
        filesystem = self.files.filesystem()

        def read(file: int) -> pa.Table:
            first, end = self.file_starts[file : file + 2].tolist()
            with _opened(self.files, filesystem, file) as parquet:
                if parquet.metadata.num_rows != end - first:
                    raise InputError(f"{self.files.path(file)} changed during the run. Start the run again.")
                if start <= first and end <= stop:
                    return parquet.read(columns, use_threads=False)
                return _read_rows(parquet, columns, max(start - first, 0), min(stop, end) - first)

        tables = list(map(read, files)) if filesystem.type_name == "local" else in_threads(read, files)
        are_alike = all(table.schema.equals(tables[0].schema) for table in tables)
        return [pa.concat_tables(tables)] if are_alike else tables


@contextmanager
def _opened(files: Files, filesystem: fs.FileSystem, file: int) -> Iterator[pq.ParquetFile]:
    path = files.path(file)
    with reading(path, _REMEDY), filesystem.open_input_file(path) as stream:
        yield pq.ParquetFile(
            stream,
            pre_buffer=filesystem.type_name != "local",
            buffer_size=_BUFFER_BYTES,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's year 9999 would wrap round.
            page_checksum_verification=True,
        )


def _footer(files: Files, filesystem: fs.FileSystem, file: int) -> _Footer:
    with _opened(files, filesystem, file) as parquet:
        schema = parquet.schema_arrow
        groups = [parquet.metadata.row_group(group) for group in range(parquet.metadata.num_row_groups)]
    whole = {field.name for field in schema if _may_be_whole(field.type)}
    incomplete = set()
    if whole:
        chunks = (group.column(position) for group in groups for position in range(group.num_columns))
        incomplete = {
            chunk.path_in_schema for chunk in chunks if chunk.path_in_schema in whole and _may_have_nulls(chunk)
        }
    return _Footer(schema, [group.num_rows for group in groups], incomplete)


def _may_have_nulls(chunk: pq.ColumnChunkMetaData) -> bool:
    return getattr(chunk.statistics, "null_count", None) != 0


def _may_be_whole(kind: pa.DataType) -> bool:
    return is_whole(kind) or pa.types.is_null(kind) or pa.types.is_decimal(kind)


def _distinct(schemas: dict[str, pa.Schema]) -> dict[str, pa.Schema]:
    """Each schema once, under the first file that has it."""
    found: dict[str, pa.Schema] = {}
    for file, schema in schemas.items():
        if not any(map(schema.equals, reversed(found.values()))):
            require_distinct(schema.names)
            found[file] = schema
    return found


def _read_rows(parquet: pq.ParquetFile, columns: list[ColumnName], start: int, stop: int) -> pa.Table:
    """Some of a file's rows. They are streamed, since one row group may be larger than memory."""
    metadata = parquet.metadata
    edges = np.cumsum([0, *(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))])
    groups = np.flatnonzero(np.diff(np.clip(edges, start, stop))).tolist()
    row = int(edges[groups[0]])
    batches = []
    for batch in parquet.iter_batches(min(_BATCH_ROWS, stop - row), groups, columns, use_threads=False):
        if row + len(batch) > start:
            batches.append(batch[max(start - row, 0) : stop - row])
        row += len(batch)
        if row >= stop:
            break
    return pa.Table.from_batches(batches)


def _joined(tables: list[pa.Table], name: ColumnName, kind: pa.DataType) -> pa.ChunkedArray:
    """A column of all the tables, end to end, in its common type."""
    chunks = [chunk for table in tables for chunk in cast(table[name], kind).chunks]
    return pa.chunked_array(chunks or [pa.nulls(0, kind)], kind)
