"""A fit is small, survives pickling, and predicts rows that its engine has never seen."""

import pickle
from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, naive_bayes, neural_network, svm, tree
from sklearn.base import clone, is_classifier
from xgboost import XGBClassifier, XGBRegressor

from daskboot.engines.assembly import build
from daskboot.engines.refit import Refit
from daskboot.errors import Unsupported
from daskboot.stats.batch import Batch
from tests.engines.agreement import problem_of, resamples
from tests.helpers import friedman

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N_SEEN = 500


def on_new_rows(engine, rows):
    batch = resamples(len(engine.problem.y), 2)
    fits = pickle.loads(cloudpickle.dumps(engine.fit(batch)))
    assert not fits.declined.any()
    return fits.predict(rows, Batch.of(batch.replicates, batch.seeds, np.zeros((2, len(rows.y)), np.int32))).values


def assert_predicts_as_refitting(models, X, y, n_seen=N_SEEN, atol=1e-5):
    output = "probability" if hasattr(models[0], "predict_proba") else "label"
    problem = problem_of(X, np.digitize(y, [12, 17]), output) if is_classifier(models[0]) else problem_of(X, y)
    seen, new = problem.take(np.arange(n_seen)), problem.take(np.arange(n_seen, len(y)))
    found, expected = on_new_rows(build(models, seen), new), on_new_rows(Refit(models, seen), new)
    np.testing.assert_allclose(found, expected, atol=atol)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.Ridge(),
        linear_model.Lasso(0.1),
        linear_model.LogisticRegression(),
        linear_model.TweedieRegressor(),
        naive_bayes.GaussianNB(),
        neural_network.MLPClassifier([4], max_iter=3),
        svm.SVC(tol=1e-6),
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestClassifier(3),
        ensemble.GradientBoostingClassifier(n_estimators=3, min_samples_leaf=40, max_depth=2),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        XGBRegressor(n_estimators=3, min_child_weight=20),
        LGBMClassifier(n_estimators=3, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_new_rows_get_what_refitting_gives_them(model):
    X, y = friedman(700)
    X[N_SEEN:] = 1.4 * X[N_SEEN:] - 0.2  # Some lie beyond all that was seen.
    assert_predicts_as_refitting([model], X, y.round())


def test_with_more_features_than_rows_a_fit_holds_slopes():
    X = np.random.default_rng(0).normal(3, size=(60, 90))
    assert_predicts_as_refitting([linear_model.Ridge(1), linear_model.Ridge(50)], X, X[:, 0], n_seen=40)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.HistGradientBoostingRegressor(max_iter=4),
        XGBClassifier(n_estimators=3, min_child_weight=9, enable_categorical=True),
        LGBMRegressor(n_estimators=4, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_new_rows_may_have_categories_and_gaps_that_the_fit_never_saw(model):
    rng = np.random.default_rng(0)
    X, y = friedman(900)
    codes = np.where(np.arange(900) < 800, rng.choice([0, 1, 3, 4, 5, 6], 900), rng.integers(-1, 9, 900))
    X[800::7, 3] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical.from_codes(codes, list("hgfedcbaz")))
    assert_predicts_as_refitting([model], frame, y + 5 * np.sin(2 * codes), n_seen=800)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ensemble.RandomForestRegressor(2, random_state=0), "max_leaf_nodes"),
        (ensemble.GradientBoostingRegressor(min_samples_leaf=40), "n_estimators"),
        (LGBMRegressor(verbose=-1), "n_estimators"),
    ],
)
def test_the_smaller_models_of_a_sweep_are_views_of_one_fit(model, name):
    X, y = friedman(700)
    assert_predicts_as_refitting([clone(model).set_params(**{name: size}) for size in (6, 2, 4)], X, y.round())


@pytest.mark.parametrize(
    "model", [linear_model.Ridge(), ensemble.RandomForestRegressor(3, max_depth=4), LGBMRegressor(n_estimators=3)]
)
def test_a_fit_does_not_grow_with_the_rows(model):
    few, many = (len(pickle.dumps(build([model], problem_of(*friedman(n))).fit(resamples(n, 1)))) for n in (2000, 8000))
    assert many < 1.1 * few


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (linear_model.Ridge(), np.nan),
        (ensemble.GradientBoostingRegressor(n_estimators=2), np.nan),
        (tree.DecisionTreeRegressor(), np.inf),
    ],
)
def test_rows_that_the_model_would_refuse_are_refused(model, value):
    problem = problem_of(*friedman(400))
    with pytest.raises(Unsupported, match="values"):
        on_new_rows(build([model], problem), replace(problem, X=np.where(problem.X > 0.99, value, problem.X)))
