"""Why the model fitted on all rows errs, and what would help."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError, suggest
from daskboot.models.estimator import Estimator
from daskboot.outcome import Outcome
from daskboot.plan import Changes, Role
from daskboot.results.base import EXAMPLE_DATA, Result
from daskboot.results.decomposition import Decomposition
from daskboot.results.docstrings import examples_begin_with
from daskboot.results.measurements import BASE, mean_drawn, measurements, member_names
from daskboot.results.scores import require_scorer
from daskboot.stats.diagnosis.few_rows import RowSupply
from daskboot.stats.diagnosis.findings import findings
from daskboot.stats.diagnosis.reference import Interval
from daskboot.stats.diagnosis.remedies import MORE_ROWS, REMEDIES
from daskboot.stats.diagnosis.standings import MODEL
from daskboot.stats.losses import LogLoss, Tweedie

_EXAMPLE = f"""{EXAMPLE_DATA}
    >>> diagnosis = daskboot.diagnose("tree", patients, "target")"""

_UNKNOWN = Interval(np.nan, np.nan, np.nan)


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
        The rows of the model that these figures describe: all, unless the `Bootstrap` has `max_samples`. Under a
        `Forecast` it is the mean over the origins.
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
        self._measured = measurements(outcome)
        self._in_scores = {
            scorer: {name: np.array(values) for name, values in found.items()}
            for scorer, found in outcome.held_out_scores.items()
        }
        self._findings = findings(self._measured, self._in_scores)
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

        The remedies are `tuning`, `bagging`, `recalibration`, `other_model`, `rows_2x` and `rows_4x`. A gain is more
        than chance if its `low` is above 0. The detail of `tuning` is the changed parameters, and that of
        `other_model` a model for any verb. A remedy that could not be measured has NaN, and the reason as its detail.

        Examples
        --------
        >>> list(diagnosis.remedies.columns)
        ['error', 'gain', 'low', 'high', 'detail']
        >>> diagnosis.remedies.loc["other_model", "detail"]
        'ridge'
        """
        lines = {name: self._remedy(name) for name in REMEDIES}
        return pd.DataFrame.from_dict(lines, orient="index").rename_axis("remedy")

    def remedies_by(self, name: str) -> pd.DataFrame:
        """Give the remedies in one of the scores. The first scorer has picked the tuning and the other model.

        Parameters
        ----------
        name : str
            One of `scoring`.

        Returns
        -------
        pandas.DataFrame
            For each remedy the `score` to expect, its `gain`, that gain's 95% interval, and a `detail`, as in
            `remedies`. A higher score is better, so a gain is a rise.

        Examples
        --------
        >>> scored = daskboot.diagnose("tree", patients, "target", scoring="r2")
        >>> bool(scored.remedies_by("r2").loc["tuning", "low"] > 0)
        True
        """
        require_scorer(self._outcome, name)
        return pd.DataFrame.from_dict(self._in_score(name)["remedies"], orient="index").rename_axis("remedy")

    def estimator(self, remedy: str) -> Estimator:
        """Give the very model that was measured for a remedy, not yet fitted.

        Parameters
        ----------
        remedy : {"tuning", "other_model", "bagging", "recalibration"}
            The line of `remedies`.

        Returns
        -------
        estimator
            It has any steps that were added, and takes the features as they were given. The `fit` of the last two
            remedies needs `groups` if the diagnosis drew groups, and a forecast's time if that is no feature.

        Raises
        ------
        InputError
            If the remedy was not measured, or the diagnosis was opened by `load`, which stores no models.

        Examples
        --------
        >>> tuned = diagnosis.estimator("tuning").fit(patients.drop(columns="target"), patients["target"])
        >>> tuned.get_depth() < 10
        True
        """
        from daskboot.results.remedy_models import remedied

        with_a_model = [name for name in REMEDIES if name not in MORE_ROWS]
        if remedy not in with_a_model:
            raise InputError(f"There is no model for the remedy {remedy!r}. {suggest(remedy, with_a_model)}")
        if remedy not in self._findings.remedies:
            raise InputError(f"The remedy {remedy!r} was {self._detail(remedy)}.")
        return remedied(self._outcome, remedy, self._findings.remedies[remedy].chosen)

    def _figures(self, threshold: float | None) -> dict[str, Any]:
        resampled = self.decomposition.to_dict(threshold=threshold)
        return {
            "kind": "diagnosis",
            "verdict": self.verdict,
            **{name: figure.value for name, figure in self._findings.terms.items()},
            "interval": self.interval,
            "remedies": {name: self._remedy(name) for name in REMEDIES},
            "tuning": self._tuning(),
            "scores": {name: self._in_score(name) for name in self._outcome.plan.scoring},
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
            **{key: resampled[key] for key in ("loss", "baseline", "model", "data", "random_state", "added")},
            "decomposition": resampled,
        }

    def _remedy(self, name: str) -> dict[str, Any]:
        remedy = self._findings.remedies.get(name)
        gain = remedy.gain if remedy else _UNKNOWN
        return {"error": self.error - gain.value, **_as_columns(gain), "detail": self._detail(name)}

    def _in_score(self, scorer: str) -> dict[str, Any]:
        """The model's own score, and the remedies in it."""
        own = float(self._in_scores[scorer][MODEL].mean()) if scorer in self._in_scores else np.nan
        why = "the score cannot be had from the held-out predictions"
        remedies = {}
        for name in REMEDIES:
            gain = self._findings.score_gains.get(scorer, {}).get(name, _UNKNOWN)
            detail = self._detail(name)
            if gain is _UNKNOWN and name in self._findings.remedies:
                is_flat = name in MORE_ROWS and scorer in self._in_scores
                detail = (
                    f"not measured: {'the learning curve is too flat to show how the score moves' if is_flat else why}"
                )
            remedies[name] = {"score": own + gain.value, **_as_columns(gain), "detail": detail}
        return {"score": own, "remedies": remedies}

    def _detail(self, name: str) -> str:
        if (remedy := self._findings.remedies.get(name)) is None:
            return f"not {'tried' if name == 'tuning' else 'measured'}: {self._why_not(name)}"
        details = {
            "tuning": ", ".join(f"{parameter}={new}" for parameter, _, new in self._changes()),
            "bagging": f"the {self._bagging_mean()} of many fits on bootstrap resamples{self._of_size()}",
            "recalibration": "a straight-line map of the predictions",
            "other_model": remedy.chosen,
            **{key: f"{times * self._measured.n_rows:,} rows, projected" for key, times in MORE_ROWS.items()},
        }
        return details[name]

    def _why_not(self, name: str) -> str:
        if name == "tuning":
            return self._outcome.plan.why_untuned or "the model could not be fitted with other settings"
        if name == "other_model":
            return "no other model could be fitted"
        if self._measured.is_forecast:
            return "older rows may no longer hold, so a longer history is not projected"
        if self._findings.rows is RowSupply.TOO_FEW:
            return "the error does not fall with the rows"
        return "the model fails on fewer rows"

    def _changes(self) -> Changes:
        remedy = self._findings.remedies.get("tuning")
        return self._outcome.plan.models[int(remedy.chosen)].changes if remedy else ()

    def _tuning(self) -> dict[str, Any] | None:
        if (tuning := self._measured.tuning) is None:
            return None
        names = [name for model in self._outcome.plan.models for name, _, _ in model.changes]
        holder, *other_holders = {name.rpartition("__")[0] for name in names}
        prefix = "" if other_holders else f"{holder}__"  # With one estimator to tune, its own names are plain enough.
        return {
            "changes": [
                {"name": name.removeprefix(prefix), "old": old, "new": new} for name, old, new in self._changes()
            ],
            "n_settings": len(tuning.candidates),
            "training_size": mean_drawn(self._outcome, next(iter(tuning.candidates))),
        }

    def _bagging_mean(self) -> str:
        """The average that Bias² is measured from, which depends on the loss."""
        if not isinstance(self._measured.sample.loss, LogLoss | Tweedie):
            return "mean"
        return "geometric mean" if self.loss in ("log_loss", "poisson") else "power mean"

    def _curve(self) -> dict[str, Any] | None:
        if (curve := self._measured.curve) is None:
            return None
        return {"n_rows": curve.sizes.round(), "error": curve.errors}

    def _of_size(self) -> str:
        n_rows = self._measured.n_rows
        return "" if n_rows == self._outcome.plan.data.n_rows or self._measured.is_forecast else f" of {n_rows:,} rows"

    def _wider_members(self) -> dict[str, int]:
        """The models of the panel that trained on other rows than those compared, and on about how many."""
        names = member_names(self._outcome.plan, Role.PANEL_WIDER)
        return {name: mean_drawn(self._outcome, at) for at, name in names.items() if name not in self._failed_panel()}

    def _failed_panel(self) -> list[str]:
        planned = member_names(self._outcome.plan, Role.PANEL_FOLDS, Role.PANEL_WIDER).values()
        fitted = [member.name for member in self._measured.panel]
        return [name for name in planned if name not in fitted]


def _as_columns(gain: Interval) -> dict[str, float]:
    return {"gain": gain.value, "low": gain.low, "high": gain.high}
