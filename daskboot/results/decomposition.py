"""One model's error, split."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError
from daskboot.outcome import Outcome
from daskboot.plan import REFIT
from daskboot.report.findings import set_by_clipping
from daskboot.results.base import EVEN_ODDS, Result
from daskboot.results.calibration import calibration_table
from daskboot.results.choices import chosen_columns
from daskboot.results.names import TERMS, Domingos, Terms, json_ready
from daskboot.results.rows import highest, row_table
from daskboot.results.scores import per_resample, score_table
from daskboot.results.segments import Segments, by_segment
from daskboot.stats.losses import LogLoss
from daskboot.stats.tally import UNRECORDED
from daskboot.stats.uncertainty import early_sizes, reach, within


class Decomposition(Result):
    """A model's error as Bias² plus Variance. Print it for a summary.

    Attributes
    ----------
    bias_squared, variance, error : float
        The answer: `plain`, or `corrected` if `tol` was given. Bias² includes the noise in y.
    plain, corrected, standard_error : Terms
        Those three by the base method, without its finite-B bias, and the answer's Monte Carlo error.
    domingos : Domingos or None
        Under the zero-one loss, the terms about the majority vote.
    clipped_share, is_set_by_clipping
        Under log loss: the share of predictions that gave the true class a probability of 0, and whether those
        decide the error. Such a model is refused when it runs alone, and is not the best of a comparison.
    n_rows, n_rows_scored : int
        The rows that were up for prediction, and how many of them were predicted at least once.
    engine, engine_reason : str
        What computed the predictions, and why.
    """

    def __init__(self, outcome: Outcome, model: int = 0) -> None:
        super().__init__(outcome, [model])
        self._model = model
        plan = outcome.plan
        totals = outcome.totals
        weight = totals.terms[model, 0, 0]
        if not weight:
            raise InputError("No row with any weight was ever out of bag. Use more resamples, or smaller ones.")
        self.n_rows = plan.data.n_test_rows or plan.data.n_rows
        self.n_rows_scored = int(totals.n_scored[model])
        self.engine = plan.pass_of(model).engine
        self.engine_reason = plan.pass_of(model).reason

        self.plain, self.corrected = (Terms(*each.value[model].tolist()) for each in self._estimates)
        self.bias_squared, self.variance, self.error = self._answer.value[model].tolist()
        if not np.isfinite(self.error):
            raise InputError("No row was out of bag twice, as the corrected terms need. Use more resamples.")
        self.standard_error = Terms(*self._answer.standard_error[model].tolist())
        if plan.models[model].resampling.get("predicts_once"):  # The plain Variance is 0 for any model.
            self.bias_squared = self.variance = np.nan
            self.standard_error = Terms(np.nan, np.nan, self.standard_error.error)

        self._details = {name: float(sums[model] / weight) for name, sums in totals.details.items()}
        self.domingos = Domingos(**self._details) if self.loss == "zero_one" else None
        self.clipped_share = self._details.get("clipped_share")
        self.is_set_by_clipping = LogLoss.is_set_by_clipping(self.plain.error, self.clipped_share or 0)
        if self.is_set_by_clipping and plan.kind in ("single", "diagnosis"):  # There is no other figure to keep.
            raise InputError(
                f"{self.clipped_share:.2%} of the predictions give the true class a probability of 0. "
                f"{set_by_clipping([plan.models[model].estimator])}"
            )

    @property
    def beats_baseline(self) -> bool | None:
        """Whether the error is below `baseline_error` by more than chance. None if one resample cannot tell."""
        return self._beat_baseline[0]

    @property
    def skill(self) -> float:
        """The share of the baseline's error that the model removes. Under squared error this is R²."""
        return 1 - self.error / self.baseline_error if self.baseline_error else np.nan

    @property
    def converged(self) -> bool | None:
        return bool(within(self.tol, self._estimates[1], self.n_resamples)[self._model]) if self.tol else None

    @property
    def training_size(self) -> int:
        """How many rows a fit had, copies included. The error is that of a model trained on that many."""
        return round(self._records["n_drawn"].mean())

    @property
    def n_refitted(self) -> int | None:
        """How many replicates the model's own `fit` ran, a fast engine's declined ones included.

        None for a fast engine's run that daskboot 0.1.0 began, which did not count them.
        """
        refitted = self._records["refitted"]
        if (refitted != UNRECORDED).all():
            return int(refitted.sum())
        return self.n_resamples if self.engine == REFIT else None

    @property
    def interval(self) -> dict[str, tuple[float, float]]:
        """Each term's 95% Monte Carlo interval."""
        margins = {term: reach(self.n_resamples) * self.standard_error[term] for term in TERMS}
        return {term: (getattr(self, term) - margin, getattr(self, term) + margin) for term, margin in margins.items()}

    @cached_property
    def per_row(self) -> pd.DataFrame:
        """Each row's plain terms, in the input's order and index. NaN if it was never out of bag.

        With `return_predictions`, 95% of a row's predictions lie between `low` and `high`.
        For data larger than memory this is a Dask DataFrame.
        """
        outcome = self._outcome
        model = self._model
        if len(outcome.blocks) == 1:
            return row_table(outcome, model, 0)
        import dask.dataframe as dd

        stored = replace(outcome, source=None)
        return dd.from_map(lambda block: row_table(stored, model, block), range(len(outcome.blocks)))

    @cached_property
    def per_resample(self) -> pd.DataFrame:
        """Each resample's size, how many rows it predicted, their mean loss, and any `score_<name>`.

        For a model that searches inside, `chosen_<parameter>` has the value that each resample's search chose.
        """
        records = self._records[np.argsort(self._records["replicate"])]
        with np.errstate(invalid="ignore"):
            columns = {name: records[name] for name in ("n_drawn", "n_oob")}
            columns["oob_loss"] = records["loss"] / records["weight"]
        if names := self._outcome.plan.scoring:
            columns |= zip((f"score_{name}" for name in names), per_resample(self._outcome, self._model).T, strict=True)
        columns |= chosen_columns(self._outcome.tally.choices, self._model, records["replicate"].tolist())
        return pd.DataFrame(columns).rename_axis("resample")

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        """With `scoring`, a row for each scorer's name.

        `oob` is the mean over the resamples of the score on their out-of-bag rows, and 95% of those scores lie
        between `low` and `high`. `apparent` is the score of one fit on all rows, on those same rows.
        `point632plus` weighs the two into an estimate for that fit on new rows; it is NaN unless n of n rows were
        drawn with replacement. `n_undefined` counts the resamples that had no score, and are left out.
        """
        return score_table(self._outcome, self._model, self.training_size) if self._outcome.plan.scoring else None

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """With `return_predictions`, a line for each out-of-bag prediction: `resample`, `row` and `prediction`.

        `row` is the label in the index of `per_row`. Under a loss on probabilities, `prediction` is that of the second
        class. More classes or targets get a column each. If they went to a folder, this is a Dask DataFrame.
        """
        from daskboot.results.predictions import prediction_table

        return prediction_table(self._outcome, self._model) if self._outcome.plan.keeps_predictions else None

    def flip_share(self, threshold: float = EVEN_ODDS) -> float:
        """How often one fit would decide otherwise than a row's average prediction does, at a threshold.

        It needs `return_predictions`, and one target or the probabilities of two classes.
        """
        return self._flips(threshold)["share"]

    def calibration(self, bins: int | None = None) -> pd.DataFrame:
        """For each tenth of the rows by their average prediction: its mean, and the `observed` one with an interval."""
        return calibration_table(self._outcome, self._model, bins)

    @property
    def per_output(self) -> pd.DataFrame | None:
        """With several targets, the plain terms of each. The answer is their mean."""
        return None if self._per_output is None else pd.DataFrame(self._per_output).T.rename_axis("output")

    def by(self, segments: Segments, bins: int | None = None) -> pd.DataFrame:
        """The plain terms for each value of a column, or of an array with a value for each row.

        Floats and times with more than 20 values are cut at their deciles. `bins` cuts any numbers into that
        many equally filled ranges. `standard_error` is that of a segment's error from its choice of rows or groups.
        """
        return by_segment(self._outcome, [self._model], segments, bins)[0]

    def highest(self, term: str = "bias_squared", n: int = 10) -> pd.DataFrame:
        """The n rows of `per_row` with the highest "bias_squared", "variance" or "error"."""
        return highest(self._outcome, self._model, term, n)[0]

    def to_dict(self) -> dict[str, Any]:
        return json_ready({**self._figures(), "beats_baseline": self.beats_baseline, **self._run(), "kind": "single"})

    @property
    def _best_model(self) -> int:
        return self._model

    @cached_property
    def _records(self) -> np.ndarray:
        records = self._outcome.tally.records
        return records[records["model"] == self._model]

    @property
    def _per_output(self) -> dict[str, dict[str, float]] | None:
        if "variance.0" not in self._details:
            return None
        names = enumerate(self._outcome.plan.data.targets)
        pairs = {name: (self._details[f"bias_squared.{j}"], self._details[f"variance.{j}"]) for j, name in names}
        return {name: vars(Terms(*pair, sum(pair))) for name, pair in pairs.items()}

    def _figures(self) -> dict[str, Any]:
        model = self._model
        planned = self._outcome.plan.models[model]
        steps = [*self._answer.early[model], self._answer.value[model]]
        sizes = [*early_sizes(self.n_resamples), self.n_resamples]
        return {
            **{name: getattr(self, name) for name in (*TERMS, "plain", "corrected", "standard_error", "interval")},
            "corrected_standard_error": Terms(*self._estimates[1].standard_error[model]),
            "skill": self.skill,
            "scores": None if self.scores is None else self.scores.to_dict("index"),
            "domingos": self.domingos,
            "per_output": self._per_output,
            "clipped_share": self.clipped_share,
            "is_set_by_clipping": self.is_set_by_clipping,
            "settling": [{"n_resamples": b, **Terms(*step)} for b, step in zip(sizes, steps, strict=True)],
            "n_rows": self.n_rows,
            "n_rows_scored": self.n_rows_scored,
            "training_size": self.training_size,
            "model": planned.description,
            "estimator": planned.estimator,
            "estimator_class": planned.estimator_class,
            "resampling": planned.resampling,
            "engine": self.engine,
            "n_refitted": self.n_refitted,
            "engine_reason": self.engine_reason,
        }
