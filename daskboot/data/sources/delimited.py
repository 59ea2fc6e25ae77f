"""CSV and TSV files as one table. They are read in pieces, which are kept in memory if the files are small."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.arrow import is_whole, to_frame
from daskboot.data.csv.dialect import ROW_NAMES, Dialect, sniff
from daskboot.data.csv.options import CsvOptions, option
from daskboot.data.csv.pieces import Piece, cut, read_cells
from daskboot.data.csv.schema import Evidence, evidence_of, settle
from daskboot.data.csv.spelling import NO_CELLS, Cells
from daskboot.data.csv.totals import Ends, rows_of_totals
from daskboot.data.dataset import Source, shares
from daskboot.data.filters.conditions import ORDERINGS
from daskboot.data.io.files import Files, compression, in_threads
from daskboot.data.io.schemas import all_names, lacking_columns, partition_keys, refuse_any
from daskboot.data.request import Request, Selection
from daskboot.data.sources.memory import from_arrow
from daskboot.data.sources.stored import StoredSource, StoredTable
from daskboot.data.text import composed, listed, other_spellings, require_columns
from daskboot.data.types import ColumnName, Map
from daskboot.errors import InputError

MAX_SENT_BYTES = 4 * 2**20  # With a cluster, files of up to this size are read here and sent along.
_MEMORY_PER_BYTE = 6  # to read a file whole: its bytes, its cells, their values, and the DataFrame
_ROWS_FOR_THREADS = 10_000  # In fewer, the columns cost more in Python than in Arrow.
_COMPRESSION = 4  # what gzip does to a table of numbers and text, roughly


def from_delimited(files: Files, request: Request, options: CsvOptions, run: Map) -> Source:
    """Open the files. The request is checked against their headers before any more is read."""
    dialects = in_threads(partial(sniff, files, options, request.target_names), range(len(files.paths)))
    dialects = [_named_like(dialect, dialects[0]) for dialect in dialects]
    headers = {path: list(dialect.columns.values()) for path, dialect in zip(files.paths, dialects, strict=True)}
    header = all_names(headers)
    keys = {name: values for name, values in partition_keys(files.paths).items() if name not in header}
    selection = request.select_in_any_case([name for name in (*header, *keys) if name != ROW_NAMES])
    lacking = lacking_columns(headers)
    refuse_any(lacking, selection.needed)
    spellings = other_spellings(options.text, header)
    options = replace(options, text=tuple(spellings.get(name, composed(name)) for name in options.text))
    require_columns(options.text, header)

    is_kept = not _is_too_large(files, run)
    run = partial(in_threads, n_threads=pa.cpu_count()) if is_kept else run
    reader = _Reader(files, options, [name for name in header if name not in lacking], {} if is_kept else None)
    table = DelimitedTable(reader, cut(files, dialects, run), keys, selection, run)
    selection = replace(selection, notes=(*table.notes(selection.needed), *selection.notes))
    if is_kept:
        rows = table.typed([*table.columns, *table.index], 0, table.n_rows)
        return from_arrow(rows, selection, table.index, files.name)
    return StoredSource(table, selection)


@dataclass(frozen=True)
class _Reader:
    files: Files
    options: CsvOptions
    names: list[str]  # of the columns that all files have
    kept: dict[tuple[int, int], dict[str, Cells]] | None  # the pieces that need not be parsed again

    def cells(self, piece: Piece) -> dict[str, Cells]:
        kept = {} if self.kept is None else self.kept
        if (piece.file, piece.start) not in kept:
            table = read_cells(self.files, piece)
            kept[piece.file, piece.start] = {name: Cells(table[name], self.options) for name in self.names}
        return kept[piece.file, piece.start]

    def examine(self, piece: Piece) -> tuple[list[Evidence], Ends]:
        columns = list(self.cells(piece).values())
        each = in_threads if len(columns[0].cells) > _ROWS_FOR_THREADS else map
        return list(each(evidence_of, columns)), Ends.of(columns)

    def position(self, name: str, text: str, piece: Piece) -> int:
        """Of the first cell that holds the text, or -1."""
        return int(pc.index(self.cells(piece)[name].values, text).as_py())


class DelimitedTable(StoredTable):
    def __init__(
        self, reader: _Reader, parts: list[Piece], keys: dict[str, pa.Array], selection: Selection, run: Map
    ) -> None:
        """Look through all pieces, and refuse what would give a wrong answer."""
        self.name = reader.files.name
        self.reader = reader
        self.parts = parts
        self.keys = keys
        evidence, ends = zip(*run(reader.examine, parts), strict=True)
        by_column = dict(zip(reader.names, zip(*evidence, strict=True), strict=True))
        self.readings = settle(by_column, reader.options, parts[0].dialect.sep)
        self.starts = np.cumsum([0, *(each.n_rows for each in ends)])
        self.first_parts = np.searchsorted([piece.file for piece in parts], range(len(reader.files.paths) + 1))
        self.columns = [name for name in (*reader.names, *keys) if name != ROW_NAMES]
        self.index = {ROW_NAMES: None} if ROW_NAMES in self.readings else {}
        self.unsettled = {*keys, *(name for name, reading in self.readings.items() if is_whole(reading.spelling.kind))}
        for first, last in pairwise(self.first_parts):
            self._refuse_totals(self.starts[first] + rows_of_totals(ends[first:last]), selection, run)
        self._refuse_doubts(selection, run)

    def typed(self, columns: Sequence[ColumnName], start: int, stop: int) -> pa.Table:
        tables = []
        for part, first, last in shares(self.starts, start, stop) or [(0, 0, 0)]:
            piece = self.parts[part]
            values = {name: key.take(np.full(last - first, piece.file)) for name, key in self.keys.items()}
            if names := [name for name in map(str, columns) if name not in values]:
                cells = self.reader.cells(piece) if last else dict.fromkeys(names, NO_CELLS)
                values |= {name: cells[name].read(self.readings[name].spelling)[first:last] for name in names}
            tables.append(pa.table(values).select(columns))
        return pa.concat_tables(tables)

    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        rows = pd.RangeIndex(start, stop)
        return to_frame(self.typed(columns, start, stop)).set_axis(rows) if columns else pd.DataFrame(index=rows)

    def place(self, row: int) -> str:
        file = self.parts[self.part_of(row)].file
        return f"row {row - self.starts[self.first_parts[file]]} of {self.reader.files.paths[file]}"

    def notes(self, names: Sequence[ColumnName]) -> list[str]:
        """A line on the files' layout, and one for each choice that was made in reading these columns."""
        layout = [note for piece in self.parts for note in piece.dialect.notes()]
        choices: dict[str, list[str]] = {}
        for name in filter(self.readings.__contains__, map(str, names)):
            choices.setdefault(self.readings[name].note, []).append(name)
            layout += ["decimal commas"] if self.readings[name].spelling.decimal == "," else []
        lines = [f"{listed(names)}: {choice}" for choice, names in choices.items() if choice]
        return [", ".join(dict.fromkeys(layout)), *lines] if layout else lines

    def _refuse_totals(self, rows: np.ndarray, selection: Selection, run: Map) -> None:
        """Unless the filter leaves them out."""
        if len(rows) and selection.condition:
            (tested,) = run(partial(self.load, selection.tested, rows[0]), [rows[-1] + 1])
            rows = rows[selection.condition.rows(tested)]
        if len(rows):
            raise InputError(
                f"Counting from 0, data {self.place(rows[0])} holds totals: its numbers are the sums or means of other "
                "rows. Delete it, or leave it out with a filter. If it is data, move it to the middle of the file."
            )

    def _refuse_doubts(self, selection: Selection, run: Map) -> None:
        """Refuse text that may be meant as numbers or dates. Groups work on text as well, and so does equality."""
        checks = selection.condition.checks if selection.condition else []
        ordered = [check.column for check in checks if check.operation in ORDERINGS]
        for name in (*selection.features, *selection.roles.target, selection.roles.weights, *ordered):
            if isinstance(name, str) and name in self.readings and (doubt := self.readings[name].doubt):
                positions = run(partial(self.reader.position, name, doubt.example), self.parts)
                rows = [start + at + 1 for start, at in zip(self.starts, positions, strict=False) if at >= 0]
                raise InputError(
                    f"Column {name!r} {doubt.finding} {doubt.example!r} (data row {min(rows, default=1):,}). "
                    f"{doubt.remedy}. To take it as text, use {option('text', name)}."
                )


def _is_too_large(files: Files, run: Map) -> bool:
    """Whether the files are to stay where they are. Workers need not see a path of the client's."""
    sizes = zip(files.paths, files.sizes, strict=True)
    n_bytes = sum(size * _COMPRESSION if compression(path) else size for path, size in sizes)
    if n_bytes <= MAX_SENT_BYTES:
        return False
    if run is map:
        return _MEMORY_PER_BYTE * n_bytes > psutil.virtual_memory().available
    return all(run(_is_within_reach, [files]))


def _is_within_reach(files: Files) -> bool:
    with suppress(InputError), files.opened(0):
        return True
    return False


def _named_like(dialect: Dialect, first: Dialect) -> Dialect:
    """Files of one table may spell their names in different letter case."""
    names = list(dialect.columns.values())
    spellings = other_spellings(names, [name for name in first.columns.values() if name not in names])
    return replace(dialect, columns={at: spellings.get(name, name) for at, name in dialect.columns.items()})
