"""Models whose loss is a sum over rows: a row drawn k times is one row of weight k, and 37% of the rows go."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from daskboot.engines.base import Fit, OneByOne, Rule, any_value, anything, require
from daskboot.engines.numerics.arrays import precision_of, row_weights
from daskboot.engines.numerics.recoding import Recoding
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted, Recipe
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_KERNEL: dict[str, Rule] = {
    **any_value("degree", "gamma"),
    # Other kernels need not be positive definite, and then the solver's path decides where it ends.
    "kernel": ("linear", "poly", "rbf"),
    "coef0": lambda coef0: isinstance(coef0, Real) and float(coef0) >= 0,
}
_SVM: dict[str, Rule] = {
    **_KERNEL,
    **any_value("C", "epsilon", "nu", "tol", "shrinking", "cache_size", "verbose", "random_state"),
    **any_value("class_weight", "break_ties", "decision_function_shape"),
    "max_iter": (-1,),
    "probability": (False, "deprecated"),
}
_LINEAR = any_value("alpha", "fit_intercept", "max_iter", "tol", "warm_start", "copy_X", "random_state", "verbose")
_GLM: dict[str, Rule] = {**_LINEAR, **any_value("power", "link", "solver", "l1_ratio")}
_LIBLINEAR = {**_LINEAR, **any_value("C", "class_weight", "dual", "intercept_scaling", "penalty")}
_COUNTING = any_value("alpha", "binarize", "class_prior", "fit_prior", "force_alpha", "norm")
RULES: dict[str, dict[str, Rule]] = {
    **dict.fromkeys(("SVR", "NuSVR", "SVC"), _SVM),
    **dict.fromkeys(("PoissonRegressor", "GammaRegressor", "TweedieRegressor"), _GLM),
    **dict.fromkeys(("MultinomialNB", "ComplementNB", "BernoulliNB"), _COUNTING),
    "LinearSVC": {**_LIBLINEAR, "loss": anything, "multi_class": ("ovr",)},
    "LogisticRegression": {**_LIBLINEAR, **any_value("l1_ratio", "n_jobs", "solver")},
    "KernelRidge": {**_KERNEL, "alpha": lambda alpha: bool(np.all(np.greater(alpha, 0))), "kernel_params": (None,)},
    "RidgeClassifier": {
        **_LINEAR,
        "class_weight": anything,
        "positive": (False,),
        "solver": ("auto", "cholesky", "svd"),
    },
}
_LONG_FIT = 1_000  # rows from which libsvm, which lets go of the GIL, takes most of a replicate's time


@dataclass(frozen=True)
class WeightedFit(Fit):
    """The model itself, fitted on a plain matrix of the distinct rows."""

    model: Fitted

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        with _unchecked(rows):
            return self.model.predict(_plain(rows), at)[None]

    def decision_function(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        if self.model.model is None:
            return super().decision_function(rows, at)
        return self.model.model.decision_function(_plain(rows).X[at]).reshape(1, len(at), -1)


class Weighted(OneByOne):
    reason = "For this model a row drawn k times equals one row of weight k, so each fit takes only distinct rows."
    takes_recodings = True
    takes_axes = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        (model,) = models
        require(model, RULES[type(model).__name__])
        self.recipe = Recipe(model)
        # liblinear's models, which have a `dual`, even out the classes' weights, and so need no help.
        self.balances_rows = getattr(model, "class_weight", None) == "balanced" and not hasattr(model, "dual")
        self.weights = row_weights(problem)
        self.releases_gil = RULES[type(model).__name__] is _SVM and len(problem.y) >= _LONG_FIT
        if not recoded:
            _plain(problem)

    def fit_one(self, one: Batch) -> Fit | None:
        return self.fit_on(self.problem, one)

    def fit_to_predict(self, one: Batch, recoding: Recoding | None) -> tuple[Fit | None, Problem]:
        rows = self.problem
        if recoding is not None and not rows.is_sparse:
            rows = replace(rows, X=recoding.apply(rows.matrix, 0).astype(precision_of(rows.X), copy=False))
        return self.fit_on(rows, one), rows

    def fit_on(self, rows: Problem, one: Batch) -> Fit | None:
        """`rows` are the engine's, perhaps with other features."""
        try:
            with _unchecked(rows):
                return WeightedFit(self._fit(_plain(rows), one.counts[0], int(one.seeds[0])))
        except ValueError:  # The model has its own words for it.
            return None

    def _fit(self, problem: Problem, counts: np.ndarray, seed: int) -> Fitted:
        """What a model works out from its rows regardless of their weights is worked out here instead."""
        model = self.recipe.model
        distinct = np.flatnonzero(counts > 0)
        if counts.max() == 1:
            return self.recipe.fit(problem, distinct, seed)
        settings = dict[str, Any]()
        if getattr(model, "gamma", None) == "scale":
            settings["gamma"] = self.gamma(problem.X, counts)
        if self.balances_rows:
            settings["class_weight"] = None
        return self.recipe.fit(replace(problem, weights=self.masses(counts)), distinct, seed, settings=settings)

    def masses(self, counts: np.ndarray) -> np.ndarray:
        """Each row's count × weight, times its class's weight where that depends on the resample."""
        masses = counts * self.weights
        if self.balances_rows:
            sizes = np.bincount(self.problem.y, counts)
            masses *= sizes.sum() / (np.count_nonzero(sizes) * sizes.clip(min=1)[self.problem.y])
        return masses

    def gamma(self, X: Any, counts: np.ndarray) -> float:
        """That of a support vector machine's kernel, as a number."""
        setting = self.models[0].gamma
        if setting == "scale":
            distinct = np.flatnonzero(counts)
            return _scaled_gamma(X[distinct], counts[distinct])
        return 1 / X.shape[1] if setting == "auto" else float(setting)


def _plain(rows: Problem) -> Problem:
    """With a checked array in place of a frame. It keeps its precision, as a solver stops sooner in float32."""
    if rows.is_sparse:
        return rows
    if _plain not in rows.derived:
        rows.derived[_plain] = replace(rows, X=rows.finite_matrix.astype(precision_of(rows.X), copy=False))
    return rows.derived[_plain]


def _unchecked(rows: Problem) -> AbstractContextManager[None]:
    """A real fit has vetted the parameters, and `_plain` the values of a dense table."""
    return config_context(skip_parameter_validation=True, assume_finite=not rows.is_sparse)


def _scaled_gamma(X: Any, counts: np.ndarray) -> float:
    """One over the number of features times the variance of all cells of the repeated rows."""
    X = X.astype(float, copy=False)
    share = counts / (counts.sum() * X.shape[1])
    if sparse.issparse(X):
        variance = (share @ X.multiply(X)).sum() - (share @ X).sum() ** 2
    else:
        X = X - X[0, 0]  # so that a constant table has no variance at all
        variance = (share @ (X - (share @ X).sum()) ** 2).sum()
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0
