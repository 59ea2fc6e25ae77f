"""Checking and matching the names of columns."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from daskboot.data.types import ColumnName
from daskboot.errors import InputError, suggest


def require_columns(names: Iterable[ColumnName], columns: Sequence[ColumnName]) -> None:
    known = set(columns)
    for name in names:
        if name not in known:
            raise InputError(f"There is no column {name!r}. {suggest(name, columns)}")


def require_distinct(columns: Sequence[ColumnName]) -> None:
    if len(set(columns)) < len(columns):
        name, count = Counter(columns).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each column a name of its own.")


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
