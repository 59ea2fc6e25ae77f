"""From the scores of a tile of rows to their loss and its derivatives, in loops that vectorise.

Scores have a row for each class but the first, whose score is one number, `base`. A row's mass is its count
times its weight. The loops are kept short and apart, so that the processor overlaps many turns of each.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from daskboot.jit import inner

_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the lowest bits.
_SUMS = {"reassoc", "contract"}


def _terms(function: Callable[..., Any], degree: int, reach: float) -> tuple[tuple[float, float], ...]:
    """A polynomial of odd degree that is close to a function from -reach to reach: (odd, even) terms, falling."""
    terms = Chebyshev.interpolate(function, degree, [-reach, reach]).convert(kind=Polynomial).coef[::-1].tolist()
    return tuple(zip(terms[::2], terms[1::2], strict=True))


_EXP = _terms(lambda x: np.expm1(x) / x, 9, _LOG_2 / 2)
_LOG = _terms(lambda x: -np.log(0.75 - x) / (0.25 + x), 15, 0.25)


@inner(fastmath=_SUMS)
def binomial(
    scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, weights: np.ndarray, room: np.ndarray
) -> float:
    """`multinomial` for two classes and a base of zero, with one exponential for each row."""
    lesser, loss = room[0], 0.0  # the probability of the less likely class
    for i in range(len(labels)):
        lesser[i] = _exp(-abs(scores[i]))
    for i in range(len(labels)):
        lesser[i] /= 1 + lesser[i]
    for i in range(len(labels)):
        against, mass = -scores[i] if labels[i] else scores[i], counts[i] * weights[i]
        loss += mass * ((against if against > 0 else 0.0) + _surprise(lesser[i]))
        missed = mass * (1 - lesser[i] if against > 0 else lesser[i])
        scores[i] = -missed if labels[i] else missed
    return loss


@inner(fastmath=_SUMS)
def multinomial(
    base: float, scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, weights: np.ndarray, room: np.ndarray
) -> float:
    """Give the summed log loss, and replace each score by the derivative of that sum."""
    peaks, totals, masses, truths, loss = room[0], room[1], room[2], room[3], 0.0
    for i in range(len(labels)):
        masses[i], truths[i] = counts[i] * weights[i], base
    for k in range(len(scores)):
        for i in range(len(labels)):
            truths[i] = scores[k, i] if labels[i] == k + 1 else truths[i]
    _exponentiate(base, scores, peaks[: len(labels)], totals)
    for i in range(len(labels)):
        loss += masses[i] * (peaks[i] - truths[i] + _log(totals[i]))
        totals[i] = masses[i] / totals[i]
    for k in range(len(scores)):
        for i in range(len(labels)):
            scores[k, i] = scores[k, i] * totals[i] - (masses[i] if labels[i] == k + 1 else 0.0)
    return loss


@inner
def probabilities(base: float, scores: np.ndarray, out: np.ndarray, room: np.ndarray) -> None:
    peaks, totals, firsts = room[0, : len(out)], room[1], room[2]
    _exponentiate(base, scores, peaks, totals)
    for i in range(len(out)):
        firsts[i] = _exp(base - peaks[i])
    for k in range(out.shape[1]):
        odds = scores[k - 1] if k else firsts
        for i in range(len(out)):
            out[i, k] = odds[i] / totals[i]


@inner
def likeliest(base: float, scores: np.ndarray, out: np.ndarray, room: np.ndarray) -> None:
    """Write the class with the highest score, the first of any that tie."""
    peaks = room[0, : len(out)]
    peaks[:], out[:] = base, 0
    for k in range(len(scores)):
        for i in range(len(out)):
            out[i, 0] = k + 1 if scores[k, i] > peaks[i] else out[i, 0]
            peaks[i] = max(peaks[i], scores[k, i])


@inner(fastmath={"contract"})
def _exponentiate(base: float, scores: np.ndarray, peaks: np.ndarray, totals: np.ndarray) -> None:
    """Replace each score by its odds against the row's highest. Write those peaks, and the sums of the odds."""
    peaks[:] = base
    for k in range(len(scores)):
        for i in range(len(peaks)):
            peaks[i] = scores[k, i] if scores[k, i] > peaks[i] else peaks[i]
    for i in range(len(peaks)):
        totals[i] = _exp(base - peaks[i])
    for k in range(len(scores)):
        for i in range(len(peaks)):
            scores[k, i] = _exp(scores[k, i] - peaks[i])
            totals[i] += scores[k, i]


@inner(fastmath={"contract"})
def _exp(x: float) -> float:
    """For x ≤ 0: a power of two times a polynomial. Zero where it would slow later sums by underflowing."""
    shifted = x * (1 / _LOG_2) + _ROUNDER
    rest = x - (shifted - _ROUNDER) * _LOG_2
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -600 else power + power * rest * _polynomial(_EXP, rest)


@inner(fastmath={"contract"})
def _surprise(chance: float) -> float:
    """-log(1 - chance), for a chance of up to a half."""
    return chance * _polynomial(_LOG, chance - 0.25)


@inner(fastmath={"contract"})
def _log(x: float) -> float:
    """For x ≥ 1: the binary exponent, and the logarithm of what is left between 1 and 2."""
    bits = np.float64(x).view(np.int64)
    twos = (bits >> 52) - 1023
    return np.int32(twos) * _LOG_2 + _surprise(1 - 1 / np.int64(bits - (twos << 52)).view(np.float64))


@inner(fastmath={"contract"})
def _polynomial(terms: tuple[tuple[float, float], ...], x: float) -> float:
    odd, even = terms[0]
    for next_odd, next_even in terms[1:]:
        odd, even = odd * (x * x) + next_odd, even * (x * x) + next_even
    return odd * x + even
