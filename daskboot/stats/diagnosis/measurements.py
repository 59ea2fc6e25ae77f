"""What the fits of a diagnosis measured. Its terms, remedies and verdict follow from nothing else."""

from dataclasses import dataclass

import numpy as np

from daskboot.stats.diagnosis.curve import Curve
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.means import Mean


@dataclass(frozen=True)
class Member:
    """A model's held-out predictions for the rows of the sample."""

    name: str
    folds: np.ndarray  # from cross-validation
    bagged: np.ndarray  # the mean of the out-of-bag predictions


@dataclass(frozen=True)
class Tuning:
    """The model's held-out predictions under its own settings and under others, all from the same folds."""

    sample: Sample  # some rows of the diagnosis's own
    own: np.ndarray
    candidates: dict[int, np.ndarray]  # under their positions in the plan
    n_changes: np.ndarray  # how many parameters each of them changes


@dataclass(frozen=True)
class Measurements:
    """The means are over all rows, and the arrays have the rows of the sample."""

    n_rows: int  # that the model is trained on
    n_scored: int  # that the folds predict: all rows, or those of one hold-out
    n_features: int
    sample: Sample
    baseline_error: float
    baseline_losses: np.ndarray
    folds: Mean  # of the losses in cross-validation
    folds_error: float  # their mean, corrected for the luck of a hold-out's rows
    bootstrap_variance: float  # the base method's corrected terms
    bagged_error: float
    monte_carlo_error: tuple[float, float]  # of the variance, and of the bagged error
    row_variances: np.ndarray
    row_bagged_errors: np.ndarray
    apart: np.ndarray  # for each shuffle: the variance between fits on disjoint halves,
    within: np.ndarray  # and between bootstraps of one half
    curve: Curve | None
    is_forecast: bool  # Its curve is of longer histories, which drift can make useless, and is never projected.
    smaller_fits: np.ndarray | None  # the predictions of the curve's last step before the folds
    model: Member
    panel: list[Member]
    tuning: Tuning | None
