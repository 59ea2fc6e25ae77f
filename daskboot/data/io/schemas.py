"""One schema for files that were written apart, with the columns that their folders name."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from daskboot.data.arrow import plain_type
from daskboot.data.types import ColumnName
from daskboot.errors import InputError

_MISSING = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # the second is DuckDB's
_TYPES = (pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us"), pa.timestamp("us", "UTC"))  # the narrowest first

Conflicts = dict[ColumnName, str]  # how the files disagree on a column. That matters only once the column is used.


def all_names(headers: dict[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(name for header in headers.values() for name in header))


def lacking_columns(headers: dict[str, list[str]]) -> Conflicts:
    """`headers` is keyed by the name of a file."""
    holders = {name: file for file, header in headers.items() for name in header}
    gaps = ((name, file) for file, header in headers.items() for name in holders.keys() - set(header))
    return {name: f"is in {holders[name]} but not in {file}" for name, file in gaps}


def refuse_any(conflicts: Conflicts, names: Iterable[ColumnName]) -> None:
    for name in names:
        if name in conflicts:
            raise InputError(
                f"Column {name!r} {conflicts[name]}. "
                f"Rewrite the files alike, or leave the column out with drop=[{name!r}] (--drop)."
            )


def common_type(kinds: dict[str, pa.DataType]) -> pa.DataType:
    """The type that holds a column's values in every file. Raises `TypeError` with the conflict if there is none."""
    # A file in which the column holds nothing has no type to give.
    typed = {file: plain_type(kind) for file, kind in kinds.items() if not pa.types.is_null(kind)}
    first, common = next(iter(typed.items()), ("", pa.float64()))
    for file, kind in typed.items():
        try:
            common = _wider(common, kind)
        except pa.ArrowException as error:
            raise TypeError(f"is {kinds[first]} in {first} but {kinds[file]} in {file}") from error
    return common


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    if coded := [kind for kind in (one, other) if pa.types.is_dictionary(kind)]:
        values = _wider(*(getattr(kind, "value_type", kind) for kind in (one, other)))
        return pa.dictionary(pa.int32(), values, all(kind.ordered for kind in coded))
    both = [pa.schema([("column", kind)]) for kind in (one, other)]
    return pa.unify_schemas(both, promote_options="permissive").field(0).type


def partition_keys(paths: list[str]) -> dict[str, pa.Array]:
    """The columns in folder names, as in year=2024/city=Oslo/part-0.parquet, with a value for each file."""
    keys = [_keys_in(path) for path in paths]
    for path, found in zip(paths, keys, strict=True):
        if found.keys() != keys[0].keys():
            raise InputError(
                f"{paths[0]} and {path} are not partitioned by the same columns. "
                "Choose the files of one dataset with a glob or a list."
            )
    return {name: _typed([found[name] for found in keys]) for name in keys[0]}


def _keys_in(path: str) -> dict[str, str | None]:
    folders = path.split("/")[:-1]
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    return {unquote(name): None if value in _MISSING else unquote(value) for name, value in pairs}


def _typed(texts: list[str | None]) -> pa.Array:
    """Numbers, booleans or dates if all values spell them. A code such as 01234 stays text."""
    values = pa.array(texts, pa.large_string())
    present = {text for text in texts if text is not None}
    padded = [text for text in present if text[:1] == "0" and text[1:2].isalnum()]
    is_calendar = all(len(text) == 2 for text in present)  # month=01
    if padded and not is_calendar:
        return values
    for kind in _TYPES:
        with suppress(pa.ArrowInvalid):
            typed = values.cast(kind)
            if len(typed.drop_null().unique()) == len(present):
                return typed
    return values
