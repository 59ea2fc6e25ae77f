"""The keywords that all verbs take: their checks, and their place in each verb's signature and help."""

import inspect
import re
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from math import ceil
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from daskboot.api.fit_params import Column
from daskboot.data.limits import MAX_RESAMPLES, at_most
from daskboot.data.types import ColumnName, Location
from daskboot.engines.choice import CHOICES
from daskboot.errors import InputError, suggest
from daskboot.models.scorers import Scoring
from daskboot.stats.losses import loss_named
from daskboot.stats.resampling import Listed, Resampling, RollingOrigins

Columns = str | Sequence[ColumnName]
Verb = TypeVar("Verb", bound=Callable[..., object])

DEFAULT_RESAMPLES = 200
DEFAULT_CAP = 10_000  # of the resamples, when `tol` decides
DEFAULT_TOL = 0.01
SMALL_ROWS = 5_000  # Up to so many, the terms seldom come within `DEFAULT_TOL` early, and resamples cost little.

_MODEL = """\
model : estimator, function or str
    Anything with scikit-learn's `fit` and `predict`. It is copied, never changed. A function that builds such a
    model is called for each fit. A text is a short name ("tree", "forest", "boosting", "linear", "ridge",
    "logistic", "knn", "mlp") or an expression such as "Ridge(alpha=3)". A short name, and a bare estimator of
    scikit-learn, XGBoost or LightGBM, gets the steps that text, dates and missing values need. The result lists them.\
"""

