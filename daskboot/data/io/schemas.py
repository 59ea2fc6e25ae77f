"""One schema for files that were written apart."""

import pyarrow as pa

from daskboot.data.io.arrow import plain_type
from daskboot.errors import InputError


def all_names(schemas: dict[str, pa.Schema]) -> list[str]:
    return list(dict.fromkeys(name for schema in schemas.values() for name in schema.names))


def common_type(name: str, schemas: dict[str, pa.Schema]) -> pa.DataType:
    """The type that holds a column's values in every file. `schemas` is keyed by the name of a file."""
    having = {file: schema for file, schema in schemas.items() if schema.get_field_index(name) >= 0}
    kinds = {file: schema.field(name).type for file, schema in having.items()}
    remedy = f"Rewrite the files alike, or leave the column out with drop=[{name!r}] (--drop)."
    if lacking := [file for file in schemas if file not in kinds]:
        raise InputError(f"Column {name!r} is in {next(iter(kinds))} but not in {lacking[0]}. {remedy}")
    # A file in which the column holds nothing has no type to give.
    typed = {file: plain_type(kind) for file, kind in kinds.items() if not pa.types.is_null(kind)}
    first, common = next(iter(typed.items()), ("", pa.float64()))
    for file, kind in typed.items():
        try:
            common = _wider(common, kind)
        except pa.ArrowException as error:
            raise InputError(
                f"Column {name!r} is {kinds[first]} in {first} but {kinds[file]} in {file}. {remedy}"
            ) from error
    return common


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    if coded := [kind for kind in (one, other) if pa.types.is_dictionary(kind)]:
        values = _wider(*(getattr(kind, "value_type", kind) for kind in (one, other)))
        return pa.dictionary(pa.int32(), values, all(kind.ordered for kind in coded))
    both = [pa.schema([("column", kind)]) for kind in (one, other)]
    return pa.unify_schemas(both, promote_options="permissive").field(0).type
