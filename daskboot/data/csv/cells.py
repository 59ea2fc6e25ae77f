"""Cutting CSV files into pieces of whole rows, and reading a piece's cells as text."""

import codecs
import csv
import io
import re
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from daskboot.data.columns import require_distinct
from daskboot.data.csv.dialect import Dialect, reading_text
from daskboot.data.csv.options import option
from daskboot.data.io.files import Files, reading
from daskboot.data.types import Map
from daskboot.errors import InputError

ROW_NAMES = ""  # the header of the first column, when pandas or R wrote their index there
PIECE_BYTES = 32 * 2**20  # Any rows of a piece cost the parsing of all of it.
COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4)$", re.IGNORECASE)
_LONGEST_ROW_BYTES = 2**24  # Arrow parses in blocks, and a row must fit in one.


@dataclass(frozen=True)
class Piece:
    file: int
    dialect: Dialect
    start: int = 0  # in bytes
    stop: int | None = None  # None at the end of the file


def cut(files: Files, dialects: list[Dialect], run: Map) -> list[Piece]:
    """Pieces of about `PIECE_BYTES`. A line end is a row's end if an even number of quotes lie before it."""
    spans = [
        (file, start)
        for file, size in enumerate(files.sizes)
        if size > PIECE_BYTES and _can_be_cut(files.paths[file], dialects[file])
        for start in range(0, size, PIECE_BYTES)
    ]
    edges: list[list[int]] = [[0] for _ in dialects]
    n_quotes = [0] * len(dialects)
    for (file, start), (count, line_ends) in zip(spans, run(partial(_line_ends, files), spans), strict=True):
        edge = line_ends.get(n_quotes[file] % 2)
        if start > 0 and edge is not None and edge < files.sizes[file]:
            edges[file].append(edge)
        n_quotes[file] += count
    return [
        Piece(file, dialect, start, stop)
        for file, dialect in enumerate(dialects)
        for start, stop in zip(edges[file], [*edges[file][1:], None], strict=True)
    ]


def column_names(dialect: Dialect) -> dict[int, str]:
    """The name of each position that has one. Of those before the first name, the last may hold an index."""
    named = {position: name for position, name in enumerate(dialect.names) if name}
    require_distinct(list(named.values()))
    first = min(named)
    return {first - 1: ROW_NAMES, **named} if first > 0 else named


def read_cells(files: Files, piece: Piece) -> pa.Table:
    """Text, with null for an empty cell. Spreadsheets pad a table with empty rows and columns, which are left out."""
    path = files.path(piece.file)
    with reading_text(path, piece.dialect.encoding), _opened(files, piece) as stream:
        table = _parse(stream, piece)
    names = column_names(piece.dialect)
    for position, column in enumerate(table.columns):
        if position not in names and pc.any(_is_filled(column)).as_py():
            raise InputError(
                f"Column {position + 1} of {path} has no name. Name it, or if the header is further down, "
                f"skip the lines above it, as with {option('skip_rows', piece.dialect.header_lines.stop)}."
            )
    table = table.select(list(names)).rename_columns(list(names.values()))
    if any(pc.all(_is_filled(column)).as_py() for column in table.columns):
        return table
    return table.filter(reduce(pc.or_, map(_is_filled, table.columns)))


def _can_be_cut(path: str, dialect: Dialect) -> bool:
    return not COMPRESSED.search(path) and not codecs.lookup(dialect.encoding).name.startswith(("utf-16", "utf-32"))


def _line_ends(files: Files, span: tuple[int, int]) -> tuple[int, dict[int, int]]:
    """The quotes in a span of a file, and where its first line starts after an even, and an odd, number of them."""
    file, start = span
    path = files.path(file)
    with reading(path, "Every worker must be able to reach it."), files.filesystem().open_input_file(path) as stream:
        raw = np.frombuffer(stream.read_at(PIECE_BYTES, start), np.uint8)
    quotes = np.flatnonzero(raw == ord('"'))
    newlines = np.flatnonzero(raw == ord("\n"))
    parities, firsts = np.unique(np.searchsorted(quotes, newlines) % 2, return_index=True)
    return len(quotes), dict(zip(parities.tolist(), (start + newlines[firsts] + 1).tolist(), strict=True))


def _opened(files: Files, piece: Piece) -> pa.NativeFile:
    path = files.path(piece.file)
    if piece.start == 0 and piece.stop is None:
        return files.filesystem().open_input_stream(path)
    with files.filesystem().open_input_file(path) as stream:
        return pa.BufferReader(stream.read_at((piece.stop or stream.size()) - piece.start, piece.start))


def _parse(stream: pa.NativeFile, piece: Piece) -> pa.Table:
    dialect = piece.dialect
    positions = [str(position) for position in range(len(dialect.names))]
    if dialect.padded_quotes:
        stream = _without_padding(stream, dialect)
    read = pyarrow.csv.ReadOptions(
        column_names=positions,
        skip_rows=dialect.header_lines.stop if piece.start == 0 else 0,
        encoding=dialect.encoding,
        block_size=_LONGEST_ROW_BYTES,
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=dialect.sep,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" \t\x1a{dialect.sep}") else "skip",
    )
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
    )
    return pyarrow.csv.read_csv(stream, read, parse, convert)


def _without_padding(stream: pa.NativeFile, dialect: Dialect) -> pa.NativeFile:
    """Arrow takes a quote after a space for part of the value, and Python's reader does not."""
    padded = io.StringIO(stream.read().decode(dialect.encoding), newline="")
    plain = io.StringIO()
    csv.writer(plain, delimiter=dialect.sep).writerows(csv.reader(padded, delimiter=dialect.sep, skipinitialspace=True))
    return pa.BufferReader(plain.getvalue().encode(dialect.encoding))


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.utf8_is_space(column)).fill_null(False)
