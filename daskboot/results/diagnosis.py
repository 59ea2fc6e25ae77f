"""Why the model fitted on all rows errs, and what would help."""

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError, suggest
from daskboot.outcome import Outcome
from daskboot.results.decomposition import Decomposition
from daskboot.results.measurements import BASE, measurements
from daskboot.results.names import json_ready
from daskboot.stats.diagnosis.design import Role
from daskboot.stats.diagnosis.findings import MORE_ROWS, findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

REMEDIES = ("bagging", "recalibration", "other_model", *MORE_ROWS)


class Diagnosis:
    """The error of a model fitted on all rows, as noise + Bias² + Variance, and what would lower it.

    Print it for a summary.

    Attributes
    ----------
    error : float
        What the model fitted on all rows can be expected to err on new ones.
    noise, bias_squared, variance : float
        None is negative, and they add up to `error`. `noise` is what no model tried could remove, so the true
        noise is at most that, and Bias² is at least `bias_squared`.
    baseline_error : float
        The error of the best constant.
    interval : dict
        For each of those five, the 95% interval. It includes the choice of rows.
    verdict : {"no_signal", "little_to_gain", "bias", "variance", "unclear"}
    decomposition : Decomposition
        The base method's result from the same run, with the terms of each row and segment.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self.decomposition = Decomposition(outcome, BASE)
        self._measured = measurements(outcome, self.decomposition.baseline_error)
        self._findings = findings(self._measured)
        terms = self._findings.terms
        self.loss = self.decomposition.loss
        self.error = terms["error"].value
        self.noise = terms["noise"].value
        self.bias_squared = terms["bias_squared"].value
        self.variance = terms["variance"].value
        self.baseline_error = terms["baseline_error"].value
        self.interval = {name: (figure.low, figure.high) for name, figure in terms.items()}
        self.verdict = self._findings.verdict

    @cached_property
    def remedies(self) -> pd.DataFrame:
        """For each remedy: the `error` to expect, its `gain` over `error`, that gain's 95% interval, and a `detail`.

        The detail of `other_model` is a model to give to any verb, or to `--model`. A remedy that could not be
        measured has NaN, and the reason as its detail.
        """
        lines = {name: self._remedy(name) for name in REMEDIES}
        return pd.DataFrame.from_dict(lines, orient="index").rename_axis("remedy")

    def to_dict(self) -> dict[str, Any]:
        """The figures and what was run, ready for JSON."""
        base = self.decomposition.to_dict()
        figures = {
            "kind": "diagnosis",
            "verdict": self.verdict,
            **{name: figure.value for name, figure in self._findings.terms.items()},
            "interval": self.interval,
            "remedies": {name: self._remedy(name) for name in REMEDIES},
            "cuts": {name: vars(remedy.cut) for name, remedy in self._findings.remedies.items()},
            "learning_curve": self._curve(),
            "panel": {
                "models": [member.name for member in self._measured.panel],
                "failed": self._failed_panel(),
                "n_rows": len(self._measured.sample.y),
            },
        }
        shared = {key: base[key] for key in ("loss", "model", "data", "random_state", "added")}
        return json_ready(figures) | shared | {"decomposition": base}

    def save(self, path: str | PathLike[str]) -> None:
        """Store the diagnosis in a new folder, local or remote, for `daskboot.load`."""
        self.decomposition.save(path)

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the diagnosis, and give the Matplotlib figure.

        Parameters
        ----------
        kind : {"terms", "remedies", "learning_curve"}, optional
            By default all three, or "terms" if `ax` is given.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default on a new figure that pyplot does not know of.
        """
        from matplotlib.axes import Axes

        from daskboot.report.diagnosis.plots import PLOTS, overview
        from daskboot.report.sheet import Sheet

        if kind is None and ax is None:
            return overview(self.to_dict())
        if not (kind is None or (isinstance(kind, str) and kind in PLOTS)):
            raise InputError(f"There is no kind of plot {kind!r}. {suggest(kind, PLOTS)}")
        if not (ax is None or isinstance(ax, Axes)):
            raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
        return PLOTS[kind or "terms"](Sheet(ax), self.to_dict()).figure.figure

    def write_html(
        self, path: str | PathLike[str], *, by: Any = (), bins: int | None = None, title: str | None = None
    ) -> None:
        """Write one self-contained page: the diagnosis, and then the rows and segments of `decomposition`.

        The keywords are those of `Decomposition.write_html`.
        """
        from daskboot.results.page import write_page

        run = self.decomposition.to_dict() | {"diagnosis": self.to_dict()}
        write_page(self._outcome, BASE, run, path, by, bins, title)

    def _repr_html_(self) -> str:
        from daskboot.report.diagnosis import words
        from daskboot.report.markup import render

        return render("diagnosis_notebook.html", self.to_dict(), say=words)

    def __repr__(self) -> str:
        from daskboot.report.diagnosis.text import summary
        from daskboot.report.text import as_text

        return as_text(summary(self.to_dict()))

    def _remedy(self, name: str) -> dict[str, Any]:
        if (remedy := self._findings.remedies.get(name)) is None:
            why = "no other model could be fitted" if name == "other_model" else "the model fails on fewer rows"
            return {**dict.fromkeys(("error", "gain", "low", "high"), np.nan), "detail": f"not measured: {why}"}
        details = {
            "bagging": "the mean of many fits on bootstrap resamples",
            "recalibration": "a straight-line map of the predictions, learnt on other rows",
            "other_model": remedy.model,
            **{key: f"{times * self._measured.n_rows:,} rows, projected" for key, times in MORE_ROWS.items()},
        }
        gain = remedy.gain
        figures = {"error": self.error - gain.value, "gain": gain.value, "low": gain.low, "high": gain.high}
        return figures | {"detail": details[name]}

    def _curve(self) -> dict[str, Any] | None:
        if (curve := self._measured.curve) is None:
            return None
        return {"n_rows": curve.sizes.round(), "error": curve.errors}

    def _failed_panel(self) -> list[str]:
        planned = [name[2] for name in self._outcome.plan.names if name[0] == Role.PANEL_FOLDS]
        fitted = [member.name for member in self._measured.panel]
        return [name for name in planned if name not in fitted]
