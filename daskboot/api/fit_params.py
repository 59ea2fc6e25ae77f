"""Further arguments for the model's `fit`. One with a value for each row is drawn with the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.dataset import Source
from daskboot.data.types import Map
from daskboot.errors import InputError
from daskboot.models.adapters import adapter_for
from daskboot.models.built import name_of, specimen
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import parts
from daskboot.models.offsets import OFFSETS, reaching_predictions, receiver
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
    source.column(name, 0, 0)  # The empty read checks the name, and has the column sent to any workers.
    return pd.concat(run(partial(_column_in_block, source, name), source.blocks(run)))


def require_aligned(values: Any, source: Source, n_rows: int, what: str) -> None:
    """Rows are paired by position, so an array must be as long as the table, and any index the same."""
    if length(values) != n_rows:
        raise InputError(
            f"X has {n_rows:,} rows but {what} has {length(values):,}. Give one value for each row, "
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
        elif length(value) == n_rows or (filtered and length(value) > n_rows):
            require_aligned(value, source, n_rows, f"params[{name!r}]")
            per_row[name] = _as_table(value)
        elif _is_offset(name) and length(value):
            raise InputError(f"X has {n_rows:,} rows but params[{name!r}] has {length(value):,}. Give one for each.")
        else:
            constant[name] = value
    return FitParams(constant, per_row)


def for_predictions(
    params: FitParams, given: Mapping[str, Any], models: Sequence[Estimator], test: Source | None, run: Map
) -> tuple[FitParams, list[str]]:
    """Append the test table's values to each argument that `predict` takes. Note each offset that it does not take."""
    per_row = dict(params.per_row)
    reaching = set()
    notes = []
    for model in map(specimen, models if per_row else ()):
        own = reaching_predictions(model, per_row)
        reaching.update(own)
        notes += [_on_lost_offset(model, name) for name in per_row if _is_offset(name) and name not in own]
    if test is not None:
        per_row |= {name: np.append(per_row[name], _of_test_rows(name, given[name], test, run)) for name in reaching}
    return replace(params, per_row=per_row), list(dict.fromkeys(notes))


def _of_test_rows(name: str, value: object, test: Source, run: Map) -> np.ndarray:
    if not isinstance(value, Column):
        raise InputError(f"The test rows need params[{name!r}] too. Give it as a daskboot.Column of both tables.")
    return read_column(test, value.name, run).to_numpy()


def _is_offset(name: str) -> bool:
    return name.rpartition("__")[2] in OFFSETS


def _on_lost_offset(model: Estimator, name: str) -> str:
    """A note, since a user's class may mean something else by the name. A library's known offset is refused."""
    outer, own_name = receiver(model, name)
    if any(adapter_for(part).predicts_with(part, own_name.rpartition("__")[2]) for part in parts(outer)):
        raise InputError(
            f"{name_of(outer)} cannot hand the offset {name} on to its predictions, which would be wrong without it. "
            "Give the model by itself, in a Pipeline or in a search."
        )
    return f"{name} reaches only the fit, since the predict of {name_of(outer)} takes no argument of that name"


def _column_in_block(source: Source, name: str, block: tuple[int, int]) -> pd.Series:
    return source.column(name, *block)


def length(value: object) -> int:
    """0 for what is no array."""
    if isinstance(value, list | tuple | range):
        return len(value)
    shape = getattr(value, "shape", ())
    return shape[0] if shape else 0


def _as_table(values: Any) -> Any:
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    return values.tocsr() if sparse.issparse(values) else np.asarray(values)
