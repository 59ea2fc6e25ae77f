"""`prepare` gives the estimator that the verbs measure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor, Ridge

import daskboot

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "order_no": rng.permutation(120),
        "region": rng.choice(["north", "south", "west"], 120),
        "day": pd.date_range("2024-01-01", periods=120).strftime("%Y-%m-%d"),
        "size": np.where(rng.random(120) < 0.1, np.nan, rng.normal(size=120)),
    }
)
COUNTS = rng.poisson(np.where(TABLE["region"] == "north", 30, 10))


@pytest.mark.parametrize("model", ["ridge", "Ridge(alpha=3)", Ridge()])
def test_fitted_by_hand_on_a_raw_table_it_errs_as_the_verbs_report(model):
    train = np.arange(80)
    test = np.arange(80, 120)
    fitted = daskboot.prepare(model, TABLE, COUNTS).fit(TABLE.iloc[train], COUNTS[train])
    error = np.mean((fitted.predict(TABLE.iloc[test]) - COUNTS[test]) ** 2)
    assert error == pytest.approx(daskboot.bias_variance(model, TABLE, COUNTS, resampling=[(train, test)]).error)


def test_a_short_name_suits_the_loss_and_predicts_for_a_level_that_it_has_not_seen():
    fitted = daskboot.prepare("linear", TABLE, COUNTS, loss="poisson").fit(TABLE, COUNTS)
    assert isinstance(fitted[-1], PoissonRegressor)
    assert 10 < fitted.predict(TABLE.assign(region="east")).mean() < 30


def test_a_model_that_needs_no_step_is_given_back():
    model = Ridge()
    assert daskboot.prepare(model, rng.normal(size=(120, 2)), COUNTS) is model
