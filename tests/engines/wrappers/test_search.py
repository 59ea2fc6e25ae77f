from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.helpers import blobs, friedman

ALPHAS = {"alpha": [0.01, 0.1, 0.3, 1, 3]}


@pytest.mark.parametrize(
    ("engine", "model"),
    [
        ("linear", GridSearchCV(Ridge(), ALPHAS | {"fit_intercept": [True, False]}, cv=3)),
        ("linear", GridSearchCV(Ridge(), ALPHAS, cv=KFold(3, shuffle=True), scoring="neg_mean_absolute_error")),
        ("linear", GridSearchCV(Ridge(), ALPHAS, cv=TimeSeriesSplit(3), scoring="neg_root_mean_squared_error")),
        ("linear", RandomizedSearchCV(Ridge(), {"alpha": loguniform(0.01, 9)}, n_iter=3, cv=2)),
        ("linear", make_pipeline(StandardScaler(), GridSearchCV(Ridge(), ALPHAS, cv=2))),
        ("linear", GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 3, 9]}, cv=2)),
        ("neighbors", GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [3, 5, 7]}, cv=3)),
        ("tree", GridSearchCV(DecisionTreeRegressor(min_samples_leaf=25), {"max_depth": [2, 3]}, cv=3)),
    ],
)
def test_each_replicate_chooses_what_the_search_itself_would(engine, model):
    ours, refitted = both(engine, [model], problem_of(*friedman(400)), resamples(400))
    np.testing.assert_allclose(ours, refitted, rtol=1e-6)


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_a_classifier_is_scored_on_stratified_folds_of_whole_groups(scoring):
    problem = replace(
        problem_of(*blobs(400, classes=2), "probability"), groups=np.arange(400) // 2 % 70 * 2 + np.arange(400) % 2
    )
    model = GridSearchCV(LogisticRegression(), {"C": [0.003, 0.1, 10]}, cv=3, scoring=scoring)
    ours, refitted = both("logistic", [model], problem, resamples(400))
    np.testing.assert_allclose(ours, refitted, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"param_grid": {"alpha": [-1, 1]}}, {"param_grid": ALPHAS, "scoring": "d2_absolute_error_score"}]
)
def test_a_failing_candidate_or_another_score_is_left_to_the_search(settings):
    assert chosen([GridSearchCV(Ridge(), **settings)], problem_of(*friedman(400))).name == "refit"
