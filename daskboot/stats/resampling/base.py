"""What a scheme draws from, and what it must provide."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from daskboot.errors import InputError
from daskboot.stats.batch import Batch
from daskboot.stats.streams import keys_of, model_seeds

NO_CLASSES = "Stratified draws need classes. With a regressor, give `stratify` a column, or leave it out."


@dataclass(frozen=True)
class Population:
    """The n rows that can be drawn, seen from a window of the data. Any rows from n on are a test set."""

    n: int
    window: range
    tested: bool = False  # whether to predict the test rows, not the out-of-bag ones
    groups: np.ndarray | None = None  # codes, of the window's drawable rows
    n_groups: int = 0
    labels: np.ndarray | None = None  # codes of the classes, or of the user's own strata, of the window's drawable rows
    class_sizes: np.ndarray | None = None  # over all n rows
    class_starts: np.ndarray | None = None  # how many rows of each class come before the window
    numbers: np.ndarray | None = None  # the positions of the rows at hand, if they are only some of the window's

    @property
    def n_drawable(self) -> int:
        """How many of the window's rows are no test rows."""
        return min(max(self.n - self.window.start, 0), len(self.window))

    @cached_property
    def strata(self) -> list["Stratum"]:
        labels = self.labels
        sizes = self.class_sizes
        if labels is None or sizes is None or self.class_starts is None:
            raise InputError(NO_CLASSES)
        if self.groups is not None:
            labels = self._labels_of_groups(self.groups, labels)
            sizes = np.bincount(labels, minlength=len(sizes))
        ends = np.bincount(labels, minlength=len(sizes)).cumsum()
        members = np.split(labels.argsort(kind="stable"), ends[:-1])
        return [Stratum(*fields) for fields in zip(sizes, self.class_starts, members, strict=True)]

    def _labels_of_groups(self, groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if len(groups) < self.n:
            raise InputError("Groups cannot be drawn by class or stratum from data larger than memory.")
        of_groups = np.zeros(self.n_groups, int)
        of_groups[groups] = labels
        if (of_groups[groups] != labels).any():
            raise InputError("Some groups hold several classes or strata, so their draws cannot be stratified.")
        return of_groups


class Stratum(NamedTuple):
    size: int  # how many rows or groups it has
    start: int  # how many of its rows precede the window
    members: np.ndarray  # its rows or groups in the window


@dataclass(frozen=True, eq=False)
class Strata:
    """What `Bootstrap.stratify` becomes once its column or array has been read."""

    name: str | None  # of the column
    codes: np.ndarray  # for each drawable row, from 0 to `count` − 1
    count: int


class Resampling(ABC):
    ordered: ClassVar[bool] = True  # whether models get the drawn rows in order, and not shuffled

    @abstractmethod
    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        """What these replicates draw from the population's window, and which of its rows they predict."""

    @abstractmethod
    def check(self, n: int, grouped: bool, tested: bool) -> None:
        """Raise `InputError` if the scheme does not suit n rows."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """JSON-ready settings that tell this scheme from any other."""

    @property
    def own_strata(self) -> Strata | None:
        """The user's strata, if they take the classes' place in the draws."""
        return None

    def runs(self, replicates: range) -> Sequence[int]:
        """The replicates in which the scheme has a fit."""
        return replicates

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        """About how many rows its largest resample has. The units are the rows, or their groups."""
        return n_rows

    def n_distinct(self, n_drawn: int, n_rows: int) -> int:
        """About how many different rows a resample of that size has, at most."""
        return min(n_drawn, n_rows)


def all_rows(population: Population, seed: int, replicates: np.ndarray) -> Batch:
    """One fit on all rows in their order, which predicts those same rows. It is seeded as replicate 0 is."""
    rows = np.arange(population.n_drawable, dtype=np.uint32)
    counts = np.zeros((1, len(population.window)), np.int32)
    counts[0, rows] = 1
    seeds = model_seeds(keys_of(seed, np.zeros(1, int)))
    return Batch(replicates, seeds, counts, rows, np.array([0, len(rows)]), ordered=True)


class OutOfBag(Resampling):
    """A scheme that predicts the rows which it does not draw, or else the test rows."""

    @abstractmethod
    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        """Count each replicate's draws into `out`: zeros, with a column for each drawable row of the window."""

    def orders(self, replicates: np.ndarray) -> list[np.ndarray] | None:
        """The drawn rows, where their order is not the data's."""
        return None

    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        keys = keys_of(seed, replicates)
        counts = np.zeros((len(replicates), len(population.window)), np.int32)
        if drawable := population.n_drawable:
            self.count(population, replicates, keys, counts[:, :drawable])
        first_scored = drawable if population.tested else 0
        return Batch.of(replicates, model_seeds(keys), counts, self.orders(replicates), first_scored, self.ordered)


def digest(arrays: Iterable[np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for values in arrays:
        hashed.update(np.append(len(values), values).astype("<i8").tobytes())
    return hashed.hexdigest()
