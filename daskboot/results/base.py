"""What both kinds of result can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from daskboot.outcome import Outcome
from daskboot.report.words import NOISE
from daskboot.stats.uncertainty import Estimate, estimates


class Result(ABC):
    def __init__(self, outcome: Outcome, models: Sequence[int]) -> None:
        self._outcome, self._models = outcome, models
        self.n_resamples = outcome.n_resamples
        self.loss = outcome.tally.loss.name
        self.tol: float | None = outcome.about["tol"]

    @property
    @abstractmethod
    def converged(self) -> bool | None:
        """Whether the answer is within `tol`. None if no `tol` was given."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The figures and what was run, ready for JSON."""

    def save(self, path: Any) -> None:
        """Store the result in a new folder, local or remote, for `daskboot.load`."""
        from daskboot.checkpoint import save

        save(self._outcome, path)

    def write_per_row(self, path: Any) -> None:
        """Write `per_row` to one Parquet file, a block at a time. A comparison's models follow each other."""
        from daskboot.results.rows import write_rows

        write_rows(self._outcome, self._models, path)

    def __repr__(self) -> str:
        from daskboot.report.text import as_text, summary

        return as_text(summary(self.to_dict()))

    @cached_property
    def _estimates(self) -> tuple[Estimate, Estimate]:
        return estimates(self._outcome.totals, self._outcome.tally.loss, self.n_resamples)

    @property
    def _answer(self) -> Estimate:
        plain, corrected = self._estimates
        return corrected if self.tol else plain

    def _run(self) -> dict[str, Any]:
        """What all of a run's models have in common."""
        about = self._outcome.about
        return {
            "kind": about["kind"],
            "loss": self.loss,
            "n_resamples": self.n_resamples,
            "n_resamples_asked": about["cap"],
            "tol": self.tol,
            "converged": self.converged,
            "estimate": "corrected" if self.tol else "plain",
            "note": NOISE,
            **{
                key: about[key]
                for key in ("data", "random_state", "versions", "command", "added")
                if key in about
            },
            "warnings": {remark.text: remark.count for remark in self._outcome.tally.remarks},
        }
