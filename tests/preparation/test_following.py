"""Arguments that speak of columns mean the same behind the added steps as on a table that needs none."""

from inspect import signature

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor, early_stopping
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from xgboost import XGBRegressor

from daskboot import bias_variance

N = 300
rng = np.random.default_rng(1)
CODED = pd.DataFrame({"shift": rng.integers(2, size=N), "machine": rng.integers(9, size=N), "heat": rng.random(N)})
RAW = CODED.assign(shift=np.array(["day", "night"])[CODED["shift"]])
y = (rng.normal(size=9)[CODED["machine"]] + 2 * CODED["shift"] + CODED["heat"] + rng.normal(size=N) / 3).to_numpy()
LIGHTGBM = LGBMRegressor(
    n_estimators=30, learning_rate=0.6, num_leaves=4, min_data_per_group=5, cat_smooth=1, verbose=-1
)
STOP = [early_stopping(2, verbose=False)]


def error(model, table, params):
    return bias_variance(model, table[:240], y[:240], params=params, n_resamples=2, engine="refit").error


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (LIGHTGBM, lambda rows: {"categorical_feature": [1]}),
        (LIGHTGBM, lambda rows: {"categorical_feature": ["shift", "machine"]}),
        (GridSearchCV(LIGHTGBM, {}, cv=2), lambda rows: {"categorical_feature": ["machine"]}),
        (LIGHTGBM, lambda rows: {"eval_set": [(rows, y[240:])], "callbacks": STOP}),
        (LIGHTGBM, lambda rows: {"eval_set": (rows, y[240:]), "callbacks": STOP}),
        pytest.param(
            XGBRegressor(n_estimators=9, colsample_bynode=0.4),
            lambda rows: {"feature_weights": [9, 1, 1]},
            marks=pytest.mark.skipif(
                "feature_weights" not in signature(XGBRegressor.fit).parameters, reason="this XGBoost's fit lacks them"
            ),
        ),
        (
            XGBRegressor(n_estimators=20, early_stopping_rounds=1, learning_rate=0.8),
            lambda rows: {"eval_set": [(rows, y[240:])], "verbose": False},
        ),
        (
            HistGradientBoostingRegressor(learning_rate=0.8, early_stopping=True, n_iter_no_change=1),
            lambda rows: {"X_val": rows, "y_val": y[240:]},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_they_follow_the_steps(model, params):
    assert error(model, RAW, params(RAW[240:])) == pytest.approx(error(model, CODED, params(CODED[240:])))


def test_a_column_is_found_under_the_name_that_had_to_be_replaced():
    renamed = CODED.rename(columns={"machine": "machine [type]"})
    expected = error(LIGHTGBM, CODED, {"categorical_feature": [1]})
    assert (
        error(LIGHTGBM, renamed, {"categorical_feature": ["machine [type]"]}) == expected != error(LIGHTGBM, CODED, {})
    )
