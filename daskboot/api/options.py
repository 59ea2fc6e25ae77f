"""The keywords that all verbs take."""

import inspect
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from math import ceil
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self, TypeVar

import numpy as np

from daskboot.api.beside import Column
from daskboot.data.limits import MAX_RESAMPLES, at_most
from daskboot.data.types import Location
from daskboot.engines.choice import CHOICES
from daskboot.errors import InputError, suggest
from daskboot.models.scorers import Scoring
from daskboot.stats.losses import loss_named
from daskboot.stats.resampling import Listed, Resampling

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
    loss : {"auto", "squared_error", "zero_one", "brier", "log_loss", "poisson", "gamma", "tweedie"}
        "auto" is squared error for a regressor, and zero-one for a classifier. Tweedie's power is 1.5, or as in
        "tweedie:1.3".
    scoring : str, callable, list or dict, optional
        scikit-learn scorers, such as "roc_auc", to take on each resample's out-of-bag rows: see `scores`.
    return_predictions : bool, path or URL
        Whether to keep every out-of-bag prediction: see `predictions`. Where they are too many for memory, give a
        new folder to write them to as Parquet.
    resampling : Bootstrap, BlockBootstrap, splitter, or list of index arrays or of (train, test) pairs, optional
        How rows are drawn. By default, n of n with replacement. A splitter, such as ``RepeatedKFold()``, or a pair
        scores only its test rows.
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
    params : dict, optional
        Further arguments for `fit`. One with a value for each row, or a `Column`, is drawn with the rows.
    test : (X, y), float or int, optional
        Rows to score in place of the out-of-bag ones. A share or a count means the table's last rows, which are
        then never drawn.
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
    scoring: Scoring | None = None
    return_predictions: bool | Location = False
    resampling: Any = None
    features: Any = None
    drop: Any = None
    filters: Any = None
    csv: dict[str, Any] | None = None
    groups: Any = None
    sample_weight: Any = None
    params: Mapping[str, Any] | None = None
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
        if not (isinstance(self.loss, str) and self.loss == "auto"):
            loss_named(self.loss)
        if not (isinstance(self.engine, str) and self.engine in CHOICES):
            raise InputError(f"There is no engine {self.engine!r}. {suggest(self.engine, CHOICES)}")
        keeping = self.return_predictions
        if not isinstance(keeping, bool | np.bool_ | str | PathLike) or keeping == "":
            raise InputError(f"return_predictions must be True, False or a folder, not {keeping!r:.40}.")
        if self.progress not in ("auto", True, False):
            raise InputError(f"progress must be True, False or 'auto', not {self.progress!r}.")
        if self.test is not None and not _is_test(self.test):
            raise InputError("test must be a pair, (X_test, y_test), or a share of the last rows, such as 0.2.")
        if self.params is not None:
            self._check_params()

    def _check_params(self) -> None:
        if not (isinstance(self.params, Mapping) and all(isinstance(name, str) for name in self.params)):
            raise InputError("params must be a dict of arguments for `fit`, such as {'base_margin': offsets}.")
        if self.sample_weight is not None and any(name.endswith("sample_weight") for name in self.params):
            raise InputError("Give weights either as sample_weight or in params, not both.")

    @property
    def test_data(self) -> Any:
        """(X_test, y_test), if the test rows are not the table's own last ones."""
        return None if isinstance(self.test, Real) else self.test

    def n_last_rows(self, n_rows: int) -> int:
        """How many rows at the table's end are test rows. A share is rounded up, as in `train_test_split`."""
        if not isinstance(self.test, Real):
            return 0
        return int(float(self.test)) if _whole(self.test) else ceil(round(float(self.test) * n_rows, 6))

    @property
    def dropped(self) -> Any:
        """`drop`, and the columns that serve as arguments for `fit`."""
        arguments = [value.name for value in (self.params or {}).values() if isinstance(value, Column)]
        if not arguments or self.features is not None:
            return self.drop
        given = [self.drop] if isinstance(self.drop, str) else self.drop
        return arguments if given is None else [*given, *arguments]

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


def _is_test(test: Any) -> bool:
    if isinstance(test, Real):
        return float(test) >= 1 if _whole(test) else 0 < float(test) < 1
    return isinstance(test, tuple | list) and len(test) == 2


def _whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
