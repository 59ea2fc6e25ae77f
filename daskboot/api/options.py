"""The keywords that all verbs take."""

import inspect
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np

from daskboot.data.limits import MAX_RESAMPLES, at_most
from daskboot.engines.choice import CHOICES
from daskboot.errors import InputError, suggest
from daskboot.stats.losses import LOSSES
from daskboot.stats.resampling import Bootstrap, Listed, Resampling

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_RESAMPLES, DEFAULT_CAP = 200, 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """
    Other Parameters
    ----------------
    n_resamples : int, optional
        The number of resamples, B: 200 by default. With `tol` it is the cap, 10,000 by default.
    tol : float, optional
        Stop once, at 95%, all three terms are within `tol` × error of their values at infinite B.
    loss : {"auto", "squared_error", "zero_one", "brier", "log_loss", "poisson"}
        "auto" is squared error for a regressor, and zero-one for a classifier.
    resampling : Bootstrap, BlockBootstrap or list of index arrays, optional
        How rows are drawn. By default, n of n with replacement.
    features, drop : list of column names, optional
        The columns to use, or to leave out. By default all but the target, groups and weights are used.
    filters : str or list of tuples, optional
        The rows to use, such as ``"year >= 2020"``.
    csv : dict, optional
        How to read a CSV file: ``sep``, ``decimal``, ``skip_rows``, ``encoding``.
    groups : array or column name, optional
        Rows of one group are drawn together, as repeated measures must be.
    sample_weight : array or column name, optional
        Each row's weight, in the fit and in the means.
    test : (X, y), optional
        Rows to score in place of the out-of-bag ones.
    random_state : int or None
        The same seed gives the same answer. None picks one, which the result records.
    engine : str
        "auto", "refit" for the model's own `fit`, or the name of a fast engine to insist on.
    client : distributed.Client, cluster or address, optional
        By default the current Dask client, or else this machine's cores.
    resamples_per_task : int, optional
        By default, as many as make a task worth its cost.
    checkpoint : path or URL, optional
        A folder to save progress in, and to resume from.
    progress : bool or "auto"
        "auto" shows a bar on a terminal or in a notebook.
    """

    n_resamples: int | None = None
    tol: float | None = None
    loss: str = "auto"
    resampling: Any = None
    features: Any = None
    drop: Any = None
    filters: Any = None
    csv: dict[str, Any] | None = None
    groups: Any = None
    sample_weight: Any = None
    test: Any = None
    random_state: Any = 0
    engine: str = "auto"
    client: Any = None
    resamples_per_task: int | None = None
    checkpoint: Any = None
    progress: bool | str = "auto"

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - known:
            raise InputError(f"There is no keyword {name!r}. {suggest(name, known)}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name in ("n_resamples", "resamples_per_task"):
            if (value := getattr(self, name)) is not None and not (_whole(value) and value >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
        at_most(self.n_resamples or 0, MAX_RESAMPLES, "resamples", "Give `tol` to run just as many as it takes.")
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise InputError(f"tol must be a share of the error between 0 and 1, such as 0.01, not {self.tol!r}.")
        for name, choices in {"loss": ("auto", *LOSSES), "engine": CHOICES}.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"There is no {name} {value!r}. {suggest(value, choices)}")
        if self.progress not in ("auto", True, False):
            raise InputError(f"progress must be True, False or 'auto', not {self.progress!r}.")
        if self.test is not None and not (isinstance(self.test, tuple | list) and len(self.test) == 2):
            raise InputError("test must be a pair, (X_test, y_test).")

    def scheme(self) -> Resampling:
        if self.resampling is None or isinstance(self.resampling, Resampling):
            return self.resampling or Bootstrap()
        if isinstance(self.resampling, str) or not isinstance(self.resampling, Iterable):
            raise InputError("resampling must be a Bootstrap, a BlockBootstrap or a list of index arrays.")
        return Listed(self.resampling)

    def cap(self, scheme: Resampling) -> int:
        """The most resamples to run."""
        if not isinstance(scheme, Listed):
            return int(self.n_resamples or (DEFAULT_CAP if self.tol else DEFAULT_RESAMPLES))
        listed = len(scheme.resamples)
        if listed < (self.n_resamples or 1):
            raise InputError(f"resampling lists {listed} resamples, fewer than the {self.n_resamples or 1} needed.")
        return int(self.n_resamples or listed)

    def seed(self) -> int:
        state = self.random_state
        if state is None:
            return secrets.randbits(31)
        if isinstance(state, np.random.Generator | np.random.RandomState):
            return int.from_bytes(state.bytes(4)) >> 1
        if not (_whole(state) and 0 <= state < 2**64):
            raise InputError(f"random_state must be a whole number from 0 up, or None, not {state!r}.")
        return int(state)


def takes_options(verb: F) -> F:
    """Spell `**options` out in a verb's signature and docstring."""
    signature = inspect.signature(verb)
    *own, _ = signature.parameters.values()
    verb.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[*own, *inspect.signature(Options).parameters.values()]
    )
    verb.__doc__ = f"{inspect.getdoc(verb)}\n\n{inspect.getdoc(Options)}"
    return verb


def _whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
