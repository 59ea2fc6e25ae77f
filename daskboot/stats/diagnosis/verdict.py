"""The verdict. Each but "unclear" needs evidence, and a gap that is not significant is not taken for none."""

from dataclasses import dataclass
from math import sqrt
from typing import Literal, Self

import numpy as np

from daskboot.stats.diagnosis.reference import ONE_SIDED, ratio
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.diagnosis.terms import DiagnosisTerms
from daskboot.stats.losses import Pinball

Verdict = Literal["no_signal", "little_to_gain", "bias", "variance", "unclear"]

LITTLE_ERROR = 0.05  # What is left to gain is little under this share of the error,
LITTLE_SIGNAL = 0.1  # if it is also under this share of all that there is to learn.
NO_SIGNAL = 0.05  # the share of the baseline's error that the features must be shown not to explain
NEGLIGIBLE_SIGNAL = 0.002  # A weaker signal is none, even if very many rows make it significant.
SIGNIFICANT_SIGNAL = 10.0  # of rows × R², which a blend of models reaches on pure noise in about 1 table of 20


@dataclass(frozen=True)
class Signal:
    """How much of the baseline's squared error the best blend explains."""

    significant: bool
    at_most: float

    @classmethod
    def of(cls, sample: Sample, blended: np.ndarray) -> Self:
        departures = sample.targets - np.average(sample.targets, axis=0, weights=sample.weights)
        total = sample.mean((departures**2).sum(axis=1))
        if not total:
            return cls(significant=False, at_most=0.0)
        left = sample.mean(((sample.targets - blended) ** 2).sum(axis=1))
        if isinstance(sample.loss, Pinball):  # It grows as the misses do, and not as their squares.
            left = total * ratio(sample.mean(sample.losses(blended)), sample.mean(sample.losses(sample.constant))) ** 2
        explained = max(1 - left / total, 0.0)
        # Groups and weights make rows count for less: for as many independent ones as would pin the mean as well.
        n_independent: float = len(departures)
        if variance_of_mean := sum(sample.standard_error(column) ** 2 for column in departures.T):
            n_independent = min(n_independent, total / variance_of_mean)
        return cls(
            significant=n_independent * explained > SIGNIFICANT_SIGNAL * (1 - explained),
            at_most=(sqrt(explained) + ONE_SIDED / sqrt(n_independent)) ** 2,
        )


def verdict(terms: DiagnosisTerms, signal: Signal) -> Verdict:
    if signal.at_most < (NEGLIGIBLE_SIGNAL if signal.significant else NO_SIGNAL):
        return "no_signal"
    if not signal.significant:
        return "unclear"
    if _is_little_to_gain(terms):
        return "little_to_gain"
    # The larger term is named unless the other could well be twice its size.
    variance = terms["variance"]
    bias = terms.gap - variance  # unlike Bias², it may be negative
    margin = ONE_SIDED * terms.bias_error
    if bias > variance and bias - margin > variance / 2:
        return "bias"
    if bias <= variance and bias + margin < 2 * variance:
        return "variance"
    return "unclear"


def _is_little_to_gain(terms: DiagnosisTerms) -> bool:
    gain = terms["error"] - terms["noise"]
    gain_at_most = max(terms["variance"], terms.gap + ONE_SIDED * terms.gap_error)
    to_learn = terms["baseline_error"] - terms["noise"]
    return gain_at_most <= LITTLE_ERROR * terms["error"] and gain <= LITTLE_SIGNAL * to_learn
