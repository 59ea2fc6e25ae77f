"""From what a diagnosis measured to its terms, remedies and verdict. docs/diagnose.md gives the formulas."""

from dataclasses import dataclass
from functools import partial

from daskboot.stats.diagnosis.combining import blend
from daskboot.stats.diagnosis.few_rows import RowSupply
from daskboot.stats.diagnosis.measurements import Measurements
from daskboot.stats.diagnosis.reference import Interval, Reference
from daskboot.stats.diagnosis.remedies import Remedy, on_these_rows, with_more_rows
from daskboot.stats.diagnosis.score_gains import score_gains
from daskboot.stats.diagnosis.standings import Standings, by_loss, standings
from daskboot.stats.diagnosis.terms import split_error
from daskboot.stats.diagnosis.verdict import Signal, Verdict, verdict


@dataclass(frozen=True)
class DiagnosisFindings:
    terms: dict[str, Interval]  # error, variance, bias_squared, noise and baseline_error
    remedies: dict[str, Remedy]  # without those that could not be measured
    score_gains: dict[str, dict[str, Interval]]  # under the scorer's name, and then the remedy's
    verdict: Verdict
    largest_share: float  # of the error, that one row, group or block makes
    rows: RowSupply


def findings(measured: Measurements, in_scores: dict[str, Standings]) -> DiagnosisFindings:
    """The first of the scores picks the other model and the tuning, and with none the loss does."""
    sample = measured.sample
    model = Reference(measured)
    members = (measured.model, *measured.panel)
    candidates = [predictions for member in members for predictions in (member.folds, member.bagged)]
    learn_blend = partial(blend, sample, candidates)

    blend_losses = sample.losses(sample.cross_fitted(learn_blend))
    other_losses = [
        sample.losses(sample.constant),
        measured.baseline_losses,
        *(sample.losses(member.folds) for member in measured.panel),
    ]
    in_loss = standings(measured, by_loss)
    deciding = next(iter(in_scores.values()), in_loss)
    remedies = on_these_rows(model, in_loss, deciding)
    best_gain = max(remedy.gain.value for remedy in remedies.values())
    terms = split_error(model, blend_losses, other_losses, best_gain)
    remedies |= with_more_rows(model, terms["variance"])
    signal = Signal.of(sample, learn_blend(sample.all_rows))
    gains = {name: score_gains(measured, remedies, each, in_loss, deciding) for name, each in in_scores.items()}
    return DiagnosisFindings(
        terms.intervals, remedies, gains, verdict(terms, signal), model.largest_share(), model.rows
    )
