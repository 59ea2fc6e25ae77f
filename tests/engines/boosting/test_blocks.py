"""A booster whose rows are binned as they are read gives what the library gives on the same rows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from daskboot import BlockBootstrap, Bootstrap, InputError, bias_variance, sweep
from daskboot.engines.boosting import bins, streamed
from daskboot.engines.boosting.blocks import BoostingBlocks
from daskboot.engines.boosting.columns import ValueCounts
from daskboot.execution import backend, memory
from tests.execution.helpers import per_row, rereading
from tests.helpers import draws, friedman, terms

N = 3_000
NUMBERS = list("abcde")


def table():
    X, y = friedman(N)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X.round(2), columns=NUMBERS)  # With few values, XGBoost sketches none.
    frame.loc[rng.random(N) < 0.1, "b"] = np.nan
    codes = rng.integers(6, size=N)
    text = np.array(list("uvwxyz"))[codes]
    y = y + codes % 3
    return frame.assign(
        text=text, kind=pd.Categorical(text), y=y, two=y > 15, three=np.digitize(y, [12, 18]), w=1.0 + codes
    ).assign(shop=np.arange(N) % 300)


HISTOGRAMS = {"max_iter": 5, "max_leaf_nodes": 6}
TREES = {"n_estimators": 5, "max_depth": 3}
QUIET = {**TREES, "verbose": -1}
CASES = {
    "text": (HistGradientBoostingRegressor(**HISTOGRAMS), "y", ["text"], {}),
    "stopping": (HistGradientBoostingClassifier(**HISTOGRAMS, early_stopping=True), "two", [], {"groups": "shop"}),
    "categories": (HistGradientBoostingClassifier(**HISTOGRAMS), "three", ["kind"], {"loss": "log_loss"}),
    "steps that learn": (make_pipeline(SimpleImputer(), StandardScaler(), XGBRegressor(**TREES)), "y", [], {}),
    "subsampled": (XGBRegressor(**TREES, subsample=0.7, colsample_bytree=0.6), "y", ["text"], {"test": 0.2}),
    "weights": (XGBClassifier(**TREES), "two", [], {"sample_weight": "w", "scoring": "roc_auc", "loss": "brier"}),
    "sampled bins": (LGBMRegressor(**QUIET, subsample_for_bin=900), "y", [], {"resampling": BlockBootstrap(40)}),
    "text and categories": (LGBMClassifier(**QUIET), "three", ["text", "kind"], {"loss": "brier"}),
    "listed": (LGBMRegressor(**QUIET, subsample=0.5, subsample_freq=1), "y", [], {"resampling": draws(N, 3)}),
}


@pytest.mark.parametrize("name", CASES)
def test_binning_block_by_block_equals_the_librarys_own_fit(name):
    model, target, more, options = CASES[name]
    options = {"features": NUMBERS + more, "n_resamples": 3, **options}
    with rereading(700):
        found = bias_variance(model, table(), target, **options)
    assert "binned as they are read" in found.engine_reason
    expected = bias_variance(model, table(), target, engine="refit", **options)
    pd.testing.assert_frame_equal(per_row(found), expected.per_row, atol=1e-4, check_index_type=False)
    if "scoring" in options:
        pd.testing.assert_frame_equal(found.scores, expected.scores, rtol=1e-4)


@pytest.mark.system  # It compiles another grower.
def test_bins_of_one_byte_grow_the_same_trees(monkeypatch):
    X, y = friedman(N)
    X[::7, 0] = np.nan
    y[::7] += 9  # The best split sets the missing values apart from all 255 bins.
    model = HistGradientBoostingRegressor(**HISTOGRAMS)
    expected = bias_variance(model, X, y, n_resamples=2, engine="refit")
    monkeypatch.setattr(bins, "BYTES_FROM_ROWS", 0)
    assert (bins.type_of_bins(255, N), bins.type_of_bins(256, N)) == (np.uint8, np.uint16)
    found = bias_variance(model, X, y, n_resamples=2, engine="boosting")
    pd.testing.assert_frame_equal(found.per_row, expected.per_row)


def test_xgboosts_bins_from_thinned_counts_give_its_answer_within_monte_carlo_error(monkeypatch):
    X, y = friedman(20_000)
    monkeypatch.setattr(streamed, "MOST_COUNTED_ROWS", 0)
    monkeypatch.setattr(streamed, "THINNED_VALUES", 0)
    model = XGBRegressor(**TREES)
    with rereading(7_000):
        found = bias_variance(model, X, y, n_resamples=40)
    assert "binned as they are read" in found.engine_reason
    expected = bias_variance(model, X, y, n_resamples=40, engine="refit")
    gaps = np.subtract(terms(found), terms(expected))
    assert (np.abs(gaps) < 3 * np.array(terms(expected.standard_error))).all()  # Both runs have such an error.


def test_thinning_keeps_the_ends_the_missing_values_and_every_quantile():
    rng = np.random.default_rng(0)
    values = np.append(np.sort(rng.lognormal(size=50_000)), np.nan)
    counts = rng.integers(1, 4, len(values)).astype(float)
    counts[20_000] = 30_000
    thin = streamed._thinned(ValueCounts(values, counts), 1_000)
    assert len(thin.values) <= 1_000
    assert (thin.values[0], thin.values[-2], thin.counts[-1]) == (values[0], values[-2], counts[-1])
    assert thin.counts.sum() == counts.sum()
    share_below = np.append(0, thin.counts[:-1].cumsum())[thin.values[:-1].searchsorted(values[:-1], "right")]
    assert np.abs(share_below - counts[:-1].cumsum()).max() < 2 * counts.sum() / 1_000


def test_a_sweep_of_rounds_is_binned_and_boosted_once(monkeypatch):
    def counting(engine, read, fit_from=BoostingBlocks.fit_from):
        n_models.append(len(engine.models))
        return fit_from(engine, read)

    n_models = []
    monkeypatch.setattr(BoostingBlocks, "fit_from", counting)
    options = {"param_name": "n_estimators", "param_range": [2, 5], "features": NUMBERS, "n_resamples": 2}
    with rereading(700):
        found = sweep(LGBMRegressor(**QUIET), table(), "y", **options)
    assert n_models == [2, 2]
    expected = sweep(LGBMRegressor(**QUIET), table(), "y", engine="refit", **options)
    assert terms(found[2]) == pytest.approx(terms(expected[2]))


def test_a_class_that_the_sample_would_miss_does_not_cost_the_engine():
    X, _ = friedman(20_000)
    y = np.zeros(len(X), int)
    y[2_000:2_040] = 1
    options = {"n_resamples": 2, "loss": "brier", "resampling": Bootstrap(stratify=True)}
    with rereading(7_000):
        found = bias_variance(LGBMClassifier(**QUIET), X, y, **options)
    assert "binned as they are read" in found.engine_reason
    assert terms(found) == pytest.approx(terms(bias_variance(LGBMClassifier(**QUIET), X, y, engine="refit", **options)))


def test_a_declined_replicate_is_refitted_if_there_is_room_and_else_named(monkeypatch):
    X, y = friedman(60_000)
    model = HistGradientBoostingRegressor(**HISTOGRAMS)
    monkeypatch.setattr(BoostingBlocks, "fit_from", lambda engine, read: None)
    with rereading(20_000):
        found = bias_variance(model, X, y, n_resamples=2)
    assert terms(found) == pytest.approx(terms(bias_variance(model, X, y, n_resamples=2, engine="refit")))
    monkeypatch.setattr(BoostingBlocks, "replicate_bytes", lambda engine, size: 1)
    monkeypatch.setattr(memory, "free", lambda needed: 8e6)
    monkeypatch.setattr(backend, "cpu_count", lambda: 1)
    with pytest.raises(InputError, match="replicate 0, and has no room"):
        bias_variance(model, X, y, n_resamples=2)


def test_a_checkpoint_goes_on_with_less_memory(tmp_path):
    X, y = friedman(20_000)
    bias_variance(XGBRegressor(**TREES), X, y, n_resamples=2, checkpoint=tmp_path)
    with rereading(7_000):
        assert bias_variance(XGBRegressor(**TREES), X, y, n_resamples=3, checkpoint=tmp_path).n_resamples == 3
