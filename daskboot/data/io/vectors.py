"""Columns that hold a list of numbers of the same length in each row, such as embeddings."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.columns import require_distinct
from daskboot.data.io.arrow import is_whole, nested_column, plain_type
from daskboot.data.limits import at_most_columns
from daskboot.data.types import ColumnName


def is_vector(kind: pa.DataType) -> bool:
    """Whether it is a list of numbers. pandas writes embeddings in a type that does not state their length."""
    is_list = pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return is_list and (is_whole(kind.value_type) or pa.types.is_floating(kind.value_type))


def element_type(kind: pa.DataType) -> pa.DataType:
    return plain_type(kind.value_type) if pa.types.is_floating(kind.value_type) else pa.float64()


def element_names(name: ColumnName, width: int) -> list[str]:
    return [f"{name}_{position}" for position in range(width)]


def with_elements(
    features: Sequence[ColumnName], widths: dict[ColumnName, int], columns: Sequence[ColumnName]
) -> tuple[list[ColumnName], list[str]]:
    """The features with each list replaced by its elements, and a note on each list."""
    at_most_columns(len(features) + sum(widths.values()) - len(widths))
    elements = {name: element_names(name, width) for name, width in widths.items()}
    require_distinct([*columns, *(element for names in elements.values() for element in names)])
    notes = [
        f"{name}: lists of {len(names):,} numbers, as {names[0]} to {names[-1]}" for name, names in elements.items()
    ]
    return [element for name in features for element in elements.get(name, [name])], notes


def spread(name: ColumnName, lists: pa.ChunkedArray, width: int) -> dict[ColumnName, pa.Array]:
    """A column for each element. Those of a missing list are NaN."""
    if pc.any(pc.not_equal(pc.list_value_length(lists), width)).as_py():
        raise nested_column(name, "lists of different lengths")
    values = pc.list_flatten(lists).cast(element_type(lists.type), safe=False).to_numpy()
    elements = np.full((width, len(lists)), np.nan, values.dtype)
    elements[:, lists.is_valid().to_numpy()] = values.reshape(-1, width).T
    return dict(zip(element_names(name, width), map(pa.array, elements), strict=True))
