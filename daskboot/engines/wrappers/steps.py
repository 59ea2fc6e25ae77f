"""Reading a pipeline's transformers as one shared matrix, and the rules by which each resample recodes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.impute import MissingIndicator
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils import check_array

from daskboot.engines.base import Recoding, anything, require
from daskboot.engines.wrappers.columns import Columns, members
from daskboot.engines.wrappers.rules import SCALERS, Encode, Impute, Indicate, Rule, Scale
from daskboot.errors import Unsupported
from daskboot.models.classes import library

MAX_SPARSE_LEVELS = 300  # beyond which a model is better off with the sparse matrix that it was meant to get
ENCODERS = ("OneHotEncoder", "OrdinalEncoder")


def _any_value(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, anything)


_ENCODING = {
    **_any_value("categories", "handle_unknown"),
    "dtype": lambda dtype: np.dtype(dtype).kind in "iuf",
    "min_frequency": (None,),
    "max_categories": (None,),
}
PARAMETERS: dict[str, dict[str, Any]] = {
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
class Plan:
    """A table part of the way through a pipeline, with what depends on the resample still to be applied."""

    table: Any  # a float64 matrix, once there is a rule
    rules: tuple[tuple[int, int, Rule], ...] = ()  # each with the start and stop of its columns
    filled: frozenset[int] = frozenset()  # the columns whose gaps a rule fills

    def matrix(self) -> np.ndarray:
        table = self.table.toarray() if sparse.issparse(self.table) else self.table
        return check_array(table, dtype=np.float64, order="C", ensure_all_finite=False, ensure_min_features=0)

    def then(self, rule: Rule) -> "Plan":
        return replace(self, table=self.matrix(), rules=(*self.rules, (0, self.table.shape[1], rule)))

    def recoding(self, counts: np.ndarray, gappy: np.ndarray) -> tuple[Recoding, np.ndarray]:
        """Each replicate's recoding, and whether it is odd: one that the real steps must deal with."""
        shape, odd = (len(counts), len(gappy)), np.zeros(len(counts), bool)
        arrays = (np.zeros(shape) + np.where(gappy, np.nan, 0), np.zeros(shape), np.ones(shape), np.ones(shape, bool))
        for start, stop, rule in self.rules:
            rule.update(Recoding(*(array[:, start:stop] for array in arrays)), counts, odd)
        recoding = Recoding(*arrays)
        return recoding, odd | ~recoding.kept.any(axis=1)


def plan_of(steps: Sequence[Any], plan: Plan) -> Plan:
    """The plan after some more steps. Raises `Unsupported` if no recoding equals refitting them."""
    pending = list(flattened(steps))
    while pending:
        step = pending.pop(0)
        name = type(step).__name__
        if name == "SimpleImputer" and pending and type(pending[0]).__name__ in ENCODERS:
            plan = _encoded(pending.pop(0), plan, step)
        else:
            plan = READERS.get(name, _row_by_row)(step, plan)
    return plan


