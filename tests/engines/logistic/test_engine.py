import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

import daskboot
from daskboot.engines.driver import Driver
from daskboot.engines.logistic import lbfgs
from daskboot.engines.logistic.engine import Logistic
from daskboot.engines.refit import Refit
from daskboot.errors import FitError
from daskboot.jit import lean
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples


def table(n_rows=300, n_columns=5, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    scores = X @ rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def batch_of(counts, **options):
    return Batch.of(np.arange(len(counts)), np.arange(len(counts)), np.array(counts, np.int32), **options)


def assert_agrees(models, problem, batch=None, atol=1e-7):
    batch = resamples(len(problem.y)) if batch is None else batch
    np.testing.assert_allclose(*both("logistic", models, problem, batch), rtol=0, atol=atol)


def reason_for(model, X, y):
    engine = chosen([model], problem_of(X, y, "label"))
    assert engine.name == "refit"
    return engine.reason


@pytest.fixture(autouse=True)
def fits_are_compiled(request, monkeypatch):
    """Handing a replicate to scikit-learn would make any comparison with it pass."""
    if "fails" not in request.node.name and "whole_run" not in request.node.name:
        monkeypatch.setattr("daskboot.engines.driver.Refit", lambda *_: pytest.fail("It was refitted."))


@pytest.mark.parametrize("seed", range(24))
def test_random_tables_and_settings_agree_with_refit(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([40, 399, 400, 401, 900]), rng.choice([1, 2, 7, 50])
    X, y = table(n_rows, n_columns, rng.choice([2, 2, 3, 5, 10]), seed)
    X = np.column_stack([X, X[:, 0], np.ones(n_rows), rng.random((n_rows, 3)) < 0.02])
    model = LogisticRegression(
        C=rng.choice([0.01, 0.3, 1]),
        tol=rng.choice([1e-2, 1e-4]),
        fit_intercept=bool(rng.integers(2)),
        class_weight=rng.choice([None, "balanced"]),
    )
    weights = rng.uniform(0.2, 2, size=n_rows) if rng.integers(2) else None
    problem = problem_of(X, y, rng.choice(["probability", "label"]), weights)
    assert_agrees([model], problem, resamples(n_rows, 5, seed), atol=1e-6)


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.system
def test_real_tables_stop_where_the_solver_does_and_not_at_the_optimum(load):
    X, y = load(return_X_y=True)
    problem, batch = problem_of(scale(X), y, "probability"), resamples(len(y), 2)
    ours, real = both("logistic", [LogisticRegression()], problem, batch)
    optimum = Refit([LogisticRegression(tol=1e-9, max_iter=1000)], problem).fit_predict(batch).values
    assert np.abs(ours - real).max() < 1e-8 < 1e-3 < np.abs(ours - optimum).max()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings", [{"C": np.inf}, {"tol": 1e-10}, {"tol": 10}, {"class_weight": {1: 3}}, {"warm_start": True}], ids=str
)
def test_other_settings_agree_with_refit(settings, n_classes):
    assert_agrees([LogisticRegression(**settings)], problem_of(*table(n_classes=n_classes), "probability"))


@pytest.mark.filterwarnings("ignore:'penalty' was deprecated", "ignore:Setting penalty=None")
@pytest.mark.skipif(not hasattr(LogisticRegression(), "penalty"), reason="The parameter is gone.")
@pytest.mark.parametrize("penalty", ["l2", None])
def test_the_older_way_to_name_the_penalty_is_understood(penalty):
    assert_agrees([LogisticRegression(penalty=penalty, C=0.05)], problem_of(*table(), "probability"))


def test_class_weights_go_by_the_users_labels():
    X, y = table(n_classes=3)
    model = LogisticRegression(class_weight={"owl": 4, "ant": 0.5, "emu": 1})
    assert_agrees([model], problem_of(X, np.array(["owl", "ant", "emu"])[y], "probability"))


def test_a_probability_that_has_rounded_to_one_leaves_the_other_class_none():
    """Scoring looks for those zeros, to know where the probabilities no longer rank the rows."""
    X, y = table()
    X[:20] *= 100
    batch = batch_of([np.arange(len(y)) >= 20])
    ours, real = both("logistic", [LogisticRegression()], problem_of(X, y, "probability"), batch)
    assert (real[..., 0] == 0).any()
    np.testing.assert_array_equal(ours[..., 0] == 0, real[..., 0] == 0)


def test_a_sweep_over_c_shares_one_engine():
    assert_agrees([LogisticRegression(C=C) for C in (0.01, 1, 100)], problem_of(*table(), "probability"))


@pytest.mark.parametrize("output", ["label", "probability"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_resample_may_lack_any_of_the_classes(n_classes, output, class_weight):
    X, y = table(n_classes=n_classes)
    counts = resamples(len(y), 2**n_classes - 1).counts
    counts *= (np.arange(1, 2**n_classes)[:, None] >> y & 1).astype(np.int32)
    assert_agrees([LogisticRegression(class_weight=class_weight)], problem_of(X, y, output), batch_of(counts))


@pytest.mark.parametrize("n_classes", [2, 3, 9])
def test_a_replicate_is_the_same_to_the_last_bit_in_any_batch(n_classes):
    X, y = table(850, 6, n_classes)
    X[:, 0] *= X[:, 0] > 2
    counts = np.random.default_rng(0).poisson(np.linspace(0.05, 2, 11)[:, None], (11, 850))
    engine, batch = Logistic([LogisticRegression()], problem_of(X, y, "probability")), batch_of(counts)
    alone = np.concatenate([engine.fit_predict(batch.only(r)).values for r in range(len(batch))], axis=1)
    np.testing.assert_array_equal(engine.fit_predict(batch).values, alone)


def test_few_draws_many_draws_and_a_test_set_agree_with_refit():
    X, y = table(1300)
    X[:, 0] *= X[:, 0] > 2
    counts = np.random.default_rng(0).poisson([[0.03], [1], [0.1], [20]], (4, 1300))
    problem = problem_of(X, y, "probability")
    assert_agrees([LogisticRegression()], problem, batch_of(counts + (counts.mean(axis=1, keepdims=True) > 9)))
    assert_agrees([LogisticRegression()], problem, batch_of(counts * (np.arange(1300) < 700), first_scored=700))


@pytest.mark.parametrize(
    "form", [np.asfortranarray, pd.DataFrame, np.float32, lambda X: sparse.csr_matrix(X * (X > 1))]
)
def test_features_may_come_in_any_form(form):
    X, y = table()
    assert_agrees([LogisticRegression()], problem_of(form(X), y == 1, "probability"), atol=1e-4)


@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize(("n_classes", "intercept"), [(2, True), (3, False), (5, True)])
def test_scaling_imputing_and_encoding_follow_each_resample(n_classes, intercept, sparse_output):
    X, y = table(500, 3, n_classes)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < [0, 0.02, 0.3], np.nan, X * [1, 1e3, 1e-3] + 50))
    frame = frame.rename(columns=str).assign(town=rng.geometric(0.15, 500).astype(str))
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["0", "1", "2"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=sparse_output), ["town"]),
    )
    model = make_pipeline(steps, LogisticRegression(fit_intercept=intercept))
    assert_agrees([model], problem_of(frame, y, "probability"), atol=1e-6)


