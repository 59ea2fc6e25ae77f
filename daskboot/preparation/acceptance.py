"""Whether a bare estimator can be fitted on a table as it is."""

import numpy as np
import pandas as pd

from daskboot.data.dataset import Source
from daskboot.data.profile import ColumnProfile, is_dense_table
from daskboot.data.types import ColumnName, Dtype, Map, Table
from daskboot.models.estimator import Estimator
from daskboot.preparation.needs import Needs, takes_missing


def accepts(model: Estimator, source: Source, run: Map) -> bool:
    source.survey(labels=False, run=run)
    X = source.read(0, None if source.in_memory else 0).X
    if not is_dense_table(X) or _plainly_accepts(model, X, source.in_memory):
        return True
    needs = Needs.of(model, dtypes_of(X))
    # In a file, digits that are text were stored or declared as such. In memory, NumPy's conversion decides.
    converts = (needs.converts_objects or isinstance(X, np.ndarray)) and not source.from_files
    profiles = source.profile(run).columns
    for name, values in pd.DataFrame(X, copy=False).items():
        column = profiles[name]
        if column.n_missing and not needs.takes_missing:
            return False
        if column.n_infinite and not needs.takes_infinity:
            return False
        is_readable = is_number(values.dtype) or name in needs.own_categories
        has_refused_levels = needs.splits_categories and isinstance(values.dtype, pd.CategoricalDtype)
        if not is_readable and (has_refused_levels or not (converts and _become_floats(values, column))):
            return False
    return True


def is_number(dtype: Dtype) -> bool:
    return dtype.kind in "biuf"


def dtypes_of(X: Table) -> dict[ColumnName, Dtype]:
    return pd.DataFrame(X[:0]).dtypes.to_dict()


def _plainly_accepts(model: Estimator, X: Table, has_rows: bool) -> bool:
    """The quick answer for a table of numbers, which takes no profile."""
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else {X.dtype}
    if not all(map(is_number, dtypes)):
        return False
    if all(isinstance(dtype, np.dtype) and dtype.kind != "f" for dtype in dtypes):  # They can hold no NaN.
        return True
    if not has_rows:
        return takes_missing(model)
    values = X.to_numpy(np.float64, na_value=np.nan) if isinstance(X, pd.DataFrame) else X
    return bool(np.isfinite(values.min()) and np.isfinite(values.max()))


def _become_floats(values: pd.Series, column: ColumnProfile) -> bool:
    """Whether NumPy converts a column. Of one that is not in memory, only the levels are at hand."""
    if column.kind not in ("numbers", "text", "nothing"):
        return False
    if values.empty and column.levels is None:
        return column.kind == "numbers"
    try:
        np.asarray(list(column.levels or ()) if values.empty else values, np.float64)
    except (TypeError, ValueError):
        return False
    return True
