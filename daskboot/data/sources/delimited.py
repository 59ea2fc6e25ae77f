"""CSV and TSV files as one table: in memory if they are small, and else read piece by piece where they are needed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import fs

from daskboot.data.columns import other_spellings, require_columns
from daskboot.data.csv.cells import COMPRESSED, ROW_NAMES, Piece, column_names, cut, read_cells
from daskboot.data.csv.dialect import Dialect, sniff
from daskboot.data.csv.options import CsvOptions
from daskboot.data.csv.schema import CsvSchema
from daskboot.data.csv.spelling import Cells, Evidence, combined
from daskboot.data.csv.totals import Totals, find_totals
from daskboot.data.dataset import Source
from daskboot.data.io.arrow import is_whole, to_frame
from daskboot.data.io.files import Files, in_threads
from daskboot.data.io.hive import partition_keys
from daskboot.data.request import Request, Selection
from daskboot.data.sources.memory import from_arrow
from daskboot.data.sources.stored import StoredSource, StoredTable
from daskboot.data.text import composed
from daskboot.data.types import ColumnName, Map, Range
from daskboot.errors import InputError

MAX_SENT_BYTES = 4 * 2**20  # With a cluster, files of up to this size are read here and sent along.
_MEMORY_PER_BYTE = 6  # to read a file whole: its bytes, its cells, their values, and the DataFrame
_COMPRESSION = 4  # what gzip does to a table of numbers and text, roughly


def from_delimited(files: Files, request: Request, options: CsvOptions, run: Map) -> Source:
    """Open the files. The request is checked against the first header before any more is read."""
    first = sniff(files, options, request.target_names, 0)
    keys = partition_keys(files.paths)
    header = list(column_names(first).values())
    columns = [name for name in dict.fromkeys([*header, *keys]) if name != ROW_NAMES]
    request, renamed = request.in_any_case(columns)
    selection = request.select(columns)
    options = _in_any_case(options, header)
    if first.decimal != ".":
        options = replace(options, decimal=first.decimal)

    is_stored = _is_too_large(files, run)
    sniff_file = partial(sniff, files, options, request.target_names)
    others = (run if is_stored else in_threads)(sniff_file, range(1, len(files.paths)))
    dialects = [_named_like(dialect, header) for dialect in (first, *others)]
    shared = _shared_columns(files, dialects, selection)
    reader = _CsvReader(files, replace(options, decimal=first.decimal), shared, keys)
    if is_stored:
        source, schema = _stored(reader, dialects, selection, run)
    else:
        source, schema = _whole(reader, dialects, selection)

    how = dict.fromkeys(note for dialect in dialects for note in dialect.notes())
    layout = [", ".join(how)] if how else []
    source.notes = [*layout, *renamed, *schema.notes(dict.fromkeys([*selection.used, *selection.tested]))]
    return source


@dataclass(frozen=True)
class _PieceSummary:
    """What a piece holds."""

    evidence: dict[str, Evidence]
    n_rows: int
    totals: Totals | None


@dataclass(frozen=True)
class _CsvReader:
    files: Files
    options: CsvOptions
    names: list[str]  # of the columns that all files have
    keys: dict[str, pa.Array]  # the columns in folder names, with a value for each file

    def read(self, piece: Piece) -> pa.Table:
        return read_cells(self.files, piece).select(self.names)

    def cells(self, table: pa.Table) -> dict[str, Cells]:
        decimal = self.options.decimal or "."
        return {name: Cells(table[name], decimal, self.options.missing) for name in table.column_names}

    def examine(self, piece: Piece) -> _PieceSummary:
        table = self.read(piece)
        cells = self.cells(table)
        totals = find_totals(cells) if piece.stop is None else None
        return _PieceSummary({name: column.evidence() for name, column in cells.items()}, len(table), totals)

    def typed(self, schema: CsvSchema, cells: dict[str, Cells], file_of_row: np.ndarray) -> pa.Table:
        keys = {name: values.take(file_of_row) for name, values in self.keys.items() if name not in self.names}
        return pa.table(schema.typed(cells) | keys)

    def vet(self, schema: CsvSchema, selection: Selection, totals: Iterable[tuple[int, Totals | None]]) -> None:
        """Refuse a file's row of totals unless the filter leaves it out, and then any column that is in doubt."""
        for file, found in totals:
            if found is None:
                continue
            row = to_frame(self.typed(schema, self.cells(found.row), np.array([file])))
            if selection.condition is None or len(selection.condition.rows(row)):
                raise InputError(
                    f"The last row of {self.files.path(file)} holds totals, not data: {found.sign}. "
                    "Delete that row, or if it is data, move it further up."
                )
        # Groups and filters work on text as well.
        schema.refuse_doubts([*selection.features, *selection.roles.target, selection.roles.weights])


def _whole(reader: _CsvReader, dialects: list[Dialect], selection: Selection) -> tuple[Source, CsvSchema]:
    tables = in_threads(reader.read, [Piece(file, dialect) for file, dialect in enumerate(dialects)])
    cells = reader.cells(pa.concat_tables(tables))
    evidence = in_threads(Cells.evidence, list(cells.values()))
    schema = CsvSchema.of(dict(zip(cells, evidence, strict=True)), reader.options)
    by_file = [cells] if len(tables) == 1 else map(reader.cells, tables)
    reader.vet(schema, selection, enumerate(map(find_totals, by_file)))
    file_of_row = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return from_arrow(reader.typed(schema, cells, file_of_row), selection, schema.index, reader.files.name), schema


