"""Sources whose rows are already in this process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from daskboot.data import arrow
from daskboot.data.arrays import as_features
from daskboot.data.dataset import Dataset, Roles, Source, Survey
from daskboot.data.limits import at_most_columns
from daskboot.data.request import Request, Selection, require_length, require_matches
from daskboot.data.text import require_distinct
from daskboot.data.types import ColumnName, Map
from daskboot.data.vetting import examine
from daskboot.errors import InputError


@dataclass(eq=False)
class MemorySource(Source):
    data: Dataset
    name: str
    roles: Roles
    outputs: tuple[ColumnName, ...]
    others: pd.DataFrame | None = None  # a table's columns that are no features, before filtering
    kept: np.ndarray | None = None  # the table's rows that passed the filter
    notes: Sequence[str] = ()
    _survey: Survey | None = None
    in_memory = True

    def _scan(self, run: Map) -> Survey:
        return examine(self.data, self.roles, self.outputs, self._place).accepted()

    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        data = self.data
        rows = slice(start, stop)
        if start == 0 and (stop is None or stop >= len(data.y)):
            return data
        return Dataset(
            X=data.X.iloc[rows] if isinstance(data.X, pd.DataFrame | pd.Series) else data.X[rows],
            y=data.y[rows],
            index=data.index[rows],
            weights=None if data.weights is None else data.weights[rows],
            groups=None if data.groups is None else data.groups[rows],
        )

    def column(self, name: ColumnName, start: int = 0, stop: int | None = None) -> pd.Series:
        if self.others is None:
            return self._array_column(name, start, stop)
        features: pd.DataFrame = self.data.X
        known = [*features.columns, *self.others.columns, *_index_names(self.others)]
        name = self._column_named(name, known)
        if name in features.columns:
            return features[name].iloc[start:stop]
        rows = slice(start, stop) if self.kept is None else self.kept[start:stop]
        return arrow.widened(arrow.unwrapped(_columns_of(self.others, [name])[name]).iloc[rows].to_frame())[name]

    def for_workers(self) -> Self:
        return replace(self, others=None, kept=None)

    def without_features(self) -> Source:
        return replace(self, data=replace(self.data, X=np.empty((len(self.data.y), 0))))

    def _array_column(self, position: ColumnName, start: int, stop: int | None) -> pd.Series:
        data = self.read(start, stop)
        if data.X.ndim != 2 or not isinstance(position, int | np.integer) or not 0 <= position < data.X.shape[1]:
            raise InputError(f"X has no column {position!r}. Pass an array with a value for each row instead.")
        values = data.X[:, np.array([position])]
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return pd.Series(dense[:, 0], data.index, name=position)

    def _place(self, row: int) -> str:
        label = self.data.index[row : row + 1].tolist()[0]
        return f"row {label!r}" if self.data.index.is_unique else f"row {label!r}, at position {row}"


def from_array(features: object, request: Request) -> MemorySource:
    """A source of features without column names: an array, a sparse matrix, or one text per row."""
    X = as_features(features)
    roles = request.roles(())
    if roles.target or roles.groups is not None or roles.weights is not None or request.condition:
        raise InputError(
            "X has no named columns, so y, groups and sample_weight must be arrays, and filters cannot be "
            "used. Pass a DataFrame to use names."
        )
    if roles.features is not None or roles.drop:
        if X.ndim != 2:
            raise InputError("features= and drop= need an X with rows and columns.")
        X = X[:, np.array(roles.feature_columns(range(X.shape[1])), int)]
    if X.ndim > 1 and X.shape[1] == 0:
        raise InputError("X has no columns.")
    if X.ndim > 1 and not sparse.issparse(X):
        at_most_columns(X.shape[1])
    selection = request.selection(roles, features=[])
    require_length(selection.arrays, X.shape[0])
    index = _shared_index({"X": X, **request.beside(roles)})
    no_columns = pd.DataFrame(index=pd.RangeIndex(X.shape[0]) if index is None else index)
    name = "sparse matrix" if sparse.issparse(X) else "array"
    return MemorySource(selection.dataset(X, no_columns, slice(None)), name, roles, selection.outputs)


def from_frame(table: pd.DataFrame, request: Request, indexed: bool = True) -> MemorySource:
    """A source of a table's rows. Unless it is `indexed`, its index is only a count of the rows."""
    selection = request.select(list(table.columns), _index_names(table))
    require_length(selection.arrays, len(table))
    if indexed:
        _shared_index({"X": table, **request.beside(selection.roles)})
    return _selected(table, selection, "DataFrame")


