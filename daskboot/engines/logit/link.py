"""From the scores of a tile of rows to their loss and its derivatives, in loops that vectorise.

Scores have a row for each class, or a single one for the second of two classes.
"""

import math

import numpy as np

from daskboot.jit import kernel

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))  # 2 artanh
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the lowest bits.
_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))


@kernel(fastmath={"contract"})
def binomial(scores: np.ndarray, labels: np.ndarray, mass: np.ndarray, losses: np.ndarray) -> None:
    """Write each row's log loss, and replace its score by the derivative of that loss."""
    for i in range(len(labels)):
        against = -scores[i] if labels[i] else scores[i]
        odds = _exp(-abs(against))
        losses[i] = max(against, 0.0) + _log(1 + odds)
        missed = mass[i] * (1.0 if against > 0 else odds) / (1 + odds)
        scores[i] = -missed if labels[i] else missed


@kernel(fastmath={"contract"})
def multinomial(
    scores: np.ndarray, labels: np.ndarray, mass: np.ndarray, losses: np.ndarray, totals: np.ndarray
) -> None:
    """The same for three or more classes."""
    for i in range(len(labels)):
        losses[i], totals[i] = -np.inf, 0.0
    for k in range(len(scores)):
        for i in range(len(labels)):
            losses[i] = scores[k, i] if scores[k, i] > losses[i] else losses[i]
    for k in range(len(scores)):
        for i in range(len(labels)):
            scores[k, i] -= losses[i]
    for i in range(len(labels)):
        losses[i] = -scores[np.uintp(labels[i]), i]
    for k in range(len(scores)):
        for i in range(len(labels)):
            scores[k, i] = _exp(scores[k, i])
            totals[i] += scores[k, i]
    for i in range(len(labels)):
        losses[i] += _log(totals[i])
        totals[i] = mass[i] / totals[i]
    for k in range(len(scores)):
        for i in range(len(labels)):
            scores[k, i] = scores[k, i] * totals[i] - (mass[i] if labels[i] == k else 0.0)


@kernel(fastmath={"contract"})
def _exp(x: float) -> float:
    """For x ≤ 0: a power of two times a short series. Zero where it would slow later sums by underflowing."""
    shifted = x * (1 / _LOG_2) + _ROUNDER
    rest, series = x - (shifted - _ROUNDER) * _LOG_2, 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -600 else series * power


@kernel(fastmath={"contract"})
def _log(x: float) -> float:
    """For x ≥ 1: the binary exponent, and a short series for what is left."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF) >> 52
    rest = np.int64(bits - (twos << 52)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(twos) * _LOG_2 + ratio * series
