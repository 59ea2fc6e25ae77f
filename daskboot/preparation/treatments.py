"""What is done to each column of a raw table, and the words for it.

Which levels a column has is settled once, from the features alone. Means and scales are learnt on each resample.
"""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import pandas as pd

from daskboot.data.profile import ColumnProfile, Kind
from daskboot.data.text import composed, folded
from daskboot.data.types import ColumnName, Dtype
from daskboot.errors import InputError
from daskboot.preparation.needs import Needs
from daskboot.preparation.transforms import level_name

MAX_DUMMIES = 50  # levels of one column, each of which costs a dense column
MAX_CODES = 1_000  # levels of one column for trees, which need no column for each
_MOST_TWINS_SHOWN = 3
_FEWEST_IDENTIFIERS = 11  # Fewer values may all differ by chance.
_SHARE_OF_SINGLES = 0.9  # of the rows, whose value occurs nowhere else in an identifier
WORDS_OF_FREE_TEXT = 4  # on average. Names and addresses have fewer.
_FLOAT32_WHOLE = 2**24  # Trees work in float32, which cannot tell larger whole numbers apart.
# A column of this name that counts the rows is a time or a coordinate, and may be what the target depends on.
_AXIS_NAME = re.compile(
    r"[tx]\d*|.*(time|trend|step|period|second|minute|hour|day|week|month|quarter|year|age).*", re.I
)


@dataclass(frozen=True)
class Treatment:
    action: Literal["numbers", "levels", "keep", "leave out"]
    note: str = ""  # empty where nothing is done that a user need know of
    kind: Kind = "numbers"
    origin: float | None = None  # to subtract; dates and durations then count in seconds
    fills: bool = False
    width: int = 0  # of vectors
    levels: tuple[Hashable, ...] = ()
    renames_levels: bool = False  # whether the values must become text in one Unicode form to match the levels
    loses_content: bool = False  # whether it is left out though it may hold signal


def treat(name: ColumnName, dtype: Dtype, column: ColumnProfile, needs: Needs, scaled: bool) -> Treatment:
    if name in needs.own_categories:
        return Treatment("keep")
    if column.kind == "nothing":
        return Treatment("leave out", "left out (no values)")
    if column.kind == "objects" or (column.kind == "vectors" and needs.keeps_columns):
        return Treatment("leave out", "left out (binary data or other objects)", loses_content=True)
    if column.kind != "text":
        return _as_numbers(name, column, needs, scaled)
    if column.levels is None or _are_nearly_all_single(column):
        if _is_free_text(column):
            return Treatment("leave out", "left out (free text)", loses_content=True)
        why = "too many distinct values" if column.levels is None else "nearly every value occurs once"
        return Treatment("leave out", f"left out (an identifier: {why})")
    return _as_levels(dtype, column, column.levels, needs)


def is_identifier(name: ColumnName, column: ColumnProfile) -> bool:
    """Whether numbers only name or count the rows. On a sorted table they give the target away."""
    if column.kind != "numbers" or column.n_values < _FEWEST_IDENTIFIERS:
        return False
    if column.is_code:
        return column.levels is None or _are_nearly_all_single(column)
    return column.counts_up and column.low in (0, 1) and isinstance(name, str) and not _AXIS_NAME.fullmatch(name)


def is_text_identifier(column: ColumnProfile) -> bool:
    """Whether a text only names the rows."""
    is_text = column.kind == "text" and not column.spells_fractions and not _is_free_text(column)
    return is_text and (column.levels is None or _are_nearly_all_single(column))


def near_twins(levels: list[Hashable]) -> str:
    """Words on the levels that differ only in letter case or spacing. Empty if there are none."""
    alike: dict[str, list[str]] = {}
    for level in sorted(level for level in levels if isinstance(level, str)):
        alike.setdefault(folded(level), []).append(level)
    twins = [" and ".join(map(repr, spellings)) for spellings in alike.values() if len(spellings) > 1]
    if not twins:
        return ""
    n_more = len(twins) - _MOST_TWINS_SHOWN
    more = f", like {n_more:,} more," if n_more > 0 else ""
    return f"{', '.join(twins[:_MOST_TWINS_SHOWN])}{more} differ only in letter case or spacing, and are kept apart"


