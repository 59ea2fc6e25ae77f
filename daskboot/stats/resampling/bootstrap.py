"""Drawing rows, or whole groups, at random."""

from dataclasses import dataclass
from math import expm1
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from daskboot.errors import InputError
from daskboot.stats.resampling.base import OutOfBag, Population, Strata, Stratum, digest
from daskboot.stats.streams import draw, substream

# With g groups, a mean's out-of-bag variance is (g − 2)/(g − 1) of the truth: from five on, at least three quarters.
MIN_GROUPS = 5


@dataclass(frozen=True)
class Bootstrap(OutOfBag):
    """Draw each resample's rows at random, and score the rows that it leaves out.

    This is the default `resampling`: n of the n rows, with replacement, which leaves about 37% out of bag.
    When the call has `groups`, whole groups are drawn in place of rows, and there must be at least 5.

    Parameters
    ----------
    max_samples : int or float, optional
        How many rows or groups to draw: an integer is a count, and a float a share. By default as many as there
        are, which is also the most. The figures describe a model that is fitted on that many.
    replace : bool, default True
        Whether a row or group can be drawn more than once. Without replacement no row has copies, and
        `max_samples` must leave some out, unless the call has a `test` set.
    stratify : bool, str or array-like, default False
        True keeps the share of each class in every resample. The name of a column, or an array with a value for
        each row, keeps the shares of its values. The column stays a feature unless it is dropped. There can be
        1,000 strata, and a group must lie within one.

    Raises
    ------
    InputError
        If `max_samples` is no positive count or share, or `stratify` is none of the above.

    See Also
    --------
    BlockBootstrap : For rows in order of time, whose neighbours resemble each other.

    Notes
    -----
    The draws follow from `random_state` and the resample's number alone, so they are the same on any cluster.
    The model gets the drawn rows in a random order.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)

    Half of each class, with no row twice:

    >>> halves = daskboot.Bootstrap(0.5, replace=False, stratify=True)
    >>> result = daskboot.bias_variance("tree", X, y, resampling=halves, n_resamples=10)
    >>> result.error < 0.15
    True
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

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        return round(n_rows * self.size(n_units) / n_units)

    def n_distinct(self, n_drawn: int, n_rows: int) -> int:
        return round(-n_rows * expm1(-n_drawn / n_rows)) if self.replace else n_drawn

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
            settings["strata_sha256"] = digest([self.stratify.codes])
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


def _understood_as_strata(stratify: object) -> bool:
    if isinstance(stratify, bool | str | Strata):
        return True
    return isinstance(stratify, list | tuple) or len(getattr(stratify, "shape", ())) == 1


def _apportion(total: int, sizes: np.ndarray) -> np.ndarray:
    """Whole shares of a total, in proportion to the sizes, by largest remainder."""
    shares, remainders = np.divmod(total * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares
