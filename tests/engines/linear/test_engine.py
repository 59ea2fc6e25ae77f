import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from daskboot.engines.driver import Driver
from daskboot.engines.linear.engine import Linear
from daskboot.engines.refit import Refit
from daskboot.errors import FitError, Unsupported
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.engines.recodings import dummies, refit_recoded, standardising, with_gaps

MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    Ridge(),
    Ridge(0.01, fit_intercept=False, solver="svd"),
]
TABLES = {
    "plain": lambda rng: rng.normal(size=(700, 6)),
    "one column": lambda rng: rng.normal(size=(50, 1)),
    "wide": lambda rng: rng.normal(size=(2100, 45)),
    "constant": lambda rng: np.c_[rng.normal(size=(90, 2)), np.full(90, 0.1), np.zeros(90)],
    "all constant": lambda rng: np.full((40, 2), 3.0),
    "duplicated": lambda rng: rng.normal(size=(90, 3))[:, [0, 1, 1, 2, 0]] * [1, 1, 3, 1, 1],
    "collinear": lambda rng: rng.normal(size=(300, 1)) + 3e-5 * rng.normal(size=(300, 4)),
    "collinear past the cutoff": lambda rng: rng.normal(size=(300, 1)) + [0, 1e-7, 1] * rng.normal(size=(300, 3)),
    "powers": lambda rng: rng.random((200, 1)) ** np.arange(1, 8),
    "badly scaled": lambda rng: rng.normal(size=(200, 5)) * [1e-4, 1e-2, 1, 30, 1e4],
    "rare levels": lambda rng: np.c_[rng.normal(size=300), dummies(rng, 300, 25), dummies(rng, 300, 6)],
    "nearly square": lambda rng: rng.normal(size=(30, 26)),
    "more columns than rows": lambda rng: rng.normal(size=(40, 90)),
    "more columns than rows, some repeated": lambda rng: rng.normal(size=(25, 90))[rng.integers(25, size=40)],
}


def target_for(rng, X, outputs=()):
    spread = np.nanstd(X, axis=0)
    standard = np.nan_to_num(X - np.nanmean(X, axis=0)) / np.where(spread > 1e-12, spread, 1)
    return standard @ rng.normal(size=(X.shape[1], *outputs)) + rng.normal(size=(len(X), *outputs)) + 5


def assert_close(got, expected, tolerance=1e-8):
    assert got.flags.c_contiguous
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_predictions_are_those_of_refitting(table, model, weighted):
    rng = np.random.default_rng(weighted)
    X = TABLES[table](rng)
    weights = rng.exponential(size=len(X)) * (rng.random(len(X)) > 0.1) if weighted else None
    problem = problem_of(X, target_for(rng, X, (2,) if weighted else ()), weights=weights)
    assert_close(*both("linear", [model], problem, resamples(len(X))))


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize("model", [LinearRegression(), LinearRegression(tol=1e-2), Ridge()], ids=str)
def test_real_tables_agree_too(load, model):
    X, y = load(return_X_y=True)
    assert_close(*both("linear", [model], problem_of(X, y), resamples(len(X))))


@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=str)
@pytest.mark.parametrize("shape", [(200, 3), (20, 50)])
def test_large_offsets_cost_no_accuracy(model, shape):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-99, 99, shape) / 8, rng.integers(-99, 99, shape[0]) / 8
    batch = resamples(len(X))
    got = Linear([model], problem_of(X + 2.0**40, y + 2.0**24)).fit_predict(batch).values
    assert_close(got - 2.0**24, Refit([model], problem_of(X, y)).fit_predict(batch).values)


@pytest.mark.parametrize("table", ["plain", "rare levels", "powers", "more columns than rows"])
def test_one_pass_serves_many_alphas(table):
    rng = np.random.default_rng(1)
    X = TABLES[table](rng)
    models = [Ridge(alpha) for alpha in np.logspace(-5, 4, 10)]
    assert_close(*both("linear", models, problem_of(X, target_for(rng, X, (3,))), resamples(len(X), 12)))


