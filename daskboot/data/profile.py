"""What each feature holds. The profiles of consecutive blocks add up, so file layout does not show."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from daskboot.data.text import is_text
from daskboot.data.types import ColumnName, Table

Kind = Literal["numbers", "dates", "durations", "text", "vectors", "objects", "nothing"]

# Past either limit a column is no set of levels, and its values stay on the worker that read them.
MAX_COUNTED_LEVELS = 100_000
MAX_COUNTED_CHARACTERS = 2_000_000

_KIND_OF_DTYPE: dict[str, Kind] = {**dict.fromkeys("biuf", "numbers"), "M": "dates", "m": "durations"}
_KIND_OF_OBJECTS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "boolean"), "numbers"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "dates"),
    **dict.fromkeys(("timedelta64", "timedelta", "time"), "durations"),
    **dict.fromkeys(("string", "categorical", "interval"), "text"),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid|guid|key|no|nr|number)\.?|index|idx|obs|row"
    r"|(row|user|customer|record)[\W_]?(id|names?|num)"
    r"|unnamed: \d+(\.\d+)?|level_0|__index_level_\d+__)|.*[a-z](Id|ID|No|Number)"
)
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class ColumnProfile:
    kind: Kind
    n_values: int
    n_missing: int
    n_infinite: int = 0
    low: float = np.inf  # of the finite values; dates and durations count in seconds
    high: float = -np.inf
    is_code: bool = False  # whether it holds whole numbers under an identifier's name
    counts_up: bool = False  # whether each value is the one before it plus 1
    has_clock: bool = False  # whether dates or durations are finer than whole days
    levels: Counter[Hashable] | None = None  # of text and of codes, unless too many
    n_words: int = 0  # in all the values of a text
    spells_fractions: bool = False  # whether a text is all numbers, some with decimals
    width: int = 0  # of vectors

    def __add__(self, later: "ColumnProfile") -> "ColumnProfile":
        kinds = {self.kind, later.kind} - {"nothing"} or {self.kind}
        levels = None
        if self.levels is not None and later.levels is not None:
            levels = _unless_too_many(self.levels + later.levels)
        if kinds & {"vectors", "objects"} and (len(kinds) > 1 or len({self.width, later.width} - {0}) > 1):
            kinds = {"objects"}
        filled = [part for part in (self, later) if part.n_values]
        return ColumnProfile(
            kind=kinds.pop() if len(kinds) == 1 else "text",
            n_values=self.n_values + later.n_values,
            n_missing=self.n_missing + later.n_missing,
            n_infinite=self.n_infinite + later.n_infinite,
            low=min(self.low, later.low),
            high=max(self.high, later.high),
            is_code=self.is_code and later.is_code,
            counts_up=self.counts_up and later.counts_up and later.low == self.high + 1,
            has_clock=self.has_clock or later.has_clock,
            levels=levels,
            n_words=self.n_words + later.n_words,
            spells_fractions=all(part.spells_fractions for part in filled),
            width=max(self.width, later.width),
        )


@dataclass(frozen=True)
class Profile:
    columns: dict[ColumnName, ColumnProfile]  # empty unless the features are a dense table
    largest_target: float  # in magnitude; 0 for labels

    @classmethod
    def of(cls, X: Table, y: np.ndarray) -> "Profile":
        largest = float(np.abs(y.astype(float)).max()) if y.dtype.kind in "iuf" else 0.0
        if not is_dense_table(X):
            return cls({}, largest)
        return cls({name: _profile(name, column) for name, column in pd.DataFrame(X, copy=False).items()}, largest)

    def __add__(self, later: "Profile") -> "Profile":
        columns = {name: column + later.columns[name] for name, column in self.columns.items()}
        return Profile(columns, max(self.largest_target, later.largest_target))


def is_dense_table(X: Table) -> bool:
    return X.ndim == 2 and not sparse.issparse(X)


def is_identifier_name(name: ColumnName) -> bool:
    """Whether a column is called something like id, customer_id, OrderNo or Unnamed: 0."""
    return isinstance(name, str) and _IDENTIFIER_NAME.fullmatch(name) is not None


def as_floats(column: pd.Series, kind: Kind, unit: Literal["s", "D"] = "s") -> np.ndarray:
    """A column with NaN for what is missing. Dates count in `unit` from 1970, and durations in `unit`."""
    if kind == "dates":
        return (_as_dates(column).to_numpy("datetime64[us]") - np.datetime64("1970-01-01")) / np.timedelta64(1, unit)
    if kind == "durations":
        durations = column.map(str, na_action="ignore") if column.dtype == object else column  # also times of day
        return pd.to_timedelta(durations).to_numpy("timedelta64[us]") / np.timedelta64(1, unit)
    return column.to_numpy(np.float64, na_value=np.nan)


def _as_dates(column: pd.Series) -> pd.Series:
    if infer_dtype(column) == "period":
        return pd.Series(pd.PeriodIndex(column).to_timestamp())
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return column
    return pd.to_datetime(column, utc=True, format="ISO8601")


def _profile(name: ColumnName, column: pd.Series) -> ColumnProfile:
    values = column.dropna() if column.hasnans else column
    n_missing = len(column) - len(values)
    if values.empty:
        return ColumnProfile("nothing", 0, n_missing, levels=Counter())
    kind = _kind(values)
    if kind == "objects":
        return _profile_of_objects(values, n_missing)
    if kind == "text":
        levels = _counted(values)
        n_words = sum(count * (str(level).count(" ") + 1) for level, count in levels.items())
        text = ColumnProfile(kind, len(values), n_missing, levels=_unless_too_many(levels), n_words=n_words)
        return replace(text, spells_fractions=values.dtype != "category" and _spell_fractions(list(levels)))
    floats = as_floats(values, kind)
    is_finite = np.isfinite(floats)
    finite = floats if is_finite.all() else floats[is_finite]
    is_code = kind == "numbers" and is_identifier_name(name) and not (finite % 1).any()
    is_written = kind == "dates" and isinstance(values.iloc[0], str)  # Another block may show that it is text.
    return ColumnProfile(
        kind=kind,
        n_values=len(values),
        n_missing=n_missing,
        n_infinite=len(floats) - len(finite),
        low=float(finite.min(initial=np.inf)),
        high=float(finite.max(initial=-np.inf)),
        is_code=is_code,
        counts_up=kind == "numbers" and _counts_up(finite),
        has_clock=kind != "numbers" and bool((finite % SECONDS_PER_DAY).any()),
        levels=_unless_too_many(_counted(values)) if is_code or is_written else None,
    )


def _profile_of_objects(values: pd.Series, n_missing: int) -> ColumnProfile:
    """Objects are vectors if each is an array of as many floats, as `pandas.read_parquet` gives embeddings."""
    objects = ColumnProfile("objects", len(values), n_missing)
    try:
        matrix = np.array(values.tolist())
    except ValueError:
        return objects
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not matrix.size:
        return objects
    n_missing += int(np.isnan(matrix).sum())
    return ColumnProfile("vectors", len(values), n_missing, int(np.isinf(matrix).sum()), width=matrix.shape[1])


def _spell_fractions(levels: list[Hashable]) -> bool:
    try:
        numbers = np.array(levels, np.float64)
    except (TypeError, ValueError):
        return False
    return bool(np.isfinite(numbers).all() and (numbers % 1).any())


def _kind(values: pd.Series) -> Kind:
    if values.dtype.kind in _KIND_OF_DTYPE:
        return _KIND_OF_DTYPE[values.dtype.kind]
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "text"
    inferred = infer_dtype(values)
    if inferred.startswith("mixed") and inferred not in _KIND_OF_OBJECTS:
        return "text" if all(isinstance(value, str | int | float) for value in values) else "objects"
    if inferred == "bytes" and all(map(is_text, values)):
        return "text"
    if inferred == "string" and _are_iso_dates(values):
        return "dates"
    return _KIND_OF_OBJECTS.get(inferred, "objects")


def _are_iso_dates(texts: pd.Series) -> bool:
    """Whether all texts are ISO dates, which `pandas.read_csv` leaves as text."""
    if not _ISO_DATE.fullmatch(texts.iloc[0]) or not texts.str.fullmatch(_ISO_DATE.pattern).all():
        return False
    return bool(pd.to_datetime(texts, utc=True, format="ISO8601", errors="coerce").notna().all())


def _counts_up(values: np.ndarray) -> bool:
    return len(values) > 0 and values[-1] - values[0] == len(values) - 1 and bool((np.diff(values) == 1).all())


def _counted(values: pd.Series) -> Counter[Hashable]:
    counts = values.value_counts(sort=False)
    return Counter(counts[counts > 0].to_dict())


def _unless_too_many(levels: Counter[Hashable]) -> Counter[Hashable] | None:
    if len(levels) > MAX_COUNTED_LEVELS:
        return None
    n_characters = sum(len(level) for level in levels if isinstance(level, str | bytes))
    return levels if n_characters <= MAX_COUNTED_CHARACTERS else None
