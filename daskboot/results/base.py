"""What both kinds of result can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from daskboot.data.types import Location
from daskboot.outcome import Outcome
from daskboot.report.findings import NOISE
from daskboot.results.gaps import ERROR, to_baseline
from daskboot.results.segments import Segments
from daskboot.stats.baseline import baseline_error
from daskboot.stats.uncertainty import Estimate, estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Of data larger than memory, an error below this share of the baseline beats it without a pass over the rows.
CLEARLY_BELOW = 0.9
EVEN_ODDS = 0.5  # the threshold on a probability, unless another is given


class Result(ABC):
    def __init__(self, outcome: Outcome, models: Sequence[int]) -> None:
        self._outcome = outcome
        self._models = list(models)
        self.n_resamples = outcome.n_resamples
        self.loss = outcome.tally.loss.name
        self.tol: float | None = outcome.plan.tol

    @property
    @abstractmethod
    def converged(self) -> bool | None:
        """Whether the answer is within `tol`. None if no `tol` was given."""

    @cached_property
    def baseline_error(self) -> float:
        """The error of the best constant on the same rows: their mean, commonest class, or class shares."""
        return baseline_error(self._outcome.tally.loss, self._outcome.totals.targets)

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The figures and what was run, ready for JSON."""

    def save(self, path: Location) -> None:
        """Store the result in a new folder, local or remote, for `daskboot.load`."""
        from daskboot.checkpoint import save

        save(self._outcome, path)

    def write_per_row(self, path: Location) -> None:
        """Write `per_row` to one Parquet file, a block at a time. A comparison's models follow each other."""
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
        """Draw the result, and give the Matplotlib figure.

        Parameters
        ----------
        kind : str, optional
            "terms", "tradeoff", "heatmap" or "learning_curve" show all models, and the one that suits the run is the
            default. "rows", "segments" (the default with `by`), "calibration", "instability" and "settling" show a
            comparison's best model.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default on a new figure that pyplot does not know of.
        by, bins : optional
            The segments, as for the method `by`. By default those of the target.
        threshold : float, optional
            For "instability": the decision to mark, as for `flip_share`.
        """
        from daskboot.results.showing import Showing

        return Showing(self._outcome, self._best_model, self._at(threshold)).plot(kind, ax, by, bins)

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

        The segments are those of `by` (a column, an array, or a list of those) and of the target. `bins` is as
        for the method `by`, and applies to the numbers and times in `by`. `threshold` is as for `flip_share`.
        The page shows the features of the hardest rows, so mind whom you send it to.
        """
        from daskboot.results.showing import Showing

        Showing(self._outcome, self._best_model, self._at(threshold)).write_page(path, by, bins, title)

    def _repr_html_(self) -> str:
        from daskboot.report.markup import notebook_table

        return notebook_table(self.to_dict())

    def summary(self, verbose: bool = False) -> str:
        """The text that `print` shows. `verbose` adds why each engine was chosen, and Domingos's terms."""
        from daskboot.report import text

        return text.as_text(text.summary(self.to_dict(), verbose))

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def _estimates(self) -> tuple[Estimate, Estimate]:
        return estimates(self._outcome.totals, self._outcome.tally.loss, self.n_resamples)

    @property
    def _answer(self) -> Estimate:
        plain, corrected = self._estimates
        return corrected if self.tol else plain

    @property
    @abstractmethod
    def _best_model(self) -> int:
        """The one whose rows are shown."""

    @cached_property
    def _beat_baseline(self) -> list[bool | None]:
        """For each model, whether its error is lower by more than chance. None if that cannot be told."""
        outcome = self._outcome
        errors = self._answer.value[self._models, ERROR]
        has_many_units = len(outcome.blocks) > 1 and not outcome.plan.data.grouped
        if has_many_units and (errors < CLEARLY_BELOW * self.baseline_error).all():
            return [True] * len(errors)
        gaps = to_baseline(outcome, self._answer, self._models, self.baseline_error)
        is_lower = gaps.value < 0
        is_open = is_lower & np.isnan(gaps.margin)
        beats = is_lower & gaps.significant
        return [None if undecided else bool(won) for undecided, won in zip(is_open, beats, strict=True)]

    def _at(self, threshold: float | None) -> dict[str, Any]:
        """`to_dict`, with the flips at a threshold of the caller's."""
        return self.to_dict() | ({} if threshold is None else {"flips": self._flips(threshold)})

    def _flips(self, threshold: float) -> dict[str, float]:
        from daskboot.results.predictions import flips

        return flips(self._outcome, self._best_model, threshold)

    def _run(self) -> dict[str, Any]:
        """What all of a run's models have in common."""
        outcome = self._outcome
        plan = outcome.plan
        has_odds = plan.keeps_predictions and outcome.classes is not None and outcome.predicts_one_number
        return {
            "kind": plan.kind,
            "loss": self.loss,
            "baseline_error": self.baseline_error,
            "classes": None if outcome.classes is None else list(map(str, pd.Index(outcome.classes))),
            "flips": self._flips(EVEN_ODDS) if has_odds else None,
            "n_resamples": self.n_resamples,
            "n_resamples_asked": plan.cap,
            "tol": self.tol,
            "converged": self.converged,
            "estimate": "corrected" if self.tol else "plain",
            "note": NOISE,
            "data": vars(plan.data),
            "random_state": plan.random_state,
            "versions": plan.versions,
            **({"command": plan.origin.command} if plan.origin else {}),
            "added": plan.notes,
            "warnings": {captured.text: captured.count for captured in self._outcome.tally.warnings},
        }
