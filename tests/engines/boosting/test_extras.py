"""The rarer losses, monotone constraints and draws for each node, against the three libraries."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from xgboost import XGBClassifier, XGBRegressor

from daskboot.engines.boosting.xgboost_release import SMOOTHED
from tests.engines.agreement import chosen, problem_of
from tests.engines.boosting.tables import table, with_categories
from tests.engines.boosting.test_libraries import assert_agrees

pytestmark = pytest.mark.system  # They compile two more growers.

DIRECTIONS = [1, 0, -1, 1, 0, 0, 0]


def xgboost(**settings):
    return XGBRegressor(**{"n_estimators": 12, **settings})


def lightgbm(**settings):
    return LGBMRegressor(**{"n_estimators": 12, **settings})


def scikit_learn(**settings):
    return HistGradientBoostingRegressor(**{"max_iter": 12, **settings})


def name_of(model):
    defaults = type(model)().get_params()
    own = {name: value for name, value in model.get_params().items() if str(value) != str(defaults.get(name))}
    return f"{type(model).__name__}{own}"


@pytest.mark.parametrize(
    "model",
    [
        xgboost(objective="count:poisson", reg_alpha=1),
        xgboost(objective="reg:gamma"),
        xgboost(objective="reg:tweedie", tweedie_variance_power=1.2, n_estimators=99, early_stopping_rounds=3),
        xgboost(objective="reg:pseudohubererror", huber_slope=2.5),
        xgboost(objective="reg:absoluteerror", subsample=0.7),
        xgboost(objective="reg:quantileerror", quantile_alpha=0.9),
        xgboost(monotone_constraints=tuple(DIRECTIONS), base_score=0.5),
        xgboost(colsample_bylevel=0.6),
        xgboost(colsample_bynode=0.5, grow_policy="lossguide", max_leaves=12),
        XGBClassifier(n_estimators=12, max_delta_step=1, monotone_constraints=str(tuple(DIRECTIONS))),
        XGBClassifier(
            n_estimators=12, colsample_bytree=0.9, colsample_bylevel=0.8, colsample_bynode=0.6, subsample=0.8
        ),
        lightgbm(objective="poisson", n_estimators=99, learning_rate=0.5, early_stopping_rounds=3),
        lightgbm(objective="gamma"),
        lightgbm(objective="tweedie"),
        lightgbm(objective="huber", alpha=0.5),
        lightgbm(objective="l1", subsample=0.7, subsample_freq=2),
        lightgbm(objective="quantile", alpha=0.9),
        lightgbm(feature_fraction_bynode=0.5, colsample_bytree=0.8),
        LGBMClassifier(n_estimators=12, monotone_constraints=DIRECTIONS, reg_alpha=0.5),
        scikit_learn(loss="gamma", max_iter=99, early_stopping=True, n_iter_no_change=2),
        scikit_learn(loss="absolute_error"),
        scikit_learn(loss="quantile", quantile=0.9, max_leaf_nodes=None, max_depth=9),
        scikit_learn(monotonic_cst=DIRECTIONS),
        scikit_learn(max_features=0.5),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("is_whole", [False, True])
def test_predictions_equal_the_librarys(model, is_whole):
    """Whole targets tie with their own median."""
    X, y = table(1200)
    y = np.ceil(np.exp(y / 2)) if is_whole else np.exp(y / 2)
    problem = problem_of(X, y > 2, "probability") if is_classifier(model) else problem_of(X, y)
    if getattr(model, "objective", None) in SMOOTHED:
        assert chosen([model], problem).name == "refit"
    else:
        assert_agrees([model], problem)


@pytest.mark.parametrize(
    "model",
    [
        xgboost(objective="count:poisson", monotone_constraints={"a": 1}, enable_categorical=True),
        lightgbm(monotone_constraints=[1, 0, -1, 0, 0, 0, 0]),
        scikit_learn(monotonic_cst={"a": 1, "c": -1}, max_features=0.7),
    ],
    ids=name_of,
)
def test_bounds_hold_for_splits_on_categories_too(model):
    X, y = with_categories(1500)
    assert_agrees([model], problem_of(X, np.floor(np.exp(y / 2))))
