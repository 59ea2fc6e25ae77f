import numpy as np
import pytest
from numba import njit

from daskboot.engines.numerics import elementary, simd
from daskboot.engines.numerics.products import GATED, PLAIN, RECTIFIED, correlate, multiply


@njit
def exp_and_log(x):
    return elementary.exp(x), elementary.log(1 + abs(x))


def test_exp_and_log_are_those_of_the_c_library():
    x = np.r_[np.linspace(-600, 600, 1001), np.linspace(-1, 1, 1001)]
    exps, logs = np.transpose([exp_and_log(each) for each in x])
    np.testing.assert_allclose(exps, np.exp(x), rtol=1e-13)
    np.testing.assert_allclose(logs, np.log1p(abs(x)), atol=1e-12)
    assert exp_and_log(-1e200)[0] == 0


@njit
def products(a, b, out, finish, gate, crossed):
    multiply(a, b, out, b.shape[1], finish, gate)
    correlate(out, b, crossed, 11)


@pytest.mark.parametrize("finish", [PLAIN, RECTIFIED, GATED])
def test_products_in_registers_are_those_of_numpy(finish):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(7, 5))
    b, gate, out = (rng.normal(size=(n_rows, 2 * simd.STRIP)) for n_rows in (5, 7, 7))
    crossed = np.empty((7, 5))
    products(a, b, out, finish, gate, crossed)
    passes = {PLAIN: True, RECTIFIED: a @ b > 0, GATED: gate > 0}[finish]
    np.testing.assert_allclose(out, a @ b * passes)
    np.testing.assert_allclose(crossed, out[:, :11] @ b[:, :11].T)


def test_an_intrinsic_reads_an_array_and_returns_a_tuple():
    found = njit(lambda array: simd.bits(simd.matches(array, 3, 7)))
    assert found(np.arange(70, dtype=np.uint8) % 10) == (6, 4)
