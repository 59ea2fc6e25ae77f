"""What each remedy would gain."""

from dataclasses import dataclass, replace
from functools import partial
from math import hypot

import numpy as np
from scipy.special import expit, logit

from daskboot.stats.diagnosis.combining import recalibrated, recalibrated_ahead
from daskboot.stats.diagnosis.curve import Curve
from daskboot.stats.diagnosis.few_rows import LARGEST_SHARE, RowSupply, error_factor
from daskboot.stats.diagnosis.measurements import Tuning
from daskboot.stats.diagnosis.reference import SHARE_SLACK, Interval, Reference, ratio
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.diagnosis.standings import Choice, Standings, tuning_gains

MORE_ROWS = {"rows_2x": 2, "rows_4x": 4}
REMEDIES = ("tuning", "bagging", "recalibration", "other_model", *MORE_ROWS)

CURVE_SLACK = 0.25  # of a projected gain: the standard error that is left because real curves are no power laws
TUNING_SLACK = 0.1  # of a gain: the standard error that is left because it is measured on fewer rows than all
CHOSEN_WIDENING = 1.25  # of the interval of the panel's best, which being chosen flatters (Bonferroni, for 4)


@dataclass(frozen=True)
class Remedy:
    gain: Interval  # in the units of the loss
    cut: Interval  # as a share of the error, which is surer: the rows' luck moves both errors together
    chosen: str = ""  # for `other_model` and `tuning`: the best one's name in the `Standings`


def on_these_rows(model: Reference, in_loss: Standings, deciding: Standings) -> dict[str, Remedy]:
    """The remedies that need no new data. `deciding` picks the other model and the tuning."""
    remedies = {"bagging": _bagging(model), "recalibration": _recalibration(model)}
    if model.measured.panel:
        remedies["other_model"] = _other_model(model, deciding)
    if model.measured.tuning:
        remedies["tuning"] = _tuning(model, model.measured.tuning, in_loss, deciding)
    return remedies


def with_more_rows(model: Reference, variance: float) -> dict[str, Remedy]:
    curve = model.measured.curve
    if model.rows is RowSupply.FEW:
        cuts = {name: _cut_of_least_squares(model, times) for name, times in MORE_ROWS.items()}
    elif curve is None or model.rows is RowSupply.TOO_FEW or model.measured.is_forecast:
        return {}
    else:
        cuts = {name: _projected_cut(model, curve, times, variance) for name, times in MORE_ROWS.items()}
    return {name: Remedy(_gain_of(cut, model.error_interval()), cut) for name, cut in cuts.items()}


def _bagging(model: Reference) -> Remedy:
    measured = model.measured
    luck = hypot(measured.monte_carlo_error[1], model.training_luck)
    return _remedy(model, measured.bagged_error, measured.row_bagged_errors, luck, to_all_rows=model.to_all_rows)


def _recalibration(model: Reference) -> Remedy:
    """The truth lies between a line that is judged on its own rows, and one that is judged on other rows.

    The first is flattered. The second is wronged: the model has made the misses of all rows cancel, so a line that
    mends the misses of some rows adds to those of the others. A forecast's line is judged on later rows alone.
    """
    sample = model.sample
    if model.measured.is_forecast:
        losses = sample.losses(recalibrated_ahead(sample, model.measured.model.folds))
        return _remedy(model, _error_on_all_rows(model, losses), losses, model.training_luck)
    learn_line = partial(recalibrated, sample, model.measured.model.folds)
    on_own_rows = sample.losses(learn_line(sample.all_rows))
    on_other_rows = sample.losses(sample.cross_fitted(learn_line))
    losses = (on_own_rows + on_other_rows) / 2
    doubt = sample.mean(on_other_rows - losses)
    return _remedy(model, _error_on_all_rows(model, losses), losses, hypot(model.training_luck, doubt))


def _other_model(model: Reference, deciding: Standings) -> Remedy:
    best = max(model.measured.panel, key=lambda member: np.nan_to_num(deciding[member.name].mean(), nan=-np.inf))
    losses = model.sample.losses(best.folds)
    remedy = _remedy(model, _error_on_all_rows(model, losses), losses, model.training_luck, widening=CHOSEN_WIDENING)
    return replace(remedy, chosen=best.name)


