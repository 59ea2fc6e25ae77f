"""What a caller asks of a table: which rows, and which columns or arrays in which role."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.arrays import as_groups, as_target, as_weights
from daskboot.data.dataset import Roles, require_columns, require_distinct
from daskboot.data.filters.conditions import Condition
from daskboot.data.limits import MAX_COLUMNS, at_most
from daskboot.errors import InputError

_CONVERTERS: dict[str, Callable[[Any], np.ndarray]] = {"y": as_target, "sample_weight": as_weights, "groups": as_groups}


@dataclass(frozen=True)
class Request:
    """The arguments of `open_source`, before the table's columns are known."""

    y: Any
    features: Any
    drop: Any
    groups: Any
    sample_weight: Any
    condition: Condition | None

    def roles(self, columns: Sequence[Any]) -> Roles:
        """The roles of the arguments that name columns."""
        if self.y is None:
            raise InputError("No target was given. Pass y: an array, or the name of a column.")
        return Roles(
            target=_names(self.y) if _is_name(self.y, columns) or _are_names(self.y, columns) else (),
            features=None if self.features is None else _names(self.features),
            drop=() if self.drop is None else _names(self.drop),
            groups=self.groups if _is_name(self.groups, columns) else None,
            weights=self.sample_weight if _is_name(self.sample_weight, columns) else None,
        )

    def beside(self, roles: Roles) -> dict[str, Any]:
        """The arguments that are arrays beside the table, as they were given."""
        named = {"y": roles.target or None, "sample_weight": roles.weights, "groups": roles.groups}
        given = {argument: getattr(self, argument) for argument, name in named.items() if name is None}
        return {argument: values for argument, values in given.items() if values is not None}

    def select(self, columns: Sequence[Any], indexes: Sequence[Any] = ()) -> "Selection":
        """Check the request against a table. Its named indexes serve as columns only where asked for."""
        require_distinct(columns)
        known = [*columns, *(name for name in indexes if name not in columns)]
        roles = self.roles(known)
        unasked = known[len(columns) :] if roles.features is None else []
        features = replace(roles, drop=(*roles.drop, *unasked)).feature_columns(known)
        at_most(len(features), MAX_COLUMNS, "columns", "Choose some with features=, or use a sparse matrix.")
        tested = self.condition.columns if self.condition else []
        require_columns(tested, known)
        return Selection(roles, features, tested, convert(self.beside(roles)))


@dataclass(frozen=True)
class Selection:
    """A request that fits its table."""

    roles: Roles
    features: list[Any]
    tested: list[Any]  # the columns that the filter looks at
    arrays: dict[str, np.ndarray]  # given beside the table, with a value for each row before filtering

    @property
    def vetted(self) -> list[Any]:
        """The columns of the target, weights and groups."""
        named = (*self.roles.target, self.roles.weights, self.roles.groups)
        return list(dict.fromkeys(name for name in named if name is not None))

    def values(self, frame: pd.DataFrame, rows: Any) -> tuple[Any, Any, Any]:
        """Target, weights and groups of the frame's rows, which are these rows of the whole table."""
        values = {argument: array[rows] for argument, array in self.arrays.items()}
        target = self.roles.target
        if target:
            values["y"] = as_target(frame[target[0]] if len(target) == 1 else frame[list(target)])
        if self.roles.weights is not None:
            values["sample_weight"] = as_weights(frame[self.roles.weights])
        if self.roles.groups is not None:
            values["groups"] = as_groups(frame[self.roles.groups])
        return values["y"], values.get("sample_weight"), values.get("groups")


def convert(beside: dict[str, Any]) -> dict[str, np.ndarray]:
    return {argument: _CONVERTERS[argument](values) for argument, values in beside.items()}


def require_length(arrays: dict[str, np.ndarray], n_rows: int) -> None:
    if n_rows == 0:
        raise InputError("The data has no rows.")
    for argument, values in arrays.items():
        if len(values) != n_rows:
            raise InputError(f"X has {n_rows:,} rows but {argument} has {len(values):,}. Give one value for each row.")


def target_names(y: Any, roles: Roles, values: np.ndarray) -> tuple[Any, ...]:
    if roles.target:
        return roles.target
    if isinstance(y, pd.DataFrame):
        return tuple(y.columns)
    if values.ndim == 2:
        return tuple(f"y{output}" for output in range(values.shape[1]))
    return (y.name if isinstance(y, pd.Series) and y.name is not None else "y",)


def _is_name(value: Any, columns: Sequence[Any]) -> bool:
    if isinstance(value, tuple):  # the name of a column under a MultiIndex
        return any(isinstance(name, tuple) and name == value for name in columns)
    return isinstance(value, str | int | np.integer)


def _are_names(value: Any, columns: Sequence[Any]) -> bool:
    """Whether a list names columns. A list of labels repeats itself, or has none that is a column's name."""
    if not isinstance(value, list | tuple | pd.Index) or not all(isinstance(each, str) for each in value):
        return False
    return len(set(value)) == len(value) and not set(value).isdisjoint(columns)


def _names(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, str | int | np.integer) else tuple(value)
