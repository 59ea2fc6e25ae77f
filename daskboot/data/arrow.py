"""Arrow tables as DataFrames. A list of numbers of one length, such as an embedding, becomes a column for each."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.types import ColumnName
from daskboot.errors import InputError

_DIGITS_OF_INT64 = 18
_LONG_WHOLE = pa.decimal128(38, 0)  # Snowflake stores every integer so, and DuckDB every sum of integers.
_DAYS_PER_MONTH = 30  # in an interval, as DuckDB and Postgres count


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type in which a column is handed on. Those that pandas would box in objects become numeric."""
    if pa.types.is_decimal128(kind) and kind.scale == 0 and kind.precision > _DIGITS_OF_INT64:
        return _LONG_WHOLE
    if pa.types.is_decimal(kind) and kind.scale == 0 and kind.precision <= _DIGITS_OF_INT64:
        return pa.int64()
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return pa.float64()
    if pa.types.is_date(kind):
        return pa.timestamp("ms")
    if pa.types.is_time(kind) or pa.types.is_interval(kind):
        return pa.duration(getattr(kind, "unit", "us"))
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), plain_type(kind.value_type), kind.ordered)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return kind


def cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if column.type == kind:
        return column
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(column.type):
        column = cast(column, kind.value_type).dictionary_encode()
    if pa.types.is_decimal(column.type) and kind == pa.float64():  # The direct cast makes 19.990000000000002 of 19.99.
        column = column.cast(pa.string())
    if pa.types.is_time(column.type) and pa.types.is_duration(kind):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_interval(column.type):
        column = pa.chunked_array([[span and _duration(*span) for span in column.to_pylist()]], kind)
    return column.cast(kind, safe=not pa.types.is_floating(kind))


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in its plain type. Long whole numbers are int64 if all fit, and else floats."""
    if plain_type(column.type) != _LONG_WHOLE:
        return cast(column, plain_type(column.type))
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    return cast(column, pa.float64())


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Integers and booleans with missing values keep their type, in its nullable form."""
    columns = list(map(plain, table.columns))
    frame = pa.table(columns, names=table.column_names).to_pandas(use_threads=False)
    for position, column in enumerate(columns):
        if column.null_count and is_whole(column.type):
            nullable = pd.array(np.empty(0, column.type.to_pandas_dtype())).dtype
            frame.isetitem(position, column.to_pandas(types_mapper={column.type: nullable}.get).array)
    return frame


def unwrapped(column: pd.Series) -> pd.Series:
    """A column of a `pd.ArrowDtype` as `to_frame` gives it. Any other stays as it is."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    return to_frame(pa.table({"values": column.array}))["values"].set_axis(column.index).rename(column.name)


def widened(frame: pd.DataFrame) -> pd.DataFrame:
    """Half floats as float32, since few libraries take them. A filter must see the original floats."""
    halves = frame.columns[frame.dtypes == np.float16]
    return frame.astype(dict.fromkeys(halves, np.float32)) if len(halves) else frame


def is_whole(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def is_vector(kind: pa.DataType) -> bool:
    """Whether a type is a list of numbers. pandas writes embeddings in a type that does not state their length."""
    kind = plain_type(kind)
    is_list = pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return is_list and (is_whole(kind.value_type) or pa.types.is_floating(kind.value_type))


def spread(name: ColumnName, lists: pa.ChunkedArray, elements: list[str]) -> dict[ColumnName, pa.Array]:
    """A column for each element. Those of a missing list are NaN."""
    if pc.any(pc.not_equal(pc.list_value_length(lists), len(elements))).as_py():
        raise _nested_column(name, "lists of different lengths")
    is_narrow = lists.type.value_type in (pa.float16(), pa.float32())
    values = pc.list_flatten(lists).cast(pa.float32() if is_narrow else pa.float64(), safe=False).to_numpy()
    columns = np.full((len(elements), len(lists)), np.nan, values.dtype)
    columns[:, lists.is_valid().to_numpy()] = values.reshape(-1, len(elements)).T
    return dict(zip(elements, map(pa.array, columns), strict=True))


def require_flat(schema: pa.Schema, names: Iterable[ColumnName]) -> None:
    used = set(names)
    for field in schema:
        if field.name in used and pa.types.is_nested(plain_type(field.type)):
            raise _nested_column(field.name, str(field.type))


def stored_index(schema: pa.Schema) -> dict[str, ColumnName | None]:
    """The columns in which pandas or Dask stored an index, each with the name of its level."""
    notes = schema.pandas_metadata or {}
    names = {column.get("field_name"): column.get("name") for column in notes.get("columns", [])}
    fields = [field for field in notes.get("index_columns", []) if field in schema.names]
    return {field: None if field.startswith("__") else names.get(field, field) for field in fields}


def with_index(frame: pd.DataFrame, levels: Mapping[str, ColumnName | None]) -> pd.DataFrame:
    return frame.set_index(list(levels)).rename_axis(list(levels.values())) if levels else frame


def _duration(months: int, days: int, nanoseconds: int) -> timedelta:
    return timedelta(days=_DAYS_PER_MONTH * months + days, microseconds=nanoseconds // 1000)


def _nested_column(name: ColumnName, contents: str) -> InputError:
    return InputError(
        f"Column {name!r} is nested ({contents}). Flatten it into plain columns, or leave "
        f"it out with drop=[{name!r}] (on the command line, --drop)."
    )
