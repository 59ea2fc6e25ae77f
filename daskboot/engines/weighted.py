"""Models whose loss is a sum over rows: a row drawn k times is one row of weight k, and 37% of the rows go."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from daskboot.engines.base import Engine, Predictions, Rule, any_value, anything, require
from daskboot.engines.numerics.arrays import precision_of, row_weights
from daskboot.engines.numerics.recoding import Recoding
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted, Recipe, blaming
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
RULES: dict[str, dict[str, Rule]] = {
    **dict.fromkeys(("SVR", "NuSVR", "SVC"), _SVM),
    **dict.fromkeys(("PoissonRegressor", "GammaRegressor", "TweedieRegressor"), _GLM),
    "KernelRidge": {**_KERNEL, "alpha": lambda alpha: bool(np.all(np.greater(alpha, 0))), "kernel_params": (None,)},
    "RidgeClassifier": {
        **_LINEAR,
        "class_weight": anything,
        "positive": (False,),
        "solver": ("auto", "cholesky", "svd"),
    },
}
_LONG_FIT = 1_000  # rows from which libsvm, which lets go of the GIL, takes most of a replicate's time


class Weighted(Engine):
    reason = "For this model a row drawn k times equals one row of weight k, so each fit takes only distinct rows."
    takes_recodings = True
    takes_axes = True
    fast_alone = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        (model,) = models
        require(model, RULES[type(model).__name__])
        self.recipe = Recipe(model)
        self.weights = row_weights(problem)
        self.releases_gil = RULES[type(model).__name__] is _SVM and len(problem.y) >= _LONG_FIT
        self.precision = precision_of(problem.X)  # A solver stops sooner in single precision.
        self.plain = problem
        if not problem.is_sparse:
            matrix = problem.matrix if recoded else problem.finite_matrix.astype(self.precision, copy=False)
            self.plain = replace(problem, X=matrix)

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        predictions = self.blank(batch)
        for r in np.flatnonzero(batch.n_scored).tolist():
            problem = self.plain
            if recoding is not None:
                problem = replace(problem, X=recoding.apply(problem.X, r).astype(self.precision, copy=False))
            # The trial fit has vetted the parameters, and the constructor a dense table's values.
            with (
                blaming(self.recipe.model, batch.replicates[r]),
                config_context(skip_parameter_validation=True, assume_finite=not problem.is_sparse),
            ):
                fitted = self._fit(problem, batch.counts[r], int(batch.seeds[r]))
                predictions.values[0, batch.span(r)] = fitted.predict(problem, batch.rows[batch.span(r)])
        return predictions

    def _fit(self, problem: Problem, counts: np.ndarray, seed: int) -> Fitted:
        """What a model works out from its rows regardless of their weights is worked out here instead."""
        model = self.recipe.model
        distinct = np.flatnonzero(counts > 0)
        if counts.max() == 1:
            return self.recipe.fit(problem, distinct, seed)
        settings = dict[str, Any]()
        if getattr(model, "gamma", None) == "scale":
            settings["gamma"] = self.gamma(problem.X, counts)
        if getattr(model, "class_weight", None) == "balanced":
            settings["class_weight"] = None
        return self.recipe.fit(replace(problem, weights=self.masses(counts)), distinct, seed, settings=settings)

    def masses(self, counts: np.ndarray) -> np.ndarray:
        """Each row's count × weight, times its class's weight where that depends on the resample."""
        masses = counts * self.weights
        if getattr(self.recipe.model, "class_weight", None) == "balanced":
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
