"""The losses' gradients and hessians, as each library rounds them.

A row has one score, or with more than two classes one for each. All three libraries keep a copy's gradient and
hessian as float32 and sum them as float64, so a multiple is exactly the copies' sum.
"""

import math

import numpy as np

from daskboot.engines.boosting.state import (
    BINARY,
    HUBER,
    MULTICLASS,
    PSEUDO_HUBER,
    QUANTILE,
    TWEEDIE,
    BoostingSample,
    Loss,
)
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.elementary import EXP_LIMIT, exp
from daskboot.jit import inlined, inner, spliced

_ONE, _TWO, _THREE = np.float32([1, 2, 3])
_SMALLEST_HESSIAN = np.float32(1e-16)  # in XGBoost
_LARGEST_EXPONENT = np.float32(88.7)  # likewise


@inner
def find_derivatives(
    traits: int, loss: Loss, sample: BoostingSample, scores: np.ndarray, derivatives: np.ndarray
) -> None:
    """Write the weighted gradient and hessian of one copy of each row. Each usual case has a loop that vectorises."""
    own = scores[0]
    targets = sample.targets
    if loss.kind == MULTICLASS:
        _softmax_derivatives(traits, sample, scores, derivatives)
    elif loss.kind in (BINARY, TWEEDIE, PSEUDO_HUBER) and traits & Trait.FLOAT32_DERIVATIVES:
        for row in range(len(targets)):
            _write(_in_float32(traits, loss, np.float32(own[row]), np.float32(targets[row])), row, sample, derivatives)
    elif loss.kind == BINARY:
        for row in range(len(targets)):
            _write(_logistic(own[row], targets[row]), row, sample, derivatives)
    elif loss.kind == TWEEDIE:
        damper = math.exp(loss.damping)
        for row in range(len(targets)):
            _write(_tweedie(loss.shape, damper, own[row], targets[row]), row, sample, derivatives)
    else:
        for row in range(len(targets)):
            _write((_slope(traits, loss, own[row] - targets[row]), 1.0), row, sample, derivatives)


@inlined
def _write(unweighted: tuple[float, float], row: int, sample: BoostingSample, derivatives: np.ndarray) -> None:
    derivatives[0, 0, row] = unweighted[0] * _weight(sample.weights, row)
    derivatives[0, 1, row] = unweighted[1] * _weight(sample.weights, row)


@inlined
def _weight(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else 1.0


@inlined
def _slope(traits: int, loss: Loss, miss: float) -> float:
    """The gradient of a loss whose hessian is taken to be 1."""
    if loss.kind == QUANTILE:
        below, at, above = loss.slopes
        return below if miss < 0 else above if miss > 0 else at
    if loss.kind == HUBER:
        return min(max(miss, -loss.shape), loss.shape)
    return np.float64(np.float32(miss)) if traits & Trait.FLOAT32_RESIDUALS else miss


@inlined
def _logistic(score: float, target: float) -> tuple[float, float]:
    sign = 2 * target - 1
    odds = exp(min(sign * score, EXP_LIMIT))  # of being right
    miss = 1 / (1 + odds)
    return -sign * miss, miss * odds * miss


@inlined
def _tweedie(power: float, damper: float, score: float, target: float) -> tuple[float, float]:
    falling = target * exp(min((1 - power) * score, EXP_LIMIT))
    rising = exp(min((2 - power) * score, EXP_LIMIT))
    return rising - falling, (power - 1) * falling + (2 - power) * rising * damper


@inlined
def _in_float32(traits: int, loss: Loss, score: np.float32, target: np.float32) -> tuple[float, float]:
    shape = np.float32(loss.shape)
    if loss.kind == BINARY:
        chance = _ONE / (np.exp(min(-score, _LARGEST_EXPONENT)) + _ONE)
        gradient = chance - target
        hessian = max(chance * (_ONE - chance), _SMALLEST_HESSIAN)
    elif loss.kind == PSEUDO_HUBER:
        miss = score - target
        root = np.sqrt(_ONE + miss * miss / (shape * shape))
        gradient = miss / root
        hessian = shape * shape / ((shape * shape + miss * miss) * root)
    else:
        if shape == _TWO:
            rising = _ONE
            hessian = falling = target / np.exp(score)
        elif loss.damping:
            falling = target
            rising = np.exp(score)
            hessian = np.exp(score + np.float32(loss.damping))
        else:
            decay = np.exp((_ONE - shape) * score)
            falling = target * decay
            rising = np.exp((_TWO - shape) * score)
            hessian = target * (shape - _ONE) * decay + (_TWO - shape) * rising
        gradient = rising - falling
        if traits & Trait.TEMPERS_HESSIAN:
            hessian = (shape * falling + (_THREE - shape) * rising) / _THREE
    return np.float64(gradient), np.float64(hessian)


@spliced
def _softmax_derivatives(traits: int, sample: BoostingSample, scores: np.ndarray, derivatives: np.ndarray) -> None:
    """The last column of `scores` is spare, and holds a row's exponentials."""
    n_classes = len(scores)
    factor = n_classes / (n_classes - 1) if traits & Trait.SCALES_SOFTMAX_HESSIAN else 1.0
    for row in range(len(sample.copies)):
        top = _top(scores, row)
        if traits & Trait.SOFTMAX_NEVER_SHIFTS_UP:
            top = max(top, 0.0)
        total = 0.0
        for k in range(n_classes):
            if traits & Trait.FLOAT32_DERIVATIVES:
                scores[k, -1] = np.exp(np.float32(scores[k, row] - top))
            else:
                scores[k, -1] = math.exp(scores[k, row] - top)
            total += scores[k, -1]
        for k in range(n_classes):
            is_target = sample.targets[row] == k
            if traits & Trait.FLOAT32_DERIVATIVES:
                rounded = np.float32(scores[k, -1]) / np.float32(total)
                gradient = np.float64(rounded - np.float32(is_target))
                hessian = np.float64((rounded + rounded) * (_ONE - rounded))
                if traits & Trait.SOFTMAX_HESSIAN_IS_GRADIENT:
                    hessian = abs(gradient)
                hessian = max(hessian, np.float64(_SMALLEST_HESSIAN))
            else:
                chance = scores[k, -1] / total
                gradient = chance - is_target
                hessian = factor * chance * (1 - chance)
            derivatives[k, 0, row] = gradient * _weight(sample.weights, row)
            derivatives[k, 1, row] = hessian * _weight(sample.weights, row)


@inlined
def _top(scores: np.ndarray, row: int) -> float:
    top = scores[0, row]
    for k in range(1, len(scores)):
        top = max(top, scores[k, row])
    return top
