"""Training a multilayer perceptron with Adam, as one compiled loop.

A layer is a matrix with a row for each unit, a row of ones for the next layer's intercepts, and a column for
each row of a minibatch. So every loop runs along the minibatch, however few units there are.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.mlp.twister import shuffle
from daskboot.engines.numerics.elementary import EXP_LIMIT, exp
from daskboot.engines.numerics.products import GATED, PLAIN, RECTIFIED, correlate, multiply
from daskboot.jit import FUSED, SUMS, kernel

IDENTITY, RELU, LOGISTIC, TANH, SOFTMAX = range(5)
EPSILON = np.finfo(float).eps


class Network(NamedTuple):
    hidden: int  # the activation of the hidden layers
    output: int  # and that of the last
    tops: np.ndarray  # (layers + 1,) where each layer starts in `units` and `errors`
    starts: np.ndarray  # (layers,) where the weights that leave each layer start
    weights: np.ndarray  # a (units of the next layer, units + 1) matrix for each layer but the last, end to end
    penalties: np.ndarray  # alpha for each weight, and zero for an intercept
    units: np.ndarray
    errors: np.ndarray  # the derivative of the loss by each unit's input


class Examples(NamedTuple):
    X: np.ndarray
    targets: np.ndarray  # (n, outputs)
    weights: np.ndarray  # (n,)


class Schedule(NamedTuple):
    batch_size: int
    shuffle: bool
    max_iter: int
    n_iter_no_change: int
    tol: float
    learning_rate_init: float
    beta_1: float
    beta_2: float
    epsilon: float


@kernel
def train(
    net: Network,
    examples: Examples,
    schedule: Schedule,
    rows: np.ndarray,
    held_out: np.ndarray,
    spreads: np.ndarray,
    state: np.ndarray,
) -> bool:
    """Fit the weights, and tell whether they stopped improving in time.

    Progress is the loss on `rows`, or the score on those held out, if any. `spreads` is then each target's
    sum of squares there.
    """
    moments, best_weights = np.zeros((3, len(net.weights))), net.weights.copy()
    steps, best, stale = 0, -np.inf, 0
    for _ in range(schedule.max_iter):
        if schedule.shuffle:
            shuffle(rows, state)
        merit = 0.0
        for start in range(0, len(rows), schedule.batch_size):
            steps += 1
            minibatch = rows[start : start + schedule.batch_size]
            merit -= _step(net, examples, schedule, minibatch, moments, steps) * len(minibatch)
        merit = _score(net, examples, held_out, spreads) if len(held_out) else merit / len(rows)
        stale = stale + 1 if merit < best + schedule.tol else 0
        if merit > best:
            best, best_weights = merit, net.weights.copy()
        if stale > schedule.n_iter_no_change:
            break
    for at in range(len(best_weights) if len(held_out) else 0):
        net.weights[at] = best_weights[at]
    return stale > schedule.n_iter_no_change


@kernel
def answer(net: Network, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The last layer for some rows: (rows, outputs)."""
    outputs, room = net.units[net.tops[-2] : -1], net.units.shape[1]
    out = np.empty((len(rows), len(outputs)))
    for start in range(0, len(rows), room):
        _forward(net, X, rows[start : start + room])
        for i in range(min(room, len(rows) - start)):
            for c in range(len(outputs)):
                out[start + i, c] = outputs[c, i]
    return out


@kernel
def _step(
    net: Network, examples: Examples, schedule: Schedule, rows: np.ndarray, moments: np.ndarray, steps: int
) -> float:
    """Learn from one minibatch, and give the loss that it had."""
    _forward(net, examples.X, rows)
    loss, total = _compare(net, examples, rows)
    _backward(net, len(rows), moments[0])
    return (loss + 0.5 * _adam(net.weights, net.penalties, moments, schedule, steps, total)) / total


@kernel
def _matrix(net: Network, flat: np.ndarray, layer: int) -> np.ndarray:
    return flat[net.starts[layer] : net.starts[layer + 1]].reshape(-1, net.tops[layer + 1] - net.tops[layer])


@kernel
def _forward(net: Network, X: np.ndarray, rows: np.ndarray) -> None:
    units, tops, last = net.units, net.tops, len(net.starts) - 2
    for i in range(len(rows)):
        for c in range(X.shape[1]):
            units[c, i] = X[rows[i], c]
    for layer in range(last + 1):
        activation = net.output if layer == last else net.hidden
        below, above = units[tops[layer] : tops[layer + 1]], units[tops[layer + 1] : tops[layer + 2] - 1]
        finish = RECTIFIED if activation == RELU else PLAIN
        multiply(_matrix(net, net.weights, layer)[:, ::1], below, above, len(rows), finish, above)
        if activation == SOFTMAX:
            _softmax(above, len(rows))
        elif activation in (LOGISTIC, TANH):
            _squash(above, len(rows), activation)


