"""A model that stops early must never judge by a copy of a training row."""

from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.ensemble import HistGradientBoostingClassifier as Classifier
from sklearn.ensemble import HistGradientBoostingRegressor as Regressor
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

from daskboot.models.confine import capture_warnings
from daskboot.models.fitting import Recipe
from daskboot.models.stopping import set_aside
from tests.engines.agreement import both, problem_of, resamples


@pytest.fixture(autouse=True)
def on_one_thread():
    """As in a run. On a busy machine, OpenMP's threads wait for each other."""
    with capture_warnings():
        yield


def noise(n_rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows)


def fitted(model, problem):
    return Recipe(model).fit(problem, resamples(len(problem.y), 1).drawn(0), 0).model


def test_by_default_a_large_resample_of_noise_stops_as_early_as_fresh_rows_do():
    X, y = noise(11_000)
    drawn = resamples(11_000, 1).drawn(0)
    assert Regressor(max_iter=30, random_state=0).fit(X[drawn], y[drawn]).n_iter_ == 30
    assert fitted(Regressor(max_iter=30), problem_of(X, y)).n_iter_ < 20


def test_whole_groups_are_set_aside():
    X, y = (np.repeat(each, 4, axis=0) for each in noise(600))
    model, problem = Regressor(max_iter=40, early_stopping=True), problem_of(X, y)
    assert fitted(model, problem).n_iter_ == 40
    assert fitted(model, replace(problem, groups=np.arange(2_400) // 4)).n_iter_ < 25


def test_a_booster_inside_another_model_is_reached():
    model = BaggingRegressor(Regressor(max_iter=40, early_stopping=True), n_estimators=1, bootstrap=False)
    assert fitted(model, problem_of(*noise(3_000))).estimators_[0].n_iter_ < 25


@pytest.mark.parametrize("seed", range(20))
def test_the_split_takes_its_share_and_leaves_every_class_to_train_on(seed):
    rows = np.random.default_rng(seed).permutation(np.repeat(np.arange(100), 3))
    y = np.where(rows < 30, rows + 2, rows % 2)
    aside = set_aside(Classifier(validation_fraction=0.2), rows, None, y, seed)
    assert not set(rows[aside]) & set(rows[~aside])
    assert set(y[~aside]) == set(y)
    assert np.bincount(y[aside]).tolist() == pytest.approx([21, 21], abs=3)


def test_rows_without_copies_keep_the_models_own_split():
    assert set_aside(Regressor(), np.arange(50), None, np.zeros(50), 0) is None


def test_a_lone_group_is_split_by_rows():
    rows = np.repeat(np.arange(50), 2)
    assert set_aside(Regressor(), rows, np.zeros(50, int), np.zeros(100), 0).sum() == 10


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("steps", [[], [PCA(3)]], ids=["alone", "behind PCA"])
def test_the_boosting_engine_sets_the_same_rows_aside(steps, grouped):
    X, y = noise(900)
    model = Classifier(max_iter=8, early_stopping=True, n_iter_no_change=2, class_weight="balanced")
    problem = problem_of(X, y + X[:, 0] > 1, "probability")
    problem = replace(problem, groups=np.arange(900) % 70 if grouped else None)
    ours, real = both("boosting", [make_pipeline(*steps, model) if steps else model], problem, resamples(900, 2))
    np.testing.assert_allclose(ours, real, atol=1e-9)


def test_a_fitted_booster_keeps_none_of_its_resample():
    model = Regressor(max_iter=1, early_stopping=True)
    small, large = (len(cloudpickle.dumps(fitted(model, problem_of(*noise(n))))) for n in (2_000, 20_000))
    assert large < small + 18_000


def test_categories_and_weights_reach_both_sides_of_the_split():
    X, y = noise(2_000)
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.where(y > 0, "up", "down"))})
    problem = problem_of(frame, np.sign(y), weights=np.abs(X[:, 1]))
    model = fitted(Regressor(max_iter=5, learning_rate=1, early_stopping=True), problem)
    assert model.validation_score_[-1] == pytest.approx(0, abs=1e-6)


def one_hot_noise(n_rows=400):
    """Each row has a column to itself, so only a copy of a row can tell its target."""
    return np.eye(n_rows), np.random.default_rng(0).normal(size=n_rows)


NETWORK = {"hidden_layer_sizes": (), "learning_rate_init": 0.02, "max_iter": 40}
STEPS = {"learning_rate": "constant", "eta0": 0.02, "max_iter": 40, "fit_intercept": False, "tol": 1e-5}
TREES = {"n_estimators": 40, "max_depth": 9, "max_features": 0.4}
OPTED_IN = [
    MLPRegressor(early_stopping=True, **NETWORK),
    MLPClassifier(early_stopping=True, **NETWORK),
    SGDRegressor(early_stopping=True, **STEPS),
    SGDClassifier(early_stopping=True, **STEPS),
    GradientBoostingRegressor(n_iter_no_change=5, **TREES),
    GradientBoostingClassifier(n_iter_no_change=5, **TREES),
]


