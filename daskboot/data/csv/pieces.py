"""Cutting CSV files into pieces of whole rows, and reading a piece's cells as text.

Arrow takes any quote at its word, so one that is never closed would swallow rows. Quotes are therefore mended first.
"""

import codecs
import re
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from daskboot.data.csv.dialect import Dialect, opened_text
from daskboot.data.csv.options import option
from daskboot.data.io.files import Files, compression
from daskboot.data.types import Map
from daskboot.errors import InputError

PIECE_BYTES = 32 * 2**20  # Any rows of a piece cost the parsing of all of it.
_WINDOW_BYTES = 4 * 2**20  # in which a cut is looked for
_BLOCK_BYTES = 2**26  # Arrow parses in blocks, and is quicker if it need not cut a piece again.
# An odd number of quotes after other text. They close a cell or are strays, so no cell is open after them.
_CLOSING = r'(?<=[^"\\\x{:02x}\r\n ])(?:"")*+"(?=[^"])'


@dataclass(frozen=True)
class Piece:
    file: int
    dialect: Dialect
    start: int  # in bytes
    stop: int


def cut(files: Files, dialects: list[Dialect], run: Map) -> list[Piece]:
    """Pieces of about `PIECE_BYTES`. A small file is one piece, as is one that can only be read from its start."""
    windows = [
        Piece(file, dialect, start, start + _WINDOW_BYTES)
        for file, dialect in enumerate(dialects)
        if not compression(files.paths[file]) and not codecs.encode("\n", dialect.encoding).count(0)
        for start in range(PIECE_BYTES, files.sizes[file], PIECE_BYTES)
    ]
    edges = [{0} for _ in dialects]
    for window, edge in zip(windows, run(partial(_edge_in, files), windows), strict=True):
        edges[window.file].add(edge)
    return [
        Piece(file, dialect, start, stop)
        for file, dialect in enumerate(dialects)
        for start, stop in pairwise([0, *sorted(edges[file] - {0, files.sizes[file]}), files.sizes[file]])
    ]


def read_cells(files: Files, piece: Piece) -> pa.Table:
    """Text, with null for an empty cell. Spreadsheets pad a table with empty rows and columns, which are left out."""
    dialect = piece.dialect
    path = files.path(piece.file)
    n_skipped = 0 if piece.start else dialect.header_lines.stop
    with opened_text(files, piece.file, dialect.encoding) as stream:
        text = stream.read() if compression(path) else stream.read_at(piece.stop - piece.start, piece.start)
        if dialect.encoding != "utf-8":
            text = text.decode(dialect.encoding).encode()
        text = _well_quoted(text.removeprefix(codecs.BOM_UTF8), dialect.sep)
        table = _parsed(text, dialect, n_skipped)
    n_line_ends = np.count_nonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n")) if b'"' in text else 0
    if n_line_ends >= n_skipped + len(table) and (cell := _swallowed_rows(table, dialect.sep)):
        raise InputError(
            f"In {path}, two quotes enclose what may be several rows or one value: {cell[:60]!r}. "
            "If they are rows, remove the quotes. If it is one value, remove its line ends."
        )
    for position, column in enumerate(table.columns):
        if position not in dialect.columns and pc.any(_is_filled(column)).as_py():
            raise InputError(
                f"Column {position + 1} of {path} has no name. Name it, or if the header is further down, "
                f"skip the lines above it, as with {option('skip_rows', dialect.header_lines.stop)}."
            )
    table = table.select(list(dialect.columns)).rename_columns(list(dialect.columns.values()))
    if any(pc.all(_is_filled(column)).as_py() for column in table.columns):
        return table
    return table.filter(reduce(pc.or_, map(_is_filled, table.columns)))


def _edge_in(files: Files, window: Piece) -> int:
    """0 if the window has no place to cut."""
    with opened_text(files, window.file, window.dialect.encoding) as stream:
        start = _first_row_start(stream.read_at(_WINDOW_BYTES, window.start).ljust(_WINDOW_BYTES), window.dialect.sep)
    return 0 if start is None else window.start + start


def _parsed(text: bytes, dialect: Dialect, n_skipped: int) -> pa.Table:
    """Arrow refuses a row that has more or fewer cells than the header."""
    positions = [str(position) for position in range(dialect.width)]
    read = pyarrow.csv.ReadOptions(column_names=positions, skip_rows=n_skipped, block_size=_BLOCK_BYTES)
    parse = pyarrow.csv.ParseOptions(
        delimiter=dialect.sep,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" \t\x1a{dialect.sep}") else "skip",
    )
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
    )
    return pyarrow.csv.read_csv(pa.BufferReader(text), read, parse, convert)


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.utf8_is_space(column)).fill_null(False)


def _well_quoted(text: bytes, sep: str) -> bytes:
    """The same cells as RFC 4180 writes them. A quote that does not enclose a whole cell is part of the value."""
    if b'"' not in text or _is_well_quoted(text, sep):
        return text
    return re.sub(_quoted_cell(sep), _requoted, text)


def _first_row_start(window: bytes, sep: str) -> int | None:
    """A place between two rows, in bytes that may begin inside a quoted cell. No cell may fill half of them."""
    start = window.find(b"\n") + 1
    middle = len(window) // 2
    if b'"' not in window[start:middle].replace(b'""', b""):
        return start or None
    if not (closing := re.compile(_CLOSING.format(ord(sep)).encode()).search(window, start, middle)):
        return None
    tokens = re.compile(_quoted_cell(sep) + rb"|\n").finditer(window, closing.end())
    return next((token.end() for token in tokens if token[0] == b"\n"), None)


def _swallowed_rows(table: pa.Table, sep: str) -> str | None:
    """A cell whose lines would be whole rows, if it lies in a column where no cell of several lines is prose.

    Two stray quotes, such as ditto marks, make valid CSV of the rows between them.
    """
    n_separators = table.num_columns - 1
    for position, column in enumerate(table.columns if n_separators else ()):
        cells = column.filter(pc.match_substring(column, "\n"))
        spans = (sep * position + cell.as_py() + sep * (n_separators - position) for cell in cells)
        lines = (line for span in spans for line in span.splitlines() if line)
        if len(cells) and all(line.count(sep) == n_separators and (sep != "," or ", " not in line) for line in lines):
            return str(cells[0])
    return None


def _is_well_quoted(text: bytes, sep: str) -> bool:
    end = rf"\x{ord(sep):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{end}][^{end}]*)?)'
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    uncopied = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])
    return bool(pc.match_substring_regex(uncopied, rf"^{cell}(?:[{end}]{cell})*$")[0].as_py())


def _quoted_cell(sep: str) -> bytes:
    """A pattern for a cell that starts with a quote. Spark escapes the quotes inside it, and others double them."""
    other = rf"[^\x{ord(sep):02x}\r\n]"  # what does not end a cell
    spaces = "" if sep == " " else " *+"
    enclosed = r'"(?P<escaped>(?:[^"\\]++|\\[\s\S])*+)"|"(?P<doubled>(?:[^"]++|"")*+)"'
    return rf'(?<!{other}){spaces}(?:(?:{enclosed}){spaces}(?!{other})|(?P<stray>"{other}*))'.encode()


def _requoted(cell: re.Match[bytes]) -> bytes:
    if cell["escaped"] is not None:
        return b'"' + cell["escaped"].replace(b'\\"', b'""') + b'"'
    if cell["doubled"] is not None:
        return b'"' + cell["doubled"] + b'"'
    return b'"' + cell["stray"].replace(b'"', b'""') + b'"'
