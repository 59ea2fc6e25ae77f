"""Why the model fitted on all rows errs, and what would help."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskboot.outcome import Outcome
from daskboot.results.base import EXAMPLE_DATA, Result
from daskboot.results.decomposition import Decomposition
from daskboot.results.docstrings import examples_begin_with
from daskboot.results.measurements import BASE, measurements
from daskboot.stats.diagnosis.design import Role
from daskboot.stats.diagnosis.few_rows import RowSupply
from daskboot.stats.diagnosis.findings import findings
from daskboot.stats.diagnosis.remedies import MORE_ROWS, REMEDIES

_EXAMPLE = f"""{EXAMPLE_DATA}
    >>> diagnosis = daskboot.diagnose("tree", patients, "target")"""


@examples_begin_with(_EXAMPLE)
class Diagnosis(Result):
    """The error of a model fitted on all rows, as noise + Bias² + Variance, and what would lower it.

    It comes from `diagnose`. Print it for a summary.

    Attributes
    ----------
    error : float
        What the model fitted on all rows can be expected to err on new ones.
    noise, bias_squared, variance : float
        None is negative, and they add up to `error`. `noise` is what no model tried could remove, so the true
        noise is at most that, and Bias² is at least `bias_squared`.
    interval : dict
        For each of those four and `baseline_error`, the 95% interval. It includes the choice of rows.
    verdict : {"no_signal", "little_to_gain", "bias", "variance", "unclear"}
        Whether there is anything to gain, and if so which term is the larger. "unclear" means that the rows cannot
        tell, not that there is nothing to gain.
    training_size : int
        The rows of the model that these figures describe: all, unless the `Bootstrap` has `max_samples`.
    decomposition : Decomposition
        What `bias_variance` gives, from the same run. It has the terms of each row and segment.

    Examples
    --------
    >>> diagnosis.verdict
    'variance'
    >>> diagnosis.noise < diagnosis.baseline_error
    True
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome, [BASE])
        self.decomposition = Decomposition(outcome, BASE)
        self._measured = measurements(outcome, self.baseline_error)
        self._findings = findings(self._measured)
        terms = self._findings.terms
        self.error = terms["error"].value
        self.noise = terms["noise"].value
        self.bias_squared = terms["bias_squared"].value
        self.variance = terms["variance"].value
        self.interval = {name: (figure.low, figure.high) for name, figure in terms.items()}
        self.verdict = self._findings.verdict
        self.training_size = self._measured.n_rows

    @cached_property
    def remedies(self) -> pd.DataFrame:
        """For each remedy: the `error` to expect, its `gain` over `error`, that gain's 95% interval, and a `detail`.

        The remedies are `bagging`, `recalibration`, `other_model`, `rows_2x` and `rows_4x`. A gain is more than chance
        if its `low` is above 0. The detail of `other_model` is a model to give, with the same `loss`, to `prepare` or
        any verb. A remedy that could not be measured has NaN, and the reason as its detail.

        Examples
        --------
        >>> list(diagnosis.remedies.columns)
        ['error', 'gain', 'low', 'high', 'detail']
        >>> diagnosis.remedies.loc["other_model", "detail"]
        'ridge'
        """
        lines = {name: self._remedy(name) for name in REMEDIES}
        return pd.DataFrame.from_dict(lines, orient="index").rename_axis("remedy")

    def _figures(self, threshold: float | None) -> dict[str, Any]:
        resampled = self.decomposition.to_dict(threshold=threshold)
        return {
            "kind": "diagnosis",
            "verdict": self.verdict,
            **{name: figure.value for name, figure in self._findings.terms.items()},
            "interval": self.interval,
            "remedies": {name: self._remedy(name) for name in REMEDIES},
            "cuts": {name: vars(remedy.cut) for name, remedy in self._findings.remedies.items()},
            "largest_share": self._findings.largest_share,
            "learning_curve": self._curve(),
            "panel": {
                "models": [member.name for member in self._measured.panel],
                "failed": self._failed_panel(),
                "n_rows": len(self._measured.sample.y),
                "wider": self._wider_members(),
            },
            "training_size": self.training_size,
            **{key: resampled[key] for key in ("loss", "model", "data", "random_state", "added")},
            "decomposition": resampled,
        }

    def _remedy(self, name: str) -> dict[str, Any]:
        if (remedy := self._findings.remedies.get(name)) is None:
            why = "no other model could be fitted" if name == "other_model" else self._why_no_projection()
            return {**dict.fromkeys(("error", "gain", "low", "high"), np.nan), "detail": f"not measured: {why}"}
        details = {
            "bagging": f"the {self._bagging_mean()} of many fits on bootstrap resamples{self._of_size()}",
            "recalibration": "a straight-line map of the predictions",
            "other_model": remedy.model,
            **{key: f"{times * self._measured.n_rows:,} rows, projected" for key, times in MORE_ROWS.items()},
        }
        gain = remedy.gain
        figures = {"error": self.error - gain.value, "gain": gain.value, "low": gain.low, "high": gain.high}
        return figures | {"detail": details[name]}

    def _why_no_projection(self) -> str:
        return (
            "the error does not fall with the rows"
            if self._findings.rows is RowSupply.TOO_FEW
            else "the model fails on fewer rows"
        )

    def _bagging_mean(self) -> str:
        """The average that Bias² is measured from, which depends on the loss."""
        if self._measured.sample.loss.quadratic:
            return "mean"
        return "geometric mean" if self.loss in ("log_loss", "poisson") else "power mean"

    def _curve(self) -> dict[str, Any] | None:
        if (curve := self._measured.curve) is None:
            return None
        return {"n_rows": curve.sizes.round(), "error": curve.errors}

    def _of_size(self) -> str:
        n_rows = self._measured.n_rows
        return "" if n_rows == self._outcome.plan.data.n_rows else f" of {n_rows:,} rows"

    def _wider_members(self) -> dict[str, int]:
        """The models of the panel that trained on other rows than those compared, and on about how many."""
        plan = self._outcome.plan
        records = self._outcome.tally.records
        names = {at: plan.models[at].name[2] for at in plan.entries(Role.PANEL_WIDER)}
        fitted = {at: name for at, name in names.items() if name not in self._failed_panel()}
        return {name: round(records["n_drawn"][records["model"] == at].mean()) for at, name in fitted.items()}

    def _failed_panel(self) -> list[str]:
        planned = [name[2] for name in self._outcome.plan.names if name[0] in (Role.PANEL_FOLDS, Role.PANEL_WIDER)]
        fitted = [member.name for member in self._measured.panel]
        return [name for name in planned if name not in fitted]