@pytest.mark.parametrize("table", ["plain", "wide", "rare levels", "powers", "more columns than rows"])
def test_a_replicate_does_not_depend_on_its_batch(table):
    rng = np.random.default_rng(2)
    X = TABLES[table](rng)
    engine, batch = Linear([LinearRegression()], problem_of(X, target_for(rng, X))), resamples(len(X), 9)
    alone = np.concatenate([engine.fit_predict(batch.only(r)).values for r in range(9)], axis=1)
    assert_close(engine.fit_predict(batch).values, alone, 1e-13)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("n_rows", "noise"), [(300, 1), (300, 1e-4), (24, 1)])
def test_each_replicate_may_fill_scale_and_drop_columns_its_own_way(model, n_rows, noise):
    rng = np.random.default_rng(3)
    numbers = (rng.normal(size=(n_rows, 1)) + noise * rng.normal(size=(n_rows, 5))) * [1, 1e5, 1e-5, 1, 9] + 4
    X = np.c_[with_gaps(rng, numbers, [0, 3, 4]), dummies(rng, n_rows, 22)]
    problem, batch = problem_of(X, target_for(rng, X)), resamples(n_rows)
    recoding = standardising(X, batch, 5)
    recoding.kept[1, 3] = False
    got = Linear([model], problem, recoded=True).fit_predict(batch, recoding).values
    assert_close(got, refit_recoded([model], problem, batch, recoding))


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_tiny_huge_and_complete_resamples_agree(model):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(60, 5))
    counts = np.array([np.arange(60) == 7, np.arange(60) < 3, np.ones(60), 900 * (np.arange(60) % 3)], np.int32)
    batch = Batch.of(np.arange(4), np.arange(4), counts)
    assert_close(*both("linear", [model], problem_of(X, target_for(rng, X)), batch))


@pytest.mark.parametrize("convert", [np.asfortranarray, pd.DataFrame, np.float32, np.int64])
def test_any_table_of_numbers_will_do(convert):
    rng = np.random.default_rng(5)
    problem = problem_of(convert(9 * rng.normal(size=(80, 4))), rng.random(80) < 0.5)
    assert_close(*both("linear", [Ridge()], problem, resamples(80)), 1e-5)


def assert_answers(models, problem, tolerance=1e-8):
    """The engine itself, with no replicate declined, agrees with refitting."""
    batch = resamples(len(problem.y), 3)
    ours = Linear(models, problem).fit_predict(batch)
    assert not ours.declined.any()
    assert_close(ours.values, Refit(models, problem).fit_predict(batch).values, tolerance)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("table", ["plain", "constant", "duplicated", "powers", "badly scaled", "rare levels"])
@pytest.mark.parametrize(
    "models",
    [
        [Lasso(alpha) for alpha in (1e-4, 0.03, 50)],
        [ElasticNet(0.05, l1_ratio=0.3, positive=True, fit_intercept=False, tol=1e-2)],
        [RidgeCV(np.logspace(-1, 3, 17))],
        [RidgeCV(fit_intercept=False, alpha_per_target=True)],
    ],
    ids=["lassos", "net", "ridge cv", "ridge cv for each target"],
)
def test_lassos_and_leave_one_out_follow_from_the_sums(table, models):
    rng = np.random.default_rng(0)
    X = TABLES[table](rng)
    tolerance = 1e-5 if table == "badly scaled" else 1e-7  # RidgeCV's own eigenvectors lose digits there.
    assert_answers(models, problem_of(X, target_for(rng, X, (2,)), weights=rng.uniform(0.5, 2, len(X))), tolerance)


def test_a_lasso_that_runs_out_of_sweeps_stops_where_the_model_does_and_warns():
    rng = np.random.default_rng(0)
    X = TABLES["powers"](rng)
    models, problem = [Lasso(1e-4, max_iter=3)], problem_of(X, target_for(rng, X))
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert_answers(models, problem)


