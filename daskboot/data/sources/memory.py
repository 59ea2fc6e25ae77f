"""Sources whose rows are already in this process."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from daskboot.data.arrays import as_features, n_bytes
from daskboot.data.dataset import Dataset, Map, Roles, Source, Survey, require_columns, require_distinct
from daskboot.data.io.arrow import cast, plain_type, require_flat, stored_index, to_frame, with_index
from daskboot.data.limits import MAX_COLUMNS, at_most
from daskboot.data.request import Request, convert, require_length, target_names
from daskboot.data.vetting import examine
from daskboot.errors import InputError


@dataclass(eq=False)
class MemorySource(Source):
    data: Dataset
    name: str
    roles: Roles
    targets: tuple[Any, ...]
    others: pd.DataFrame | None = None  # a table's columns that are no features, before filtering
    kept: np.ndarray | None = None  # the table's rows that passed the filter
    in_memory: bool = True
    surveys: dict[bool, Survey] = field(default_factory=dict)

    def survey(self, labels: bool, run: Map = map) -> Survey:
        if labels not in self.surveys:
            data = self.data
            findings = examine(data.y, data.weights, data.groups, self.roles, self._place, labels)
            size = sum(map(n_bytes, (data.X, data.y, data.weights, data.groups)))
            n_features = data.X.shape[1] if data.X.ndim > 1 else 1
            self.surveys[labels] = findings.survey(self.targets, n_features, size)
        return self.surveys[labels]

    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        data, rows = self.data, slice(start, stop)
        if start == 0 and (stop is None or stop >= len(data.y)):
            return data
        return Dataset(
            X=data.X.iloc[rows] if isinstance(data.X, pd.DataFrame | pd.Series) else data.X[rows],
            y=data.y[rows],
            index=data.index[rows],
            weights=None if data.weights is None else data.weights[rows],
            groups=None if data.groups is None else data.groups[rows],
        )

    def column(self, name: Any, start: int = 0, stop: int | None = None) -> pd.Series:
        if self.others is not None:
            require_columns([name], [*self.data.X.columns, *self.others.columns, *_index_names(self.others)])
            if name in self.data.X.columns:
                return self.data.X[name].iloc[start:stop]
            rows = slice(start, stop) if self.kept is None else self.kept[start:stop]
            return _column_of(self.others, name).iloc[rows]
        data = self.read(start, stop)
        if data.X.ndim != 2 or not isinstance(name, int | np.integer) or not 0 <= name < data.X.shape[1]:
            raise InputError(f"X has no column {name!r}. Pass an array with a value for each row instead.")
        values = data.X[:, [name]]
        return pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0], data.index, name=name)

    def fingerprint(self, run: Map = map) -> str:
        return super().fingerprint(map)  # Sending the rows away would cost more than hashing them.

    def _place(self, row: int) -> str:
        label = self.data.index[row : row + 1].tolist()[0]
        return f"row {label!r}" if self.data.index.is_unique else f"row {label!r}, at position {row}"


def from_array(X: Any, request: Request) -> MemorySource:
    """A source of features without column names: an array, a sparse matrix, or one text per row."""
    X = as_features(X)
    roles = request.roles(())
    if roles.target or roles.groups is not None or roles.weights is not None or request.condition:
        raise InputError(
            "X has no named columns, so y, groups and sample_weight must be arrays, and filters cannot be "
            "used. Pass a DataFrame to use names."
        )
    if roles.features is not None or roles.drop:
        if X.ndim != 2:
            raise InputError("features= and drop= need an X with rows and columns.")
        X = X[:, roles.feature_columns(range(X.shape[1]))]
    if X.ndim > 1 and X.shape[1] == 0:
        raise InputError("X has no columns.")
    if X.ndim > 1 and not sparse.issparse(X):
        at_most(X.shape[1], MAX_COLUMNS, "columns", "Choose some with features=, or use a sparse matrix.")
    beside = request.beside(roles)
    arrays = convert(beside)
    require_length(arrays, X.shape[0])
    index = _shared_index({"X": X, **beside})
    y, weights, groups = arrays["y"], arrays.get("sample_weight"), arrays.get("groups")
    data = Dataset(X, y, pd.RangeIndex(len(y)) if index is None else index, weights, groups)
    name = "sparse matrix" if sparse.issparse(X) else "array"
    return MemorySource(data, name, roles, target_names(request.y, roles, y))


def from_frame(table: pd.DataFrame, request: Request, name: str = "DataFrame", indexed: bool = True) -> MemorySource:
    """A source of a table's rows. Unless it is `indexed`, its index is only a count of the rows."""
    selection = request.select(list(table.columns), _index_names(table))
    require_length(selection.arrays, len(table))
    if indexed:
        _shared_index({"X": table, **request.beside(selection.roles)})
    kept = None
    if request.condition:
        kept = request.condition.rows(_columns_of(table, selection.tested))
        require_matches(len(kept))

    def chosen(names: list[Any]) -> pd.DataFrame:
        frame = _columns_of(table, names)
        return frame if kept is None else frame.take(kept)

    X = chosen(selection.features)
    y, weights, groups = selection.values(chosen(selection.vetted), slice(None) if kept is None else kept)
    data = Dataset(X, y, X.index, weights, groups)
    targets = target_names(request.y, selection.roles, y)
    others = table.drop(columns=selection.features, errors="ignore")
    return MemorySource(data, name, selection.roles, targets, others, kept)


def from_arrow(frame: Any, request: Request, name: str = "table", index: dict[str, Any] | None = None) -> MemorySource:
    """A source of anything that Arrow can take as a table. Columns without a role are not converted."""
    table = pa.table(frame)
    require_distinct(table.column_names)
    index = stored_index(table.schema) if index is None else index
    columns = [column for column in table.column_names if column not in index]
    selection = request.select(columns, [level for level in index.values() if level is not None])
    used = list(dict.fromkeys([*selection.features, *selection.vetted, *selection.tested, *index]))
    require_flat(table.schema, used)
    converted = to_frame(table.select(used))
    idle = table.select(sorted(set(table.column_names).difference(used)))
    wrapped = {
        name: pd.arrays.ArrowExtensionArray(cast(column, plain_type(column.type)))
        for name, column in zip(idle.column_names, idle.columns, strict=True)
    }
    whole = pd.concat([converted, pd.DataFrame(wrapped, converted.index, copy=False)], axis=1)
    return from_frame(with_index(whole, index), replace(request, features=selection.features), name, False)


def require_matches(n_rows: int) -> None:
    if n_rows == 0:
        raise InputError("No row passes the filter. Check its values, and their letter case.")


def _column_of(table: pd.DataFrame, name: Any) -> pd.Series:
    """A column, or a named level of the index."""
    if name in table.columns:
        return table[name]
    return table.index.get_level_values(name).to_series(table.index)


def _columns_of(table: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    if names == list(table.columns):
        return table
    if levels := [name for name in names if name not in table.columns]:
        table = table.assign(**{name: _column_of(table, name).array for name in levels})
    return table[names]


def _index_names(table: pd.DataFrame) -> list[str]:
    return [name for name in table.index.names if isinstance(name, str)]


def _shared_index(arguments: dict[str, Any]) -> pd.Index | None:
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
