"""Rows in memory, and the sources that they come from."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.hashing import digest, hash_rows
from daskboot.errors import InputError, suggest

BLOCK_BYTES = 64 * 2**20

# Runs a function on each item, on the workers if there are any, and gives the results in order.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Dataset:
    """Consecutive rows of a source."""

    X: Any  # as the model is to see it: an array, a CSR matrix, a DataFrame or a Series
    y: np.ndarray  # (n,) or (n, outputs), as given: numbers, or labels of any type
    index: pd.Index  # the rows' names in `per_row`
    weights: np.ndarray | None = None  # (n,) float64
    groups: np.ndarray | None = None  # (n,) of any type


@dataclass(frozen=True)
class Roles:
    """Which columns of a table serve for what."""

    target: tuple[Any, ...]
    features: tuple[Any, ...] | None = None  # by default, all that have no other role
    drop: tuple[Any, ...] = ()
    groups: Any = None
    weights: Any = None

    def feature_columns(self, columns: Sequence[Any]) -> list[Any]:
        """Check the names against a table's columns, and give those of the features."""
        others = [*self.target, *self.drop, *(name for name in (self.groups, self.weights) if name is not None)]
        require_columns([*others, *(self.features or ())], columns)
        if self.features is None:
            chosen = [name for name in columns if name not in others]
        else:
            chosen = [name for name in self.features if name not in self.drop]
        require_distinct(chosen)
        if leaked := [name for name in self.target if name in chosen]:
            raise InputError(f"Column {leaked[0]!r} is the target, so it cannot be a feature as well.")
        if not chosen:
            raise InputError("No column is left to be a feature.")
        return chosen


@dataclass(frozen=True)
class Survey:
    """What must be known of the data before any model is fitted."""

    n_rows: int
    n_features: int
    n_bytes: int  # of the whole `Dataset` in memory, estimated
    targets: tuple[Any, ...]  # a name for each output
    numeric: bool  # whether the target is numbers (or booleans)
    minimum: float  # of a numeric target, else NaN
    labels: np.ndarray | None  # the target's distinct values, sorted; None if not asked for, or too many


class Source(ABC):
    """Where rows come from. A source of files is small, and is sent to the workers in place of its rows."""

    name: str  # for reports: free of credentials
    in_memory: bool  # whether it carries its rows with it

    @abstractmethod
    def survey(self, labels: bool, run: Map = map) -> Survey:
        """Count the rows and vet targets, weights and groups, raising `InputError` for bad ones.

        It reads no features, and comes before `read` and `column`.
        """

    @abstractmethod
    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        """The rows from start to stop. Every range has the same dtypes, however the rows are stored."""

    @abstractmethod
    def column(self, name: Any, start: int = 0, stop: int | None = None) -> pd.Series:
        """Any column of the table, a feature or not."""

    def blocks(self, run: Map = map) -> list[tuple[int, int]]:
        """Ranges that cover the rows, each cheap to read and small enough to hold."""
        survey = self.survey(labels=False, run=run)
        return even_ranges(0, survey.n_rows, survey.n_bytes // BLOCK_BYTES + 1)

    def fingerprint(self, run: Map = map) -> str:
        """A hash of the features, target, weights and groups, in order, however the rows are stored."""
        blocks = self.blocks(run)
        return digest(self.read(0, 0).X, run(partial(_hash_block, self), blocks))


def _hash_block(source: Source, block: tuple[int, int]) -> int:
    data = source.read(*block)
    return hash_rows([data.X, data.y, data.weights, data.groups], first_row=block[0])


def even_ranges(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    """Cut a range into at most `count` that are about equally long."""
    return list(pairwise(sorted({start + (stop - start) * i // count for i in range(count + 1)})))


def require_columns(names: Iterable[Any], columns: Sequence[Any]) -> None:
    known = set(columns)
    for name in names:
        if name not in known:
            raise InputError(f"There is no column {name!r}. {suggest(name, columns)}")


def require_distinct(columns: Sequence[Any]) -> None:
    if len(set(columns)) < len(columns):
        name, count = Counter(columns).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each column a name of its own.")


def take(X: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of the features, in the same kind of container."""
    if sparse.issparse(X):
        return X[rows]
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.take(rows).reset_index(drop=True)  # Repeated labels would break alignment inside a model.
    return np.take(X, rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


def stack(parts: Sequence[Any]) -> Any:
    """The rows of all parts, in the kind of container that they share. Parts that are None give None."""
    if parts[0] is None:
        return None
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)