_DATA = """\
X : array, sparse matrix, table, path or URL
    The features, or a table that also holds the target. A path, glob or URL names Parquet or CSV files.
y : array, column name, or list of column names
    The target. A regressor can have several.\
"""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of one call, checked. `takes_options` copies the paragraphs below into each verb's help.

    Attributes
    ----------
    n_resamples : int, optional
        The number of resamples, B. By default 200, but above 5,000 rows the run stops from 20 on, as under
        ``tol=0.01``. With `tol` it is the most to run, 10,000 by default.
    tol : float, optional
        Stop once more resamples would move no term by more than this share of the error, at 95%. Try 0.01.
    loss : str, default "auto"
        "auto" is "zero_one" for a classifier, and "squared_error" for a regressor. For one that is known to estimate
        a median or a quantile it is "absolute_error" or, say, "pinball:0.9". "brier" and "log_loss" judge
        probabilities. "poisson", "gamma" and "tweedie" are for counts and amounts. Tweedie's power is 1.5, or
        from 1 to 2 as in "tweedie:1.3".
    scoring : str, callable, list or dict, optional
        scikit-learn scorers, such as "roc_auc", to take on each resample's out-of-bag rows. They give the
        result's `scores`, and leave its terms as they are. A comparison or a diagnosis leads with the first.
    return_predictions : bool, path or URL, default False
        Whether to keep every out-of-bag prediction, as the result's `predictions`. Where they are too many for
        memory, give a new folder to write them to as Parquet.
    resampling : Bootstrap, BlockBootstrap, Forecast, splitter or list, optional
        How rows are drawn: by default n of n, with replacement. A list holds an array of row positions for each
        resample, or a (train, test) pair. Of a pair, or of a splitter such as ``RepeatedKFold()``, only the test
        rows are scored.
    features : list of column names, optional
        The columns to use. By default all but the target, groups and weights. For an array, give positions.
    drop : list of column names, optional
        Columns to leave out.
    filters : str or list of tuples, optional
        The rows to use, such as ``"year >= 2020"`` or ``[("year", ">=", 2020)]``.
    csv : dict, optional
        How to read a CSV file, where the file itself leaves doubt: "sep", "decimal", "encoding", "skip_rows" (lines
        above the header), "missing" (further marks of a missing value) and "text" (columns to keep as text).
    groups : array or column name, optional
        Rows with the same value are drawn together, as repeated measures must be. It takes at least 5 groups.
    sample_weight : array or column name, optional
        Each row's weight, in the fit and in the means over rows.
    params : dict, optional
        Further arguments for `fit`. One with a value for each row, or a `Column`, is drawn with the rows.
    test : (X, y), float or int, optional
        Rows to score in place of the out-of-bag ones. A share or a count means the table's last rows, which are
        then never drawn: the table must be sorted for that. `filters` does not apply to a pair.
    random_state : int or None, default 0
        The same seed draws the same resamples. None picks a seed, which the result records.
    engine : str, default "auto"
        "auto" uses a fast engine where one gives the model's own answer. "refit" calls the model's `fit` on every
        resample. The name of a fast engine insists on it.
    client : distributed.Client, cluster or address, optional
        Where to run. By default on the current Dask client, or else on this machine's cores.
    resamples_per_task : int, optional
        How many resamples one Dask task takes. By default, as many as fill about half a second.
    checkpoint : path or URL, optional
        A folder to save progress in. The same call resumes from it, and a larger `n_resamples` extends the run.
    progress : bool or "auto", default "auto"
        Whether to show a bar. "auto" does on a terminal or in a notebook.
    """

    n_resamples: int | None = None
    tol: float | None = None
    loss: str = "auto"
    scoring: Scoring | None = None
    return_predictions: bool | Location = False
    resampling: object = None
    features: Columns | None = None
    drop: Columns | None = None
    filters: str | list[Any] | None = None
    csv: dict[str, Any] | None = None
    groups: str | ArrayLike | None = None
    sample_weight: str | ArrayLike | None = None
    params: Mapping[str, Any] | None = None
    test: tuple[object, object] | float | None = None
    random_state: int | np.random.Generator | np.random.RandomState | None = 0
    engine: str = "auto"
    client: Any = None
    resamples_per_task: int | None = None
    checkpoint: Location | None = None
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
    def test_data(self) -> tuple[object, object] | None:
        """(X_test, y_test), if the test rows are not the table's own last ones."""
        return self.test if isinstance(self.test, tuple | list) else None

    def n_last_rows(self, n_rows: int) -> int:
        """How many rows at the table's end are test rows. A share is rounded up, as in `train_test_split`."""
        if self.test is None or isinstance(self.test, tuple | list):
            return 0
        if _whole(self.test):
            return int(self.test)
        return ceil(round(float(self.test) * n_rows, 6))  # In floating point, 0.07 × 100 is just above 7.

    @property
    def dropped(self) -> Columns | None:
        """`drop`, and the columns that serve as arguments for `fit`."""
        arguments = [value.name for value in (self.params or {}).values() if isinstance(value, Column)]
        if not arguments or self.features is not None:
            return self.drop
        if self.drop is None:
            return arguments
        return [self.drop, *arguments] if isinstance(self.drop, str) else [*self.drop, *arguments]

    def cap(self, scheme: Resampling) -> int:
        """The most resamples to run."""
        if not isinstance(scheme, Listed):
            return int(self.n_resamples or (DEFAULT_CAP if self.tol else DEFAULT_RESAMPLES))
        listed = len(scheme.resamples)
        if listed < (self.n_resamples or 1):
            raise InputError(f"resampling lists {listed} resamples, fewer than the {self.n_resamples or 1} needed.")
        return int(self.n_resamples or listed)

    def default_tol(self, scheme: Resampling, n_rows: int) -> float | None:
        """The accuracy at which a run stops although none was asked for."""
        is_set = self.n_resamples or self.tol or self.return_predictions or isinstance(scheme, Listed | RollingOrigins)
        return None if is_set or n_rows <= SMALL_ROWS else DEFAULT_TOL

    def seed(self) -> int:
        state = self.random_state
        if state is None:
            return secrets.randbits(31)
        if isinstance(state, np.random.Generator | np.random.RandomState):
            return int.from_bytes(state.bytes(4)) >> 1
        if not (_whole(state) and 0 <= state < 2**64):
            raise InputError(f"random_state must be a whole number from 0 up, or None, not {state!r}.")
        return int(state)


def takes_options(without: Collection[str] = ()) -> Callable[[Verb], Verb]:
    """Put the fields of `Options` in place of a verb's `**options`, except the keywords that the verb refuses.

    The verb's docstring says where the shared paragraphs go, with {model}, {data} and {options}.
    """
    keywords = [each for each in inspect.signature(Options).parameters.values() if each.name not in without]
    _, _, attributes = (inspect.getdoc(Options) or "").partition("----------\n")
    paragraphs = [each for each in re.split(r"\n(?=\w)", attributes) if each.partition(" : ")[0] not in without]
    shared = {"{model}": _MODEL, "{data}": _DATA, "{options}": "\n".join(paragraphs)}

    def spell_out(verb: Verb) -> Verb:
        signature = inspect.signature(verb)
        *own, _ = signature.parameters.values()
        verb.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        verb.__doc__ = inspect.getdoc(verb) or ""
        for placeholder, text in shared.items():
            verb.__doc__ = verb.__doc__.replace(placeholder, text)
        return verb

    return spell_out


def _is_test(test: object) -> bool:
    if isinstance(test, Real):
        return float(test) >= 1 if _whole(test) else 0 < float(test) < 1
    return isinstance(test, tuple | list) and len(test) == 2


def _whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