def flattened(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        if step is None or (isinstance(step, str) and step == "passthrough"):
            continue
        name = type(step).__name__
        if name not in PARAMETERS or library(step) != "sklearn":
            raise Unsupported(f"{name} must be refitted on each resample.")
        require(step, PARAMETERS[name])
        if name == "Pipeline":
            yield from flattened([inner for _, inner in step.steps])
        else:
            yield step


def _fixed_table(step: Any, plan: Plan) -> Any:
    """A copy of the table, for a step that cannot work on one which differs between resamples."""
    if plan.rules:
        raise Unsupported(f"{type(step).__name__} follows a step that learns from each resample.")
    return plan.table.copy()


def _row_by_row(step: Any, plan: Plan) -> Plan:
    if type(step).__name__ == "FunctionTransformer" and step.func is None:
        return plan
    return Plan(clone(step).fit_transform(_fixed_table(step, plan)))


def _numbers(plan: Plan) -> Plan:
    plan = replace(plan, table=plan.matrix())
    if np.isinf(plan.table).any():
        raise Unsupported("The features have infinite values.")
    return plan


def _scaled(step: Any, plan: Plan) -> Plan:
    plan = _numbers(plan)
    return plan.then(Scale(step, Columns(plan.table)))


def _imputed(step: Any, plan: Plan) -> Plan:
    plan = _numbers(plan)
    if plan.filled or not (isinstance(step.missing_values, float) and np.isnan(step.missing_values)):
        raise Unsupported("The imputer follows another, or looks for something other than NaN.")
    gaps = np.isnan(plan.table)
    gappy = np.flatnonzero(gaps.any(axis=0))
    if not len(gappy):
        return plan
    plan = replace(plan.then(Impute(step, gappy, Columns(plan.table[:, gappy]))), filled=frozenset(gappy))
    if not step.add_indicator:
        return plan
    return _side_by_side([plan, Plan(gaps[:, gappy]).then(Indicate(*members(gaps[:, gappy])))])


def _encoded(step: Any, plan: Plan, imputer: Any = None) -> Plan:
    """Encode the whole table with the real steps, and note which rows hold each level."""
    table = _fixed_table(step, plan)
    gaps = np.zeros(table.shape, bool)
    if imputer is not None:
        gaps = np.asarray(MissingIndicator(missing_values=imputer.missing_values, features="all").fit_transform(table))
        if imputer.add_indicator or imputer.strategy in ("mean", "median") or gaps.all(axis=0).any():
            raise Unsupported("The imputer can give the encoder other levels or columns on each resample.")
        table = clone(imputer).fit_transform(table)
    encoder = clone(step)
    output = encoder.fit_transform(table)
    if sparse.issparse(output) and output.shape[1] > MAX_SPARSE_LEVELS:
        raise Unsupported("The encoder gives a wide sparse matrix.")
    matrix = Plan(output).matrix()
    if step.categories != "auto" and not gaps.any():
        return Plan(matrix)
    levels = np.asarray(OrdinalEncoder(encoded_missing_value=-1).fit_transform(table), np.int64)
    strategy = None if imputer is None else imputer.strategy
    parts = np.split(matrix, np.cumsum(_widths(encoder))[:-1], axis=1)
    return _side_by_side([_feature(step, strategy, *each) for each in zip(parts, levels.T, gaps.T, strict=True)])


def _widths(encoder: Any) -> list[int]:
    """How many columns each feature is encoded in."""
    if isinstance(encoder, OrdinalEncoder):
        return [1] * len(encoder.categories_)
    dropped = [None] * len(encoder.categories_) if encoder.drop_idx_ is None else encoder.drop_idx_
    return [len(levels) - (at is not None) for levels, at in zip(encoder.categories_, dropped, strict=True)]


def _feature(step: Any, strategy: str | None, encoded: np.ndarray, level: np.ndarray, gaps: np.ndarray) -> Plan:
    level = np.where(level < 0, level.max() + 1, level)  # NaN is the last level.
    _, first = np.unique(level, return_index=True)
    sets = np.where(gaps, len(first), level)
    bounds = np.cumsum([0, *np.bincount(sets, minlength=len(first) + 1)])
    rows = sets.argsort(kind="stable").astype(np.uint32)
    rule = Encode(step, strategy if gaps.any() else None, rows, bounds, encoded[first], level[gaps.argmax()])
    if strategy != "most_frequent" or not gaps.any():
        return Plan(encoded).then(rule)
    if np.isnan(encoded).any():
        raise Unsupported("The encoder makes new gaps after the imputer has filled the old.")
    return Plan(np.where(gaps[:, None], np.nan, encoded), filled=frozenset(range(encoded.shape[1]))).then(rule)


def _by_column(step: Any, plan: Plan) -> Plan:
    table = _fixed_table(step, plan)
    branches = [(inner, positions_of(table, key)) for _, inner, key in step.transformers]
    rest = np.setdiff1d(np.arange(table.shape[1]), np.concatenate([[], *(at for _, at in branches)]))
    return _side_by_side(
        [
            plan_of([inner], Plan(table.iloc[:, at] if isinstance(table, pd.DataFrame) else table[:, at]))
            for inner, at in [*branches, (step.remainder, rest)]
            if len(at) and not (isinstance(inner, str) and inner == "drop")
        ]
    )


def positions_of(table: Any, key: Any) -> np.ndarray:
    """The columns that a ColumnTransformer picks: by name where the key holds text, else by position."""
    if type(key) is make_column_selector:
        key = key(table)
    elif callable(key) or np.isscalar(key):
        raise Unsupported("The columns are picked by a function, or as a single vector.")
    ends = (key.start, key.stop) if isinstance(key, slice) else (key := list(key))
    if any(isinstance(name, str) for name in ends):
        return pd.Series(range(table.shape[1]), table.columns).loc[key].to_numpy()
    return np.arange(table.shape[1])[key]


def _side_by_side(plans: list[Plan]) -> Plan:
    matrices = [plan.matrix() for plan in plans]
    placed = list(zip(np.cumsum([0, *(matrix.shape[1] for matrix in matrices)]), plans, strict=False))
    return Plan(
        np.hstack(matrices),
        tuple((at + start, at + stop, rule) for at, plan in placed for start, stop, rule in plan.rules),
        frozenset(at + column for at, plan in placed for column in plan.filled),
    )


READERS: dict[str, Callable[[Any, Plan], Plan]] = {
    "ColumnTransformer": _by_column,
    "SimpleImputer": _imputed,
    **dict.fromkeys(SCALERS, _scaled),
    **dict.fromkeys(ENCODERS, _encoded),
}
