"""Training a multilayer perceptron with Adam, as one compiled loop.

A layer is a matrix with a row for each unit, a row of ones for the next layer's intercepts, and a column for
each row of a minibatch. So every loop runs along the minibatch, however few units there are.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics.elementary import EXP_LIMIT, exp
from daskboot.engines.numerics.products import GATED, PLAIN, RECTIFIED, correlate, multiply
from daskboot.engines.numerics.twister import shuffle
from daskboot.jit import FUSED, SUMS, inner, lean

IDENTITY, RELU, LOGISTIC, TANH, SOFTMAX = range(5)
EPSILON = np.finfo(float).eps


class Network(NamedTuple):
    hidden: int  # the activation of the hidden layers
    output: int  # and that of the last
    tops: np.ndarray  # (layers + 1,) where each layer starts in `units` and `errors`
    starts: np.ndarray  # (layers,) where the weights that leave each layer start
    weights: np.ndarray  # a (units of the next layer, units + 1) matrix for each layer but the last, end to end
    penalties: np.ndarray  # alpha for each weight, and zero for an intercept
    units: np.ndarray = np.empty((0, 0))
    errors: np.ndarray = np.empty((0, 0))  # the derivative of the loss by each unit's input
    by_row: np.ndarray = np.empty((0, 0))  # (2, minibatch) scratch for the softmax


class Examples(NamedTuple):
    X: np.ndarray
    targets: np.ndarray  # (n, outputs)
    weights: np.ndarray  # (n,)


class Validation(NamedTuple):
    """The rows that decide when to stop early. There may be none."""

    rows: np.ndarray
    spreads: np.ndarray  # (outputs,) each target's sum of squares in these rows
    answers: np.ndarray  # (rows, outputs) scratch
    best_weights: np.ndarray  # scratch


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


@lean
def train(
    net: Network,
    examples: Examples,
    schedule: Schedule,
    rows: np.ndarray,
    validation: Validation,
    moments: np.ndarray,
    generator: np.ndarray,
) -> bool:
    """Fit the weights, and tell whether they stopped improving in time.

    Progress is the loss on `rows`, or the score on those held out, if any. `moments` is (3, weights) zeros, for the
    gradient and Adam's two averages of it.
    """
    validates = len(validation.rows) > 0
    steps = np.intp(0)  # A plain 0 would have `_step` compiled for that constant too.
    stale = 0
    best = -np.inf
    _copy(net.weights, validation.best_weights)
    for _ in range(schedule.max_iter):
        if schedule.shuffle:
            shuffle(rows, generator)
        loss = 0.0
        for start in range(0, len(rows), schedule.batch_size):
            steps += 1
            minibatch = rows[start : start + schedule.batch_size]
            loss += _step(net, examples, schedule, minibatch, moments, steps) * len(minibatch)
        merit = _score(net, examples, validation) if validates else -loss / len(rows)
        stale = stale + 1 if merit < best + schedule.tol else 0
        if merit > best:
            best = merit
            _copy(net.weights, validation.best_weights)
        if stale > schedule.n_iter_no_change:
            break
    if validates:
        _copy(validation.best_weights, net.weights)
    return stale > schedule.n_iter_no_change


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@lean
def answer(net: Network, X: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Write the (rows, outputs) last layer for some rows."""
    outputs = net.units[net.tops[-2] : -1]
    step = net.units.shape[1]
    for start in range(0, len(rows), step):
        _forward(net, X, rows[start : start + step])
        for i in range(min(step, len(rows) - start)):
            for c in range(len(outputs)):
                out[start + i, c] = outputs[c, i]


@inner
def _step(
    net: Network, examples: Examples, schedule: Schedule, rows: np.ndarray, moments: np.ndarray, steps: int
) -> float:
    """Learn from one minibatch, and give the loss that it had."""
    _forward(net, examples.X, rows)
    loss, total = _compare(net, examples, rows)
    _backward(net, len(rows), moments[0])
    return (loss + 0.5 * _adam(net.weights, net.penalties, moments, schedule, steps, total)) / total


@inner(inline="always")  # A kernel that counts no references cannot return a view.
def _matrix(net: Network, flat: np.ndarray, layer: int) -> np.ndarray:
    return flat[net.starts[layer] : net.starts[layer + 1]].reshape(-1, net.tops[layer + 1] - net.tops[layer])


