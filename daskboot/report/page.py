"""One self-contained page about a run."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count

import matplotlib.style
import pandas as pd
from markupsafe import Markup

from daskboot.report import bars, findings, tables, words
from daskboot.report.diagnosis.markup import opening
from daskboot.report.markup import render
from daskboot.report.sheet import Draw, Sheet
from daskboot.report.tables import Listing
from daskboot.report.words import Figures, printable

# Widths in inches, such that the text of a plot comes out at the size of the page's.
WIDE = 8.6
HALF = 4.3
PHONE = 3.9
# What keeps a page small, whatever was run.
MOST_BARS = 30
MOST_WARNINGS = 20
LONGEST_FACT = 1_000
LONGEST_CALL = 100_000

_OF_ROWS = ("rows", "calibration", "instability", "settling")
_IN_NATURAL_UNITS = {"squared_error": "typical miss", "zero_one": "wrong predictions"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def page(
    run: Figures,
    plots: Mapping[str, Draw],
    hardest: Mapping[str, Listing],
    segments: Sequence[pd.DataFrame],
    repeat: str,
    title: str | None,
) -> str:
    """`plots` has each kind that the run allows. Rows and segments are those of the best model."""
    svg = partial(_svg, serial=count().__next__)
    lead, n_left_out = _lead_plot(run, plots)
    return render(
        "page.html",
        run,
        title=None if title is None else printable(title),
        opening=opening(run["diagnosis"], svg, WIDE, HALF, PHONE) if "diagnosis" in run else None,
        tiles=_tiles(run),
        lead=[] if run["kind"] == "single" else [svg(lead, WIDE), svg(lead, PHONE)],
        left_out=n_left_out,
        plots={kind: svg(plots[kind], HALF) for kind in _OF_ROWS if kind in plots},
        hardest=hardest,
        segments=[(svg(partial(bars.segments, run=run, table=each), HALF), tables.segments(each)) for each in segments],
        facts=_facts(run),
        repeat=words.shortened(repeat, LONGEST_CALL),
    )


def _lead_plot(run: Figures, plots: Mapping[str, Draw]) -> tuple[Draw, int]:
    """The plot of all the models, and how many of the worst it leaves out for lack of room."""
    kind = words.natural_plot(run)
    models = words.models_of(run)
    if kind != "terms" or len(models) <= MOST_BARS:
        return plots[kind], 0
    return partial(bars.terms, run=run | {"table": words.best_first(models)[:MOST_BARS]}), len(models) - MOST_BARS


def _tiles(run: Figures) -> list[tuple[str, str, str]]:
    """The best model in the reader's units: for each figure a heading, the figure, and a remark."""
    best = words.best_of(run)
    error, baseline = (findings.natural(run["loss"], each) for each in (best["error"], run["baseline_error"]))
    name = _IN_NATURAL_UNITS.get(run["loss"]) or words.loss_name(run["loss"])
    tiles = [(words.capitalised(name), error, f"baseline {baseline}")]
    if best["skill"] is not None:
        is_r2 = run["loss"] == "squared_error"
        tiles.append(("R²" if is_r2 else "Skill", f"{best['skill']:z,.2f}", "1 is perfect, 0 the baseline"))
    if best["error"] and None not in (best["variance"], best["corrected"]["variance"]):
        tiles.append(("Variance", findings.variance_share(best), "of the error"))
    return tiles


def _svg(draw: Draw, width: float, serial: Callable[[], int]) -> Markup:
    """A plot in Matplotlib's default style. The style sheet gives it the page's ink and font."""
    # The salt keeps the plots' ids apart. Glyphs that Matplotlib lacks are the browser's to find.
    style = {"svg.fonttype": "none", "svg.hashsalt": str(serial())}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = draw(Sheet(width=width, titled=False)).figure.figure
        figure.savefig(out := io.StringIO(), format="svg", dpi=200, transparent=True, metadata=_NO_METADATA)
    _, box, body = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', out.getvalue())
    body = re.sub(r"\s*\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", body))
    return Markup(f"<svg {box}>{body}")  # Matplotlib has escaped the texts.


def _facts(run: Figures) -> dict[str, list[str]]:
    data = run["data"]
    models = words.models_of(run)
    shown = models if run["kind"] == "compare" else [words.best_of(run)]
    facts = {
        "Data": [f"{data['name']}, {words.size_of(data)}"],
        "Target": [words.listed(data["targets"])],
        "Model": list(dict.fromkeys(model["model"] for model in shown)),
        "Set-up": run["added"],
        "Method": [words.method(run)],
        "Seed": [str(run["random_state"])],
        "Engine": findings.engines(run),
        "Votes": findings.majority_votes(run),
        "Warnings": [f"{text} ({words.counted(n, 'time')})" for text, n in run["warnings"].items()],
        "Versions": [", ".join(f"{name} {version}" for name, version in run["versions"].items())],
    }
    if (more := len(run["warnings"]) - MOST_WARNINGS) > 0:
        facts["Warnings"][MOST_WARNINGS:] = [f"and {more:,} more"]
    return {
        name: [words.shortened(printable(line), LONGEST_FACT) for line in lines]
        for name, lines in facts.items()
        if lines
    }
