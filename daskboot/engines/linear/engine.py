"""Linear regressions, from sums of products that need no copy of the drawn rows."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from daskboot.engines.base import Engine, Fits, Predictions, Rule, any_value, require
from daskboot.engines.linear.by_columns import ByColumns
from daskboot.engines.linear.by_rows import ByRows
from daskboot.engines.linear.iterative import ElasticNet, SparseRidge
from daskboot.engines.linear.least_squares import LeastSquares
from daskboot.engines.linear.leave_one_out import LeaveOneOut
from daskboot.engines.linear.lsqr import SparseLeastSquares
from daskboot.engines.linear.solver import Solver
from daskboot.engines.numerics.arrays import features, lanes_for, row_weights, targets_of
from daskboot.engines.numerics.basis import spaced
from daskboot.engines.numerics.recoding import Matrix, Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_LANES = 12  # replicates whose counts stay in the cache beside a tile's products
# A Gram matrix pairs all columns: the features, the targets, and a marker for each feature with missing values.
# Beyond these limits it takes longer than the model's own fit, as `python -m benchmarks shapes` shows.
_MOST_OUTPUTS = 64
_MOST_MARKERS = 600
# An iterative solver reads only the stored values, a few dozen times.
_MOST_ITERATED = 2_000  # features,
_MOST_PER_ROW = 400  # and their non-zero values in a row
_CELLS_PER_FIT = 300_000  # of a Gram matrix, that take as long as the model's fixed overhead,
_CELLS_PER_VALUE = 20  # and as long as each stored value does
_FACTORISING = 5  # times as long as a cell takes otherwise
_TRIAL_ROWS_PER_FEATURE = 4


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
        case "LinearRegression" if is_sparse:
            solver = SparseLeastSquares
            rules = _LEAST_SQUARES
        case _:
            solver = LeastSquares
            rules = _LEAST_SQUARES
    for model in models:
        require(model, rules)
    return solver


def _require_quick_grams(solver: type[Solver], X: Matrix, n_outputs: int, n_markers: int) -> None:
    """Raise `Unsupported` where the model's own fit is done before a Gram matrix is formed and solved."""
    n_rows, n_features = X.shape
    if n_outputs > _MOST_OUTPUTS:
        raise Unsupported("With so many outputs, the model's own solver is quicker than sums of products.")
    is_wide = n_markers > _MOST_MARKERS
    if solver is not LeastSquares:
        is_wide |= n_features > min(n_rows, _MOST_ITERATED)
    if solver not in (LeastSquares, LeaveOneOut):
        some = spaced(X)
        per_row = (some != 0).sum() / some.shape[0]
        n_stored = n_rows * (n_features if isinstance(X, np.ndarray) else per_row)
        n_cells = n_features**2 * (_FACTORISING if solver is SparseLeastSquares else 1)
        is_wide |= per_row > _MOST_PER_ROW or n_cells > _CELLS_PER_FIT + _CELLS_PER_VALUE * n_stored
    if is_wide:
        raise Unsupported("The table is so wide that the model's own solver is quicker than sums of products.")


class Linear(Engine):
    reason = "A linear fit needs only sums of products, and all resamples take theirs from one matrix."
    takes_recodings = True
    takes_axes = True
    takes_sparse = True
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
        self.stops_by_rounding = solver in (SparseRidge, SparseLeastSquares)
        self.trial_rows = _TRIAL_ROWS_PER_FEATURE * n_features
        self.form: ByColumns | ByRows
        if solver is LeastSquares and n_features > n_rows:
            self.form = ByRows(models, problem)
        else:
            _require_quick_grams(solver, X, targets.shape[1], len(incomplete))
            self.form = ByColumns(solver(models, X, targets, incomplete), len(models), X, targets, weights)
        if not recoded:
            self.form.prepare_for(None)

    def prepare_for(self, samples: Recoding) -> None:
        self.form.prepare_for(samples)

    def fit(self, batch: Batch) -> Fits:
        return self.form.fit(batch)

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        return self.form.fit_predict(batch, recoding)
