"""The diagnosed model's error and Variance, against which the noise and every remedy are judged.

The constants here and in remedies.py were set by the simulation in benchmarks/diagnosis.py.
"""

from dataclasses import dataclass
from math import exp, hypot, log, sqrt

import numpy as np

from daskboot.stats.diagnosis.few_rows import FEW_ROWS_SHARE, RowSupply, error_factor, nested_share, rows_for_parameters
from daskboot.stats.diagnosis.measurements import Measurements
from daskboot.stats.margins import persistence, sharing
from daskboot.stats.means import Mean, bounds_of_loss

FACTOR_SPREAD = 0.35  # of the logarithm of the bootstrap's calibration factor, over models: 1 to 1.7 is usual
VARIANCE_SLACK = 0.08  # the relative error that is left because the factor is measured at half the size
WIDE_SLACK = 0.2  # the same with under ten rows a feature, where half the size is another kind of problem
GAIN_SLACK = 0.5  # of Variance × its lumpiness: how far the luck of one training set moves a gap between two models
PARAMETER_SLACK = 1.5  # of Error / units: the least such luck, from the few parameters that any fit has to learn
LUMP_SLACK = 0.25  # of the lumpiness: the relative error of Variance from the luck of one training set
SHARE_SLACK = 0.25  # the standard error of the log-odds of the share of Variance, where nested fits give it
UNSEEN_UNITS = 12  # the bad ones to leave room for. That covers 95% under Student's t with 3 degrees of freedom.
LARGEST_EXPONENT = 50  # Hardly more than one unit leaves any multiple possible, and a float must still hold it.

ONE_SIDED = 1.645  # standard errors, for a bound that holds at 95%


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% bounds."""

    value: float
    low: float
    high: float


class Reference:
    """The model as fitted on all rows."""

    def __init__(self, measured: Measurements) -> None:
        self.measured = measured
        self.sample = measured.sample
        self.losses = self.sample.losses(measured.model.folds)
        factor, self._factor_error = _calibration(measured.apart, measured.within)
        share = nested_share(measured)
        self.rows = rows_for_parameters(measured, share, factor)
        self.error, self.variance = _on_all_rows(measured, self.rows, share, factor)
        # Where the nested share has lowered Variance, the truth may lie anywhere between the two estimates.
        self._doubt = log(max(ratio(measured.bootstrap_variance * factor, self.variance), 1)) / 2

        # These two multiply a standard error over the sample's rows.
        self.to_all_rows = sqrt(len(self.losses) / measured.n_scored)
        # A row's single prediction shows half of the luck that the mean over a bootstrap's predictions hides.
        self.widening = float(sharing(ratio(self.variance, self.error) / 2, len(self.losses) / self.sample.n_units))
        if self.rows is not RowSupply.MANY:
            # The parameters use up that share of the rows, and the others measure the error.
            self.widening = max(self.widening, 1 / sqrt(1 - share))
        if measured.is_forecast:
            deviations = np.bincount(self.sample.units, self.sample.weights * (self.losses - measured.folds_error))
            alike = persistence(deviations @ deviations, np.sum(np.diff(deviations) ** 2), len(deviations))
            self.widening *= sqrt(alike)
        # The standard error of a gap to another model that comes from the training rows, which no row's loss shows.
        self._lumpiness = _lumpiness(measured.within)
        of_model = GAIN_SLACK * self._lumpiness * self.variance
        self.training_luck = max(of_model, PARAMETER_SLACK * self.error / self.sample.n_units)

    def interval(self, mean_loss: float, losses: Mean, widening: float = 1.0) -> Interval:
        """That of a mean loss whose rows scatter as these `losses` do, in proportion."""
        scale = widening * ratio(mean_loss, float(losses.value))
        margin = scale * losses.margin
        low, high = bounds_of_loss(self.sample.loss, np.array(mean_loss), margin, scale * losses.tail, UNSEEN_UNITS)
        return Interval(mean_loss, float(low), float(high))

    def error_interval(self) -> Interval:
        return self.interval(self.error, self.measured.folds, self.widening)

    def variance_interval(self, variance: float) -> Interval:
        """Even about the logarithm, but as far up as the error's: Variance grows with the noise."""
        factor = exp(min(self.sample.reach * self.relative_error_of_variance(), LARGEST_EXPONENT))
        return Interval(
            variance, variance / factor, variance * max(factor, ratio(self.error_interval().high, self.error))
        )

    def relative_error(self, values: np.ndarray) -> float:
        """The standard error of a mean over all rows, as a share of it, from the values of the sample's rows."""
        return ratio(self.sample.standard_error(values), self.sample.mean(values)) * self.to_all_rows

    def relative_error_of_variance(self) -> float:
        measured = self.measured
        of_noise = self.relative_error(self.losses)  # Variance grows with the noise that these rows happen to have.
        if self.rows is not RowSupply.MANY:
            return hypot(of_noise * self.widening, SHARE_SLACK)
        of_rows = self.relative_error(measured.row_variances) * self.widening
        of_resamples = ratio(measured.monte_carlo_error[0], measured.bootstrap_variance)
        slack = WIDE_SLACK if measured.n_features > FEW_ROWS_SHARE * measured.n_rows else VARIANCE_SLACK
        of_factor = hypot(self._factor_error, self._doubt)
        return hypot(of_factor, of_rows, of_noise, of_resamples, LUMP_SLACK * self._lumpiness, slack)

    def largest_share(self) -> float:
        """The share of the error that the worst row, group or block of the sample makes."""
        sample = self.sample
        worst = np.bincount(sample.units, sample.weights * self.losses).max()
        weight_of_all_rows = sample.weights.sum() * self.measured.n_scored / len(self.losses)
        return min(ratio(float(worst / weight_of_all_rows), self.measured.folds_error), 1.0)


