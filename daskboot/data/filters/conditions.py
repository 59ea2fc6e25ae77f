"""Conditions that choose rows. As in SQL, a comparison with a missing value is neither true nor false."""

import datetime
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.arrays import BooleanArray

from daskboot.data.text import composed
from daskboot.data.types import ColumnName
from daskboot.errors import InputError

COMPARISONS: dict[str, Callable[..., pd.Series]] = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
_DATES = ("datetime64", "datetime", "date")
_DURATIONS = ("timedelta64", "timedelta")

Join = Callable[[BooleanArray, BooleanArray], BooleanArray]


class Condition(ABC):
    @property
    @abstractmethod
    def columns(self) -> list[ColumnName]: ...

    @abstractmethod
    def renamed(self, names: Mapping[str, str]) -> "Condition":
        """The same condition on columns of other names."""

    @abstractmethod
    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        """True, false or unknown, for each row. A column that the frame lacks is unknown throughout."""

    def rows(self, frame: pd.DataFrame) -> np.ndarray:
        """The positions of the rows that pass."""
        return np.flatnonzero(self.truth(frame).to_numpy(bool, na_value=False))


@dataclass(frozen=True)
class Check(Condition):
    column: ColumnName
    operation: str  # a key of COMPARISONS, "in", "null" or "finite"
    value: object = None  # to compare with
    among: tuple[object, ...] = ()  # for "in"

    @property
    def columns(self) -> list[ColumnName]:
        return [self.column]

    def renamed(self, names: Mapping[str, str]) -> Condition:
        return replace(self, column=names[str(self.column)]) if self.column in names else self

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        known = np.zeros(len(frame), bool)
        if self.column not in frame:
            return BooleanArray(known, ~known)
        missing = frame[self.column].isna().to_numpy()
        if self.operation == "null":
            return BooleanArray(missing, known)
        passed = np.zeros(len(frame), bool)
        if self.operation == "in" and None in self.among:
            passed[missing] = True
        if not missing.all():
            passed[~missing] = self._test(frame[self.column][~missing])
        return BooleanArray(passed, missing if self.operation in COMPARISONS else known)

    def _test(self, column: pd.Series) -> pd.Series | np.ndarray:
        if isinstance(column.dtype, pd.CategoricalDtype) and not self._follows_order(column.dtype):
            return np.asarray(self._test(column.cat.categories.to_series()), bool)[column.cat.codes]
        kind = infer_dtype(column.cat.categories if column.dtype == "category" else column)
        try:
            if kind in _DATES:
                column = pd.to_datetime(column)
            elif kind == "decimal":
                column = column.astype(float)
            elif kind == "string" and not all(str(each).isascii() for each in (self.value, *self.among)):
                column = column.map(composed)
            if self.operation == "finite":
                return column.between(-np.inf, np.inf, inclusive="neither")
            if self.operation == "in":
                return column.isin([_like(column, kind, each) for each in self.among if each is not None])
            return COMPARISONS[self.operation](column, _like(column, kind, self.value))
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise InputError(
                f"The filter does not suit column {self.column!r}, which holds values such as "
                f"{column.iloc[:1].tolist()[0]!r}: {error}. Quote text and dates, and leave numbers unquoted."
            ) from error

    def _follows_order(self, dtype: pd.CategoricalDtype) -> bool:
        return bool(dtype.ordered) and self.operation in ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Not(Condition):
    condition: Condition

    @property
    def columns(self) -> list[ColumnName]:
        return self.condition.columns

    def renamed(self, names: Mapping[str, str]) -> Condition:
        return Not(self.condition.renamed(names))

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        return ~self.condition.truth(frame)


@dataclass(frozen=True)
class Joint(Condition):
    join: Join  # operator.and_ or operator.or_
    conditions: tuple[Condition, ...]

    @property
    def columns(self) -> list[ColumnName]:
        return list(dict.fromkeys(name for condition in self.conditions for name in condition.columns))

    def renamed(self, names: Mapping[str, str]) -> Condition:
        return Joint(self.join, tuple(condition.renamed(names) for condition in self.conditions))

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        return reduce(self.join, (condition.truth(frame) for condition in self.conditions))


def from_tuples(filters: object) -> Condition:
    """pyarrow's form: a list of (column, operation, value) that must all hold, or a list of such lists."""
    if not isinstance(filters, list | tuple) or not filters:
        raise _malformed(filters)
    if _is_triple(filters):
        return _from_triple(*filters)
    if all(map(_is_triple, filters)):
        return Joint(operator.and_, tuple(_from_triple(*triple) for triple in filters))
    if all(isinstance(each, list | tuple) and all(map(_is_triple, each)) for each in filters):
        return Joint(operator.or_, tuple(map(from_tuples, filters)))
    raise _malformed(filters)


def _is_triple(item: object) -> bool:
    if not isinstance(item, list | tuple) or len(item) != 3:
        return False
    return isinstance(item[0], str | int) and isinstance(item[1], str)


def _from_triple(column: ColumnName, operation: str, value: object) -> Condition:
    if operation in ("in", "not in") and isinstance(value, Iterable) and pd.api.types.is_list_like(value):
        values = tuple(value)
        if all(map(pd.api.types.is_scalar, values)):
            check = Check(column, "in", among=tuple(None if pd.isna(each) else each for each in values))
            return check if operation == "in" else Not(check)
    elif operation in COMPARISONS and pd.api.types.is_scalar(value):
        return compare(column, operation, value)
    raise _malformed((column, operation, value))


def compare(column: ColumnName, operation: str, value: object) -> Condition:
    if pd.isna(value):
        raise InputError(f'Nothing compares with a missing value. Write "{column} is null" or "{column} is not null".')
    return Check(column, operation, value)


def _malformed(filters: object) -> InputError:
    return InputError(
        f'Cannot use {repr(filters)[:200]} as a filter. Give a text such as "year >= 2020 and city in '
        f"['a', 'b']\", or a list of (column, operation, value) with {', '.join(COMPARISONS)}, in or not in."
    )


def _like(column: pd.Series, kind: str, value: object) -> object:
    """The value in the column's terms. pandas would find text and numbers unequal, and say nothing."""
    if kind in _NUMBERS and isinstance(value, Real | Decimal | np.bool_):
        return float(value) if isinstance(value, Decimal) else value
    if kind in _DATES and isinstance(value, str | datetime.date | np.datetime64):
        moment = pd.Timestamp(datetime.datetime.fromisoformat(value) if isinstance(value, str) else value)
        return moment if moment.tz else moment.tz_localize(column.dt.tz)
    if kind in _DURATIONS and isinstance(value, str | datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value)
    if kind in (*_NUMBERS, *_DATES, *_DURATIONS) or (kind == "string" and not isinstance(value, str)):
        raise TypeError(f"{value!r} is of another type")
    return composed(value)
