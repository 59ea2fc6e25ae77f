"""The top of a diagnosis's page."""

from collections.abc import Callable
from functools import partial

from markupsafe import Markup
from matplotlib.axes import Axes

from daskboot.report.diagnosis import plots, words
from daskboot.report.markup import render
from daskboot.report.sheet import Sheet
from daskboot.report.words import Figures

Svg = Callable[[Callable[[Sheet], Axes], float], Markup]  # from a way to draw, and a width in inches


def opening(diagnosis: Figures, svg: Svg, wide: float, half: float, phone: float) -> Markup:
    """The page's header and first sections."""
    draw = {kind: partial(plot, diagnosis=diagnosis) for kind, plot in plots.PLOTS.items()}
    drawn = {
        "terms_wide": svg(draw["terms"], wide),
        "terms_narrow": svg(draw["terms"], phone),
        "remedies": svg(draw["remedies"], half),
        "learning_curve": svg(draw["learning_curve"], half),
    }
    return Markup(render("diagnosis.html", diagnosis, say=words, plots=drawn))  # The template escapes what goes in.