@pytest.mark.parametrize(
    "model", [Ridge(tol=0.05), Ridge(9, max_iter=4, fit_intercept=False), Lasso(0.01), RidgeCV()], ids=str
)
def test_sparse_features_are_solved_as_the_model_solves_them(model):
    rng = np.random.default_rng(0)
    X = TABLES["rare levels"](rng)
    assert_answers([model], problem_of(sparse.csr_matrix(X), target_for(rng, X), weights=rng.random(300)))


def dated(rng, jitter):
    """Days, hours, and a stamp in nanoseconds that follows from them but for some jitter, in hours."""
    days, hours = rng.integers(9000, size=500), rng.integers(24, size=500)
    X = np.c_[days, hours, rng.normal(size=500), 1e18 + 3.6e12 * (24 * days + hours + jitter * rng.normal(size=500))]
    return X, X[:, 2] + hours / 9 + rng.normal(size=500)


def test_a_stamp_in_nanoseconds_does_not_drown_the_other_columns():
    with warnings.catch_warnings(action="ignore"):
        assert_answers([Ridge(0.1)], problem_of(*dated(np.random.default_rng(0), 9)), 1e-6)


def test_a_ridge_that_its_own_rounding_decides_is_refused():
    X, y = dated(np.random.default_rng(0), 1e-3)
    with pytest.raises(Unsupported, match="rounding decides"):
        Linear([Ridge()], problem_of(X * [1e9, 1e9, 1, 1], y))


def test_dependent_stamps_that_would_drown_the_other_columns_are_declined():
    X, y = dated(np.random.default_rng(0), 9)
    assert Linear([Ridge()], problem_of(X[:, [2, 3, 3]], y)).fit_predict(resamples(500)).declined.all()


def tall_and_wide(rng, outputs=(), weights=None):
    X = rng.normal(size=(3000, 130)) * rng.uniform(0.3, 2, 130) + 20
    X[:, 0] = np.arange(3000) < 600
    return problem_of(X, target_for(rng, X, outputs), weights=weights)


def settled_by_descent(engine, batch):
    room = np.zeros((len(batch), len(engine.models), engine.problem.width, 131))
    return engine.form.shortcut.solve(batch.counts, engine.form.solver.basis.coding(None, len(batch)), room).tolist()


@pytest.mark.parametrize(("alphas", "outputs"), [([1], ()), ([0.5, 900], ()), ([3], (2,))])
def test_conjugate_gradients_reach_the_fit_whatever_the_batch(alphas, outputs):
    rng = np.random.default_rng(7)
    problem, batch = tall_and_wide(rng, outputs, rng.uniform(0.8, 1.2, 3000)), resamples(3000, 3)
    engine = Linear([Ridge(alpha) for alpha in alphas], problem)
    assert all(settled_by_descent(engine, batch))
    assert_close(engine.fit_predict(batch).values, Refit(engine.models, problem).fit_predict(batch).values, 3e-9)
    alone = np.concatenate([engine.fit_predict(batch.only(r)).values for r in range(3)], axis=1)
    assert_close(engine.fit_predict(batch).values, alone, 1e-13)


def test_resamples_unlike_the_whole_table_get_their_own_gram_matrix():
    problem, counts = tall_and_wide(np.random.default_rng(8)), resamples(3000).counts
    counts[1, :600] = counts[2, 300:] = 0
    engine, batch = Linear([Ridge(0.1)], problem), Batch.of(np.arange(4), np.arange(4), counts)
    assert settled_by_descent(engine, batch) == [True, False, False, True]
    assert_close(engine.fit_predict(batch).values, Refit(engine.models, problem).fit_predict(batch).values)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-7)], ids=str)
def test_conjugate_gradients_need_a_penalty_that_shows(model):
    assert Linear([model], tall_and_wide(np.random.default_rng(8))).form.shortcut is None


