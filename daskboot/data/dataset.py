"""Rows in memory, and the sources that they come from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.hashing import digest, hash_rows
from daskboot.data.limits import MAX_CLASSES, MAX_ROWS, at_most
from daskboot.data.profile import Profile
from daskboot.data.text import other_spellings, require_columns, require_distinct
from daskboot.data.types import ColumnName, Map, Range, Table
from daskboot.errors import InputError

BLOCK_BYTES = 16 * 2**20  # worth a task's cost, and small enough for each thread to hold a few


@dataclass(frozen=True)
class Dataset:
    """Consecutive rows of a source."""

    X: Table
    y: np.ndarray  # (n,) or (n, outputs), as given: numbers, or labels of any type
    index: pd.Index  # the rows' names in `per_row`
    weights: np.ndarray | None = None  # (n,) float64
    groups: np.ndarray | None = None  # (n,) of any type

    def hash(self, first_row: int) -> int:
        """These rows' share of their source's fingerprint."""
        return hash_rows(self.X, [self.y, self.weights, self.groups], first_row)


@dataclass(frozen=True)
class Roles:
    """Which columns of a table serve for what."""

    target: tuple[ColumnName, ...]
    features: tuple[ColumnName, ...] | None = None  # by default, all that have no other role
    drop: tuple[ColumnName, ...] = ()
    groups: ColumnName | None = None
    weights: ColumnName | None = None
    meant: tuple[ColumnName, ...] = ()  # features that are no identifiers, whatever they look like

    @property
    def by_argument(self) -> dict[str, list[ColumnName]]:
        """The columns that the arguments y, sample_weight and groups name. An array is not listed."""
        named = {"y": list(self.target), "sample_weight": [self.weights], "groups": [self.groups]}
        return {argument: names for argument, names in named.items() if names not in ([], [None])}

    def feature_columns(self, columns: Sequence[ColumnName]) -> list[ColumnName]:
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
    targets: tuple[ColumnName, ...]  # a name for each output
    numeric: bool  # whether the target is numbers (or booleans)
    minimum: float  # of a numeric target, else NaN
    labels: np.ndarray | None  # the target's distinct values, sorted; None if not asked for, or too many

    def __add__(self, later: "Survey") -> "Survey":
        labels = None if self.labels is None or later.labels is None else np.union1d(self.labels, later.labels)
        return replace(
            self,
            n_rows=self.n_rows + later.n_rows,
            n_bytes=self.n_bytes + later.n_bytes,
            numeric=self.numeric and later.numeric,
            minimum=min(self.minimum, later.minimum),
            labels=labels if labels is not None and len(labels) <= MAX_CLASSES else None,
        )


class Source(ABC):
    """Where rows come from. A source of files is small, and is sent to the workers in place of its rows."""

    name: str  # for reports: free of credentials
    roles: Roles
    in_memory: bool  # whether it carries its rows with it
    from_files: bool = False  # whether daskboot read the table, and not the user
    notes: Sequence[str] = ()  # how the files were read, where that is not plain; whole after the survey
    _survey: Survey | None = None
    _profile: Profile | None = None
    _hashes: Sequence[int] = ()  # of the blocks, if the survey took them

    def survey(self, labels: bool, run: Map = map) -> Survey:
        """Count the rows and vet targets, weights and groups, raising `InputError` for bad ones.

        The survey comes before `read` and `column`.
        """
        self._survey = self._survey or self._scan(run)
        at_most(self._survey.n_rows, MAX_ROWS, "rows")
        return self._survey if labels else replace(self._survey, labels=None)

    @abstractmethod
    def _scan(self, run: Map) -> Survey:
        """The survey with its labels, which is taken once."""

    @abstractmethod
    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        """The rows from start to stop. Every range has the same dtypes, however the rows are stored."""

    @abstractmethod
    def column(self, name: ColumnName, start: int = 0, stop: int | None = None) -> pd.Series:
        """Any column of the table, a feature or not."""

    def for_workers(self) -> Self:
        """The source as it is to travel: without its profile, or the values of columns that have no role."""
        light = copy(self)
        light._profile = None
        return light

    def without_features(self) -> "Source":
        """The source for a reader that does not look at X, which may then lack its columns."""
        return self

    def _column_named(self, name: ColumnName, known: Sequence[ColumnName]) -> ColumnName:
        """The name as the table spells it. In a file, letter case does not matter."""
        if self.from_files and isinstance(name, str):
            name = other_spellings([name], known).get(name, name)
        require_columns([name], known)
        return name

    def blocks(self, run: Map = map) -> list[Range]:
        """Ranges that cover the rows, each cheap to read and small enough to hold."""
        survey = self.survey(labels=False, run=run)
        return even_ranges(0, survey.n_rows, survey.n_bytes // BLOCK_BYTES + 1)

    def profile(self, run: Map = map) -> Profile:
        """What each feature holds."""
        blocks = self.blocks(run)
        if self._profile is None:
            run = map if self.in_memory else run  # Sending the rows away would cost more than looking at them.
            self._profile = reduce(add, run(self._profile_block, blocks))
        return self._profile

    def fingerprint(self, run: Map = map) -> str:
        """A hash of the features, target, weights and groups, in order, however the rows are stored."""
        blocks = self.blocks(run)
        run = map if self.in_memory else run
        return digest(self.read(0, 0).X, self._hashes or run(self._hash_block, blocks))

    def _profile_block(self, block: Range) -> Profile:
        data = self.read(*block)
        return Profile.of(data.X, data.y)

    def _hash_block(self, block: Range) -> int:
        return self.read(*block).hash(first_row=block[0])


def even_ranges(start: int, stop: int, count: int) -> list[Range]:
    """Cut a range into at most `count` that are about equally long."""
    edges = {start + (stop - start) * step // count for step in range(count + 1)}
    return list(pairwise(sorted(edges)))


def shares(starts: np.ndarray, start: int, stop: int) -> list[tuple[int, int, int]]:
    """Each part that has some of a range of rows, with the start and stop of those rows within the part."""
    edges = np.clip(starts, start, stop)
    parts = np.flatnonzero(np.diff(edges) > 0).tolist()
    return [(part, int(edges[part] - starts[part]), int(edges[part + 1] - starts[part])) for part in parts]


def stack(parts: Sequence[Any]) -> Table:
    """The rows of all parts, in the kind of container that they share. Parts that are None give None."""
    if parts[0] is None:
        return None
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)
