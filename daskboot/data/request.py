"""What a caller asks of a table: which rows, and which columns or arrays in which role."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.arrays import as_groups, as_target, as_weights
from daskboot.data.dataset import Dataset, Roles
from daskboot.data.filters.conditions import Condition
from daskboot.data.limits import at_most_columns
from daskboot.data.text import other_spellings, require_columns, require_distinct
from daskboot.data.types import ColumnName, Table
from daskboot.errors import InputError

_CONVERTERS: dict[str, Callable[[object], np.ndarray]] = {
    "y": as_target,
    "sample_weight": as_weights,
    "groups": as_groups,
}


@dataclass(frozen=True)
class Request:
    """The arguments of `open_source`, before the table's columns are known."""

    y: object  # an array, or the names of columns
    features: tuple[ColumnName, ...] | None
    drop: tuple[ColumnName, ...]
    groups: object  # None, an array, or the name of a column
    sample_weight: object
    condition: Condition | None
    meant: tuple[ColumnName, ...] = ()  # as in `Roles`

    @property
    def target_names(self) -> list[str]:
        """The texts in y, if it may name columns. A list of labels repeats itself."""
        if isinstance(self.y, str):
            return [self.y]
        if not isinstance(self.y, list | tuple | pd.Index) or not all(isinstance(each, str) for each in self.y):
            return []
        return list(self.y) if len(set(self.y)) == len(self.y) else []

    def roles(self, columns: Sequence[ColumnName]) -> Roles:
        """The roles of the arguments that name columns."""
        if self.y is None:
            raise InputError("No target was given. Pass y: an array, or the name of a column.")
        target: tuple[ColumnName, ...] = ()
        if _is_name(self.y, columns):
            target = (self.y,)
        elif not set(self.target_names).isdisjoint(columns):
            target = tuple(self.target_names)
        groups = self.groups if _is_name(self.groups, columns) else None
        weights = self.sample_weight if _is_name(self.sample_weight, columns) else None
        return Roles(target, self.features, self.drop, groups, weights, self.meant)

    def beside(self, roles: Roles) -> dict[str, object]:
        """The arguments that are arrays beside the table, as they were given."""
        given = {argument: getattr(self, argument) for argument in _CONVERTERS if argument not in roles.by_argument}
        return {argument: values for argument, values in given.items() if values is not None}

    def select_in_any_case(self, columns: Sequence[ColumnName], indexes: Sequence[ColumnName] = ()) -> "Selection":
        """Like `select`, for a file. Its header may spell the names in another letter case."""
        tested = self.condition.columns if self.condition else []
        names = [*self.target_names, *(self.features or ()), *self.drop, self.groups, self.sample_weight, *tested]
        spellings = other_spellings(names, [*columns, *indexes])

        def respelled(name: Any) -> Any:
            return spellings.get(name, name) if isinstance(name, str) else name

        names_several = self.target_names and not isinstance(self.y, str)
        request = Request(
            y=[respelled(name) for name in self.target_names] if names_several else respelled(self.y),
            features=self.features and tuple(map(respelled, self.features)),
            drop=tuple(map(respelled, self.drop)),
            groups=respelled(self.groups),
            sample_weight=respelled(self.sample_weight),
            condition=self.condition and self.condition.renamed(respelled),
        )
        note = ", ".join(f"{name} is the column {column}" for name, column in spellings.items())
        return replace(request.select(columns, indexes), notes=(note,) if note else ())

    def select(self, columns: Sequence[ColumnName], indexes: Sequence[ColumnName] = ()) -> "Selection":
        """Check the request against a table. Its named indexes serve as columns only where asked for."""
        require_distinct(columns)
        only_indexes = [name for name in indexes if name not in columns]
        known = [*columns, *only_indexes]
        roles = self.roles(known)
        unasked = only_indexes if roles.features is None else []
        features = replace(roles, drop=(*roles.drop, *unasked)).feature_columns(known)
        at_most_columns(len(features))
        require_columns(self.condition.columns if self.condition else [], known)
        return self.selection(roles, features)

    def selection(self, roles: Roles, features: list[ColumnName]) -> "Selection":
        arrays = {argument: _CONVERTERS[argument](values) for argument, values in self.beside(roles).items()}
        return Selection(roles, features, self.condition, arrays, roles.target or _output_names(self.y, arrays["y"]))


