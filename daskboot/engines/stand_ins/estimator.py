"""An estimator with scikit-learn's interface, which has an engine make its one fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from daskboot.data.types import Table
from daskboot.engines.base import Fit
from daskboot.engines.numerics.arrays import densified
from daskboot.errors import Unsupported
from daskboot.models.adapters.base import PREDICTING
from daskboot.models.estimator import Estimator, Settings
from daskboot.problem import Problem
from daskboot.stats.losses import Output

# Wrappers look for these on any fitted estimator. A stand-in has each exactly where its leaf would.
_LOOKED_FOR = ("classes_", "feature_names_in_", "transform", *PREDICTING)


@dataclass(frozen=True)
class LeafFit:
    """An engine's fit of one leaf."""

    fit: Fit
    classes: np.ndarray | None  # the labels, sorted
    n_outputs: int | None  # None for a target of one dimension
    zeros_are_values: bool  # in a sparse matrix

    def rows(self, X: Table, output: Output) -> tuple[Problem, np.ndarray]:
        """All rows of a table, as `Fit.predict` takes them."""
        n_rows = X.shape[0]
        y = np.zeros(n_rows if self.n_outputs is None else (n_rows, self.n_outputs), np.int32)
        table = densified(X, self.zeros_are_values) if sparse.issparse(X) else X
        return Problem(table, y, output, self.classes), np.arange(n_rows, dtype=np.uint32)


@dataclass(eq=False)
class Crew:
    """What the stand-ins of one wrapper's fit share, however often the wrapper clones them.

    A search swallows its candidates' errors, so a stand-in also notes here whatever it could not do.
    """

    fit_leaf: Callable[[Estimator, Table, Any, Any], LeafFit] | None  # None once the wrapper is fitted
    n_fitted: int = 0  # by an engine
    why_declined: str = "The model fits nothing that a fast engine knows."  # the last cause of a real leaf's fit
    failure: Exception | None = None  # after which the wrapper's fit does not count

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def _leaf_has(method: str) -> Callable[["StandIn"], bool]:
    return lambda stand_in: hasattr(stand_in.leaf, method)


class StandIn:
    """Has the parameters, tags and predictions of its leaf. Rows that no engine takes are fitted by the leaf itself."""

    def __init__(self, leaf: Estimator, crew: Crew) -> None:
        self.leaf = leaf
        self.crew = crew
        self.by_engine: LeafFit | None = None
        self.is_fitted = False

    def __repr__(self) -> str:
        return repr(self.leaf)

    def __sklearn_clone__(self) -> "StandIn":
        return StandIn(clone(self.leaf), self.crew)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.leaf)

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def __getattr__(self, name: str) -> Any:
        """The leaf's own attribute. An engine's fit has none of those that a fit leaves, such as importances."""
        if name.startswith("_") or "leaf" not in vars(self):
            raise AttributeError(name)
        is_left_by_fit = name.endswith("_") or hasattr(type(self.leaf), name)
        if self.by_engine is not None and is_left_by_fit and name not in _LOOKED_FOR:
            self.crew.failure = Unsupported(f"Only the real {type(self.leaf).__name__} has `{name}`.")
        return getattr(self.leaf, name)

    def get_params(self, deep: bool = True) -> Settings:
        return self.leaf.get_params(deep)

    def set_params(self, **settings: Any) -> Self:
        self.leaf.set_params(**settings)
        return self

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any) -> Self:
        self.by_engine = None if params else self._fit_by_engine(X, y, sample_weight)
        if self.by_engine is None:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            self.leaf.fit(X, y, **weights, **params)
        else:
            self.n_features_in_ = X.shape[1]
            if self.by_engine.classes is not None:
                self.classes_ = self.by_engine.classes
            if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
                self.feature_names_in_ = X.columns.to_numpy(object)
        self.is_fitted = True
        return self

    def predict(self, X: Table) -> np.ndarray:
        if (fitted := self.by_engine) is None:
            return self.leaf.predict(X)
        if fitted.classes is not None:
            return fitted.classes[self._answer(fitted.fit.predict, X, "label")[:, 0].astype(np.intp)]
        values = self._answer(fitted.fit.predict, X, "value")
        return values[:, 0] if fitted.n_outputs is None else values

    @available_if(_leaf_has("predict_proba"))
    def predict_proba(self, X: Table) -> np.ndarray:
        if self.by_engine is None:
            return self.leaf.predict_proba(X)
        return self._answer(self.by_engine.fit.predict, X, "probability")

    @available_if(_leaf_has("decision_function"))
    def decision_function(self, X: Table) -> np.ndarray:
        if self.by_engine is None:
            return self.leaf.decision_function(X)
        scores = self._answer(self.by_engine.fit.decision_function, X, "label")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """No class that gets a stand-in has a score of its own."""
        mixin = ClassifierMixin if is_classifier(self.leaf) else RegressorMixin
        return mixin.score(self, X, y, sample_weight)

    def _fit_by_engine(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None) -> LeafFit | None:
        crew = self.crew
        if self.is_fitted and getattr(self.leaf, "warm_start", False):
            crew.failure = Unsupported(f"Only the real {type(self.leaf).__name__} can go on from an earlier fit.")
        if crew.fit_leaf is None or crew.failure:
            return None
        try:
            fitted = crew.fit_leaf(self.leaf, X, y, sample_weight)
        except Unsupported as refusal:
            crew.why_declined = str(refusal)
            return None
        except Exception as error:
            crew.failure = error
            return None
        crew.n_fitted += 1
        return fitted

    def _answer(self, method: Callable[[Problem, np.ndarray], np.ndarray], X: Table, output: Output) -> np.ndarray:
        assert self.by_engine is not None
        try:
            if X.shape[1:] != (self.n_features_in_,):
                raise Unsupported(
                    f"{type(self.leaf).__name__} is to predict from other features than it was fitted on."
                )
            return method(*self.by_engine.rows(X, output))[0]
        except Exception as error:
            self.crew.failure = error
            raise
