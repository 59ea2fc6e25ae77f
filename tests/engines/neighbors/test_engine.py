from dataclasses import replace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

from daskboot.engines.neighbors.engine import Neighbors
from daskboot.engines.refit import Refit
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples

METRICS = [{}, {"p": 1}, {"p": 3}, {"metric": "chebyshev"}, {"metric": "cosine"}, {"metric": "manhattan"}]


def table(rng, n_rows, width):
    X = rng.normal(size=(n_rows, width))
    return X, X[:, 0] + rng.normal(size=n_rows)


def batch_of(counts, first_scored=0):
    numbers = np.arange(len(counts))
    return Batch.of(numbers, numbers, np.asarray(counts, np.int32), first_scored=first_scored)


@pytest.mark.parametrize("seed", range(18))
def test_a_sweep_of_neighbours_equals_refitting_each(seed):
    rng = np.random.default_rng(seed)
    X, y = table(rng, rng.integers(25, 400), rng.integers(2, 22))
    settings = {"weights": rng.choice(["uniform", "distance"]), **METRICS[seed % 6]}
    output = ["value", "label", "probability"][seed // 6 % 3]
    if output == "value":
        kind, y = KNeighborsRegressor, np.column_stack([y, -y]) if seed % 2 else y.astype(np.float32)
    else:
        kind, y = KNeighborsClassifier, np.digitize(y, [-1, 0, 3])
    models = [kind(k, **settings) for k in (4, 1, int(rng.integers(5, 20)))]
    ours, theirs = both("neighbors", models, problem_of(X, y, output), resamples(len(y), 3, seed))
    np.testing.assert_allclose(ours, theirs, atol=1e-6 if y.dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("share", [0.005, 0.03, 0.1, 0.3, 4])
def test_it_is_exact_however_few_or_many_rows_are_drawn(share):
    rng = np.random.default_rng(0)
    problem = problem_of(*table(rng, 3000, 3))
    np.testing.assert_allclose(
        *both("neighbors", [KNeighborsRegressor()], problem, batch_of(rng.poisson(share, (2, 3000))))
    )


@pytest.mark.parametrize("size", [10, 60, 500])
def test_it_is_exact_when_whole_clusters_are_left_out(size):
    rng = np.random.default_rng(0)
    X, y = table(rng, 3000, 2)
    groups = np.arange(3000) // size
    X += 100 * rng.normal(size=(3000, 2))[groups]
    counts = np.array([groups % 3, (groups + 1) % 2])
    np.testing.assert_allclose(*both("neighbors", [KNeighborsRegressor()], problem_of(X, y), batch_of(counts)))


def test_a_test_set_is_predicted_but_never_a_neighbour():
    rng = np.random.default_rng(0)
    counts = rng.poisson(size=(3, 900)) * (np.arange(900) < 500)
    problem = problem_of(*table(rng, 900, 3))
    np.testing.assert_allclose(*both("neighbors", [KNeighborsRegressor()], problem, batch_of(counts, 500)))


def test_a_drawn_twin_takes_all_the_weight():
    X, y = table(np.random.default_rng(0), 200, 3)
    X[100:] = X[:100]
    batch = batch_of([np.arange(200) < 100])
    predictions = Neighbors([KNeighborsRegressor(weights="distance")], problem_of(X, y)).fit_predict(batch).values
    np.testing.assert_array_equal(predictions.ravel(), y[:100])


def test_too_few_drawn_rows_are_left_to_the_model():
    engine = Neighbors([KNeighborsRegressor()], problem_of(*table(np.random.default_rng(0), 50, 2)))
    assert engine.fit_predict(batch_of([np.arange(50) < 4])).declined.all()


@pytest.mark.parametrize("seed", range(18))
def test_it_is_exact_behind_steps_that_differ_between_resamples(seed):
    rng = np.random.default_rng(seed)
    n_rows, width = rng.integers(150, 700), rng.integers(5, 20)
    X, y = table(rng, n_rows, width)
    X = X ** [1, 3, 7][seed // 6] * 10.0 ** rng.integers(-3, 4, width)
    X[:, 1:3][rng.random((n_rows, 2)) < 0.2] = np.nan
    X[:, 0] = rng.geometric(0.5, n_rows)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((encoder, [0]), remainder=SimpleImputer())
    scaler = [StandardScaler, MinMaxScaler, RobustScaler][seed % 3]()
    model = make_pipeline(steps, scaler, KNeighborsRegressor(weights="distance", p=1 + seed % 2, algorithm="kd_tree"))
    np.testing.assert_allclose(*both("neighbors", [model], problem_of(X, y), resamples(n_rows, 5, seed)), atol=1e-8)


@pytest.mark.parametrize("listed", [False, True])
def test_in_a_given_order_the_earlier_of_equally_distant_rows_are_taken(listed):
    rng = np.random.default_rng(0)
    X, y = rng.integers(6, size=(300, 3)).astype(float), rng.normal(size=300)
    order = rng.permutation(300)[:200] if listed else np.sort(rng.integers(300, size=300))
    batch = replace(batch_of([np.bincount(order, minlength=300)]), orders=[order] if listed else None, ordered=True)
    expected = [y[order[((X[order] - X[i]) ** 2).sum(axis=1).argsort(kind="stable")[:5]]].mean() for i in batch.rows]
    ours = Neighbors([KNeighborsRegressor(algorithm="brute")], problem_of(X, y)).fit_predict(batch)
    assert not ours.declined.any()
    np.testing.assert_allclose(ours.values.ravel(), expected, atol=1e-12)


def test_tied_copies_are_taken_at_random_without_replacement():
    """Two of the copies 0, 0, 0, 1 and 10: the ten pairs are equally likely."""
    problem = problem_of(np.array([[0], [0], [2], [1]]), [0, 1, 10, 0])
    engine = Neighbors([KNeighborsRegressor(2, algorithm="brute")], problem)
    means, times = np.unique(engine.fit_predict(batch_of([[3, 1, 1, 0]] * 3000)).values, return_counts=True)
    assert means.tolist() == [0, 0.5, 5, 5.5]
    np.testing.assert_allclose(times / 3000, [0.3, 0.3, 0.3, 0.1], atol=0.025)


def terms(predictions, rows, y):
    n_oob = np.bincount(rows)
    mean = np.bincount(rows, predictions) / n_oob
    return np.array([((mean - y) ** 2).mean(), (np.bincount(rows, predictions**2) / n_oob - mean**2).mean()])


@pytest.mark.parametrize(("algorithm", "width", "levels"), [("brute", 3, 5), ("auto", 20, 2), ("auto", 2, 3)])
@pytest.mark.system
def test_a_tied_table_sorted_by_its_target_keeps_the_engine_and_the_terms(algorithm, width, levels):
    rng = np.random.default_rng(0)
    X = rng.integers(levels, size=(400, width)).astype(float)
    y = X[:, 0] / levels + rng.normal(size=400)
    X, y = X[y.argsort()], np.sort(y)
    problem, batch = problem_of(X, y), resamples(400, 100)
    engine = chosen([KNeighborsRegressor(algorithm=algorithm)], problem)
    ours = terms(engine.predict(batch).ravel(), batch.rows, y)
    theirs = terms(Refit(engine.models, problem).fit_predict(batch).values.ravel(), batch.rows, y)
    others = [resamples(400, 100, seed) for seed in range(1, 9)]
    error = np.std([terms(engine.predict(other).ravel(), other.rows, y) for other in others], axis=0, ddof=1)
    assert engine.name == "neighbors"
    assert (np.abs(ours - theirs) <= 4 * error).all()


def test_near_rows_are_told_apart_beside_huge_stamps():
    rng = np.random.default_rng(0)
    X, y = table(rng, 600, 9)
    X[:, 1] = 1.7e18 + 86_400e9 * rng.integers(8, size=600)
    np.testing.assert_allclose(*both("neighbors", [KNeighborsRegressor()], problem_of(X, y), resamples(600, 2)))
    assert "rounding" in chosen([KNeighborsRegressor(algorithm="brute")], problem_of(X, y)).reason


def test_parallel_rows_whose_cosines_differ_by_rounding_are_refitted():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 7, size=(600, 2))
    problem = problem_of(X, X[:, 0] + rng.normal(size=600))
    assert "rounding" in chosen([KNeighborsRegressor(metric="cosine")], problem).reason


@pytest.mark.parametrize(("shape", "levels"), [((600, 4), 5), ((400, 5), 10)])
def test_a_table_on_which_a_search_trees_ties_decide_is_refitted(shape, levels):
    """On the second, the engine's way with ties would lower Variance by 1.6%."""
    rng = np.random.default_rng(415)
    X = rng.integers(levels, size=shape).astype(float)
    problem = problem_of(X, 2 * X[:, 0] / levels + rng.normal(size=len(X)))
    engine = chosen([KNeighborsRegressor()], problem)
    assert engine.name == "refit"
    assert "tied" in engine.reason


@pytest.mark.parametrize("settings", [{"weights": np.exp}, {"metric": "canberra"}, {"metric_params": {"w": [1, 2, 3]}}])
def test_other_distances_and_weights_are_refitted(settings):
    engine = chosen([KNeighborsRegressor(**settings)], problem_of(*table(np.random.default_rng(0), 400, 3)))
    assert engine.name == "refit"
