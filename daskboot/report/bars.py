"""Plots that stack Variance on Bias²: for each model, and for each segment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from daskboot.report import findings, tables, words
from daskboot.report.sheet import (
    BASELINE,
    GREY,
    LEGEND,
    PAIRED,
    VERBATIM,
    Sheet,
    baseline_in_view,
    colours,
    legend,
    loss_axis,
    wrapped,
)
from daskboot.report.words import Figures

_LINE_INCHES = 0.17  # Rows are laid out in lines of small text.
_LONGEST_WHISKER = 2  # times the highest error. A longer whisker runs off the plot, so that the bars can still be read.


def terms(sheet: Sheet, run: Figures) -> Axes:
    models = tables.in_order(run)
    figures = [_with_bounds(model, tables.error_margin(run, model)) for model in models]
    names = [words.label_of(run, model) for model in models]
    title = findings.conclusion(run)[0] if run["kind"] == "single" else words.subject(run)
    best = models.index(words.best_of(run)) if len(models) > 1 else None
    ax = _rows(sheet, run, [title], names, figures, best, baseline_in_view(run))
    if run["kind"] in ("sweep", "learning_curve"):
        ax.set_ylabel(words.printable(run["parameter"]), **VERBATIM)
    return ax


def segments(sheet: Sheet, run: Figures, table: pd.DataFrame) -> Axes:
    """Ranges and numbers run along the x axis. Other segments get a row each."""
    shown, note = tables.worst_segments(table)
    names = tables.segment_names(shown)
    figures = shown.to_dict("records")
    column = words.printable("segment" if table.index.name is None else table.index.name)
    title = [f"Error by {column}", words.mention(run, words.best_of(run)), *filter(None, [note])]
    if note or not tables.has_order(table.index) or max(map(len, names)) > words.LONGEST_TICK:
        return _rows(sheet, run, title, names, figures, None)
    ax = sheet.axes(*title)
    places = list(range(len(names)))
    _stack(ax, places, figures, 0.8, upright=True, label=LEGEND["error"])
    legend(ax)
    sheet.name_ticks(ax, places, names)
    ax.set_xlabel(words.shortened(column, sheet.letters // 2), **VERBATIM)
    loss_axis(ax.yaxis, run)
    return ax


def _with_bounds(model: Figures, margin: float | None) -> Figures:
    margin = np.nan if margin is None else margin
    return {**model, "low": model["error"] - margin, "high": model["error"] + margin}


def _rows(
    sheet: Sheet,
    run: Figures,
    title: list[str],
    names: list[str],
    figures: list[Figures],
    best: int | None,
    baseline: float | None = None,
) -> Axes:
    """A bar for each name. Long names stand above their bars, so that they need no room at the side."""
    longest = max(map(len, names))
    beside = len(names) > 1 and longest <= min(sheet.letters - 44, 28)
    above = [[] if beside else wrapped(name, sheet.letters - 2) for name in names]
    places = np.cumsum([1.7 + len(lines) for lines in above])
    ax = sheet.axes(*title, height=1.1 + _LINE_INCHES * places[-1], indent=beside * longest)
    ends = _stack(ax, places.tolist(), figures, 1.15, upright=False, label=LEGEND["error"] if best is None else PAIRED)
    if baseline is not None:
        ax.axvline(baseline, **BASELINE)
    legend(ax)
    ax.set_ylim(places[-1] + 1.1, 0.6)
    ax.set_yticks(places if beside else [], names if beside else [], **VERBATIM)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    scale = words.column_scale([each["error"] for each in figures])
    backing = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0.5}  # over the baseline
    for at, (place, lines, each) in enumerate(zip(places, above, figures, strict=True)):
        font = {"fontsize": "small", "fontweight": "bold" if at == best else "normal", **VERBATIM}
        value = words.number(each["error"], scale) + "  lowest" * (at == best)
        ax.annotate(
            value, (ends[at], place), (5, 0), textcoords="offset points", va="center_baseline", bbox=backing, **font
        )
        if lines:
            ax.text(0, place - 0.7, "\n".join(lines), va="bottom", fontsize="small", in_layout=False, **VERBATIM)
    ax.set_xlim(right=max((ends.max() or 1) * (1 + 14 / sheet.letters), 1.03 * (baseline or 0)))
    ax.xaxis.set_major_locator(MaxNLocator(max(sheet.letters // 10, 2), steps=[1, 2, 5, 10]))
    loss_axis(ax.xaxis, run)
    ax.xaxis.grid(beside)  # A grid would strike through the names.
    return ax


def _stack(
    ax: Axes, places: Sequence[float], figures: list[Figures], size: float, upright: bool, label: str
) -> np.ndarray:
    """Draw the bars and the error's interval, and give where each ends."""
    error, bias, low, high = (
        np.array([each[key] for each in figures], float) for key in ("error", "bias_squared", "low", "high")
    )
    bar = ax.bar if upright else ax.barh
    colour = colours()
    if np.isnan(bias).all():  # The error was not split.
        bar(places, error, size, color=GREY)
    else:
        bias = np.clip(bias, 0, error)  # A corrected Bias² can be negative, and the bar still ends at the error.
        bar(places, bias, size, color=colour["bias_squared"], label=LEGEND["bias_squared"])
        bar(places, error - bias, size, bias, color=colour["variance"], label=LEGEND["variance"])
    in_view = _LONGEST_WHISKER * (np.nanmax(error, initial=0) or np.inf)
    ends = np.nan_to_num(np.fmax(error, np.minimum(high, in_view)), posinf=1)
    reach = np.array([error - low, np.minimum(high, 2 * ends.max()) - error]).clip(min=0)
    where = {"x": places, "y": error, "yerr": reach} if upright else {"x": error, "y": places, "xerr": reach}
    ax.errorbar(**where, fmt="none", color=colour["error"], linewidth=1.2, capsize=2.5, label=label)
    (ax.set_ylim if upright else ax.set_xlim)(0, 1.05 * ends.max() or 1)
    return ends
