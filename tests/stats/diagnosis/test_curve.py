import numpy as np
import pytest

from daskboot.stats.diagnosis.curve import Curve

SIZES = np.array([125, 250, 500, 950.0])


def curve_through(errors):
    return Curve(SIZES, np.outer(errors, np.ones(10)), np.ones(10))


@pytest.mark.parametrize(("floor", "slope", "exponent"), [(2, 300, 1), (0, 40, 0.5), (1, 9, 0.3)])
def test_a_power_law_is_followed_beyond_the_sizes_measured(floor, slope, exponent):
    def error(size):
        return floor + slope * size**-exponent

    found = curve_through(error(SIZES)).factors(np.array([4_000]))
    assert found == pytest.approx(error(4_000) / error(950))


def test_a_rising_curve_promises_nothing():
    assert curve_through([1, 1.1, 1.2, 1.3]).factors(np.array([4_000])) == pytest.approx(1)
