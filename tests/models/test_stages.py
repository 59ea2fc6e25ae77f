"""A sweep over the rounds of a booster that no engine serves."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from daskboot import sweep

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
Y = X[:, 0] * X[:, 1] + rng.normal(size=400)


@pytest.mark.parametrize(
    ("model", "parameter", "n_fits"),
    [
        (make_pipeline(StandardScaler(), XGBClassifier(num_parallel_tree=2, subsample=0.5)), "n_estimators", 1),
        (LGBMClassifier(extra_trees=True), "n_estimators", 1),
        (
            TransformedTargetRegressor(LGBMRegressor(path_smooth=1), func=np.sinh, inverse_func=np.arcsinh),
            "regressor__n_estimators",
            1,
        ),
        (
            HistGradientBoostingClassifier(interaction_cst="pairwise", early_stopping=True, n_iter_no_change=2),
            "max_iter",
            1,
        ),
        (GradientBoostingRegressor(init="zero"), "n_estimators", 1),
        (LGBMRegressor(boosting_type="dart", drop_rate=0.9), "n_estimators", 3),
        (XGBRegressor(early_stopping_rounds=2, num_parallel_tree=2), "n_estimators", 3),
    ],
)
def test_one_real_fit_serves_all_lengths_unless_later_rounds_change_the_earlier(model, parameter, n_fits):
    is_classifier = hasattr(model, "predict_proba")
    y = np.where(Y > 0, "up", "down") if is_classifier else Y
    options = {"param_name": parameter, "param_range": [12, 1, 5], "n_resamples": 3}
    options["scoring"] = ["roc_auc", "neg_log_loss"] if is_classifier else "r2"

    shared, apart = (sweep(model, X, y, engine=engine, **options) for engine in ("auto", "refit"))

    assert len(shared._outcome.plan.passes) == n_fits
    assert shared.table["error"].tolist() == pytest.approx(apart.table["error"].tolist())
    assert shared.scores.to_numpy() == pytest.approx(apart.scores.to_numpy())
