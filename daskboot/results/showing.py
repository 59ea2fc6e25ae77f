"""Gathering the tables that a plot or the page needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from daskboot.checkpoint.folder import require_location
from daskboot.data.types import Location
from daskboot.errors import DaskbootError, InputError, suggest
from daskboot.outcome import Outcome
from daskboot.report import bars, cloud, curves, heatmap, probabilities, tables
from daskboot.report.call import python_call
from daskboot.report.page import Draw, page
from daskboot.report.probabilities import MOST_DOTS, Spread
from daskboot.report.sheet import Sheet
from daskboot.report.tables import MOST_OUTPUTS_PER_ROW, MOST_SEGMENTS
from daskboot.report.words import Figures, best_of, natural_plot
from daskboot.results.calibration import calibration_table
from daskboot.results.hardest import hardest_rows
from daskboot.results.predictions import numbers_of, ranges
from daskboot.results.segments import DECILES, Segments, bins_if_numeric, by_segment

HARDEST_ROWS = 10
MOST_SPREAD_ROWS = 800  # More would hide each other.
_MADE_BY = {"tradeoff": "sweep", "learning_curve": "learning_curve"}


@dataclass(frozen=True)
class Showing:
    outcome: Outcome
    model: int  # the one whose rows are shown
    run: Figures

    def plot(self, kind: str | None, ax: Axes | None, by: Segments | None, bins: int | None) -> Figure:
        if kind is None:
            kind = natural_plot(self.run) if by is None and bins is None else "segments"
        plots = self._plots(by, bins)
        if not isinstance(kind, str) or kind not in plots:
            raise InputError(f"There is no kind of plot {kind!r}. {suggest(kind, plots)}")
        if _MADE_BY.get(kind, self.run["kind"]) != self.run["kind"]:
            raise InputError(f"The {kind!r} plot needs a result of daskboot.{_MADE_BY[kind]}. Try 'terms'.")
        if kind == "heatmap" and len(self.run.get("grid", ())) != 2:
            raise InputError("The 'heatmap' plot needs a sweep with a param_grid of two parameters. Try 'terms'.")
        if kind == "instability" and not self._has_spread:
            raise InputError(
                "The 'instability' plot needs one target under squared error, or two classes under loss='brier'. "
                "With return_predictions=True, log loss and the deviances will do too."
            )
        if kind != "segments" and not (by is None and (bins is None or kind == "calibration")):
            raise InputError(f"`by` and `bins` are for the 'segments' plot, not for {kind!r}.")
        if not (ax is None or isinstance(ax, Axes)):
            raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
        return plots[kind](Sheet(ax)).figure.figure

    def write_page(self, path: Location, by: Segments | list[Segments], bins: int | None, title: str | None) -> None:
        destination = Path(require_location(path, "write_html")).expanduser()
        if not (title is None or isinstance(title, str)):
            raise InputError(f"title must be a text, not {type(title).__name__}.")
        plots = self._plots(None, None)
        if not self.outcome.predicts_one_number:
            del plots["calibration"]
        if not self._has_spread:
            del plots["instability"]
        hardest = hardest_rows(self.outcome, self.model, HARDEST_ROWS, with_features=True)
        html = page(
            self.run,
            plots,
            hardest={each.title: tables.rows(each.rows, each.features, each.note) for each in hardest},
            segments=self._page_segments(by, bins),
            repeat=self.run.get("command") or python_call(self.outcome.plan, self.run["loss"]),
            title=title,
        )
        try:
            destination.write_text(html, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise DaskbootError(f"Cannot write {path}: {error.strerror}.") from error

    def _plots(self, by: Segments | None, bins: int | None) -> dict[str, Draw]:
        """Each kind of plot. None gathers its table before it is drawn."""
        run = self.run
        column = run["data"]["targets"][0] if by is None else by
        of_run: dict[str, Callable[[Sheet, Figures], Axes]] = {
            "terms": bars.terms,
            "tradeoff": curves.tradeoff,
            "learning_curve": curves.learning_curve,
            "heatmap": heatmap.heatmap,
            "settling": curves.settling,
        }
        return {kind: partial(draw, run=run) for kind, draw in of_run.items()} | {  # type: ignore[call-arg]
            "rows": self._rows,
            "segments": lambda sheet: bars.segments(sheet, run, self._segments(column, bins)),
            "calibration": lambda sheet: probabilities.calibration(
                sheet, run, calibration_table(self.outcome, self.model, bins)
            ),
            "instability": lambda sheet: probabilities.instability(sheet, run, self._spread(), self._threshold),
        }

    def _rows(self, sheet: Sheet) -> Axes:
        """For two classes both terms follow from one number, so that is what is shown."""
        if self.run["classes"] and len(self.run["classes"]) == 2 and self._has_leanings:
            return probabilities.by_class(sheet, self.run, self._leanings)
        return cloud.rows(sheet, self.run, self._row_terms)

    @property
    def _has_leanings(self) -> bool:
        return self.run["loss"] == "zero_one" or self.outcome.predicts_one_number

    @property
    def _has_spread(self) -> bool:
        is_known = self.outcome.plan.keeps_predictions or self.run["loss"] in ("squared_error", "brier")
        return is_known and self.outcome.predicts_one_number and best_of(self.run)["variance"] is not None

    @property
    def _threshold(self) -> float | None:
        return (self.run["flips"] or {}).get("threshold")

    def _row_terms(self) -> Iterator[np.ndarray]:
        for block in self.outcome.blocks:
            terms = np.stack([block.terms.bias_squared[self.model], block.terms.variance[self.model]])
            yield terms[:, (block.terms.n_oob[self.model] > 0) & np.isfinite(terms).all(axis=0)]

    def _leanings(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in self.outcome.blocks:
            terms = block.terms
            scored = terms.n_oob[self.model] > 0
            if self.run["loss"] == "zero_one":
                missed = terms.bias_squared[self.model] + terms.variance[self.model]
                leaning = np.where(block.y == 1, 1 - missed, missed)
            else:
                leaning = terms.prediction[self.model][:, 1]
            yield leaning[scored], block.y[scored]

    def _spread(self) -> Spread:
        """Of rows from all over the data."""
        outcome = self.outcome
        step = -(-int(outcome.totals.n_scored[self.model]) // MOST_SPREAD_ROWS)
        parts = []
        for block in outcome.blocks:
            chosen = np.flatnonzero(block.terms.n_oob[self.model])[::step]
            parts.append([block.terms.prediction[self.model][chosen, -1], block.terms.variance[self.model][chosen]])
        centre, variance = np.hstack(parts)
        if not outcome.plan.keeps_predictions:
            bounds = centre + np.outer([-2, 2], np.sqrt(variance))
            low, high = bounds if outcome.classes is None else bounds.clip(0, 1)
            return Spread(centre, low, high, dots=None)
        wanted = np.isin(np.arange(len(block.y)), chosen)  # Predictions are kept only where there is one block.
        rows, values = (each[:MOST_DOTS] for each in numbers_of(outcome, self.model, wanted))
        low, high = ranges(outcome, self.model)[:, chosen]
        return Spread(centre, low, high, dots=(block.terms.prediction[self.model][rows, -1], values))

    def _page_segments(self, by: Segments | list[Segments], bins: int | None) -> list[pd.DataFrame]:
        columns = list(by) if isinstance(by, list | tuple) else [by]
        named = [column for column in columns if isinstance(column, str)]
        targets = [name for name in self.run["data"]["targets"][:MOST_OUTPUTS_PER_ROW] if name not in named]
        asked_for = [bins_if_numeric(partial(self._segments, column), bins) for column in columns]
        return [*asked_for, *(self._segments(target, None) for target in targets)]

    def _segments(self, column: Segments, bins: int | None) -> pd.DataFrame:
        """As `by`, but whole numbers with too many values to draw are cut into ranges. Classes are not."""
        (table,) = by_segment(self.outcome, [self.model], column, bins)
        is_target = table.index.name in self.outcome.plan.data.targets
        if bins is None and len(table) > MOST_SEGMENTS and table.index.dtype.kind in "iu" and not is_target:
            (table,) = by_segment(self.outcome, [self.model], column, DECILES)
        return table
