import pickle
from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import uniform
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_regression
from sklearn.linear_model import GammaRegressor, LogisticRegression, RANSACRegressor, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TimeSeriesSplit,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, PowerTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import daskboot
from daskboot.engines.choice import driver_for
from daskboot.engines.refit import Refit
from daskboot.engines.tree.engine import TreesFit
from daskboot.plan import Pass
from tests.engines.agreement import chosen, problem_of, resamples
from tests.helpers import blobs, friedman

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N_ROWS = 400
TREE = DecisionTreeRegressor()
FOREST = ensemble.RandomForestRegressor(4)
VOTERS = ensemble.RandomForestClassifier(4)
HISTOGRAMS = ensemble.HistGradientBoostingRegressor(max_iter=4)
STAGES = ensemble.HistGradientBoostingClassifier(max_iter=4)
DEPTHS = {"max_depth": [2, 4, 6]}


def whole_targets():
    """With these, trees meet no rounding, and so equal scikit-learn's in every prediction."""
    X, y = friedman(N_ROWS)
    return pd.DataFrame(X).add_prefix("x"), y.round()


def agreeing(model, problem, atol=1e-6, n_refitted=0):
    batch = resamples(N_ROWS, 2)
    engine = chosen([model], problem)
    ours = engine.driver.fit_predict(batch)
    real = Refit([model], problem).fit_predict(batch)
    np.testing.assert_allclose(ours.values, real.values, atol=atol)
    assert ours.choices == real.choices
    assert ours.refitted.sum() == n_refitted
    return engine


