"""The functions inside the added steps. Each treats every row by itself, and learns nothing."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from daskboot.data.profile import Kind, as_floats
from daskboot.data.text import composed
from daskboot.data.types import Table

NO_LEVEL = -1  # the code of a missing value, and of a level that is not listed


def as_numbers(
    table: Table,
    kinds: Mapping[int, Kind] | None = None,
    origins: Mapping[int, float] | None = None,
    widths: Mapping[int, int] | None = None,
) -> np.ndarray:
    """Floats, with NaN for missing values. The settings go by position; `widths` has the length of each vector."""
    widths = widths or {}
    blocks = [
        _matrix(column, widths[at]) if at in widths else _numbers(column, at, kinds or {}, origins or {})
        for at, (_, column) in enumerate(pd.DataFrame(table).items())
    ]
    return np.column_stack(blocks)


def as_levels(table: Table) -> pd.DataFrame:
    """Every value as text in one Unicode form."""
    return pd.DataFrame(table).apply(_texts)


def as_numbers_in_place(
    table: Table,
    kinds: Mapping[int, Kind],
    origins: Mapping[int, float],
    levels: Mapping[int, Sequence[str]],
    blank: Sequence[int],
    kept: Sequence[int],
) -> pd.DataFrame:
    """Each column as numbers or codes under its own name and position, so that constraints still find it."""
    frame = pd.DataFrame(table).copy(deep=False)
    for position, (_, column) in enumerate(list(frame.items())):
        if position in blank:
            frame.isetitem(position, np.zeros(len(frame)))
        elif position in levels:
            frame.isetitem(position, pd.Index(levels[position]).get_indexer(_texts(column)))
        elif position not in kept:
            frame.isetitem(position, _numbers(column, position, kinds, origins))
    return frame


def with_plain_names(table: pd.DataFrame, forbidden: str) -> pd.DataFrame:
    """The table with each name that holds a forbidden character replaced by the column's position."""
    names = [f"column_{at}" if holds_any(name, forbidden) else name for at, name in enumerate(table.columns)]
    return table.set_axis(names, axis="columns")


def holds_any(name: Hashable, characters: str) -> bool:
    return any(character in str(name) for character in characters)


def level_name(value: Hashable) -> str:
    return composed(str(value))


def _numbers(column: pd.Series, position: int, kinds: Mapping[int, Kind], origins: Mapping[int, float]) -> np.ndarray:
    """Dates and durations count in days, or in seconds if they have an origin. An origin is subtracted."""
    kind = kinds.get(position, "numbers")
    return as_floats(column, kind, "s") - origins[position] if position in origins else as_floats(column, kind, "D")


def _matrix(vectors: pd.Series, width: int) -> np.ndarray:
    matrix = np.full((len(vectors), width), np.nan)
    matrix[vectors.notna()] = np.reshape(vectors.dropna().tolist(), (-1, width))
    return matrix


def _texts(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    names = np.array([*map(level_name, distinct), None], object)  # The code -1 picks the last.
    return pd.Series(names[codes], column.index, object)