@kernel
def _backward(net: Network, size: int, gradient: np.ndarray) -> None:
    units, errors, tops = net.units, net.errors, net.tops
    for layer in range(len(net.starts) - 2, -1, -1):
        below, above = units[tops[layer] : tops[layer + 1]], errors[tops[layer + 1] : tops[layer + 2] - 1]
        correlate(above, below, _matrix(net, gradient, layer), size)
        if layer:
            passed, finish = errors[tops[layer] : tops[layer + 1] - 1], GATED if net.hidden == RELU else PLAIN
            multiply(_matrix(net, net.weights, layer).T[:-1], above, passed, size, finish, below)
            if net.hidden in (LOGISTIC, TANH):
                _apply_slope(passed, below, size, net.hidden)


@kernel
def _compare(net: Network, examples: Examples, rows: np.ndarray) -> tuple[float, float]:
    """Set the last layer's errors, and give the weighted sum of the losses and the sum of the weights."""
    outputs, errors = net.units[net.tops[-2] : -1], net.errors[net.tops[-2] : -1]
    _, targets, weights = examples
    loss = total = 0.0
    for i in range(len(rows)):
        weight, squares, likelihood = weights[rows[i]], 0.0, 0.0
        for c in range(len(outputs)):
            target = targets[rows[i], c]
            errors[c, i] = weight * (outputs[c, i] - target)
            squares += (outputs[c, i] - target) ** 2
            likelihood += target * outputs[c, i]
        if net.output == IDENTITY:
            loss += weight * squares / (2 * len(outputs))
        else:
            if net.output == LOGISTIC:
                likelihood += (1 - targets[rows[i], 0]) * (1 - outputs[0, i])
            loss -= weight * np.log(min(max(likelihood, EPSILON), 1 - EPSILON))
        total += weight
    return loss, total


@kernel(fastmath=SUMS)
def _adam(
    weights: np.ndarray, penalties: np.ndarray, moments: np.ndarray, schedule: Schedule, steps: int, total: float
) -> float:
    """Move the weights, and give twice the penalty that they had."""
    gradient, first, second = moments[0], moments[1], moments[2]
    beta_1, beta_2, penalty, share = schedule.beta_1, schedule.beta_2, 0.0, 1 / total
    rate = schedule.learning_rate_init * np.sqrt(1 - beta_2 ** float(steps)) / (1 - beta_1 ** float(steps))
    for at in range(len(weights)):
        pull = penalties[at] * weights[at]
        penalty += pull * weights[at]
        slope = (gradient[at] + pull) * share
        first[at] = beta_1 * first[at] + (1 - beta_1) * slope
        second[at] = beta_2 * second[at] + (1 - beta_2) * slope * slope
        weights[at] -= rate * first[at] / (np.sqrt(second[at]) + schedule.epsilon)
    return penalty


@kernel
def _score(net: Network, examples: Examples, rows: np.ndarray, spreads: np.ndarray) -> float:
    """R² for numbers, and accuracy for classes."""
    answers, missed, total = answer(net, examples.X, rows), 0.0, 0.0
    for i in range(len(rows)):
        weight, target, likeliest = examples.weights[rows[i]], examples.targets[rows[i]], 0
        for c in range(len(target)):
            likeliest = c if answers[i, c] > answers[i, likeliest] else likeliest
            if net.output == IDENTITY:
                missed += weight * (answers[i, c] - target[c]) ** 2 / spreads[c]
        if net.output == LOGISTIC:
            missed += weight * ((answers[i, 0] > 0.5) != target[0])
        elif net.output == SOFTMAX:
            missed += weight * (1 - target[likeliest])
        total += weight
    return 1 - missed / len(spreads) if net.output == IDENTITY else (total - missed) / total


@kernel(fastmath=FUSED)
def _squash(layer: np.ndarray, size: int, activation: int) -> None:
    """The logistic function, or tanh as the same curve stretched."""
    stretch = 2.0 if activation == TANH else 1.0
    for unit in range(len(layer)):
        for i in range(size):
            odds = exp(min(-stretch * layer[unit, i], EXP_LIMIT))
            layer[unit, i] = stretch / (1 + odds) - (stretch - 1)


@kernel
def _apply_slope(errors: np.ndarray, layer: np.ndarray, size: int, activation: int) -> None:
    floor = -1.0 if activation == TANH else 0.0
    for unit in range(len(errors)):
        for i in range(size):
            errors[unit, i] *= (layer[unit, i] - floor) * (1 - layer[unit, i])


@kernel(fastmath=FUSED)
def _softmax(layer: np.ndarray, size: int) -> None:
    peaks, totals = np.full(size, -np.inf), np.zeros(size)
    for unit in range(len(layer)):
        for i in range(size):
            peaks[i] = max(peaks[i], layer[unit, i])
    for unit in range(len(layer)):
        for i in range(size):
            layer[unit, i] = exp(layer[unit, i] - peaks[i])
            totals[i] += layer[unit, i]
    for unit in range(len(layer)):
        for i in range(size):
            layer[unit, i] /= totals[i]
