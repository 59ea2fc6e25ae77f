"""Whatever users hold, as the arrays of a `Dataset`. Nothing is copied that is already in shape."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from daskboot.data.text import composed_array
from daskboot.data.types import ColumnName, Dtype, Table
from daskboot.errors import InputError

_BOXED_NUMBERS = ("floating", "mixed-integer-float", "decimal")
_SAMPLED_ROWS = 256  # from which the size of Python objects is estimated


def as_features(X: object) -> Table:
    """An array, a CSR matrix or a Series, from features that have no named columns."""
    if isinstance(X, pd.Series):
        return X
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return X.tocsr()
    if isinstance(X, list | tuple) and X and isinstance(X[0], str | bytes | dict):
        return pd.Series(X, dtype=object)
    return _as_array(X, "X")


def as_target(y: object) -> np.ndarray:
    values = _as_values(y, "y")
    if values.ndim > 2 or (values.ndim == 2 and values.shape[1] == 0):
        raise InputError(f"y has shape {values.shape}. Give a value, or a row of outputs, for each row.")
    if values.dtype.kind not in "biufOUSMm":
        raise InputError(f"The target holds {values.dtype} values. Turn them into real numbers or labels.")
    if values.dtype == object and infer_dtype(values.ravel()).startswith("mixed"):
        kinds = sorted({type(value).__name__ for value in values[~pd.isna(values)]})
        raise InputError(f"The target holds {' and '.join(kinds)} values. Give all numbers, or all text.")
    return composed_array(values)


def as_weights(weights: object) -> np.ndarray:
    values = _as_column(weights, "sample_weight")
    if values.dtype.kind not in "biuf" and not pd.isna(values).all():
        raise InputError(f"sample_weight must be numbers, but it holds values such as {values[0]!r}.")
    return values.astype(np.float64, copy=False)


def as_groups(groups: object) -> np.ndarray:
    values = _as_column(groups, "groups")
    if values.dtype.kind == "f" and (np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
        raise InputError(
            "The groups are numbers too long for floating point, so different groups may have become equal. "
            "Store them as text or as 64-bit integers (for a CSV file, name the column in --text)."
        )
    return composed_array(values)


def _as_column(column: object, argument: str) -> np.ndarray:
    values = _as_values(column, argument)
    if values.ndim != 1:
        raise InputError(f"{argument} has shape {values.shape}. Give one value for each row.")
    return values


def with_dtypes(frame: pd.DataFrame, dtypes: dict[ColumnName, Dtype]) -> pd.DataFrame:
    """Like `astype`, but for its taking two orders of the same categories for one dtype."""
    frame = frame.copy(deep=False)
    for position, (name, found) in enumerate(frame.dtypes.items()):
        wanted = dtypes.get(name, found)
        if isinstance(found, pd.CategoricalDtype) and isinstance(wanted, pd.CategoricalDtype):
            frame.isetitem(position, frame[name].array.set_categories(wanted.categories, wanted.ordered))
        elif found != wanted:
            frame.isetitem(position, frame[name].astype(wanted).array)
    return frame


def n_bytes(values: Table | None) -> int:
    """The memory that a container takes, with that of Python objects estimated from a sample."""
    if values is None:
        return 0
    if isinstance(values, np.ndarray):
        return values.nbytes
    if sparse.issparse(values):
        return int(values.data.nbytes + values.indices.nbytes + values.indptr.nbytes)
    frame = values.to_frame() if isinstance(values, pd.Series) else values
    total = int(frame.memory_usage(index=False).sum())
    boxed = np.flatnonzero(frame.dtypes == np.dtype(object))
    if len(boxed) and len(frame):
        sample = frame.iloc[:: len(frame) // _SAMPLED_ROWS + 1, boxed]
        total += int(sample.memory_usage(index=False, deep=True).sum() * len(frame) / len(sample))
    return total


def _as_values(values: object, argument: str) -> np.ndarray:
    if isinstance(values, pd.DataFrame) and values.shape[1]:
        columns = [_as_values(column, argument) for _, column in values.items()]
        array = columns[0] if len(columns) == 1 else np.column_stack(columns)
    elif isinstance(values, pd.Series) and values.dtype.kind == "O" and values.dtype != object:
        array = _shared_objects(values)
    elif isinstance(values, sparse.sparray | sparse.spmatrix):
        array = values.toarray()
    else:
        array = _as_array(values, argument)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    return _unboxed(array) if array.dtype == object else array


def _shared_objects(column: pd.Series) -> np.ndarray:
    """Text or categories as an array with one Python object per distinct value, not one per row."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return np.asarray(distinct)[codes]


def _unboxed(array: np.ndarray) -> np.ndarray:
    """Numbers that are held as Python objects, as a numeric array. Anything else stays as it is."""
    kind = infer_dtype(array.ravel())
    if kind not in ("integer", "integer-na", "boolean", *_BOXED_NUMBERS):
        return array
    missing = pd.isna(array)
    if kind in _BOXED_NUMBERS or missing.any():
        return np.where(missing, np.nan, array).astype(np.float64)
    return np.array(array.tolist())


def _as_array(values: object, argument: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan if values.dtype.kind in "biuf" else np.array(None), values.data)
    if hasattr(values, "sql_query"):  # a DuckDB relation
        raise InputError(
            f"{argument} is a query of its own, whose rows may come in another order than those of X. "
            "Select all columns in X, and give this one's name."
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {argument} differ in length. Give a rectangular table.") from error
    if array.ndim == 0:
        raise InputError(f"{argument} must hold a value for each row, but it is a {type(values).__name__}.")
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # NumPy would turn the numbers among text into text.
    return array
