"""Text that may be meant as numbers or dates, and would give a wrong answer if it were taken for levels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.csv.options import option
from daskboot.data.csv.spelling import CURRENCY, DATE, GAPS, LONGEST_VALUE, SPACES, spaced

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


class Doubt(NamedTuple):
    finding: str
    example: str
    remedy: str


def telling_texts(distinct: pa.Array) -> list[str]:
    """Texts at even steps. If most look like numbers or dates, then also the first ones that spoil that."""
    texts = spaced(distinct, _EXAMPLES)
    if 2 * sum(bool(re.match(_LOOKALIKE, text)) for text in texts) > len(texts):
        for pattern in (_PLAIN, _LOOKALIKE):
            texts[:0] = distinct.filter(pc.invert(pc.match_substring_regex(distinct, pattern)))[:1].to_pylist()
    return [text[:LONGEST_VALUE] for text in texts]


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
