import numpy as np
import pandas as pd
import pytest
from scipy import stats

from daskboot.stats.means import Mean, RunningMean, weighted_mean

rng = np.random.default_rng(0)
values, weights, groups = rng.normal(size=60), rng.random(60), rng.permutation(60) % 12


def test_plain_rows_give_students_interval():
    mean = weighted_mean(values)
    assert (mean.value - mean.margin, mean.value + mean.margin) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_equal_groups_give_the_standard_error_of_their_means():
    expected = pd.Series(values).groupby(groups).mean().sem()
    assert weighted_mean(values, units=groups).standard_error == pytest.approx(expected)


def test_with_weights_it_is_the_spread_of_the_weighted_mean_over_fresh_rows():
    means = [weighted_mean(each, weights) for each in rng.normal(size=(2000, 60))]
    assert np.mean([each.standard_error for each in means]) == pytest.approx(
        np.std([each.value for each in means]), rel=0.05
    )


def test_uneven_groups_count_for_fewer():
    assert weighted_mean(np.ones(12), units=np.repeat([0, 1, 2], [10, 1, 1])).n_units == pytest.approx(144 / 102)


def test_the_tail_is_the_third_moment_over_the_second():
    skewed = np.exp(values)
    assert weighted_mean(skewed).tail == pytest.approx(stats.moment(skewed, 3) / skewed.var() / 60)
    assert weighted_mean(-skewed).tail == 0


def test_groups_may_span_blocks():
    running = RunningMean()
    for rows in np.split(np.arange(60), [3, 40]):
        running.add(values[rows], weights[rows], groups[rows])
    assert Mean.of(running.sums).margin == pytest.approx(weighted_mean(values, weights, groups).margin)
