"""Inner cross-validation that keeps all copies of a row, or of a group, in one fold."""

from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import get_routing_for_object

from daskboot.data.types import Table
from daskboot.models.adapters.base import InnerFolds
from daskboot.models.classes import descends_from, library
from daskboot.models.origins import Origins
from daskboot.problem import take

Split = tuple[np.ndarray, np.ndarray]  # the positions to train on, and those to test on


def reads_order(cv: object) -> bool:
    """Whether a splitter may read the order of the rows. Only scikit-learn's own are known not to, but for two."""
    if cv is None or isinstance(cv, Real):
        return False
    return library(cv) != "sklearn" or type(cv).__name__ in ("TimeSeriesSplit", "PredefinedSplit")


@dataclass(frozen=True, eq=False, repr=False)
class WholeFolds:
    """A splitter that applies the user's splitter to the distinct rows or groups, and then adds the copies."""

    folds: InnerFolds
    origins: Origins
    seed: int
    numbers: np.ndarray | None
    nested: bool  # whether its folds are split again further down

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # A clone of the model must still see the folds that are noted later.

    def get_metadata_routing(self) -> object:
        return get_routing_for_object(self.folds.cv)

    def get_n_splits(self, X: Any = None, y: ArrayLike | None = None, groups: Any = None) -> int:
        return self._splitter(y).get_n_splits() if X is None else sum(1 for _ in self.split(X, y, groups))

    def split(self, X: Table, y: ArrayLike | None = None, groups: Any = None) -> Iterator[Split]:
        y = None if y is None else np.asarray(y)
        rows = self.origins.find(y)
        for train, test in self._splits(X, y, rows, groups):
            if self.nested and rows is not None and y is not None:
                train = self.origins.noted(train, rows, y)
            yield train, test

    def _splits(self, X: Table, y: np.ndarray | None, rows: np.ndarray | None, groups: Any) -> Iterator[Split]:
        """`groups` are any that the model's own `fit` was given."""
        splitter = self._splitter(y)
        if rows is not None and _names_rows(self.folds.cv):
            numbers = rows if self.numbers is None else self.numbers[rows]
            return _with_copies(map(_as_positions, splitter.split()), numbers)
        takes_groups = "Group" in type(splitter).__name__ or (groups is not None and library(splitter) != "sklearn")
        together = np.asarray(groups) if takes_groups and groups is not None else self.origins.units(X, rows)
        # Units are numbered as they come, unless the splitter wants the table's order.
        units, names = pd.factorize(together, sort=reads_order(self.folds.cv))
        first = np.unique(units, return_index=True)[1]  # the row that stands for each unit
        features = first if library(splitter) == "sklearn" else rows_of(X, first)  # scikit-learn only counts rows.
        targets = None if y is None else y[first]
        grouped = {"groups": names} if takes_groups else {}
        splits = map(_as_positions, splitter.split(features, targets, **grouped))
        if len(names) == len(units):  # There are no copies, so the splitter's own order of rows can stay.
            return ((first[train], first[test]) for train, test in splits)
        return _with_copies(splits, units)

    def _splitter(self, y: Any) -> Any:
        from sklearn.model_selection import check_cv

        folds = self.folds
        splitter = copy(check_cv(folds.cv, y, classifier=folds.stratified))
        if folds.shuffle and isinstance(folds.cv, Integral | None):
            splitter.shuffle = True
            splitter.random_state = folds.random_state
        if hasattr(splitter, "random_state"):  # The same folds must come each time that they are asked for.
            splitter.random_state = self.seed if splitter.random_state is None else deepcopy(splitter.random_state)
        return splitter


def _names_rows(cv: object) -> bool:
    """Whether the folds are given as positions in the user's table."""
    return isinstance(cv, list | tuple) or descends_from(cv, "sklearn", "PredefinedSplit")


def _as_positions(split: Split) -> Split:
    """Either side may be given as a mask."""
    train, test = (np.flatnonzero(side) if side.dtype == bool else side for side in map(np.asarray, split))
    return train, test


def _with_copies(splits: Iterator[Split], units: np.ndarray) -> Iterator[Split]:
    for train, test in splits:
        yield np.flatnonzero(np.isin(units, train)), np.flatnonzero(np.isin(units, test))


def rows_of(X: Table, rows: np.ndarray) -> Any:
    return [X[row] for row in rows] if isinstance(X, list) else take(X, rows)
