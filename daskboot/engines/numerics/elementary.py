"""The exponential and the logarithm as short polynomials, which vectorise where the C library's do not."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from daskboot.jit import FUSED, inlined, inner

Coefficients = tuple[tuple[float, float], ...]  # a polynomial's (odd, even) coefficients, from the highest power down

EXP_LIMIT = 600.0  # `exp` holds up to this, and is zero below its negative, where underflow would slow later sums
_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the lowest bits.
_EXPONENT_BIAS = 1023  # of a float64
_FRACTION_BITS = 52
_LIMIT_IN_FLOAT32 = np.float32(88.7)  # just below where the exponential overflows
_CUBIC = tuple(map(float.fromhex, ("0x1.c6af84b912394p-5", "0x1.ebfce50fac4f3p-3", "0x1.62e42ff0c52d6p-1")))  # glibc's


def _terms(function: Callable[[np.ndarray], np.ndarray], degree: int, reach: float) -> Coefficients:
    """A polynomial of odd degree that is close to a function from -reach to reach."""
    terms = Chebyshev.interpolate(function, degree, [-reach, reach]).convert(kind=Polynomial).coef[::-1].tolist()
    return tuple(zip(terms[::2], terms[1::2], strict=True))


_EXP = _terms(lambda x: np.expm1(x) / x, 9, _LOG_2 / 2)
_LOG = _terms(lambda x: -np.log(0.75 - x) / (0.25 + x), 15, 0.25)


@inlined(fastmath=FUSED)
def exp(x: float) -> float:
    """For x up to `EXP_LIMIT`: a power of two times a polynomial."""
    shifted = x * (1 / _LOG_2) + _ROUNDER
    rest = x - (shifted - _ROUNDER) * _LOG_2
    power = np.int64((np.float64(shifted).view(np.int64) + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float64)
    return 0.0 if x < -EXP_LIMIT else power + power * rest * _polynomial(_EXP, rest)


@inner(fastmath=FUSED)
def exp_in_float32(values: np.ndarray, factor: np.float32, offset: np.float32, out: np.ndarray) -> None:
    """`expf(factor × value + offset)`, to the last digit of the GNU C library's, and never infinite.

    That takes whole thirty-seconds of a doubling exactly, and the rest by a cubic.
    """
    for at in range(len(out)):
        x = np.float32(np.float64(factor * np.float32(values[at])) + offset)
        doublings = np.float64(x if x < _LIMIT_IN_FLOAT32 else _LIMIT_IN_FLOAT32) * (1 / _LOG_2)
        whole = (32 * doublings + _ROUNDER - _ROUNDER) / 32
        rest = doublings - whole
        cubic = (_CUBIC[0] * rest + _CUBIC[1]) * (rest * rest) + (_CUBIC[2] * rest + 1)
        out[at] = np.float32(cubic * exp(whole * _LOG_2))


@inlined(fastmath=FUSED)
def neg_log1m(chance: float) -> float:
    """-log(1 - chance), for a chance of up to a half."""
    return chance * _polynomial(_LOG, chance - 0.25)


@inlined(fastmath=FUSED)
def log(x: float) -> float:
    """For x ≥ 1: the binary exponent, and the logarithm of what is left between 1 and 2."""
    bits = np.float64(x).view(np.int64)
    twos = (bits >> _FRACTION_BITS) - _EXPONENT_BIAS
    rest = np.int64(bits - (twos << _FRACTION_BITS)).view(np.float64)
    return np.int32(twos) * _LOG_2 + neg_log1m(1 - 1 / rest)


@inlined(fastmath=FUSED)
def _polynomial(terms: Coefficients, x: float) -> float:
    """Horner's rule on the odd and the even terms apart, so that the two chains overlap."""
    odd, even = terms[0]
    for next_odd, next_even in terms[1:]:
        odd = odd * (x * x) + next_odd
        even = even * (x * x) + next_even
    return odd * x + even