def _is_free_text(column: ColumnProfile) -> bool:
    return column.n_words >= WORDS_OF_FREE_TEXT * column.n_values


def _are_nearly_all_single(column: ColumnProfile) -> bool:
    counts = list((column.levels or {}).values())
    return len(counts) >= _FEWEST_IDENTIFIERS and counts.count(1) > _SHARE_OF_SINGLES * column.n_values


def _as_numbers(name: ColumnName, column: ColumnProfile, needs: Needs, scaled: bool) -> Treatment:
    if column.n_infinite and not needs.takes_infinity:
        raise InputError(
            f"Column {name!r} has {column.n_infinite:,} infinite values, which this model cannot take. Leave out "
            f"their rows with filters='`{name}` is finite' (--filter), or the column with drop= (--drop)."
        )
    origin, conversion = _conversion(column, needs)
    fills = column.n_missing > 0 and not needs.takes_missing
    done = [conversion, "missing values filled with the mean" if fills else "", "standardized" if scaled else ""]
    return Treatment("numbers", ", ".join(filter(None, done)), column.kind, origin, fills, column.width)


def _conversion(column: ColumnProfile, needs: Needs) -> tuple[float | None, str]:
    """The origin to subtract, if any, and the words for the column's new unit."""
    middle = float(round((column.low + column.high) / 2)) if column.low <= column.high else 0.0
    in_seconds = needs.single_precision and column.has_clock
    if column.kind == "dates" and in_seconds:
        return middle, "turned into seconds from the middle of their range"
    if column.kind == "dates":
        return None, "turned into days since 1970"
    if column.kind == "vectors":
        return None, f"spread over {column.width:,} columns"
    if column.spells_fractions:
        return None, "text read as numbers"
    if column.kind == "durations":
        return (0.0, "turned into seconds") if in_seconds else (None, "turned into days")
    if needs.single_precision and abs(middle) > max(_FLOAT32_WHOLE, column.high - column.low):
        return middle, "centred, so that single precision keeps their last digits"
    return None, ""


def _as_levels(dtype: Dtype, column: ColumnProfile, counts: Counter[Hashable], needs: Needs) -> Treatment:
    are_numbers = all(isinstance(level, Real) for level in counts)
    renames = not are_numbers and not all(isinstance(level, str) and composed(level) == level for level in counts)
    merged: Counter[Hashable] = Counter()
    for level, count in counts.items():
        merged[level_name(level) if renames else level] += count
    by_frequency = sorted(merged, key=lambda level: (-merged[level], str(level)))
    kept = by_frequency[: MAX_CODES if needs.is_trees else MAX_DUMMIES]
    if are_numbers:
        kept = pd.Index(kept).sort_values().tolist()  # The encoders insist on sorted numbers.
    elif isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        rank = {level_name(level): position for position, level in enumerate(dtype.categories)}
        kept.sort(key=lambda level: rank[level_name(level)])
    else:
        kept.sort(key=str)
    how = "coded as integers" if needs.is_trees else "one-hot encoded"
    details = [_level_count(len(kept), len(merged), column.n_missing), near_twins(list(merged))]
    return Treatment(
        "levels", f"{how} ({'; '.join(filter(None, details))})", levels=tuple(kept), renames_levels=renames
    )


def _level_count(n_kept: int, n_levels: int, n_missing: int) -> str:
    kept = "1 level" if n_kept == 1 else f"{n_kept:,} levels"
    others = []
    if n_kept < n_levels:
        kept = f"the {n_kept:,} commonest of {n_levels:,} levels"
        others.append("the rest")
    if n_missing:
        others.append("missing values")
    return f"{kept}; {' and '.join(others)} form one more" if others else kept
