"""Each engine beside refitting on tables of awkward shape: many classes, features, outputs or neighbours.

An engine that takes more time or memory than refitting should decline. Each side runs in a fresh process on one
thread, and is charged for choosing the engine and for B = 20. `-k` picks cases by name.
"""

import json
import os
import resource
import sys
import time
import warnings

import numpy as np
import psutil
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.measure import is_picked, python, table
from benchmarks.suite import scaled
from daskboot.engines.choice import ANY_FAST, choose
from tests.engines.agreement import problem_of, resamples

RESAMPLES = 20
TIMED_SECONDS = 1  # after which the time of the other resamples is taken to be the same
Ridge, Logistic, LeastSquares = linear_model.Ridge, linear_model.LogisticRegression, linear_model.LinearRegression


def numbers(n_rows, n_features, width=1, kind="plain"):
    """`width` is the number of outputs or classes."""
    return n_rows, n_features, width, kind


CASES = {
    "SVC, 200 classes": (svm.SVC(), numbers(4_000, 8, 200)),
    "SVC, 60 classes": (svm.SVC(), numbers(3_000, 8, 60)),
    "SVC, 200 features": (svm.SVC(), numbers(2_000, 200, 2)),
    "SVC, large C": (svm.SVC(C=1e4), numbers(500, 2, 2)),
    "SVR, scaled, wide": (scaled(svm.SVR()), numbers(300, 5_000)),
    "KernelRidge, outputs": (KernelRidge(), numbers(1_000, 10, 300)),
    "RidgeClassifier, classes": (linear_model.RidgeClassifier(), numbers(4_000, 10, 200)),
    "PCA + Ridge, wide": (make_pipeline(PCA(10), Ridge()), numbers(100, 2_000)),
    "PCA + Ridge, square": (make_pipeline(PCA(10), Ridge()), numbers(500, 480)),
    "PCA + Ridge, randomized": (make_pipeline(PCA(10), Ridge()), numbers(2_000, 800)),
    "PCA + Ridge, tall": (make_pipeline(PCA(10), Ridge()), numbers(8_000, 800)),
    "PCA by share + Ridge": (make_pipeline(PCA(0.9), Ridge()), numbers(1_200, 1_000)),
    "PCA + logistic, tall": (scaled(PCA(5), Logistic()), numbers(6_000, 600, 10)),
    "PCA + tree, wide": (make_pipeline(PCA(10), DecisionTreeRegressor()), numbers(200, 2_000)),
    "PCA + network, tall": (make_pipeline(PCA(5), MLPRegressor(max_iter=5)), numbers(4_000, 400)),
    "polynomials, few rows": (scaled(PolynomialFeatures(2), Ridge()), numbers(320, 32)),
    "polynomials": (scaled(PolynomialFeatures(2), Ridge()), numbers(700, 32)),
    "polynomials + logistic": (scaled(PolynomialFeatures(2), Logistic()), numbers(700, 32, 2)),
    "Ridge, outputs": (Ridge(), numbers(2_000, 10, 2_000)),
    "Ridge, some outputs": (Ridge(), numbers(5_000, 10, 150)),
    "Ridge, wide": (Ridge(), numbers(300, 20_000)),
    "Ridge, scaled, wide": (scaled(Ridge()), numbers(300, 10_000)),
    "Ridge, square": (Ridge(), numbers(2_000, 1_900)),
    "Ridge, imputed, square": (make_pipeline(SimpleImputer(), Ridge()), numbers(1_200, 1_000, kind="gaps")),
    "Ridge, sparse": (Ridge(), numbers(4_000, 1_900, kind="sparse")),
    "Ridge, sparse, 500": (Ridge(), numbers(4_000, 500, kind="sparse")),
    "Ridge, levels": (make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()), numbers(6_000, 3, kind="levels")),
    "least squares, sparse": (LeastSquares(), numbers(4_000, 1_000, kind="sparse")),
    "least squares, sparse, 200": (LeastSquares(), numbers(4_000, 200, kind="sparse")),
    "least squares, square": (LeastSquares(), numbers(1_000, 640)),
    "Lasso, square": (linear_model.Lasso(0.1), numbers(2_000, 1_900)),
    "Lasso, 500": (linear_model.Lasso(0.1), numbers(2_000, 500)),
    "Lasso, sparse": (linear_model.Lasso(0.01), numbers(4_000, 1_900, kind="sparse")),
    "Lasso, outputs": (linear_model.Lasso(0.1), numbers(1_000, 10, 500)),
    "RidgeCV, square": (linear_model.RidgeCV(), numbers(1_200, 700)),
    "RidgeCV, outputs": (linear_model.RidgeCV(np.logspace(-2, 2, 30)), numbers(1_000, 10, 300)),
    "logistic, classes": (Logistic(), numbers(4_000, 10, 200)),
    "logistic, wide": (Logistic(), numbers(200, 20_000, 2)),
    "logistic, wide, classes": (scaled(Logistic()), numbers(500, 2_000, 40)),
    "logistic, sparse": (Logistic(), numbers(3_000, 100_000, 10, kind="sparse")),
    "naive Bayes, classes": (GaussianNB(), numbers(4_000, 10, 1_000)),
    "naive Bayes, wide": (GaussianNB(), numbers(400, 5_000, 100)),
    "neighbours, k = 500": (KNeighborsRegressor(500), numbers(10_000, 5)),
    "neighbours, k = 2,000": (KNeighborsRegressor(2_000), numbers(4_000, 30)),
    "neighbours, k = 100, scaled": (scaled(KNeighborsRegressor(100)), numbers(10_000, 30)),
    "neighbours, classes": (KNeighborsClassifier(), numbers(10_000, 5, 2_000)),
    "neighbours, outputs": (KNeighborsRegressor(), numbers(2_000, 5, 1_000)),
    "neighbours, wide": (KNeighborsRegressor(), numbers(1_000, 5_000)),
    "neighbours, scaled, wide": (scaled(KNeighborsRegressor()), numbers(1_000, 3_000)),
    "network, classes": (MLPClassifier(max_iter=5), numbers(4_000, 10, 500)),
    "network, wide": (MLPRegressor(max_iter=5), numbers(1_000, 950)),
    "network, one batch": (
        MLPRegressor(hidden_layer_sizes=[300] * 2, batch_size=5_000, max_iter=5),
        numbers(5_000, 10),
    ),
    "tree, classes": (DecisionTreeClassifier(), numbers(4_000, 10, 1_000)),
    "tree, outputs": (DecisionTreeRegressor(), numbers(2_000, 10, 300)),
    "tree, wide": (DecisionTreeRegressor(), numbers(200, 10_000)),
    "tree, wide, sqrt": (DecisionTreeRegressor(max_features="sqrt"), numbers(500, 20_000)),
    "tree, scaled, sqrt": (scaled(DecisionTreeRegressor(max_features="sqrt")), numbers(500, 5_000)),
    "tree, levels": (
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeRegressor(max_depth=5)),
        numbers(20_000, 3, kind="100 levels"),
    ),
    "stump": (DecisionTreeRegressor(max_depth=1, max_features=1), numbers(50_000, 100)),
    "forest, classes": (ensemble.RandomForestClassifier(10), numbers(3_000, 10, 300)),
    "forest, wide": (ensemble.RandomForestClassifier(10), numbers(200, 20_000, 2)),
    "forest, small samples": (ensemble.RandomForestRegressor(30, max_samples=100), numbers(100_000, 20)),
    "extra trees, outputs": (ensemble.ExtraTreesRegressor(3), numbers(1_000, 20, 200)),
    "GradientBoosting, classes": (ensemble.GradientBoostingClassifier(n_estimators=3), numbers(2_000, 5, 100)),
    "GradientBoosting, subsample": (ensemble.GradientBoostingRegressor(subsample=0.01), numbers(30_000, 20)),
    "HistGradientBoosting, classes": (ensemble.HistGradientBoostingClassifier(max_iter=3), numbers(2_000, 5, 100)),
    "HistGradientBoosting, wide": (ensemble.HistGradientBoostingRegressor(max_iter=5), numbers(400, 3_000)),
    "XGBoost, wide": (XGBRegressor(n_estimators=5, max_depth=8), numbers(400, 3_000)),
    "XGBoost, wide, few columns": (XGBRegressor(n_estimators=30, colsample_bytree=0.02), numbers(1_000, 2_000)),
    "XGBoost, classes": (XGBClassifier(n_estimators=3), numbers(2_000, 5, 200)),
    "LightGBM, wide": (LGBMRegressor(n_estimators=5, num_leaves=255, verbose=-1), numbers(600, 3_000)),
    "LightGBM, dummies": (LGBMRegressor(n_estimators=30, verbose=-1), numbers(5_000, 500, kind="dummies")),
    "LightGBM, classes": (LGBMClassifier(n_estimators=3, verbose=-1), numbers(4_000, 5, 100)),
}