def n_rounds(model):
    return getattr(model, "n_estimators_", None) or model.n_iter_


@pytest.mark.parametrize("model", OPTED_IN[::2], ids=lambda model: type(model).__name__)
def test_on_noise_a_model_that_asks_for_early_stopping_stops_though_a_plain_loop_goes_on(model):
    X, y = noise(400) if hasattr(model, "n_estimators") else one_hot_noise()
    drawn = resamples(len(y), 1).drawn(0)
    loop = clone(model).set_params(random_state=0).fit(X[drawn], y[drawn])
    assert n_rounds(fitted(model, problem_of(X, y))) < 25 < n_rounds(loop)


@pytest.mark.parametrize("model", OPTED_IN, ids=lambda model: type(model).__name__)
def test_the_groups_that_are_set_aside_teach_the_model_nothing(model):
    X, y = one_hot_noise(90)
    y = np.digitize(y, [-0.5, 0.5]) if is_classifier(model) else y
    groups = np.arange(90) // 3
    problem = problem_of(sparse.csr_array(X), y, "label" if is_classifier(model) else "value", np.ones(90))
    problem = replace(problem, groups=groups)
    drawn = resamples(90, 1).drawn(0)
    aside = drawn[set_aside(model, drawn, groups, y[drawn], 0)]
    trained = fitted(clone(model).set_params(**({"alpha": 0} if hasattr(model, "max_iter") else {})), problem)
    if hasattr(trained, "coefs_"):  # A weight that was never trained is as it was drawn.
        untrained = (
            clone(model).set_params(random_state=0, learning_rate_init=1e-300, max_iter=1).fit(X[drawn], y[drawn])
        )
        learnt = trained.coefs_[0].T - untrained.coefs_[0].T
    else:
        learnt = np.atleast_2d(trained.coef_ if hasattr(trained, "coef_") else trained.feature_importances_)
    used = np.flatnonzero(np.abs(learnt).sum(axis=0) > 1e-12)
    assert len(used) > 20
    assert not set(groups[used]) & set(groups[aside])


LOSSES = ["squared_error", "absolute_error", "huber", "quantile"]
PATIENT = {"n_iter_no_change": 3, "tol": 2e-3, "random_state": 0, "validation_fraction": 0.3}
BOOSTED = {"learning_rate": 0.2, "max_depth": 2, **PATIENT}
TRAINED = {"early_stopping": True, "hidden_layer_sizes": (4,), "learning_rate_init": 0.05, **PATIENT}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        *[(GradientBoostingRegressor(loss=loss, alpha=0.7, **BOOSTED), 0) for loss in LOSSES],
        (GradientBoostingRegressor(loss="huber", init="zero", subsample=0.7, **BOOSTED), 0),
        (GradientBoostingClassifier(**BOOSTED), 2),
        (GradientBoostingClassifier(loss="exponential", **BOOSTED), 2),
        (GradientBoostingClassifier(**BOOSTED), 3),
        (MLPRegressor(solver="sgd", learning_rate="adaptive", **TRAINED), 0),
        (MLPClassifier(**TRAINED), 3),
    ],
)
def test_a_model_stops_where_the_library_does_when_given_the_same_split(model, n_classes, weighted, monkeypatch):
    X, y = noise(200)
    y = y / 2 + X[:, 0]
    y = np.digitize(y, [0.4, -0.4][: n_classes - 1]) * 5 if n_classes else y
    weights = np.exp(X[:, 1]) if weighted else None
    drawn = resamples(200, 1).drawn(0)
    frame = pd.DataFrame(X, columns=list("abcde"))
    ours = fitted(model, problem_of(frame, y, "label" if n_classes else "value", weights))

    aside = set_aside(model, drawn, None, y[drawn], 0)

    def split(*arrays, **_):
        return [array[side] for array in arrays for side in (~aside, aside)]

    monkeypatch.setattr(f"{type(model).__module__}.train_test_split", split)
    theirs = clone(model).fit(frame.iloc[drawn], y[drawn], weights[drawn] if weighted else None)
    assert n_rounds(ours) == n_rounds(theirs) < 100
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(frame))


def test_early_stopping_that_a_search_turns_on_is_reached():
    search = GridSearchCV(SGDRegressor(**STEPS), {"early_stopping": [True]}, cv=2)
    assert fitted(search, problem_of(*one_hot_noise())).best_estimator_.n_iter_ < 25
