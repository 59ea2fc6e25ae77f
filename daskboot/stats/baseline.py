"""The error of the best constant prediction, from summaries of blocks of rows that need not meet in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from daskboot.stats.losses import Loss, Pinball

# Goes through the blocks anew each time, and gives each one's y and weights.
ReadTargets = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class Targets:
    """What the baseline needs to know of some rows' y."""

    weight: float
    mean: list[float]  # their best constant: the mean of each output, each class's share, or a quantile
    scatter: float  # for numbers: their summed loss against that

    @classmethod
    def of(cls, loss: Loss, y: np.ndarray, weights: np.ndarray) -> tuple["Targets", ...]:
        """The summary of these rows, or none if they have no weight."""
        weight = float(weights.sum())
        if not weight:
            return ()
        constant = loss.best_constant(y, weights)
        if loss.output != "value":
            return (cls(weight, constant.tolist(), 0.0),)
        counted = weights > 0
        scatter = weights[counted] @ loss.of_constant(y[counted], constant)
        return (cls(weight, constant.tolist(), float(scatter)),)


def best_constant(loss: Loss, blocks: Sequence[Targets], read: ReadTargets) -> tuple[np.ndarray, float]:
    """The constant for all rows, and its error. Only a quantile takes more passes over the rows."""
    weights = np.array([block.weight for block in blocks])
    means = np.array([block.mean for block in blocks])
    if isinstance(loss, Pinball):
        quantile = _quantile(loss, means.min(), means.max(), read)
        return quantile, float(sum(own @ loss.of_constant(y, quantile) for y, own in read()) / weights.sum())
    mean = means[0] + np.average(means - means[0], axis=0, weights=weights)
    if loss.output != "value":
        return mean, float(mean @ loss.of_constant(np.arange(loss.size), mean))
    # The other losses on numbers are Bregman divergences, which split as variance does: within blocks, and between.
    within = sum(block.scatter for block in blocks)
    between = weights @ loss.of_constant(means, mean)
    return mean, max(float((within + between) / weights.sum()), 0.0)  # A deviance of 0 may round to below it.


def _quantile(loss: Pinball, lowest: float, highest: float, read: ReadTargets) -> np.ndarray:
    """It lies between the blocks' own quantiles, so the rows beyond those can count as lying on them."""
    values = []
    masses = []
    for y, weights in read():
        distinct, codes = np.unique(y[:, 0].clip(lowest, highest), return_inverse=True)
        values.append(distinct)
        masses.append(np.bincount(codes, weights))
    return loss.best_constant(np.concatenate(values)[:, None], np.concatenate(masses))
