"""The losses for medians and quantiles, against a literal loop."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics import mean_absolute_error, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import daskboot
from daskboot import InputError, bias_variance, compare, diagnose
from daskboot.models.predictors import quantile_loss
from tests.execution.helpers import in_blocks_of

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
Y = X[:, 0] + rng.exponential(size=300)
WEIGHTS = rng.integers(1, 4, 300).astype(float)
RESAMPLES = [rng.integers(300, size=300) for _ in range(12)]


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("absolute_error", mean_absolute_error),
        ("pinball:0.9", lambda y, p, **weights: mean_pinball_loss(y, p, alpha=0.9, **weights)),
    ],
)
def test_the_terms_are_those_of_a_literal_loop_in_memory_in_blocks_and_when_loaded(loss, metric, tmp_path):
    model = Ridge()
    predictions = np.full((len(RESAMPLES), 300), np.nan)
    for own, drawn in zip(predictions, RESAMPLES, strict=True):
        out = np.setdiff1d(np.arange(300), drawn)
        own[out] = clone(model).fit(X[drawn], Y[drawn], WEIGHTS[drawn]).predict(X[out])
    rows = np.flatnonzero(~np.isnan(predictions).all(axis=0))
    of_rows = [predictions[:, row][~np.isnan(predictions[:, row])] for row in rows]
    bias = metric(Y[rows], [each.mean() for each in of_rows], sample_weight=WEIGHTS[rows])
    losses = [metric(np.full(len(each), Y[row]), each) for row, each in zip(rows, of_rows, strict=True)]
    error = np.average(losses, weights=WEIGHTS[rows])
    baseline = min(metric(Y[rows], np.full(len(rows), each), sample_weight=WEIGHTS[rows]) for each in Y)

    options = {"loss": loss, "resampling": RESAMPLES, "sample_weight": WEIGHTS}
    whole = bias_variance(model, X, Y, **options)
    whole.save(tmp_path / "saved")
    with in_blocks_of(70):
        split = bias_variance(model, X, Y, **options)

    for result in (whole, split, daskboot.load(tmp_path / "saved")):
        found = [result.bias_squared, result.variance, result.error, result.baseline_error]
        assert found == pytest.approx([bias, error - bias, error, baseline])
        assert result.loss == loss


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (QuantileRegressor(quantile=0.9), "pinball:0.9"),
        (make_pipeline(StandardScaler(), HistGradientBoostingRegressor(loss="quantile", quantile=0.1)), "pinball:0.1"),
        (TransformedTargetRegressor(GradientBoostingRegressor(loss="quantile")), "pinball:0.9"),
        (GradientBoostingRegressor(loss="absolute_error"), "absolute_error"),
        (GridSearchCV(DecisionTreeRegressor(criterion="absolute_error"), {"max_depth": [2]}), "absolute_error"),
        (LGBMRegressor(objective="quantile", alpha=0.8), "pinball:0.8"),
        (LGBMRegressor(objective="mae"), "absolute_error"),
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.95), "pinball:0.95"),
        (XGBRegressor(objective="reg:absoluteerror"), "absolute_error"),
        (CatBoostRegressor(loss_function="Quantile:alpha=0.7"), "pinball:0.7"),
        (GradientBoostingRegressor(loss="huber"), None),
        (LGBMRegressor(alpha=0.8), None),
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), None),
        (GridSearchCV(QuantileRegressor(), {"quantile": [0.2, 0.8]}), None),
        (GridSearchCV(GradientBoostingRegressor(loss="quantile"), {"alpha": [0.2, 0.8]}), None),
        (StackingRegressor([("line", QuantileRegressor())]), None),
        (make_pipeline(StackingRegressor([("line", QuantileRegressor())])), None),
    ],
)
def test_only_a_model_that_is_known_to_estimate_a_quantile_has_that_loss(model, loss):
    assert quantile_loss(model) == loss


def test_auto_follows_the_models_only_if_they_all_agree():
    high, low = (QuantileRegressor(quantile=each, alpha=0) for each in (0.9, 0.1))
    assert bias_variance(high, X, Y, n_resamples=2).loss == "pinball:0.9"
    assert compare({"high": high, "low": low}, X, Y, n_resamples=2).loss == "squared_error"


@pytest.mark.parametrize("loss", ["pinball", "pinball:1", "pinball:0.0", "pinball:90"])
def test_a_quantile_must_lie_between_0_and_1(loss):
    with pytest.raises(InputError, match="between 0 and 1"):
        bias_variance(Ridge(), X, Y, loss=loss)


def test_every_remedy_for_a_quantile_model_keeps_its_coverage():
    diagnosis = diagnose(QuantileRegressor(quantile=0.9, alpha=10), X, Y, n_resamples=20)
    new = rng.normal(size=(4_000, 2))
    observed = new[:, 0] + rng.exponential(size=4_000)

    for remedy in ("tuning", "other_model", "recalibration"):
        predictions = diagnosis.estimator(remedy).fit(X, Y).predict(new)
        assert np.mean(observed <= predictions) == pytest.approx(0.9, abs=0.06)
    assert diagnosis.verdict == "bias"


def test_a_right_quantile_is_shown_as_calibrated_though_it_lies_above_the_mean(tmp_path):
    result = bias_variance(QuantileRegressor(quantile=0.9, alpha=0), X, Y, n_resamples=20)
    table = result.calibration(3)
    rows = result.per_row.dropna()
    thirds = pd.qcut(rows["mean_prediction"], 3)

    assert table["covered"].tolist() == pytest.approx(
        (rows["y"] <= rows["mean_prediction"]).groupby(thirds, observed=True).mean().tolist()
    )
    assert ((table["low"] < 0.9) & (table["high"] > 0.9)).all()
    heights = [list(line.get_ydata()) for line in result.plot("calibration", bins=3).axes[0].lines]
    assert table["covered"].tolist() in heights
    assert [0.9, 0.9] in heights
    result.write_html(tmp_path / "page.html")
    assert "too high if it lies above" in (tmp_path / "page.html").read_text()