@pytest.mark.parametrize("constant", [False, True])
def test_conjugate_gradients_follow_each_resample_s_scaler(constant):
    problem, batch = tall_and_wide(np.random.default_rng(9)), resamples(3000)
    problem = replace(problem, y=np.full(3000, 0.3)) if constant else problem
    models = [make_pipeline(StandardScaler(), Ridge(200))]
    piped = chosen(models, problem, "linear")
    assert piped.engine.inner.form.shortcut is not None
    assert_close(piped.predict(batch), Refit(models, problem).fit_predict(batch).values)


@pytest.mark.parametrize("seed", range(15))
def test_random_tables_with_ties_copies_and_rare_values_agree(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(8, 600), rng.integers(1, 50)
    X = rng.normal(size=(n_rows, n_columns)).round(rng.integers(3))
    X *= rng.random(X.shape) < rng.choice([0.02, 0.5, 1], n_columns)
    X = X[:, rng.integers(n_columns, size=n_columns)] * 2.0 ** rng.integers(-3, 4, n_columns)
    problem = problem_of(X, target_for(rng, X), weights=rng.uniform(0.1, 2, n_rows) if seed % 2 else None)
    for model in MODELS:
        assert_close(*both("linear", [model], problem, resamples(n_rows, 3, seed)))


def test_a_resample_without_weight_fails_as_the_model_does():
    rng = np.random.default_rng(6)
    problem = problem_of(rng.normal(size=(20, 2)), rng.normal(size=20), weights=1.0 * (np.arange(20) > 9))
    batch = Batch.of(np.array([8]), np.array([0]), (np.arange(20) < 5).astype(np.int32)[None])
    with pytest.raises(FitError, match="replicate 8"):
        Driver(Linear([Ridge()], problem)).fit_predict(batch)


@pytest.mark.parametrize(
    "model", [Ridge(positive=True), Ridge(solver="sag"), Ridge([1, 2]), LinearRegression(positive=True)], ids=str
)
def test_other_solvers_and_constraints_are_declined(model):
    with pytest.raises(Unsupported, match="No fast engine knows"):
        Linear([model], problem_of(np.eye(4), np.ones((4, 2))))


@pytest.mark.parametrize(("value", "recoded"), [(np.nan, False), (np.inf, True), (-1e200, False)])
def test_values_that_cannot_be_squared_are_declined(value, recoded):
    with pytest.raises(Unsupported, match=r"infinite|missing"):
        Linear([Ridge()], problem_of(np.array([[1], [value], [2]]), np.ones(3)), recoded)


def test_sparse_least_squares_is_answered_where_lsqr_ends_at_the_solution():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(np.hstack([dummies(rng, 900, 12), rng.normal(size=(900, 2))]))
    y = X @ rng.normal(size=(X.shape[1], 2)) + rng.normal(size=(900, 2))
    problem, batch = problem_of(X, y, weights=rng.random(900)), resamples(900)
    found = Linear([LinearRegression()], problem).fit_predict(batch)
    assert not found.declined.any()
    np.testing.assert_allclose(found.values, Refit([LinearRegression()], problem).fit_predict(batch).values, atol=1e-3)


@pytest.mark.parametrize(("n_rows", "scale", "tol"), [(200, 1, 1e-6), (2_000, 1e6, 1e-6), (2_000, 1, 0.1)])
def test_sparse_least_squares_is_declined_where_lsqr_stops_short(n_rows, scale, tol):
    """With about as many distinct rows as features, with a column of large numbers, or with a loose tolerance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 125)) * (rng.random((n_rows, 125)) < 0.05)
    y = X.sum(axis=1) + rng.normal(size=n_rows)
    X[:, 0] *= scale
    model, batch = LinearRegression(tol=tol), resamples(n_rows, 6)
    found = Linear([model], problem_of(sparse.csr_array(X), y)).fit_predict(batch)
    expected = Refit([model], problem_of(sparse.csr_array(X), y)).fit_predict(batch).values
    answered = ~found.declined.repeat(batch.n_scored)
    assert found.declined.any()
    np.testing.assert_allclose(found.values[:, answered], expected[:, answered], atol=0.01)
