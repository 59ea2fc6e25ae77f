"""The labels of the rows reach steps, models and scorers, as they do from scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from daskboot import FitError, bias_variance
from tests.execution.helpers import in_blocks_of
from tests.helpers import Mean, draws, friedman, squared_terms, terms

N = 320
SHOPS = pd.Index([f"shop {number}" for number in np.random.default_rng(0).permutation(N)])
FEATURES, TARGET = friedman(N)
X = pd.DataFrame(FEATURES[:, :3], SHOPS).add_prefix("x")
y = pd.Series(TARGET, SHOPS, name="sales")
FLOOR = pd.Series(FEATURES[:, 3], SHOPS, name="floor").sort_index()
RESAMPLES = draws(N, 3)


def with_floor(rows):
    return rows.assign(floor=FLOOR.loc[rows.index].to_numpy())


def with_squares(rows):
    return rows.join(rows.pow(2).add_suffix("²"))


def loop(model, X=X):
    found = [[] for _ in y]
    for drawn in RESAMPLES:
        left = np.setdiff1d(np.arange(N), drawn)
        predictions = clone(model).fit(X.iloc[drawn], y.iloc[drawn]).predict(X.iloc[left])
        for row, prediction in zip(left, predictions, strict=True):
            found[row].append(prediction)
    return pytest.approx(squared_terms([np.array(each) for each in found], TARGET))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_step_finds_a_feature_under_each_rows_label(engine):
    model = make_pipeline(FunctionTransformer(with_floor), Ridge())
    assert terms(bias_variance(model, X, y, resampling=RESAMPLES, engine=engine)) == loop(model)


def test_an_engine_serves_a_model_behind_a_step_that_reads_labels():
    model = make_pipeline(FunctionTransformer(with_floor), DecisionTreeRegressor(max_depth=2, random_state=0))
    assert terms(bias_variance(model, X, y, resampling=RESAMPLES, engine="tree")) == loop(model)


def test_labels_reach_a_step_inside_a_search_on_data_larger_than_memory(tmp_path):
    model = make_pipeline(FunctionTransformer(with_floor), Ridge())
    X.assign(sales=y).to_parquet(tmp_path / "shops.parquet", row_group_size=100)
    with in_blocks_of(100):
        result = bias_variance(GridSearchCV(model, {}, cv=2), tmp_path / "shops.parquet", "sales", resampling=RESAMPLES)
    assert terms(result) == loop(model)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        ((X, y), pd.Series),
        ((FEATURES, y), pd.Series),
        ((X.assign(sales=y), "sales"), pd.Series),
        ((X, y.to_frame()), pd.DataFrame),
        ((X, TARGET), np.ndarray),
    ],
)
def test_a_users_class_gets_the_target_as_it_was_given(data, kind):
    class Checking(Mean):
        def fit(self, X, target):
            assert type(target) is kind
            if kind is not np.ndarray:
                pd.testing.assert_series_equal(target.squeeze(), y.iloc[RESAMPLES[0]])
            return super().fit(X, target)

    assert bias_variance(Checking(), *data, resampling=RESAMPLES[:1]).error > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_step_that_needs_distinct_labels_and_reads_no_meaning_into_them_gets_new_ones(engine):
    model = make_pipeline(FunctionTransformer(with_squares), Ridge())
    assert terms(bias_variance(model, X, y, resampling=RESAMPLES, engine=engine)) == loop(Ridge(), with_squares(X))


def test_a_step_that_reads_meaning_into_labels_never_gets_new_ones():
    def with_age(rows):
        return with_squares(rows).assign(age=lambda joined: joined.index)

    with pytest.raises(FitError, match="inconsistent numbers of samples"):
        bias_variance(make_pipeline(FunctionTransformer(with_age), Ridge()), X.reset_index(drop=True), TARGET)


def missed_floor(y, predicted):
    return FLOOR.loc[y.index].to_numpy() @ (np.abs(y - predicted) > 0.5)


def floor_by_both(model, X, y):
    return missed_floor(y, model.predict(X)) + FLOOR.loc[X.index].sum()


@pytest.mark.parametrize("scorer", [make_scorer(missed_floor), floor_by_both])
@pytest.mark.parametrize(("model", "target"), [(Ridge(), y), (LogisticRegression(), (y > 14).astype(int))])
def test_a_scorer_finds_amounts_under_the_labels(model, target, scorer):
    result = bias_variance(model, X[:60], target[:60], resampling=KFold(3), scoring=scorer)
    expected = cross_val_score(model, X[:60], target[:60], cv=KFold(3), scoring=scorer)
    assert result.per_resample["score_score"].tolist() == pytest.approx(expected)