def problem_for(model, n_rows, n_features, width, kind):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        X = sparse.random_array((n_rows, n_features), density=min(0.05, 15 / n_features), format="csr", rng=rng)
    elif kind.endswith("levels"):
        X = rng.integers(600 if kind == "levels" else 100, size=(n_rows, n_features))
    elif kind == "dummies":
        X = np.eye(n_features)[rng.integers(n_features, size=n_rows) ** 2 // n_features]
    else:
        X = rng.normal(size=(n_rows, n_features))
    slopes = rng.normal(size=(n_features, 1 if is_classifier(model) else width)) / np.sqrt(n_features)
    y = X @ slopes + rng.normal(size=(n_rows, slopes.shape[1])) / 2
    if kind == "gaps":
        X[rng.random(X.shape) < 0.05] = np.nan
    if is_classifier(model):
        return problem_of(X, y[:, 0].argsort().argsort() * width // n_rows, "label")
    return problem_of(X, y if width > 1 else y[:, 0])


def cost(model, problem, engine):
    """The engine, its CPU seconds to be chosen, and those for the resamples."""
    began = time.process_time()
    (choice,) = choose([model], problem, engine)
    choosing = time.process_time() - began
    size = min(choice.driver.engine.min_batch, RESAMPLES // 2)
    times = []
    while len(times) < 2 or (size * len(times) < RESAMPLES and sum(times) < TIMED_SECONDS):
        began = time.process_time()
        refitted = choice.driver.fit_predict(resamples(len(problem.y), size, len(times))).refitted
        times.append(time.process_time() - began)
    first, *later = times  # The first batch may prepare what all share.
    name = "refit" if refitted.all() else choice.decision.engine
    return name, choosing, first + np.mean(later) * (RESAMPLES / size - 1)


def measure(name, engine):
    """Also the MB by which the process grew. A first call on a small table has loaded the compiled code."""
    model, (n_rows, n_features, width, kind) = CASES[name]
    small = max(400, 2 * getattr(model, "n_neighbors", 0)), min(n_features, 12), min(width, 3), kind
    choose([model], problem_for(model, *small), engine)[0].driver.fit_predict(resamples(small[0], 1))
    problem = problem_for(model, n_rows, n_features, width, kind)
    before = psutil.Process().memory_info().rss
    figures = cost(model, problem, engine)
    return *figures, (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6


def main(only):
    row = table("Awkward shapes", "case", "engine", "choosing, s", "fits, s", "refit, s", "×", "MB", "refit, MB")
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name in CASES:
        if is_picked(name, only):
            ours, theirs = (json.loads(python("-m", __name__, name, way, env=env)[2]) for way in (ANY_FAST, "refit"))
            row(name, *ours[:3], theirs[2], theirs[2] / (ours[1] + ours[2]), ours[3], theirs[3])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(*sys.argv[1:])))
