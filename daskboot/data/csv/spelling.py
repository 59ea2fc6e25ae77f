"""What a column of cells spells: numbers, dates or text."""

import hashlib
import warnings
from contextlib import suppress
from dataclasses import dataclass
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
    """What some cells of a column allow it to be. The evidence of consecutive rows adds up."""

    n_rows: int
    n_missing: int
    n_na: int  # cells that say NA
    # Each spelling that reads all values, with a digest of the dates that a layout gives. None without values.
    spellings: dict[Spelling, bytes] | None = None
    all_codes: bool = True
    doubt: Doubt | None = None  # why text may be meant as numbers or dates
    few_words: Doubt | None = None  # the same, should the other rows be numbers or dates

    def __add__(self, later: "Evidence") -> "Evidence":
        spellings = later.spellings if self.spellings is None else self.spellings
        if self.spellings is not None and later.spellings is not None:
            shared = [each for each in self.spellings if each in later.spellings]
            spellings = {each: self.spellings[each] + later.spellings[each] for each in shared}
        doubt = self.doubt or (later.doubt and later.doubt.after(self.n_rows))
        later_words = later.few_words and later.few_words.after(self.n_rows)
        if self.spellings or later.spellings:
            doubt = doubt or self.few_words or later_words
        are_few = all(part.few_words or part.spellings is None for part in (self, later))
        return Evidence(
            n_rows=self.n_rows + later.n_rows,
            n_missing=self.n_missing + later.n_missing,
            n_na=self.n_na + later.n_na,
            spellings=spellings,
            all_codes=self.all_codes and later.all_codes,
            doubt=doubt,
            few_words=(self.few_words or later_words) if are_few else None,
        )

    @property
    def is_ambiguous(self) -> bool:
        """Whether it reads as different dates, with the day or the month first."""
        spellings = self.spellings or {}
        return all(spellings.values()) and len(set(spellings.values())) > 1

    @property
    def spelling(self) -> Spelling:
        if self.spellings is None:
            return REAL
        return TEXT if self.is_ambiguous else next(iter(self.spellings), TEXT)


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
        n_rows = len(self.cells)
        numbers = self.number_spelling
        n_missing = (self.read(numbers) if numbers else self._values).null_count
        n_na = pc.sum(pc.equal(self.cells, "NA"), min_count=0).as_py() if n_missing else 0
        if n_missing == n_rows:
            return Evidence(n_rows, n_missing, n_na)
        if numbers is not None:
            spellings = dict.fromkeys([numbers, REAL], b"")
            return Evidence(n_rows, n_missing, n_na, spellings, all_codes=False)
        spellings = {spelling: b"" for spelling in _NO_NUMBERS if self.fits(spelling)} or self._date_spellings()
        if spellings:
            return Evidence(n_rows, n_missing, n_na, spellings, all_codes=False)
        distinct = self._distinct
        all_codes = share(distinct, _CODE) == 1 and not set(distinct[:FEW].to_pylist()) <= {"YES", "NO"}
        doubt = doubt_about(self._values, distinct, self.decimal)
        few_words = stray(self._values, distinct[0], "numbers or dates") if len(distinct) <= FEW else None
        return Evidence(n_rows, n_missing, n_na, {}, all_codes, doubt, few_words)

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
            return _composed(self._values if spelling == TEXT else self._without(spelling.marks))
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

    def _date_spellings(self) -> dict[Spelling, bytes]:
        first = self._distinct[:_TRIED_FIRST]
        if share(first, DATE) < 1:
            return {}
        spellings = [Spelling(pa.timestamp("us", "UTC" if "%z" in each else None), each) for each in _layouts(first)]
        return {spelling: _digest(self.read(spelling)) for spelling in spellings if self.fits(spelling)}


def _layouts(texts: pa.Array) -> list[str]:
    """The layouts that pandas guesses for some dates, or those with a year of two digits if it guesses none."""
    with warnings.catch_warnings(action="ignore"):  # that a date does not have the day first
        guesses = {guess_datetime_format(text, first) for text in texts[:20].to_pylist() for first in (False, True)}
    layouts = {layout for layout in guesses if layout and not layout.startswith(("%Y-%d", "%Y/%d", "%Y.%d"))}
    layouts |= {layout.replace("%B", "%b") for layout in layouts} | {layout.replace("%b", "%B") for layout in layouts}
    orders = (("%d", "%m"), ("%m", "%d"), ("%d", "%b"))
    return sorted(layouts or {f"{first}{mark}{second}{mark}%y" for first, second in orders for mark in "/.-"})


def _digest(dates: pa.ChunkedArray) -> bytes:
    return hashlib.blake2b(dates.drop_null().to_numpy().tobytes(), digest_size=8).digest()


def _composed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return texts
    distinct = texts.drop_null().unique()
    return pa.array(composed_array(distinct.to_numpy(zero_copy_only=False))).take(pc.index_in(texts, distinct))
