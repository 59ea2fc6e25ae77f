"""What each remedy would gain."""

from dataclasses import dataclass, replace
from functools import partial
from math import hypot

import numpy as np

from daskboot.stats.diagnosis.combining import recalibrated
from daskboot.stats.diagnosis.curve import Curve
from daskboot.stats.diagnosis.reference import Interval, Reference, ratio

MORE_ROWS = {"rows_2x": 2, "rows_4x": 4}
REMEDIES = ("bagging", "recalibration", "other_model", *MORE_ROWS)

CURVE_SLACK = 0.25  # of a projected gain: the standard error that is left because real curves are no power laws
CHOSEN_WIDENING = 1.25  # of the interval of the panel's best, which being chosen flatters (Bonferroni, for 4)


@dataclass(frozen=True)
class Remedy:
    gain: Interval  # in the units of the loss
    cut: Interval  # as a share of the error, which is surer: the rows' luck moves both errors together
    model: str = ""  # for `other_model`


def on_these_rows(model: Reference) -> dict[str, Remedy]:
    """The remedies that need no new data."""
    remedies = {"bagging": _bagging(model), "recalibration": _recalibration(model)}
    if model.measured.panel:
        remedies["other_model"] = _other_model(model)
    return remedies


def with_more_rows(model: Reference, variance: float) -> dict[str, Remedy]:
    if (curve := model.measured.curve) is None:
        return {}
    return {name: _projected(model, curve, times, variance) for name, times in MORE_ROWS.items()}


def _bagging(model: Reference) -> Remedy:
    measured = model.measured
    luck = hypot(measured.monte_carlo_error[1], model.training_luck)
    return _remedy(model, measured.bagged_error, measured.row_bagged_errors, model.to_all_rows, luck)


def _recalibration(model: Reference) -> Remedy:
    """The truth lies between a line that is judged on its own rows, and one that is judged on other rows.

    The first is flattered. The second is wronged: the model has made the misses of all rows cancel, so a line that
    mends the misses of some rows adds to those of the others.
    """
    sample = model.sample
    learn_line = partial(recalibrated, sample, model.measured.model.folds)
    on_own_rows = sample.losses(learn_line(sample.all_rows))
    on_other_rows = sample.losses(sample.cross_fitted(learn_line))
    losses = (on_own_rows + on_other_rows) / 2
    doubt = sample.mean(on_other_rows - losses)
    return _remedy(model, _error_on_all_rows(model, losses), losses, 1.0, hypot(model.training_luck, doubt))


def _other_model(model: Reference) -> Remedy:
    losses = {member.name: model.sample.losses(member.folds) for member in model.measured.panel}
    best = min(losses, key=lambda name: model.sample.mean(losses[name]))
    error = _error_on_all_rows(model, losses[best])
    return replace(_remedy(model, error, losses[best], CHOSEN_WIDENING, model.training_luck), model=best)


def _error_on_all_rows(model: Reference, losses: np.ndarray) -> float:
    """These losses too come from fits on 95% of the rows, which are taken to gain as much from the rest."""
    return model.error * ratio(model.sample.mean(losses), model.sample.mean(model.losses))


def _remedy(model: Reference, error: float, losses: np.ndarray, widening: float, luck: float) -> Remedy:
    """`losses` are the rows' under the remedy, and `luck` is a standard error that they do not show."""
    sample = model.sample

    def margin(share_left: float) -> float:
        """That of the gap between this share of the model's error and the remedy's error."""
        of_rows = sample.standard_error(share_left * model.losses - losses) * widening * model.widening
        return sample.reach * hypot(of_rows, share_left * luck)

    gain = model.error - error
    gain_margin = margin(1.0)
    cut = ratio(gain, model.error)
    cut_margin = ratio(margin(ratio(error, model.error)), model.error)
    least_cut = _least_cut(cut, cut_margin, ratio(gain - gain_margin, model.error))
    return Remedy(
        gain=Interval(gain, gain - gain_margin, gain + gain_margin),
        cut=Interval(cut, least_cut, min(cut + cut_margin, 1.0)),
    )


def _least_cut(cut: float, margin: float, least_gain: float) -> float:
    """The lower bound of a cut, which is above 0 just when that of the gain is. `least_gain` is that, as a share.

    `margin` holds only near the estimate: if one row makes most of the error and a remedy mends it, the cut is large
    and the margin small, though all rests on that row. So, as in Fieller's interval for a ratio, a lower cut is judged
    by its own margin. That is taken to lie on a line from the gain's, at no cut, to `margin`.
    """
    if least_gain > 0:
        return cut * least_gain / (least_gain + margin)
    return min(least_gain, cut - margin)


def _projected(model: Reference, curve: Curve, times: int, variance: float) -> Remedy:
    sizes = model.measured.n_rows * np.array([1, times])
    now, then = curve.factors(sizes)
    cut = float(1 - then / now)
    redrawn = curve.redrawn_factors(sizes)
    low, high = np.quantile(1 - redrawn[:, 1] / redrawn[:, 0], [0.025, 0.975])
    # A flat curve on these rows does not rule out a gain as large as their Variance allows.
    allowed = ratio(variance, model.error) * (1 - 1 / times)
    slack = model.sample.reach * CURVE_SLACK * max(cut, allowed)
    low = cut - hypot(max(cut - low, 0), slack)
    high = min(cut + hypot(max(high - cut, 0), slack), 1.0)
    gain = Interval(model.error * cut, model.error * low, model.error * high)
    return Remedy(gain, Interval(cut, low, high))
