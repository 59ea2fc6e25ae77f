"""What can be made of held-out predictions: a blend of several, and one recalibrated.

No weight or slope is ever negative. A held-out prediction leans away from its own row's target, since that row
was missing from its fit, and a negative weight would turn the lean into a gain which no new row would see.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from daskboot.stats.diagnosis.sample import Sample

LEAST_PROBABILITY = 1e-3  # A tree's 0 and 1 need a finite logarithm, and say no more than 1 in 1,000 does.
RIDGE = 1e-9  # on the blend's weights, relative to the predictions' spread: it shares out between equal models


def blend(sample: Sample, candidates: Sequence[np.ndarray], learn_from: np.ndarray) -> np.ndarray:
    """The constant plus each candidate's departure from its own mean, with least-squares weights."""
    from scipy.optimize import nnls  # slow to import, and no other verb needs it

    weights = sample.weights * learn_from
    targets = sample.targets
    constant = np.average(targets, axis=0, weights=weights)
    stacked = np.stack(candidates, axis=-1)  # (rows, width, candidates)
    departures = stacked - np.average(stacked, axis=0, weights=weights)
    weighted = departures * weights[:, None, None]
    products = np.einsum("rwa,rwb->ab", weighted, departures, optimize=True)
    if not products.trace() > 0:
        return np.broadcast_to(constant, targets.shape)
    root = np.linalg.cholesky(products + RIDGE * products.trace() * np.eye(len(products)))
    side = np.einsum("rwa,rw->a", weighted, targets - constant)
    shares, _ = nnls(root.T, np.linalg.solve(root, side))
    blended = constant + departures @ shares
    if sample.loss.output == "value" and sample.loss.quadratic:
        return blended
    # Rates and probabilities stay valid if they stay among the predictions that were made.
    blended = blended.clip(np.minimum(stacked.min(axis=-1), constant), np.maximum(stacked.max(axis=-1), constant))
    return blended if sample.loss.output == "value" else blended / blended.sum(axis=1, keepdims=True)


def recalibrated(sample: Sample, predictions: np.ndarray, learn_from: np.ndarray) -> np.ndarray:
    """The predictions after a straight-line map: of themselves, or of their logarithms if they must be positive."""
    from scipy.optimize import minimize

    if sample.loss.output == "value" and sample.loss.quadratic:
        return blend(sample, [predictions], learn_from)
    weights = sample.weights * learn_from / (sample.weights @ learn_from)
    targets = sample.targets
    is_rate = sample.loss.output == "value"
    logs = np.log(predictions if is_rate else predictions.clip(min=LEAST_PROBABILITY))
    logs -= weights @ logs
    level = float(weights @ targets.sum(axis=1)) or 1.0

    def mapped(line: np.ndarray) -> np.ndarray:
        scores = line[0] * logs + line[1:]
        return level * np.exp(scores) if is_rate else softmax(scores, axis=1)

    def deviance(line: np.ndarray) -> tuple[float, np.ndarray]:
        """Poisson's, which for probabilities is the log loss, and its gradient."""
        means = mapped(line)
        value = weights @ (means - targets * np.log(means.clip(min=np.finfo(float).tiny))).sum(axis=1)
        residuals = weights[:, None] * (means - targets)
        return value / level, np.append((residuals * logs).sum(), residuals.sum(axis=0)) / level

    start = np.zeros(1 + targets.shape[1])
    bounds = [(0, None), *[(None, None)] * targets.shape[1]]
    with np.errstate(over="ignore", invalid="ignore"):
        return mapped(minimize(deviance, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
