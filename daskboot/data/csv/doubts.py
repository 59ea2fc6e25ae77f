"""Text that may be meant as numbers or dates, and would give a wrong answer if it were taken for levels."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.csv.options import option

FEW = 3  # So few distinct words among numbers mark missing values, and are no levels.
DATE = r"^(\d{1,4}[-/. ]+(\d{1,2}|\pL{3,9})[-/., ]+\d{2,4}|\pL{3,9}\.? \d{1,2},? \d{4})([ T]\d.*)?$"

_NUMBER = {".": r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$", ",": r"^[-+]?\d+(,\d+)?([eE][-+]?\d+)?$"}
# With a sign of any shape, a currency, grouped digits or a percent sign.
_FORMATTED = (
    r"^['(+−–-]?\p{Sc}?\pZ?[+−-]?"
    r"(\d{1,3}([,.'\x{2019}\pZ]\d{2,3})*|\d+)([.,]\d+)?"
    r"\pZ?[%\p{Sc}]?[)-]?$"
)
_BEFORE_UNIT = r"^[-+]?\d+([.,]\d+\pZ?|\pZ)"
_OPEN_END = r"^(\d+\+|[<>]=? ?\d+)$"  # of a scale such as 0, 1, 2, 3+
_LONGEST_SCALE = 12  # With more values than this, a column is a quantity and no set of levels.
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Doubt:
    finding: str
    row: int  # of an example
    remedy: str

    def after(self, n_rows: int) -> "Doubt":
        return replace(self, row=self.row + n_rows)

    def __str__(self) -> str:
        return f"{self.finding} (data row {self.row + 1:,}). {self.remedy}"


def doubt_about(column: pa.ChunkedArray, distinct: pa.Array, decimal: str) -> Doubt | None:
    """Why a column of text looks like numbers or dates. None for ordinary text."""

    def doubt(finding: str, example: pa.Scalar, remedy: str) -> Doubt:
        return Doubt(f"{finding} {example.as_py()!r}", pc.index(column, example).as_py(), remedy)

    no_numbers = _unlike(distinct, _NUMBER.get(decimal, _NUMBER["."]))
    if not len(no_numbers):
        return None
    example = no_numbers[0]
    for mark, pattern in _NUMBER.items():
        if mark != decimal and share(distinct, pattern) == 1:
            remedy = f"If {mark!r} marks the decimals, say so with {option('decimal', mark)}; "
            return doubt("has values such as", example, remedy + "if it marks thousands, remove it")
    if len(distinct) <= _LONGEST_SCALE and share(no_numbers, _OPEN_END) == 1:
        return None
    if len(distinct) > _LONGEST_SCALE and _have_one_unit(no_numbers, len(distinct)):
        return doubt("has numbers with a unit, such as", example, "Write them without it")
    words = _unlike(no_numbers, _FORMATTED)
    if _are_strays(words, distinct):
        if len(words) == len(no_numbers):
            return stray(column, example, "numbers")
        remedy = (
            "Write them as plain numbers, without currency, percent or grouping signs, and with - in front if negative"
        )
        return doubt("has numbers, but with values such as", example, remedy)
    no_dates = _unlike(distinct, DATE)
    return stray(column, no_dates[0], "dates") if len(no_dates) and _are_strays(no_dates, distinct) else None


def stray(column: pa.ChunkedArray, word: pa.Scalar, others: str) -> Doubt:
    remedy = f"If that marks a missing value, say so with {option('missing', word.as_py())}"
    return Doubt(f"has {others}, but also {word.as_py()!r}", pc.index(column, word).as_py(), remedy)


def share(values: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(values, pattern)).as_py() or 0.0


def _unlike(values: pa.Array, pattern: str) -> pa.Array:
    return values.filter(pc.invert(pc.match_substring_regex(values, pattern)))


def _are_strays(words: pa.Array, distinct: pa.Array) -> bool:
    n_others = len(distinct) - len(words)
    return n_others > len(words) and (len(words) <= FEW or n_others >= _NEARLY_ALL * len(distinct))


def _have_one_unit(values: pa.Array, n_distinct: int) -> bool:
    if len(values) < _NEARLY_ALL * n_distinct or share(values, _BEFORE_UNIT + r"\S{1,8}$") < 1:
        return False
    return len(pc.replace_substring_regex(values, _BEFORE_UNIT, "").unique()) == 1