def _stored(reader: _CsvReader, dialects: list[Dialect], selection: Selection, run: Map) -> tuple[Source, CsvSchema]:
    pieces = cut(reader.files, dialects, run)
    summaries = list(run(reader.examine, pieces))
    starts = [0, *accumulate(each.n_rows for each in summaries)]
    evidence = {name: combined([each.evidence[name] for each in summaries], starts) for name in reader.names}
    schema = CsvSchema.of(evidence, reader.options)
    reader.vet(schema, selection, [(piece.file, each.totals) for piece, each in zip(pieces, summaries, strict=True)])
    return StoredSource(DelimitedTable(reader, schema, pieces, starts), selection), schema


class DelimitedTable(StoredTable):
    def __init__(self, reader: _CsvReader, schema: CsvSchema, pieces: list[Piece], starts: list[int]) -> None:
        self.reader = reader
        self.schema = schema
        self.stored_pieces = pieces
        self.starts = np.array(starts)
        self.name = reader.files.name
        self.n_rows = int(self.starts[-1])
        self.columns = [name for name in dict.fromkeys([*reader.names, *reader.keys]) if name != ROW_NAMES]
        self.index = schema.index
        whole = [name for name, spelling in schema.spellings.items() if is_whole(spelling.kind)]
        self.unsettled = {*reader.keys, *(name for name in whole if schema.evidence[name].has_missing)}

    def pieces(self, run: Map) -> list[Range]:
        return list(pairwise(np.unique(self.starts).tolist()))

    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        names = [name for name in self.reader.names if name in set(columns)]
        shares = np.diff(np.clip(self.starts, start, stop))
        tables = [pa.schema(dict.fromkeys(names, pa.string())).empty_table()]
        for position in np.flatnonzero(shares) if names else ():
            table = self.reader.read(self.stored_pieces[position]).select(names)
            if len(table) != self.starts[position + 1] - self.starts[position]:
                raise InputError(f"{self.name} changed during the run. Start the run again.")
            tables.append(table.slice(max(start - self.starts[position], 0), shares[position]))
        file_of_row = np.repeat([piece.file for piece in self.stored_pieces], shares)
        typed = self.reader.typed(self.schema, self.reader.cells(pa.concat_tables(tables)), file_of_row)
        rows = pd.RangeIndex(start, stop)
        return to_frame(typed.select(columns)).set_axis(rows) if columns else pd.DataFrame(index=rows)

    def place(self, row: int) -> str:
        files = [piece.file for piece in self.stored_pieces]
        file = files[np.searchsorted(self.starts, row, "right") - 1]
        return f"row {row - self.starts[files.index(file)]} of {self.reader.files.paths[file]}"


def _is_too_large(files: Files, run: Map) -> bool:
    """Whether the files are to stay where they are. Workers need not see a path of the client's."""
    sizes = zip(files.paths, files.sizes, strict=True)
    n_bytes = sum(size * _COMPRESSION if COMPRESSED.search(path) else size for path, size in sizes)
    if n_bytes <= MAX_SENT_BYTES:
        return False
    if run is map:
        return _MEMORY_PER_BYTE * n_bytes > psutil.virtual_memory().available
    return all(run(_is_within_reach, [files]))


def _is_within_reach(files: Files) -> bool:
    try:
        entry = files.filesystem().get_file_info(files.path(0))
    except (OSError, InputError):
        return False
    return bool(entry.type == fs.FileType.File and entry.size == files.sizes[0])


def _in_any_case(options: CsvOptions, header: list[str]) -> CsvOptions:
    spellings = other_spellings(options.text, header)
    text = tuple(spellings.get(name, composed(name)) for name in options.text)
    require_columns(text, header)
    return replace(options, text=text)


def _named_like(dialect: Dialect, header: list[str]) -> Dialect:
    """Files of one table may spell their names in different letter case."""
    spellings = other_spellings(dialect.names, [name for name in header if name not in dialect.names])
    return replace(dialect, names=tuple(spellings.get(name, name) for name in dialect.names))


def _shared_columns(files: Files, dialects: list[Dialect], selection: Selection) -> list[str]:
    """The columns that all files have. Any other must have no role."""
    holders: dict[str, list[int]] = {}
    for file, dialect in enumerate(dialects):
        for name in column_names(dialect).values():
            holders.setdefault(name, []).append(file)
    roles = selection.roles
    needed = {*selection.used, *selection.tested}
    for name, having in holders.items():
        would_be_feature = roles.features is None and name not in (ROW_NAMES, *roles.drop)
        if len(having) < len(dialects) and (name in needed or would_be_feature):
            lacking = min(set(range(len(dialects))).difference(having))
            raise InputError(
                f"Column {name!r} is in {files.paths[having[0]]} but not in {files.paths[lacking]}. "
                "Rewrite the files alike, or name the columns to use with features= (--features)."
            )
    return [name for name, having in holders.items() if len(having) == len(dialects)]
