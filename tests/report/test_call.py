import html
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest, f_regression, r_regression
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import daskboot
from daskboot.api.options import Options
from daskboot.report.call import python_call
from daskboot.report.words import models_of
from tests.report.runs import table

X, y = table()[["a", "b"]], table()["y"]
GIVEN = {
    "groups": np.arange(100) // 4,
    "weights": np.linspace(1, 2, 100),
    "X_test": X[:9],
    "y_test": y[:9],
    "resamples": [np.arange(50), np.arange(30, 90), np.arange(60, 100)],
    "model": Pipeline([("pick", SelectKBest(k=1)), ("fit", Ridge())]),
    "values": [f_regression, r_regression],
}


@pytest.mark.parametrize(
    ("verb", "model", "keywords"),
    [
        ("bias_variance", make_pipeline(StandardScaler(), Ridge(30)), {"random_state": None}),
        ("bias_variance", Ridge(), {"resampling": daskboot.Bootstrap(0.5, replace=False)}),
        ("bias_variance", Ridge(), {"resampling": daskboot.BlockBootstrap(5), "test": (X[:9], y[:9])}),
        ("bias_variance", Ridge(), {"resampling": GIVEN["resamples"]}),
        ("bias_variance", Ridge(), {"groups": GIVEN["groups"], "sample_weight": GIVEN["weights"]}),
        ("bias_variance", Ridge(), {"tol": 0.5, "n_resamples": 50}),
        ("bias_variance", "tree", {}),
        ("compare", {"it's": Ridge(), (1, 2): Ridge(50)}, {}),
        ("sweep", Ridge(), {"param_name": "solver", "param_range": ["svd", "auto"]}),
        ("sweep", GIVEN["model"], {"param_name": "pick__score_func", "param_range": GIVEN["values"]}),
        ("sweep", "tree", {"param_grid": {"max_depth": [1, 2], "min_samples_leaf": [1, 9]}}),
        ("learning_curve", Ridge(), {"train_sizes": [20, 1.0]}),
    ],
)
def test_the_python_call_repeats_the_run(verb, model, keywords):
    result = getattr(daskboot, verb)(model, X, y, **{"n_resamples": 3, "engine": "refit"} | keywords)
    run = result.to_dict()
    again = eval(python_call(result._outcome.plan, result.loss), globals() | GIVEN).to_dict()
    for first, second in zip(models_of(run), models_of(again), strict=True):
        assert (second.get("name"), second["model"]) == (first.get("name"), first["model"])
        assert second["plain"] == pytest.approx(first["plain"], rel=1e-12)


TABLE = table().assign(y=lambda rows: np.exp(rows["y"]), team=np.arange(100) // 5, half=np.arange(100) % 2)
TABLE["day"] = pd.date_range("2020", periods=100)
NUMBERS = TABLE.drop(columns=["shop", "day"])
NAMED_STEPS = Pipeline([("scale", StandardScaler()), ("last", Ridge())])
WITHOUT_EFFECT = {"client", "resamples_per_task", "checkpoint", "progress"}
# The keywords of a call, and the variables that its page may use for them.
CASES = [
    ({"n_resamples": 7, "random_state": np.random.default_rng(1), "return_predictions": True}, {}),
    ({"tol": 0.9, "n_resamples": 40}, {}),
    ({"loss": "tweedie:1.3", "model": "tree"}, {}),
    ({"engine": "linear"}, {}),
    ({"scoring": {"r2": "neg_max_error"}}, {}),
    ({"scoring": {"r2": get_scorer("neg_max_error")}}, {"scoring": {"r2": get_scorer("neg_max_error")}}),
    ({"resampling": daskboot.Bootstrap(40, stratify="half")}, {}),
    ({"resampling": RepeatedKFold(n_splits=2, n_repeats=2)}, {"resamples": RepeatedKFold(n_splits=2, n_repeats=2)}),
    ({"features": ["a", "age"]}, {}),
    ({"features": NUMBERS.columns[:2]}, {"features": NUMBERS.columns[:2]}),
    ({"drop": "b", "test": 0.3}, {}),
    ({"filters": "a > -0.5 and shop != 'north'", "X": TABLE}, {}),
    ({"filters": [("age", ">", np.int64(40)), ("half", "in", [0])]}, {}),
    ({"filters": [("day", ">", TABLE["day"][30])], "X": TABLE}, {"filters": [("day", ">", TABLE["day"][30])]}),
    ({"csv": {"text": ["half"], "missing": ["north"]}, "X": "table.csv"}, {}),
    ({"groups": "team", "sample_weight": "age"}, {}),
    ({"groups": list(TABLE["team"])}, {"groups": TABLE["team"]}),
    (
        {"params": {"last__sample_weight": daskboot.Column("age")}, "model": NAMED_STEPS},
        {"params": {"last__sample_weight": daskboot.Column("age")}, "model": NAMED_STEPS},
    ),
    ({"X": pd.concat([NUMBERS] * 2, ignore_index=True)}, {}),  # Its copies are drawn as groups, which nobody gave.
]


def test_every_keyword_that_changes_the_answer_has_a_case():
    assert {each.name for each in fields(Options)} - WITHOUT_EFFECT <= {name for given, _ in CASES for name in given}


@pytest.mark.parametrize(("given", "variables"), CASES)
def test_the_call_of_a_stored_result_gives_the_same_answer(tmp_path, monkeypatch, given, variables):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    arguments = {"model": Ridge(), "X": NUMBERS, "y": "y", "n_resamples": 4} | given
    result = daskboot.bias_variance(**arguments)
    result.save("saved")
    call = python_call(daskboot.load("saved")._outcome.plan, result.loss)
    again = eval(call, {"daskboot": daskboot, "Ridge": Ridge, "X": arguments["X"], "y": "y"} | variables)
    assert (again.engine, again.n_resamples, again.to_dict()["data"]) == (
        result.engine,
        result.n_resamples,
        result.to_dict()["data"],
    )
    for name in ("per_row", "per_resample", "predictions"):
        if getattr(result, name) is not None:
            pd.testing.assert_frame_equal(getattr(again, name), getattr(result, name))


def test_the_page_holds_that_call(tmp_path):
    result = daskboot.bias_variance(Ridge(), TABLE[["a", "b", "y"]], "y", filters="a < 1 and b > -1", n_resamples=4)
    result.write_html(tmp_path / "page.html")
    (code,) = re.findall(r"<pre.*?><code>(.*?)</code>", (tmp_path / "page.html").read_text(), re.S)
    assert eval(html.unescape(code), globals() | {"X": TABLE[["a", "b", "y"]], "y": "y"}).error == pytest.approx(
        result.error
    )
