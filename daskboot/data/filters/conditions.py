"""Conditions that choose rows. As in SQL, a comparison with a missing value is neither true nor false."""

import datetime
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like, is_scalar
from pandas.arrays import BooleanArray

from daskboot.data.arrow import unwrapped
from daskboot.data.text import composed, is_text
from daskboot.data.types import ColumnName
from daskboot.errors import InputError

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EQUALITIES = {"==": operator.eq, "=": operator.eq, "!=": operator.ne, "<>": operator.ne}
COMPARISONS: dict[str, Callable[..., pd.Series]] = {**_EQUALITIES, **ORDERINGS}


@dataclass(frozen=True)
class Check:
    column: ColumnName
    operation: str  # one of COMPARISONS, "in", "null" or "finite"
    values: tuple[object, ...] = ()  # to compare with. Only those of "in" may be many, or None.

    def renamed(self, rename: Callable[[ColumnName], ColumnName]) -> "Check":
        return replace(self, column=rename(self.column))

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        """True, false or unknown, for each row. A column that the frame lacks is unknown throughout."""
        known = np.zeros(len(frame), bool)
        if self.column not in frame:
            return BooleanArray(known, ~known)
        column = unwrapped(frame[self.column])
        missing = column.isna().to_numpy()
        passed = missing & (self.operation == "null" or any(value is None for value in self.values))
        if self.operation != "null" and not missing.all():
            passed[~missing] = self._test(column[~missing])
        return BooleanArray(passed, missing if self.operation in COMPARISONS else known)

    def _test(self, column: pd.Series) -> pd.Series | np.ndarray:
        """The column has no missing values."""
        levels = column
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = unwrapped(column.cat.categories.to_series())
            if not (column.cat.ordered and self.operation in ORDERINGS):
                return np.asarray(self._test(levels), bool)[column.cat.codes]
        try:
            if self.operation == "finite":
                return column.between(-np.inf, np.inf, inclusive="neither")
            values = [value for value in self.values if value is not None]
            kind = infer_dtype(levels)
            if kind in ("date", "datetime") and levels is column:
                column = levels = pd.to_datetime(column)
            elif kind == "string" and not str(values).isascii():
                column = column.map(composed)
            if kind not in ("mixed", "mixed-integer") or levels.map(type).nunique() == 1:
                values = [_cast(value, levels.iloc[0]) for value in values]
            if self.operation != "in":
                return COMPARISONS[self.operation](column, values[0])
            if column.dtype.kind in "iu":  # With a value that the dtype cannot hold, pandas would compare floats.
                limits = np.iinfo(type(column.iloc[0]))
                values = [value for value in values if isinstance(value, int) and limits.min <= value <= limits.max]
                return column.isin(np.array(values, limits.dtype))
            return (column.astype(float) if column.dtype == np.float16 else column).isin(values)
        except (TypeError, ValueError, ArithmeticError, NotImplementedError) as error:
            raise InputError(
                f"The filter does not suit column {self.column!r}, which holds values such as "
                f"{column.iloc[:1].tolist()[0]!r}: {error}. Quote text and dates, and leave numbers unquoted."
            ) from error


@dataclass(frozen=True)
class Condition:
    join: str  # "and", "or", or "not" for a single part
    parts: tuple["Condition | Check", ...]

    @property
    def checks(self) -> list[Check]:
        return [check for part in self.parts for check in ([part] if isinstance(part, Check) else part.checks)]

    @property
    def columns(self) -> list[ColumnName]:
        return list(dict.fromkeys(check.column for check in self.checks))

    def renamed(self, rename: Callable[[ColumnName], ColumnName]) -> "Condition":
        return replace(self, parts=tuple(part.renamed(rename) for part in self.parts))

    def truth(self, frame: pd.DataFrame) -> BooleanArray:
        truths = (part.truth(frame) for part in self.parts)
        return ~next(truths) if self.join == "not" else reduce(getattr(operator, f"{self.join}_"), truths)

    def rows(self, frame: pd.DataFrame) -> np.ndarray:
        """The positions of the rows that pass."""
        return np.flatnonzero(self.truth(frame).to_numpy(bool, na_value=False))


def from_tuples(filters: object) -> Condition:
    """pyarrow's form: a list of (column, operation, value) that must all hold, or a list of such lists."""
    match filters:
        case [str() | int(), str(), _]:
            return from_tuples([filters])
        case [[str() | int(), *_], *_]:
            return Condition("and", tuple(map(_from_triple, filters)))
        case [[*_], *_]:
            return Condition("or", tuple(map(from_tuples, filters)))
    raise _malformed(filters)


def _from_triple(triple: Any) -> Condition | Check:
    match triple:
        case [str() | int() as column, "in" | "not in" as operation, listed] if is_list_like(listed):
            if all(map(is_scalar, values := tuple(listed))):
                check = Check(column, "in", tuple(None if pd.isna(each) else each for each in values))
                return check if operation == "in" else Condition("not", (check,))
        case [str() | int() as column, str() as operation, value] if operation in COMPARISONS and is_scalar(value):
            return compare(column, operation, value)
    raise _malformed(triple)


def compare(column: ColumnName, operation: str, value: object) -> Check:
    if pd.isna(value):
        raise InputError(f'Nothing compares with a missing value. Write "{column} is null" or "{column} is not null".')
    return Check(column, operation, (value,))


def _malformed(filters: object) -> InputError:
    return InputError(
        f'Cannot use {repr(filters)[:200]} as a filter. Give a text such as "year >= 2020 and city in '
        f"['a', 'b']\", or a list of (column, operation, value) with {', '.join(COMPARISONS)}, in or not in."
    )


def _cast(value: Any, example: Any) -> object:
    """The value in the type of a column's `example`. pandas would find other types unequal, and say nothing."""
    if isinstance(value, np.generic):
        value = pd.Series([value]).tolist()[0]
    match example, value:
        case np.floating() | Decimal(), int() | float() | Decimal():
            with np.errstate(over="raise"):
                return type(example)(str(value + 0))  # Adding 0 makes a number of a boolean.
        case Real() | np.bool_(), int() | float() | Decimal():
            return int(value) if math.isfinite(value) and value == int(value) else float(value)
        case pd.Timestamp(), str() | datetime.date():
            moment = pd.Timestamp(datetime.datetime.fromisoformat(value) if isinstance(value, str) else value)
            if moment.tz and not example.tz:
                raise TypeError(f"{value!r} has a time zone, and the column has none")
            return moment if moment.tz else moment.tz_localize(example.tz)
        case datetime.timedelta(), str() | datetime.time() | datetime.timedelta() if not str(value).isdigit():
            return pd.Timedelta(value if isinstance(value, datetime.timedelta) else str(value))
        case datetime.time(), str():
            return datetime.time.fromisoformat(value)
        case pd.Period(), str() | datetime.date() | pd.Period():
            return pd.Period(value, example.freq)
        case UUID(), str():
            return UUID(value)
        case bytes(), str() | UUID():
            return value.encode() if isinstance(value, str) and is_text(example) else UUID(str(value)).bytes
    if not isinstance(value, type(example)):
        raise TypeError(f"{value!r} is of another type")
    return composed(value)
