"""What a bare estimator can take of a table, and what the added steps must do for it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from daskboot.data.dataset import Source
from daskboot.data.profile import ColumnProfile, is_dense_table
from daskboot.data.types import ColumnName, Dtype, Map, Table
from daskboot.models.classes import descends_from, library
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import estimators_in, is_estimator, is_frozen, parts

_LIBRARIES = ("sklearn", "xgboost", "lightgbm")
_STEPS = ("Pipeline", "ColumnTransformer", "FeatureUnion")
_HISTOGRAMS = ("HistGradientBoosting", "LGBM")  # boosters that bin in float64, and take infinity
_TREES = ("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "XGB", *_HISTOGRAMS)
# The wrappers that hand the table on, unchanged, to the estimators inside.
_PASSING_ON = (
    *("BaseSearchCV", "TransformedTargetRegressor", "_BaseVoting", "_BaseStacking", "CalibratedClassifierCV"),
    *("BaseThresholdClassifier", "_MultiOutputEstimator", "OneVsRestClassifier"),
)
_FORBIDDEN_IN_NAMES = {"lightgbm": ',:"[]{}', "xgboost": "[]<"}


@dataclass(frozen=True)
class Needs:
    """Traits of one estimator."""

    is_trees: bool  # whether the model is made of trees, which want neither scaling nor a column for each level
    single_precision: bool
    takes_missing: bool
    takes_infinity: bool
    converts_objects: bool  # whether the model turns any column into floats, if its values allow
    splits_categories: bool  # whether every categorical column counts as one, even if its levels are refused
    refers_to_columns: bool  # whether a parameter may give columns by position or name, as constraints do
    own_categories: frozenset[ColumnName]  # the columns that the model encodes itself

    @property
    def keeps_columns(self) -> bool:
        """Whether each column must keep its name and position."""
        return self.refers_to_columns or bool(self.own_categories)

    @classmethod
    def of(cls, model: Estimator, dtypes: dict[ColumnName, Dtype], followed: bool = False) -> Self:
        """With `followed`, arguments of the model's `fit` speak of the columns."""
        readers = _readers(model)
        cores = [part for part in parts(model) if len(parts(part)) == 1 and not _is_constant(part)]
        is_trees = all(_is_one_of(core, _TREES) for core in cores)
        return cls(
            is_trees=is_trees,
            single_precision=is_trees and not all(_is_one_of(core, _HISTOGRAMS) for core in cores),
            takes_missing=takes_missing(model),
            takes_infinity=all(_is_one_of(reader, _HISTOGRAMS) for reader in readers),
            converts_objects=all(library(reader) == "sklearn" for reader in readers),
            splits_categories=any(isinstance(getattr(each, "categorical_features", None), str) for each in readers),
            refers_to_columns=is_trees and (followed or any(map(_may_refer_to_columns, parts(model)))),
            own_categories=frozenset(dtypes).intersection(*(_own_categories(reader, dtypes) for reader in readers)),
        )


def is_bare(model: Estimator) -> bool:
    """Whether the model is a known library's estimator that wants a table of numbers, with no steps of the user's."""
    if library(model) not in _LIBRARIES:
        return False
    for part in parts(model):
        if library(part) not in _LIBRARIES or is_frozen(part) or descends_from(part, "sklearn", *_STEPS):
            return False
        # The user's own kernel or metric may compare texts.
        measures = [getattr(part, name, None) for name in ("kernel", "metric")]
        if any(callable(measure) and library(measure) != "sklearn" for measure in measures):
            return False
    readers = _readers(model)
    inputs = [get_tags(reader).input_tags for reader in readers]
    return bool(readers) and all(tags.two_d_array and not tags.pairwise for tags in inputs)


def accepts(model: Estimator, source: Source, run: Map) -> bool:
    """Whether a bare estimator can be fitted on the table as it is."""
    source.survey(labels=False, run=run)
    X = source.read(0, None if source.in_memory else 0).X
    if not is_dense_table(X) or _plainly_accepts(model, X, source.in_memory):
        return True
    needs = Needs.of(model, dtypes_of(X))
    # In a file, digits that are text were stored or declared as text. In memory, NumPy's conversion decides.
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


def takes_missing(model: Estimator) -> bool:
    return all(get_tags(reader).input_tags.allow_nan for reader in _readers(model))


def forbidden_in_names(model: Estimator) -> str:
    """The characters that the model refuses in the name of a column."""
    return "".join(_FORBIDDEN_IN_NAMES.get(library(reader), "") for reader in _readers(model))


def _plainly_accepts(model: Estimator, X: Table, has_rows: bool) -> bool:
    """The quick answer for a table of numbers, which takes no profile."""
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else {X.dtype}
    if not all(map(is_number, dtypes)):
        return False
    if all(isinstance(dtype, np.dtype) and dtype.kind != "f" for dtype in dtypes):  # Integers hold no NaN.
        return True
    if not has_rows:
        return takes_missing(model)
    values = X.to_numpy(np.float64, na_value=np.nan) if isinstance(X, pd.DataFrame) else X
    return bool(np.isfinite(values.min()) and np.isfinite(values.max()))


def _become_floats(values: pd.Series, column: ColumnProfile) -> bool:
    """Whether NumPy converts a column. Of a column that is not in memory, only the levels are at hand."""
    if column.kind not in ("numbers", "text", "nothing"):
        return False
    if values.empty and column.levels is None:
        return column.kind == "numbers"
    try:
        np.asarray(list(column.levels or ()) if values.empty else values, np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _readers(model: Estimator) -> list[Estimator]:
    """The estimators that look at the table. A stack's final estimator sees only predictions."""
    if not descends_from(model, "sklearn", *_PASSING_ON):
        return [] if _is_constant(model) else [model]
    inner = estimators_in([getattr(model, name, None) for name in ("estimator", "estimators", "regressor")])
    return [reader for each in inner for reader in _readers(each)] if inner else [model]


def _is_constant(model: Estimator) -> bool:
    return descends_from(model, "sklearn", "DummyRegressor", "DummyClassifier")


def _is_one_of(model: Estimator, families: tuple[str, ...]) -> bool:
    return type(model).__name__.startswith(families)


def _may_refer_to_columns(part: Estimator) -> bool:
    """Whether any parameter is a collection, or a text such as "(1,0,-1)". Erring towards yes does no harm."""
    return any(
        pd.api.types.is_list_like(value) or (isinstance(value, str) and ("," in value or value.isdigit()))
        for value in part.get_params(deep=False).values()
        if not is_estimator(value)
    )


def _own_categories(model: Estimator, dtypes: dict[ColumnName, Dtype]) -> list[ColumnName]:
    categories = {name: dtype for name, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
    if library(model) == "lightgbm" or getattr(model, "enable_categorical", False):
        return list(categories)
    chosen = getattr(model, "categorical_features", None)  # HistGradientBoosting's
    if chosen is None:
        return []
    if isinstance(chosen, str):  # "from_dtype"
        return [name for name, dtype in categories.items() if len(dtype.categories) <= model.max_bins]
    chosen = np.flatnonzero(chosen) if np.asarray(chosen).dtype == bool else chosen
    return [name for position, name in enumerate(dtypes) if name in list(chosen) or position in list(chosen)]
