"""How a CSV file is laid out, going by its first lines."""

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
_MOST_TITLE_LINES = 30
_REQUEST_BYTES = 2**16  # asked of a remote store at a time

Rows = dict[range, list[str]]  # the cells of each row, under the numbers of the lines that it covers


@dataclass(frozen=True)
class Dialect:
    sep: str
    decimal: str
    encoding: str
    names: tuple[str, ...]  # in the header, some perhaps empty
    header_lines: range
    padded_quotes: bool  # whether a space stands between a separator and a quote

    def notes(self) -> list[str]:
        """How it differs from the plainest CSV."""
        notes = []
        if self.sep != ",":
            notes.append(f"columns separated by {_SEPARATORS.get(self.sep, repr(self.sep))}")
        if self.decimal != ".":
            notes.append("decimal commas" if self.decimal == "," else f"decimals after {self.decimal!r}")
        if self.header_lines.start:
            notes.append(f"header on line {self.header_lines.start + 1}")
        return notes


def sniff(files: Files, options: CsvOptions, target: Sequence[str], file: int) -> Dialect:
    """The dialect of one file, as far as the options leave it open. `target` names columns of the header."""
    path = files.path(file)
    n_skipped = int(options.skip_rows or 0)
    with reading_text(path, options.encoding):
        stream = files.filesystem().open_input_stream(path, buffer_size=_REQUEST_BYTES)
        with io.TextIOWrapper(stream, options.encoding, newline="") as text:
            lines = [line.removeprefix("\ufeff") for line in islice(text, n_skipped, n_skipped + _HEAD_LINES)]
    wanted = {folded(name) for name in target}
    separators = [options.sep] if options.sep else _SEPARATORS
    readings = {sep: rows for sep in separators if (rows := _rows(lines, sep, n_skipped))}
    if not readings:
        raise InputError(f"Cannot read {path}: it is empty.")
    if options.skip_rows is None:
        readings = {sep: _without_title(rows, wanted) for sep, rows in readings.items()}
    usual = "\t" if re.search(r"\.(tsv|tab)(\.\w+)?$", path, re.IGNORECASE) else ","
    sep = max(readings, key=lambda sep: (*_plausibility(readings[sep], wanted), sep == usual))
    header_lines = next(iter(readings[sep]))
    header, *body = readings[sep].values()
    return Dialect(
        sep=sep,
        decimal=options.decimal or _decimal_mark(body),
        encoding=options.encoding,
        names=tuple(map(composed, header)),
        header_lines=header_lines,
        padded_quotes=sep != " " and any(f'{sep} "' in line for line in lines),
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


def _rows(lines: list[str], sep: str, n_skipped: int) -> Rows:
    """Those that hold anything."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    rows = {}
    start = n_skipped
    with suppress(csv.Error):  # a cell longer than Python's reader takes
        for cells in reader:
            stop = n_skipped + reader.line_num
            rows[range(start, stop)] = [cell.strip() for cell in cells]
            start = stop
    return {covered: cells for covered, cells in rows.items() if any(cells)}


def _without_title(rows: Rows, wanted: set[str]) -> Rows:
    """From the first row that names most of the columns, and among them the target if any such row does."""
    cells = list(rows.values())
    n_filled = [len(row) - row.count("") for row in cells]
    if max(n_filled) == len(cells[0]) == 2 and not cells[0][0]:  # one column, after an index without a name
        return rows
    full = [position for position, count in enumerate(n_filled) if 2 * count > max(n_filled)]
    header = next((position for position in full[:_MOST_TITLE_LINES] if _holds(cells[position], wanted)), full[0])
    return dict(islice(rows.items(), header, None))


def _plausibility(rows: Rows, wanted: set[str]) -> tuple[bool, float, int, int]:
    """Best is a header that has the target, with rows as wide below it, high in the file, and wide."""
    header_lines, header = next(iter(rows.items()))
    as_wide = sum(len(cells) == len(header) for cells in rows.values()) / len(rows)
    if len(header) == 1:  # Any character that is not in the file gives that.
        as_wide /= 2
    return _holds(header, wanted), as_wide, -header_lines.start, len(header)


def _holds(cells: list[str], names: set[str]) -> bool:
    return not names.isdisjoint(map(folded, cells))


def _decimal_mark(rows: list[list[str]]) -> str:
    """A comma if some column can only be read so, and none only with a point."""
    columns = list(zip(*(row for row in rows if len(row) == len(rows[0])), strict=True))
    has_commas = any(_has_decimals(column, ",") for column in columns)
    return "," if has_commas and not any(_has_decimals(column, ".") for column in columns) else "."


def _has_decimals(column: Sequence[str], mark: str) -> bool:
    """A mark that could as well stand before a group of thousands, as in 1,234, does not count."""
    marked = [cell for cell in column if mark in cell]
    are_numbers = all(cell.count(mark) == 1 and cell[-1].isdigit() for cell in marked)
    decimals = rf"[-+−]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)\d+[{mark}]\d+([eE][-+]?\d+)?"
    return are_numbers and any(re.fullmatch(decimals, cell) for cell in marked)
