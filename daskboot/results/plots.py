"""Gathering the table that each kind of plot needs. The modules of `report/` do the drawing."""

from collections.abc import Iterator
from functools import partial
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from daskboot.errors import InputError, suggest
from daskboot.outcome import Outcome
from daskboot.report import bars, cloud, curves, heatmap, probabilities
from daskboot.report.diagnosis import plots as diagnosis_plots
from daskboot.report.probabilities import MOST_DOTS, Spread
from daskboot.report.sheet import Draw, Sheet
from daskboot.report.tables import MOST_SEGMENTS
from daskboot.report.words import Figures, best_of, natural_plot, resampled
from daskboot.results.calibration import calibration_table
from daskboot.results.predictions import RANGE, numbers_of
from daskboot.results.segments import DECILES, Segments, by_segment

MOST_SPREAD_ROWS = 800  # More rows would hide each other.
_MADE_BY = {"tradeoff": ["sweep"], "learning_curve": ["learning_curve", "diagnosis"]}


class Plots:
    def __init__(self, outcome: Outcome, model: int, figures: Figures) -> None:
        """`figures` is the result's `to_dict()`, and `model` the position of the model whose rows are shown."""
        self.outcome = outcome
        self.model = model
        self.figures = figures
        self.run = resampled(figures)

    def draw(self, kind: str | None, ax: Axes | None, by: Segments | None, bins: int | None) -> Figure:
        if self.figures["kind"] == "diagnosis" and all(option is None for option in (kind, ax, by, bins)):
            return diagnosis_plots.overview(self.figures)
        if kind is None:
            kind = natural_plot(self.run) if by is None and bins is None else "segments"
        kinds = self._kinds(by, bins)
        if not isinstance(kind, str) or kind not in kinds:
            raise InputError(f"There is no kind of plot {kind!r}. {suggest(kind, kinds)}")
        self._require_possible(kind)
        if kind != "segments" and not (by is None and (bins is None or kind == "calibration")):
            raise InputError(f"`by` and `bins` are for the 'segments' plot, not for {kind!r}.")
        return kinds[kind](Sheet(ax)).figure.figure

    def for_page(self) -> dict[str, Draw]:
        """The kinds of plot, less the plots of predictions that the run does not allow, or that would say little."""
        kinds = self._kinds(None, None)
        if not self.outcome.predicts_one_number:
            del kinds["calibration"]
        if not (self._has_spread and self.outcome.plan.keeps_predictions):  # It would only restate Variance.
            del kinds["instability"]
        if not self._shows_two_classes:
            del kinds["rows"]
        return kinds

    def segment_table(self, column: Segments, bins: int | None) -> pd.DataFrame:
        """As `by`, but whole numbers with too many values to draw are cut into ranges. Classes are not."""
        (table,) = by_segment(self.outcome, [self.model], column, bins)
        is_target = table.index.name in self.outcome.plan.data.targets
        if bins is None and len(table) > MOST_SEGMENTS and table.index.dtype.kind in "iu" and not is_target:
            (table,) = by_segment(self.outcome, [self.model], column, DECILES)
        return table

    def _kinds(self, by: Segments | None, bins: int | None) -> dict[str, Draw]:
        """A plot gathers its table only when it is drawn."""
        run = self.run
        column = run["data"]["targets"][0] if by is None else by
        kinds: dict[str, Draw] = {
            "terms": partial(bars.terms, run=run),
            "tradeoff": partial(curves.tradeoff, run=run),
            "learning_curve": partial(curves.learning_curve, run=run),
            "heatmap": partial(heatmap.heatmap, run=run),
            "settling": partial(curves.settling, run=run),
            "rows": self._rows,
            "segments": lambda sheet: bars.segments(sheet, run, self.segment_table(column, bins)),
            "calibration": partial(self._calibration, bins=bins),
            "instability": self._instability,
        }
        if self.figures["kind"] == "diagnosis":
            kinds |= {kind: partial(plot, diagnosis=self.figures) for kind, plot in diagnosis_plots.PLOTS.items()}
        return kinds

    def _require_possible(self, kind: str) -> None:
        if kind in _MADE_BY and self.figures["kind"] not in _MADE_BY[kind]:
            raise InputError(f"The {kind!r} plot needs a result of daskboot.{_MADE_BY[kind][0]}. Try 'terms'.")
        if kind == "heatmap" and len(self.run.get("grid", ())) != 2:
            raise InputError("The 'heatmap' plot needs a sweep with a param_grid of two parameters. Try 'terms'.")
        if kind == "instability" and not self._has_spread:
            raise InputError(
                "The 'instability' plot needs one target under squared error, or two classes under loss='brier'. "
                "With return_predictions=True, log loss and the deviances will do too."
            )

    def _calibration(self, sheet: Sheet, bins: int | None) -> Axes:
        return probabilities.calibration(sheet, self.run, calibration_table(self.outcome, self.model, bins))

    def _instability(self, sheet: Sheet) -> Axes:
        flips = self.run["flips"]
        return probabilities.instability(sheet, self.run, self._spread(), flips["threshold"] if flips else None)

    def _rows(self, sheet: Sheet) -> Axes:
        """For two classes both terms follow from a row's leaning to the second class, so the leaning is shown."""
        if self._shows_two_classes:
            return probabilities.by_class(sheet, self.run, self._leanings)
        return cloud.rows(sheet, self.run, self._row_terms)

    @property
    def _shows_two_classes(self) -> bool:
        has_leanings = self.run["loss"] == "zero_one" or self.outcome.predicts_one_number
        return len(self.run["classes"] or ()) == 2 and has_leanings

    @property
    def _has_spread(self) -> bool:
        is_known = self.outcome.plan.keeps_predictions or self.run["loss"] in ("squared_error", "brier")
        return is_known and self.outcome.predicts_one_number and best_of(self.run)["variance"] is not None

    def _row_terms(self) -> Iterator[np.ndarray]:
        for block in self.outcome.blocks:
            terms = np.stack([block.terms.bias_squared[self.model], block.terms.variance[self.model]])
            yield terms[:, (block.terms.n_oob[self.model] > 0) & np.isfinite(terms).all(axis=0)]

    def _leanings(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each row's share of votes for the second class, or its probability, and the row's own class."""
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
        """The spread of the predictions for some rows from all over the data."""
        outcome = self.outcome
        step = ceil(outcome.totals.n_scored[self.model] / MOST_SPREAD_ROWS)
        parts = []
        for block in outcome.blocks:
            chosen = np.flatnonzero(block.terms.n_oob[self.model])[::step]
            positions = block.start - outcome.plan.data.first_row_to_score + chosen
            parts.append(
                [positions, block.terms.prediction[self.model][chosen, -1], block.terms.variance[self.model][chosen]]
            )
        positions, centre, variance = np.hstack(parts)
        if not outcome.plan.keeps_predictions:
            bounds = centre + np.outer([-2, 2], np.sqrt(variance))
            low, high = bounds if outcome.classes is None else bounds.clip(0, 1)
            return Spread(centre, low, high, dots=None)
        rows, values = numbers_of(outcome, self.model, positions.astype(np.uint32))
        low, high = pd.Series(values).groupby(rows).quantile(RANGE).to_numpy().reshape(-1, len(RANGE)).T
        return Spread(centre, low, high, dots=(centre[positions.searchsorted(rows[:MOST_DOTS])], values[:MOST_DOTS]))
