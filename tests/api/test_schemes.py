"""Resampling as people hold it: splitters, pairs, strata, arguments for fit, and the last rows as a test set."""

from itertools import repeat

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedShuffleSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import daskboot
from daskboot import Bootstrap, CheckpointError, Column, InputError, bias_variance, compare
from daskboot.api import schemes
from tests.helpers import Mean, draws, friedman, oob_predictions, squared_terms, terms

N = 60
X, y = friedman(N)
SITES = np.random.default_rng(0).permutation(np.repeat(["north", "south", "west"], [40, 14, 6]))
TABLE = pd.DataFrame(X).add_prefix("x").assign(y=y, site=SITES)
GROUPS = np.arange(N) % 12


def loop(model, splits):
    found = [[] for _ in y]
    for train, test in splits:
        for row, prediction in zip(test, clone(model).fit(X[train], y[train]).predict(X[test]), strict=True):
            found[row].append(prediction)
    return pytest.approx(squared_terms([np.array(each) for each in found], y))


pytestmark = pytest.mark.usefixtures("one_core")  # A `Witness` watches the fits.


class Witness(Mean):
    def __init__(self, look=None):
        self.look = look

    def fit(self, X, y, **params):
        self.look(X, y, **params)
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("model", "engine"),
    [
        (Ridge(), "refit"),
        (Ridge(), "linear"),
        (KNeighborsRegressor(3), "neighbors"),
        (DecisionTreeRegressor(max_depth=1), "tree"),
    ],
)
def test_a_splitter_and_its_pairs_score_only_their_test_rows(model, engine):
    splitter = ShuffleSplit(8, train_size=0.5, test_size=0.3, random_state=1)
    for resampling in (splitter, splitter.split(X)):
        assert terms(bias_variance(model, X, y, resampling=resampling, engine=engine)) == loop(model, splitter.split(X))


def test_rows_may_be_given_as_masks_also_to_a_search():
    masks = [(TABLE.site != site, TABLE.site == site) for site in ("north", "south")]
    positions = [tuple(map(np.flatnonzero, pair)) for pair in masks]
    assert (
        bias_variance(Ridge(), X, y, resampling=masks).error == bias_variance(Ridge(), X, y, resampling=positions).error
    )
    searches = (GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 3]}, cv=cv) for cv in (masks, positions))
    by_masks, by_positions = (bias_variance(search, X, y, resampling=[y > 8, y < 20]) for search in searches)
    assert terms(by_masks) == terms(by_positions)


def test_a_splitter_gets_the_groups_and_the_labels():
    splitter = GroupShuffleSplit(6, test_size=0.5, random_state=0)
    result = bias_variance(Ridge(), X, y, groups=GROUPS, resampling=splitter)
    assert terms(result) == loop(Ridge(), splitter.split(X, y, GROUPS))
    result = bias_variance(LogisticRegression(), X, SITES, resampling=StratifiedShuffleSplit(3, test_size=0.5))
    assert result.per_row.n_oob[SITES == "west"].sum() == 9


def test_an_unseeded_splitter_follows_the_runs_seed():
    splitter = RepeatedKFold(n_splits=2, n_repeats=2)
    first, again, other = (bias_variance(Mean(), X, y, resampling=splitter, random_state=s).error for s in (1, 1, 2))
    assert first == again != other
    assert splitter.random_state is None


def test_a_splitter_that_predicts_each_row_once_has_no_variance_to_give(tmp_path):
    result = bias_variance(Ridge(), X, y, resampling=KFold(4))
    assert result.error == pytest.approx(np.mean((cross_val_predict(Ridge(), X, y, cv=4) - y) ** 2))
    assert np.isnan([result.variance, result.bias_squared]).all()
    assert "no Variance to give" in " ".join(str(result).split())
    both = compare({"ridge": Ridge(), "mean": Mean()}, X, y, resampling=KFold(4))
    assert both.table.variance.isna().all()
    assert both.best == "ridge"
    both.write_html(tmp_path / "page.html")
    assert "no Variance to give" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("stratify", ["site", SITES, list(SITES), TABLE.site.astype("category")])
def test_every_resample_keeps_the_sizes_of_the_strata(stratify):
    sizes = []
    model = Witness(lambda X, y: sizes.append(X.site.value_counts().tolist()))
    bias_variance(model, TABLE, "y", resampling=Bootstrap(0.5, stratify=stratify), n_resamples=4)
    assert sizes == [[20, 7, 3]] * 4


def test_strata_that_are_the_classes_give_the_draws_of_true():
    given, plain = (
        terms(bias_variance(LogisticRegression(), X, SITES, resampling=Bootstrap(stratify=each), n_resamples=3))
        for each in (SITES, True)
    )
    assert given == plain


def test_params_with_a_value_for_each_row_are_drawn_with_the_rows():
    seen = []

    def look(X, y, copy, column, constant):
        seen.append((list(copy) == list(column) == list(y), constant, list(X)))

    params = {"copy": list(y), "column": Column("z"), "constant": [1, 2]}
    bias_variance(Witness(look), TABLE[["x0", "y"]].assign(z=y), "y", params=params, n_resamples=2, test=0.2)
    assert seen == [(True, [1, 2], ["x0"])] * 2


