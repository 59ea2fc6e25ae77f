"""What each remedy would gain in a score. Its interval is widened as much as that of its gain in the loss is."""

import numpy as np

from daskboot.stats.diagnosis.measurements import Measurements
from daskboot.stats.diagnosis.reference import Interval, ratio
from daskboot.stats.diagnosis.remedies import MORE_ROWS, Remedy
from daskboot.stats.diagnosis.standings import MODEL, SMALLER, UNTUNED, Choice, Standings, tuning_gains
from daskboot.stats.uncertainty import student

MOST_WIDENING = 2.5  # A larger one only shows that the two sets of predictions hardly differ in their losses.


def score_gains(
    measured: Measurements, remedies: dict[str, Remedy], in_score: Standings, in_loss: Standings, deciding: Standings
) -> dict[str, Interval]:
    """Without the remedies for which the score is not defined."""
    gains = {}
    for name, remedy in remedies.items():
        if name in MORE_ROWS:
            gains[name] = _with_more_rows(remedy.gain, in_score, in_loss)
            continue
        before = UNTUNED if name == "tuning" else MODEL
        of_score, of_loss = (each[remedy.chosen or name] - each[before] for each in (in_score, in_loss))
        gain = float(of_score.mean())
        if name == "tuning" and measured.tuning:
            choice = Choice.among(tuning_gains(measured, deciding), measured.tuning.n_changes)
            gain = choice.honest_gain(tuning_gains(measured, in_score))
        widening = np.clip(ratio(remedy.gain.high - remedy.gain.value, _margin(of_loss)), 1, MOST_WIDENING)
        margin = float(widening * _margin(of_score))
        gains[name] = Interval(gain, gain - margin, gain + margin)
    return {name: gain for name, gain in gains.items() if np.isfinite([gain.low, gain.high]).all()}


def _with_more_rows(in_the_loss: Interval, in_score: Standings, in_loss: Standings) -> Interval:
    """The score is taken to go on moving with the loss as it has from half of the rows to all."""
    if SMALLER not in in_loss or not (of_loss := in_loss[MODEL] - in_loss[SMALLER]).mean() > _margin(of_loss):
        return Interval(np.nan, np.nan, np.nan)
    of_score = in_score[MODEL] - in_score[SMALLER]
    slope = float(of_score.mean() / of_loss.mean())
    margin = _margin(of_score - slope * of_loss) / of_loss.mean()
    corners = np.outer([slope - margin, slope + margin], [in_the_loss.low, in_the_loss.high])
    return Interval(slope * in_the_loss.value, float(corners.min()), float(corners.max()))


def _margin(parts: np.ndarray) -> float:
    return float(student(len(parts) - 1) * parts.std(ddof=1) / np.sqrt(len(parts))) if len(parts) > 1 else np.nan
