"""Plots with a line for each term: along a parameter, the training size, or the number of resamples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from daskboot.report import tables, words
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
    tick_text,
)
from daskboot.report.words import LABELS, LONGEST_TICK, Figures

_MARKERS = {"bias_squared": "s", "variance": "^", "error": "o"}  # for print, and for any kind of eye
_MOST_MARKED = 30


def tradeoff(sheet: Sheet, run: Figures) -> Axes:
    models = run["table"]
    best = words.best_of(run)
    values = [model["name"] for model in models]
    ax = sheet.axes(words.subject(run))
    if all(map(words.is_number, values)):
        models = sorted(models, key=lambda model: model["name"])
        places = _number_axis(sheet, ax, [model["name"] for model in models])
    else:
        places = range(len(models))
        sheet.name_ticks(ax, places, [words.label_of(run, model) for model in models])
    unordered = all(value is None or isinstance(value, str | bool) for value in values)
    _lines(ax, run, places, models, joined=not unordered)
    if unordered:
        ax.set_xlim(-0.5, len(models) - 0.5)
    ax.set_xlabel(words.printable(run["parameter"]), **VERBATIM)
    _mark(ax, places[models.index(best)], best, words.shortened(words.label_of(run, best), LONGEST_TICK))
    return ax


def learning_curve(sheet: Sheet, run: Figures) -> Axes:
    models = sorted(run["table"], key=lambda model: model["training_size"])
    ax = sheet.axes(words.subject(run))
    _lines(ax, run, _number_axis(sheet, ax, [model["training_size"] for model in models]), models)
    ax.set_xlabel("Rows in each resample")
    return ax


def settling(sheet: Sheet, run: Figures) -> Axes:
    """The estimate from the first few resamples, against a band for the final one's interval."""
    model = words.best_of(run)
    *early, _ = model["settling"]
    unknown = {"interval": dict.fromkeys(LABELS, (None, None))}
    sizes = [step["n_resamples"] for step in model["settling"]]
    ax = sheet.axes("The estimate as resamples are added", words.mention(run, model))
    for term, (low, high) in model["interval"].items():
        if low is not None:
            ax.axhspan(low, high, color=colours()[term], alpha=0.15, linewidth=0)
    _lines(ax, run, sizes, [*(step | unknown for step in early), model], compared=False)
    ax.set_xlim(0, 1.05 * sizes[-1])
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(tick_text)
    ax.set_xlabel("Resamples")
    return ax


def _lines(
    ax: Axes, run: Figures, places: Sequence[float], models: list[Figures], joined: bool = True, compared: bool = True
) -> None:
    """`compared` says that the points are models, and not steps of one estimate."""
    few = len(models) <= _MOST_MARKED
    for term, colour in colours().items():
        values = np.array([model[term] for model in models], float)
        margins = np.array([tables.margin(model, term) for model in models], float)
        look: dict[str, Any] = {"color": colour, "linewidth": 1.8, "label": LEGEND[term]}
        if compared and term == "error":
            margins = np.array([tables.error_margin(run, model) for model in models], float)
            look["label"] = f"Error {PAIRED}"
        if few or not joined:
            shape = _MARKERS[term] + "-" * joined
            ax.errorbar(places, values, margins, fmt=shape, markersize=4.5, elinewidth=1, capsize=2.5, **look)
        else:
            ax.plot(places, values, **look)
            ax.fill_between(places, values - margins, values + margins, color=colour, alpha=0.2, linewidth=0)
    if compared and (baseline := baseline_in_view(run)) is not None:
        ax.axhline(baseline, **BASELINE)
    lowest = min(0, *(model[term] or 0 for model in models for term in LABELS))
    top = ax.dataLim.y1 if ax.dataLim.y1 > 0 else 1
    ax.set_ylim(lowest - 0.025 * top, 1.12 * top)
    loss_axis(ax.yaxis, run)
    legend(ax)


def _number_axis(sheet: Sheet, ax: Axes, values: list[float]) -> Sequence[float]:
    """Scale the x axis to suit some sorted numbers, and give their places on it."""
    positive = np.array([value for value in values if value > 0], float)
    geometric = (
        len(positive) > 2 and positive[-1] >= 16 * positive[0] and _evenness(np.log(positive)) > _evenness(positive)
    )
    names = [f"{value:,}" if isinstance(value, int) else tick_text(float(f"{value:.4g}")) for value in values]
    if geometric and len(positive) < len(values):  # A log scale has no place for 0.
        sheet.name_ticks(ax, range(len(values)), names)
        return range(len(values))
    if geometric:
        ax.set_xscale("log")
    ax.xaxis.set_major_formatter(tick_text)
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    gaps = np.diff(np.log(positive) if geometric else np.array(values, float))
    if len(values) == 1 or gaps.min() * sheet.letters >= gaps.sum() * max(3, *map(len, names)):
        sheet.name_ticks(ax, values, names)
    elif not geometric:
        whole = all(isinstance(value, int) for value in values)
        ax.xaxis.set_major_locator(MaxNLocator(max(sheet.letters // 12, 2), integer=whole, steps=[1, 2, 5, 10]))
    return values


def _evenness(values: np.ndarray) -> float:
    """How many times the widest gap goes into the whole span."""
    return float(np.ptp(values) / np.diff(values).max())


def _mark(ax: Axes, place: float, best: Figures, name: str) -> None:
    ax.axvline(place, color=GREY, linestyle=":", linewidth=1, zorder=1)
    ax.plot(place, best["error"] or 0, "o", markersize=12, fillstyle="none", color=colours()["error"])
    ax.autoscale_view()
    on_left = ax.transLimits.transform(ax.transScale.transform((place, 0)))[0] < 0.55
    ax.annotate(
        f"lowest error at {name}",
        (place, 1),
        (5 if on_left else -5, -2),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        ha="left" if on_left else "right",
        va="top",
        bbox={"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1.5},  # over any grid line
        fontsize="small",
        **VERBATIM,
    )
