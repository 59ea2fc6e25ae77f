"""From what a diagnosis measured to its terms, remedies and verdict. docs/diagnose.md gives the formulas."""

from dataclasses import dataclass, replace
from functools import partial
from math import exp, hypot, log, sqrt

import numpy as np

from daskboot.stats.diagnosis.combining import blend, recalibrated
from daskboot.stats.diagnosis.curve import Curve
from daskboot.stats.diagnosis.sample import Sample

MORE_ROWS = {"rows_2x": 2, "rows_4x": 4}

# The next seven were set by the simulation in benchmarks/diagnosis.py.
# Rows also train the fits that predict other rows, so their losses are not independent. That adds to the variance
# of a mean in proportion to the share of the error that is Variance: for 1-NN, at a half, it more than doubles.
SHARED_TRAINING = 3.0
FACTOR_SPREAD = 0.35  # of the logarithm of the bootstrap's calibration factor, over models: 1 to 1.7 is usual
VARIANCE_SLACK = 0.08  # the relative error that is left because the factor is measured at half the size
GAIN_SLACK = 0.07  # of Variance: how far the luck of one training set moves a gap between two models
PARAMETER_SLACK = 1.5  # of Error / units: the same for the few parameters that any fit has to learn
LINE_SLACK = 4.0  # of Error / units: a line learnt beside the model cannot see the model's own luck in level and slope
CURVE_SLACK = 0.25  # of a projected gain: the standard error that is left because real curves are no power laws

CHOSEN_REACH = 1.25  # widens the interval of the panel's best, which being chosen flatters (Bonferroni, for 4)
ONE_SIDED = 1.645  # standard errors, for a bound that holds at 95%

LITTLE_ERROR = 0.05  # What is left to gain is little under this share of the error,
LITTLE_SIGNAL = 0.1  # if it is also under this share of all that there is to learn.
NO_SIGNAL = 0.05  # the share of the baseline's error that the features must be shown not to explain
NEGLIGIBLE_SIGNAL = 0.002  # Below this, a signal is none even if very many rows make it significant.
SIGNIFICANT_SIGNAL = 10.0  # of rows × R², which a blend of models reaches on pure noise in about 1 table of 20


@dataclass(frozen=True)
class Member:
    """A model's held-out predictions for the rows of the sample."""

    name: str
    folds: np.ndarray  # from cross-validation
    bagged: np.ndarray  # the mean of those out of bag


@dataclass(frozen=True)
class Measurements:
    """The means are over all rows, and the arrays have the rows of the sample."""

    n_rows: int
    sample: Sample
    baseline_error: float
    folds_error: float
    bootstrap_variance: float  # the base method's corrected terms
    bagged_error: float
    monte_carlo_error: tuple[float, float]  # of those two
    row_variances: np.ndarray
    row_bagged_errors: np.ndarray
    apart: np.ndarray  # for each shuffle: the variance between fits on disjoint halves,
    within: np.ndarray  # and between bootstraps of one half
    curve: Curve | None
    model: Member
    panel: list[Member]


@dataclass(frozen=True)
class Figure:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Remedy:
    gain: Figure  # in the units of the loss
    cut: Figure  # as a share of the error, which is surer: the rows' luck moves both errors together
    model: str = ""  # for `other_model`


@dataclass(frozen=True)
class Findings:
    terms: dict[str, Figure]  # error, variance, bias_squared, noise and baseline_error
    remedies: dict[str, Remedy]  # without those that could not be measured
    verdict: str


def findings(measured: Measurements) -> Findings:
    return _Analysis(measured).findings()


