"""The error of the best constant prediction, from summaries of blocks of rows that need not meet in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskboot.stats.losses import Loss


@dataclass(frozen=True)
class Targets:
    """What the baseline needs to know of some rows' y."""

    weight: float
    mean: list[float]  # of each output, or each class's share
    scatter: float  # for numbers: their summed loss against that mean

    @classmethod
    def of(cls, loss: Loss, y: np.ndarray, weights: np.ndarray) -> tuple["Targets", ...]:
        """The summary of these rows, or none if they have no weight."""
        weight = float(weights.sum())
        if not weight:
            return ()
        if loss.output != "value":
            shares = np.bincount(y, weights, loss.size) / weight
            return (cls(weight, shares.tolist(), 0.0),)
        mean = y[0] + weights @ (y - y[0]) / weight  # A constant target has exactly that mean.
        counted = weights > 0
        scatter = weights[counted] @ loss.of_constant(y[counted], mean)
        return (cls(weight, mean.tolist(), float(scatter)),)


def pooled_mean(blocks: Sequence[Targets]) -> np.ndarray:
    """The mean of y, or the classes' shares. The best constant follows from it under every loss."""
    means = np.array([block.mean for block in blocks])
    return means[0] + np.average(means - means[0], axis=0, weights=[block.weight for block in blocks])


def baseline_error(loss: Loss, blocks: Sequence[Targets]) -> float:
    mean = pooled_mean(blocks)
    if loss.output != "value":
        return float(mean @ loss.of_constant(np.arange(loss.size), mean))
    # Every loss on numbers is a Bregman divergence, so it splits as variance does: within blocks, and between them.
    weights = np.array([block.weight for block in blocks])
    within = sum(block.scatter for block in blocks)
    between = weights @ loss.of_constant(np.array([block.mean for block in blocks]), mean)
    return max(float((within + between) / weights.sum()), 0.0)  # A deviance of 0 may round to below it.
