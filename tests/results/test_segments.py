import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from daskboot import InputError, bias_variance, compare
from daskboot.report.tables import segment_figures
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
        assert found["standard_error"].tolist() == pytest.approx(expected["error"].sem().tolist())


@pytest.mark.parametrize("grouped", [False, True])
def test_a_small_segments_interval_is_students_over_its_rows_or_groups(grouped):
    units = np.arange(100) // (5 if grouped else 1)
    result = bias_variance(Ridge(), X, y, groups=units if grouped else None, n_resamples=30)
    errors = (result.per_row["bias_squared"] + result.per_row["variance"]).groupby(units).mean()[:3]
    table = result.by(units < 3)
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    assert table.loc[True, ["low", "high"]].tolist() == pytest.approx(list(expected))
    assert segment_figures(table)[1]["margin"] == pytest.approx(expected.high - errors.mean())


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


def test_with_groups_a_segments_error_varies_by_group():
    groups = np.arange(100) // 5
    result = bias_variance(Ridge(), X, y, groups=groups, n_resamples=30)
    errors = result.per_row["bias_squared"] + result.per_row["variance"]
    of_groups = errors.groupby(groups).mean()
    assert result.by(groups < 10)["standard_error"].tolist() == pytest.approx(
        [of_groups[10:].sem(), of_groups[:10].sem()]
    )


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
