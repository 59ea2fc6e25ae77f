"""Arrow tables as DataFrames."""

from collections.abc import Iterable, Mapping

import pandas as pd
import pyarrow as pa

from daskboot.data.types import ColumnName, Dtype
from daskboot.errors import InputError

_DIGITS_OF_INT64 = 18


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type in which a column is handed on. Those that pandas would box in objects become numeric."""
    if pa.types.is_decimal(kind) and kind.scale == 0 and kind.precision <= _DIGITS_OF_INT64:
        return pa.int64()
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return pa.float64()
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_date(kind):
        return pa.timestamp("ms")
    if pa.types.is_time(kind):
        return pa.duration(kind.unit)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), plain_type(kind.value_type), kind.ordered)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return kind


def require_flat(schema: pa.Schema, names: Iterable[ColumnName]) -> None:
    used = set(names)
    for field in schema:
        if field.name in used and pa.types.is_nested(plain_type(field.type)):
            raise nested_column(field.name, str(field.type))


def nested_column(name: ColumnName, contents: str) -> InputError:
    return InputError(
        f"Column {name!r} is nested ({contents}). Flatten it into plain columns, or leave "
        f"it out with drop=[{name!r}] (on the command line, --drop)."
    )


def nullable(dtype: Dtype) -> Dtype:
    """The pandas dtype that holds the values of an integer or boolean NumPy dtype, and missing ones too."""
    return pd.array(pd.Series(dtype=dtype).to_numpy()).dtype


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Integers and booleans with missing values keep their type, in its nullable form."""
    columns = [cast(column, plain_type(column.type)) for column in table.columns]
    frame = pa.table(columns, names=table.column_names).to_pandas(use_threads=False)
    for position, column in enumerate(columns):
        if column.null_count and is_whole(column.type):
            dtype = nullable(column.type.to_pandas_dtype())
            frame.isetitem(position, column.to_pandas(types_mapper={column.type: dtype}.get).array)
    return frame


def is_whole(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if column.type == kind:
        return column
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(column.type):
        column = cast(column, kind.value_type).dictionary_encode()
    if pa.types.is_decimal(column.type):  # The direct cast makes 19.990000000000002 of 19.99.
        column = column.cast(pa.string())
    if pa.types.is_time(column.type) and pa.types.is_duration(kind):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    return column.cast(kind, safe=not pa.types.is_floating(kind))


def stored_index(schema: pa.Schema) -> dict[str, ColumnName | None]:
    """The columns in which pandas or Dask stored an index, each with the name of its level."""
    notes = schema.pandas_metadata or {}
    names = {column.get("field_name"): column.get("name") for column in notes.get("columns", [])}
    fields = [field for field in notes.get("index_columns", []) if field in schema.names]
    return {field: None if field.startswith("__") else names.get(field, field) for field in fields}


def with_index(frame: pd.DataFrame, levels: Mapping[str, ColumnName | None]) -> pd.DataFrame:
    return frame.set_index(list(levels)).rename_axis(list(levels.values())) if levels else frame