class _Analysis:
    def __init__(self, measured: Measurements) -> None:
        self.measured = measured
        self.sample = measured.sample
        self.reach = self.sample.reach
        self.losses = self.sample.losses(measured.model.folds)
        self.to_all_rows = sqrt(len(self.losses) / measured.n_rows)  # turns the sample's standard errors into theirs
        # Cross-validation fits on 95% of the rows. The curve tells what the last 5% bring.
        self.last_rows = 1.0 if measured.curve is None else measured.curve.factors(np.array([measured.n_rows]))[0]
        self.error = float(measured.folds_error * self.last_rows)
        factor, self.factor_error = _calibration(measured.apart, measured.within)
        self.variance = min(max(measured.bootstrap_variance, 0) * factor, self.error)
        self.widening = sqrt(1 + SHARED_TRAINING * _ratio(self.variance, self.error))
        n_units = self.sample.n_units
        self.luck = hypot(GAIN_SLACK * self.variance, PARAMETER_SLACK * self.error / n_units)

    def findings(self) -> Findings:
        members = (self.measured.model, *self.measured.panel)
        blend_of = partial(blend, self.sample, [each for member in members for each in (member.folds, member.bagged)])
        blend_losses = self.sample.losses(self.sample.cross_fitted(blend_of))
        gap, gap_error = self._gap(blend_losses)
        variance_error = self._variance_error()
        self.variance = _reconciled(self.variance, variance_error, gap)
        noise = min(self.error - gap, self.error - self.variance)
        bias = max(self.error - self.variance - noise, 0.0)
        bias_error = hypot(gap_error, self.variance * variance_error)
        terms = {
            "error": self._positive(self.error, self._relative_error(self.losses) * self.to_all_rows * self.widening),
            "variance": self._positive(self.variance, variance_error),
            "bias_squared": Figure(bias, max(bias - self.reach * bias_error, 0.0), bias + self.reach * bias_error),
            "noise": self._noise(noise, self.error - gap, blend_losses),
            "baseline_error": self._baseline(),
        }
        signal = _Signal.of(self.sample, blend_of(np.ones(len(self.losses), bool)))
        return Findings(terms, self._remedies(), self._verdict(signal, noise, gap, gap_error, bias_error))

    def _variance_error(self) -> float:
        """The relative standard error of Variance."""
        measured = self.measured
        rows = self._relative_error(measured.row_variances) * self.to_all_rows * self.widening
        # It grows with the noise that these rows happen to have, which is as uncertain as the error is.
        level = self._relative_error(self.losses) * self.to_all_rows
        resamples = _ratio(measured.monte_carlo_error[0], measured.bootstrap_variance)
        return hypot(self.factor_error, rows, level, resamples, VARIANCE_SLACK)

    def _noise(self, noise: float, blend_error: float, blend_losses: np.ndarray) -> Figure:
        """Its upper end is the blend's: Error − Variance can be lower by chance alone."""
        relative_error = self._relative_error(blend_losses)
        high = self._positive(max(noise, blend_error), relative_error).high
        return Figure(noise, self._positive(noise, relative_error).low, high)

    def _baseline(self) -> Figure:
        targets = self.sample.targets
        constant = np.broadcast_to(np.average(targets, axis=0, weights=self.sample.weights), targets.shape)
        relative_error = self._relative_error(self.sample.losses(constant)) * self.to_all_rows
        return self._positive(self.measured.baseline_error, relative_error)

    def _remedies(self) -> dict[str, Remedy]:
        measured = self.measured
        remapped = self.sample.cross_fitted(partial(recalibrated, self.sample, measured.model.folds))
        line_luck = hypot(self.luck, LINE_SLACK * self.error / self.sample.n_units)
        remedies = {"bagging": self._bagging(), "recalibration": self._switching_to(remapped, 1.0, line_luck)}
        if measured.panel:
            best = min(measured.panel, key=lambda member: self.sample.mean(self.sample.losses(member.folds)))
            remedies["other_model"] = replace(self._switching_to(best.folds, CHOSEN_REACH, self.luck), model=best.name)
        if measured.curve is not None:
            remedies |= {name: self._projected(measured.curve, times) for name, times in MORE_ROWS.items()}
        return remedies

    def _bagging(self) -> Remedy:
        measured = self.measured
        other_error = hypot(measured.monte_carlo_error[1], self.luck)
        return self._remedy(measured.bagged_error, measured.row_bagged_errors, self.to_all_rows, other_error)

    def _switching_to(self, predictions: np.ndarray, widening: float, other_error: float) -> Remedy:
        """These too come from fits on 95% of the rows, and are taken to gain as much from the rest."""
        losses = self.sample.losses(predictions)
        error = self.error * _ratio(self.sample.mean(losses), self.sample.mean(self.losses))
        return self._remedy(error, losses, widening, other_error)

    def _remedy(self, error: float, losses: np.ndarray, widening: float, other_error: float) -> Remedy:
        """`losses` are the rows' under the remedy, and `other_error` is a standard error that they do not show."""
        widening *= self.widening * self.reach
        ratio = _ratio(error, self.error)
        gain = self.error - error
        gain_reach = hypot(widening * self.sample.standard_error(self.losses - losses), self.reach * other_error)
        cut_reach = hypot(
            widening * self.sample.standard_error(ratio * self.losses - losses), self.reach * ratio * other_error
        )
        cut = _ratio(gain, self.error)
        cut_reach = _ratio(cut_reach, self.error)
        return Remedy(
            gain=Figure(gain, gain - gain_reach, gain + gain_reach),
            cut=Figure(cut, cut - cut_reach, min(cut + cut_reach, 1.0)),
        )

    def _projected(self, curve: Curve, times: int) -> Remedy:
        sizes = self.measured.n_rows * np.array([1, times])
        now, then = curve.factors(sizes)
        redrawn = curve.redrawn_factors(sizes)
        share = 1 - then / now
        low, high = np.quantile(1 - redrawn[:, 1] / redrawn[:, 0], [0.025, 0.975])
        # A flat curve on these rows does not rule out a gain as large as their Variance allows.
        slack = self.reach * CURVE_SLACK * max(share, _ratio(self.variance, self.error) * (1 - 1 / times))
        low = share - hypot(max(share - low, 0), slack)
        high = min(share + hypot(max(high - share, 0), slack), 1)
        cut = Figure(float(share), float(low), float(high))
        return Remedy(Figure(self.error * cut.value, self.error * cut.low, self.error * cut.high), cut)

    def _gap(self, losses: np.ndarray) -> tuple[float, float]:
        """How far these losses are below the model's error, and the standard error of that."""
        scale = _ratio(self.measured.folds_error, self.sample.mean(self.losses))  # from the sample to all rows
        rows_error = scale * self.sample.standard_error(self.losses - losses) * self.widening
        return self.error - scale * self.sample.mean(losses), hypot(rows_error, self.luck)

    def _verdict(self, signal: "_Signal", noise: float, gap: float, gap_error: float, bias_error: float) -> str:
        """Each verdict but the last needs evidence. A gap that is not significant is not taken for none."""
        if signal.at_most < (NEGLIGIBLE_SIGNAL if signal.significant else NO_SIGNAL):
            return "no_signal"
        if not signal.significant:
            return "unclear"
        at_most = max(self.variance, gap + ONE_SIDED * gap_error)
        to_learn = self.measured.baseline_error - noise
        if at_most <= LITTLE_ERROR * self.error and self.error - noise <= LITTLE_SIGNAL * to_learn:
            return "little_to_gain"
        # The larger term is named unless the other could well be twice its size.
        bias = gap - self.variance
        if bias > self.variance and bias - ONE_SIDED * bias_error > self.variance / 2:
            return "bias"
        if bias <= self.variance and bias + ONE_SIDED * bias_error < 2 * self.variance:
            return "variance"
        return "unclear"

    def _relative_error(self, values: np.ndarray) -> float:
        return _ratio(self.sample.standard_error(values), self.sample.mean(values))

    def _positive(self, value: float, relative_error: float) -> Figure:
        """A mean of losses is skewed, so its interval is even about its logarithm."""
        factor = exp(self.reach * relative_error)
        return Figure(value, value / factor, value * factor)


