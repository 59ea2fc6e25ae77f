"""Columns that only name or count the rows. On a sorted table they give the target away."""

from weakref import WeakKeyDictionary

import pandas as pd

from daskboot.data.dataset import Source
from daskboot.data.profile import is_identifier_name
from daskboot.data.types import ColumnName, Map
from daskboot.preparation.treatments import is_identifier, is_text_identifier

_COUNTS = (["0", "1", "2", "3"], ["1", "2", "3", "4"])  # how a counter begins
_SUSPECTS: WeakKeyDictionary[Source, list[ColumnName]] = WeakKeyDictionary()  # so that a file is read once


def identifiers(source: Source, run: Map) -> list[ColumnName]:
    """The identifiers that a model could take for numbers. A table with no suspect column is spared the profile."""
    if source.roles.features is not None:
        return []
    if source not in _SUSPECTS:
        (_SUSPECTS[source],) = (map if source.in_memory else run)(_suspects, [source])
    columns = {name: source.profile(run).columns[name] for name in _SUSPECTS[source] if name not in source.roles.meant}
    return [name for name, column in columns.items() if is_identifier(name, column) or is_text_identifier(column)]


def text_identifiers(source: Source, run: Map) -> list[ColumnName]:
    """The columns of text that only name the rows, whatever the columns are called."""
    X = source.read(0, 0).X
    if not isinstance(X, pd.DataFrame) or all(dtype.kind != "O" for dtype in X.dtypes):
        return []
    return [name for name, column in source.profile(run).columns.items() if is_text_identifier(column)]


def _suspects(source: Source) -> list[ColumnName]:
    """The columns that are named like an identifier, or begin like a counter."""
    head = source.read(0, len(_COUNTS[0])).X
    if not isinstance(head, pd.DataFrame):
        return []
    beginnings = ([str(value).removesuffix(".0") for value in column] for column in head.to_numpy().T)
    return [name for name, first in zip(head, beginnings, strict=True) if is_identifier_name(name) or first in _COUNTS]
