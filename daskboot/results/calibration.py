"""Whether rows turn out as predicted: the observed mean in each range of the average prediction.

A quantile is not meant to match the mean. It is right if that share of the rows lies at or below it.
"""

import numpy as np
import pandas as pd

from daskboot.errors import InputError
from daskboot.outcome import Outcome
from daskboot.results.segments import DECILES, edge_step, require_bins
from daskboot.results.units import Units
from daskboot.stats.losses import Pinball
from daskboot.stats.means import Mean, RunningMean
from daskboot.stats.uncertainty import student


def calibration_table(outcome: Outcome, model: int, bins: int | None) -> pd.DataFrame:
    require_bins(bins)
    if not outcome.predicts_one_number:
        raise InputError("Calibration needs one number for each row: one target, or two classes under loss='brier'.")
    is_quantile = isinstance(outcome.tally.loss, Pinball)
    edges = _edges(outcome, model, bins or DECILES)
    n_ranges = len(edges) + 1
    observed = [RunningMean() for _ in range(n_ranges)]
    n_rows = np.zeros(n_ranges, int)
    predicted = np.zeros(n_ranges)
    units = Units(outcome)
    for block in outcome.blocks:
        codes = units.of(block)
        scored = block.terms.n_oob[model] > 0
        weights = block.weights_of(scored)
        prediction = block.terms.prediction[model][:, -1]
        ranges = np.searchsorted(edges, prediction)
        n_rows += np.bincount(ranges[scored], minlength=n_ranges)
        predicted += np.bincount(ranges, weights * prediction, n_ranges)
        values = block.y.ravel() <= prediction if is_quantile else block.y.ravel()
        for at, mean in enumerate(observed):
            own = ranges == at
            mean.add(values[own], weights[own], None if codes is None else codes[own])
    means = Mean.of(np.array([mean.sums for mean in observed]).T)
    low, high = _bounds(means, is_share=is_quantile or outcome.classes is not None)
    with np.errstate(invalid="ignore"):
        columns = {
            "n_rows": n_rows,
            "predicted": predicted / means.weight,
            "covered" if is_quantile else "observed": means.value,
            "low": low,
            "high": high,
        }
    return pd.DataFrame(columns)[means.weight > 0].reset_index(drop=True)


def _edges(outcome: Outcome, model: int, n_ranges: int) -> np.ndarray:
    step = edge_step(outcome)
    samples = [
        block.terms.prediction[model][block.terms.n_oob[model] > 0, -1][::step].copy() for block in outcome.blocks
    ]
    return np.unique(np.quantile(np.concatenate(samples), np.linspace(0, 1, n_ranges + 1)[1:-1], method="lower"))


def _bounds(means: Mean, is_share: bool) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval. A share gets Wilson's, which stays within 0 and 1 and is not empty where no row is positive."""
    if not is_share:
        return means.value - means.margin, means.value + means.margin
    share = means.value
    with np.errstate(invalid="ignore", divide="ignore"):
        # As many independent rows would give the same standard error.
        size = np.where(means.standard_error > 0, share * (1 - share) / means.standard_error**2, means.n_units)
        pull = student(means.n_units - 1) ** 2 / size
        centre = (share + pull / 2) / (1 + pull)
        margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return (centre - margin).clip(0, 1), (centre + margin).clip(0, 1)