@pytest.mark.parametrize("max_iter", [0, 1, 3])
def test_running_out_of_iterations_gives_the_same_model_and_a_warning(max_iter):
    models, problem = [LogisticRegression(max_iter=max_iter)], problem_of(*table(n_classes=3), "probability")
    with pytest.warns(ConvergenceWarning):
        ours = Logistic(models, problem).fit_predict(resamples(300)).values
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(ours, Refit(models, problem).fit_predict(resamples(300)).values, atol=1e-10)


@pytest.mark.parametrize("steps", [(), (SimpleImputer(),)])
def test_a_solver_that_rounding_steers_is_left_to_refit(steps):
    model = make_pipeline(*steps, LogisticRegression())
    assert "rounding decides" in reason_for(model, *load_breast_cancer(return_X_y=True))


@pytest.mark.parametrize(("start", "span"), [(1.7e9, 8e7), (1.7e18, 8e14), (19_700, 9)])
def test_unscaled_stamps_are_left_to_refit_and_scaled_ones_are_not(start, span):
    X, y = table(400)
    X[:, 0] = start + span * np.random.default_rng(0).random(400)
    assert "rounding decides" in reason_for(LogisticRegression(), X, y)
    assert_agrees([make_pipeline(StandardScaler(), LogisticRegression())], problem_of(X, y, "probability"))


