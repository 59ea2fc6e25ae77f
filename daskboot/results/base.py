"""What every result can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from daskboot.data.types import Location
from daskboot.outcome import Outcome
from daskboot.report.document import Document
from daskboot.report.findings import NOISE
from daskboot.report.summary import summary
from daskboot.results.docstrings import examples_begin_with
from daskboot.results.gaps import ERROR, to_baseline
from daskboot.results.names import json_ready
from daskboot.results.segments import Segments
from daskboot.results.units import Units
from daskboot.stats.uncertainty import Estimate, estimates, within

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Of data larger than memory, an error below this share of the baseline's counts as lower without a pass over the rows.
CLEARLY_BELOW = 0.9
EVEN_ODDS = 0.5  # the threshold on a probability, unless another is given

EXAMPLE_DATA = """
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True, scaled=False).frame"""
EXAMPLE_RESULT = f"""{EXAMPLE_DATA}
    >>> result = daskboot.bias_variance("ridge", patients, "target")"""


@examples_begin_with(EXAMPLE_RESULT)
class Result(ABC):
    """A view of an `Outcome`: the part that a `Decomposition`, a `Comparison` and a `Diagnosis` have in common."""

    def __init__(self, outcome: Outcome, models: Sequence[int]) -> None:
        self._outcome = outcome
        self._models = list(models)

    @cached_property
    def n_resamples(self) -> int:
        """How many resamples the figures rest on: B.

        Examples
        --------
        >>> result.n_resamples
        200
        """
        return self._outcome.n_resamples

    @property
    def loss(self) -> str:
        """The name of the loss in which the error and its terms are measured.

        Examples
        --------
        >>> result.loss
        'squared_error'
        """
        return self._outcome.tally.loss.name

    @property
    def tol(self) -> float | None:
        """The accuracy at which the run was to stop, as a share of the error. None if B was fixed.

        Examples
        --------
        >>> daskboot.bias_variance("ridge", patients, "target", tol=0.01).tol
        0.01
        """
        return self._outcome.plan.tol

    @property
    def converged(self) -> bool | None:
        """Whether every term came within `tol` before the cap on resamples. None if B was fixed.

        Examples
        --------
        >>> daskboot.bias_variance("ridge", patients, "target", tol=0.01).converged
        True
        """
        if not self.tol:
            return None
        _, corrected = self._estimates
        return bool(within(self.tol, corrected, self.n_resamples)[self._models].all())

    @property
    def baseline_error(self) -> float:
        """The error of the best constant on the same rows: their mean, quantile, commonest class, or class shares.

        Under a `Forecast` it is the error of the naive forecast.

        Examples
        --------
        >>> round(result.baseline_error)  # Under squared error it is the variance of y.
        5930
        """
        return self._outcome.baseline.error

    def summary(self, verbose: bool = False) -> str:
        """Give the text that `print` shows.

        Parameters
        ----------
        verbose : bool, default False
            Whether to add why each engine was chosen, and under zero-one loss Domingos's terms.

        Returns
        -------
        str
            A table of the terms, what they show, and any caveats. A program should read `to_dict` instead.

        Examples
        --------
        >>> "Engine: linear" in result.summary(verbose=True)
        True
        """
        from daskboot.report.text import as_text

        return as_text(self._document(verbose))

    def to_dict(self, *, threshold: float | None = None) -> dict[str, Any]:
        """Give the figures and what was run, as `--json` prints them.

        Parameters
        ----------
        threshold : float, optional
            Where to count the decisions that flip, under "flips", as for `flip_share`. By default at 0.5 if
            probabilities were kept, and otherwise not at all.

        Returns
        -------
        dict
            Plain values that `json.dumps` takes, with None for a figure that cannot be had. A comparison has each
            model's figures in the list "table". A diagnosis has its attributes and `remedies`, and also "cuts" (each
            gain as a share of the error), "learning_curve", "panel" (the other models), "tuning", "scores" (the
            remedies in each), and "largest_share" (of the error, that one row, group or block makes).

        Examples
        --------
        >>> result.to_dict()["variance"] == result.variance
        True
        """
        return json_ready(self._figures(threshold))

    def save(self, path: Location) -> None:
        """Store the result, for `daskboot.load` and `daskboot report`.

        The folder holds each row's index, target and terms, but no features and no model. A member of a
        comparison is stored without the others.

        Parameters
        ----------
        path : path or URL
            A new or empty folder.

        Examples
        --------
        >>> result.save("ridge-result")
        >>> daskboot.load("ridge-result").loss
        'squared_error'
        """
        from daskboot.checkpoint import save

        save(self._stored, path)

    def write_per_row(self, path: Location) -> None:
        """Write `per_row` as Parquet, a block at a time, so also for data larger than memory.

        Parameters
        ----------
        path : path or URL
            The file. In a comparison the models follow each other, with their names in the column `model`. A
            diagnosis writes the rows of its `decomposition`.

        Examples
        --------
        >>> import pandas as pd
        >>> result.write_per_row("rows.parquet")
        >>> pd.read_parquet("rows.parquet").equals(result.per_row)
        True
        """
        from daskboot.results.rows import write_rows

        write_rows(self._outcome, self._models, path)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: "Axes | None" = None,
        by: Segments | None = None,
        bins: int | None = None,
        threshold: float | None = None,
    ) -> "Figure":
        """Draw the result.

        Parameters
        ----------
        kind : str, optional
            By default whichever of the first four suits the run. The others show a comparison's best model. A
            diagnosis has its own "terms" and "learning_curve", and "remedies"; with no `ax` the default is all three.

            - "terms": a bar for each model, with Variance stacked on Bias².
            - "tradeoff": the terms along the parameter of a sweep.
            - "heatmap": the error over a grid of two parameters.
            - "learning_curve": the terms against the rows in each resample.
            - "segments": the terms for each segment. It is the default with `by` or `bins`.
            - "rows": each row's Variance against its Bias². For two classes, where the rows of each fall.
            - "calibration": the observed mean, or the share that a quantile covers, against the average prediction.
            - "instability": single predictions against each row's average.
            - "settling": the estimate as resamples are added.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default on a new figure that pyplot does not know of.
        by : column name or array, optional
            The segments, as for the method `by`. By default those of the target.
        bins : int, optional
            How many ranges to cut numbers into, for "segments" and "calibration".
        threshold : float, optional
            For "instability": the decision to mark, as for `flip_share`.

        Returns
        -------
        matplotlib.figure.Figure
            As the value of a cell, a notebook shows it.

        Examples
        --------
        >>> result.plot(by="bmi", bins=5).savefig("by-bmi.png")
        """
        from daskboot.results.plots import Plots

        return Plots(self._outcome, self._best_model, self.to_dict(threshold=threshold)).draw(kind, ax, by, bins)

    def write_html(
        self,
        path: Location,
        *,
        by: Segments | list[Segments] = (),
        bins: int | None = None,
        title: str | None = None,
        threshold: float | None = None,
    ) -> None:
        """Write one self-contained page: the finding, plots, segments, the hardest rows, and what was run.

        The page shows the index, target and features of the hardest rows, so it is as private as the data. The
        page of a result from `daskboot.load` shows no features.

        Parameters
        ----------
        path : path
            The file to write.
        by : column name, array, or list of those, optional
            Segments to show beside those of the target.
        bins : int, optional
            How many ranges to cut the numbers and times in `by` into.
        title : str, optional
            A heading for the page.
        threshold : float, optional
            Where to count the decisions that flip, as for `flip_share`.

        Examples
        --------
        >>> result.write_html("ridge.html", by=["sex", "bmi"], title="Progression after a year")
        """
        from daskboot.results.page import write_page

        write_page(self._outcome, self._best_model, self.to_dict(threshold=threshold), path, by, bins, title)

    def _repr_html_(self) -> str:
        from daskboot.report.markup import for_notebook

        return for_notebook(self._document())

    def __repr__(self) -> str:
        return self.summary()

    def _document(self, verbose: bool = False, threshold: float | None = None) -> Document:
        return summary(self.to_dict(threshold=threshold), verbose)

    @cached_property
    def _estimates(self) -> tuple[Estimate, Estimate]:
        return estimates(self._outcome.totals, self._outcome.tally.loss, self.n_resamples)

    @property
    def _stored(self) -> Outcome:
        """What `save` stores."""
        return self._outcome

    @property
    def _answer(self) -> Estimate:
        plain, corrected = self._estimates
        return corrected if self.tol else plain

    @property
    def _best_model(self) -> int:
        """The position in the plan of the model whose rows are shown."""
        return self._models[0]

    @abstractmethod
    def _figures(self, threshold: float | None) -> dict[str, Any]:
        """The content of `to_dict`, which may still hold arrays and NaN."""

    @cached_property
    def _beat_baseline(self) -> list[bool | None]:
        """For each model, whether its error is lower by more than chance. None if the resamples cannot tell."""
        outcome = self._outcome
        errors = self._answer.value[self._models, ERROR]
        has_many_units = len(outcome.blocks) > 1 and Units(outcome).are_rows
        if has_many_units and (errors < CLEARLY_BELOW * self.baseline_error).all():
            return [True] * len(errors)
        gaps = to_baseline(outcome, self._answer, self._models)
        is_lower = gaps.value < 0
        is_open = is_lower & np.isnan(gaps.margin)
        beats = is_lower & gaps.significant
        return [None if undecided else bool(won) for undecided, won in zip(is_open, beats, strict=True)]

    def _flips(self, threshold: float | None) -> dict[str, float] | None:
        """With no threshold, the flips at even odds if probabilities were kept."""
        outcome = self._outcome
        has_odds = outcome.plan.keeps_predictions and outcome.classes is not None and outcome.predicts_one_number
        if threshold is None and not has_odds:
            return None
        from daskboot.results.predictions import flips

        return flips(outcome, self._best_model, EVEN_ODDS if threshold is None else threshold)

    def _what_was_run(self, threshold: float | None) -> dict[str, Any]:
        """What all of a run's models have in common."""
        outcome = self._outcome
        plan = outcome.plan
        return {
            "loss": self.loss,
            "baseline_error": self.baseline_error,
            "baseline": "naive forecast" if plan.naive_errors else "constant",
            "classes": None if outcome.classes is None else list(map(str, pd.Index(outcome.classes))),
            "n_resamples": self.n_resamples,
            "n_resamples_asked": plan.cap,
            "tol": self.tol,
            "tol_is_default": plan.tol_is_default,
            "converged": self.converged,
            "estimate": "corrected" if self.tol else "plain",
            "note": NOISE,
            "data": vars(plan.data),
            "random_state": plan.random_state,
            "versions": plan.versions,
            **({"command": plan.origin.command} if plan.origin else {}),
            "added": plan.notes,
            "warnings": {captured.text: captured.count for captured in outcome.tally.warnings},
            "flips": self._flips(threshold),
        }
