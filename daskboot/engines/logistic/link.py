"""From the scores of a tile of rows to their loss and its derivatives, in loops that vectorise.

Scores have a row for each class but the first, whose score is one number, `base`. A row's mass is its count
times its weight. The loops are kept short and apart, so that the processor overlaps many turns of each.
"""

import numpy as np

from daskboot.engines.numerics.elementary import EXP_LIMIT, exp, log, neg_log1m
from daskboot.jit import SUMS, inner


@inner(fastmath=SUMS)
def binomial(
    scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, weights: np.ndarray, scratch: np.ndarray
) -> float:
    """`multinomial` for two classes and a base of zero, with one exponential for each row."""
    lesser = scratch[0]  # the probability of the less likely class
    loss = 0.0
    for i in range(len(labels)):
        lesser[i] = exp(-abs(scores[i]))
    for i in range(len(labels)):
        lesser[i] /= 1 + lesser[i]
    for i in range(len(labels)):
        against = -scores[i] if labels[i] else scores[i]
        mass = counts[i] * weights[i]
        loss += mass * ((against if against > 0 else 0.0) + neg_log1m(lesser[i]))
        missed = mass * (1 - lesser[i] if against > 0 else lesser[i])
        scores[i] = -missed if labels[i] else missed
    return loss


@inner(fastmath=SUMS)
def multinomial(
    base: float, scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, weights: np.ndarray, scratch: np.ndarray
) -> float:
    """Give the summed log loss, and replace each score by the derivative of that sum."""
    peaks = scratch[0]
    totals = scratch[1]
    masses = scratch[2]
    truths = scratch[3]
    loss = 0.0
    for i in range(len(labels)):
        masses[i] = counts[i] * weights[i]
        truths[i] = peaks[i] = base
    for k in range(len(scores)):
        for i in range(len(labels)):
            truths[i] = scores[k, i] if labels[i] == k + 1 else truths[i]
            peaks[i] = scores[k, i] if scores[k, i] > peaks[i] else peaks[i]
    for i in range(len(labels)):
        totals[i] = exp(base - peaks[i])
    for k in range(len(scores)):
        for i in range(len(labels)):
            scores[k, i] = exp(scores[k, i] - peaks[i])  # the odds against the likeliest class
            totals[i] += scores[k, i]
    for i in range(len(labels)):
        loss += masses[i] * (peaks[i] - truths[i] + log(totals[i]))
        totals[i] = masses[i] / totals[i]
    for k in range(len(scores)):
        for i in range(len(labels)):
            scores[k, i] = scores[k, i] * totals[i] - (masses[i] if labels[i] == k + 1 else 0.0)
    return loss


@inner(fastmath=SUMS)
def tweedie(power: float, scores: np.ndarray, targets: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> float:
    """The same for half a Tweedie deviance under a log link, less what no score moves. An overflow gives infinity."""
    loss = 0.0
    for i in range(len(targets)):
        score = scores[i]
        mass = counts[i] * weights[i]
        bounded = min(max(score, -EXP_LIMIT), EXP_LIMIT)
        expected = exp((2 - power) * bounded)
        observed = targets[i] * exp((1 - power) * bounded)
        own = (score if power == 2 else expected / (2 - power)) - (
            observed * score if power == 1 else observed / (1 - power)
        )
        loss += np.inf if score != bounded and mass > 0 else mass * own
        scores[i] = mass * (expected - observed)
    return loss
