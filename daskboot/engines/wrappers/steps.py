"""Reading a pipeline's transformers as one shared matrix, and the rules by which each resample recodes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.impute import MissingIndicator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils import check_array

from daskboot.engines.base import Rule, anything, require
from daskboot.engines.numerics.arrays import gappy_columns
from daskboot.engines.numerics.recoding import Matrix, Recoding, dense_of
from daskboot.engines.wrappers.columns import Columns, RowSets
from daskboot.engines.wrappers.components import Components
from daskboot.engines.wrappers.powers import Powers
from daskboot.engines.wrappers.rules import SCALERS, Encode, Impute, Indicate, Scale, StepRule
from daskboot.errors import Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem

MOST_DENSIFIED = 300  # columns, beyond which a model is better off with the sparse matrix that it was meant to get
ENCODERS = ("OneHotEncoder", "OrdinalEncoder")


def _any_value(*names: str) -> dict[str, Rule]:
    return dict.fromkeys(names, anything)


_ENCODING: dict[str, Rule] = {
    **_any_value("categories", "handle_unknown"),
    "dtype": lambda dtype: np.dtype(dtype).kind in "iuf",
    "min_frequency": (None,),
    "max_categories": (None,),
}
PARAMETERS: dict[str, dict[str, Rule]] = {
    "Pipeline": _any_value("steps", "memory", "verbose", "transform_input"),
    "ColumnTransformer": {
        **_any_value("transformers", "remainder", "sparse_threshold", "n_jobs", "verbose"),
        **_any_value("verbose_feature_names_out", "force_int_remainder_cols"),
        "transformer_weights": (None,),
    },
    "SimpleImputer": {
        **_any_value("missing_values", "fill_value", "copy", "add_indicator", "keep_empty_features"),
        "strategy": ("mean", "median", "most_frequent", "constant"),
    },
    "StandardScaler": _any_value("copy", "with_mean", "with_std"),
    "MinMaxScaler": {**_any_value("copy", "feature_range"), "clip": (False,)},
    "MaxAbsScaler": {"copy": anything, "clip": (False,)},
    "RobustScaler": _any_value("copy", "with_centering", "with_scaling", "quantile_range", "unit_variance"),
    "OneHotEncoder": {**_ENCODING, **_any_value("drop", "sparse_output", "feature_name_combiner")},
    "OrdinalEncoder": {**_ENCODING, **_any_value("unknown_value", "encoded_missing_value")},
    "PCA": {
        **_any_value("copy", "whiten", "tol", "iterated_power", "n_oversamples", "power_iteration_normalizer"),
        "random_state": anything,
        "n_components": lambda size: size is None or (isinstance(size, Real) and float(size) > 0),
        "svd_solver": ("auto", "full", "covariance_eigh"),
    },
    "Normalizer": _any_value("norm", "copy"),
    "Binarizer": _any_value("threshold", "copy"),
    "PolynomialFeatures": _any_value("degree", "interaction_only", "include_bias", "order"),
    "FunctionTransformer": {
        **_any_value("inverse_func", "validate", "accept_sparse", "check_inverse", "feature_names_out"),
        **_any_value("kw_args", "inv_kw_args"),
        # Anyone else's function may look at several rows at once.
        "func": lambda func: (
            func is None or isinstance(func, np.ufunc) or getattr(func, "__module__", "").startswith("daskboot.")
        ),
    },
}


@dataclass(frozen=True)
class Reading:
    """A table part of the way through a pipeline, with what depends on the resample still to be applied."""

    table: Any  # a float64 matrix, once there is a rule
    rules: tuple[tuple[int, int, StepRule], ...] = ()  # each with the start and stop of its columns
    filled: frozenset[int] = frozenset()  # the columns whose missing values a rule fills
    mixing: Components | Powers | None = None  # a last step, whose outputs are sums of the recoded columns
    partial: bool = False  # whether the table is one block of many, all of which must be read alike

    @property
    def is_fixed(self) -> bool:
        """Whether every resample sees the table as it is."""
        return not self.rules and self.mixing is None

    def matrix(self) -> Matrix:
        """The table as float64. It is sparse where the real steps' would be."""
        if sparse.issparse(self.table):
            return sparse.csr_array(self.table, dtype=np.float64)
        return check_array(self.table, dtype=np.float64, order="C", ensure_all_finite=False, ensure_min_features=0)

    def dense(self) -> np.ndarray:
        if sparse.issparse(self.table) and self.table.shape[1] > MOST_DENSIFIED:
            raise Unsupported("The pipeline's steps give a wide sparse matrix.")
        return dense_of(self.matrix())

    def then(self, rule: StepRule, start: int = 0, stop: int | None = None) -> "Reading":
        if self.partial and not rule.adds_up:
            raise Unsupported("What the pipeline's steps learn from a resample does not follow from sums.")
        stop = self.table.shape[1] if stop is None else stop
        return replace(self, rules=(*self.rules, (start, stop, rule)))

    def observe(self, counts: np.ndarray) -> list[Any]:
        return [rule.observe(counts) for _, _, rule in self.rules]

    def recoding_from(self, observed: list[Any], n_replicates: int) -> tuple[Recoding, np.ndarray]:
        """Each replicate's recoding, and whether it is odd: one that the real steps must deal with."""
        recoding = Recoding.identity(n_replicates, self.table.shape[1])
        odd = np.zeros(n_replicates, bool)
        for (start, stop, rule), seen in zip(self.rules, observed, strict=True):
            rule.update(recoding.columns(start, stop), seen, odd)
        return recoding, odd | ~recoding.kept.any(axis=1)

    def recoding(self, counts: np.ndarray) -> tuple[Recoding, np.ndarray]:
        """The same for a table that is held whole."""
        recoding, odd = self.recoding_from(self.observe(counts), len(counts))
        return (recoding if self.mixing is None else self.mixing.after(recoding, counts, odd)), odd


