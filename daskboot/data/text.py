"""Matching texts, such as labels and the names of columns, whatever their Unicode form or letter case."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from daskboot.data.types import ColumnName, Item
from daskboot.errors import InputError, suggest


def composed(value: Item) -> Item | str:
    """Text in its composed form, NFC: an ö as one character, not as an o and two dots. Other values stay."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def composed_array(values: np.ndarray) -> np.ndarray:
    """An array of labels with all its text composed. It is the same array if that changes nothing."""
    if values.dtype.kind not in "OU":
        return values
    try:
        distinct = pd.unique(values.ravel())
    except TypeError:  # Lists and dicts are no labels, which is reported elsewhere.
        return values
    if all(unicodedata.is_normalized("NFC", value) for value in distinct if isinstance(value, str)):
        return values
    return np.vectorize(composed, otypes=[object])(values)


def is_text(value: bytes) -> bool:
    """Whether bytes are UTF-8 text. Impala and older Hive store text without saying so."""
    return "".join(value.decode(errors="surrogateescape").split()).isprintable()


def folded(text: str) -> str:
    """What is left of a text without its letter case, Unicode form and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def other_spellings(names: Iterable[object], columns: Sequence[ColumnName]) -> dict[str, str]:
    """For each name that is no column, the one column that differs from it only in letter case or form."""
    known = set(columns)
    unknown = [name for name in names if isinstance(name, str) and name not in known]
    if not unknown:
        return {}
    alike: dict[str, list[str]] = {}
    for column in known:
        if isinstance(column, str):
            alike.setdefault(folded(column), []).append(column)
    return {name: alike[folded(name)][0] for name in unknown if len(alike.get(folded(name), ())) == 1}


def listed(names: Sequence[object], most: int = 12) -> str:
    """Names with commas between, and only the first few of many."""
    shown = ", ".join(map(str, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def require_columns(names: Iterable[ColumnName], columns: Sequence[ColumnName]) -> None:
    known = set(columns)
    for name in names:
        if name not in known:
            raise InputError(f"There is no column {name!r}. {suggest(name, columns)}")


def require_distinct(columns: Sequence[ColumnName]) -> None:
    if len(set(columns)) < len(columns):
        name, count = Counter(columns).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each column a name of its own.")
