import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor, RidgeClassifier, TweedieRegressor
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, NuSVR

from daskboot.engines.driver import Driver
from daskboot.engines.registry import ENGINES
from daskboot.engines.weighted import RULES, Weighted
from daskboot.errors import FitError, Unsupported
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, problem_of, resamples

N = 120
MODELS = [
    SVR(tol=1e-8),
    SVR(kernel="poly", degree=2, coef0=1, gamma="auto", C=0.3, epsilon=0.3, tol=1e-8),
    SVR(kernel="linear", shrinking=False, tol=1e-8),
    NuSVR(nu=0.3, tol=1e-8),
    SVC(tol=1e-8),
    SVC(C=0.2, class_weight="balanced", break_ties=True, tol=1e-8),
    SVC(gamma=0.1, class_weight={0: 4, 1: 1, 2: 0.5}, tol=1e-8),
    KernelRidge(),
    KernelRidge(0.1, kernel="rbf"),
    PoissonRegressor(alpha=0.1),
    GammaRegressor(solver="newton-cholesky"),
    TweedieRegressor(power=1.5, alpha=0, fit_intercept=False),
    RidgeClassifier(30),
    RidgeClassifier(30, class_weight="balanced", solver="svd"),
    LinearSVC(C=0.5, class_weight="balanced", tol=1e-10),
    LogisticRegression(solver="liblinear", l1_ratio=1, tol=1e-10, max_iter=1000),
    MultinomialNB(alpha=0.3),
    ComplementNB(),
    BernoulliNB(binarize=0.5),
]


def problem_for(model, convert=np.asarray, weights=None, n_rows=N):
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_t(5, (n_rows, 3)), rng.integers(2, size=n_rows), np.ones(n_rows)]
    y = np.exp(0.3 * (X[:, 0] - X[:, 1] + rng.normal(size=n_rows)))
    if isinstance(model, MultinomialNB | ComplementNB):
        X = np.abs(X)
    if isinstance(model, LogisticRegression):  # liblinear takes two classes.
        return problem_of(convert(X), y > 1, "label", weights)
    if is_classifier(model):
        return problem_of(convert(X), np.digitize(y, [0.6, 1.4]), "label", weights)
    return problem_of(convert(X), y, weights=weights)


def assert_refits(model, problem, batch=None, tolerance=1e-4):
    np.testing.assert_allclose(*both("weighted", [model], problem, batch or resamples(N, 3)), rtol=0, atol=tolerance)


def test_every_listed_model_is_tested():
    assert (
        {name for entry in ENGINES if entry.name == "weighted" for name in entry.classes}
        == set(RULES)
        == {type(model).__name__ for model in MODELS}
    )


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_as_weights_equal_repeated_rows(model, weighted):
    rng = np.random.default_rng(1)
    weights = rng.exponential(size=N) if weighted else None
    # libsvm keeps its kernel in single precision.
    assert_refits(model, problem_for(model, weights=weights), tolerance=1e-4 if hasattr(model, "shrinking") else 1e-9)


@pytest.mark.parametrize("model", [SVR(tol=1e-8), SVC(tol=1e-8), RidgeClassifier(), PoissonRegressor()], ids=str)
@pytest.mark.parametrize("convert", [sparse.csr_matrix, pd.DataFrame, np.float32, np.int64, np.zeros_like])
def test_any_table_of_numbers_will_do(model, convert):
    assert_refits(model, problem_for(model, convert), tolerance=1e-3)


@pytest.mark.parametrize("model", [SVR(tol=1e-8), SVC(tol=1e-8), RidgeClassifier(), KernelRidge()], ids=str)
def test_rows_may_have_no_weight(model):
    assert_refits(model, problem_for(model, weights=np.arange(N) % 4 / 2))


@pytest.mark.parametrize("model", [SVC(class_weight="balanced"), RidgeClassifier(class_weight="balanced")], ids=str)
def test_a_resample_may_lack_classes_repeat_no_row_or_leave_none_out(model):
    problem = problem_for(model)
    repeats = np.arange(N) % 3
    counts = np.array([repeats * (problem.y != 1), repeats * (problem.y == 2), repeats > 0, repeats + 1], np.int32)
    assert_refits(model, problem, Batch.of(np.arange(4), np.arange(4), counts))


@pytest.mark.parametrize("model", [SVR(tol=1e-8), SVC(tol=1e-8), RidgeClassifier()], ids=str)
@pytest.mark.parametrize("more", [(), (PCA(3),)])
def test_the_steps_of_a_pipeline_still_see_repeated_rows(model, more):
    problem = problem_for(model, lambda X: np.where(X > 1.5, np.nan, X * [1, 50, 1, 1, 1]))
    assert_refits(make_pipeline(SimpleImputer(), StandardScaler(), *more, model), problem)


def test_support_vector_machines_may_share_threads():
    engine, batch = Weighted([SVC()], problem_for(SVC(), n_rows=1000)), resamples(1000, 6)
    assert engine.releases_gil
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(engine.fit_predict, map(batch.only, range(6))))
    np.testing.assert_array_equal(np.hstack([each.values for each in alone]), engine.fit_predict(batch).values)


def test_a_failing_fit_names_its_replicate():
    with pytest.raises(FitError, match="PoissonRegressor failed on replicate 0"):
        Driver(Weighted([PoissonRegressor()], problem_of(np.eye(9), -np.ones(9)))).fit_predict(resamples(9))


@pytest.mark.parametrize(
    "model",
    [SVC(probability=True), SVR(max_iter=9), SVR(kernel="sigmoid"), RidgeClassifier(solver="sag"), KernelRidge(0)],
    ids=str,
)
def test_settings_that_depend_on_the_rows_themselves_are_declined(model):
    with pytest.raises(Unsupported, match="No fast engine knows"):
        Weighted([model], problem_for(model))


def test_no_compiler_is_needed():
    code = "import sys, daskboot.engines.weighted; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
