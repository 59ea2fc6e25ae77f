"""What can be made of held-out predictions: a blend of several, and one recalibrated.

No weight or slope is ever negative. A held-out prediction leans away from its own row's target, since that row
was missing from its fit, and a negative weight would turn the lean into a gain which no new row would see.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.losses import Pinball

LEAST_PROBABILITY = 1e-3  # A tree's 0 and 1 need a finite logarithm, and say no more than 1 in 1,000 does.
RIDGE = 1e-9  # on the blend's weights, relative to the predictions' spread: it shares out between equal models
REWEIGHTINGS = 30  # by which least squares comes to minimise a quantile's loss
LEAST_MISS = 0.01  # of the mean miss. A row that is hit exactly would get all the weight.


@dataclass(frozen=True)
class Line:
    """A constant, plus each candidate's departure from its centre times its share."""

    constant: np.ndarray  # (width,)
    centres: np.ndarray  # (width, candidates)
    shares: np.ndarray  # (candidates,)

    def __call__(self, *candidates: np.ndarray) -> np.ndarray:
        return self.constant + (np.stack(candidates, axis=-1) - self.centres) @ self.shares


@dataclass(frozen=True)
class LogLine:
    """A straight-line map of the logarithms of rates or of probabilities."""

    level: float | None  # the mean rate, or None for probabilities
    centre: np.ndarray
    coefficients: np.ndarray  # the slope, and then an intercept for each column

    def __call__(self, predictions: np.ndarray) -> np.ndarray:
        return self.of_logs(_logs(predictions, self.level is not None) - self.centre)

    def of_logs(self, logs: np.ndarray) -> np.ndarray:
        scores = self.coefficients[0] * logs + self.coefficients[1:]
        return softmax(scores, axis=1) if self.level is None else self.level * np.exp(scores)


def blend(sample: Sample, candidates: Sequence[np.ndarray], learn_from: np.ndarray) -> np.ndarray:
    line = _line(sample, candidates, learn_from)
    blended = line(*candidates)
    if _takes_any_number(sample):
        return blended
    # Rates and probabilities stay valid if they stay among the predictions that were made.
    blended = blended.clip(
        np.minimum(np.min(candidates, 0), line.constant), np.maximum(np.max(candidates, 0), line.constant)
    )
    return blended if sample.loss.output == "value" else blended / blended.sum(axis=1, keepdims=True)


def recalibration(sample: Sample, predictions: np.ndarray, learn_from: np.ndarray) -> Line | LogLine:
    """A straight-line map of the predictions, or of their logarithms if they must be positive."""
    if _takes_any_number(sample):
        return _line(sample, [predictions], learn_from)
    return _log_line(sample, predictions, learn_from)


def recalibrated(sample: Sample, predictions: np.ndarray, learn_from: np.ndarray) -> np.ndarray:
    return recalibration(sample, predictions, learn_from)(predictions)


def recalibrated_ahead(sample: Sample, predictions: np.ndarray) -> np.ndarray:
    """A forecast's, each by a line that is learnt on earlier origins alone. Later ones would give its drift away."""
    mapped = predictions.astype(float)
    for origin in range(1, sample.units.max() + 1):
        earlier = sample.units < origin
        if sample.weights @ earlier > 0:
            own = sample.units == origin
            mapped[own] = recalibration(sample, predictions, earlier)(predictions[own])
    return mapped


def _takes_any_number(sample: Sample) -> bool:
    return isinstance(sample.loss, Pinball) or (sample.loss.output == "value" and sample.loss.quadratic)


def _line(sample: Sample, candidates: Sequence[np.ndarray], learn_from: np.ndarray) -> Line:
    """By least squares, which for a quantile is reweighted until it minimises that loss."""
    loss = sample.loss
    weights = sample.weights * learn_from
    stacked = np.stack(candidates, axis=-1)
    line = _least_squares(sample.targets, stacked, weights)
    if not isinstance(loss, Pinball):
        return line
    for _ in range(REWEIGHTINGS):
        misses = (line(*candidates) - sample.y)[:, 0]
        sizes = np.abs(misses).clip(min=LEAST_MISS * np.abs(misses).mean() or 1.0)
        line = _least_squares(sample.y, stacked, weights * loss.of_misses(np.where(misses > 0, 1, -1)) / sizes)
    return replace(line, constant=line.constant + loss.best_constant(sample.y - line(*candidates), weights))


def _least_squares(targets: np.ndarray, stacked: np.ndarray, weights: np.ndarray) -> Line:
    """`stacked` has the axes (row, width, candidate)."""
    from scipy.optimize import nnls  # slow to import, and no other verb needs it

    constant = np.average(targets, axis=0, weights=weights)
    centres = np.average(stacked, axis=0, weights=weights)
    departures = stacked - centres
    weighted = departures * weights[:, None, None]
    products = np.einsum("rwa,rwb->ab", weighted, departures, optimize=True)
    if not products.trace() > 0:
        return Line(constant, centres, np.zeros(len(products)))
    root = np.linalg.cholesky(products + RIDGE * products.trace() * np.eye(len(products)))
    side = np.einsum("rwa,rw->a", weighted, targets - constant)
    shares, _ = nnls(root.T, np.linalg.solve(root, side))
    return Line(constant, centres, shares)


def _log_line(sample: Sample, predictions: np.ndarray, learn_from: np.ndarray) -> LogLine:
    from scipy.optimize import minimize

    weights = sample.weights * learn_from / (sample.weights @ learn_from)
    targets = sample.targets
    is_rate = sample.loss.output == "value"
    level = float(weights @ targets.sum(axis=1)) or 1.0
    logs = _logs(predictions, is_rate)
    start = LogLine(level if is_rate else None, weights @ logs, np.zeros(1 + targets.shape[1]))
    logs -= start.centre

    def deviance(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """Poisson's, which for probabilities is the log loss, and its gradient."""
        means = replace(start, coefficients=coefficients).of_logs(logs)
        value = weights @ (means - targets * np.log(means.clip(min=np.finfo(float).tiny))).sum(axis=1)
        residuals = weights[:, None] * (means - targets)
        return value / level, np.append((residuals * logs).sum(), residuals.sum(axis=0)) / level

    bounds = [(0, None), *[(None, None)] * targets.shape[1]]
    with np.errstate(over="ignore", invalid="ignore"):
        found = minimize(deviance, start.coefficients, jac=True, method="L-BFGS-B", bounds=bounds)
    return replace(start, coefficients=found.x)


def _logs(predictions: np.ndarray, are_rates: bool) -> np.ndarray:
    return np.log(predictions if are_rates else predictions.clip(min=LEAST_PROBABILITY))
