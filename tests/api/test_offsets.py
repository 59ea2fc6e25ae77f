"""An offset reaches predictions and scores, in each library's own way."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier, XGBRegressor

from daskboot import Column, InputError, bias_variance, diagnose
from daskboot.api import diagnosing
from daskboot.models.offsets import with_arguments
from tests.execution.helpers import in_blocks_of
from tests.helpers import Mean

N = 160
rng = np.random.default_rng(4)
X = rng.normal(size=(N, 2))
OFFSET = rng.normal(size=N)
COUNTS = rng.poisson(np.exp(OFFSET + X[:, 0] / 2)).astype(float)
EVENTS = (COUNTS > 0).astype(int)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(visits=COUNTS, log_days=OFFSET)
TRAIN, TEST = np.arange(120), np.arange(120, N)

FEW = {"n_estimators": 4, "n_jobs": 1}
QUIET = {"iterations": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1, "random_seed": 0}
BOOSTER = XGBRegressor(objective="count:poisson", **FEW)


class Rate(Mean):
    def fit(self, X, y, offset):
        return super().fit(X, np.log(y.sum() / np.exp(offset).sum()))

    def predict(self, X, offset=0, raw=False):
        return super().predict(X) if raw else np.exp(super().predict(X) + offset)


def raw_scores(model, name, y, offset=OFFSET):
    """Those of the test rows, by way of the raw score without the offset."""
    fitted = clone(model).fit(X[TRAIN], y[TRAIN], **{name: offset[TRAIN]})
    asking = {
        "base_margin": {"output_margin": True, "base_margin": np.zeros_like(offset[TEST])},
        "init_score": {"raw_score": True},
        "baseline": {"prediction_type": "RawFormulaVal"},
        "offset": {"raw": True},
    }
    return fitted.predict(X[TEST], **asking[name]) + offset[TEST]


def predicted(model, params, y, **options):
    result = bias_variance(model, X, y, params=params, resampling=[TRAIN], return_predictions=True, **options)
    return result.predictions.iloc[:, 2:].to_numpy().squeeze()


@pytest.mark.parametrize(
    ("model", "name", "link"),
    [
        (BOOSTER, "base_margin", np.exp),
        (LGBMRegressor(objective="tweedie", verbose=-1, **FEW), "init_score", np.exp),
        (LGBMRegressor(verbose=-1, **FEW), "init_score", np.positive),
        (CatBoostRegressor(loss_function="Poisson", **QUIET), "baseline", np.exp),
        (Rate(), "offset", np.exp),
    ],
)
def test_a_regressor_predicts_with_its_offset(model, name, link):
    assert predicted(model, {name: OFFSET}, COUNTS) == pytest.approx(link(raw_scores(model, name, COUNTS)), rel=1e-5)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (XGBClassifier(**FEW), "base_margin"),
        (LGBMClassifier(verbose=-1, **FEW), "init_score"),
        (CatBoostClassifier(**QUIET), "baseline"),
    ],
)
def test_a_classifiers_labels_probabilities_and_scores_have_its_offset(model, name):
    raw = raw_scores(model, name, EVENTS)
    assert predicted(model, {name: OFFSET}, EVENTS).tolist() == (raw > 0).tolist()
    scoring = {"named": "roc_auc", "own": lambda fitted, X, y: roc_auc_score(y, fitted.predict_proba(X)[:, 1])}
    result = bias_variance(model, X, EVENTS, params={name: OFFSET}, resampling=[TRAIN], loss="brier", scoring=scoring)
    assert result.error == pytest.approx(np.mean((expit(raw) - EVENTS[TEST]) ** 2), rel=1e-5)
    assert result.scores["oob"].tolist() == pytest.approx([roc_auc_score(EVENTS[TEST], raw)] * 2)


def test_each_class_may_have_an_offset():
    model, y, offsets = LGBMClassifier(verbose=-1, **FEW), COUNTS.clip(max=2), np.outer(OFFSET, [-1, 0, 1])
    expected = softmax(raw_scores(model, "init_score", y, offsets), axis=1)
    assert predicted(model, {"init_score": offsets}, y, loss="brier") == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        *(LGBMRegressor(objective=name) for name in ("poisson", "xentropy", "xentlambda", "quantile")),
        LGBMRegressor(reg_sqrt=True),
        LGBMClassifier(sigmoid=2),
        LGBMClassifier(objective="ova", num_class=2, sigmoid=0.5),
    ],
)
def test_an_offset_of_zero_leaves_lightgbms_own_predictions(model):
    fitted = model.set_params(verbose=-1, **FEW).fit(X, EVENTS)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    offset = with_arguments(fitted, {"init_score": 0 * fitted.predict(X, raw_score=True)})
    assert getattr(offset, method)(X) == pytest.approx(getattr(fitted, method)(X))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (make_pipeline(FunctionTransformer(), BOOSTER), "base_margin"),
        (make_pipeline(FunctionTransformer(), BOOSTER), "xgbregressor__base_margin"),
        (GridSearchCV(make_pipeline(FunctionTransformer(), BOOSTER), {}, cv=2), "base_margin"),
        (TransformedTargetRegressor(BOOSTER), "base_margin"),
        (lambda: make_pipeline(FunctionTransformer(lambda X: X), clone(BOOSTER)), "base_margin"),
    ],
)
def test_an_offset_gets_through_wrappers(model, name):
    assert predicted(model, {name: OFFSET}, COUNTS) == pytest.approx(
        predicted(BOOSTER, {"base_margin": OFFSET}, COUNTS)
    )


@pytest.mark.parametrize(("table", "test"), [(TABLE, 40), (TABLE[:120], (TABLE[120:], "visits"))])
@pytest.mark.parametrize("block_rows", [None, 50])
def test_test_rows_have_their_own_offsets(table, test, block_rows):
    with in_blocks_of(block_rows) if block_rows else nullcontext():
        result = bias_variance(
            Rate(), table, "visits", params={"offset": Column("log_days")}, test=test, resampling=[TRAIN]
        )
    assert result.error == pytest.approx(np.mean((np.exp(raw_scores(Rate(), "offset", COUNTS)) - COUNTS[TEST]) ** 2))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (CalibratedClassifierCV(XGBClassifier()), {}, "CalibratedClassifierCV cannot hand the offset base_margin on"),
        (XGBClassifier(), {"test": (X, EVENTS)}, "The test rows need"),
        (XGBClassifier(), {"params": {"base_margin": np.tile(OFFSET, 2)}}, "has 320"),
    ],
)
def test_an_offset_that_cannot_reach_the_predictions_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        bias_variance(model, X, EVENTS, **{"params": {"base_margin": OFFSET}, **options})


def test_a_users_class_that_predicts_without_its_offset_is_pointed_out():
    class Bare(Mean):
        def fit(self, X, y, offset):
            return super().fit(X, y - offset)

    result = bias_variance(Bare(), X, COUNTS, params={"offset": OFFSET}, n_resamples=2)
    assert result.to_dict()["added"][0].startswith("offset reaches only the fit")


def test_a_diagnosis_says_that_only_the_model_has_the_offset(monkeypatch):
    monkeypatch.setattr(diagnosing, "_panel_texts", lambda loss, sizes: ["tree"])
    diagnosis = diagnose(Rate(), X, COUNTS, params={"offset": OFFSET}, n_resamples=20)
    assert "offset: the other models and the baseline must do without it" in diagnosis.summary()
