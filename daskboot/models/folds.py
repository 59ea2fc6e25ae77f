"""Inner cross-validation that keeps all copies of a row, or of a group, in one fold.

A resample repeats rows. A model that splits it blindly validates on its own training rows, and picks
whatever overfits most.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier

from daskboot.data.dataset import take
from daskboot.models.inspection import library, parameters, parts
from daskboot.models.stopping import BOOSTERS, set_aside, stopping_on_unseen_rows, stops_early


def cross_validates(model: Any) -> bool:
    return any(_has_folds(part) or type(part).__name__ in BOOSTERS for part in parts(model).values())


def needs_order(model: Any) -> bool:
    """Whether any splitter inside the model may read meaning into the order of the rows."""
    return any(_has_folds(part) and _reads_order(part.cv) for part in parts(model).values())


def _reads_order(cv: Any) -> bool:
    """Only scikit-learn's own splitters are known not to, and two of those do."""
    if cv is None or isinstance(cv, Real):
        return False
    return library(cv) != "sklearn" or type(cv).__name__ in ("TimeSeriesSplit", "PredefinedSplit")


@contextmanager
def keeping_copies_together(
    model: Any,
    drawn: np.ndarray,
    groups: np.ndarray | None,
    y: np.ndarray,
    seed: int,
    numbers: np.ndarray | None = None,
) -> Iterator[None]:
    """Change the folds of an unfitted model, at any depth, for a fit on the rows `drawn`.

    If those are positions in only a part of the data, `numbers` gives that part's positions in the whole.
    """
    origins = Origins(drawn, y, numbers)

    def aside_of(booster: Any, X: Any, y: np.ndarray) -> np.ndarray | None:
        if not stops_early(booster, len(y)):
            return None
        if (rows := origins.find(y)) is None:
            return set_aside(booster, _equal_rows(X), None, y, seed)
        return set_aside(booster, rows, groups, y, seed)

    for part in parts(model).values():
        if type(part).__name__ == "StackingRegressor" and part.final_estimator is None:
            from sklearn.linear_model import RidgeCV

            part.final_estimator = RidgeCV()  # Its default, which has folds of its own.
    for part in parts(model).values():
        if type(part).__name__ in BOOSTERS:
            part.__class__ = stopping_on_unseen_rows(type(part), aside_of)
        if not _has_folds(part):
            continue
        if part.cv is None and groups is None and type(part).__name__ in ("RidgeCV", "RidgeClassifierCV"):
            part.__class__ = _leaving_copies_out(type(part), origins)
        elif type(part).__name__ == "TargetEncoder":
            part.set_params(cv=WholeFolds(_target_encoder_folds(part), origins, groups, seed))
        else:
            part.set_params(cv=WholeFolds(part.cv, origins, groups, seed, _classifies(part)))
    yield
    origins.known.clear()  # The classes made above would hold these rows until a full garbage collection.


class Origins:
    """Tells which of the data's rows a training set holds, however deep inside a model it turns up.

    Features get transformed on the way down, but the pattern of equal targets does not. So the resample
    and each fold cut from it are noted under that pattern.
    """

    def __init__(self, drawn: np.ndarray, y: np.ndarray, numbers: np.ndarray | None) -> None:
        self.known, self.numbers = {_pattern(y): drawn}, numbers

    def note(self, rows: np.ndarray, y: Any) -> None:
        self.known.setdefault(_pattern(y), rows)

    def find(self, y: Any) -> np.ndarray | None:
        return None if y is None else self.known.get(_pattern(y))


class WholeFolds:
    """A splitter that applies the user's splitter to the distinct rows or groups, and then adds the copies."""

    def __init__(
        self, cv: Any, origins: Origins, groups: np.ndarray | None, seed: int, classifier: bool = False
    ) -> None:
        self.cv, self.origins, self.groups, self.seed, self.classifier = cv, origins, groups, seed, classifier

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # A clone of the model must still see the folds that are noted later.

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self._splitter(y).get_n_splits() if X is None else sum(1 for _ in self.split(X, y))

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = self.origins.find(y)
        y = None if y is None else np.asarray(y)
        for train, test in self._folds(X, y, rows):
            if rows is not None and y is not None:
                self.origins.note(rows[train], y[train])
            yield np.flatnonzero(train), np.flatnonzero(test)

    def _folds(self, X: Any, y: Any, rows: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from sklearn.model_selection import PredefinedSplit

        splitter = self._splitter(y)
        if rows is None:  # Something like bagging drew these rows: equal ones count as copies.
            units = _equal_rows(X)
        elif isinstance(splitter, PredefinedSplit) or isinstance(self.cv, list | tuple):
            rows = rows if self.origins.numbers is None else self.origins.numbers[rows]
            yield from ((np.isin(rows, train), np.isin(rows, test)) for train, test in splitter.split())
            return
        else:
            units = rows if self.groups is None else self.groups[rows]
        unit, names = pd.factorize(units, sort=_reads_order(self.cv))
        first = np.unique(unit, return_index=True)[1]
        grouped = {"groups": names} if "Group" in type(splitter).__name__ else {}
        for train, test in splitter.split(first, None if y is None else y[first], **grouped):
            yield np.isin(unit, train), np.isin(unit, test)

    def _splitter(self, y: Any) -> Any:
        from sklearn.model_selection import check_cv

        splitter = copy(check_cv(self.cv, y, classifier=self.classifier))
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = self.seed
        return splitter


def _has_folds(part: Any) -> bool:
    """Whether this very estimator cross-validates. `cv="prefit"` does not."""
    return "cv" in parameters(part) and not isinstance(part.cv, str)


def _classifies(part: Any) -> bool:
    return hasattr(part, "__sklearn_tags__") and is_classifier(part)


def _target_encoder_folds(encoder: Any) -> Any:
    from sklearn.model_selection import KFold

    if not isinstance(encoder.cv, int):
        return encoder.cv
    seed = encoder.random_state if isinstance(encoder.random_state, int) else None
    return KFold(encoder.cv, shuffle=True, random_state=seed) if encoder.shuffle else KFold(encoder.cv)


def _leaving_copies_out(ridge: Any, origins: Origins) -> type:
    """RidgeCV's leave-one-out, on distinct rows weighted by their counts: all copies then leave together."""

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        rows = origins.find(y)
        units = _equal_rows(X) if rows is None else rows
        _, first, unit = np.unique(units, return_index=True, return_inverse=True)
        weights = np.bincount(unit, sample_weight)
        return ridge.fit(self, take(X, first), np.asarray(y)[first], sample_weight=weights)

    return type(ridge.__name__, (ridge,), {"fit": fit})


def _pattern(y: Any) -> bytes:
    y = np.asarray(y)
    return pd.factorize(y.reshape(len(y), -1)[:, 0])[0].tobytes()


def _equal_rows(X: Any) -> np.ndarray:
    """A code per row that equal rows share, in order of first appearance."""
    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).random(X.shape[1])
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X), index=False))[0]
