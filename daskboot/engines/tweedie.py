"""The Tweedie losses under a log link. The power is 1 for Poisson's loss, 2 for the gamma loss, or lies between."""

import numpy as np


def allows(power: float, least_target: float) -> bool:
    """Whether the loss is defined for targets from this one up."""
    return least_target > 0 or (least_target == 0 and power < 2)


def losses(power: float, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Half the deviance, less what no score moves."""
    return _integral(2 - power, scores) - targets * _integral(1 - power, scores)


def _integral(rate: float, scores: np.ndarray) -> np.ndarray:
    """That of exp(rate × score)."""
    return np.exp(rate * scores) / rate if rate else scores
