"""Resampling schemes: from a replicate's key to how often each row is drawn."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from daskboot.errors import InputError
from daskboot.stats.batch import Batch
from daskboot.stats.streams import draw, keys_of, model_seeds, substream
from daskboot.stats.tally import BRANCHES

# With g groups, a mean's out-of-bag variance is (g − 2)/(g − 1) of the truth: from five on, at least three quarters.
MIN_GROUPS = 5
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
    start: int  # how many of those precede the window
    members: np.ndarray  # those in the window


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
        """The user's strata, if the draws keep the shares of those and not of the classes."""
        return None

    @property
    def n_branches(self) -> int:
        """How many of the tally's branches its replicates fall in."""
        return BRANCHES

    def runs(self, replicates: range) -> Sequence[int]:
        """Those of a run's replicates in which it has a fit."""
        return replicates

    def rows_used(self, population: Population, seed: int) -> np.ndarray | None:
        """The only rows that it ever draws or predicts, unless those are all."""
        return None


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
        drawable = min(max(population.n - population.window.start, 0), len(population.window))
        if drawable:
            self.count(population, replicates, keys, counts[:, :drawable])
        first_scored = drawable if population.tested else 0
        return Batch.of(replicates, model_seeds(keys), counts, self.orders(replicates), first_scored, self.ordered)


@dataclass(frozen=True)
class Bootstrap(OutOfBag):
    """Draw rows at random, or whole groups when `groups` is given.

    Parameters
    ----------
    max_samples : int or float, optional
        How many to draw: a count, or a share of all. By default as many as there are.
    replace : bool
        Whether one can be drawn more than once.
    stratify : bool, column name or array
        True keeps the shares of the classes in every resample. A column, or an array with a value for each row,
        keeps the shares of its values. The column stays a feature unless it is dropped.
    """

    ordered: ClassVar[bool] = False

    max_samples: int | float | None = None
    replace: bool = True
    stratify: bool | str | ArrayLike | Strata = False

    def __post_init__(self) -> None:
        if self.stratify is None or isinstance(self.stratify, np.bool_):
            object.__setattr__(self, "stratify", bool(self.stratify))
        if not _understood_as_strata(self.stratify):
            given = f"{self.stratify!r:.60}"
            raise InputError(f"stratify must be True, a column's name or a flat array, not {given}.")
        size: Any = self.max_samples
        if size is None:
            return
        if isinstance(size, bool) or not isinstance(size, Real) or not 0 < float(size) < np.inf:
            raise InputError(f"max_samples must be a positive count or share, not {size!r}.")
        if not isinstance(size, Integral) and float(size) > 1:
            raise InputError(f"max_samples={size} is a share above 1. For a count, give a whole number.")
        object.__setattr__(self, "max_samples", int(size) if isinstance(size, Integral) else float(size))

    @property
    def own_strata(self) -> Strata | None:
        return self.stratify if isinstance(self.stratify, Strata) else None

    def size(self, n: int) -> int:
        """How many of n are drawn."""
        if self.max_samples is None:
            return n
        return self.max_samples if isinstance(self.max_samples, int) else max(1, round(self.max_samples * n))

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        what = "groups" if grouped else "rows"
        size = self.size(n)
        if grouped and n < MIN_GROUPS:
            found = "All rows are in one group" if n == 1 else f"There are only {n} groups"
            raise InputError(
                f"{found}, and it takes {MIN_GROUPS} to show a variance: with fewer, the resamples hardly differ. "
                "Group by something finer, or leave `groups` out if the rows are independent."
            )
        if size > n:
            raise InputError(f"max_samples={size:,} is more than the {n:,} {what} that there are.")
        if size == n and not self.replace and not tested:
            raise InputError(
                f"Drawing all {n:,} {what} without replacement leaves none out of bag. "
                "Give a smaller max_samples, such as 0.63."
            )

    def describe(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"scheme": "bootstrap", **vars(self)}
        if isinstance(self.stratify, Strata):
            settings["stratify"] = self.stratify.name or True
            settings["strata_sha256"] = _digest([self.stratify.codes])
        return settings

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        groups = population.groups
        n = population.n if groups is None else population.n_groups
        start = population.window.start if groups is None else 0
        self.check(n, groups is not None, population.tested)
        counts = out if groups is None else np.zeros((len(keys), n), np.int32)
        if self.stratify:
            self._count_by_stratum(population.strata, self.size(n), keys, counts)
        else:
            draw(keys, n, self.size(n), self.replace, start, counts)
        if groups is not None:
            np.take(counts, groups, axis=1, out=out, mode="clip")

    def _count_by_stratum(self, strata: list[Stratum], total: int, keys: np.ndarray, out: np.ndarray) -> None:
        shares = _apportion(total, np.array([stratum.size for stratum in strata]))
        for number, (stratum, share) in enumerate(zip(strata, shares, strict=True)):
            if share and len(stratum.members):
                counts = np.zeros((len(keys), len(stratum.members)), np.int32)
                draw(substream(keys, number), stratum.size, share, self.replace, stratum.start, counts)
                out[:, stratum.members] = counts