def from_arrow_stream(frame: Any, request: Request) -> MemorySource:
    """A source of anything that Arrow can take as a table."""
    for name, kind in dict(frame.collect_schema() if hasattr(frame, "collect_schema") else {}).items():
        if str(kind).endswith("Int128"):  # Arrow has no such type of polars's. Hashes use all the bits.
            fits = frame[name].is_between(-(2**63), 2**63 - 1).all()
            frame = frame.cast({name: int if fits else str})
    try:
        table = pa.table(frame)
    except pa.ArrowException as error:
        raise InputError(f"X has a column of a type that Arrow lacks. Leave it out of the table. {error}.") from error
    require_distinct(table.column_names)
    index = arrow.stored_index(table.schema)
    columns = [column for column in table.column_names if column not in index]
    selection = request.select(columns, [level for level in index.values() if level is not None])
    lists = [name for name in selection.features if name in columns and arrow.is_vector(table[name].type)]
    widths = {name: pc.max(pc.list_value_length(arrow.plain(table[name]))).as_py() or 1 for name in lists}
    selection = selection.with_lists(widths, columns)
    whole = dict(zip(table.column_names, table.columns, strict=True))
    for name, elements in selection.elements.items():
        whole |= arrow.spread(name, arrow.plain(whole.pop(name)), elements)
    return from_arrow(pa.table(whole), selection, index, "table")


def from_arrow(
    table: pa.Table, selection: Selection, index: Mapping[str, ColumnName | None], name: str
) -> MemorySource:
    """A source of an Arrow table. Columns without a role are not converted."""
    require_length(selection.arrays, len(table))
    used = list(dict.fromkeys([*selection.needed, *index]))
    arrow.require_flat(table.schema, used)
    converted = arrow.to_frame(table.select(used))
    idle = sorted(set(table.column_names).difference(used))
    wrapped = {column: pd.arrays.ArrowExtensionArray(table[column]) for column in idle}
    whole = pd.concat([converted, pd.DataFrame(wrapped, converted.index, copy=False)], axis=1)
    source = _selected(arrow.with_index(whole, index), selection, name)
    return replace(source, data=replace(source.data, X=arrow.widened(source.data.X)))


def _selected(table: pd.DataFrame, selection: Selection, name: str) -> MemorySource:
    kept = None
    if selection.condition:
        kept = selection.condition.rows(_columns_of(table, selection.tested))
        require_matches(len(kept))

    def chosen(names: list[ColumnName]) -> pd.DataFrame:
        frame = _columns_of(table, names)
        return frame if kept is None else frame.take(kept)

    rows = slice(None) if kept is None else kept
    data = selection.dataset(chosen(selection.features), chosen(selection.vetted), rows)
    others = table.drop(columns=selection.features, errors="ignore")
    return MemorySource(data, name, selection.roles, selection.outputs, others, kept, selection.notes)


def _columns_of(table: pd.DataFrame, names: list[ColumnName]) -> pd.DataFrame:
    """Columns, or named levels of the index."""
    if names == list(table.columns):
        return table
    if levels := [name for name in names if name not in table.columns]:
        table = table.assign(**{str(name): table.index.get_level_values(name).array for name in levels})
    return table[names]


def _index_names(table: pd.DataFrame) -> list[str]:
    return [name for name in table.index.names if isinstance(name, str)]


def _shared_index(arguments: dict[str, object]) -> pd.Index | None:
    """The index of those arguments that have one. Rows are paired by position, so they must agree."""
    indexes = {
        argument: values.index for argument, values in arguments.items() if isinstance(values, pd.Series | pd.DataFrame)
    }
    if not indexes:
        return None
    (first, index), *others = indexes.items()
    for argument, other in others:
        if not other.equals(index):
            raise InputError(
                f"{first} and {argument} have different indexes, so their rows may not belong together. "
                f"Align them with {argument}.loc[{first}.index], or pass {argument}.to_numpy() to pair "
                "rows by position."
            )
    return index
