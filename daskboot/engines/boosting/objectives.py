"""The losses' gradients and hessians, as each library rounds them, and the losses themselves.

A row has one score, or with more than two classes one for each. All three libraries keep a copy's gradient and
hessian as float32 and sum them as float64, so a multiple is exactly the copies' sum.
"""

import math

import numpy as np

from daskboot.engines.boosting.state import BINARY, MULTICLASS, POISSON, SQUARED, BoostingSample, BoostingSettings
from daskboot.engines.boosting.traits import Trait
from daskboot.jit import inlined, inner, spliced

_ONE = np.float32(1)
_SMALLEST_HESSIAN = np.float32(1e-16)  # in XGBoost
_LARGEST_EXPONENT = np.float32(88.7)  # likewise
_RARE_SCORE = -37  # Below it, scikit-learn takes a probability to be exp(score).


@inner
def find_derivatives(
    settings: BoostingSettings, loss: int, sample: BoostingSample, scores: np.ndarray, derivatives: np.ndarray
) -> None:
    """Write the weighted gradient and hessian of one copy of each training row."""
    traits = settings.traits
    if loss == MULTICLASS:
        _softmax_derivatives(settings, sample, scores, derivatives)
    elif loss == SQUARED:
        for row in range(len(sample.copies)):
            residual = scores[0, row] - sample.targets[row]
            residual = np.float64(np.float32(residual)) if traits & Trait.FLOAT32_RESIDUALS else residual
            derivatives[0, 0, row] = residual * _weight(sample.weights, row)
            derivatives[0, 1, row] = _weight(sample.weights, row)
    else:
        for row in range(len(sample.copies)):
            gradient, hessian = _derivatives_of(traits, loss, scores[0, row], sample.targets[row])
            derivatives[0, 0, row] = gradient * _weight(sample.weights, row)
            derivatives[0, 1, row] = hessian * _weight(sample.weights, row)


@inlined
def _weight(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else 1.0


@inlined
def _derivatives_of(traits: int, loss: int, score: float, target: float) -> tuple[float, float]:
    if traits & Trait.FLOAT32_PROBABILITIES:
        chance = _ONE / (np.exp(min(np.float32(-score), _LARGEST_EXPONENT)) + _ONE)
        return np.float64(chance - np.float32(target)), np.float64(max(chance * (_ONE - chance), _SMALLEST_HESSIAN))
    if traits & Trait.SIGNED_LABELS:
        sign = 2 * target - 1
        miss = 1 / (1 + math.exp(sign * score))
        return -sign * miss, miss * (1 - miss)
    if loss == BINARY and score > _RARE_SCORE:
        odds = math.exp(-score)
        return ((1 - target) - target * odds) / (1 + odds), odds / ((1 + odds) * (1 + odds))
    mean = math.exp(score)
    return mean - target, mean


@spliced
def _softmax_derivatives(
    settings: BoostingSettings, sample: BoostingSample, scores: np.ndarray, derivatives: np.ndarray
) -> None:
    """The last column of `scores` is spare, and holds a row's exponentials."""
    traits = settings.traits
    n_classes = len(scores)
    factor = n_classes / (n_classes - 1) if traits & Trait.SCALES_SOFTMAX_HESSIAN else 1.0
    for row in range(len(sample.copies)):
        top = _top(scores, row)
        if traits & Trait.SOFTMAX_NEVER_SHIFTS_UP:
            top = max(top, 0.0)
        total = 0.0
        for k in range(n_classes):
            if traits & Trait.FLOAT32_PROBABILITIES:
                scores[k, -1] = np.exp(np.float32(scores[k, row] - top))
            else:
                scores[k, -1] = math.exp(scores[k, row] - top)
            total += scores[k, -1]
        for k in range(n_classes):
            is_target = sample.targets[row] == k
            if traits & Trait.FLOAT32_PROBABILITIES:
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


@inner
def mean_loss(loss: int, sample: BoostingSample, scores: np.ndarray) -> float:
    """Over the validation rows."""
    mean = 0.0
    for at in range(len(sample.validation)):
        row = sample.validation[at]
        mean += sample.validation_shares[at] * _row_loss(loss, scores, row, sample.targets[row])
    return mean


@inlined
def _row_loss(loss: int, scores: np.ndarray, row: int, target: float) -> float:
    score = scores[0, row]
    if loss == SQUARED:
        return 0.5 * (score - target) * (score - target)
    if loss == POISSON:
        return math.exp(score) - target * score
    if loss == BINARY:
        return math.log(1 + math.exp(-abs(score))) + max(score, 0.0) - target * score
    top = _top(scores, row)
    total = 0.0
    for k in range(len(scores)):
        total += math.exp(scores[k, row] - top)
    return math.log(total) + top - scores[int(target), row]
