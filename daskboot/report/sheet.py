"""The axes that a plot is drawn on, and the look that all plots share.

Everything is set on the artists, not in rcParams, and pyplot is never imported. So a user's style applies,
and nothing is left behind.
"""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter

from daskboot.errors import InputError
from daskboot.report.words import (
    BLUE,
    LABELS,
    LONGEST_TICK,
    ORANGE,
    Figures,
    capitalised,
    loss_name,
    models_of,
    pieces,
    shortened,
    unit_of,
)

GREY = "#808080"  # which shows on light and on dark
LEGEND = LABELS | {"error": "Error, 95% interval"}
PAIRED = "± 95% of gap to best"
BASELINE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1.2, "label": "Baseline", "zorder": 2}
GRID: dict[str, Any] = {"color": GREY, "alpha": 0.2, "linewidth": 0.8}
BASELINE_REACH = 2.5  # times the largest error. A baseline farther off would squeeze the rest of a plot.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text with a user's name in it
_LETTERS_PER_INCH = 14  # of small text
_HANDLE_LETTERS = 4  # the width of a legend's mark, with the space around it
_SLANTED_LETTERS = 4  # the width that a slanted name takes along an axis
_TITLE_PAD = 26  # points, for a legend of one line
_LINE_POINTS = 10
_TIGHT: dict[str, Any] = {
    "handlelength": 1.3,
    "handletextpad": 0.5,
    "columnspacing": 1.2,
    "borderpad": 0,
    "labelspacing": 0.2,
}


class NotebookFigure(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(png := io.BytesIO(), format="png", dpi=2 * self.dpi)
        return png.getvalue(), {"width": round(self.bbox.width)}


@dataclass(frozen=True)
class Sheet:
    """Where to draw: on the user's axes, or on a new figure that is `width` inches wide."""

    ax: Axes | None = None
    width: float = 7
    titled: bool = True

    def __post_init__(self) -> None:
        if not (self.ax is None or isinstance(self.ax, Axes)):
            raise InputError(f"ax must be one Matplotlib Axes, not {type(self.ax).__name__}.")

    @property
    def letters(self) -> int:
        """About how many letters of small text fit across."""
        inches = self.width - 0.6 if self.ax is None else self.ax.bbox.width / self.ax.figure.dpi
        return max(round(_LETTERS_PER_INCH * inches), 10)

    def axes(self, *title: str, height: float | None = None, indent: int = 0) -> Axes:
        """`indent` is how many letters the labels at the left take from the title's room."""
        room = max(round(0.7 * (self.letters - indent)), 10)
        lines = [line for part in title if self.titled for line in wrapped(shortened(part, 2 * room), room)]
        size = (self.width, (height or 2 + 0.27 * self.width) + 0.2 * len(lines))
        edge = 0.1 if self.titled else 0.04  # A page has margins of its own.
        ax = (
            self.ax
            or NotebookFigure(figsize=size, layout=ConstrainedLayoutEngine(w_pad=edge, h_pad=edge)).add_subplot()
        )
        _set_title(ax, "\n".join(lines), _TITLE_PAD)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(which="both", color=GREY, labelsize="small")
        ax.set_axisbelow(True)
        return ax

    def name_ticks(self, ax: Axes, places: Sequence[float], names: Sequence[str]) -> None:
        """Label the x axis. Crowded names are slanted, and then thinned."""
        names = [shortened(name, LONGEST_TICK) for name in names]
        crowded = (max(map(len, names)) + 1) * len(names) > 0.85 * self.letters
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        step = ceil(_SLANTED_LETTERS * len(names) / self.letters)
        ax.set_xticks(places[::step], names[::step], **slant, **VERBATIM)
        ax.set_xticks([], minor=True)


Draw = Callable[[Sheet], Axes]  # a plot with its figures at hand, which lacks only a place


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in pieces(text):
        for start in range(0, len(piece), width):
            if len(lines[-1] + (part := piece[start : start + width]).rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return [line.rstrip() for line in lines]


def colours() -> dict[str, Any]:
    return {"bias_squared": BLUE, "variance": ORANGE, "error": mpl.rcParams["text.color"]}


def baseline_in_view(run: Figures) -> float | None:
    largest = max(model["error"] for model in models_of(run))
    return run["baseline_error"] if 0 < run["baseline_error"] <= BASELINE_REACH * largest else None


def legend(ax: Axes) -> None:
    """Above the axes, where it covers nothing: in one line if there is room, and else in two."""
    labels = ax.get_legend_handles_labels()[1]
    letters = _LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi
    fits = sum(len(label) + _HANDLE_LETTERS for label in labels) <= letters
    n_columns = max(len(labels) if fits else ceil(len(labels) / 2), 1)
    made = ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1.0), ncols=n_columns, frameon=False, fontsize="small", **_TIGHT
    )
    for text in made.get_texts():
        text.update(VERBATIM)
    if not fits and (title := ax.get_title("left")):
        _set_title(ax, title, pad=_TITLE_PAD + _LINE_POINTS)


def _set_title(ax: Axes, title: str, pad: float) -> None:
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", pad=pad, **VERBATIM)


def loss_axis(axis: Axis, run: Figures) -> None:
    axis.set_label_text(capitalised(loss_name(run["loss"])))
    axis.set_major_formatter(tick_text)
    axis.grid(True, **GRID)


def colour_key(ax: Axes, mesh: QuadMesh, label: str) -> None:
    key = ax.figure.colorbar(mesh, ax=ax, label=label, format=FuncFormatter(tick_text), aspect=28, pad=0.02)
    key.minorticks_off()
    key.ax.tick_params(color=GREY, labelsize="small")
    key.ax.set_frame_on(False)


def tick_text(value: float, _position: float | None = None) -> str:
    unit, suffix = unit_of(abs(value))
    return f"{value / unit:z,.7g}{suffix}"