def test_a_model_with_params_is_refitted_and_equals_the_loop():
    features, target = friedman(400)
    weights, resamples = features[:, 0] ** 3, draws(400, 3)
    result = bias_variance(Ridge(), features, target, params={"sample_weight": weights}, resampling=resamples)
    expected = squared_terms(oob_predictions(Ridge(), features, target, resamples, weights=weights), target)
    assert (result.engine, terms(result)) == ("refit", pytest.approx(expected))


def test_a_bare_name_in_params_goes_to_a_pipelines_last_step():
    model = make_pipeline(StandardScaler(), Ridge())
    bare, full, none = (
        bias_variance(model, X, y, params=params, n_resamples=2).error
        for params in ({"sample_weight": y}, {"ridge__sample_weight": y}, None)
    )
    assert bare == full != none


def test_groups_in_params_reach_an_inner_splitter():
    seen = []
    search = GridSearchCV(Witness(lambda X, y: seen.append(set(X[:, 0]))), {}, cv=GroupKFold(2))
    bias_variance(search, GROUPS[:, None], y, params={"groups": GROUPS}, n_resamples=1)
    assert not seen[0] & seen[1]


def test_a_users_own_class_gets_a_column_target_as_a_column():
    shapes = []
    bias_variance(Witness(lambda X, y: shapes.append(y.shape)), X, y[:, None], n_resamples=1)
    assert shapes == [(N, 1)]


@pytest.mark.parametrize("test", [0.2, 12])
def test_the_last_rows_equal_a_test_set_that_was_cut_off_by_hand(test):
    result = bias_variance(Ridge(), X, y, test=test, n_resamples=5)
    assert terms(result) == terms(bias_variance(Ridge(), X[:48], y[:48], test=(X[48:], y[48:]), n_resamples=5))
    assert list(result.per_row.index) == list(range(48, 60))


@pytest.mark.parametrize(
    ("keywords", "changed"),
    [
        ({"resampling": RepeatedKFold(n_splits=2)}, {"resampling": RepeatedKFold(n_splits=3)}),
        ({"resampling": Bootstrap(stratify=SITES)}, {"resampling": Bootstrap(stratify=SITES[::-1])}),
        ({"params": {"sample_weight": y}}, {"params": {"sample_weight": y[::-1]}}),
        ({"test": 0.2}, {"test": 0.3}),
    ],
)
def test_a_checkpoint_resumes_only_the_same_resampling(tmp_path, keywords, changed):
    for n in (3, 6):
        bias_variance(Ridge(), X, y, n_resamples=n, checkpoint=tmp_path, **keywords)
    assert terms(daskboot.load(tmp_path)) == pytest.approx(
        terms(bias_variance(Ridge(), X, y, n_resamples=6, **keywords))
    )
    with pytest.raises(CheckpointError):
        bias_variance(Ridge(), X, y, n_resamples=9, checkpoint=tmp_path, **changed)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"resampling": [([0, 1], [1, 2])]}, "both trains and tests on row 1"),
        ({"resampling": [(y[1:] > 9, y[1:] <= 9)]}, "has 59 values, and there are 60 rows"),
        ({"resampling": [([0, 1], [2, 2])]}, "twice"),
        ({"resampling": [([0, 1], [N])]}, "out of range"),
        ({"resampling": [([0, 1], [2]), [0, 1, 2]]}, "mixes"),
        ({"resampling": KFold(), "test": 0.2}, "either `test` or"),
        ({"resampling": KFold(), "test": (TABLE, "y")}, "either `test` or"),
        ({"resampling": KFold(100)}, "KFold cannot split"),
        ({"resampling": KFold}, "must be a Bootstrap"),
        ({"resampling": GroupKFold()}, "groups"),
        ({"resampling": KFold(), "groups": GROUPS}, "one group on both sides"),
        ({"resampling": LeaveOneOut()}, "listed rows"),
        ({"resampling": repeat(np.arange(9))}, "listed rows"),
        ({"resampling": Bootstrap(stratify="sight")}, "Did you mean 'site'"),
        ({"resampling": Bootstrap(stratify="x0")}, "60 distinct values"),
        ({"resampling": Bootstrap(stratify=SITES[1:])}, "stratify has 59"),
        ({"resampling": Bootstrap(stratify=TABLE.site[::-1])}, "different indexes"),
        ({"resampling": Bootstrap(stratify=[None, *SITES[1:]])}, "1 missing"),
        ({"params": {"sample_weight": y}, "filters": "x0 > 0.5"}, "name a column"),
        ({"params": {"sample_weight": y}, "sample_weight": y}, "not both"),
        ({"params": [1]}, "must be a dict"),
        ({"test": 1.0}, "share"),
        ({"test": 0.99}, "Too few rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_bad_input_is_refused_by_name(keywords, message, monkeypatch):
    monkeypatch.setattr(schemes, "MAX_LISTED_ROWS", 1000 if "listed" in message else 10**6)
    with pytest.raises(InputError, match=message):
        bias_variance(Ridge(), TABLE, "y", drop="site", **keywords)
