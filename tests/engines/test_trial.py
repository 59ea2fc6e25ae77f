"""The trial must see what only a long fit, many rows or the whole table shows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from daskboot import FitError, bias_variance
from tests.engines.agreement import chosen, problem_of
from tests.helpers import friedman

PROBLEM = problem_of(*friedman(4_000))


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def fitting_with(monkeypatch, kind, change):
    """Make the library fit with other parameters than it was given. `change` gets the number of rows."""
    fit = kind.fit
    monkeypatch.setattr(kind, "fit", lambda self, X, y: fit(self.set_params(**change(len(y))), X, y))


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (LGBMRegressor(n_estimators=12, verbose=-1), {"n_estimators": 10}),
        (HistGradientBoostingRegressor(max_iter=12), {"max_iter": 10}),
        (GradientBoostingRegressor(n_estimators=12), {"n_estimators": 10}),
        (MLPRegressor(hidden_layer_sizes=[4], max_iter=12), {"max_iter": 8}),
        (LGBMRegressor(n_estimators=3, num_leaves=45, verbose=-1), {"num_leaves": 31}),
        (DecisionTreeRegressor(min_samples_leaf=400), {"max_depth": 1}),
        (RandomForestRegressor(max_depth=3, random_state=1), {"random_state": 2}),
    ],
    ids=str,
)
def test_a_library_that_differs_only_late_or_on_many_rows_is_refitted(monkeypatch, model, change):
    assert chosen([model], PROBLEM).name != "refit"
    fitting_with(monkeypatch, type(model), lambda n_rows: change)
    assert chosen([model], PROBLEM).name == "refit"


def test_of_a_sweep_over_rounds_only_the_longest_model_is_fitted(monkeypatch):
    lengths, fit = [], LGBMRegressor.fit
    monkeypatch.setattr(LGBMRegressor, "fit", lambda self, X, y: lengths.append(self.n_estimators) or fit(self, X, y))
    assert chosen([LGBMRegressor(n_estimators=n, verbose=-1) for n in (2, 9, 5)], PROBLEM).name == "boosting"
    assert lengths == [9]


@pytest.mark.parametrize(
    ("library", "model", "change"),
    [
        ("sklearn", Ridge(), {"alpha": 100}),
        ("sklearn", RandomForestRegressor(4, random_state=0, max_depth=5), {"random_state": 1}),
        ("lightgbm", LGBMRegressor(n_estimators=3, verbose=-1), {"max_bin": 15}),
        ("xgboost", XGBRegressor(n_estimators=3), {"max_bin": 15}),
    ],
    ids=str,
)
def test_a_release_newer_than_those_tested_must_match_on_a_whole_replicate(monkeypatch, library, model, change):
    monkeypatch.setattr(f"{library}.__version__", "99.0.dev0")
    assert chosen([model], PROBLEM).name != "refit"
    fitting_with(monkeypatch, type(model), lambda n_rows: change if n_rows == len(PROBLEM.y) else {})
    assert chosen([model], PROBLEM).name == "refit"


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(max_samples=-3),
        RandomForestRegressor(max_samples=0.5, bootstrap=False),
        RandomForestRegressor(oob_score=True, bootstrap=False),
        RandomForestRegressor(random_state=-1),
        DecisionTreeRegressor(max_leaf_nodes=1),
        GradientBoostingRegressor(random_state=2**32),
        LGBMRegressor(num_leaves=1, verbose=-1),
    ],
    ids=repr,
)
def test_a_parameter_that_the_library_rejects_is_an_error(model):
    with pytest.raises(FitError, match="failed on replicate"):
        bias_variance(model, *friedman(400), n_resamples=2)


@pytest.mark.parametrize(("n_levels", "is_sparse"), [(4, False), (12, True)])
def test_xgboost_gets_a_sparse_matrix_just_where_the_steps_give_it_one(n_levels, is_sparse):
    """The gaps that an imputer fills in front of an encoder take one stored value each, as any level does."""
    rng = np.random.default_rng(0)
    shop = pd.Series(rng.integers(n_levels, size=800)).astype(str).astype(object).mask(rng.random(800) < 0.5)
    table = pd.DataFrame({"size": rng.normal(size=800), "shop": shop})
    encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    assert clone(steps).fit(table).sparse_output_ == is_sparse
    engine = chosen([make_pipeline(steps, XGBRegressor(n_estimators=2))], problem_of(table, table["size"]))
    assert (engine.name, engine.engine.inner.problem.is_sparse) == ("boosting", is_sparse)
