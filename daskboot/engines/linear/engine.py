"""Linear regressions, from sums of products that need no copy of the drawn rows."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from daskboot.engines.base import Engine, Predictions, Rule, any_value, require
from daskboot.engines.linear.by_columns import ByColumns
from daskboot.engines.linear.by_rows import ByRows
from daskboot.engines.linear.iterative import ElasticNet, SparseRidge
from daskboot.engines.linear.least_squares import LeastSquares
from daskboot.engines.linear.leave_one_out import LeaveOneOut
from daskboot.engines.linear.solver import Solver
from daskboot.engines.numerics.arrays import features, lanes_for, row_weights, targets_of
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_LANES = 12  # replicates whose counts stay in the cache beside a tile's products
_MOST_FEATURES = 2_000  # beyond which an iterative solver is done before a Gram matrix is


def _positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


_SHARED: dict[str, Rule] = {
    "fit_intercept": (True, False),
    **any_value("copy_X", "max_iter", "n_jobs", "random_state", "tol"),
}
_LEAST_SQUARES: dict[str, Rule] = {
    **_SHARED,
    "alpha": lambda alpha: _positive(alpha) or (isinstance(alpha, Real) and alpha == 0),
    "positive": (False,),
    "solver": ("auto", "cholesky", "svd"),
}
_SPARSE_RIDGE: dict[str, Rule] = {**_LEAST_SQUARES, "alpha": _positive, "solver": ("auto", "sparse_cg")}
_ELASTIC_NET: dict[str, Rule] = {
    **_SHARED,
    **dict.fromkeys(("alpha", "l1_ratio"), _positive),
    **dict.fromkeys(("positive", "precompute", "warm_start"), (True, False)),
    "selection": ("cyclic",),
}
_RIDGE_CV: dict[str, Rule] = {
    **_SHARED,
    "alphas": lambda alphas: all(map(_positive, np.ravel(alphas))),
    **dict.fromkeys(("cv", "scoring"), (None,)),
    **any_value("alpha_per_target", "store_cv_results"),
    "gcv_mode": (None, "auto", "eigen"),
}


def solver_for(models: Sequence[Estimator], is_sparse: bool) -> type[Solver]:
    """The solver that gives these models' own answer. Raises `Unsupported` for settings that it does not follow."""
    solver: type[Solver]
    match type(models[0]).__name__:
        case "Lasso" | "ElasticNet":
            solver = ElasticNet
            rules = _ELASTIC_NET
        case "RidgeCV":
            solver = LeaveOneOut
            rules = _RIDGE_CV
        case "Ridge" if is_sparse:
            solver = SparseRidge
            rules = _SPARSE_RIDGE
        case _:
            solver = LeastSquares
            rules = _LEAST_SQUARES
    for model in models:
        require(model, rules)
    return solver


class Linear(Engine):
    reason = "A linear fit needs only sums of products, and all resamples take theirs from one matrix."
    takes_recodings = True
    takes_axes = True
    takes_sparse = True
    sweeps = ("alpha",)
    light = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        solver = solver_for(models, problem.is_sparse)
        if solver is LeaveOneOut and problem.groups is not None:
            raise Unsupported("With groups, RidgeCV leaves out folds of whole groups.")
        X, incomplete = features(problem, recoded)
        targets = targets_of(problem)
        weights = row_weights(problem)
        n_rows, n_features = X.shape
        self.min_batch = lanes_for(n_rows, _LANES)
        self.stops_by_rounding = solver is SparseRidge
        exact = solver is LeastSquares and not problem.is_sparse
        self.form: ByColumns | ByRows
        if exact and n_features > n_rows:
            self.form = ByRows(models, X, targets, weights)
        elif exact or n_features <= min(n_rows, _MOST_FEATURES):
            self.form = ByColumns(solver(models, X, targets, incomplete), len(models), X, targets, weights)
        else:
            raise Unsupported("The table is so wide that the model's own solver is quicker than sums of products.")
        if not recoded:
            self.form.prepare_for(None)

    def prepare_for(self, samples: Recoding) -> None:
        self.form.prepare_for(samples)

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        return self.form.predict(batch, recoding)
