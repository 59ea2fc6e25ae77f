"""An engine declines a table on which it would take more time or memory than the model's own fit."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from daskboot.engines.assembly import build
from tests.engines.agreement import chosen, problem_of

RNG = np.random.default_rng(0)


def table(n_rows, n_features):
    return RNG.random((n_rows, n_features))


@pytest.mark.parametrize(
    ("model", "X", "width", "reason"),
    [
        (make_pipeline(PCA(3), Ridge()), table(60, 200), 1, "PCA's own solver"),
        (make_pipeline(PCA(0.5), Ridge()), table(400, 350), 1, "PCA's own solver"),
        (make_pipeline(StandardScaler(), PolynomialFeatures(), Ridge()), table(400, 20), 1, "too many features"),
        (Ridge(), table(400, 3), 100, "so many outputs"),
        (Lasso(), table(600, 500), 1, "so wide"),
        (Ridge(), sparse.eye_array(1_000, 900, format="csr"), 1, "so wide"),
        (LinearRegression(), sparse.eye_array(1_000, 400, format="csr"), 1, "so wide"),
        (GaussianNB(), table(400, 400), 100, "less memory"),
        (KNeighborsClassifier(), table(9_000, 1), 3_000, "less memory"),
        (make_pipeline(OneHotEncoder(), DecisionTreeRegressor()), np.arange(6_000)[:, None] % 250, 1, "sparse"),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_an_awkward_shape_is_refitted(model, X, width, reason):
    n_rows = X.shape[0]
    if is_classifier(model):
        problem = problem_of(X, np.arange(n_rows) % width, "label")
    else:
        problem = problem_of(X, table(n_rows, width).squeeze())
    engine = chosen([model], problem)
    assert (engine.name, reason in engine.reason) == ("refit", True)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "compiled"), [(2_000, 10, True), (2_000, 100, False), (100_000, 40, False)]
)
def test_an_svc_with_many_classes_is_left_to_libsvm(n_rows, n_classes, compiled):
    problem = problem_of(table(n_rows, 2), np.arange(n_rows) % n_classes, "label")
    assert build([SVC()], problem).compiled == compiled