def ratio(part: float, whole: float) -> float:
    """Zero where a model makes no error at all."""
    return part / whole if whole > 0 else 0.0


def _on_all_rows(measured: Measurements, rows: RowSupply, share: float, factor: float) -> tuple[float, float]:
    """Error and Variance. Cross-validation fits on 95% of the rows, and the last 5% change both."""
    error = measured.folds_error
    if (curve := measured.curve) is not None and rows is RowSupply.FEW:
        times = measured.n_rows / curve.sizes[-1]
        error *= error_factor(share, times)
        return error, error * share / times
    if curve is not None and not measured.is_forecast:
        error *= float(curve.factors(np.array([measured.n_rows]))[0])
    if rows is RowSupply.TOO_FEW:
        return error, error * share
    return error, min(max(measured.bootstrap_variance, 0) * factor, error * max(share, FEW_ROWS_SHARE))


def _lumpiness(within: np.ndarray) -> float:
    """How much the variance between two fits differs from one pair to the next, as a share of its mean.

    It is small where Variance is the sum of many accidents, as in a deep tree. It is large where a few decide it,
    such as the first splits of a shallow tree, and then one training set can be far luckier than another.
    """
    if len(within) < 2:
        return 1.0
    return min(ratio(float(within.std(ddof=1)), float(within.mean())), 1.0)


def _calibration(apart: np.ndarray, within: np.ndarray) -> tuple[float, float]:
    """The true variance over the bootstrap's, drawn toward 1 where it is uncertain, and its relative error."""
    if not (apart.sum() > 0 and within.sum() > 0):
        return 1.0, FACTOR_SPREAD
    squared_error = np.var(apart / apart.mean() - within / within.mean(), ddof=1) / len(apart)
    trust = FACTOR_SPREAD**2 / (FACTOR_SPREAD**2 + squared_error)
    return exp(trust * log(apart.mean() / within.mean())), sqrt(trust * squared_error)
