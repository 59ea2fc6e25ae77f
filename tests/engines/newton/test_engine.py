"""Newton's method over blocks ends where scikit-learn's solvers end when they are run to the optimum."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from daskboot import Bootstrap, FitError, bias_variance, prepare, sweep
from daskboot.execution import memory
from daskboot.rows import Rows
from tests.execution.helpers import per_row, rereading
from tests.helpers import terms

N = 3_000
NUMBERS = list("abc")
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3))
    codes = rng.integers(5, size=N)
    score = X @ [0.5, -0.4, 0.2] + codes % 2
    four = np.digitize(score + rng.logistic(size=N), [0, 1])
    four[5] = 3  # Many resamples lack this class.
    return pd.DataFrame(X, columns=NUMBERS).assign(
        gaps=np.where(rng.random(N) < 0.2, np.nan, 1e3 + X[:, 0] * X[:, 1]),
        late=np.where(np.arange(N) // 100 == 5, 1e9 + X[:, 2], np.nan),  # The sample has none of its values.
        text=np.array(list("vwxyz"))[codes],
        two=score + rng.logistic(size=N) > 2,
        four=four,
        count=rng.poisson(np.exp(score)),
        size=rng.gamma(2, np.exp(score) * 1e4),
        w=rng.random(N),
    )


RAW = ["gaps", "text"]
CASES = {
    "two classes": (LogisticRegression(**TIGHT), "two", RAW, {"scoring": "roc_auc"}),
    "balanced": (LogisticRegression(C=0.01, class_weight="balanced", **TIGHT), "two", [], {"sample_weight": "w"}),
    "no intercept": (LogisticRegression(fit_intercept=False, **TIGHT), "two", RAW, {"test": 0.3}),
    "a class that comes and goes": (LogisticRegression(**TIGHT), "four", [], {"loss": "brier"}),
    "Poisson": (PoissonRegressor(alpha=0.1, **TIGHT), "count", RAW, {"sample_weight": "w"}),
    "gamma": (GammaRegressor(alpha=0.001, **TIGHT), "size", RAW, {"resampling": Bootstrap(0.5)}),
    "Tweedie": (TweedieRegressor(power=1.5, alpha=0, **TIGHT), "count", [], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_sums_over_blocks_reach_the_optimum(name):
    final, target, more, options = CASES[name]
    rows = table()
    model = final
    if more:
        steps = prepare("linear", rows[NUMBERS + more], rows["size"])[:-1]
        model = make_pipeline(*steps, final)
    options = {
        "features": NUMBERS + more,
        "n_resamples": 5,
        "loss": "log_loss" if target == "two" else "auto",
    } | options
    with rereading(700):
        found = bias_variance(model, rows, target, **options)
    assert "Newton" in found.engine_reason
    expected = bias_variance(model, rows, target, engine="refit", **options)
    pd.testing.assert_frame_equal(per_row(found), expected.per_row, rtol=1e-3, atol=1e-4, check_index_type=False)
    assert terms(found) == pytest.approx(terms(expected), rel=1e-4)
    if "scoring" in options:
        pd.testing.assert_frame_equal(found.scores, expected.scores, rtol=1e-4)


@pytest.mark.parametrize(("target", "loss"), [("two", "log_loss"), ("count", "poisson")])
def test_a_short_name_with_its_default_solver_gets_the_answer_that_it_gets_in_memory(target, loss):
    options = {"features": [*NUMBERS, *RAW, "late"], "loss": loss, "n_resamples": 5}
    with rereading(700):
        found = bias_variance("linear", table(), target, **options)
    assert "Newton" in found.engine_reason
    expected = bias_variance("linear", table(), target, engine="refit", **options)
    assert terms(found) == pytest.approx(terms(expected), abs=1e-4 * expected.error)


def test_a_solver_that_stops_far_from_the_optimum_is_not_replaced():
    with rereading(700), pytest.warns(UserWarning, match="converge"):
        found = bias_variance(LogisticRegression(max_iter=1), table(), "two", features=NUMBERS, n_resamples=2)
    assert found.engine == "refit"


def test_a_sweep_shares_the_passes():
    model = make_pipeline(StandardScaler(), LogisticRegression(**TIGHT))
    options = {"param_name": "C", "param_range": [1e-3, 1], "features": NUMBERS, "loss": "brier", "n_resamples": 3}
    with rereading(700):
        found = sweep(model, table(), "two", **options)
    expected = sweep(model, table(), "two", engine="refit", **options)
    for value in options["param_range"]:
        assert "Newton" in found[value].engine_reason
        assert terms(found[value]) == pytest.approx(terms(expected[value]), rel=1e-4)


def test_a_target_out_of_range_beyond_the_sample_is_refused_as_the_model_would():
    rows = table()
    rows.loc[500, "count"] = -1
    with rereading(700), pytest.raises(FitError, match="valid range"):
        bias_variance(PoissonRegressor(), rows, "count", features=NUMBERS, loss="squared_error", n_resamples=20)


@pytest.mark.parametrize(("has_room", "most"), [(True, 2), (False, 11)])
def test_twenty_resamples_share_a_few_passes_and_blocks_are_kept_where_there_is_room(monkeypatch, has_room, most):
    def counting(source, layout, block, read=Rows.read):
        windows.append(block.window)
        return read(source, layout, block)

    windows = []
    monkeypatch.setattr(Rows, "read", counting)
    if not has_room:
        monkeypatch.setattr(memory, "KEPT_COPIES", 1e18)
    with rereading(1_000):
        bias_variance(LogisticRegression(), table(), "two", features=NUMBERS, n_resamples=20)
    assert most / 2 < windows.count(range(1_000, 2_000)) <= most
