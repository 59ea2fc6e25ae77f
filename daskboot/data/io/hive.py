"""Columns that are stored in folder names, as in year=2024/city=Oslo/part-0.parquet."""

from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from daskboot.errors import InputError

_MISSING = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # the second is DuckDB's
_TYPES = (pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us"), pa.timestamp("us", "UTC"))  # the narrowest first


def partition_keys(paths: list[str]) -> dict[str, pa.Array]:
    """For each key, its value in each file."""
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