@inner
def _forward(net: Network, X: np.ndarray, rows: np.ndarray) -> None:
    units = net.units
    tops = net.tops
    last = len(net.starts) - 2
    for i in range(len(rows)):
        for c in range(X.shape[1]):
            units[c, i] = X[rows[i], c]
    for layer in range(last + 1):
        activation = net.output if layer == last else net.hidden
        below = units[tops[layer] : tops[layer + 1]]
        above = units[tops[layer + 1] : tops[layer + 2] - 1]
        finish = RECTIFIED if activation == RELU else PLAIN
        multiply(_matrix(net, net.weights, layer)[:, ::1], below, above, len(rows), finish, above)
        if activation == SOFTMAX:
            _softmax(above, len(rows), net.by_row)
        elif activation in (LOGISTIC, TANH):
            _squash(above, len(rows), activation)


@inner
def _backward(net: Network, size: int, gradient: np.ndarray) -> None:
    units = net.units
    errors = net.errors
    tops = net.tops
    for layer in range(len(net.starts) - 2, -1, -1):
        below = units[tops[layer] : tops[layer + 1]]
        above = errors[tops[layer + 1] : tops[layer + 2] - 1]
        correlate(above, below, _matrix(net, gradient, layer), size)
        if layer:
            passed = errors[tops[layer] : tops[layer + 1] - 1]
            finish = GATED if net.hidden == RELU else PLAIN
            multiply(_matrix(net, net.weights, layer).T[:-1], above, passed, size, finish, below)
            if net.hidden in (LOGISTIC, TANH):
                _apply_slope(passed, below, size, net.hidden)


@inner
def _compare(net: Network, examples: Examples, rows: np.ndarray) -> tuple[float, float]:
    """Set the last layer's errors, and give the weighted sum of the losses and the sum of the weights."""
    outputs = net.units[net.tops[-2] : -1]
    errors = net.errors[net.tops[-2] : -1]
    _, targets, weights = examples
    loss = total = 0.0
    for i in range(len(rows)):
        weight = weights[rows[i]]
        squares = 0.0
        likelihood = 0.0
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


@inner(fastmath=SUMS)
def _adam(
    weights: np.ndarray, penalties: np.ndarray, moments: np.ndarray, schedule: Schedule, steps: int, total: float
) -> float:
    """Move the weights, and give twice the penalty that they had."""
    gradient = moments[0]
    first = moments[1]
    second = moments[2]
    beta_1 = schedule.beta_1
    beta_2 = schedule.beta_2
    penalty = 0.0
    share = 1 / total
    rate = schedule.learning_rate_init * np.sqrt(1 - beta_2 ** float(steps)) / (1 - beta_1 ** float(steps))
    for at in range(len(weights)):
        pull = penalties[at] * weights[at]
        penalty += pull * weights[at]
        slope = (gradient[at] + pull) * share
        first[at] = beta_1 * first[at] + (1 - beta_1) * slope
        second[at] = beta_2 * second[at] + (1 - beta_2) * slope * slope
        weights[at] -= rate * first[at] / (np.sqrt(second[at]) + schedule.epsilon)
    return penalty


@inner
def _score(net: Network, examples: Examples, validation: Validation) -> float:
    """R² for numbers, and accuracy for classes."""
    rows, spreads, answers, _ = validation
    answer(net, examples.X, rows, answers)
    missed = total = 0.0
    for i in range(len(rows)):
        weight = examples.weights[rows[i]]
        target = examples.targets[rows[i]]
        likeliest = 0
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


@inner(fastmath=FUSED)
def _squash(layer: np.ndarray, size: int, activation: int) -> None:
    """The logistic function, or tanh as the same curve stretched."""
    stretch = 2.0 if activation == TANH else 1.0
    for unit in range(len(layer)):
        for i in range(size):
            odds = exp(min(-stretch * layer[unit, i], EXP_LIMIT))
            layer[unit, i] = stretch / (1 + odds) - (stretch - 1)


@inner
def _apply_slope(errors: np.ndarray, layer: np.ndarray, size: int, activation: int) -> None:
    floor = -1.0 if activation == TANH else 0.0
    for unit in range(len(errors)):
        for i in range(size):
            errors[unit, i] *= (layer[unit, i] - floor) * (1 - layer[unit, i])


@inner(fastmath=FUSED)
def _softmax(layer: np.ndarray, size: int, scratch: np.ndarray) -> None:
    peaks = scratch[0]
    totals = scratch[1]
    peaks[:] = -np.inf
    totals[:] = 0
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
