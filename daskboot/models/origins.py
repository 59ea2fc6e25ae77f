"""Telling which of the data's rows a training set holds, however deep inside a model it turns up."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from daskboot.data.types import Table

MAX_REARRANGEMENTS = 20  # Only a target that is all but constant looks the same after so many.


class Origins:
    """The resample, and each fold cut from it, noted under the ranks of its targets.

    Features get transformed on the way down, and targets get encoded or scaled, but their ranks stay.
    """

    def __init__(
        self, X: Table, y: np.ndarray, drawn: np.ndarray, groups: np.ndarray | None, groups_are_copies: bool = False
    ) -> None:
        self._X = X
        self._drawn = drawn
        self.groups = groups
        self.groups_are_copies = groups_are_copies
        self._known: dict[bytes, np.ndarray] = {}
        self._note(drawn, y)

    def find(self, y: ArrayLike | None) -> np.ndarray | None:
        """The rows that have these targets, in this order. None if something other than a known fold chose them."""
        return None if y is None else self._known.get(_ranks(_columns(y)[0]).tobytes())

    def units(self, X: Table, rows: np.ndarray | None) -> np.ndarray:
        """A code for each row, shared by those that belong on one side of a split: copies, or a group.

        Rows that `find` does not know, as below bagging, are recognised by their features.
        """
        if rows is not None:
            return rows if self.groups is None else self.groups[rows]
        hashes = _hashes(X)
        units = pd.factorize(hashes)[0]
        if self.groups is None:
            return units
        groups = self._group_of_hash.reindex(hashes, fill_value=-1).to_numpy()
        return np.where(groups >= 0, groups, -1 - units)

    def distinct(self, X: Table, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Where each distinct row first occurs, and for every row which of those it is a copy of.

        Rows that `find` does not know are copies if they have equal features and targets.
        """
        rows = self.find(y)
        if rows is None:
            rows = pd.util.hash_array(_hashes(X)) + _hashes(np.asarray(y))
        elif self.groups_are_copies:
            rows = self.units(X, rows)
        originals = pd.factorize(rows)[0]
        return np.unique(originals, return_index=True)[1], originals

    def noted(self, train: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Note a fold, given as positions in `rows`, and give it back: rearranged if it looked like another."""
        rng = np.random.default_rng(0)
        for _ in range(MAX_REARRANGEMENTS):
            other = self.find(y[train])
            if other is None or np.array_equal(other, rows[train]):
                self._note(rows[train], y[train])
                return train
            train = rng.permutation(train)
        self._known.pop(_ranks(_columns(y[train])[0]).tobytes(), None)  # Neither can be told by its targets.
        return train

    def forget(self) -> None:
        """A fitted model keeps its splitter, and the splitter must not keep the resample alive."""
        vars(self).clear()

    def _note(self, rows: np.ndarray, y: np.ndarray) -> None:
        for column in _columns(y):  # A wrapper may fit each output by itself.
            ranks = _ranks(column)
            self._known[ranks.tobytes()] = rows
            if column.dtype.kind == "f":  # A transformation of the target may reverse the ranks.
                self._known.setdefault((ranks.max() - ranks).tobytes(), rows)

    @cached_property
    def _group_of_hash(self) -> pd.Series:
        assert self.groups is not None
        groups = pd.Series(self.groups[self._drawn], _hashes(self._X))
        return groups[~groups.index.duplicated()]


def _columns(y: ArrayLike) -> np.ndarray:
    y = np.asarray(y)
    return y.reshape(len(y), -1).T


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, sort=True)[0]


def _hashes(X: Table) -> np.ndarray:
    """A number for each row, which equal rows share even after a model has turned a table into an array."""
    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).random(X.shape[1])
    table = np.asarray(X)
    with suppress(ValueError, TypeError):
        table = table.astype(np.float64)
    return pd.util.hash_pandas_object(pd.DataFrame(table.reshape(len(table), -1)), index=False).to_numpy()
