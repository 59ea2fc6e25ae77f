"""Text columns of a CSV file that are numbers or dates, spelled in a way that the reader does not know."""

import warnings
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from daskboot.data.io.arrow import SPELLED_TYPES
from daskboot.errors import InputError

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?\d+(,\d+)?([eE][-+]?\d+)?$"
# With a sign of any shape, a currency, grouped digits or a percent sign.
_DRESSED = (
    r"^['(+−–-]?\p{Sc}?\pZ?[+−-]?"
    r"(\d{1,3}([,.'\x{2019}\pZ]\d{2,3})*|\d+)([.,]\d+)?"
    r"\pZ?[%\p{Sc}]?[)-]?$"
)
_DATE = r"^(\d{1,4}[-/. ]+(\d{1,2}|\pL{3,9})[-/., ]+\d{2,4}|\pL{3,9}\.? \d{1,2},? \d{4})([ T]\d.*)?$"
_BAND = r"^(\d+\+|[<>]=? ?\d+)$"  # the open end of a scale such as 0, 1, 2, 3+
_MAX_BANDS = 12
_FEW = 3  # so few distinct words among numbers are marks of a gap, not categories


def option(name: str, value: Any) -> str:
    return f"--{name.replace('_', '-')} {value!r} (in Python, csv={{{name!r}: {value!r}}})"


def tidy(column: pa.ChunkedArray, gaps: list[str]) -> pa.ChunkedArray:
    """Text without the spaces around it, which may have hidden the mark of a gap."""
    if not pa.types.is_string(column.type):
        return column
    trimmed = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(trimmed, pa.array(gaps)), None, trimmed)


def interpret(name: str, column: pa.ChunkedArray, decimal: str, strict: bool) -> pa.ChunkedArray:
    """The column as numbers or dates where that is certain. Where it is in doubt, `strict` refuses it."""
    values = column.drop_null().unique()
    pointed = pc.replace_substring(pc.replace_substring(values, ".", "·"), decimal, ".") if decimal != "." else values
    for kind in SPELLED_TYPES:
        with suppress(pa.ArrowInvalid):
            return pointed.cast(kind).take(pc.index_in(column, values))
    readings = _as_dates(values)
    if len(readings) == 1:
        return readings[0].take(pc.index_in(column, values))
    doubt = "has dates that may have the day or the month first. Write them as 2024-12-31" if readings else ""
    if strict and (doubt := doubt or _doubt(column, values, pointed, decimal)):
        raise InputError(f"Column {name!r} {doubt}. To take it as text, use {option('text', name)}.")
    return column


def _doubt(column: pa.ChunkedArray, values: pa.Array, pointed: pa.Array, decimal: str) -> str:
    """Why text looks like numbers, and how to have it read as such. Empty for ordinary text."""
    odd = values.filter(pc.invert(pc.match_substring_regex(pointed, _PLAIN)))
    if not len(odd):
        return ""
    found = f"values such as {odd[0].as_py()!r} (data row {pc.index(column, odd[0]).as_py() + 1})"
    for mark, pattern in ((",", _WITH_COMMA), (".", _PLAIN)):
        if mark != decimal and _share(values, pattern) == 1:
            return (
                f"has {found}. If {mark!r} marks the decimals, say so with {option('decimal', mark)}; "
                "if it marks thousands, remove it"
            )
    words = odd.filter(pc.invert(pc.match_substring_regex(odd, _DRESSED)))
    n_numbers = len(values) - len(words)
    if n_numbers <= len(words) or (len(words) > _FEW and n_numbers < 0.95 * len(values)):
        return ""
    if len(values) <= _MAX_BANDS and _share(odd, _BAND) == 1:
        return ""
    if len(words) < len(odd):
        return f"has numbers, but with {found}. Write them without currency, percent or grouping signs"
    return f"has numbers, but also {found}. If that marks a gap, say so with {option('missing', odd[0].as_py())}"


def _as_dates(values: pa.Array) -> list[pa.Array]:
    """The different ways in which all the values read as dates."""
    if _share(values[:100], _DATE) < 1:
        return []
    texts = values.to_pandas()
    readings: list[pa.Array] = []
    for layout in _layouts(texts[:20]):
        with suppress(ValueError):
            dates = pa.array(pd.to_datetime(texts, format=layout, utc="%z" in layout))
            readings += [] if any(map(dates.equals, readings)) else [dates]
    return readings


def _layouts(texts: pd.Series) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # that a date does not have the day first
        guesses = {guess_datetime_format(text, dayfirst) for text in texts for dayfirst in (False, True)}
    layouts = {layout for layout in guesses if layout and not layout.startswith(("%Y-%d", "%Y/%d", "%Y.%d"))}
    short = {f"{a}{mark}{b}{mark}%y" for a, b in (("%d", "%m"), ("%m", "%d"), ("%d", "%b")) for mark in "/.-"}
    return sorted(layouts or short)


def _share(values: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(values, pattern)).as_py() or 0.0
