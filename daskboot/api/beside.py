"""Values with one entry for each row that are neither features nor target: strata, and arguments for `fit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.dataset import Source
from daskboot.data.types import Map
from daskboot.errors import InputError
from daskboot.problem import FitParams


@dataclass(frozen=True)
class Column:
    """A column of the table, as an argument for the model's `fit`.

    Give it as a value in `params`. Its values are drawn with the rows. It is no feature, unless `features` names it.

    Parameters
    ----------
    name : str
        The column's name.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> patients = load_diabetes(as_frame=True, scaled=False).frame
    >>> result = daskboot.bias_variance(Ridge(), patients, "target", params={"sample_weight": daskboot.Column("age")})
    >>> result.to_dict()["data"]["n_features"]
    9
    """

    name: str


def read_column(source: Source, name: str, run: Map) -> pd.Series:
    """A whole column, read where the rows are."""
    source.column(name, 0, 0)  # This checks the name, and has the column sent along to any workers.
    return pd.concat(run(partial(_column_in_block, source, name), source.blocks(run)))


def require_aligned(values: Any, source: Source, n_rows: int, what: str) -> None:
    """Rows are paired by position, so an array must be as long as the table, and any index the same."""
    if _length(values) != n_rows:
        raise InputError(
            f"X has {n_rows:,} rows but {what} has {_length(values):,}. Give one value for each row, "
            "or name a column, as you must together with filters."
        )
    if isinstance(values, pd.Series | pd.DataFrame) and source.in_memory:
        rows = source.read()
        if isinstance(rows.X, pd.Series | pd.DataFrame) and not values.index.equals(rows.index):
            raise InputError(f"X and {what} have different indexes. Align them, or pass an array to pair by position.")


def fit_params(params: Mapping[str, Any], source: Source, n_rows: int, filtered: bool, run: Map) -> FitParams:
    """Sort the arguments for `fit`. As in scikit-learn, one that is as long as the table has a value for each row."""
    constant = {}
    per_row = {}
    for name, value in params.items():
        if isinstance(value, Column):
            per_row[name] = read_column(source, value.name, run).to_numpy()
        elif _length(value) == n_rows or (filtered and _length(value) > n_rows):
            require_aligned(value, source, n_rows, f"params[{name!r}]")
            per_row[name] = _as_table(value)
        else:
            constant[name] = value
    return FitParams(constant, per_row)


def _column_in_block(source: Source, name: str, block: tuple[int, int]) -> pd.Series:
    return source.column(name, *block)


def _length(value: object) -> int:
    """0 for what is no array."""
    if isinstance(value, list | tuple):
        return len(value)
    shape = getattr(value, "shape", ())
    return shape[0] if shape else 0


def _as_table(values: Any) -> Any:
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    return values.tocsr() if sparse.issparse(values) else np.asarray(values)
