"""CSV and TSV files as one Arrow table."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from daskboot.data.dataset import require_columns, require_distinct
from daskboot.data.io.arrow import cast
from daskboot.data.io.files import Files, reading
from daskboot.data.io.hive import partition_keys
from daskboot.data.io.schemas import all_names, common_type
from daskboot.data.io.spelling import interpret, option, tidy
from daskboot.data.request import Request
from daskboot.data.sources.memory import MemorySource, from_arrow
from daskboot.errors import InputError, suggest

_ROW_NAMES = ""  # the header of the first column, when pandas or R wrote it
_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class Dialect:
    sep: str | None = None  # by default a tab for .tsv and .tab, else a comma
    decimal: str = "."
    skip_rows: int = 0
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()  # marks of a gap, beside the usual ones
    text: tuple[str, ...] = ()  # columns to take as text whatever they look like

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Dialect":
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise InputError(f"There is no CSV option {name!r}. {suggest(name, known)}")
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {"missing", "text"}:
            given[name] = (given[name],) if isinstance(given[name], str) else tuple(given[name])
        if given.get("sep") in ("\\t", "tab"):
            given["sep"] = "\t"
        return cls(**given)

    def __post_init__(self) -> None:
        for name, mark in (("sep", "," if self.sep is None else self.sep), ("decimal", self.decimal)):
            if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()):
                raise InputError(f"The CSV option {name} must be one ASCII character, not {mark!r}.")
        if not isinstance(self.skip_rows, int) or not 0 <= self.skip_rows < 2**31:
            raise InputError(f"The CSV option skip_rows must be a count of lines, not {self.skip_rows!r}.")
        try:
            codecs.decode(b"", self.encoding) + ""
        except (LookupError, TypeError) as error:
            raise InputError(f"There is no encoding {self.encoding!r}. Try cp1252 or utf-16.") from error


def from_delimited(files: Files, request: Request, options: dict[str, Any]) -> MemorySource:
    dialect = Dialect.of(options)
    tables = _read_all(files, dialect)
    keys = partition_keys(files.paths)
    names = all_names({path: table.schema for path, table in tables.items()})
    require_columns(dialect.text, names)
    selection = request.select([name for name in dict.fromkeys([*names, *keys]) if name != _ROW_NAMES])
    strict = {*selection.features, *selection.roles.target, selection.roles.weights}
    needed = {*strict, *selection.vetted, *selection.tested}
    columns = {}
    for name in names:
        if name in needed or all(name in table.column_names for table in tables.values()):
            columns[name] = _column(name, tables)
            if pa.types.is_large_string(columns[name].type) and name not in dialect.text:
                columns[name] = interpret(name, columns[name], dialect.decimal, strict=name in strict)
    file_of_row = np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()])
    columns |= {name: values.take(file_of_row) for name, values in keys.items() if name not in columns}
    index = {_ROW_NAMES: None} if _ROW_NAMES in columns else {}
    return from_arrow(pa.table(columns), replace(request, features=selection.features), files.name, index)


def _column(name: str, tables: dict[str, pa.Table]) -> pa.ChunkedArray:
    kind = common_type(name, {path: table.schema for path, table in tables.items()})
    return pa.chunked_array([part for each in tables.values() for part in cast(each[name], kind).chunks], kind)


def _read_all(files: Files, dialect: Dialect) -> dict[str, pa.Table]:
    """If a column is text in one file then it is in all, as it would be if they were one."""
    tables = {path: _read(files, file, dialect) for file, path in enumerate(files.paths)}
    kinds = {(field.name, field.type == pa.string()) for table in tables.values() for field in table.schema}
    mixed = {name for name, is_text in kinds if is_text and (name, False) in kinds}.difference(dialect.text)
    return _read_all(files, replace(dialect, text=(*dialect.text, *mixed))) if mixed else tables


def _read(files: Files, file: int, dialect: Dialect) -> pa.Table:
    path, filesystem = files.path(file), files.filesystem()
    sep = dialect.sep or ("\t" if re.search(r"\.(tsv|tab)(\.\w+)?$", path, re.I) else ",")
    gaps = [*pyarrow.csv.ConvertOptions().null_values, *dialect.missing]
    with reading(path, "Check the file, and the options --sep, --skip-rows and --encoding."):
        try:
            with filesystem.open_input_stream(path) as stream:
                head = codecs.getincrementaldecoder(dialect.encoding)().decode(stream.read(_HEAD_BYTES))
            _require_header(path, head.lstrip("\ufeff"), sep, dialect.skip_rows)
            with filesystem.open_input_stream(path) as stream:
                table = _parse(stream, dialect, sep, gaps)
            if pa.binary() in table.schema.types:  # Arrow's sign of bytes that are no UTF-8
                raise UnicodeError
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {dialect.encoding} text. Name its encoding, such as "
                f"{option('encoding', 'cp1252')}, or utf-16."
            ) from error
    return _without_blanks(
        path, [name.strip() for name in table.column_names], [tidy(column, gaps) for column in table.columns]
    )


def _parse(stream: Any, dialect: Dialect, sep: str, gaps: list[str]) -> pa.Table:
    return pyarrow.csv.read_csv(
        stream,
        pyarrow.csv.ReadOptions(skip_rows=dialect.skip_rows, encoding=dialect.encoding, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" \t\x1a{sep}") else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            decimal_point=dialect.decimal,
            null_values=gaps,
            strings_can_be_null=True,
            # Other layouts are read later: here they would get nanoseconds, in which the year 9999 wraps.
            timestamp_parsers=["%Y-%m-%d %H:%M:%S"],
            column_types=dict.fromkeys(dialect.text, pa.string()),
        ),
    )


def _without_blanks(path: str, names: list[str], columns: list[pa.ChunkedArray]) -> pa.Table:
    """Spreadsheets pad a table with rows and columns that hold nothing at all."""
    kept = [place for place, name in enumerate(names) if name or columns[place].null_count < len(columns[place])]
    if unnamed := [place for place in kept[1:] if not names[place]]:
        raise InputError(
            f"Column {unnamed[0] + 1} of {path} has no name. Name it, or if the header is further down, "
            f"skip the lines above it, as with {option('skip_rows', 1)}."
        )
    require_distinct([names[place] for place in kept])
    table = pa.table([columns[place] for place in kept], names=[names[place] for place in kept])
    if not all(column.null_count for column in table.columns) or not kept:
        return table
    return table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))


def _require_header(path: str, head: str, sep: str, skip_rows: int) -> None:
    """Refuse a file whose first lines show another separator, or a title, and say which option helps."""
    lines = re.split(r"\r\n|\r|\n", head)[skip_rows : skip_rows + 40]
    rows = {mark: _cells(lines, mark) for mark in dict.fromkeys([sep, "\t", ";", ",", "|"])}
    shapes = {mark: Counter(len(row) for row in rows[mark] if row).most_common(1) for mark in rows}
    usual = {mark: shape[0] for mark, shape in shapes.items() if shape and shape[0][0] > 1}
    if not usual:
        return
    best = max(usual, key=lambda mark: usual[mark][1])
    first = next(number for number, row in enumerate(rows[sep]) if row)
    if best != sep and len(rows[sep][first]) == 1:
        raise InputError(f"{path} has its columns separated by {best!r}. Say so with {option('sep', best)}.")
    if sep in usual and 2 * _filled(rows[sep][first]) <= (widest := max(map(_filled, rows[sep]))):
        header = next(number for number, row in enumerate(rows[sep]) if 2 * _filled(row) > widest)
        if widest > 2 or rows[sep][first][0]:
            raise InputError(
                f"The header of {path} seems to be on line {skip_rows + header + 1}. "
                f"Skip the lines above it with {option('skip_rows', skip_rows + header)}."
            )


def _cells(lines: list[str], sep: str) -> list[list[str]]:
    return [next(csv.reader([line[: csv.field_size_limit()]], delimiter=sep), []) for line in lines]


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