@dataclass(frozen=True)
class BlockBootstrap(OutOfBag):
    """Draw runs of `length` consecutive rows, for ordered data whose neighbours resemble each other.

    Runs start anywhere and wrap around the end, so all rows are equally likely. The last run is cut short,
    so that n rows are drawn in all.
    """

    length: int

    def __post_init__(self) -> None:
        if isinstance(self.length, bool) or not isinstance(self.length, Integral) or self.length < 1:
            raise InputError(f"The block length must be a whole number of rows, not {self.length!r}.")

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        if grouped:
            raise InputError("Give either groups or a BlockBootstrap: each says what is drawn together.")
        if 2 * self.length > n:
            raise InputError(f"Blocks of {self.length:,} rows are too long for {n:,} rows. Use at most half.")

    def describe(self) -> dict[str, Any]:
        return {"scheme": "blocks", "length": int(self.length)}

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        n = population.n
        start = population.window.start
        whole_runs = (n // self.length, self.length)
        last_run = (1, n % self.length)
        for stream, (number, run) in enumerate([whole_runs, last_run]):
            # A row is drawn once for each run that starts on it or on one of the run − 1 rows before it.
            starts = np.zeros((len(keys), run + out.shape[1]), np.int32)
            wrapped = max(run - start, 0)
            draw(substream(keys, stream), n, number, True, n - wrapped, starts[:, :wrapped])
            draw(substream(keys, stream), n, number, True, start - run + wrapped, starts[:, wrapped:])
            begun = starts.cumsum(axis=1, dtype=np.int32)
            out += begun[:, run:] - begun[:, : out.shape[1]]


class Listed(OutOfBag):
    """The user's own resamples: for each replicate, the drawn rows in the order that the model gets them.

    With `tests`, a replicate predicts just those rows, and not all that it lacks.
    """

    def __init__(self, resamples: Iterable[ArrayLike], tests: Iterable[ArrayLike] | None = None) -> None:
        self.resamples = [np.asarray(rows) for rows in resamples]
        self.tests = None if tests is None else [np.asarray(rows) for rows in tests]

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        for b, rows in enumerate(self.resamples):
            _require_positions(rows, n, f"Resample {b}")
        if self.tests is not None and tested:
            raise InputError("Give either `test` or (train, test) splits: each says which rows are scored.")
        for b, rows in enumerate(self.tests or ()):
            _require_positions(rows, n, f"The test part of split {b}")
            if _has_repeats(rows):
                raise InputError(f"The test part of split {b} has a row twice.")
            if len(both := rows[np.isin(rows, self.resamples[b])]):
                raise InputError(f"Split {b} both trains and tests on row {both[0]}, so its error would be too low.")

    def describe(self) -> dict[str, Any]:
        if self.tests is None:
            return {"scheme": "listed", "sha256": _digest(self.resamples)}
        once = not _has_repeats(np.concatenate(self.tests))
        return {"scheme": "splits", "sha256": _digest([*self.resamples, *self.tests]), "predicts_once": once}

    def orders(self, replicates: np.ndarray) -> list[np.ndarray]:
        return [self.resamples[b].astype(np.intp, copy=False) for b in replicates]

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        for counts, rows in zip(out, self.orders(replicates), strict=True):
            counts[:] = np.bincount(_within(rows, population.window.start, len(counts)), minlength=len(counts))

    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        batch = super().batch(population, seed, replicates)
        if self.tests is None:
            return batch
        window = population.window
        scored = [np.sort(_within(self.tests[b], window.start, len(window))) for b in replicates]
        bounds = np.cumsum([0, *map(len, scored)], dtype=np.int64)
        return replace(batch, rows=np.concatenate(scored).astype(np.uint32), bounds=bounds)


def _require_positions(rows: np.ndarray, n: int, what: str) -> None:
    if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
        raise InputError(f"{what} is not a flat, non-empty array of row positions (integers).")
    if len(wrong := rows[(rows < 0) | (rows >= n)]):
        raise InputError(f"{what} has the index {wrong[0]}, out of range for rows 0 to {n - 1}.")


def _has_repeats(rows: np.ndarray) -> bool:
    return bool(np.bincount(rows.astype(np.intp, copy=False)).max() > 1)


def _within(rows: np.ndarray, start: int, length: int) -> np.ndarray:
    """Those of the rows that lie in a window, as positions in it."""
    rows = rows.astype(np.intp, copy=False) - start
    return rows[(rows >= 0) & (rows < length)]


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for values in arrays:
        digest.update(np.append(len(values), values).astype("<i8").tobytes())
    return digest.hexdigest()


def _understood_as_strata(stratify: object) -> bool:
    if isinstance(stratify, bool | str | Strata):
        return True
    return isinstance(stratify, list | tuple) or len(getattr(stratify, "shape", ())) == 1


def _apportion(total: int, sizes: np.ndarray) -> np.ndarray:
    """Whole shares of a total, in proportion to the sizes, by largest remainder."""
    shares, remainders = np.divmod(total * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares
