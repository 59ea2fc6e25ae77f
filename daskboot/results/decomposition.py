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
from daskboot.results.base import Result
from daskboot.results.choices import chosen_columns
from daskboot.results.names import TERMS, Domingos, Terms, json_ready
from daskboot.results.rows import highest, row_table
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
        """Each resample's size, how many rows it predicted, and their mean loss.

        For a model that searches inside, `chosen_<parameter>` has the value that each resample's search chose.
        """
        records = self._records[np.argsort(self._records["replicate"])]
        with np.errstate(invalid="ignore"):
            columns = {name: records[name] for name in ("n_drawn", "n_oob")}
            columns["oob_loss"] = records["loss"] / records["weight"]
        columns |= chosen_columns(self._outcome.tally.choices, self._model, records["replicate"].tolist())
        return pd.DataFrame(columns).rename_axis("resample")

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
        return highest(self._outcome, self._model, term, n)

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
