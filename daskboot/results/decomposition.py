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
from daskboot.results.base import EVEN_ODDS, EXAMPLE_RESULT, Result
from daskboot.results.calibration import calibration_table
from daskboot.results.distinct_rows import signs_of_too_few
from daskboot.results.docstrings import examples_begin_with
from daskboot.results.names import TERMS, Domingos, Terms, dtype_for, plain_name
from daskboot.results.rows import highest, row_table
from daskboot.results.scores import score_columns, score_table
from daskboot.results.segments import Segments, by_segment
from daskboot.stats.losses import LogLoss
from daskboot.stats.tally import UNRECORDED
from daskboot.stats.uncertainty import early_sizes, reach


@examples_begin_with(EXAMPLE_RESULT)
class Decomposition(Result):
    """A model's error as Bias² plus Variance, from `bias_variance`. Print it for a summary.

    Attributes
    ----------
    bias_squared, variance, error : float
        The answer: `plain`, or `corrected` if `tol` was given. The first two add up to the third, and Bias² includes
        the noise in y. They are NaN under a splitter that predicts each row once, which gives only the error.
    plain : Terms
        Those three, just as the resamples give them.
    corrected : Terms
        The same, without the bias that comes from a finite number of resamples: the plain Variance is a little low.
    standard_error : Terms
        The answer's Monte Carlo error: how much other resamples of the same rows would change it.
    domingos : Domingos or None
        Under zero-one loss, the terms about the majority vote.
    clipped_share : float or None
        Under log loss, the share of predictions that gave the true class a probability of 0.
    is_set_by_clipping : bool
        Whether those make up over 5% of the error. Such a model is refused when it runs alone, and is not the best
        of a comparison.
    n_rows, n_rows_scored : int
        The rows that were up for prediction, and how many of them were predicted at least once.
    engine, engine_reason : str
        What computed the predictions, and why. "refit" is the model's own `fit`.

    Examples
    --------
    >>> round(result.variance / result.error, 2)
    0.02
    >>> result.corrected.variance > result.plain["variance"]
    True
    """

    def __init__(self, outcome: Outcome, model: int = 0) -> None:
        super().__init__(outcome, [model])
        self._model = model
        plan = outcome.plan
        totals = outcome.totals
        weight = totals.terms[model, 0, 0]
        if not weight:
            raise InputError("No row with any weight was ever out of bag. Use more resamples, or smaller ones.")
        self.n_rows = plan.data.n_rows_to_score
        self.n_rows_scored = int(totals.n_scored[model])
        self.engine = plan.pass_of(model).engine
        self.engine_reason = plan.pass_of(model).reason

        plain, corrected = self._estimates
        self.plain = Terms(*plain.value[model].tolist())
        self.corrected = Terms(*corrected.value[model].tolist())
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
    def interval(self) -> dict[str, tuple[float, float]]:
        """Each term's 95% Monte Carlo interval. It says what more resamples would change, not what other rows would.

        Examples
        --------
        >>> low, high = result.interval["variance"]
        >>> low < result.variance < high
        True
        """
        margins = {term: reach(self.n_resamples) * self.standard_error[term] for term in TERMS}
        return {term: (getattr(self, term) - margin, getattr(self, term) + margin) for term, margin in margins.items()}

    @property
    def skill(self) -> float:
        """The share of `baseline_error` that the model removes. Under squared error this is R².

        Examples
        --------
        >>> round(result.skill, 1)
        0.5
        """
        return 1 - self.error / self.baseline_error if self.baseline_error else np.nan

    @property
    def beats_baseline(self) -> bool | None:
        """Whether the error is below `baseline_error` by more than chance. None if one resample cannot tell.

        Examples
        --------
        >>> result.beats_baseline
        True
        """
        return self._beat_baseline[0]

    @property
    def training_size(self) -> int:
        """How many rows a fit had on average, copies included.

        Examples
        --------
        >>> result.training_size == len(patients)
        True
        """
        return round(self._records["n_drawn"].mean())

    @property
    def n_refitted(self) -> int | None:
        """How many resamples the model's own `fit` ran on: all under "refit", else those that the engine declined.

        None for a fast engine's run that daskboot 0.1.0 began, which did not count them.

        Examples
        --------
        >>> result.engine, result.n_refitted
        ('linear', 0)
        """
        refitted = self._records["refitted"]
        if (refitted != UNRECORDED).all():
            return int(refitted.sum())
        return self.n_resamples if self.engine == REFIT else None

    @cached_property
    def per_row(self) -> pd.DataFrame:
        """Each row's plain terms, in the input's order and index. For data larger than memory, a Dask DataFrame.

        - `y`: the target.
        - `n_oob`: how many fits predicted the row. Where it is 0, the columns below are missing.
        - `mean_prediction`: their average, or for a classifier the leading class.
        - `probability`: under a loss on probabilities, their average for the second class. More than two classes
          get `probability_<label>` each.
        - `low`, `high`: with `return_predictions`, 95% of the row's predictions lie between these.
        - `bias_squared`, `variance`: the row's terms.

        Several targets get `y_<name>` and `mean_prediction_<name>` each.

        Examples
        --------
        >>> list(result.per_row)
        ['y', 'n_oob', 'mean_prediction', 'bias_squared', 'variance']
        """
        outcome = self._outcome
        if len(outcome.blocks) == 1:
            return row_table(outcome, self._model, 0)
        import dask.dataframe as dd

        model = self._model
        stored = replace(outcome, source=None)
        return dd.from_map(lambda block: row_table(stored, model, block), range(len(outcome.blocks)))

    @cached_property
    def per_resample(self) -> pd.DataFrame:
        """A row for each resample.

        - `n_drawn`, `n_oob`: how many rows it drew, and how many it predicted.
        - `oob_loss`: the mean loss of those predictions.
        - `score_<name>`: with `scoring`, each score.
        - `chosen_<parameter>`: for a model that searches inside, the value that its search chose.

        Examples
        --------
        >>> result.per_resample.shape
        (200, 3)
        """
        outcome = self._outcome
        records = self._records
        columns = {"n_drawn": records["n_drawn"], "n_oob": records["n_oob"]}
        with np.errstate(invalid="ignore"):
            columns["oob_loss"] = records["loss"] / records["weight"]
        if outcome.plan.scoring:
            columns |= {f"score_{name}": values for name, values in score_columns(outcome, self._model).items()}
        columns |= self._chosen_columns(records["replicate"].tolist())
        return pd.DataFrame(columns).rename_axis("resample")

    @property
    def per_output(self) -> pd.DataFrame | None:
        """With several targets, the plain terms of each. The answer is their mean. None with one target.

        Examples
        --------
        >>> list(daskboot.bias_variance("ridge", patients, ["target", "bp"]).per_output.index)
        ['target', 'bp']
        """
        return None if self._per_output is None else pd.DataFrame(self._per_output).T.rename_axis("output")

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        """With `scoring`, a row for each scorer's name. Otherwise None.

        - `oob`: the mean over the resamples of the score on their out-of-bag rows.
        - `low`, `high`: 95% of the resamples' scores lie between these.
        - `apparent`: the score of one fit on all rows, on those same rows.
        - `point632plus`: a blend of `oob` and `apparent` that estimates that fit's score on new rows. It is NaN
          unless n of n rows were drawn with replacement, and the others scored.
        - `n_undefined`: how many resamples had no score, and are left out.

        Examples
        --------
        >>> r2 = daskboot.bias_variance("ridge", patients, "target", scoring="r2").scores.loc["r2"]
        >>> print(r2["oob"] < r2["point632plus"] < r2["apparent"])
        True
        """
        return score_table(self._outcome, self._model, self.training_size) if self._outcome.plan.scoring else None

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """With `return_predictions`, a line for each out-of-bag prediction. Otherwise None.

        `row` is the label in the index of `per_row`. Under a loss on probabilities, `prediction` is that of the second
        class. More classes or targets get a column each. If they went to a folder, this is a Dask DataFrame.

        Examples
        --------
        >>> list(daskboot.bias_variance("ridge", patients, "target", return_predictions=True).predictions)
        ['resample', 'row', 'prediction']
        """
        from daskboot.results.predictions import prediction_table

        return prediction_table(self._outcome, self._model) if self._outcome.plan.keeps_predictions else None

    def by(self, segments: Segments, bins: int | None = None) -> pd.DataFrame:
        """Give the plain terms for each segment of the rows, to see where the model errs.

        Parameters
        ----------
        segments : column name or array
            Any column of the table, or a value for each row. Each value is a segment, and so are the missing ones.
        bins : int, optional
            Cut numbers or times into this many equally filled ranges. By default, floats and times with more than 20
            values are cut at their deciles.

        Returns
        -------
        pandas.DataFrame
            For each segment `n_rows`, `bias_squared`, `variance` and `error`. `standard_error` is that of the error,
            on other data, and `low` and `high` are its 95% interval. That reaches further up than down, and has
            no upper end for a segment within one group or block. `variance_low` and `variance_high` are the
            interval of its Variance.

        Examples
        --------
        >>> result.by("sex")["n_rows"].to_dict()
        {1.0: 235, 2.0: 207}
        """
        return by_segment(self._outcome, [self._model], segments, bins)[0]

    def highest(self, term: str = "bias_squared", n: int = 10) -> pd.DataFrame:
        """Give the hardest rows. A row that every fit gets wrong may have a wrong y.

        Parameters
        ----------
        term : {"bias_squared", "variance", "error"}, default "bias_squared"
            What to rank the rows by.
        n : int, default 10
            How many to give.

        Returns
        -------
        pandas.DataFrame
            Those rows of `per_row`, the highest first.

        Examples
        --------
        >>> patients.loc[result.highest("variance", 3).index].shape
        (3, 11)
        """
        return highest(self._outcome, self._model, term, n)[0]

    def calibration(self, bins: int | None = None) -> pd.DataFrame:
        """Tell whether rows turn out as predicted. It needs one target, or the probabilities of two classes.

        Parameters
        ----------
        bins : int, optional
            Into how many equally filled ranges to sort the rows, by their average prediction. By default 10.

        Returns
        -------
        pandas.DataFrame
            For each range `n_rows`, the mean that was `predicted`, and the `observed` one with its 95% interval,
            `low` to `high`. Under the loss of a median or a quantile, `covered` takes the place of `observed`: the
            share of the rows at or below their prediction, which should be that quantile.

        Examples
        --------
        >>> result.calibration(bins=4)["observed"].is_monotonic_increasing
        True
        """
        return calibration_table(self._outcome, self._model, bins)

    def flip_share(self, threshold: float = EVEN_ODDS) -> float:
        """Tell how often a decision depends on the luck of the training rows.

        It needs `return_predictions`, and one target or the probabilities of two classes.

        Parameters
        ----------
        threshold : float, default 0.5
            The probability, or the value of the target, from which on the decision is "yes".

        Returns
        -------
        float
            The share of a row's predictions that decide otherwise than their average does, over all rows.

        Examples
        --------
        >>> result = daskboot.bias_variance("ridge", patients, "target", return_predictions=True)
        >>> round(result.flip_share(200), 2)
        0.03
        """
        from daskboot.results.predictions import flips

        return flips(self._outcome, self._model, threshold)["share"]

    def _figures(self, threshold: float | None) -> dict[str, Any]:
        own = self._of_model() | {"beats_baseline": self.beats_baseline, "kind": "single"}
        return own | self._what_was_run(threshold)

    @property
    def _stored(self) -> Outcome:
        """The outcome without the other models of a comparison, or the further fits of a diagnosis."""
        return self._outcome if len(self._outcome.plan.models) == 1 else self._outcome.only(self._model)

    @cached_property
    def _records(self) -> np.ndarray:
        return self._outcome.tally.records_of(self._model)

    @property
    def _per_output(self) -> dict[str, dict[str, float]] | None:
        if "variance.0" not in self._details:
            return None
        terms = {}
        for at, target in enumerate(self._outcome.plan.data.targets):
            bias_squared = self._details[f"bias_squared.{at}"]
            variance = self._details[f"variance.{at}"]
            terms[target] = vars(Terms(bias_squared, variance, bias_squared + variance))
        return terms

    def _chosen_columns(self, replicates: list[int]) -> dict[str, pd.Series]:
        """A column for each parameter that a search inside the model chose, with NaN where a replicate chose none."""
        lines = [self._outcome.tally.choices.get((self._model, replicate), {}) for replicate in replicates]
        columns = {}
        for parameter in dict.fromkeys(parameter for line in lines for parameter in line):
            values = [plain_name(line[parameter]) if parameter in line else np.nan for line in lines]
            columns[f"chosen_{parameter}"] = pd.Series(values, dtype=dtype_for(values))
        return columns

    def _of_model(self) -> dict[str, Any]:
        """The figures that a comparison has for each of its models."""
        model = self._model
        planned = self._outcome.plan.models[model]
        variance_share = self.corrected.variance / (self.corrected.error or 1)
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
            "few_distinct_rows": signs_of_too_few(
                self._outcome.plan.data, planned.resampling, self._records, variance_share
            ),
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
