"""The rounds of boosting: gradients, a tree for each score, and the rule for stopping early.

A row has one score under squared error and for two classes, and else one for each class.
"""

import math

import numpy as np

from daskboot.engines.cart.state import inlined, lean
from daskboot.engines.histogram.bins import Bins
from daskboot.engines.histogram.grow import grow
from daskboot.engines.histogram.state import Room, Rules, Sample


@lean
def boost(
    bins: Bins,
    sample: Sample,
    rules: Rules,
    room: Room,
    classifies: bool,
    terms: np.ndarray,
    scores: np.ndarray,
    losses: np.ndarray,
    done: int,
) -> int:
    """Go on from `done` rounds to `len(losses) - 1` or to an early stop, and give the number then done."""
    while done + 1 < len(losses):
        if len(sample.judges):
            losses[done] = _loss(sample, scores, classifies)
            if _stalled(losses, done, rules):
                break
        if not classifies:
            _squared_terms(sample, scores[0], terms[0])
        elif len(scores) == 1:
            _binary_terms(sample, scores[0], terms[0])
        else:
            _multiclass_terms(sample, scores, terms)
        for k in range(len(scores)):
            grow(bins, terms[k], rules, room)
            for row in range(scores.shape[1]):
                scores[k, row] += room.leaves[room.leaf_of[row]].value * rules.learning_rate
        done += 1
    return done


@inlined
def _stalled(losses: np.ndarray, done: int, rules: Rules) -> bool:
    if done < rules.patience:
        return False
    for later in range(done - rules.patience + 1, done + 1):
        if losses[later] < losses[done - rules.patience] - rules.tol:
            return False
    return True


@inlined
def _set(terms: np.ndarray, row: int, gradient: float, hessian: float, copies: float) -> None:
    """scikit-learn keeps these as float32 and sums them as float64, so a multiple is exactly the copies' sum."""
    term = terms[row]
    term.gradient, term.hessian, term.count = np.float32(gradient) * copies, np.float32(hessian) * copies, copies


@inlined
def _squared_terms(sample: Sample, scores: np.ndarray, terms: np.ndarray) -> None:
    for row in range(len(terms)):
        _set(terms, row, scores[row] - sample.targets[row], 1.0, sample.copies[row])


@inlined
def _binary_terms(sample: Sample, scores: np.ndarray, terms: np.ndarray) -> None:
    for row in range(len(terms)):
        target = sample.targets[row]
        if scores[row] > -37:
            odds = math.exp(-scores[row])
            gradient, hessian = ((1 - target) - target * odds) / (1 + odds), odds / ((1 + odds) * (1 + odds))
        else:
            hessian = math.exp(scores[row])
            gradient = hessian - target
        _set(terms, row, gradient, hessian, sample.copies[row])


@inlined
def _multiclass_terms(sample: Sample, scores: np.ndarray, terms: np.ndarray) -> None:
    for row in range(terms.shape[1]):
        top, total = _top(scores, row), 0.0
        for k in range(len(scores)):
            terms[k, row].gradient = odds = math.exp(scores[k, row] - top)
            total += odds
        for k in range(len(scores)):
            chance = terms[k, row].gradient / total
            _set(terms[k], row, chance - (sample.targets[row] == k), chance * (1 - chance), sample.copies[row])


@inlined
def _top(scores: np.ndarray, row: int) -> float:
    top = scores[0, row]
    for k in range(1, len(scores)):
        top = max(top, scores[k, row])
    return top


@inlined
def _loss(sample: Sample, scores: np.ndarray, classifies: bool) -> float:
    mean = 0.0
    for at, row in enumerate(sample.judges):
        score, target = scores[0, row], sample.targets[row]
        if not classifies:
            loss = 0.5 * (score - target) * (score - target)
        elif len(scores) == 1:
            loss = math.log(1 + math.exp(-abs(score))) + max(score, 0.0) - target * score
        else:
            top, total = _top(scores, row), 0.0
            for k in range(len(scores)):
                total += math.exp(scores[k, row] - top)
            loss = math.log(total) + top - scores[int(target), row]
        mean += sample.shares[at] * loss
    return mean
