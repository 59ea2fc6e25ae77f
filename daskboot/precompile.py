"""Compile the engines ahead of their first use: `python -m daskboot.precompile`.

numba compiles a kernel for the types that it is called with, so each part is compiled by a small run that uses it.
Given the names of some parts, only those are compiled.
"""

import sys
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import sklearn
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from daskboot import jit
from daskboot.api.verbs import bias_variance
from daskboot.models.estimator import Estimator

_SHAPE = (400, 4)  # of the table: just too large to be refitted
_RESAMPLES = 12  # enough for some tallies to be merged


def _behind_steps(model: Estimator) -> Estimator:
    return make_pipeline(sklearn.impute.SimpleImputer(), sklearn.preprocessing.RobustScaler(), model)


# Each engine under its name, then the other parts. scikit-learn imports a module when it is first asked for.
PARTS: dict[str, Callable[[], list[Estimator]]] = {
    "linear": lambda: [sklearn.linear_model.Ridge()],
    "logistic": lambda: [sklearn.linear_model.LogisticRegression()],
    "neighbors": lambda: [sklearn.neighbors.KNeighborsRegressor()],
    "mlp": lambda: [sklearn.neural_network.MLPRegressor(max_iter=2)],
    "naive_bayes": lambda: [sklearn.naive_bayes.GaussianNB()],
    "weighted": lambda: [sklearn.svm.SVC()],
    "tree": lambda: [sklearn.tree.DecisionTreeRegressor()],
    "forest": lambda: [sklearn.ensemble.RandomForestRegressor(2)],
    "boosting": lambda: [sklearn.ensemble.HistGradientBoostingRegressor(max_iter=2)],
    "value": lambda: [sklearn.dummy.DummyRegressor()],  # drawing, and tallying this kind of prediction
    "label": lambda: [sklearn.dummy.DummyClassifier()],
    "probability": lambda: [sklearn.dummy.DummyClassifier()],
    "others": lambda: [
        sklearn.linear_model.LinearRegression(),
        sklearn.linear_model.Lasso(),
        sklearn.linear_model.RidgeCV(),
        sklearn.tree.DecisionTreeClassifier(),
        sklearn.ensemble.ExtraTreesRegressor(2),
        sklearn.ensemble.GradientBoostingRegressor(n_estimators=2),
        sklearn.ensemble.HistGradientBoostingRegressor(loss="absolute_error", max_iter=2),
        _behind_steps(sklearn.neighbors.KNeighborsRegressor()),
    ],
}


def precompile(names: Sequence[str]) -> None:
    jit.start_compiling()
    rng = np.random.default_rng(0)
    for name in names:
        for model in PARTS[name]():
            X = rng.normal(size=_SHAPE)
            y = X[:, 0] + rng.normal(size=len(X))
            if hasattr(model, "steps"):
                X[::9, 1] = np.nan
            loss = "brier" if name == "probability" else "auto"
            with warnings.catch_warnings(action="ignore"):
                bias_variance(model, X, y > 0 if is_classifier(model) else y, n_resamples=_RESAMPLES, loss=loss)


if __name__ == "__main__":
    precompile(sys.argv[1:] or list(PARTS))
