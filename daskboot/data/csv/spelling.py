"""What a column of cells spells: numbers, dates or text."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pandas.tseries.api import guess_datetime_format

from daskboot.data.csv.doubts import DATE, FEW, Doubt, doubt_about, share, stray
from daskboot.data.io.arrow import cast, plain_type
from daskboot.data.text import composed_array

USUAL_MARKS = tuple(pyarrow.csv.ConvertOptions().null_values)  # of a missing value: NA, N/A, null and the like
_TRIED_FIRST = 100  # values, since a cast that fails takes longer than one that does not
_GUESSED_DATES = 20  # from which layouts are guessed, since guessing is slow
_SHORT_YEARS = [f"%{one}{mark}%{other}{mark}%y" for one, other in ("dm", "md", "db") for mark in "/.-"]
_CODE = r"^[A-Z]{2,5}$"  # such as EU and APAC, beside which NA is North America or Namibia


@dataclass(frozen=True)
class Spelling:
    kind: pa.DataType
    layout: str | None = None  # of dates that are not ISO
    marks: tuple[str, ...] = USUAL_MARKS

    @property
    def is_text(self) -> bool:
        return bool(self.kind == pa.large_string())


WHOLE = Spelling(pa.int64())
REAL = Spelling(pa.float64())
TEXT = Spelling(pa.large_string())
TEXT_WITH_NA = Spelling(pa.large_string(), marks=tuple(mark for mark in USUAL_MARKS if mark != "NA"))
LITERAL_TEXT = Spelling(pa.large_string(), marks=("",))
_TIME_OF_DAY = Spelling(pa.duration("us"))
# In the order of preference. Microseconds go before nanoseconds, in which the year 9999 would wrap round.
_NO_NUMBERS = (
    *(Spelling(pa.bool_()), Spelling(pa.date32()), _TIME_OF_DAY),
    *(Spelling(pa.timestamp(unit, zone)) for zone in (None, "UTC") for unit in ("us", "ns")),
)


@dataclass(frozen=True)
class Evidence:
    """What some consecutive cells of a column allow it to be."""

    has_missing: bool
    has_na: bool  # whether a cell says NA
    spellings: tuple[Spelling, ...] | None = None  # those that read every value, best first. None without values.
    is_ambiguous: bool = False  # whether they give different dates, with the day or the month first
    all_codes: bool = False
    doubt: Doubt | None = None  # why text may be meant as numbers or dates
    stray: Doubt | None = None  # its few words, which are in doubt if other cells are numbers or dates

    @property
    def spelling(self) -> Spelling:
        if self.spellings is None:
            return REAL
        return self.spellings[0] if self.spellings and not self.is_ambiguous else TEXT


def combined(parts: Sequence[Evidence], starts: Sequence[int]) -> Evidence:
    """The evidence of a whole column, from that of its pieces and the rows at which they start."""
    whole = Evidence(any(part.has_missing for part in parts), any(part.has_na for part in parts))
    filled = {start: part for start, part in zip(starts, parts, strict=False) if part.spellings is not None}
    if not filled:
        return whole
    allowed = [part.spellings or () for part in filled.values()]
    spellings = tuple(each for each in allowed[0] if all(each in others for others in allowed))
    doubts = [part.doubt.after(start) for start, part in filled.items() if part.doubt]
    if any(allowed) and all(part.spellings or part.stray for part in filled.values()):
        doubts += [part.stray.after(start) for start, part in filled.items() if part.stray]
    return replace(
        whole,
        spellings=spellings,
        is_ambiguous=len(spellings) > 1 and any(part.is_ambiguous for part in filled.values()),
        all_codes=all(part.all_codes for part in filled.values()),
        doubt=next(iter(doubts), None),
    )


class Cells:
    """Consecutive cells of one column."""

    def __init__(self, cells: pa.ChunkedArray, decimal: str, missing: tuple[str, ...]) -> None:
        self.cells = cells
        self.decimal = decimal
        self.missing = missing
        self._read: dict[Spelling, pa.ChunkedArray] = {}

    def read(self, spelling: Spelling) -> pa.ChunkedArray:
        """The values. Raises `ValueError` if some cell is not spelled so."""
        if spelling not in self._read:
            self._read[spelling] = cast(self._converted(spelling), plain_type(spelling.kind))
        return self._read[spelling]

    def fits(self, spelling: Spelling) -> bool:
        try:
            if len(self.cells) > _TRIED_FIRST:
                self._first.read(spelling)
            self.read(spelling)
        except ValueError:
            return False
        return True

    def evidence(self) -> Evidence:
        numbers = self.number_spelling
        n_missing = (self.read(numbers) if numbers else self._values).null_count
        found = Evidence(n_missing > 0, n_missing > 0 and pc.index(self.cells, "NA").as_py() >= 0)
        if n_missing == len(self.cells):
            return found
        if numbers:
            return replace(found, spellings=(WHOLE, REAL) if numbers == WHOLE else (REAL,))
        if spellings := tuple(filter(self.fits, _NO_NUMBERS)):
            return replace(found, spellings=spellings)
        distinct = self._distinct
        if spellings := tuple(filter(self.fits, _date_spellings(distinct[:_TRIED_FIRST]))):
            first, *others = map(self.read, spellings)
            return replace(found, spellings=spellings, is_ambiguous=not all(map(first.equals, others)))
        return replace(
            found,
            spellings=(),
            all_codes=share(distinct, _CODE) == 1 and not set(distinct[:FEW].to_pylist()) <= {"YES", "NO"},
            doubt=doubt_about(self._values, distinct, self.decimal),
            stray=stray(self._values, distinct[0], "numbers or dates") if len(distinct) <= FEW else None,
        )

    @cached_property
    def number_spelling(self) -> Spelling | None:
        return next((spelling for spelling in (WHOLE, REAL) if self.fits(spelling)), None)

    @cached_property
    def _first(self) -> "Cells":
        return Cells(self.cells[:_TRIED_FIRST], self.decimal, self.missing)

    @cached_property
    def _values(self) -> pa.ChunkedArray:
        return self._without(USUAL_MARKS)

    @cached_property
    def _distinct(self) -> pa.Array:
        return self._values.drop_null().unique()

    def _without(self, marks: tuple[str, ...]) -> pa.ChunkedArray:
        """The cells without the spaces around them, and null for the marks of a missing value."""
        trimmed = pc.utf8_trim_whitespace(self.cells)
        is_missing = pc.is_in(trimmed, pa.array([*marks, *self.missing]))
        return pc.if_else(is_missing, None, trimmed) if pc.any(is_missing).as_py() else trimmed

    def _converted(self, spelling: Spelling) -> pa.ChunkedArray:
        if spelling.is_text:
            return _plain_text(self._values if spelling == TEXT else self._without(spelling.marks))
        if spelling in (WHOLE, REAL):
            return self._numbers(spelling.kind)
        if spelling == _TIME_OF_DAY:
            on_first_day = pc.binary_join_element_wise("1970-01-01", self._values, " ")
            return on_first_day.cast(pa.timestamp("us")).cast(pa.int64()).cast(spelling.kind)
        if spelling.layout is None:
            return self._values.cast(spelling.kind)
        dates = pd.to_datetime(self._distinct.to_pandas(), format=spelling.layout, utc="%z" in spelling.layout)
        return pa.array(dates).cast(spelling.kind, safe=False).take(pc.index_in(self._values, self._distinct))

    def _numbers(self, kind: pa.DataType) -> pa.ChunkedArray:
        try:
            numbers = self._pointed(self.cells).cast(kind)  # Most columns have no spaces or marks to look for.
        except pa.ArrowInvalid:
            numbers = self._pointed(self._values).cast(kind)
        for mark in self.missing:  # The mark -999 also stands for -999.0 and -9.99e2.
            with suppress(ValueError):
                is_mark = pc.equal(numbers.cast(pa.float64(), safe=False), float(mark.replace(self.decimal, ".")))
                numbers = pc.if_else(is_mark, None, numbers)
        return numbers

    def _pointed(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """With a point for the decimal mark. One that was there before may group thousands, and must not pass."""
        if self.decimal == ".":
            return texts
        return pc.replace_substring(pc.replace_substring(texts, ".", "·"), self.decimal, ".")


def _date_spellings(texts: pa.Array) -> list[Spelling]:
    """The layouts that pandas guesses for some dates, or those with a year of two digits if it guesses none."""
    if share(texts, DATE) < 1:
        return []
    examples = texts[:_GUESSED_DATES].to_pylist()
    with warnings.catch_warnings(action="ignore"):  # that a date does not have the day first
        guesses = {guess_datetime_format(text, day_first) for text in examples for day_first in (False, True)}
    layouts = {layout for layout in guesses if layout and not layout.startswith(("%Y-%d", "%Y/%d", "%Y.%d"))}
    layouts |= {layout.replace("%B", "%b") for layout in layouts} | {layout.replace("%b", "%B") for layout in layouts}
    return [
        Spelling(pa.timestamp("us", "UTC" if "%z" in each else None), each) for each in sorted(layouts or _SHORT_YEARS)
    ]


def _plain_text(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """In one Unicode form, and with ordinary spaces for the no-break ones of text that was pasted from a page."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return texts
    distinct = texts.drop_null().unique()
    plain = pa.array(composed_array(distinct.to_numpy(zero_copy_only=False)))
    return pc.replace_substring_regex(plain, "[\u00a0\u202f]", " ").take(pc.index_in(texts, distinct))
