"""The separator and the header of a CSV file: those under which its first lines make a table that has the target."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from daskboot.data.csv.options import CsvOptions, option
from daskboot.data.io.files import Files, compression
from daskboot.data.text import composed, folded, require_distinct
from daskboot.errors import InputError

ROW_NAMES = ""  # the name of the first column, when pandas or R wrote their index there
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEAD_LINES = 100  # in which the header is looked for
_REQUEST_BYTES = 2**16  # asked of a remote store at a time

CellsByLines = dict[range, list[str]]  # the cells of each row, under the numbers of the lines that it covers


@dataclass(frozen=True)
class Dialect:
    sep: str
    encoding: str
    header_lines: range
    width: int  # of a row, in cells
    columns: dict[int, str]  # the name of each position that has one

    def notes(self) -> Iterator[str]:
        """How the dialect differs from the plainest CSV."""
        if self.sep != ",":
            yield f"columns separated by {_SEPARATORS.get(self.sep, repr(self.sep))}"
        if self.header_lines.start:
            yield f"header on line {self.header_lines.start + 1}"


def sniff(files: Files, options: CsvOptions, target: Sequence[str], file: int) -> Dialect:
    """The dialect of one file, as far as the options leave it open. `target` names columns of the header."""
    n_skipped = int(options.skip_rows or 0)
    with opened_text(files, file, options.encoding) as stream:
        text = io.TextIOWrapper(pa.BufferedInputStream(stream, _REQUEST_BYTES), options.encoding, newline="")
        lines = [line.removeprefix("\ufeff") for line in islice(text, n_skipped, n_skipped + _HEAD_LINES)]
    wanted = {folded(name) for name in target}
    suffixes = files.paths[file].lower().split(".")[-2:]
    usual = "\t" if "tsv" in suffixes or "tab" in suffixes else ","
    separators = options.sep or [sep for sep in _SEPARATORS if sep == usual or sep in "".join(lines)]
    if not options.sep and lines and '" "' in lines[0]:  # the default of R's write.table
        separators = [*separators, " "]
    readings = {sep: rows for sep in separators if (rows := _rows(lines, sep, n_skipped))}
    if not readings:
        raise InputError(f"Cannot read {files.path(file)}: it is empty.")
    if options.skip_rows is None:
        readings = {sep: _without_title(rows, wanted) for sep, rows in readings.items()}
    sep = max(readings, key=lambda sep: (*_plausibility(readings[sep], wanted), sep == usual))
    header_lines = next(iter(readings[sep]))
    header, *body = readings[sep].values()
    if body and all(len(row) == len(header) + 1 for row in body):
        if not any(row[-1] for row in body):  # Each row ends in a separator.
            header = [*header, ""]
        elif sep != "," or lines[header_lines.stop - n_skipped].startswith('"'):  # A bare comma may mark decimals.
            header = [ROW_NAMES, *header]  # as R's write.table leaves it
    return Dialect(sep, options.encoding, header_lines, len(header), _columns(header))


@contextmanager
def opened_text(files: Files, file: int, encoding: str) -> Iterator[pa.NativeFile]:
    """The file's bytes, decompressed. Whatever goes wrong with them names the file, and the option that may help."""
    path = files.path(file)
    with files.opened(file, "Check the file, and the options --sep, --skip-rows and --encoding.") as stream:
        try:
            yield pa.input_stream(stream, compression(path))
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, pa.ArrowInvalid) and "invalid UTF8" not in str(error):
                raise
            raise InputError(
                f"{path} is not {encoding} text. Name its encoding, such as {option('encoding', 'cp1252')}, or utf-16."
            ) from error


def _rows(lines: list[str], sep: str, n_skipped: int) -> CellsByLines:
    """The rows that hold anything."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    rows = {}
    start = n_skipped
    with suppress(csv.Error):  # a cell longer than Python's reader takes
        for cells in reader:
            stop = n_skipped + reader.line_num
            rows[range(start, stop)] = [cell.strip() for cell in cells]
            start = stop
    return {covered: cells for covered, cells in rows.items() if any(cells)}


def _without_title(rows: CellsByLines, wanted: set[str]) -> CellsByLines:
    """From the first row that names most of the columns, and among them the target if any such row does."""
    cells = list(rows.values())
    n_filled = [len(row) - row.count("") for row in cells]
    if max(n_filled) == len(cells[0]) == 2 and not cells[0][0]:  # one column, after an index without a name
        return rows
    full = [position for position, count in enumerate(n_filled) if 2 * count > max(n_filled)]
    header = next((position for position in full if not wanted.isdisjoint(map(folded, cells[position]))), full[0])
    return dict(islice(rows.items(), header, None))


def _plausibility(rows: CellsByLines, wanted: set[str]) -> tuple[bool, float, int, int]:
    """Best is a header that has the target, with rows as wide below it, high in the file, and wide."""
    header_lines, header = next(iter(rows.items()))
    as_wide = sum(len(cells) == len(header) for cells in rows.values()) / len(rows)
    if len(header) == 1:  # Any character that is not in the file gives one column.
        as_wide /= 2
    return not wanted.isdisjoint(map(folded, header)), as_wide, -header_lines.start, len(header)


def _columns(header: list[str]) -> dict[int, str]:
    """Of the positions before the first name, the last may hold an index."""
    named = {position: composed(name) for position, name in enumerate(header) if name}
    require_distinct(list(named.values()))
    first = min(named)
    return {first - 1: ROW_NAMES, **named} if first > 0 else named
