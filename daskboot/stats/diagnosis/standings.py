"""How each set of held-out predictions stands in a score or in the loss, and choosing the best without flattering it.

A score such as AUC is no mean over rows. But the jackknife gives it a value for each part of the rows, and those
behave like independent terms of a mean. So one set of formulas serves the loss and every score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from daskboot.stats.diagnosis.combining import recalibrated, recalibrated_ahead
from daskboot.stats.diagnosis.measurements import Measurements
from daskboot.stats.diagnosis.sample import Sample

N_PARTS = 30  # Student's t is then near its limit, and each part costs one score of all the other rows.
N_CHOICES = 500  # bootstraps of the parts, on each of which the choice is made anew
PRICE_OF_A_CHANGE = 0.02  # of its gain, for each parameter that a setting moves, so that idle changes lose

# Each part's value, where higher is better, under the name of the predictions: those below, a panel member's own,
# or a tuning candidate's position in the plan.
Standings = dict[str, np.ndarray]
MODEL = "model"
BAGGED = "bagging"
RECALIBRATED = "recalibration"
SMALLER = "smaller fits"
UNTUNED = "untuned"

# From some predictions for a sample, a function that scores the rows of a mask.
Scorer = Callable[[Sample, np.ndarray], Callable[[np.ndarray], float]]


def standings(measured: Measurements, scorer: Scorer) -> Standings:
    sample = measured.sample
    model = measured.model
    if measured.is_forecast:
        on_a_line = recalibrated_ahead(sample, model.folds)
    else:
        on_a_line = recalibrated(sample, model.folds, sample.all_rows)
    predictions = {
        MODEL: model.folds,
        BAGGED: model.bagged,
        RECALIBRATED: on_a_line,
        **({} if measured.smaller_fits is None else {SMALLER: measured.smaller_fits}),
        **{member.name: member.folds for member in measured.panel},
    }
    found = {name: _jackknifed(sample, scorer(sample, each)) for name, each in predictions.items()}
    if tuning := measured.tuning:
        predictions = {UNTUNED: tuning.own} | {str(at): each for at, each in tuning.candidates.items()}
        found |= {name: _jackknifed(tuning.sample, scorer(tuning.sample, each)) for name, each in predictions.items()}
    return found


def by_loss(sample: Sample, predictions: np.ndarray) -> Callable[[np.ndarray], float]:
    """The loss as a `Scorer`."""
    losses = sample.weights * sample.losses(predictions)
    return lambda rows: -float(losses @ rows / (sample.weights @ rows))


def _jackknifed(sample: Sample, score: Callable[[np.ndarray], float]) -> np.ndarray:
    """Pseudo-values, moved so that their mean is the score of all rows."""
    parts = sample.units % N_PARTS
    with np.errstate(invalid="ignore", divide="ignore"):
        without_each = np.array([score(parts != part) for part in np.unique(parts)])
        return score(sample.all_rows) + (len(without_each) - 1) * (without_each.mean() - without_each)


def tuning_gains(measured: Measurements, found: Standings) -> np.ndarray:
    """(candidates, parts) over the model's own settings."""
    assert measured.tuning
    return np.array([found[str(at)] for at in measured.tuning.candidates]) - found[UNTUNED]


@dataclass(frozen=True)
class Choice:
    """The best of some candidates, and the best on each of many bootstraps of the parts (Tsamardinos and others)."""

    best: int
    winners: np.ndarray  # (bootstraps,)
    left_out: np.ndarray  # (bootstraps, parts)

    @classmethod
    def among(cls, gains: np.ndarray, n_changes: np.ndarray) -> Self:
        """From (candidates, parts) gains."""

        def best_of(means: np.ndarray) -> np.ndarray:
            return np.nan_to_num(means - PRICE_OF_A_CHANGE * n_changes * np.abs(means), nan=-np.inf).argmax(axis=-1)

        n_parts = gains.shape[1]
        counts = np.random.default_rng(0).multinomial(n_parts, np.full(n_parts, 1 / n_parts), N_CHOICES)
        return cls(int(best_of(gains.mean(axis=1))), best_of(counts @ gains.T), counts == 0)

    def honest_gain(self, gains: np.ndarray) -> float:
        """What choosing gains on parts that had no say in the choice. The gains may be in another score."""
        shortfalls = (gains[self.best] - gains[self.winners])[self.left_out]
        return float(gains[self.best].mean() - shortfalls.mean())
