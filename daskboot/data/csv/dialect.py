"""How a CSV file is laid out, going by its first lines."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from daskboot.data.columns import folded
from daskboot.data.csv.options import CsvOptions, option
from daskboot.data.io.files import Files, reading
from daskboot.data.text import composed
from daskboot.errors import InputError

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEAD_LINES = 100  # in which the header and the decimal mark are looked for
_HEAD_STEP_BYTES = 2**16
_MAX_HEAD_BYTES = 2**24
_MOST_TITLE_LINES = 30
_SNIFFED_LINES = 10
_SNIFFED_CHARACTERS = 5_000  # The sniffer's time can grow with the square of its text
# A number with decimals, unless the mark could as well stand before a group of thousands, as in 1,234.
_DECIMALS = r"[-+−]?(?![1-9]\d{{0,2}}{mark}\d{{3}}$)\d+{mark}\d+([eE][-+]?\d+)?"
_DECIMAL_COMMA = re.compile(_DECIMALS.format(mark=","))
_DECIMAL_POINT = re.compile(_DECIMALS.format(mark=r"\."))


@dataclass(frozen=True)
class Dialect:
    sep: str
    decimal: str
    encoding: str
    names: tuple[str, ...]  # in the header, some perhaps empty
    n_title_lines: int  # above the header
    n_head_lines: int  # above the first row
    padded_quotes: bool  # whether a space stands between a separator and a quote

    def notes(self) -> list[str]:
        """How it differs from the plainest CSV."""
        notes = []
        if self.sep != ",":
            notes.append(f"columns separated by {_SEPARATORS.get(self.sep, repr(self.sep))}")
        if self.decimal != ".":
            notes.append("decimal commas" if self.decimal == "," else f"decimals after {self.decimal!r}")
        if self.n_title_lines:
            notes.append(f"header on line {self.n_title_lines + 1}")
        return notes


def sniff(files: Files, options: CsvOptions, target: Sequence[str], file: int) -> Dialect:
    """The dialect of one file, as far as the options leave it open. `target` names columns of the header."""
    path = files.path(file)
    n_skipped = int(options.skip_rows or 0)
    with reading_text(path, options.encoding), files.filesystem().open_input_stream(path) as stream:
        lines = _first_lines(stream, options.encoding, n_skipped + _HEAD_LINES)[n_skipped:]
    wanted = {folded(name) for name in target}
    usual = "\t" if re.search(r"\.(tsv|tab)(\.\w+)?$", path, re.IGNORECASE) else ","
    sep = options.sep or _separator(lines, usual, wanted)
    rows = _rows(lines, sep)
    if not rows:
        raise InputError(f"Cannot read {path}: it is empty.")
    position = 0 if options.skip_rows is not None else _header_position(rows, wanted)
    header = rows[position]
    return Dialect(
        sep=sep,
        decimal=options.decimal or _decimal_mark(rows[position + 1 :]),
        encoding=options.encoding,
        names=tuple(composed(cell) for cell in header.cells),
        n_title_lines=n_skipped + header.first_line,
        n_head_lines=n_skipped + header.next_line,
        padded_quotes=any(f'{sep} "' in line for line in lines) and _rows(lines, sep, skip_spaces=False) != rows,
    )


@contextmanager
def reading_text(path: str, encoding: str) -> Iterator[None]:
    """Name the file, and the option that may help, in whatever goes wrong with it."""
    with reading(path, "Check the file, and the options --sep, --skip-rows and --encoding."):
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, pa.ArrowInvalid) and "invalid UTF8" not in str(error):
                raise
            raise InputError(
                f"{path} is not {encoding} text. Name its encoding, such as {option('encoding', 'cp1252')}, or utf-16."
            ) from error


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    first_line: int
    next_line: int

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    def holds(self, names: set[str]) -> bool:
        return not names.isdisjoint(map(folded, self.cells))


def _first_lines(stream: pa.NativeFile, encoding: str, count: int) -> list[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    head = ""
    n_lines = 0
    while n_lines <= count and len(head) < _MAX_HEAD_BYTES and (raw := stream.read(_HEAD_STEP_BYTES)):
        text = decoder.decode(raw)
        n_lines += max(text.count("\n"), text.count("\r"))
        head += text
    return list(islice(io.StringIO(head.removeprefix("\ufeff"), newline=""), count))


def _rows(lines: list[str], sep: str, skip_spaces: bool = True) -> list[_Row]:
    """Those that hold anything."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=skip_spaces and sep != " ")
    rows = []
    first_line = 0
    with suppress(csv.Error):  # a cell longer than Python's reader takes
        for cells in reader:
            rows.append(_Row([cell.strip() for cell in cells], first_line, reader.line_num))
            first_line = reader.line_num
    return [row for row in rows if row.n_filled]


def _separator(lines: list[str], usual: str, wanted: set[str]) -> str:
    """A title misleads the sniffer, so it starts on each line in turn, until that line is the header."""
    lines = [line for line in lines if line.strip()]
    if any(len(row.cells) > 1 and row.holds(wanted) for row in _rows(lines[:1], usual)):
        return usual
    plausible = []
    for start in range(min(len(lines), _MOST_TITLE_LINES)):
        sample = lines[start : start + _SNIFFED_LINES]
        for sep in (_sniffed(sample) or usual, usual):
            rows = _rows(sample, sep)
            if rows and len(rows[0].cells) > 1 and rows[0].holds(wanted):
                return sep
            if rows and len(rows[0].cells) == len(rows[-1].cells) > 1:
                plausible.append(sep)
    return plausible[0] if plausible else usual


def _sniffed(lines: list[str]) -> str | None:
    """The separator that Python's sniffer finds in the first of some lines."""
    n_lines = max(1, _SNIFFED_CHARACTERS // max(map(len, lines)))
    sample = "\n".join(line.rstrip("\r\n") for line in lines[:n_lines])[:_SNIFFED_CHARACTERS]
    try:
        return csv.Sniffer().sniff(sample, "".join(_SEPARATORS)).delimiter
    except csv.Error:
        return None


def _header_position(rows: list[_Row], wanted: set[str]) -> int:
    """The first row that names most of the columns, and among them the target if any such row does."""
    widest = max(row.n_filled for row in rows)
    full = [position for position, row in enumerate(rows) if 2 * row.n_filled > widest]
    if widest == 2 and len(rows[0].cells) == 2 and not rows[0].cells[0]:  # one column, after an index without a name
        return 0
    return next((position for position in full[:_MOST_TITLE_LINES] if rows[position].holds(wanted)), full[0])


def _decimal_mark(rows: list[_Row]) -> str:
    """A comma if some column can only be read so, and none only with a point."""
    if not any("," in cell for row in rows for cell in row.cells):
        return "."
    marks = set()
    for column in zip(*(row.cells for row in rows if len(row.cells) == len(rows[0].cells)), strict=True):
        for mark, pattern in ((",", _DECIMAL_COMMA), (".", _DECIMAL_POINT)):
            with_mark = [cell for cell in column if mark in cell]
            are_numbers = all(cell.count(mark) == 1 and cell[-1].isdigit() for cell in with_mark)
            if are_numbers and any(map(pattern.fullmatch, with_mark)):
                marks.add(mark)
    return "," if marks == {","} else "."
