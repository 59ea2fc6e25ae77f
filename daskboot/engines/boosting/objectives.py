"""The losses' gradients and hessians, as each library rounds them.

A row has one score, or with more than two classes one for each. All three libraries keep a copy's gradient and
hessian as float32 and sum them as float64, so a multiple is exactly the copies' sum.
"""

import math

import numpy as np

from daskboot.engines.boosting.extras import Extras
from daskboot.engines.boosting.state import BINARY, HUBER, MULTICLASS, QUANTILE, SQUARED, TWEEDIE, BoostingSample, Loss
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.elementary import EXP_LIMIT, exp, exp_in_float32
from daskboot.jit import inlined, inner, spliced

_ZERO, _ONE, _TWO, _THREE = np.arange(4, dtype=np.float32)
_SMALLEST_HESSIAN = np.float32(1e-16)  # in XGBoost


@inner
def find_derivatives(
    traits: int,
    loss: Loss,
    extras: Extras | None,
    sample: BoostingSample,
    scores: np.ndarray,
    plain: np.ndarray,
    derivatives: np.ndarray,
) -> None:
    """Write the weighted gradient and hessian of one copy of each row. `plain` is room for the unweighted ones."""
    if loss.kind == MULTICLASS:
        _softmax_derivatives(traits, sample, scores, derivatives)
        return
    gradients = plain[: len(sample.targets)]
    hessians = plain[len(sample.targets) :]
    arrays = scores[0], sample.targets, gradients, hessians
    if loss.kind == BINARY:
        _logistic(traits, *arrays)
    elif extras is not None and loss.kind == TWEEDIE:
        _tweedie(traits, loss, *arrays)
    elif extras is not None and loss.kind != SQUARED:
        _robust(loss, *arrays)
    else:
        for row in range(len(gradients)):
            miss = scores[0, row] - sample.targets[row]
            gradients[row] = np.float64(np.float32(miss)) if traits & Trait.FLOAT32_RESIDUALS else miss
            hessians[row] = 1.0
    for row in range(len(gradients)):
        derivatives[0, 0, row] = gradients[row] * _weight(sample.weights, row)
        derivatives[0, 1, row] = hessians[row] * _weight(sample.weights, row)


@inlined
def _weight(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else 1.0


@inlined
def _logistic(
    traits: int, scores: np.ndarray, targets: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    if traits & Trait.FLOAT32_DERIVATIVES:
        exp_in_float32(scores, -_ONE, _ZERO, gradients)
        for row in range(len(targets)):
            chance = _ONE / (np.float32(gradients[row]) + _ONE)
            gradients[row] = chance - np.float32(targets[row])
            hessians[row] = max(chance * (_ONE - chance), _SMALLEST_HESSIAN)
    else:
        for row in range(len(targets)):
            sign = 2 * targets[row] - 1
            odds = _capped_exp(sign * scores[row])  # of being right
            miss = 1 / (1 + odds)
            gradients[row] = -sign * miss
            hessians[row] = miss * odds * miss


@inner
def _tweedie(
    traits: int, loss: Loss, scores: np.ndarray, targets: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    """The mean is exp(score). The gradient is a part that rises with the score, less a part that falls."""
    if not traits & Trait.FLOAT32_DERIVATIVES:
        power = loss.shape
        damper = math.exp(loss.damping)
        for row in range(len(targets)):
            falling = targets[row] * _capped_exp((1 - power) * scores[row])
            rising = _capped_exp((2 - power) * scores[row])
            gradients[row] = rising - falling
            hessians[row] = (power - 1) * falling + (2 - power) * rising * damper
        return
    shape = np.float32(loss.shape)
    damping = np.float32(loss.damping)
    is_gamma = shape == _TWO
    exp_in_float32(scores, _TWO - shape, _ZERO, gradients)
    exp_in_float32(scores, _ONE if is_gamma or damping else _ONE - shape, damping, hessians)
    for row in range(len(targets)):
        target = np.float32(targets[row])
        rising = np.float32(gradients[row])
        other = np.float32(hessians[row])
        falling = target / other if is_gamma else target if damping else target * other
        gradients[row] = rising - falling
        if traits & Trait.TEMPERS_HESSIAN:
            hessians[row] = (shape * falling + (_THREE - shape) * rising) / _THREE
        else:
            mixed = target * (shape - _ONE) * other + (_TWO - shape) * rising
            hessians[row] = falling if is_gamma else other if damping else mixed


@inner
def _robust(loss: Loss, scores: np.ndarray, targets: np.ndarray, gradients: np.ndarray, hessians: np.ndarray) -> None:
    """Only XGBoost's smooth kind of Huber's loss has a hessian of its own."""
    below, at, above = loss.slopes
    shape = np.float32(loss.shape)
    for row in range(len(targets)):
        miss = scores[row] - targets[row]
        hessians[row] = 1.0
        if loss.kind == QUANTILE:
            gradients[row] = below if miss < 0 else above if miss > 0 else at
        elif loss.kind == HUBER:
            gradients[row] = min(max(miss, -loss.shape), loss.shape)
        else:
            rounded = np.float32(miss)
            root = np.sqrt(_ONE + rounded * rounded / (shape * shape))
            gradients[row] = rounded / root
            hessians[row] = shape * shape / ((shape * shape + rounded * rounded) * root)


@inlined
def _capped_exp(x: float) -> float:
    return exp(x if x < EXP_LIMIT else EXP_LIMIT)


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
