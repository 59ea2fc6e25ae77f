"""Gaps between errors on the same rows: of two models, or of a model and the best constant.

A gap is known better than either error, since a hard row is hard for both.
"""

from dataclasses import dataclass

import numpy as np

from daskboot.outcome import Outcome
from daskboot.stats.baseline import pooled_mean
from daskboot.stats.means import N_SUMMANDS, Mean, RunningMean, widening
from daskboot.stats.uncertainty import Estimate, jackknife_error, reach

# Their places on the last axis of an estimate.
VARIANCE = 1
ERROR = 2
ROUNDING = 1e-9  # Equal models from different engines differ by this share of the error, and so does the margin.


@dataclass(frozen=True)
class Gaps:
    value: np.ndarray
    monte_carlo_se: np.ndarray  # from the finite number of resamples
    rows_se: np.ndarray  # from the choice of rows, if they were independent
    margin: np.ndarray  # of the 95% interval, by both, and widened since they are not
    significant: np.ndarray


def between_models(outcome: Outcome, answer: Estimate, first: np.ndarray, second: np.ndarray) -> Gaps:
    """For each pair, the first one's error minus the second's."""
    means = [RunningMean() for _ in first]
    for block in outcome.blocks:
        errors = block.terms.bias_squared + block.terms.variance
        scored = block.terms.n_oob > 0
        for mean, one, other in zip(means, first, second, strict=True):
            mean.add(errors[one] - errors[other], block.weights_of(scored[one] & scored[other]), block.groups)
    left_out = answer.left_out[first] - answer.left_out[second]
    factors = _widenings(outcome, answer)
    factor = np.maximum(factors[first], factors[second])
    return _gaps(outcome, answer.value[first, ERROR], answer.value[second, ERROR], left_out, means, factor)


def to_baseline(outcome: Outcome, answer: Estimate, models: list[int], baseline_error: float) -> Gaps:
    """Each model's error minus that of the best constant."""
    constant = pooled_mean(outcome.totals.targets)
    means = [RunningMean() for _ in models]
    for block in outcome.blocks:
        of_constant = outcome.tally.loss.of_constant(block.y, constant)
        for mean, model in zip(means, models, strict=True):
            errors = block.terms.bias_squared[model] + block.terms.variance[model]
            mean.add(errors - of_constant, block.weights_of(block.terms.n_oob[model] > 0), block.groups)
    factor = _widenings(outcome, answer)[models]
    return _gaps(outcome, answer.value[models, ERROR], baseline_error, answer.left_out[models], means, factor)


def _widenings(outcome: Outcome, answer: Estimate) -> np.ndarray:
    """For each model. Test rows train no fit, so they are independent."""
    errors = answer.value[:, ERROR]
    if outcome.plan.data.n_test_rows:
        return np.ones(len(errors))
    shares = np.divide(answer.value[:, VARIANCE], errors, out=np.zeros(len(errors)), where=errors > 0)
    return widening(shares.clip(0, 1))


def _gaps(
    outcome: Outcome,
    errors: np.ndarray,
    others: np.ndarray | float,
    left_out: np.ndarray,
    means: list[RunningMean],
    factor: np.ndarray,
) -> Gaps:
    of_rows = Mean.of(np.reshape([mean.sums for mean in means], (-1, N_SUMMANDS)).T)
    monte_carlo_se = jackknife_error(left_out)[:, ERROR]
    margin = np.hypot(reach(outcome.n_resamples) * monte_carlo_se, factor * of_rows.margin)
    value = errors - others
    significant = np.abs(value) > np.maximum(margin, ROUNDING * errors)
    return Gaps(value, monte_carlo_se, of_rows.standard_error, margin, significant)
