"""Splitting the error into noise, Bias² and Variance."""

from dataclasses import dataclass
from math import hypot

import numpy as np

from daskboot.stats.diagnosis.few_rows import RowSupply
from daskboot.stats.diagnosis.reference import ONE_SIDED, Interval, Reference, ratio


@dataclass(frozen=True)
class DiagnosisTerms:
    intervals: dict[str, Interval]  # of error, variance, bias_squared, noise and baseline_error
    gap: float  # how far the best predictions are below the model's error. It is negative if they are above.
    gap_error: float  # the standard errors of that,
    bias_error: float  # and of Bias²

    def __getitem__(self, term: str) -> float:
        return self.intervals[term].value


def split_error(
    model: Reference, blend_losses: np.ndarray, other_losses: list[np.ndarray], best_gain: float
) -> DiagnosisTerms:
    """The noise is at most the error of the blend, of the baseline, of each other model, and of the best remedy.

    The blend is nearly always the best of them, but one wild prediction of one model can ruin it.
    """
    sample = model.sample
    best_losses = min([blend_losses, *other_losses], key=sample.mean)
    to_all_rows = ratio(model.measured.folds_error, sample.mean(model.losses))
    ceiling = max(min(to_all_rows * sample.mean(best_losses), model.error - best_gain), 0.0)
    gap = model.error - ceiling
    # The best may be a twin of the model. Their gap is then known exactly, but says no more than the blend's does.
    rows_error = max(sample.standard_error(model.losses - losses) for losses in (blend_losses, best_losses))
    gap_error = hypot(to_all_rows * rows_error * model.widening, model.training_luck)

    variance_error = model.relative_error_of_variance()
    blend_gap = model.error - to_all_rows * sample.mean(blend_losses)
    variance = model.variance
    if model.rows is RowSupply.MANY:  # With few rows, the blend has much Variance of its own.
        variance = _reconciled(variance, variance_error, blend_gap)
    noise = min(ceiling, model.error - variance)
    bias = max(model.error - variance - noise, 0.0)
    bias_error = hypot(gap_error, variance * variance_error)
    bias_margin = sample.reach * bias_error

    of_best = sample.scatter(best_losses)
    of_baseline = sample.scatter(model.measured.baseline_losses)
    intervals = {
        "error": model.error_interval(),
        "variance": model.variance_interval(variance),
        "bias_squared": Interval(bias, max(bias - bias_margin, 0.0), bias + bias_margin),
        # Its upper end is the ceiling's, since Error − Variance can be lower by chance alone.
        "noise": Interval(noise, model.interval(noise, of_best).low, model.interval(ceiling, of_best).high),
        "baseline_error": model.interval(model.measured.baseline_error, of_baseline, model.to_all_rows),
    }
    return DiagnosisTerms(intervals, gap, gap_error, bias_error)


def _reconciled(variance: float, relative_error: float, gap: float) -> float:
    """Variance, lowered within its uncertainty where it would put the noise far below the error of the blend.

    The blend is `gap` better than the model. The more of the Variance it has removed, the less of its own error
    can still be variance, and the likelier it is that the rest was measured too high.
    """
    if not 0 < gap < variance:
        return variance
    return variance - gap / variance * min(variance - gap, ONE_SIDED * relative_error * variance)
