"""Gaps between errors on the same rows: of two models, or of a model and the best constant.

A gap is known better than either error, since a hard row is hard for both. This reads from an outcome what the rule in
stats/margins.py needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from daskboot.outcome import Outcome, RowBlock
from daskboot.results.scores import score_columns
from daskboot.results.units import Units
from daskboot.stats.margins import Spreads, Uncertainty, Usage, margins_among, persistence, uncertainty
from daskboot.stats.means import effective_number, standard_error
from daskboot.stats.uncertainty import Estimate, estimates, jackknife_error

# The terms' places on the last axis of an estimate.
VARIANCE = 1
ERROR = 2
ROUNDING = 1e-9  # Equal models from different engines differ by this share of the error, and so does the margin.
LEAST_LEFT_OUT = 0.1  # Fits that leave out less of the training rows hardly differ, and say nothing of other rows.

# From a line of deviations for each model, the sum of squares for each figure.
Squares = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Gaps:
    value: np.ndarray
    rounding: np.ndarray  # A gap below this is none.
    spreads: Spreads
    luck: Uncertainty

    @property
    def margin(self) -> np.ndarray:
        """The margin of each gap's own 95% interval."""
        return np.maximum(self.luck.margin(), self.rounding)

    @property
    def significant(self) -> np.ndarray:
        return np.abs(self.value) > self.margin

    @property
    def interval(self) -> dict[str, np.ndarray]:
        """As the columns of a table."""
        return {"low": self.value - self.margin, "high": self.value + self.margin, "significant": self.significant}

    def margins_to_best(self, pairs: np.ndarray) -> np.ndarray:
        """The margins of the gaps between the best model and its rivals, which allow for the number of candidates."""
        luck = self.luck
        luck = replace(luck, of_units=luck.of_units[pairs], of_resamples=luck.of_resamples[pairs])
        return np.maximum(margins_among(np.abs(self.value[pairs]), luck), self.rounding[pairs])


def between_models(outcome: Outcome, answer: Estimate) -> Gaps:
    """For each pair, in the order of `itertools.combinations`: the first one's error minus the second's."""
    errors = answer.value[:, ERROR]
    first, second = np.triu_indices(len(errors), k=1)
    run = _Run(outcome, range(len(errors)), lambda lines: pdist(lines, "sqeuclidean"))
    rows_se, usage = run.over_units()
    spreads = Spreads(
        rows_se=rows_se,
        monte_carlo_se=jackknife_error(answer.left_out[first] - answer.left_out[second])[:, ERROR],
        between_resamples=run.between_resamples(),
        scored_share=np.maximum(run.scored_shares[first], run.scored_shares[second]),
        variance_share=np.maximum(run.variance_shares[first], run.variance_shares[second]),
    )
    return Gaps(errors[first] - errors[second], ROUNDING * errors[first], spreads, uncertainty(usage, spreads))


def in_score(outcome: Outcome, in_loss: Gaps, scorer: str) -> Gaps:
    """For each pair, the first one's score minus the second's, over the resamples on which both are defined.

    A score has no value for each row, but one for each resample. The gap in the loss has both, and so shows by how
    much the spread between resamples must be multiplied. Nadeau and Bengio's factor is the least.
    """
    models = range(len(outcome.plan.models))
    first, second = np.triu_indices(len(models), k=1)
    scores = np.array([score_columns(outcome, model)[scorer] for model in models])
    gaps = pd.DataFrame((scores[first] - scores[second]).T)
    spread = gaps.std().to_numpy()
    of_mean = 1 / np.maximum(gaps.count().to_numpy(), 1)
    usage = in_loss.luck.usage
    if usage.training_scale is None:
        share = in_loss.spreads.scored_share
        with np.errstate(invalid="ignore", divide="ignore"):
            times = np.nan_to_num(spread / in_loss.spreads.between_resamples, posinf=0)
            of_units = np.fmax(times * in_loss.luck.of_units, spread * np.sqrt(of_mean + share / (1 - share)))
        luck = Uncertainty(usage, of_units, times * in_loss.luck.of_resamples)
    else:  # A half of the test rows lies as far from all of them as they lie from the truth.
        on_halves = np.array([score_columns(outcome, model, on_halves=True)[scorer] for model in models])
        of_units = np.sqrt(((gaps - (on_halves[first] - on_halves[second]).T) ** 2).mean().to_numpy())
        luck = Uncertainty(usage, of_units, spread * np.sqrt(of_mean + usage.training_scale))
    rounding = ROUNDING * np.abs(np.nan_to_num(scores)).mean(axis=1)[first]
    return Gaps(gaps.mean().to_numpy(), rounding, in_loss.spreads, luck)


