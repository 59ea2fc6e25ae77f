import numpy as np
import pytest
from scipy import stats

from daskboot.stats.margins import Spreads, Uncertainty, Usage, margins_among, uncertainty

ROWS = Usage(n_resamples=200, n_units=10_000, rows_per_unit=1, predicts_once=False, training_scale=None)


def among(gaps):
    return margins_among(np.array(gaps, float), Uncertainty(ROWS, np.ones(len(gaps)), np.zeros(len(gaps))))


def test_two_candidates_get_the_margin_of_their_one_gap():
    assert among([1]) == pytest.approx(stats.t(9_999).ppf(0.975))


def test_four_close_candidates_share_the_chance_among_their_six_pairs():
    assert among([1, 1, 2]) == pytest.approx([stats.t(9_999).ppf(1 - 0.025 / 6)] * 3)


def test_hopeless_candidates_do_not_blur_the_gap_between_the_others():
    assert among([2.1, 50, 60, 70])[0] == pytest.approx(among([2.1])[0])


def test_on_test_rows_the_variance_between_fits_counts_in_full():
    tested = Usage(n_resamples=100, n_units=500, rows_per_unit=1, predicts_once=False, training_scale=1)
    luck = uncertainty(tested, Spreads(*np.array([[3], [0.4], [4], [1], [0.5]])))
    assert (luck.of_units, luck.of_resamples) == pytest.approx((3, np.hypot(4, 0.4)))
