import warnings

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from daskboot.engines.driver import Driver
from daskboot.engines.mlp.engine import MLP
from daskboot.engines.numerics.twister import shuffle, state_of
from daskboot.engines.refit import Refit
from daskboot.errors import FitError
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Got `batch_size`")


def table(rng, n_rows=150, width=4):
    X = rng.normal(size=(n_rows, width))
    return X, X[:, 0] + rng.normal(size=n_rows)


def agree(model, problem, batch):
    ours = MLP([model], problem).fit_predict(batch).values
    np.testing.assert_allclose(ours, Refit([model], problem).fit_predict(batch).values, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("seed", range(36))
def test_random_networks_train_and_stop_as_scikit_learn_does(seed):
    rng = np.random.default_rng(seed)
    X, y = table(rng, rng.integers(90, 260), rng.integers(1, 9))
    settings = {
        "hidden_layer_sizes": [7, (), (13,), (6, 9), [3, 5, 2]][rng.integers(5)],
        "activation": ["relu", "tanh", "logistic", "identity"][seed % 4],
        "alpha": rng.choice([0, 1e-4, 0.5]),
        "batch_size": ["auto", 33, 80, 1000][rng.integers(4)],
        "learning_rate_init": rng.choice([0.003, 0.03]),
        "shuffle": rng.random() < 0.8,
        "random_state": [None, 5][rng.integers(2)],
        "early_stopping": rng.random() < 0.4,
        "validation_fraction": 0.25,
        "tol": rng.choice([1e-4, 0.013]),
        "n_iter_no_change": int(rng.integers(1, 5)),
        "beta_1": rng.choice([0.9, 0.5]),
        "beta_2": rng.choice([0.999, 0.9]),
        "epsilon": rng.choice([1e-8, 1e-3]),
        "max_iter": 20,
    }
    weights = rng.uniform(0.2, 3, len(y)) if rng.random() < 0.4 else None
    if seed // 4 % 3:
        labels = np.digitize(y, [[0], [-1, 0, 1]][seed // 4 % 3 - 1])
        model, problem = (
            MLPClassifier(**settings),
            problem_of(X, labels, rng.choice(["label", "probability"]), weights),
        )
    else:
        targets = np.column_stack([y, y**2]) if rng.random() < 0.5 else y
        model, problem = MLPRegressor(**settings), problem_of(X, targets, weights=weights)
    agree(model, problem, resamples(len(y), 2, seed))


def test_the_default_network_is_taken_and_matches():
    problem = problem_of(*table(np.random.default_rng(0), 300))
    np.testing.assert_allclose(*both("mlp", [MLPRegressor()], problem, resamples(300, 1)), atol=1e-7)


@pytest.mark.parametrize("output", ["label", "probability"])
def test_a_resample_may_lack_classes(output):
    X, _ = table(np.random.default_rng(0), 60)
    labels = np.arange(60) % 4
    counts = np.array([labels != 1, labels % 2 == 1, labels == 2], np.int32) * 2
    model, problem = MLPClassifier((5,), max_iter=9), problem_of(X, labels, output)
    agree(model, problem, Batch.of(np.arange(2), np.arange(2), counts[:2]))
    assert MLP([model], problem).fit_predict(Batch.of(np.arange(1), np.arange(1), counts[2:])).declined.all()


def test_a_users_own_order_of_rows_is_followed():
    rng = np.random.default_rng(0)
    order = rng.integers(150, size=170)
    batch = Batch.of(np.arange(1), np.arange(1), np.bincount(order, minlength=150)[None].astype(np.int32), [order])
    agree(MLPRegressor(hidden_layer_sizes=5, batch_size=20, max_iter=5), problem_of(*table(rng)), batch)


@pytest.mark.parametrize(("tol", "expected"), [(0, 2), (10, 0)])
def test_it_warns_of_no_convergence_when_refit_does(tol, expected):
    model = MLPRegressor(hidden_layer_sizes=5, max_iter=12, tol=tol)
    problem = problem_of(*table(np.random.default_rng(0)))
    for engine in (MLP, Refit):
        with warnings.catch_warnings(record=True, action="always") as caught:
            engine([model], problem).fit_predict(resamples(150, 2))
        assert [warning.category for warning in caught] == [ConvergenceWarning] * expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_fails_in_the_models_own_words():
    X, y = table(np.random.default_rng(0))
    models, problem = [MLPRegressor(max_iter=3)], problem_of(X * 1e200, y)
    with pytest.raises(FitError, match="non-finite"):
        Driver(MLP(models, problem)).fit_predict(resamples(150, 1))


@pytest.mark.parametrize("settings", [{"solver": "lbfgs"}, {"loss": "poisson"}, {"hidden_layer_sizes": (600, 600)}])
def test_other_networks_are_refitted(settings):
    X, y = table(np.random.default_rng(0))
    engine = chosen([MLPRegressor(max_iter=1, **settings)], problem_of(X, y**2))
    assert engine.name == "refit"


def test_shuffles_follow_numpys_stream():
    generator = np.random.RandomState(7)
    generator.uniform(size=5)
    state = state_of(generator)
    for size in (1, 2, 3, 64, 65, 1000, 70_000):
        items = np.arange(size, dtype=np.uint32)
        shuffle(items, state)
        np.testing.assert_array_equal(items, generator.permutation(size))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_standardized_target_is_scaled_on_each_resample(weighted):
    X, y = table(np.random.default_rng(0))
    model = TransformedTargetRegressor(MLPRegressor(max_iter=9), transformer=StandardScaler())
    problem = problem_of(X, 1e4 * y + 1e6, weights=np.exp(y) if weighted else None)
    np.testing.assert_allclose(*both("mlp", [model], problem, resamples(150)), rtol=1e-10)
