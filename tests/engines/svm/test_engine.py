import numpy as np
import pytest
from sklearn.svm import SVC, SVR

from daskboot.engines.refit import Refit
from daskboot.engines.svm.engine import SupportVectors
from daskboot.stats.batch import Batch
from tests.engines.agreement import problem_of, resamples


@pytest.mark.parametrize("seed", range(12))
def test_labels_are_those_of_libsvm(seed):
    """Tables with equal rows; costs so low that every row is at its bound; and a cache of three rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(200, 300), rng.integers(1, 9))).round(rng.integers(3))
    y = np.digitize(X[:, 0] + rng.normal(size=len(X)), [[0], [-1, 0, 1]][seed % 2])
    model = SVC(
        C=[0.02, 1, 20][seed % 3],
        gamma=["scale", "auto", 2.5][rng.integers(3)],
        class_weight=[None, "balanced", {0: 3}][rng.integers(3)],
        cache_size=[200, 1e-6][rng.integers(2)],
        tol=1e-6,
    )
    problem, batch = problem_of(X, y, "label", rng.uniform(0.5, 2, len(X))), resamples(len(X), 3, seed)
    ours = SupportVectors([model], problem).fit_predict(batch)
    assert not ours.declined.any()
    np.testing.assert_array_equal(ours.values, Refit([model], problem).fit_predict(batch).values)


@pytest.mark.parametrize(("cost", "epsilon"), [(0.01, 0.1), (1, 0), (20, 0.5), (1, 9)])
def test_a_regression_is_that_of_libsvm(cost, epsilon):
    """With the widest tube no row is a support vector."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, 3)).round(1)
    problem = problem_of(X, np.sin(X[:, 0]) + rng.normal(size=250), weights=rng.uniform(0.5, 2, 250))
    model, batch = SVR(C=cost, epsilon=epsilon, tol=1e-6), resamples(250, 3)
    ours = SupportVectors([model], problem).fit_predict(batch)
    assert not ours.declined.any()
    np.testing.assert_allclose(ours.values, Refit([model], problem).fit_predict(batch).values, atol=1e-4)


def test_a_single_class_is_left_to_the_model():
    y = np.arange(200) % 2
    batch = Batch.of(np.arange(1), np.arange(1), y[None].astype(np.int32))
    assert SupportVectors([SVC()], problem_of(np.eye(200, 3), y, "label")).fit_predict(batch).declined.all()
