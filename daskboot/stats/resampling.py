"""Resampling schemes: from a replicate's key to how often each row is drawn."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from daskboot.errors import InputError
from daskboot.stats.batch import Batch
from daskboot.stats.streams import draw, keys_of, substream
from daskboot.stats.tally import BRANCHES

# With g groups, a mean's out-of-bag variance is (g − 2)/(g − 1) of the truth: from five on, at least three quarters.
MIN_GROUPS = 5


@dataclass(frozen=True)
class Population:
    """The n rows that can be drawn, seen from a window of the data. Any rows from n on are a test set."""

    n: int
    window: range
    tested: bool = False  # whether to predict the test rows, not the out-of-bag ones
    groups: np.ndarray | None = None  # codes, of the window's drawable rows
    n_groups: int = 0
    labels: np.ndarray | None = None  # class codes, of the window's drawable rows
    class_sizes: np.ndarray | None = None  # over all n rows
    class_starts: np.ndarray | None = None  # how many rows of each class come before the window

    @cached_property
    def strata(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """For each class: how many rows or groups it has, how many precede the window, and which are in it."""
        labels, sizes, starts = self.labels, self.class_sizes, self.class_starts
        if labels is None or sizes is None or starts is None:
            raise InputError("Stratified draws need classes. With a regressor, leave `stratify` out.")
        if self.groups is not None:
            if len(self.groups) < self.n:
                raise InputError("Groups cannot be drawn by class from data larger than memory.")
            labels = np.zeros(self.n_groups, int)
            labels[self.groups] = self.labels
            if (labels[self.groups] != self.labels).any():
                raise InputError("Some groups hold several classes, so groups cannot be drawn by class.")
            sizes = np.bincount(labels, minlength=len(sizes))
        ends = np.bincount(labels, minlength=len(sizes)).cumsum()
        return sizes, starts, np.split(labels.argsort(kind="stable"), ends[:-1])


class Resampling(ABC):
    n_branches: ClassVar[int] = BRANCHES  # of the tally, in which its replicates fall

    ordered: ClassVar[bool] = True  # whether models get the drawn rows in order, and not shuffled

    @abstractmethod
    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        """Count each replicate's draws into `out`: zeros, with a column for each drawable row of the window."""

    @abstractmethod
    def check(self, n: int, grouped: bool, tested: bool) -> None:
        """Raise `InputError` if the scheme does not suit n rows."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """JSON-ready settings that tell this scheme from any other."""

    def orders(self, replicates: np.ndarray) -> list[np.ndarray] | None:
        """The drawn rows, where their order is not the data's."""
        return None

    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        keys = keys_of(seed, replicates)
        counts = np.zeros((len(replicates), len(population.window)), np.int32)
        drawable = min(max(population.n - population.window.start, 0), len(population.window))
        if drawable:
            self.count(population, replicates, keys, counts[:, :drawable])
        seeds = (keys >> np.uint64(33)).astype(np.int64)
        first_scored = drawable if population.tested else 0
        return Batch.of(replicates, seeds, counts, self.orders(replicates), first_scored, self.ordered)


@dataclass(frozen=True)
class Bootstrap(Resampling):
    """Draw rows at random, or whole groups when `groups` is given.

    Parameters
    ----------
    max_samples : int or float, optional
        How many to draw: a count, or a share of all. By default as many as there are.
    replace : bool
        Whether one can be drawn more than once.
    stratify : bool
        Whether every resample keeps the shares of the classes.
    """

    ordered: ClassVar[bool] = False

    max_samples: int | float | None = None
    replace: bool = True
    stratify: bool = False

    def __post_init__(self) -> None:
        if self.stratify is not None and not isinstance(self.stratify, bool | np.bool_):
            raise InputError(f"stratify must be True or False, not {self.stratify!r}.")
        object.__setattr__(self, "stratify", bool(self.stratify))
        size: Any = self.max_samples
        if size is None:
            return
        if isinstance(size, bool) or not isinstance(size, Real) or not 0 < float(size) < np.inf:
            raise InputError(f"max_samples must be a positive count or share, not {size!r}.")
        if not isinstance(size, Integral) and float(size) > 1:
            raise InputError(f"max_samples={size} is a share above 1. For a count, give a whole number.")
        object.__setattr__(self, "max_samples", int(size) if isinstance(size, Integral) else float(size))

    def size(self, n: int) -> int:
        """How many of n are drawn."""
        if self.max_samples is None:
            return n
        return self.max_samples if isinstance(self.max_samples, int) else max(1, round(self.max_samples * n))

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        what, size = "groups" if grouped else "rows", self.size(n)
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
        return {"scheme": "bootstrap", **asdict(self)}

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        groups = population.groups
        n, start = (population.n, population.window.start) if groups is None else (population.n_groups, 0)
        self.check(n, groups is not None, population.tested)
        counts = out if groups is None else np.zeros((len(keys), n), np.int32)
        if self.stratify:
            sizes, starts, members = population.strata
            for c, share in enumerate(_apportion(self.size(n), sizes)):
                if share and len(members[c]):
                    part = np.zeros((len(keys), len(members[c])), np.int32)
                    draw(substream(keys, c), sizes[c], share, self.replace, starts[c], part)
                    counts[:, members[c]] = part
        else:
            draw(keys, n, self.size(n), self.replace, start, counts)
        if groups is not None:
            np.take(counts, groups, axis=1, out=out, mode="clip")


@dataclass(frozen=True)
class BlockBootstrap(Resampling):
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
        n, start = population.n, population.window.start
        for stream, (number, run) in enumerate([(n // self.length, self.length), (1, n % self.length)]):
            # A row is drawn once for each run that starts on it or on one of the run − 1 rows before it.
            starts = np.zeros((len(keys), run + out.shape[1]), np.int32)
            wrapped = max(run - start, 0)
            draw(substream(keys, stream), n, number, True, n - wrapped, starts[:, :wrapped])
            draw(substream(keys, stream), n, number, True, start - run + wrapped, starts[:, wrapped:])
            begun = starts.cumsum(axis=1, dtype=np.int32)
            out += begun[:, run:] - begun[:, : out.shape[1]]


class Listed(Resampling):
    """The user's own resamples: for each replicate, the drawn rows in the order that the model gets them."""

    def __init__(self, resamples: Iterable[Any]) -> None:
        self.resamples = [np.asarray(rows) for rows in resamples]

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        for b, rows in enumerate(self.resamples):
            if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
                raise InputError(f"Resample {b} is not a flat, non-empty array of row positions (integers).")
            if len(wrong := rows[(rows < 0) | (rows >= n)]):
                raise InputError(f"Resample {b} has the index {wrong[0]}, out of range for rows 0 to {n - 1}.")

    def describe(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for rows in self.resamples:
            digest.update(np.append(len(rows), rows).astype("<i8").tobytes())
        return {"scheme": "listed", "sha256": digest.hexdigest()}

    def orders(self, replicates: np.ndarray) -> list[np.ndarray]:
        return [self.resamples[b].astype(np.intp, copy=False) for b in replicates]

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        for counts, rows in zip(out, self.orders(replicates), strict=True):
            rows = rows - population.window.start
            counts[:] = np.bincount(rows[(rows >= 0) & (rows < len(counts))], minlength=len(counts))


def _apportion(total: int, sizes: np.ndarray) -> np.ndarray:
    """Whole shares of a total, in proportion to the sizes, by largest remainder."""
    shares, remainders = np.divmod(total * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares
