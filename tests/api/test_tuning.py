"""Sweeps over a grid, and models that search inside."""

import numpy as np
import pytest
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import daskboot
from daskboot import InputError, bias_variance, compare, sweep
from tests.helpers import friedman, terms

X, y = friedman(60)
HALVES = [np.random.default_rng(seed).permutation(60)[:35] for seed in range(5)]  # with no copies
GRID = {"max_depth": [1, None], "min_samples_leaf": [9, 2, 5]}


@pytest.fixture(scope="module")
def grid():
    return sweep(DecisionTreeRegressor(), X, y, param_grid=GRID, n_resamples=4)


def test_each_point_is_named_by_a_tuple_and_equals_a_run_of_its_own(grid, tmp_path):
    assert grid.names == [(1, 9), (1, 2), (1, 5), (None, 9), (None, 2), (None, 5)]
    alone = bias_variance(DecisionTreeRegressor(min_samples_leaf=5), X, y, n_resamples=4)
    grid.save(tmp_path / "saved")
    assert terms(grid[None, 5]) == terms(daskboot.load(tmp_path / "saved")[None, 5]) == pytest.approx(terms(alone))


def test_points_that_differ_in_what_an_engine_sweeps_share_a_pass():
    model = make_pipeline(StandardScaler(), Ridge())
    points = {"fit_intercept": [True, False], "alpha": [1, 9, 99]}
    result = sweep(model, X, y, param_grid=points, n_resamples=2, engine="linear")
    assert [each.models for each in result._outcome.plan.passes] == [(0, 1, 2), (3, 4, 5)]


def test_the_heat_map_holds_each_error_in_its_cell(grid):
    ax = grid.plot().axes[0]
    assert ax.collections[0].get_array()[1, 2] == grid[None, 5].error
    assert [label.get_text() for label in ax.get_xticklabels()] == ["9", "2", "5"]
    assert (ax.get_ylabel(), ax.get_xlabel()) == tuple(GRID)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either"),
        ({"param_grid": GRID, "param_name": "max_depth"}, "either"),
        ({"param_grid": [GRID]}, "one dict"),
        ({"param_grid": {"max_dept": [1]}}, "Did you mean 'max_depth'"),
        ({"param_grid": {"max_depth": 3}}, "list of values"),
        ({"param_grid": {"max_depth": []}}, "nothing to compare"),
        ({"param_grid": dict.fromkeys(("max_depth", "min_samples_leaf", "random_state"), range(100))}, "1,000,000"),
    ],
)
def test_a_bad_grid_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        sweep(DecisionTreeRegressor(), X, y, **keywords)


def test_each_resample_records_what_its_search_chose_also_in_a_checkpoint(tmp_path):
    search = GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_depth": [4, None]}, cv=2)
    models = {"plain": Ridge(), "search": make_pipeline(StandardScaler(), search), "lasso": LassoCV(alphas=3, cv=2)}
    for n in (2, 5):
        result = compare(models, X, y, resampling=HALVES, n_resamples=n, checkpoint=tmp_path, engine="refit")
    depths = [models["search"].fit(X[rows], y[rows])[-1].best_params_["max_depth"] for rows in HALVES]
    alphas = [models["lasso"].fit(X[rows], y[rows]).alpha_ for rows in HALVES]
    assert set(depths) == {4, None}
    for each in (result, daskboot.load(tmp_path)):
        assert list(each["search"].per_resample["chosen_max_depth"]) == depths
        assert list(each["lasso"].per_resample["chosen_alpha"]) == pytest.approx(alphas)
        assert list(each["plain"].per_resample) == ["n_drawn", "n_oob", "oob_loss"]


@pytest.mark.parametrize(
    ("model", "engine", "column"),
    [
        (make_pipeline(StandardScaler(), RidgeCV([0.3, 1, 3, 9])), "linear", "chosen_alpha"),
        (GridSearchCV(DecisionTreeRegressor(), {"max_depth": [1, 2, 3]}, cv=3), "tree", "chosen_max_depth"),
        (
            make_pipeline(RFECV(Ridge(), cv=2, step=2), DecisionTreeRegressor(max_depth=1)),
            "tree",
            "chosen_rfecv__n_features",
        ),
    ],
)
def test_a_fast_engine_records_the_same_choices(model, engine, column):
    fast, real = (bias_variance(model, X, y.round(), n_resamples=4, engine=name) for name in (engine, "refit"))
    assert fast.n_refitted == 0
    assert list(fast.per_resample[column]) == list(real.per_resample[column])


def test_values_that_would_be_written_alike_are_told_apart():
    for values in ([1, 1.0], [0.3000001, 0.3000002]):
        swept = sweep(DecisionTreeRegressor(), X, y, param_name="max_features", param_range=values, n_resamples=2)
        assert [line.split()[0] for line in str(swept).splitlines() if "█" in line][1:3] == list(map(repr, values))