def _tuning(model: Reference, tuning: Tuning, in_loss: Standings, deciding: Standings) -> Remedy:
    """A setting is taken to cut the same share of the error on all rows as it does on the tuning's folds."""
    choice = Choice.among(tuning_gains(model.measured, deciding), tuning.n_changes)
    chosen = list(tuning.candidates)[choice.best]
    own, losses = (tuning.sample.losses(each) for each in (tuning.own, tuning.candidates[chosen]))
    scale = ratio(model.error, tuning.sample.mean(own))
    gain = scale * choice.honest_gain(tuning_gains(model.measured, in_loss))
    luck = hypot(model.training_luck, TUNING_SLACK * min(abs(gain), model.error - gain))
    against = (tuning.sample, scale * own)
    remedy = _remedy(model, model.error - gain, scale * losses, luck, widening=CHOSEN_WIDENING, against=against)
    return replace(remedy, chosen=str(chosen))


def _error_on_all_rows(model: Reference, losses: np.ndarray) -> float:
    """A remedy too was fitted on 95% of the rows, and is taken to gain as much from the rest as the model does."""
    return model.error * ratio(model.sample.mean(losses), model.sample.mean(model.losses))


def _remedy(
    model: Reference,
    error: float,
    losses: np.ndarray,
    luck: float,
    *,
    to_all_rows: float = 1,
    widening: float = 1,
    against: tuple[Sample, np.ndarray] | None = None,
) -> Remedy:
    """`losses` are the sample's under the remedy, and `luck` is a standard error that they do not show.

    `against` has another sample, and the model's own losses on that.
    """
    sample, own = against or (model.sample, model.losses)
    gain = model.error - error
    cut = ratio(gain, model.error)
    share_left = ratio(error, model.error)

    # The margins from the rows' losses alone, and then the whole margins.
    reach = sample.reach * to_all_rows
    rows_at_zero = reach * sample.standard_error(own - losses)
    rows_at_estimate = reach * sample.standard_error(share_left * own - losses)
    widening *= model.widening
    gain_margin = hypot(widening * rows_at_zero, sample.reach * luck)
    cut_margin = ratio(hypot(widening * rows_at_estimate, sample.reach * share_left * luck), model.error)

    least_cut = min(cut - cut_margin, ratio(_fieller_bound(gain, rows_at_zero, rows_at_estimate), model.error))
    least_gain = gain - gain_margin
    if least_cut > 0:  # A cut that is sure is a gain that is sure, however unsure the size of the error is.
        least_gain = max(least_gain, least_cut * model.error_interval().low)
    return Remedy(
        gain=Interval(gain, least_gain, gain + gain_margin), cut=Interval(cut, least_cut, min(cut + cut_margin, 1.0))
    )


def _fieller_bound(gain: float, margin_at_zero: float, margin_at_estimate: float) -> float:
    """The least gain that the rows allow if each cut is judged by its own margin, as in Fieller's interval for a ratio.

    The margin at the estimate alone can mislead. If one row makes most of the error and a remedy mends it, the cut
    is large and that margin small, though all rests on one row. Between the two ends the margin is taken as linear.
    """
    spare = gain - margin_at_zero
    if spare <= 0:
        return spare
    return gain * spare / (spare + margin_at_estimate)


def _projected_cut(model: Reference, curve: Curve, times: int, variance: float) -> Interval:
    sizes = model.measured.n_rows * np.array([1, times])
    now, then = curve.factors(sizes)
    cut = float(1 - then / now)
    redrawn = curve.redrawn_factors(sizes)
    low, high = np.quantile(1 - redrawn[:, 1] / redrawn[:, 0], [0.025, 0.975])
    # A flat curve on these rows does not rule out a gain as large as their Variance allows.
    allowed = ratio(variance, model.error) * (1 - 1 / times)
    slack = model.sample.reach * CURVE_SLACK * max(cut, allowed)
    low = cut - hypot(max(cut - low, 0), slack)
    # The Variance that bagging does not remove may fall as fast as the Variance of least squares.
    bagging_gain = max(model.error - model.measured.bagged_error, 0)
    as_least_squares = 1 - error_factor(min(ratio(max(variance - bagging_gain, 0), model.error), LARGEST_SHARE), times)
    high = min(max(cut, as_least_squares) + hypot(max(high - cut, 0), slack), 1.0)
    return Interval(cut, low, high)


def _cut_of_least_squares(model: Reference, times: int) -> Interval:
    reach = model.sample.reach * SHARE_SLACK
    shares = expit(logit(ratio(model.variance, model.error)) + np.array([0, -reach, reach]))
    return Interval(*(1 - error_factor(share, times) for share in shares.tolist()))


def _gain_of(cut: Interval, error: Interval) -> Interval:
    """A cut in the units of the loss. The size of the error is uncertain too."""
    gain = cut.value * error.value
    below = hypot((cut.value - cut.low) * error.value, cut.value * (error.value - error.low))
    above = hypot((cut.high - cut.value) * error.value, cut.value * (error.high - error.value))
    least = gain - below
    return Interval(gain, max(least, cut.low * error.low) if cut.low > 0 else least, gain + above)
