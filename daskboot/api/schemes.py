"""From whatever was given as `resampling` to a scheme that is ready to draw."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from daskboot.api.fit_params import read_column, require_aligned
from daskboot.api.forecasting import rolling_origins
from daskboot.data.dataset import Source, stack
from daskboot.data.limits import MAX_CLASSES, MAX_RESAMPLES, at_most
from daskboot.data.types import Map, Range, Table
from daskboot.errors import InputError
from daskboot.models.classes import library
from daskboot.models.generators import with_global_seed
from daskboot.stats.resampling import Bootstrap, Forecast, Listed, Resampling, Strata

MAX_LISTED_ROWS = 250_000_000  # in all listed resamples together: 2 GB, which every worker holds
_TOO_MANY = "Use fewer splits, or a Bootstrap, which lists nothing."


@runtime_checkable
class Splitter(Protocol):
    def split(self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Iterable[Any]: ...


def scheme_for(resampling: object, source: Source, n_train: int, seed: int, run: Map) -> Resampling:
    """`source` has been surveyed. Its first `n_train` rows can be drawn."""
    if resampling is None:
        return Bootstrap()
    if isinstance(resampling, Bootstrap) and not isinstance(resampling.stratify, bool | Strata):
        return replace(resampling, stratify=_strata(resampling.stratify, source, n_train, run))
    if isinstance(resampling, Forecast):
        return rolling_origins(resampling, source, run)
    if isinstance(resampling, Resampling):
        return resampling
    if isinstance(resampling, Splitter) and not isinstance(resampling, str | bytes | type):  # A text has `split` too.
        if n_train < source.survey(labels=False, run=run).n_rows:
            raise InputError("Give either `test` or a splitter: each says which rows are scored.")
        (splits,) = run(partial(_split, source, source.blocks(run), seed), [resampling])
        return splits
    if isinstance(resampling, Iterable) and not isinstance(resampling, str | bytes):
        return _listed(resampling, n_train)
    raise InputError(
        "resampling must be a Bootstrap, a BlockBootstrap, a Forecast, a splitter such as RepeatedKFold(), "
        "or a list of index arrays or of (train, test) pairs."
    )


def _listed(resamples: Iterable[Any], n_rows: int) -> Listed:
    trains = []
    tests = []
    n_listed = 0
    for resample in resamples:  # A generator may never end.
        if _is_pair(resample):
            trains.append(_positions(resample[0], n_rows))
            tests.append(_positions(resample[1], n_rows))
            n_listed += len(tests[-1])
        else:
            trains.append(_positions(resample, n_rows))
        n_listed += np.size(trains[-1])
        at_most(n_listed, MAX_LISTED_ROWS, "listed rows", _TOO_MANY)
        at_most(len(trains), MAX_RESAMPLES, "resamples")
    if 0 < len(tests) < len(trains):
        raise InputError("resampling mixes index arrays with (train, test) pairs. Give one kind.")
    return Listed(trains, tests or None)


def _is_pair(resample: Any) -> bool:
    has_parts = isinstance(resample, tuple | list) or np.ndim(resample) == 2
    return has_parts and len(resample) == 2 and all(np.ndim(part) == 1 for part in resample)


def _positions(rows: ArrayLike, n_rows: int) -> np.ndarray:
    """Rows are given as their positions, or as a mask."""
    rows = np.asarray(rows)
    if rows.dtype != bool:
        return rows
    if rows.shape != (n_rows,):
        raise InputError(f"A mask in `resampling` has {rows.size:,} values, and there are {n_rows:,} rows to draw.")
    return np.flatnonzero(rows)


def _split(source: Source, blocks: list[Range], seed: int, splitter: Any) -> Listed:
    """A splitter's splits. One that shuffles with no seed of its own follows the run's."""
    X, y, groups = _splitter_inputs(source, blocks, reads_features=library(splitter) != "sklearn")
    name = type(splitter).__name__
    seed %= 2**32
    splitter = deepcopy(splitter)
    if library(splitter) == "sklearn" and getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed
    grouping = {} if groups is None else {"groups": groups}
    try:
        if library(splitter) == "sklearn" and "Shuffle" not in name:  # Then each split lists about all rows.
            at_most(splitter.get_n_splits(X, y, groups) * len(y), MAX_LISTED_ROWS, "listed rows", _TOO_MANY)
        splits = with_global_seed(lambda: _listed(splitter.split(X, y, **grouping), len(y)), seed)
    except Exception as error:  # The splitter may be the user's own, and raise anything.
        raise InputError(f"{name} cannot split these rows: {error}") from error
    if groups is not None:
        splits.check(len(y), grouped=True, tested=False)
        _require_whole_groups(splits, pd.factorize(groups)[0], name)
    return splits


def _splitter_inputs(
    source: Source, blocks: list[Range], reads_features: bool
) -> tuple[Table, np.ndarray, np.ndarray | None]:
    """scikit-learn's splitters only count the rows of X, so for them the features need not fit in memory."""
    if reads_features or source.in_memory:
        rows = source.read()
        return rows.X, rows.y, rows.groups
    parts = [(rows.y, rows.groups) for rows in (source.read(*block) for block in blocks)]
    y, groups = (stack(column) for column in zip(*parts, strict=True))
    return np.empty((len(y), 0)), y, groups


def _require_whole_groups(splits: Listed, groups: np.ndarray, name: str) -> None:
    for train, test in zip(splits.resamples, splits.tests or (), strict=False):
        if np.isin(groups[test], groups[train]).any():
            raise InputError(
                f"{name} puts rows of one group on both sides of a split. "
                "Use a splitter for groups, such as GroupShuffleSplit, or leave `groups` out."
            )


def _strata(stratify: Any, source: Source, n_train: int, run: Map) -> Strata:
    name = stratify if isinstance(stratify, str) else None
    if name is None:
        require_aligned(stratify, source, source.survey(labels=False, run=run).n_rows, "stratify")
        values = pd.Series(stratify)
    else:
        values = read_column(source, name, run)
    what = "stratify" if name is None else f"Column {name!r}"
    try:
        codes, levels = pd.factorize(values.to_numpy()[:n_train], sort=True)
    except TypeError as error:
        raise InputError(f"{what} must hold one number or text for each row: {error}.") from error
    if n_missing := np.count_nonzero(codes < 0):
        raise InputError(f"{what} has {n_missing:,} missing values, and every row needs a stratum. Fill them in.")
    if len(levels) > min(MAX_CLASSES, n_train / 2):
        raise InputError(
            f"{what} has {len(levels):,} distinct values in {n_train:,} rows. Strata need several rows each, and there "
            f"can be {MAX_CLASSES:,}. Cut it into ranges, as with pandas.qcut."
        )
    return Strata(name, codes.astype(np.min_scalar_type(len(levels))), len(levels))
