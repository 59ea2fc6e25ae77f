"""Estimates, their Monte Carlo error, and when to stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from scipy.special import stdtrit

from daskboot.stats.decompose import EARLY, Totals
from daskboot.stats.losses import Loss
from daskboot.stats.sums import BRANCHES

CHANCE = 0.05  # that an interval misses
FIRST_ROUND = 40  # With fewer than 4 replicates in a branch, the standard errors are too rough to stop by.
EARLY_ROUND = 20  # On thousands of rows, 2 in a branch suffice for an accuracy of 1%.


@dataclass(frozen=True)
class Estimate:
    """Bias², variance and error, which are the last axis of each array. The first is the model."""

    value: np.ndarray
    left_out: np.ndarray  # (model, branch, term): from all branches but that one
    early: np.ndarray  # (model, step, term): from the first few branches

    @property
    def standard_error(self) -> np.ndarray:
        return jackknife_error(self.left_out)


def estimates(totals: Totals, loss: Loss, n_resamples: int) -> tuple[Estimate, Estimate]:
    """The plain estimate and the corrected one. NaN where too few rows were predicted to tell."""
    weight, bias, variance, weight_twice, bias_twice, misbooked = np.moveaxis(totals.terms, -1, 0)
    n_branches = min(BRANCHES, n_resamples)
    with np.errstate(invalid="ignore", divide="ignore"):
        plain = _estimate(bias / weight, variance / weight, n_branches)
        if loss.quadratic:
            corrected_bias = (bias_twice - misbooked) / weight_twice
            corrected_variance = (variance + misbooked) / weight_twice
            return plain, _estimate(corrected_bias, corrected_variance, n_branches)
    shift = (n_branches - 1) * (plain.value - plain.left_out.mean(axis=1))  # the jackknife's correction
    return plain, Estimate(plain.value + shift, plain.left_out + shift[:, None], plain.early)


def jackknife_error(left_out: np.ndarray) -> np.ndarray:
    """The standard error, from estimates along axis 1 that each lack one branch."""
    return np.sqrt((left_out.shape[1] - 1) * left_out.var(axis=1))


def student(degrees_of_freedom: Any, chance: float = CHANCE) -> Any:
    """How many standard errors an interval reaches to each side, by default at 95%."""
    return stdtrit(degrees_of_freedom, 1 - chance / 2)


def reach(n_resamples: int) -> float:
    """The same for a Monte Carlo error, which rests on the branches."""
    return float(student(min(BRANCHES, n_resamples) - 1))


def within(tol: float, corrected: Estimate, n_resamples: int) -> np.ndarray:
    """For each model: whether, at 95%, all its terms are within `tol` × error of their limits."""
    return (reach(n_resamples) * corrected.standard_error <= tol * corrected.value[:, 2:]).all(axis=1)


def rounds(cap: int, looks_early: bool) -> Iterator[int]:
    """The B at which accuracy is judged: 40, then half as many again in whole tens, and at last the cap."""
    if looks_early and cap > EARLY_ROUND:
        yield EARLY_ROUND
    size = FIRST_ROUND
    while size < cap:
        yield size
        size += ceil(size / 2 / BRANCHES) * BRANCHES
    yield cap


def early_sizes(n_resamples: int) -> list[int]:
    """How many replicates each of the early estimates rests on."""
    full, rest = divmod(n_resamples, BRANCHES)
    return [g * full + min(g, rest) for g in EARLY if g < n_resamples]


def _estimate(bias: np.ndarray, variance: np.ndarray, n_branches: int) -> Estimate:
    views = np.stack([bias, variance, bias + variance], axis=-1)
    return Estimate(views[:, 0], views[:, 1 : 1 + n_branches], views[:, 1 + n_branches :])
