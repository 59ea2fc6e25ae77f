"""Reading a pipeline's transformers, one after another, into a table that all resamples share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.pipeline import Pipeline

from daskboot.data.types import Table
from daskboot.engines.base import Rule, any_value, anything, require
from daskboot.engines.numerics.arrays import incomplete_columns
from daskboot.engines.numerics.basis import row_numbers
from daskboot.engines.numerics.recoding import dense_of
from daskboot.engines.wrappers.columns import Columns, RowSets
from daskboot.engines.wrappers.components import Components
from daskboot.engines.wrappers.encoders import RARE_LEVELS, encoded
from daskboot.engines.wrappers.powers import Powers
from daskboot.engines.wrappers.recoders import SCALERS, Apply, Impute, Indicate, Scale
from daskboot.engines.wrappers.selection import Selection
from daskboot.engines.wrappers.shared_table import Placed, SharedTable
from daskboot.errors import Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem

ENCODERS = ("OneHotEncoder", "OrdinalEncoder")
SELECTORS = ("SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe")
_SAMPLING_ERRORS = 4  # by which a resample's share of stored values may differ from the table's


def _is_univariate_test(func: Any) -> bool:
    from sklearn.feature_selection import chi2, f_classif, f_regression

    return func in (chi2, f_classif, f_regression)


_ENCODING: dict[str, Rule] = {
    **any_value("categories", "handle_unknown"),
    "dtype": lambda dtype: np.dtype(dtype).kind in "iuf",
}
_SELECTING: dict[str, Rule] = {
    **any_value("k", "percentile", "alpha"),
    # These draw nothing, and take the rows in any order.
    "score_func": _is_univariate_test,
}
PARAMETERS: dict[str, dict[str, Rule]] = {
    "Pipeline": any_value("steps", "memory", "verbose", "transform_input"),
    "ColumnTransformer": {
        **any_value("transformers", "remainder", "sparse_threshold", "n_jobs", "verbose"),
        **any_value("verbose_feature_names_out", "force_int_remainder_cols"),
        "transformer_weights": (None,),
    },
    "SimpleImputer": {
        **any_value("missing_values", "fill_value", "copy", "add_indicator", "keep_empty_features"),
        "strategy": ("mean", "median", "most_frequent", "constant"),
    },
    "StandardScaler": any_value("copy", "with_mean", "with_std"),
    "MinMaxScaler": {**any_value("copy", "feature_range"), "clip": (False,)},
    "MaxAbsScaler": {"copy": anything, "clip": (False,)},
    "RobustScaler": any_value("copy", "with_centering", "with_scaling", "quantile_range", "unit_variance"),
    "OneHotEncoder": {**_ENCODING, **any_value("drop", "sparse_output", "feature_name_combiner", *RARE_LEVELS)},
    "OrdinalEncoder": {
        **_ENCODING,
        **any_value("unknown_value", "encoded_missing_value"),
        **dict.fromkeys(RARE_LEVELS, (None,)),
    },
    "PCA": {
        **any_value("copy", "whiten", "tol", "iterated_power", "n_oversamples", "power_iteration_normalizer"),
        "random_state": anything,
        "n_components": lambda size: size is None or (isinstance(size, Real) and float(size) > 0),
        "svd_solver": ("auto", "full", "covariance_eigh"),
    },
    **dict.fromkeys(SELECTORS, _SELECTING),
    "Normalizer": any_value("norm", "copy"),
    "Binarizer": any_value("threshold", "copy"),
    "PolynomialFeatures": any_value("degree", "interaction_only", "include_bias", "order"),
    "FunctionTransformer": {
        **any_value("inverse_func", "validate", "accept_sparse", "check_inverse", "feature_names_out"),
        **any_value("kw_args", "inv_kw_args"),
        # Anyone else's function may look at several rows at once.
        "func": lambda func: (
            func is None or isinstance(func, np.ufunc) or getattr(func, "__module__", "").startswith("daskboot.")
        ),
    },
}


def steps_of(model: Estimator, problem: Problem) -> list[Estimator]:
    """The steps in front of a model, if it is a pipeline."""
    if type(model) is not Pipeline:
        return []
    if problem.weights is not None and get_config()["enable_metadata_routing"]:
        raise Unsupported("With metadata routing, sample weights may go to any step.")
    return [step for _, step in model.steps[:-1]]


def read(steps: Sequence[Estimator], shared: SharedTable, keeps_frame: bool = False) -> SharedTable:
    """The table after some more steps. Raises `Unsupported` if no recoding equals refitting them.

    It is a matrix of numbers, unless it `keeps_frame`.
    """
    pending = list(_flattened(steps))
    try:
        while pending:
            step = pending.pop(0)
            name = type(step).__name__
            if shared.mixer is not None:
                raise Unsupported(f"{name} follows a step that mixes the columns anew for each resample.")
            if shared.merges_levels:
                raise Unsupported(f"{name} follows an encoder that merges rare levels anew for each resample.")
            if name == "SimpleImputer" and pending and type(pending[0]).__name__ in ENCODERS:
                shared = encoded(pending.pop(0), shared, step)
            else:
                shared = _READERS.get(name, _row_by_row)(step, shared)
        if keeps_frame and isinstance(shared.table, pd.DataFrame):
            return shared
        return replace(shared, table=shared.matrix())
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Unsupported(f"The pipeline's steps failed on the whole table: {error}") from error


def _flattened(steps: Sequence[Estimator]) -> Iterator[Estimator]:
    for step in steps:
        if step is None or (isinstance(step, str) and step == "passthrough"):
            continue
        name = type(step).__name__
        if name not in PARAMETERS or library(step) != "sklearn":
            raise Unsupported(f"{name} must be refitted on each resample.")
        require(step, PARAMETERS[name])
        if name == "Pipeline":
            yield from _flattened([inner for _, inner in step.steps])
        else:
            yield step


def _row_by_row(step: Estimator, shared: SharedTable) -> SharedTable:
    return replace(shared, table=clone(step).fit_transform(shared.fixed_table(step)))


def _applied(step: Estimator, shared: SharedTable) -> SharedTable:
    """A FunctionTransformer. Behind an imputer, it also changes the values that each resample fills in."""
    if step.func is None:
        return shared
    only_imputed = bool(shared.filled) and all(isinstance(each.recoder, Impute | Indicate) for each in shared.recoders)
    if not only_imputed or not isinstance(step.func, np.ufunc) or step.kw_args:
        return _row_by_row(step, shared)
    values = shared.dense()
    with np.errstate(all="ignore"):
        applied = step.func(values)
    if sparse.issparse(shared.table) or applied.dtype != float or (np.isnan(applied) != np.isnan(values)).any():
        raise Unsupported("The function behind the imputer changes which values are missing, or their type.")
    return replace(shared, table=applied).then(Apply(step.func))


def _numbers(shared: SharedTable) -> tuple[SharedTable, np.ndarray]:
    """The table as a matrix, and a dense copy of that."""
    shared = replace(shared, table=shared.matrix())
    values = shared.dense()
    if np.isinf(values).any():
        raise Unsupported("The features have infinite values.")
    return shared, values


def _scaled(step: Estimator, shared: SharedTable) -> SharedTable:
    shared, values = _numbers(shared)
    return shared.then(Scale(step, Columns(values)))


def _projected(step: Estimator, shared: SharedTable) -> SharedTable:
    if shared.partial or sparse.issparse(shared.table):
        raise Unsupported("PCA must be refitted on each resample.")
    shared, values = _numbers(shared)
    if set(incomplete_columns(values)) - shared.filled:
        raise Unsupported("PCA is given missing values.")
    return replace(shared, mixer=Components(step, values))


def _selected(step: Estimator, shared: SharedTable) -> SharedTable:
    if shared.partial or shared.y is None:
        raise Unsupported(f"{type(step).__name__} must be refitted on each resample.")
    y = shared.y
    shared, values = _numbers(shared)
    return replace(shared, mixer=Selection(step, values, y))


def _expanded(step: Estimator, shared: SharedTable) -> SharedTable:
    if shared.is_fixed or shared.partial or sparse.issparse(shared.table):
        return _row_by_row(step, shared)
    powers = Powers(step, shared)
    return SharedTable(powers.table, mixer=powers)


def _imputed(step: Estimator, shared: SharedTable) -> SharedTable:
    shared, values = _numbers(shared)
    if shared.filled or not (isinstance(step.missing_values, float) and np.isnan(step.missing_values)):
        raise Unsupported("The imputer follows another, or looks for something other than NaN.")
    incomplete = np.arange(values.shape[1]) if shared.partial else incomplete_columns(values)
    if not len(incomplete):
        return shared
    shared = shared.then(Impute(step, incomplete, Columns(values[:, incomplete])))
    shared = replace(shared, filled=frozenset(incomplete))
    if not step.add_indicator:
        return shared
    missing = np.isnan(values[:, incomplete])
    indicators = SharedTable(missing).then(Indicate(RowSets.marked(missing)))
    return _side_by_side([shared, indicators], sparse_under=np.inf)


def _by_column(step: Estimator, shared: SharedTable) -> SharedTable:
    table = shared.fixed_table(step)
    branches = [(inner, _positions(table, key)) for _, inner, key in step.transformers]
    rest = np.setdiff1d(np.arange(table.shape[1]), np.concatenate([[], *(at for _, at in branches)]))
    parts = []
    for inner, at in [*branches, (step.remainder, rest)]:
        if len(at) and not (isinstance(inner, str) and inner == "drop"):
            columns = table.iloc[:, at] if isinstance(table, pd.DataFrame) else table[:, at]
            parts.append(read([inner], replace(shared, table=columns)))
    return _side_by_side(parts, step.sparse_threshold)


def _positions(table: Table, key: Any) -> np.ndarray:
    """The columns that a ColumnTransformer picks: by name where the key holds text, else by position."""
    if type(key) is make_column_selector:
        key = key(table)
    elif callable(key) or np.isscalar(key):
        raise Unsupported("The columns are picked by a function, or as a single vector.")
    if not isinstance(key, slice):
        key = list(key)
    mentioned = (key.start, key.stop) if isinstance(key, slice) else key
    if any(isinstance(name, str) for name in mentioned):
        if not isinstance(table, pd.DataFrame):
            raise Unsupported("The columns are picked by name from a table that has no names.")
        return pd.Series(range(table.shape[1]), table.columns).loc[key].to_numpy()
    return np.arange(table.shape[1])[key]


def _side_by_side(parts: list[SharedTable], sparse_under: float) -> SharedTable:
    """The table is sparse if one of the parts is, and the share of stored values is under `sparse_under`."""
    if any(part.mixer is not None for part in parts):
        raise Unsupported("A step mixes some of the columns anew for each resample.")
    matrices = [part.matrix() for part in parts]
    starts = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)])
    stored, doubt = _stored_in_a_row(parts) if any(map(sparse.issparse, matrices)) else (np.inf, 0.0)
    if stored < sparse_under * starts[-1]:
        table = sparse.hstack([sparse.csr_array(matrix) for matrix in matrices])
        dense_up_to = (stored + doubt) / sparse_under
    elif stored - doubt < sparse_under * starts[-1]:
        raise Unsupported("The ColumnTransformer gives a sparse matrix on some resamples, and a dense one on others.")
    else:
        table = np.hstack([dense_of(matrix) for matrix in matrices])
        dense_up_to = 0.0
    recoders: list[Placed] = []
    filled: set[int] = set()
    for offset, part in zip(starts, parts, strict=False):
        recoders += [Placed(offset + start, offset + stop, recoder) for start, stop, recoder in part.recoders]
        filled |= {offset + column for column in part.filled}
    return SharedTable(
        table, tuple(recoders), frozenset(filled), partial=parts[0].partial, y=parts[0].y, dense_up_to=dense_up_to
    )


def _stored_in_a_row(parts: list[SharedTable]) -> tuple[float, float]:
    """The mean number of values, and how far a resample's may differ. A sparse part stores no filled-in zero."""
    stored = np.zeros(parts[0].table.shape[0])
    for part in parts:
        matrix = part.matrix()
        if isinstance(matrix, np.ndarray):
            stored += matrix.shape[1]
            continue
        stored += np.diff(matrix.indptr)
        if part.filled and not part.partial:
            fill = part.recoding(np.ones((1, len(stored)), np.int32))[0].fill[0]
            is_blank = np.isnan(matrix.data) & (fill[matrix.indices] == 0)
            stored -= np.bincount(row_numbers(matrix), is_blank, len(stored))
    return stored.mean(), _SAMPLING_ERRORS * stored.std() / len(stored) ** 0.5


_READERS: dict[str, Callable[[Estimator, SharedTable], SharedTable]] = {
    "ColumnTransformer": _by_column,
    "SimpleImputer": _imputed,
    "FunctionTransformer": _applied,
    "PCA": _projected,
    "PolynomialFeatures": _expanded,
    **dict.fromkeys(SELECTORS, _selected),
    **dict.fromkeys(SCALERS, _scaled),
    **dict.fromkeys(ENCODERS, encoded),
}