@dataclass(frozen=True)
class Selection:
    """A request that fits its table."""

    roles: Roles
    features: list[ColumnName]
    condition: Condition | None
    arrays: dict[str, np.ndarray]  # given beside the table, with a value for each row before filtering
    outputs: tuple[ColumnName, ...]  # a name for each column of the target
    notes: tuple[str, ...] = ()  # on columns that are not quite those that were named
    elements: dict[ColumnName, list[str]] = field(default_factory=dict)  # of each list of numbers

    def with_lists(self, widths: dict[ColumnName, int], columns: Sequence[ColumnName]) -> "Selection":
        """The selection with each list of numbers among its features replaced by the list's elements."""
        at_most_columns(len(self.features) + sum(widths.values()) - len(widths))
        elements = {name: [f"{name}_{position}" for position in range(width)] for name, width in widths.items()}
        require_distinct([*columns, *chain(*elements.values())])
        notes = [f"{name}: lists of {len(of):,} numbers, as {of[0]} to {of[-1]}" for name, of in elements.items()]
        features = [element for name in self.features for element in elements.get(name, [name])]
        return replace(self, features=features, notes=(*self.notes, *notes), elements=elements)

    @property
    def vetted(self) -> list[ColumnName]:
        """The columns of the target, weights and groups."""
        return list(dict.fromkeys(chain(*self.roles.by_argument.values())))

    @property
    def tested(self) -> list[ColumnName]:
        """The columns that the filter looks at."""
        return self.condition.columns if self.condition else []

    @property
    def needed(self) -> list[ColumnName]:
        return list(dict.fromkeys([*self.used, *self.tested]))

    @property
    def used(self) -> list[ColumnName]:
        """The columns of a `Dataset`."""
        return list(dict.fromkeys([*self.features, *self.vetted]))

    def dataset(self, X: Table, frame: pd.DataFrame, rows: slice | np.ndarray) -> Dataset:
        """Features, with the target, weights and groups in their `frame`. `rows` are their places in the table."""
        values = {argument: array[rows] for argument, array in self.arrays.items()}
        for argument, names in self.roles.by_argument.items():
            values[argument] = _CONVERTERS[argument](frame[names[0]] if len(names) == 1 else frame[names])
        return Dataset(X, values["y"], frame.index, values.get("sample_weight"), values.get("groups"))


def column_names(given: object, keyword: str) -> tuple[ColumnName, ...]:
    """The names in `features=` or `drop=`, which may be a single one."""
    if _is_name(given, ()):
        return (given,)
    if isinstance(given, Iterable) and not isinstance(given, Mapping | bytes) and getattr(given, "ndim", 1) == 1:
        names = tuple(given)
        if all(isinstance(name, Hashable) and not isinstance(name, bool | np.bool_) for name in names):
            return names
    raise InputError(f"{keyword} must be a list of column names or positions, not {repr(given)[:80]}.")


def require_length(arrays: dict[str, np.ndarray], n_rows: int) -> None:
    if n_rows == 0:
        raise InputError("The data has no rows.")
    for argument, values in arrays.items():
        if len(values) != n_rows:
            raise InputError(f"X has {n_rows:,} rows but {argument} has {len(values):,}. Give one value for each row.")


def require_matches(n_rows: int) -> None:
    if n_rows == 0:
        raise InputError("No row passes the filter. Check its values, and their letter case.")


def _output_names(y: object, values: np.ndarray) -> tuple[ColumnName, ...]:
    if isinstance(y, pd.DataFrame):
        return tuple(y.columns)
    if values.ndim == 2:
        return tuple(f"y{output}" for output in range(values.shape[1]))
    return (y.name if isinstance(y, pd.Series) and y.name is not None else "y",)


def _is_name(value: object, columns: Sequence[ColumnName]) -> bool:
    if isinstance(value, tuple):  # the name of a column under a MultiIndex
        return any(isinstance(name, tuple) and name == value for name in columns)
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)
