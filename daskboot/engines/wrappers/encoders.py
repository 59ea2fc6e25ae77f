"""OneHotEncoder and OrdinalEncoder, with or without an imputer in front, on a table that all resamples share.

The real encoder is slow on text, so it sees only one row of each level. A level then stands for one value in one
column, and the table is filled in from that.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import MissingIndicator

from daskboot.data.types import Table
from daskboot.engines.numerics.arrays import incomplete_columns
from daskboot.engines.numerics.recoding import Matrix
from daskboot.engines.wrappers.columns import RowSets
from daskboot.engines.wrappers.recoders import Encode, MergeRare
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import take

RARE_LEVELS = ("min_frequency", "max_categories")
_MOST_MERGED = 500  # columns, of which each resample holds a square matrix


class _Feature(NamedTuple):
    """One feature, and what the encoder makes of it."""

    levels: np.ndarray  # (n,) each row's
    start: int  # its first column in the encoded table
    width: int
    columns: np.ndarray  # (levels,) counted from `start`: where each level is written
    values: np.ndarray  # (levels,) and what; zero for a level that is dropped or unknown


def encoded(step: Estimator, shared: SharedTable, imputer: Estimator | None = None) -> SharedTable:
    table = shared.fixed_table(step)
    missing = np.zeros(table.shape, bool)
    if imputer is not None:
        missing[:] = MissingIndicator(missing_values=imputer.missing_values, features="all").fit_transform(table)
        learns_levels = imputer.strategy in ("mean", "median") or shared.partial
        if imputer.add_indicator or learns_levels or missing.all(axis=0).any():
            raise Unsupported("The imputer can give the encoder other levels or columns on each resample.")
        table = clone(imputer).fit_transform(table)
    features, is_sparse = _features(clone(step).set_params(**dict.fromkeys(RARE_LEVELS)), table)
    matrix = _matrix(features)
    merges = any(getattr(step, name) is not None for name in RARE_LEVELS)
    if merges and (step.drop is not None or step.categories != "auto" or matrix.shape[1] > _MOST_MERGED):
        raise Unsupported("This encoder of rare levels must be refitted on each resample.")
    shared = replace(shared, table=matrix if is_sparse else matrix.toarray())
    if step.categories != "auto" and not missing.any():
        return shared
    for feature, absent in zip(features, missing.T, strict=True):
        n_levels = len(feature.values)
        sets = RowSets.numbered(np.where(absent, n_levels, feature.levels), n_levels + 1)
        strategy = imputer.strategy if imputer is not None and absent.any() else None
        recoder = (MergeRare if merges else Encode)(
            step, strategy, sets, feature.columns, feature.values, feature.levels[absent.argmax()]
        )
        shared = shared.then(recoder, feature.start, feature.start + feature.width)
    if imputer is not None and imputer.strategy == "most_frequent" and missing.any():
        owners = np.arange(len(features)).repeat([feature.width for feature in features])
        return _blanked(shared, sparse.csc_array(missing)[:, owners])
    return shared


def _features(encoder: Estimator, table: Table) -> tuple[list[_Feature], bool]:
    """Each feature's encoding, and whether the encoder gives a sparse matrix."""
    columns = [column for _, column in table.items()] if isinstance(table, pd.DataFrame) else np.asarray(table).T
    levels = [_levels(column) for column in columns]
    examples = np.unique(np.concatenate([_a_row_of_each(each) for each in levels]))
    sample: Matrix = SharedTable(encoder.fit_transform(take(table, examples))).matrix()
    cells = sparse.csc_array(sample).tocoo()  # in the order of their columns
    features = []
    start = 0
    for own_levels, width in zip(levels, _widths(encoder), strict=True):
        own = slice(*cells.col.searchsorted([start, start + width]))
        written = own_levels[examples[cells.row[own]]]
        n_levels = own_levels.max() + 1
        feature = _Feature(own_levels, start, width, np.zeros(n_levels, np.intp), np.zeros(n_levels))
        feature.columns[written] = cells.col[own] - start
        feature.values[written] = cells.data[own]
        features.append(feature)
        start += width
    return features, sparse.issparse(sample)


def _levels(column: pd.Series | np.ndarray) -> np.ndarray:
    """Each value's place among the sorted ones. Missing values come last, and None is not NaN, as to an encoder."""
    codes, values = pd.factorize(column)
    levels = np.append(np.asarray(values).argsort().argsort(), 0)[codes]
    if len(missing := np.flatnonzero(codes < 0)):
        spellings = np.asarray(column.take(missing)).astype(str)
        levels[missing] = len(values) + np.unique(spellings, return_inverse=True)[1]
    return levels


def _a_row_of_each(levels: np.ndarray) -> np.ndarray:
    rows = np.empty(levels.max() + 1, np.intp)
    rows[levels] = np.arange(len(levels))
    return rows


def _widths(encoder: Estimator) -> list[int]:
    """How many columns each feature is encoded in."""
    if type(encoder).__name__ == "OrdinalEncoder":
        return [1] * len(encoder.categories_)
    dropped = [None] * len(encoder.categories_) if encoder.drop_idx_ is None else encoder.drop_idx_
    return [len(levels) - (at is not None) for levels, at in zip(encoder.categories_, dropped, strict=True)]


def _matrix(features: list[_Feature]) -> sparse.csr_array:
    columns = np.array([(each.start + each.columns)[each.levels] for each in features]).T
    values = np.array([each.values[each.levels] for each in features]).T
    stored = values != 0
    bounds = np.append(0, stored.sum(axis=1).cumsum())
    shape = len(values), features[-1].start + features[-1].width
    return sparse.csr_array((values[stored], columns[stored], bounds), shape)


def _blanked(shared: SharedTable, cells: sparse.csc_array) -> SharedTable:
    """With NaN in some encoded cells, which each resample fills with its own most frequent level."""
    filled = frozenset(np.flatnonzero(cells.sum(axis=0)).tolist())
    if filled & set(incomplete_columns(shared.table)):
        raise Unsupported("The encoder makes new missing values after the imputer has filled the old.")
    return replace(shared, table=SharedTable(shared.table + cells * np.nan).matrix(), filled=filled)