@pytest.mark.parametrize("settings", [{"solver": "newton-cg"}, {"solver": "saga"}, {"verbose": 1}], ids=str)
def test_other_solvers_are_left_to_refit(settings):
    assert next(iter(settings)) in reason_for(LogisticRegression(**settings), *table(400))


def test_missing_values_are_left_to_refit():
    X, y = table(400)
    assert "missing" in reason_for(LogisticRegression(), np.where(X > 2, np.nan, X), y)


def test_a_resample_on_which_the_model_fails_fails_here_too():
    X, y = table(n_classes=3)
    problem, batch = problem_of(X, y, "label"), batch_of([y > 0])
    models = [LogisticRegression(class_weight={0: 2, 1: 1})]
    with pytest.raises(FitError, match="class_weight"):
        Driver(Logistic(models, problem)).fit_predict(batch)


def test_a_resample_with_no_weight_is_left_to_the_model():
    X, y = table(n_classes=3)
    engine = Logistic([LogisticRegression()], problem_of(X, y, "label", weights=(y == 0) * 1.0))
    assert engine.fit_predict(batch_of([y > 0])).declined.all()


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss"])
def test_a_whole_run_gives_the_terms_that_refit_gives(loss):
    model, data = make_pipeline(StandardScaler(), LogisticRegression()), load_breast_cancer(return_X_y=True)
    ours, real = (daskboot.bias_variance(model, *data, n_resamples=12, loss=loss, engine=e) for e in ("auto", "refit"))
    assert ours.engine == "logistic"
    assert (ours.bias_squared, ours.variance) == pytest.approx((real.bias_squared, real.variance), rel=1e-7)


@lean
def advance(descents, r, value, gradient):
    lbfgs.advance(descents, r, value, gradient)


@pytest.mark.parametrize("seed", range(40))
def test_descents_try_the_points_that_scipy_tries(seed):
    """Bumps, kinks and odd scales bring out the cases of the line search that a log loss seldom does."""
    rng = np.random.default_rng(seed)
    centre, bumps, sharpness = rng.normal(size=3) * 10 ** rng.uniform(-2, 2), rng.uniform(0, 2), rng.uniform(1, 30)
    tried = []

    def function(x):
        if not tried or (x != tried[-1]).any():  # SciPy does not ask twice in a row.
            tried.append(x.copy())
        lengths = np.hypot(x - centre, 1 / sharpness)
        return (lengths + bumps * np.sin(x)).sum(), (x - centre) / lengths + bumps * np.cos(x)

    options = {"maxiter": 5, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
    optimize.minimize(function, np.zeros(3), method="L-BFGS-B", jac=True, options=options)
    expected, tried, descents = tried, [], lbfgs.Descents.of(1, 3, 1e-4, 5)
    while descents.status[0] <= lbfgs.RUNNING:
        advance(descents, 0, *function(descents.trials[0]))
    np.testing.assert_allclose(tried, expected, rtol=1e-6, atol=1e-8)
