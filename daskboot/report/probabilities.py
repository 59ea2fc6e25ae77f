"""Plots of the predictions themselves: how they fall by class, whether they are calibrated, and how much they move."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from daskboot.report import words
from daskboot.report.sheet import GREY, GRID, VERBATIM, Sheet, colours, legend, tick_text
from daskboot.report.words import BLUE, ORANGE, Figures
from daskboot.stats.losses import Pinball, loss_named

N_BARS = 20
_BAR_SHARE = 0.42  # of a range's width, for each of the two classes
MOST_DOTS = 30_000
_MOST_VECTOR_DOTS = 1_000  # More are drawn as a picture, so that a page stays small.
_FULL_INK_DOTS = 1_500
_LONGEST_CLASS = 20
_IDEAL: dict[str, Any] = {"linestyle": "--", "linewidth": 0.9}  # the line on which a faultless model lies

# Each call gives all blocks anew, each as its rows' leanings to the second class, and their classes.
Leanings = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class Spread:
    """Some rows' average predictions, and how far their single predictions lie from the averages."""

    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dots: tuple[np.ndarray, np.ndarray] | None  # the average and the value of single predictions, if they were kept


def by_class(sheet: Sheet, run: Figures, leanings: Leanings) -> Axes:
    """For two classes: where the rows of each fall, from surely the first to surely the second."""
    ax = sheet.axes("Predictions for the rows of each class", words.mention(run, words.best_of(run)))
    edges = np.linspace(0, 1, N_BARS + 1)
    counts = np.zeros((2, N_BARS))
    for leaning, y in leanings():
        counts += [np.histogram(leaning[y == code].clip(0, 1), edges)[0] for code in (0, 1)]
    width = _BAR_SHARE / N_BARS
    for code, colour in enumerate((BLUE, ORANGE)):
        n_rows = int(counts[code].sum())
        label = f"Is {_class_name(run, code)} ({n_rows:,})"
        lefts = (edges[:-1] + edges[1:]) / 2 + (code - 1) * width
        ax.bar(lefts, counts[code] / max(n_rows, 1), width, align="edge", color=colour, label=label)
    what = "Share of fits that predict" if run["loss"] == "zero_one" else "Probability of"
    ax.set_xlabel(f"{what} {_class_name(run, 1)}", **VERBATIM)
    ax.set_ylabel("Share of the class's rows")
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.grid(True, **GRID)
    legend(ax)
    return ax


def calibration(sheet: Sheet, run: Figures, table: pd.DataFrame) -> Axes:
    """`table` has a line for each range of predictions: `predicted`, `observed` or `covered`, `low` and `high`."""
    ax = sheet.axes("Observed against predicted", words.mention(run, words.best_of(run)))
    loss = loss_named(run["loss"])
    observed = table["covered" if isinstance(loss, Pinball) else "observed"]
    reach = (observed - table["low"], table["high"] - observed)
    ax.errorbar(
        table["predicted"],
        observed,
        np.clip(reach, 0, None),
        fmt="o-",
        color=BLUE,
        markersize=4.5,
        linewidth=1.4,
        elinewidth=1,
        capsize=2.5,
        label="Observed ± 95%",
    )
    if isinstance(loss, Pinball):
        ax.axhline(loss.quantile, color=colours()["error"], label="Calibrated", **_IDEAL)
        _label(ax, run, "Average prediction", "Share of rows at or below it")
        ax.yaxis.set_major_formatter(_percent)
        return ax
    _diagonal(ax, table["predicted"].to_numpy(), "Calibrated")
    if run["classes"]:
        _label(ax, run, f"Probability of {_class_name(run, 1)}", f"Share that is {_class_name(run, 1)}")
    else:
        target = words.shortened(words.printable(run["data"]["targets"][0]), _LONGEST_CLASS)
        _label(ax, run, "Average prediction", f"Mean of {target}")
    return ax


def instability(sheet: Sheet, run: Figures, spread: Spread, threshold: float | None) -> Axes:
    """Each row's predictions against their average. A stable model stays on the diagonal."""
    ax = sheet.axes("How much each row's prediction moves", words.mention(run, words.best_of(run)))
    if spread.dots is None:
        ax.vlines(
            spread.centre,
            spread.low,
            spread.high,
            color=BLUE,
            alpha=0.35,
            linewidth=0.8,
            label="± 2 standard deviations",
        )
    else:
        _dots(ax, *spread.dots)
        centre, low, high = _smoothed(spread)
        ax.plot(centre, low, color=ORANGE, linewidth=1.6, label="95% of fits")
        ax.plot(centre, high, color=ORANGE, linewidth=1.6)
    _diagonal(ax, spread.centre, "Stable")
    if threshold is not None and spread.centre.min() <= threshold <= spread.centre.max():
        for line in (ax.axhline, ax.axvline):
            line(threshold, color=GREY, linestyle=":", linewidth=1)
    if run["classes"]:
        _label(ax, run, f"A row's average probability of {_class_name(run, 1)}", "Its probability in one fit")
    else:
        _label(ax, run, "A row's average prediction", "Its prediction in one fit")
    return ax


def _dots(ax: Axes, across: np.ndarray, up: np.ndarray) -> None:
    """The more dots there are, the fainter each is."""
    alpha = float(np.clip(_FULL_INK_DOTS / len(across), 0.06, 0.5))
    is_picture = len(across) > _MOST_VECTOR_DOTS
    ax.plot(across, up, "o", color=BLUE, markersize=2, markeredgewidth=0, alpha=alpha, rasterized=is_picture)
    ax.plot([], [], "o", color=BLUE, markersize=3, label="One fit")


def _smoothed(spread: Spread) -> np.ndarray:
    """(3, ranges) the means of the centres and of the two bounds, over rows with like centres."""
    ranges = np.array_split(spread.centre.argsort(), min(N_BARS, len(spread.centre)))
    return np.array([[values[rows].mean() for rows in ranges] for values in (spread.centre, spread.low, spread.high)])


def _diagonal(ax: Axes, along: np.ndarray, label: str) -> None:
    ends = [along.min(), along.max()]
    ax.plot(ends, ends, color=colours()["error"], label=label, **_IDEAL)


def _label(ax: Axes, run: Figures, across: str, up: str) -> None:
    ax.set_xlabel(across, **VERBATIM)
    ax.set_ylabel(up, **VERBATIM)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(_percent if run["classes"] else tick_text)
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.grid(True, **GRID)
    legend(ax)


def _class_name(run: Figures, code: int) -> str:
    return words.shortened(words.printable(run["classes"][code]), _LONGEST_CLASS)


def _percent(share: float, _position: float | None = None) -> str:
    return f"{100 * share:z.6g}%"
