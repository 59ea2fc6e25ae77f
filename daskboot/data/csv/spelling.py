"""The ways in which cells spell numbers, booleans, dates, durations or text, and the text that nearly does."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pandas.tseries.api import guess_datetime_format

from daskboot.data.arrow import cast, plain_type
from daskboot.data.csv.options import CsvOptions, option
from daskboot.data.text import composed_array

USUAL_MARKS = tuple(pyarrow.csv.ConvertOptions().null_values)  # of a missing value: NA, N/A, null and the like
DATE = r"^(\w+,? )?(\d{1,4}[-/. ]+(\d{1,2}|[^\d ]{3,9})[-/., ]+\d{2,4}|[^\d ]{3,10} \d{1,2},? \d{4})(,?[ T]\d.*)?$"
CURRENCY = "[$¢£¥₠-₿]"
SPACES = " \u00a0\u202f"
GAPS = SPACES + "'\u2019"  # between groups of digits, as is the mark that is not the decimal one
LONGEST_VALUE = 80  # characters
_SAMPLED = 20  # cells. Guessing a date's layout is slow.
_SHORT_YEARS = [f"%{one}{mark}%{other}{mark}%y" for one, other in ("dm", "md", "db") for mark in "/.-"]
_SPACED_ZONE = r" (Z|UTC|[-+][\d:]+)( Z)?$"  # as BigQuery, Snowflake and Go write it
_DURATION = r"^(-?\d+ days?( \+?\d\d:\d\d:\d\d(\.\d+)?)?|-?\d+:\d\d:\d\d(\.\d+)?)$"

# For text that only looks like numbers or dates.
_EXAMPLES = 100  # of a piece's distinct texts
_PLAIN = r"^[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?$"
# With a sign of any shape, a currency, grouped digits or a percent sign.
_FORMATTED = (
    rf"^['(+−–-]?{CURRENCY}?[{SPACES}]*[(+−-]?(\d{{1,3}}([,.{GAPS}]\d{{2,3}})*|\d+)([.,]\d+)?"
    rf"[{SPACES}]?(%|{CURRENCY})?[)-]?$"
)
_LOOKALIKE = f"{_PLAIN}|{_FORMATTED}|{DATE}"
_WITH_UNIT = r"[-+]?\d+(?:[.,]\d+\s?|\s)(\S{1,8})$"
_OPEN_END = r"(\d+\+|[<>]=? ?\d+)$"  # of a scale such as 0, 1, 2, 3+
_LONGEST_SCALE = 12  # With more values, a column is a quantity and no set of levels.
_FEW = 3  # So few distinct words among numbers mark missing values, and are no levels.
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Spelling:
    kind: pa.DataType
    decimal: str = ""  # the mark, of numbers that may have decimals or groups of thousands
    currency: str = ""  # the sign that stands by each number
    layout: str = ""  # of dates that are not ISO
    marks: tuple[str, ...] = USUAL_MARKS

    @property
    def is_number(self) -> bool:
        return self.kind in (pa.int64(), pa.float64())


WHOLE = Spelling(pa.int64())
TEXT = Spelling(pa.large_string())
TEXT_WITH_NA = Spelling(pa.large_string(), marks=tuple(mark for mark in USUAL_MARKS if mark != "NA"))
LITERAL_TEXT = Spelling(pa.large_string(), marks=("",))
_TIME = Spelling(pa.duration("us"))
# In the order of preference. Microseconds go before nanoseconds, in which the year 9999 would wrap round.
_ISO = [Spelling(pa.date32()), *(Spelling(pa.timestamp(unit, zone)) for zone in (None, "UTC") for unit in ("us", "ns"))]


class Cells:
    """Consecutive cells of one column."""

    def __init__(self, cells: pa.ChunkedArray, options: CsvOptions) -> None:
        self.cells = cells
        self.options = options
        self._read: dict[Spelling, pa.ChunkedArray] = {}

    @cached_property
    def spellings(self) -> tuple[Spelling, ...] | None:
        """The spellings that read every value, best first: none for text, and None without values."""
        if not self.sample:
            return None
        currency = "".join(re.findall(CURRENCY, self.sample[0]))
        marks = self.options.decimal or ".,"
        numbers = [Spelling(kind, mark, currency) for kind in (pa.int64(), pa.float64()) for mark in marks]
        if _all_match(self.sample, r"-?\d+$") and self._fits(WHOLE):
            return (WHOLE, *numbers)
        likely = [spelling for spelling in numbers if _all_match(self.sample, _number(spelling))]
        return tuple(filter(self._fits, likely)) or self._other_spellings()

    def read(self, spelling: Spelling) -> pa.ChunkedArray:
        """The values. Raises `ValueError` if some cell is not spelled so."""
        if spelling not in self._read:
            self._read[spelling] = cast(self._converted(spelling), plain_type(spelling.kind))
        return self._read[spelling]

    @cached_property
    def values(self) -> pa.ChunkedArray:
        return self._without(USUAL_MARKS)

    @cached_property
    def sample(self) -> list[str]:
        """A few values from all over the column. They say what is worth trying, since a cast that fails is slow."""
        marks = {*USUAL_MARKS, *self.options.missing}
        sample = [text for text in spaced(self.cells, _SAMPLED) if text not in marks]
        return sample or spaced(self.values.drop_null(), _SAMPLED)

    def telling_texts(self) -> list[str]:
        """Texts at even steps. If most look like numbers or dates, then also the first texts that do not."""
        distinct = self.values.unique().drop_null()
        texts = spaced(distinct, _EXAMPLES)
        if 2 * sum(bool(re.match(_LOOKALIKE, text)) for text in texts) > len(texts):
            for pattern in (_PLAIN, _LOOKALIKE):
                texts[:0] = distinct.filter(pc.invert(pc.match_substring_regex(distinct, pattern)))[:1].to_pylist()
        return [text[:LONGEST_VALUE] for text in texts]

    def _other_spellings(self) -> tuple[Spelling, ...]:
        if _all_match(self.sample, "(?i)(true|false|0|1)$"):
            return tuple(filter(self._fits, [Spelling(pa.bool_())]))
        if _all_match(self.sample, _DURATION + r"|\d\d:\d\d$"):
            return tuple(filter(self._fits, [_TIME]))
        if not _all_match(self.sample, DATE):
            return ()
        likely = filter(Cells(pa.chunked_array([self.sample]), self.options)._fits, _ISO)
        iso = tuple(dropwhile(lambda spelling: not self._fits(spelling), likely))  # Any finer one fits as well.
        return iso or tuple(filter(self._fits, _layouts(self.sample)))

    def _fits(self, spelling: Spelling) -> bool:
        with suppress(ValueError):
            self.read(spelling)
        return spelling in self._read

    def _without(self, marks: tuple[str, ...]) -> pa.ChunkedArray:
        """The cells without the spaces around them, and null for the marks of a missing value."""
        trimmed = pc.utf8_trim_whitespace(self.cells)
        is_missing = pc.is_in(trimmed, pa.array([*marks, *self.options.missing]))
        return pc.if_else(is_missing, None, trimmed) if pc.any(is_missing).as_py() else trimmed

    def _converted(self, spelling: Spelling) -> pa.ChunkedArray:
        if spelling.kind == TEXT.kind:
            return _plain_text(self.values if spelling == TEXT else self._without(spelling.marks))
        if spelling.is_number:
            return self._without_marked(self._numbers(spelling))
        if spelling == _TIME:
            return _durations(self.values)
        if spelling.layout:
            distinct = self.values.unique()
            dates = pd.to_datetime(distinct.to_pandas(), format=spelling.layout, utc=bool(spelling.kind.tz))
            return pa.array(dates).cast(spelling.kind, safe=False).take(pc.index_in(self.values, distinct))
        if any(re.search(_SPACED_ZONE, text) for text in self.sample):
            zoned = pc.replace_substring(self.values, " UTC", " Z")
            return pc.replace_substring_regex(zoned, _SPACED_ZONE, r"\1").cast(spelling.kind)
        return self.values.cast(spelling.kind)

    def _numbers(self, spelling: Spelling) -> pa.ChunkedArray:
        if not spelling.currency:
            with suppress(pa.ArrowInvalid):  # Most columns have no spaces or missing values to look for.
                return _bare_numbers(self.cells, spelling)
            with suppress(pa.ArrowInvalid):
                return _bare_numbers(self.values, spelling)
        _require_pattern(self.values, _number(spelling))
        signed = pc.replace_substring(self.values, "−", "-")
        return _bare_numbers(pc.replace_substring_regex(signed, f"[^-0-9A-Za-z{spelling.decimal}]", ""), spelling)

    def _without_marked(self, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
        """The mark -999 also stands for -999.0 and -9.99e2."""
        for mark in self.options.missing:
            with suppress(ValueError):
                is_mark = pc.equal(numbers.cast(pa.float64(), safe=False), float(mark.replace(",", ".")))
                numbers = pc.if_else(is_mark, None, numbers)
        return numbers


NO_CELLS = Cells(pa.chunked_array([[]], pa.string()), CsvOptions())


class Doubt(NamedTuple):
    """Why a text column may be meant as numbers or dates, so that levels would give a wrong answer."""

    finding: str
    example: str
    remedy: str


def doubt_about(texts: Sequence[str]) -> Doubt | None:
    """Why the telling texts of a column look like numbers or dates. None for ordinary text."""
    words = [text for text in texts if not re.match(_LOOKALIKE, text)]
    if len(texts) > _LONGEST_SCALE:
        with_unit = [found for text in texts if (found := re.match(_WITH_UNIT, text))]
        if len(with_unit) >= _NEARLY_ALL * len(texts) and len({found[1] for found in with_unit}) == 1:
            return Doubt("has numbers with a unit, such as", with_unit[0][0], "Write them without it")
    elif words and all(re.match(_OPEN_END, word) for word in words):
        return None
    if 2 * len(words) >= len(texts) or (len(words) > _FEW and len(words) > (1 - _NEARLY_ALL) * len(texts)):
        return None
    if words:
        remedy = f"If that marks a missing value, say so with {option('missing', words[0])}"
        return Doubt("has numbers or dates, but also", words[0], remedy)
    odd = next((text for text in texts if not re.match(_PLAIN, text)), texts[0])
    if re.match(DATE, odd) and not re.match(_FORMATTED, odd):
        has_years = all(re.search(r"\b(19|20)\d\d\b", text) for text in texts)  # Unlike 12-34-56, a bank's code.
        return Doubt("has dates in no one layout, such as", odd, "Write them as 2024-12-31") if has_years else None
    remedy = "Write plain numbers, with one decimal mark, no percent sign, and - in front if negative"
    return Doubt("has numbers that are not all spelled in one clear way, such as", odd, remedy)


def spaced(texts: pa.ChunkedArray | pa.Array, most: int) -> list[str]:
    """Some values at even steps, without the missing ones, and cut to a length that no number or date has."""
    rows = range(0, len(texts), len(texts) // most + 1)
    return [text.strip()[:LONGEST_VALUE] for row in rows if (text := texts[row].as_py())]


def _all_match(texts: list[str], pattern: str) -> bool:
    return all(map(re.compile(pattern).match, texts))


def _require_pattern(texts: pa.ChunkedArray, pattern: str) -> None:
    if pc.all(pc.match_substring_regex(texts, pattern)).as_py() is False:
        raise ValueError(f"Some cells do not match {pattern}.")


def _number(spelling: Spelling) -> str:
    """A pattern for the numbers of a spelling. Their thousands may be grouped, also as in India: 12,34,567."""
    gap = f"[{GAPS}{'.' if spelling.decimal == ',' else ','}]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
    if spelling.kind == pa.float64():
        mark = re.escape(spelling.decimal)
        digits = rf"(({digits}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))"
    if currency := re.escape(spelling.currency):
        digits = f"({currency}[{SPACES}]*-?{digits}|{digits}[{SPACES}]*{currency})"
    return f"^[-+−]?{digits}$"


def _bare_numbers(texts: pa.ChunkedArray, spelling: Spelling) -> pa.ChunkedArray:
    if spelling.decimal not in ("", "."):  # A point may then group thousands, and must not pass.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "·"), spelling.decimal, ".")
    return texts.cast(spelling.kind)


def _layouts(dates: list[str]) -> list[Spelling]:
    """The layouts that pandas guesses, or layouts with a year of two digits if it guesses none."""
    with warnings.catch_warnings(action="ignore"):  # that a date does not have the day first
        guesses = {guess_datetime_format(text, day_first) for text in dates for day_first in (False, True)}
    layouts = {layout for layout in guesses if layout and not layout.startswith(("%Y-%d", "%Y/%d", "%Y.%d"))}
    layouts |= {layout.replace("%B", "%b") for layout in layouts} | {layout.replace("%b", "%B") for layout in layouts}
    zones = {layout: "UTC" if "%z" in layout.lower() else None for layout in sorted(layouts or _SHORT_YEARS)}
    return [Spelling(pa.timestamp("us", zone), layout=layout) for layout, zone in zones.items()]


def _durations(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Times of day, or else durations as pandas and Postgres write them."""
    with suppress(pa.ArrowInvalid):
        on_first_day = pc.binary_join_element_wise("1970-01-01", texts, " ")
        return on_first_day.cast(pa.timestamp("us")).cast(pa.int64()).cast(_TIME.kind)
    _require_pattern(texts, _DURATION)
    return pa.chunked_array([pa.array(pd.to_timedelta(texts.to_pandas()))]).cast(_TIME.kind, safe=False)


def _plain_text(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """In one Unicode form, and with ordinary spaces for the no-break ones of text that was pasted from a page."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return texts
    distinct = texts.unique().drop_null()
    plain = pa.array(composed_array(distinct.to_numpy(zero_copy_only=False)))
    return pc.replace_substring_regex(plain, f"[{SPACES}]", " ").take(pc.index_in(texts, distinct))
