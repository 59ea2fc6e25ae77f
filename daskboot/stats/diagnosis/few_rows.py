"""Variance and the learning curve where there are few rows for each of a model's parameters.

Least squares with p parameters on m rows errs noise / (1 − p/m), and the share p/m of that is Variance. Near m = p the
error has a pole. Bootstraps and halves of the rows may lie at the pole or beyond it, and then say nothing of all rows.
"""

from enum import Enum, auto
from math import sqrt

import numpy as np

from daskboot.stats.diagnosis.measurements import Measurements
from daskboot.stats.diagnosis.sample import Sample

LARGEST_SHARE = 0.98  # At 1 the error is infinite, and no figure would follow.
FEW_ROWS_SHARE = 0.1  # Under this share of Variance there are over ten rows a parameter, and bootstraps serve.
RISE = 1.1  # times the error of a smaller fit: the largest fits are then on no falling curve
FALL = 0.9  # With more features than rows, the curve is trusted only if their error is below this.
INTERPOLATING_FACTOR = 2.3  # of the bootstrap's calibration: least squares beyond the pole has 3, a neighbour 1.7


class RowSupply(Enum):
    """How the rows compare with the model's parameters."""

    MANY = auto()
    FEW = auto()  # but more than the parameters
    TOO_FEW = auto()  # The model passes through every row, and more rows would first bring it nearer to the pole.


def rows_for_parameters(measured: Measurements, share: float, factor: float) -> RowSupply:
    """`share` is that of `nested_share`, and `factor` the true Variance over the bootstrap's, on half of the rows."""
    if (curve := measured.curve) is None or share < FEW_ROWS_SHARE or measured.is_forecast:
        return RowSupply.MANY
    limit = FALL if measured.n_features >= curve.sizes[-1] else RISE
    if factor > INTERPOLATING_FACTOR and curve.errors[-1] > limit * curve.errors[:-1].min():
        # The errors look the same just before the pole and just after it. The number of features tells the side.
        return RowSupply.FEW if curve.sizes[-2] < measured.n_features < curve.sizes[-1] else RowSupply.TOO_FEW
    # Near the pole, bootstraps vary more than fits on fresh rows can.
    is_inflated = measured.bootstrap_variance > min(factor, 1) * share * measured.folds_error
    return RowSupply.FEW if is_inflated else RowSupply.MANY


def nested_share(measured: Measurements) -> float:
    """The share of Variance in the folds' error: right for least squares, and else about the most that it can be."""
    if measured.curve is None or measured.smaller_fits is None:
        return 1.0
    overlap = measured.curve.sizes[-2] / measured.curve.sizes[-1]
    return variance_share(measured.sample, measured.model.folds, measured.smaller_fits, overlap)


def variance_share(sample: Sample, larger: np.ndarray, smaller: np.ndarray, overlap: float) -> float:
    """The share of the larger fits' error that is Variance, from how far they differ from fits on part of their rows.

    The fits' misses have a mean product c. With errors e₁ and e₂, and x for the part that no training row moves, least
    squares obeys (1 − x/c)² = overlap × (1 − x/e₁)(1 − x/e₂) on both sides of the pole. So does a nearest neighbour.
    Trees lose their likeness faster as rows change, so for them the share comes out too high.
    """
    error = sample.mean(sample.losses(larger))
    if not error > 0:
        return 0.0
    # The rest is in multiples of that error. But for chance, the two errors differ by no more than the fits do.
    distance = 4 * sample.mean(sample.variances(larger, smaller)) / error
    smaller_error = float(np.clip(sample.mean(sample.losses(smaller)) / error, 1 - distance, 1 + distance))
    product = (1 + smaller_error - distance) / 2
    if not product > 0:
        return LARGEST_SHARE
    a = 1 / product**2 - overlap / smaller_error
    b = 2 / product - overlap * (1 + 1 / smaller_error)
    c = 1 - overlap
    unmoved = 2 * c / (b + sqrt(max(b * b - 4 * a * c, 0)))  # the smaller root of a x² − b x + c
    return float(np.clip(1 - unmoved, 0, LARGEST_SHARE))


def error_factor(share: float, times: float) -> float:
    """By how much that many times the rows multiply the error of least squares, of which `share` is Variance."""
    return (1 - share) / (1 - share / times)
