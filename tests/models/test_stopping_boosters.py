"""XGBoost and LightGBM that are set to stop early, and are given no `eval_set`."""

import lightgbm
import numpy as np
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from daskboot import bias_variance
from daskboot.models.inner_splits import able_to_stop_early
from daskboot.models.inspection import last_step

rng = np.random.default_rng(0)
GROUPS = np.arange(400) // 4
X = rng.normal(size=(400, 3))
NOISE = rng.normal(size=400)
STOPPING = {
    "XGBoost": (XGBRegressor(early_stopping_rounds=5), {}),
    "its callback": (XGBRegressor(callbacks=[xgboost.callback.EarlyStopping(rounds=5)]), {}),
    "behind a step": (make_pipeline(StandardScaler(), XGBClassifier(early_stopping_rounds=5)), {}),
    "LightGBM": (LGBMClassifier(early_stopping_round=5, min_child_samples=2), {}),
    "an argument": (LGBMRegressor(min_child_samples=2), {"callbacks": [lightgbm.early_stopping(5, verbose=False)]}),
}


def rounds(model, X, y, sample_weight=None):
    booster = last_step(model)
    return booster.best_iteration if hasattr(booster, "get_booster") else booster.best_iteration_


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("name", STOPPING)
def test_on_noise_they_stop_at_once_since_no_copy_or_group_is_on_both_sides(name, grouped, capsys):
    model, params = STOPPING[name]
    rows = 4 * GROUPS if grouped else np.arange(400)
    y = NOISE[rows] > 0 if hasattr(model, "predict_proba") else NOISE[rows]
    features = X[rows] + 1e-6 * X
    options = {"groups": GROUPS, "sample_weight": 1 + GROUPS % 2} if grouped else {}

    result = bias_variance(model, features, y, params=params, scoring=rounds, n_resamples=6, **options)

    assert result.scores.loc["score", "oob"] < 7  # With copies on both sides they go on for over 20 rounds.
    assert not capsys.readouterr().out


def test_the_model_that_a_diagnosis_gives_back_stops_early_by_itself():
    model = able_to_stop_early(XGBRegressor(early_stopping_rounds=5), seed=0).fit(X, NOISE)
    assert model.get_booster().num_boosted_rounds() < 20