@dataclass(frozen=True)
class _Signal:
    """How much of the baseline's squared error the best blend explains."""

    significant: bool
    at_most: float

    @classmethod
    def of(cls, sample: Sample, blended: np.ndarray) -> "_Signal":
        departures = sample.targets - np.average(sample.targets, axis=0, weights=sample.weights)
        total = sample.mean((departures**2).sum(axis=1))
        if not total:
            return cls(False, 0.0)
        explained = max(1 - sample.mean(((sample.targets - blended) ** 2).sum(axis=1)) / total, 0.0)
        # Groups and weights make rows count for less: for as many independent ones as would pin the mean as well.
        error_of_mean = sum(sample.standard_error(column) ** 2 for column in departures.T)
        n_independent = min(len(departures), total / error_of_mean) if error_of_mean else len(departures)
        at_most = (sqrt(explained) + ONE_SIDED / sqrt(n_independent)) ** 2
        return cls(n_independent * explained > SIGNIFICANT_SIGNAL * (1 - explained), at_most)


def _reconciled(variance: float, relative_error: float, gap: float) -> float:
    """Variance, lowered within its uncertainty where it would put the noise far below the blend's error.

    The blend is `gap` better than the model. The more of the Variance it has removed, the less of its own error can
    still be variance, and the likelier it is that the rest was measured too high.
    """
    if not 0 < gap < variance:
        return variance
    return variance - gap / variance * min(variance - gap, ONE_SIDED * relative_error * variance)


def _calibration(apart: np.ndarray, within: np.ndarray) -> tuple[float, float]:
    """The true variance over the bootstrap's, drawn toward 1 where it is uncertain, and its relative error."""
    if not (apart.sum() > 0 and within.sum() > 0):
        return 1.0, FACTOR_SPREAD
    squared_error = np.var(apart / apart.mean() - within / within.mean(), ddof=1) / len(apart)
    trust = FACTOR_SPREAD**2 / (FACTOR_SPREAD**2 + squared_error)
    return exp(trust * log(apart.mean() / within.mean())), sqrt(trust * squared_error)


def _ratio(part: float, whole: float) -> float:
    """Zero where a model makes no error at all."""
    return part / whole if whole > 0 else 0.0