def steps_of(model: Estimator, problem: Problem) -> list[Any]:
    """The steps in front of a model, if it is a pipeline."""
    if type(model) is not Pipeline:
        return []
    if problem.weights is not None and get_config()["enable_metadata_routing"]:
        raise Unsupported("With metadata routing, sample weights may go to any step.")
    return [step for _, step in model.steps[:-1]]


def read(steps: Sequence[Estimator], reading: Reading) -> Reading:
    """The reading after some more steps, as numbers. Raises `Unsupported` if no recoding equals refitting them."""
    pending = list(_flattened(steps))
    try:
        while pending:
            step = pending.pop(0)
            name = type(step).__name__
            if reading.mixing is not None:
                raise Unsupported(f"{name} follows a step that mixes the columns anew for each resample.")
            if name == "SimpleImputer" and pending and type(pending[0]).__name__ in ENCODERS:
                reading = _encoded(pending.pop(0), reading, step)
            else:
                reading = _READERS.get(name, _row_by_row)(step, reading)
        return replace(reading, table=reading.matrix())
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Unsupported(f"The pipeline's steps failed on the whole table: {error}") from error


def _flattened(steps: Sequence[Estimator]) -> Iterator[Any]:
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


def _fixed_table(step: Estimator, reading: Reading) -> Any:
    """A copy of the table, for a step that cannot work on one which differs between resamples."""
    if not reading.is_fixed:
        raise Unsupported(f"{type(step).__name__} follows a step that learns from each resample.")
    return reading.table.copy()


def _row_by_row(step: Estimator, reading: Reading) -> Reading:
    if type(step).__name__ == "FunctionTransformer" and step.func is None:
        return reading
    return replace(reading, table=clone(step).fit_transform(_fixed_table(step, reading)))


def _numbers(reading: Reading) -> tuple[Reading, np.ndarray]:
    """The reading of a matrix, and that matrix as a dense one."""
    reading = replace(reading, table=reading.matrix())
    values = reading.dense()
    if np.isinf(values).any():
        raise Unsupported("The features have infinite values.")
    return reading, values


def _scaled(step: Estimator, reading: Reading) -> Reading:
    reading, values = _numbers(reading)
    return reading.then(Scale(step, Columns(values)))


def _projected(step: Estimator, reading: Reading) -> Reading:
    if reading.partial or sparse.issparse(reading.table):
        raise Unsupported("PCA must be refitted on each resample.")
    reading, values = _numbers(reading)
    if set(gappy_columns(values)) - reading.filled:
        raise Unsupported("PCA is given missing values.")
    return replace(reading, mixing=Components(step, values))


def _expanded(step: Estimator, reading: Reading) -> Reading:
    if reading.is_fixed or reading.partial or sparse.issparse(reading.table):
        return _row_by_row(step, reading)
    powers = Powers(step, reading)
    return Reading(powers.table, mixing=powers)


def _imputed(step: Estimator, reading: Reading) -> Reading:
    reading, values = _numbers(reading)
    if reading.filled or not (isinstance(step.missing_values, float) and np.isnan(step.missing_values)):
        raise Unsupported("The imputer follows another, or looks for something other than NaN.")
    gappy = np.arange(values.shape[1]) if reading.partial else gappy_columns(values)
    if not len(gappy):
        return reading
    reading = replace(reading.then(Impute(step, gappy, Columns(values[:, gappy]))), filled=frozenset(gappy))
    if not step.add_indicator:
        return reading
    missing = np.isnan(values[:, gappy])
    indicators = Reading(missing).then(Indicate(RowSets.marked(missing)))
    return _side_by_side([reading, indicators], sparse_under=np.inf)


