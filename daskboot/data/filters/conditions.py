"""Conditions that choose rows. As in SQL, a comparison with a gap is neither true nor false."""

import datetime
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.arrays import BooleanArray

from daskboot.errors import InputError

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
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


class Condition(ABC):
    @property
    @abstractmethod
    def columns(self) -> list[Any]: ...

    @abstractmethod
    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        """True, false or unknown, for each row. A column that the frame lacks is unknown throughout."""

    def rows(self, frame: pd.DataFrame) -> np.ndarray:
        """The positions of the rows that pass."""
        return np.flatnonzero(self.truth(frame).to_numpy(bool, na_value=False))


@dataclass(frozen=True)
class Check(Condition):
    column: Any
    operation: str  # a key of COMPARISONS, "in", "null" or "finite"
    value: Any = None

    @property
    def columns(self) -> list[Any]:
        return [self.column]

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        known, unknown = np.zeros(len(frame), bool), np.ones(len(frame), bool)
        if self.column not in frame:
            return BooleanArray(known, unknown)
        gaps = frame[self.column].isna().to_numpy()
        if self.operation == "null":
            return BooleanArray(gaps, known)
        passed = np.zeros(len(frame), bool)
        if self.operation == "in" and None in self.value:
            passed[gaps] = True
        if not gaps.all():
            passed[~gaps] = self._test(frame[self.column][~gaps])
        return BooleanArray(passed, gaps if self.operation in COMPARISONS else known)

    def _test(self, column: pd.Series) -> Any:
        if isinstance(column.dtype, pd.CategoricalDtype) and not self._follows_order(column.dtype):
            return np.asarray(self._test(column.cat.categories.to_series()), bool)[column.cat.codes]
        kind = infer_dtype(column.cat.categories if column.dtype == "category" else column)
        try:
            if kind in _DATES:
                column = pd.to_datetime(column)
            elif kind == "decimal":
                column = column.astype(float)
            if self.operation == "finite":
                return column.between(-np.inf, np.inf, inclusive="neither")
            if self.operation == "in":
                return column.isin([_like(column, kind, each) for each in self.value if each is not None])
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
    def columns(self) -> list[Any]:
        return self.condition.columns

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        return ~self.condition.truth(frame)


@dataclass(frozen=True)
class Joint(Condition):
    join: Callable[[Any, Any], Any]  # operator.and_ or operator.or_
    conditions: tuple[Condition, ...]

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys(name for condition in self.conditions for name in condition.columns))

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        return reduce(self.join, (condition.truth(frame) for condition in self.conditions))


def from_tuples(filters: Any) -> Condition:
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


def _is_triple(item: Any) -> bool:
    if not isinstance(item, list | tuple) or len(item) != 3:
        return False
    return isinstance(item[0], str | int) and isinstance(item[1], str)


def _from_triple(column: Any, operation: str, value: Any) -> Condition:
    if operation in ("in", "not in") and pd.api.types.is_list_like(value):
        values = tuple(value)
        if all(map(pd.api.types.is_scalar, values)):
            check = Check(column, "in", tuple(None if pd.isna(each) else each for each in values))
            return check if operation == "in" else Not(check)
    elif operation in COMPARISONS and pd.api.types.is_scalar(value):
        return compare(column, operation, value)
    raise _malformed((column, operation, value))


def compare(column: Any, operation: str, value: Any) -> Condition:
    if pd.isna(value):
        raise InputError(f'Nothing compares with a gap. Write "{column} is null" or "{column} is not null".')
    return Check(column, operation, value)


def _malformed(filters: Any) -> InputError:
    return InputError(
        f'Cannot use {repr(filters)[:200]} as a filter. Give a text such as "year >= 2020 and city in '
        f"['a', 'b']\", or a list of (column, operation, value) with {', '.join(COMPARISONS)}, in or not in."
    )


def _like(column: pd.Series, kind: str, value: Any) -> Any:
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
    return value