def to_baseline(outcome: Outcome, answer: Estimate, models: Sequence[int]) -> Gaps:
    """Each model's error minus that of the baseline, whose loss on each resample is not recorded."""
    baseline = outcome.baseline
    run = _Run(outcome, models, _own_squares)
    rows_se, usage = run.over_units(lambda block: baseline.losses(block) - baseline.error)
    unknown = np.full(len(models), np.nan)
    monte_carlo_se = answer.standard_error[models, ERROR]
    spreads = Spreads(rows_se, monte_carlo_se, unknown, run.scored_shares, run.variance_shares)
    errors = answer.value[models, ERROR]
    return Gaps(errors - baseline.error, ROUNDING * errors, spreads, uncertainty(usage, spreads))


def widenings(outcome: Outcome, models: Sequence[int]) -> np.ndarray:
    """For each model, the margin of its whole error over the margin that its scored units alone would give."""
    run = _Run(outcome, models, _own_squares)
    rows_se, usage = run.over_units()
    monte_carlo_se = run.plain.standard_error[models, ERROR]
    spreads = Spreads(rows_se, monte_carlo_se, run.between_resamples(), run.scored_shares, run.variance_shares)
    luck = uncertainty(usage, spreads)
    units_alone = Uncertainty(usage, rows_se, np.zeros(len(models)))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(luck.margin() / units_alone.margin(), nan=1, posinf=1)


def _own_squares(lines: np.ndarray) -> np.ndarray:
    return np.einsum("mu,mu->m", lines, lines)


class _Run:
    """Measures the scatter of some models' losses, over the units and over the resamples."""

    def __init__(self, outcome: Outcome, models: Sequence[int], squares: Squares) -> None:
        self._outcome = outcome
        self._models = list(models)
        self._squares = squares
        self._records = np.array([outcome.tally.records_of(model) for model in models])
        self.plain, corrected = estimates(outcome.totals, outcome.tally.loss, outcome.n_resamples)
        self.scored_shares = self._records["n_oob"].mean(axis=1) / outcome.totals.n_scored[self._models]
        _, variances, errors = corrected.value[self._models].T
        self.variance_shares = variances / np.where(errors == 0, 1, errors)

    def over_units(self, less: Callable[[RowBlock], np.ndarray | float] = lambda _: 0.0) -> tuple[np.ndarray, Usage]:
        """Each figure's standard error. `less` gives deviations to take from the deviations of every model's rows."""
        models = self._models
        errors = self.plain.value[models, ERROR, None]
        total_weights = self._outcome.totals.terms[models, 0, :1]

        def weights_and_deviations(block: RowBlock) -> np.ndarray:
            weights = block.weights_of(block.terms.n_oob[models] > 0) / total_weights
            losses = block.terms.bias_squared[models] + block.terms.variance[models]
            return np.vstack([weights.mean(axis=0), weights * (losses - errors - less(block))])

        squares: np.ndarray = np.zeros(1)
        squared_weights = np.zeros(())
        for lines in Units(self._outcome).sums(weights_and_deviations):
            squared_weights += lines[0] @ lines[0]
            squares = squares + self._squares(lines[1:])
            if self._outcome.plan.is_forecast:  # Its origins all come at once, and in order.
                squares *= persistence(squares, self._squares(np.diff(lines[1:])), lines.shape[1])
        n_units = effective_number(np.ones(()), squared_weights)
        return standard_error(squares, n_units), self._usage(float(n_units))

    def between_resamples(self) -> np.ndarray:
        """Each figure's standard deviation. A resample counts by the weight of the rows that it scores."""
        losses = self._records["loss"]
        weights = self._records["weight"]
        total_weights = weights.sum(axis=1, keepdims=True)
        deviations = (losses - weights * losses.sum(axis=1, keepdims=True) / total_weights) / total_weights
        n_resamples = np.array(self._outcome.n_resamples)
        return standard_error(self._squares(deviations), n_resamples) * np.sqrt(n_resamples)

    def _usage(self, n_units: float) -> Usage:
        outcome = self._outcome
        n_scored = int(outcome.totals.n_scored[self._models].max())
        predicts_once = bool(outcome.plan.models[0].resampling.get("predicts_once"))
        always_scores_all = not predicts_once and bool((self.scored_shares == 1).all())
        return Usage(
            n_resamples=outcome.n_resamples,
            n_units=n_units,
            rows_per_unit=max(n_scored / n_units, 1),
            predicts_once=predicts_once,
            training_scale=self._training_scale(n_scored) if always_scores_all else None,
        )

    def _training_scale(self, n_scored: int) -> float:
        """Small resamples differ more than whole training sets would, and ones without replacement less."""
        plan = self._outcome.plan
        n_drawable = plan.data.n_rows + plan.data.n_test_rows - n_scored
        drawn_share = float(self._records["n_drawn"].mean(axis=1).max() / n_drawable)
        if plan.models[0].resampling.get("replace", True):
            return drawn_share
        return drawn_share / max(1 - drawn_share, LEAST_LEFT_OUT)