def _encoded(step: Estimator, reading: Reading, imputer: Any = None) -> Reading:
    """Encode the whole table with the real steps, and note which rows hold each level."""
    table = _fixed_table(step, reading)
    missing = np.zeros(table.shape, bool)
    if imputer is not None:
        missing[:] = MissingIndicator(missing_values=imputer.missing_values, features="all").fit_transform(table)
        learns_levels = imputer.strategy in ("mean", "median") or reading.partial
        if imputer.add_indicator or learns_levels or missing.all(axis=0).any():
            raise Unsupported("The imputer can give the encoder other levels or columns on each resample.")
        table = clone(imputer).fit_transform(table)
    encoder = clone(step)
    matrix = Reading(encoder.fit_transform(table)).matrix()
    reading = replace(reading, table=matrix)
    if step.categories != "auto" and not missing.any():
        return reading
    levels = np.asarray(OrdinalEncoder(encoded_missing_value=-1).fit_transform(table), np.int64)
    widths = _widths(encoder)
    ends = np.cumsum([0, *widths])
    for feature, (start, stop) in enumerate(pairwise(ends)):
        level = np.where(levels[:, feature] < 0, levels[:, feature].max() + 1, levels[:, feature])  # NaN comes last.
        absent = missing[:, feature]
        _, first = np.unique(level, return_index=True)
        sets = RowSets.numbered(np.where(absent, len(first), level), len(first) + 1)
        outputs = sparse.csr_array(matrix[first][:, start:stop])
        strategy = imputer.strategy if absent.any() else None
        reading = reading.then(Encode(step, strategy, sets, outputs, level[absent.argmax()]), start, stop)
    if missing.any() and imputer.strategy == "most_frequent":
        return _blanked(reading, sparse.csc_array(missing)[:, np.repeat(np.arange(len(widths)), widths)])
    return reading


def _blanked(reading: Reading, cells: sparse.csc_array) -> Reading:
    """With NaN in some encoded cells, which each resample fills with its own most frequent level."""
    filled = frozenset(np.flatnonzero(cells.sum(axis=0)).tolist())
    if filled & set(gappy_columns(reading.table)):
        raise Unsupported("The encoder makes new missing values after the imputer has filled the old.")
    return replace(reading, table=Reading(reading.table + cells * np.nan).matrix(), filled=filled)


def _widths(encoder: Estimator) -> list[int]:
    """How many columns each feature is encoded in."""
    if isinstance(encoder, OrdinalEncoder):
        return [1] * len(encoder.categories_)
    dropped = [None] * len(encoder.categories_) if encoder.drop_idx_ is None else encoder.drop_idx_
    return [len(levels) - (at is not None) for levels, at in zip(encoder.categories_, dropped, strict=True)]


def _by_column(step: Estimator, reading: Reading) -> Reading:
    table = _fixed_table(step, reading)
    branches = [(inner, _positions(table, key)) for _, inner, key in step.transformers]
    rest = np.setdiff1d(np.arange(table.shape[1]), np.concatenate([[], *(at for _, at in branches)]))
    parts = []
    for inner, at in [*branches, (step.remainder, rest)]:
        if len(at) and not (isinstance(inner, str) and inner == "drop"):
            columns = table.iloc[:, at] if isinstance(table, pd.DataFrame) else table[:, at]
            parts.append(read([inner], replace(reading, table=columns)))
    return _side_by_side(parts, step.sparse_threshold)


def _positions(table: Any, key: Any) -> np.ndarray:
    """The columns that a ColumnTransformer picks: by name where the key holds text, else by position."""
    if type(key) is make_column_selector:
        key = key(table)
    elif callable(key) or np.isscalar(key):
        raise Unsupported("The columns are picked by a function, or as a single vector.")
    ends = (key.start, key.stop) if isinstance(key, slice) else (key := list(key))
    if any(isinstance(name, str) for name in ends):
        return pd.Series(range(table.shape[1]), table.columns).loc[key].to_numpy()
    return np.arange(table.shape[1])[key]


def _side_by_side(parts: list[Reading], sparse_under: float) -> Reading:
    """The table is sparse if one of the parts is, and the share of stored values is under `sparse_under`."""
    if any(part.mixing is not None for part in parts):
        raise Unsupported("A step mixes some of the columns anew for each resample.")
    matrices = [part.matrix() for part in parts]
    starts = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)])
    n_stored = sum(matrix.size for matrix in matrices)
    if any(map(sparse.issparse, matrices)) and n_stored < sparse_under * starts[-1] * matrices[0].shape[0]:
        table = sparse.hstack([sparse.csr_array(matrix) for matrix in matrices])
    else:
        table = np.hstack([dense_of(matrix) for matrix in matrices])
    placed = list(zip(starts, parts, strict=False))
    rules = tuple((at + start, at + stop, rule) for at, part in placed for start, stop, rule in part.rules)
    filled = frozenset(at + column for at, part in placed for column in part.filled)
    return Reading(table, rules, filled, partial=parts[0].partial)


_READERS: dict[str, Callable[[Any, Reading], Reading]] = {
    "ColumnTransformer": _by_column,
    "SimpleImputer": _imputed,
    "PCA": _projected,
    "PolynomialFeatures": _expanded,
    **dict.fromkeys(SCALERS, _scaled),
    **dict.fromkeys(ENCODERS, _encoded),
}
