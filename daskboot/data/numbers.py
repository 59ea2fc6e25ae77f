"""Columns that are numbers at heart, as the plain floats that every model takes."""

from typing import Any

import numpy as np
import pandas as pd


def date_columns(frame: pd.DataFrame) -> tuple[Any, ...]:
    return tuple(name for name, dtype in frame.dtypes.items() if dtype.kind in "mM")


def as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Dates as days since 1970, durations as days, and nullable numbers and booleans as floats with NaN."""
    changed = {name: _days(frame[name]) for name in date_columns(frame)}
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "biuf" and not isinstance(dtype, np.dtype):
            changed[name] = frame[name].to_numpy(np.float64, na_value=np.nan)
    if not changed:
        return frame
    columns = {name: changed.get(name, column.array) for name, column in frame.items()}
    return pd.DataFrame(columns, frame.index, copy=False)


def _days(column: pd.Series) -> np.ndarray:
    """In one unit first, so that the result does not depend on the unit that was stored."""
    if column.dtype.kind == "m":
        return column.to_numpy("timedelta64[us]") / np.timedelta64(1, "D")
    return (column.to_numpy("datetime64[us]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
