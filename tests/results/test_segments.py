import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from daskboot import BlockBootstrap, InputError, bias_variance, compare
from daskboot.report import tables
from tests.execution.helpers import in_blocks_of
from tests.helpers import Mean, friedman

X, y = friedman(100)
TABLE = pd.DataFrame(
    {"x": X[:, 0], "shop": ["a", "b", None, "c"] * 25, "w": 1 + X[:, 1], "y": y}, index=range(500, 400, -1)
)


@pytest.fixture(scope="module")
def result():
    return bias_variance(Ridge(), TABLE, "y", features=["x"], n_resamples=30)


def test_segments_are_the_means_of_their_rows_and_missing_is_a_segment(result):
    rows = result.per_row.assign(error=lambda rows: rows["bias_squared"] + rows["variance"])
    expected = rows.groupby(TABLE["shop"], dropna=False)
    for segments in ("shop", TABLE["shop"].to_numpy(), TABLE["shop"].sort_index()):
        found = result.by(segments)
        assert found["n_rows"].tolist() == [25] * 4
        assert found["variance"].tolist() == pytest.approx(expected["variance"].mean().tolist())
        assert (found["standard_error"] / expected["error"].sem()).between(1, 1.6).all()


def missed(datasets, model, **options):
    """The share of intervals that miss their segment's mean error over all the (X, y, segments) datasets."""
    options |= {"n_resamples": 30, "engine": "linear" if isinstance(model, Ridge) else "tree"}
    found = pd.concat(bias_variance(model, X, y, **options).by(cut) for X, y, cut in datasets)
    assert (found["low"] >= 0).all()
    truth = found.groupby(level=0)["error"].transform("mean")
    return 1 - truth.between(found["low"], found["high"]).mean()


def test_small_segments_are_covered_under_skewed_noise():
    draws = np.random.default_rng(0).normal(size=(30, 240, 2))
    assert missed([(each[:, :1], np.exp(each[:, 1]), np.arange(240) % 8) for each in draws], Ridge()) < 0.1


def test_segments_of_a_series_are_covered_under_blocks():
    draws = np.random.default_rng(1).normal(size=(30, 20, 2)).repeat(15, axis=1)
    datasets = [(each[:, :1], each.sum(axis=1), np.arange(300) % 2) for each in draws]
    assert missed(datasets, DecisionTreeRegressor(), resampling=BlockBootstrap(30)) < 0.15


def test_a_segment_that_every_fit_misses_alike_allows_for_the_luck_of_the_fit():
    """The mean misses both levels by 1. Its own luck moves each level's error far more than the noise does."""
    rng = np.random.default_rng(2)
    levels = rng.choice([-1, 1], size=(20, 200))
    datasets = [(np.zeros((200, 1)), each + rng.normal(0, 0.01, 200), each) for each in levels]
    assert missed(datasets, Ridge()) < 0.15


def test_a_segment_without_a_wrong_label_gets_the_exact_bound_for_no_events():
    x = np.linspace(-1, 1, 120)
    found = bias_variance(LogisticRegression(), x[:, None], x > 0, n_resamples=30).by(x > 0.8).loc[True]
    assert (found["n_rows"], found["error"], found["low"]) == (12, 0, 0)
    assert (1 - found["high"]) ** 12 == pytest.approx(0.025)


def test_a_segment_of_numbers_without_a_miss_is_not_certain():
    x = np.arange(100.0)
    found = bias_variance(DecisionTreeRegressor(), x[:, None], x // 50, n_resamples=30).by(x < 10).loc[True]
    assert found["error"] == found["low"] == 0 < found["high"] < 0.25


def test_one_group_bounds_nothing_and_is_still_shown():
    groups = np.arange(100) // 10
    result = bias_variance(Ridge(), X, y, groups=groups, n_resamples=30)
    found = result.by(groups == 0)
    assert found.loc[True, ["low", "high"]].tolist() == [0, np.inf]
    low, high = found.loc[False, ["low", "high"]]
    assert [line.cells[-1] for line in tables.segments(found.sort_index().set_axis([0, 1])).lines][1] == "–"
    assert 0 < low < high < np.inf
    assert np.isfinite(result.plot(by=groups == 0).axes[0].get_xlim()).all()


@pytest.mark.parametrize("options", [{}, {"resampling": BlockBootstrap(7)}, {"test": 0.5}])
def test_intervals_do_not_depend_on_how_the_rows_are_stored(options):
    def run():
        both = compare({"weak": Ridge(30), "ridge": Ridge()}, X, y, n_resamples=20, **options)
        return both.differences, both.by(np.arange(both["ridge"].n_rows) % 3)

    with in_blocks_of(30):
        in_blocks = run()
    for found, expected in zip(in_blocks, run(), strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_a_continuous_column_is_cut_into_ranges_that_keep_every_row(result):
    assert result.by("x")["n_rows"].tolist() == [10] * 10
    assert result.by("y", bins=4)["n_rows"].tolist() == [25] * 4


def test_one_weighted_segment_is_the_whole_answer():
    weighted = bias_variance(Ridge(), TABLE, "y", features=["x"], sample_weight="w", n_resamples=30)
    assert weighted.by(np.zeros(100))["error"].item() == pytest.approx(weighted.error)


def test_a_comparison_has_segments_for_each_model(result):
    both = compare({"mean": Mean(), "ridge": Ridge()}, TABLE, "y", features=["x"], n_resamples=30).by("shop")
    assert both.loc["ridge", "error"].tolist() == pytest.approx(result.by("shop")["error"].tolist())


def test_the_highest_rows_keep_their_names(result):
    pd.testing.assert_frame_equal(result.highest("variance", 3), result.per_row.nlargest(3, "variance"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shops"], "Did you mean 'shop'"),
        ([[1, 2]], "100 rows"),
        ([X], "one plain value for each row"),
        ([X.tolist()], "one plain value for each row"),
        ([TABLE], "one plain value for each row"),
        ([{"x"}], "one plain value for each row"),
        ([len], "column's name"),
        ([None], "column's name"),
        *((["x", bins], "whole number") for bins in (2.5, "3", 1, True, [0, 1], 10**9)),
    ],
)
def test_wrong_segments_are_refused(result, arguments, message):
    with pytest.raises(InputError, match=message):
        result.by(*arguments)
