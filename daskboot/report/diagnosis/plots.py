"""The three plots of a diagnosis: its terms against the baseline, the remedies, and the learning curve."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import NullLocator, PercentFormatter

from daskboot.report.diagnosis import advice, words
from daskboot.report.sheet import (
    GREY,
    GRID,
    VERBATIM,
    NotebookFigure,
    Sheet,
    colours,
    legend,
    loss_axis,
    tick_text,
    wrapped,
)
from daskboot.report.words import Figures, baseline_label, printable
from daskboot.stats.diagnosis.remedies import MORE_ROWS

PALE = "#c4c4c4"  # of the noise, which nothing can be done about
GREEN = "#009e73"  # of a gain that is more than chance, from the same colour-blind-safe set as the terms
OVERVIEW_INCHES = (9.0, 6.4)


def terms(sheet: Sheet, diagnosis: Figures) -> Axes:
    ax = sheet.axes("Where the error comes from", height=2.1, indent=14)
    colour = colours() | {"noise": PALE}
    left = 0.0
    for term, label in words.TERM_LABELS.items():
        ax.barh(0, diagnosis[term], 0.62, left, color=colour[term], label=label)
        left += diagnosis[term]
    ax.barh(1, diagnosis["baseline_error"], 0.62, facecolor="none", edgecolor=GREY, linewidth=1)
    for place, term in enumerate(("error", "baseline_error")):
        low, high = diagnosis["interval"][term]
        _interval(ax, place, diagnosis[term], low, high, colour["error"])
    ax.set_yticks([0, 1], ["This model", baseline_label(diagnosis)])
    ax.set_ylim(1.6, -0.6)
    ax.set_xlim(left=0)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    loss_axis(ax.xaxis, diagnosis)
    legend(ax)
    return ax


def remedies(sheet: Sheet, diagnosis: Figures) -> Axes:
    ax = sheet.axes("What would help", height=3.0, indent=14)
    scorer = advice.leading_score(diagnosis)
    gains = advice.gains(diagnosis, scorer)
    for place, name in enumerate(words.REMEDY_LABELS):
        if name not in gains or not diagnosis["error"]:
            ax.annotate("not measured", (0, place), (5, 0), textcoords="offset points", va="center", fontsize="small")
            continue
        gain, low, high = gains[name]
        colour = GREEN if low > 0 else GREY
        _interval(ax, place, gain, low, high, colour)
        ax.plot(gain, place, "o", color=colour)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(range(len(words.REMEDY_LABELS)), list(words.REMEDY_LABELS.values()))
    ax.set_ylim(len(words.REMEDY_LABELS) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    if scorer is None:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.grid(True, **GRID)
    what = "Cut in the error" if scorer is None else f"Gain in {printable(scorer)}"
    ax.set_xlabel(f"{what}, with its 95% interval", **VERBATIM)
    return ax


def learning_curve(sheet: Sheet, diagnosis: Figures) -> Axes:
    ax = sheet.axes("With more rows", height=3.0)
    ink = colours()["error"]
    n_rows = diagnosis["training_size"]
    ax.axhline(diagnosis["noise"], color=GREY, linewidth=1, linestyle=":", label="Noise (at most)")
    if (curve := diagnosis["learning_curve"]) is not None:
        ax.plot(curve["n_rows"], curve["error"], "o-", color=ink, markersize=4, label="Measured")
    if is_projected := diagnosis["remedies"]["rows_2x"]["gain"] is not None:
        sizes = n_rows * np.array([1, *MORE_ROWS.values()])
        ax.plot(sizes, _projected_errors(diagnosis, "gain"), "--", color=GREEN, label="Projected")
        lowest = _projected_errors(diagnosis, "high")
        highest = _projected_errors(diagnosis, "low")
        ax.fill_between(sizes, lowest, highest, color=GREEN, alpha=0.18, linewidth=0)
    if curve is not None:
        ticks = [curve["n_rows"][0], n_rows, n_rows * max(MORE_ROWS.values())][: 2 + is_projected]
        ax.set_xscale("log")
        ax.set_xticks(ticks, [tick_text(float(f"{tick:.3g}")) for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel("Rows to train on")
    loss_axis(ax.yaxis, diagnosis)
    legend(ax)
    return ax


PLOTS = {"terms": terms, "remedies": remedies, "learning_curve": learning_curve}


def overview(diagnosis: Figures) -> Figure:
    """All three plots, under the decision."""
    figure = NotebookFigure(figsize=OVERVIEW_INCHES, layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.12))
    axes = figure.subplot_mosaic([["terms", "terms"], ["remedies", "learning_curve"]], height_ratios=[1, 2])
    for kind, draw in PLOTS.items():
        draw(Sheet(axes[kind]), diagnosis)
    heading = "\n".join(wrapped(words.decision(diagnosis), 95))
    figure.suptitle(heading, x=0.015, ha="left", fontsize="large", **VERBATIM)
    return figure


def _projected_errors(diagnosis: Figures, gain: str) -> np.ndarray:
    """The error now and with more rows. `gain` is "gain" for the estimate, or "low" or "high" for its bounds."""
    gains = [diagnosis["remedies"][name][gain] for name in MORE_ROWS]
    return diagnosis["error"] - np.array([0, *gains])


def _interval(ax: Axes, place: int, value: float, low: float, high: float, colour: str) -> None:
    reach = [[max(value - low, 0)], [max(high - value, 0)]]
    ax.errorbar(value, place, xerr=reach, fmt="none", color=colour, linewidth=1.2, capsize=2.5)
