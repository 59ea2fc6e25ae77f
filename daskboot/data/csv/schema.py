"""The one reading of each column of some CSV files, from the evidence of all their pieces."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.csv.dialect import ROW_NAMES
from daskboot.data.csv.options import CsvOptions, option
from daskboot.data.csv.spelling import LITERAL_TEXT, TEXT, TEXT_WITH_NA, WHOLE, Cells, Doubt, Spelling, doubt_about

_CODE = r"(?!YES$|NO$)[A-Z]{2,5}$"  # such as EU and APAC, beside which NA is North America or Namibia


class Evidence(NamedTuple):
    """What some cells allow their column to be."""

    spellings: tuple[Spelling, ...] | None  # those that read every value, best first. None without values.
    is_ambiguous: bool  # whether the spellings give different values
    has_na: bool  # whether a cell says NA
    examples: list[str]  # a few values, with the most telling among them


class Reading(NamedTuple):
    spelling: Spelling
    doubt: Doubt | None = None  # why a column is text, if it may be meant as numbers or dates
    note: str = ""  # on a choice that was made


def evidence_of(cells: Cells) -> Evidence:
    spellings = cells.spellings
    is_complete = spellings and not cells.read(spellings[0]).null_count
    has_na = not is_complete and pc.index(cells.cells, "NA").as_py() >= 0
    if not spellings:
        return Evidence(spellings, False, has_na, cells.telling_texts())
    best = cells.read(spellings[0])
    others = [cells.read(each) for each in spellings[1:] if (each.decimal or each.layout) and WHOLE not in spellings]
    is_ambiguous = any(pc.any(pc.not_equal(best.cast(other.type, safe=False), other)).as_py() for other in others)
    examples = cells.sample
    if is_ambiguous or WHOLE in spellings:
        examples = [*examples, *_padded_and_shortest(cells.cells if is_complete else cells.values)]
    return Evidence(spellings, is_ambiguous, has_na, examples)


def settle(pieces: Mapping[str, Sequence[Evidence]], options: CsvOptions, sep: str) -> dict[str, Reading]:
    """A file has one decimal mark and one mark for a missing number, so its columns speak for each other."""
    evidence = {name: _combined(parts) for name, parts in pieces.items()}
    columns = [column for name, column in evidence.items() if name not in options.text]
    marks_with_na = any(column.has_na and column.spellings for column in columns)
    shown = {mark for column in columns if len(marks := _decimal_marks(column)) == 1 for mark in marks}
    decimal = "." if "." in shown else "".join(shown)
    return {
        name: Reading(LITERAL_TEXT) if name in options.text else _reading(column, decimal, sep, marks_with_na)
        for name, column in evidence.items()
        if name != ROW_NAMES or column.spellings is not None
    }


def _combined(parts: Sequence[Evidence]) -> Evidence:
    allowed = [part.spellings for part in parts if part.spellings is not None]
    shared = tuple(each for each in allowed[0] if all(each in others for others in allowed)) if allowed else None
    examples = list(dict.fromkeys(example for part in parts for example in part.examples))
    return Evidence(shared, any(part.is_ambiguous for part in parts), any(part.has_na for part in parts), examples)


def _reading(column: Evidence, decimal: str, sep: str, marks_with_na: bool) -> Reading:
    if column.spellings is None:
        return Reading(Spelling(pa.float64(), "."))
    if column.spellings and column.spellings[0].is_number:
        return _as_numbers(column, decimal, sep)
    if len(column.spellings) > 1 and column.is_ambiguous:
        finding = "has dates that may have the day or the month first, such as"
        return Reading(TEXT, Doubt(finding, column.examples[0], "Write them as 2024-12-31"))
    if column.spellings:
        best = column.spellings[0]
        return Reading(best, note=best.layout and f"dates in the layout {best.layout}")
    if column.has_na and not marks_with_na and all(re.match(_CODE, text) for text in column.examples):
        return Reading(TEXT_WITH_NA, note="NA is a value like the other codes (--missing NA makes it a missing one)")
    return Reading(TEXT, doubt_about(column.examples), "NA is a missing value (--text keeps it)" * column.has_na)


def _as_numbers(column: Evidence, decimal: str, sep: str) -> Reading:
    """`decimal` is empty if no column shows the file's mark."""
    spellings = column.spellings or ()
    shortest = min(map(len, column.examples))
    if WHOLE in spellings:  # Zeros that fill numbers up to one width lose nothing. 01882 and 1882 may be two codes.
        padded = [text for text in column.examples if re.match(r"0\d+$", text) and len(text) > shortest]
        finding = "may hold codes, since only some of its short numbers have leading zeros, such as"
        return Reading(TEXT, Doubt(finding, padded[0], "Remove the zeros")) if padded else Reading(WHOLE)
    example = max(column.examples, key=lambda text: "," in text or "." in text)
    # Between commas, a point marks decimals, unless the smaller numbers have none: 981, and then 1.018.
    is_usual = sep == "," and "," not in example and shortest > len("999")
    if not decimal and (is_usual or not column.is_ambiguous):
        decimal = "."
    if best := next((each for each in spellings if each.decimal == decimal), None):
        return Reading(best, note=best.currency and f"amounts in {best.currency}")
    mark, other = ".," if example.rfind(".") > example.rfind(",") else ",."
    remedy = f"If {mark!r} marks the decimals, say so with {option('decimal', mark)}; if thousands, use {other!r}"
    return Reading(TEXT, Doubt("has numbers whose decimal mark the file leaves open, such as", example, remedy))


def _decimal_marks(column: Evidence) -> set[str]:
    return {spelling.decimal for spelling in column.spellings or () if spelling.decimal}


def _padded_and_shortest(texts: pa.ChunkedArray) -> list[str]:
    """The longest number that starts with a zero, and the shortest of all."""
    lengths = pc.binary_length(texts)
    padded = pc.multiply(lengths, pc.starts_with(texts, "0").cast(lengths.type))
    rows = pc.index(padded, pc.max(padded)), pc.index(lengths, pc.min(lengths))
    return [texts[row.as_py()].as_py() for row in rows]
