"""The rounds of boosting: gradients, a tree for each score, and the rule for stopping early.

A row has one score, or with more than two classes one for each.
"""

import math
from typing import Any

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.grow import grow
from daskboot.engines.boosting.state import BINARY, MULTICLASS, POISSON, SQUARED, Room, Rules, Sample
from daskboot.jit import inner, lean


@lean
def boost(
    bins: Bins,
    sample: Sample,
    rules: Rules,
    room: Room,
    loss: int,
    terms: np.ndarray,
    scores: np.ndarray,
    losses: np.ndarray,
    done: int,
) -> int:
    """Go on from `done` rounds to `len(losses) - 1` or to an early stop, and give the number then done."""
    while done + 1 < len(losses):
        if len(sample.judges):
            losses[done] = _mean_loss(sample, scores, loss)
            if _stalled(losses, done, rules):
                break
        if loss == MULTICLASS:
            _multiclass_terms(sample, scores, terms)
        else:
            for row in range(terms.shape[1]):
                gradient, hessian = _slopes(loss, scores[0, row], sample.targets[row])
                _set(terms[0, row], gradient, hessian, sample.weights[row], sample.copies[row])
        for k in range(len(scores)):
            grow(bins, terms[k], rules, room)
            for row in range(scores.shape[1]):
                scores[k, row] += room.leaves[room.leaf_of[row]].value * rules.learning_rate
        done += 1
    return done


@inner
def _stalled(losses: np.ndarray, done: int, rules: Rules) -> bool:
    if done < rules.patience:
        return False
    for later in range(done - rules.patience + 1, done + 1):
        if losses[later] < losses[done - rules.patience] - rules.tol:
            return False
    return True


@inner
def _set(term: Any, gradient: float, hessian: float, weight: float, copies: float) -> None:
    """scikit-learn keeps these as float32 and sums them as float64, so a multiple is exactly the copies' sum."""
    term.gradient, term.hessian = np.float32(gradient * weight) * copies, np.float32(hessian * weight) * copies
    term.count = copies


@inner
def _slopes(loss: int, score: float, target: float) -> tuple[float, float]:
    """The gradient and the hessian."""
    if loss == SQUARED:
        return score - target, 1.0
    if loss == BINARY and score > -37:  # Below that, scikit-learn takes the chance for exp(score).
        odds = math.exp(-score)
        return ((1 - target) - target * odds) / (1 + odds), odds / ((1 + odds) * (1 + odds))
    mean = math.exp(score)
    return mean - target, mean


@inner
def _multiclass_terms(sample: Sample, scores: np.ndarray, terms: np.ndarray) -> None:
    for row in range(terms.shape[1]):
        top, total = _top(scores, row), 0.0
        for k in range(len(scores)):
            terms[k, row].gradient = odds = math.exp(scores[k, row] - top)
            total += odds
        for k in range(len(scores)):
            chance = terms[k, row].gradient / total
            gradient, hessian = chance - (sample.targets[row] == k), chance * (1 - chance)
            _set(terms[k, row], gradient, hessian, sample.weights[row], sample.copies[row])


@inner
def _top(scores: np.ndarray, row: int) -> float:
    top = scores[0, row]
    for k in range(1, len(scores)):
        top = max(top, scores[k, row])
    return top


@inner
def _mean_loss(sample: Sample, scores: np.ndarray, loss: int) -> float:
    mean = 0.0
    for at, row in enumerate(sample.judges):
        mean += sample.shares[at] * _row_loss(scores, row, sample.targets[row], loss)
    return mean


@inner
def _row_loss(scores: np.ndarray, row: int, target: float, loss: int) -> float:
    score = scores[0, row]
    if loss == SQUARED:
        return 0.5 * (score - target) * (score - target)
    if loss == POISSON:
        return math.exp(score) - target * score
    if loss == BINARY:
        return math.log(1 + math.exp(-abs(score))) + max(score, 0.0) - target * score
    top, total = _top(scores, row), 0.0
    for k in range(len(scores)):
        total += math.exp(scores[k, row] - top)
    return math.log(total) + top - scores[int(target), row]
