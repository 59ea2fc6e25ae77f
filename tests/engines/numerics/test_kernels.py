import numpy as np
import pytest
from numba import njit

from daskboot.engines.numerics import elementary, quantiles, simd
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


def test_the_exponential_in_float32_is_within_its_last_digit():
    x, out = np.linspace(-80, 88, 100_001, dtype=np.float32).astype(float), np.empty(100_001)
    njit(lambda x, out: elementary.exp_in_float32(x, np.float32(1), np.float32(0), out))(x, out)
    np.testing.assert_array_max_ulp(out.astype(np.float32), np.exp(x).astype(np.float32), 1)


def test_selection_finds_each_rank_of_the_repeated_values():
    select = njit(lambda position, values, masses: quantiles.select(position, values, masses))
    rng = np.random.default_rng(0)
    for size in (1, 2, 7, 40):
        values, copies = rng.integers(9, size=size).astype(float), rng.integers(1, 4, size)
        ranked = np.sort(values.repeat(copies))
        found = [select(rank + 1.0, values.copy(), copies.astype(float)) for rank in range(len(ranked))]
        assert found == list(zip(ranked, [*ranked[1:], ranked[-1]], strict=True))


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