def mean_miss(model, X, y):
    return -np.abs(model.predict(X) - y).mean()


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("tree", GridSearchCV(TREE, DEPTHS, cv=3)),
        ("tree", GridSearchCV(TREE, DEPTHS, cv=TimeSeriesSplit(2), scoring="d2_absolute_error_score")),
        ("tree", GridSearchCV(TREE, DEPTHS, cv=2, scoring=mean_miss)),
        ("tree", GridSearchCV(TREE, {"criterion": ["squared_error", "absolute_error"], "max_depth": [3]}, cv=2)),
        ("tree", HalvingGridSearchCV(TREE, DEPTHS, cv=2)),
        ("tree", ensemble.BaggingRegressor(n_estimators=3)),
        ("tree", ensemble.BaggingRegressor(DecisionTreeRegressor(max_features=1, max_depth=2), 3, random_state=0)),
        ("tree", ensemble.BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5), 3, max_features=0.5)),
        ("forest", ensemble.VotingRegressor([("a", FOREST), ("b", Ridge()), ("c", HISTOGRAMS), ("d", "drop")])),
        ("forest", ensemble.StackingRegressor([("a", FOREST), ("b", Ridge())], cv=2)),
        ("forest", make_pipeline(SelectFromModel(FOREST), FOREST)),
        ("boosting", TransformedTargetRegressor(HISTOGRAMS, transformer=PowerTransformer())),
        (
            "boosting",
            RandomizedSearchCV(XGBRegressor(n_estimators=3), {"subsample": uniform(0.5, 0.5)}, n_iter=2, cv=2),
        ),
        ("boosting", make_pipeline(KBinsDiscretizer(4), LGBMRegressor(n_estimators=3))),
        (
            "mlp",
            GridSearchCV(
                make_pipeline(SelectKBest(f_regression), MLPRegressor(max_iter=2)), {"selectkbest__k": [2, 4]}
            ),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_wrapper_of_regressors_predicts_and_chooses_as_with_its_real_leaves(name, model):
    assert agreeing(model, problem_of(*whole_targets()), atol=1e-4).name == name


@pytest.mark.parametrize("output", ["label", "probability"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (ensemble.BaggingClassifier(n_estimators=3), 3),
        (GridSearchCV(DecisionTreeClassifier(), {"ccp_alpha": [0, 0.02]}, cv=2, scoring="neg_log_loss"), 3),
        (GridSearchCV(XGBClassifier(n_estimators=3), {"max_depth": [1, 2]}, cv=2, scoring="f1_macro"), 3),
        (ensemble.VotingClassifier([("a", VOTERS), ("b", LogisticRegression())], voting="soft"), 3),
        (ensemble.StackingClassifier([("a", STAGES), ("b", SVC(tol=1e-7))], cv=2), 2),
        (CalibratedClassifierCV(STAGES, cv=2), 3),
        (CalibratedClassifierCV(LGBMClassifier(n_estimators=3), cv=2), 2),
        (FixedThresholdClassifier(VOTERS, threshold=0.2), 2),
        (OneVsRestClassifier(STAGES), 3),
        (make_sampling_pipeline(SMOTE(), VOTERS), 2),
        (BalancedBaggingClassifier(DecisionTreeClassifier(), 3), 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrapper_of_classifiers_predicts_and_chooses_as_with_its_real_leaves(model, n_classes, output):
    X, y = blobs(N_ROWS, classes=n_classes)
    labels = np.array(["oak", "elm", "ash"])[y]
    assert agreeing(model, problem_of(X, labels, output), atol=1e-4).name != "refit"


def test_weights_and_several_outputs_reach_the_leaves():
    X, y = whole_targets()
    weights = np.arange(N_ROWS) % 3 + 1.0
    assert (
        agreeing(MultiOutputRegressor(TREE), problem_of(X, np.column_stack([y, y % 5]), weights=weights)).name == "tree"
    )


@pytest.mark.parametrize("groups", [None, np.arange(N_ROWS) % 40])
def test_a_leaf_that_stops_early_keeps_copies_and_groups_on_one_side(groups):
    booster = ensemble.HistGradientBoostingRegressor(
        max_iter=30, learning_rate=1, early_stopping=True, n_iter_no_change=2
    )
    problem = replace(problem_of(*friedman(N_ROWS)), groups=groups)
    assert agreeing(GridSearchCV(booster, {"max_depth": [2, 3]}, cv=2), problem).name == "boosting"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(DecisionTreeRegressor(max_depth=2), {"min_samples_leaf": [-1, 40]}, cv=2),
        GridSearchCV(XGBRegressor(n_estimators=3, max_depth=2), {"subsample": [1.5, 0.1]}, cv=2),
    ],
)
def test_a_candidate_that_its_library_rejects_fails_as_in_the_real_search(model):
    assert agreeing(model, problem_of(*whole_targets())).name != "refit"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "scoring", [lambda tree, X, y: tree.feature_importances_[0], lambda tree, X, y: -tree.get_n_leaves()]
)
def test_whatever_asks_for_more_than_predictions_gets_the_real_leaf(scoring):
    engine = agreeing(GridSearchCV(TREE, DEPTHS, cv=2, scoring=scoring), problem_of(*whole_targets()), n_refitted=2)
    assert engine.reason.startswith("Only the real DecisionTreeRegressor has")


@pytest.mark.parametrize(
    "model",
    [
        RFE(TREE),
        GridSearchCV(GammaRegressor(), {"alpha": [0.001, 1]}, cv=2),
        ensemble.BaggingRegressor(Ridge(), 2),
        ensemble.BaggingRegressor(DecisionTreeRegressor(criterion="absolute_error", max_depth=1), 2),
        make_pipeline(KBinsDiscretizer(4), XGBRegressor(n_estimators=3, booster="gblinear")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrapper_with_no_leaf_for_an_engine_is_refitted(model):
    X, y = whole_targets()
    assert chosen([model], problem_of(X, y + 9)).name == "refit"


@pytest.mark.filterwarnings("ignore")
def test_a_leaf_that_goes_on_from_its_last_fit_stays_real():
    trained_twice = RANSACRegressor(clone(FOREST).set_params(warm_start=True), min_samples=200, max_trials=2)
    assert "earlier fit" in agreeing(trained_twice, problem_of(*whole_targets()), n_refitted=2).reason


def test_a_leaf_whose_engine_differs_from_it_rules_out_the_stand_ins(monkeypatch):
    right = TreesFit.predict
    monkeypatch.setattr(TreesFit, "predict", lambda *arguments: right(*arguments) + 9)
    engine = chosen([GridSearchCV(TREE, DEPTHS, cv=2)], problem_of(*whole_targets()))
    assert engine.name == "refit"
    assert "differ" in engine.reason


def test_routed_weights_reach_a_leaf_only_where_it_asks_for_them():
    X, y = whole_targets()
    with config_context(enable_metadata_routing=True):
        members = [(str(asks), DecisionTreeRegressor().set_fit_request(sample_weight=asks)) for asks in (True, False)]
        agreeing(ensemble.VotingRegressor(members), problem_of(X, y, weights=np.arange(N_ROWS) % 4 + 1.0))


def test_a_fitted_wrapper_travels_and_predicts_rows_that_it_has_never_seen():
    X, y = whole_targets()
    model = ensemble.VotingRegressor([("a", FOREST), ("b", HISTOGRAMS)])
    problem = problem_of(X, y)
    batch = resamples(N_ROWS, 1)
    fits = driver_for(Pass((0,), "forest", ""), [model], problem, split=True).fit(batch)
    others = problem_of(X * 0.9, y)
    ours = pickle.loads(cloudpickle.dumps(fits)).predict(others, batch)
    np.testing.assert_allclose(ours.values, Refit([model], problem).fit(batch).predict(others, batch).values)
    assert not ours.refitted.any()


def test_a_threshold_of_the_wrappers_own_decides_the_labels_beside_a_score_of_probabilities():
    X, y = blobs(N_ROWS, classes=2)
    model = FixedThresholdClassifier(VOTERS, threshold=0.9)
    ours, real = (
        daskboot.bias_variance(model, X, y, n_resamples=4, scoring=["roc_auc", "accuracy"], engine=engine)
        for engine in ("forest", "refit")
    )
    assert ours.error == pytest.approx(real.error)
    pd.testing.assert_frame_equal(ours.scores, real.scores)
