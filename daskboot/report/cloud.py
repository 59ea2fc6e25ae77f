"""Each row's Bias² against its Variance."""

from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from daskboot.report import words
from daskboot.report.sheet import LEGEND, Sheet, colour_key, colours, legend, tick_text
from daskboot.report.words import BLUE, ORANGE, Figures

Blocks = Callable[[], Iterable[np.ndarray]]  # Each call gives all blocks anew, each as (2 terms, rows).

MOST_DOTS = 2_000
CELLS = 60  # along each side of the grid
_DENSITY = LinearSegmentedColormap.from_list("density", ["#9cc9e8", BLUE, "#3b2a78"])


def rows(sheet: Sheet, run: Figures, blocks: Blocks) -> Axes:
    """A dot for each row, or of many rows the count in each cell of a grid.

    The axes are square-root scales: squared errors have a long tail, and a log scale would lose the zeros.
    """
    model = words.best_of(run)
    ax = sheet.axes("The terms of each row", words.mention(run, model))
    tops = np.max([block.max(axis=1, initial=0) for block in blocks()], axis=0)
    tops = np.where(tops > 0, tops, tops.max() or 1)
    if model["n_rows_scored"] <= MOST_DOTS:
        _dots(ax, np.hstack(list(blocks())))
    else:
        _density(ax, blocks, tops)
    both = [0, tops.min()]
    ax.plot(both, both, color=colours()["error"], linestyle="--", linewidth=0.8, label="Equal")
    ax.set_xscale("function", functions=(_root, _square))
    ax.set_yscale("function", functions=(_root, _square))
    ax.set(xlim=(-3e-4 * tops[0], 1.06 * tops[0]), ylim=(-3e-4 * tops[1], 1.06 * tops[1]))
    _root_axis(ax.xaxis, tops[0], f"{LEGEND['bias_squared']}, square-root scale")
    _root_axis(ax.yaxis, tops[1], "Variance, square-root scale")
    legend(ax)
    return ax


def _dots(ax: Axes, terms: np.ndarray) -> None:
    biased = terms[0] >= terms[1]
    for chosen, colour, label in ((biased, BLUE, f"More {LEGEND['bias_squared']}"), (~biased, ORANGE, "More Variance")):
        ax.plot(*terms[:, chosen], "o", color=colour, markersize=4, markeredgewidth=0, alpha=0.6, label=label)


def _density(ax: Axes, blocks: Blocks, tops: np.ndarray) -> None:
    counts = np.zeros(CELLS * CELLS, np.int64)
    for block in blocks():
        across, up = np.minimum(CELLS * np.sqrt(block.clip(0) / tops[:, None]), CELLS - 1).astype(np.intp)
        counts += np.bincount(up * CELLS + across, minlength=len(counts))
    edges = np.outer(tops, np.linspace(0, 1, CELLS + 1) ** 2)
    grid = np.ma.masked_equal(counts.reshape(CELLS, CELLS), 0)
    mesh = ax.pcolormesh(*edges, grid, cmap=_DENSITY, norm=LogNorm(1, max(int(counts.max()), 10)), rasterized=True)
    colour_key(ax, mesh, "Rows")


def _root_axis(axis: Axis, top: float, label: str) -> None:
    """Round ticks that are about evenly spaced on a square-root scale."""
    ticks = [float(f"{top * share**2:.1g}") for share in (0, 0.22, 0.45, 0.68, 0.92)]
    axis.set_ticks([tick for tick in ticks if tick <= 1.06 * top])
    axis.set_major_formatter(tick_text)
    axis.set_label_text(label)


def _root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _square(values: np.ndarray) -> np.ndarray:
    return values * np.abs(values)
