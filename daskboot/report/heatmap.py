"""The error over a grid of two parameters."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from daskboot.report import words
from daskboot.report.sheet import VERBATIM, Sheet, colour_key
from daskboot.report.words import LONGEST_TICK, ORANGE, Figures

_SHADES = LinearSegmentedColormap.from_list("error", ["#eef5fb", "#9cc9e8", words.BLUE, "#0b2f52"])
_DARK = 0.5  # From this far up the colour scale, white text reads better than black.
_ROW_INCHES = 0.42  # room for two lines of small text
_MOST_INCHES = 8.0
_MOST_ROWS_NAMED = 40


def heatmap(sheet: Sheet, run: Figures) -> Axes:
    """The first parameter runs down and the second across, each in the order given. Lighter is better."""
    models = run["table"]
    down, row_of = _levels(models, 0)
    across, column_of = _levels(models, 1)
    errors = np.full((len(down), len(across)), np.nan)
    errors[row_of, column_of] = [model["error"] for model in models]
    height = min(max(1.6 + _ROW_INCHES * len(down), 2.8), _MOST_INCHES)
    ax = sheet.axes(words.subject(run), height=height)
    mesh = ax.pcolormesh(np.arange(len(across) + 1) - 0.5, np.arange(len(down) + 1) - 0.5, errors, cmap=_SHADES)
    colour_key(ax, mesh, "Error")
    _label_axes(sheet, ax, run, down, across)

    best = models.index(words.best_of(run))
    corner = (column_of[best] - 0.5, row_of[best] - 0.5)
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=ORANGE, linewidth=2.5, clip_on=False, zorder=3))
    scale = words.column_scale([model["error"] for model in models])
    texts = [words.number(model["error"], scale) for model in models]
    fits_across = (max(map(len, texts)) + 2) * len(across) <= 0.75 * sheet.letters
    if fits_across and height < _MOST_INCHES:
        darkening = np.nanmin(errors) + _DARK * (np.nanmax(errors) - np.nanmin(errors))
        texts[best] += "\nlowest"
        for row, column, text, model in zip(row_of, column_of, texts, models, strict=True):
            label = f"{text}\ntied" if model["is_tied"] else text
            colour = "white" if errors[row, column] > darkening else "black"
            ax.text(column, row, label, ha="center", va="center", fontsize="small", color=colour)
    return ax


def _levels(models: list[Figures], axis: int) -> tuple[list[str], list[int]]:
    """One parameter's values as texts, and each model's position among them."""
    values = {repr(model["name"][axis]): model["name"][axis] for model in models}
    names = [words.shortened(name, LONGEST_TICK) for name in words.names_of(list(values.values()))]
    return names, [list(values).index(repr(model["name"][axis])) for model in models]


def _label_axes(sheet: Sheet, ax: Axes, run: Figures, down: list[str], across: list[str]) -> None:
    step = ceil(len(down) / _MOST_ROWS_NAMED)
    ax.set_yticks(range(0, len(down), step), down[::step], **VERBATIM)
    sheet.name_ticks(ax, range(len(across)), across)
    ax.invert_yaxis()
    ax.set_ylabel(words.printable(run["grid"][0]), **VERBATIM)
    ax.set_xlabel(words.printable(run["grid"][1]), **VERBATIM)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
