import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression, r_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import daskboot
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
        ("learning_curve", Ridge(), {"train_sizes": [20, 1.0]}),
    ],
)
def test_the_python_call_repeats_the_run(verb, model, keywords):
    result = getattr(daskboot, verb)(model, X, y, **{"n_resamples": 3, "engine": "refit"} | keywords)
    run = result.to_dict()
    call = python_call(result._outcome.plan, result.loss).removesuffix(")") + "engine='refit')"
    again = eval(call, globals() | GIVEN).to_dict()
    for first, second in zip(models_of(run), models_of(again), strict=True):
        assert (second.get("name"), second["model"]) == (first.get("name"), first["model"])
        assert second["plain"] == pytest.approx(first["plain"], rel=1e-12)
