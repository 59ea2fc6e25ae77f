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
from matplotlib.axes import Axes

from daskboot.report import bars, cloud, curves, findings, heatmap, tables, words
from daskboot.report.diagnosis.markup import opening
from daskboot.report.markup import render
from daskboot.report.sheet import Sheet
from daskboot.report.words import Figures, printable

Draw = Callable[[Sheet], Axes]

WIDE, HALF, PHONE = 8.6, 4.3, 3.9  # inches, such that the text of a plot comes out at the size of the page's
MOST_BARS, MOST_WARNINGS, LONGEST_FACT, LONGEST_CALL = 30, 20, 1_000, 100_000
_PLOTS = {
    "terms": bars.terms,
    "tradeoff": curves.tradeoff,
    "learning_curve": curves.learning_curve,
    "heatmap": heatmap.heatmap,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def page(
    run: Figures,
    blocks: cloud.Blocks,
    hardest: Mapping[str, pd.DataFrame],
    segments: Sequence[pd.DataFrame],
    repeat: str,
) -> str:
    """The rows, in `blocks`, `hardest` and `segments`, are those of the model with the lowest error."""
    svg = partial(_svg, serial=count().__next__)
    kind, models = words.natural_plot(run), words.models_of(run)
    drawn = models
    if kind == "terms" and len(models) > MOST_BARS:
        drawn = sorted(models, key=lambda model: model["error"] or 0)[:MOST_BARS]
    lead = partial(_PLOTS[kind], run=run | {"table": drawn})
    return render(
        "page.html",
        run,
        opening=opening(run["diagnosis"], svg, WIDE, HALF, PHONE) if "diagnosis" in run else None,
        lead=[] if run["kind"] == "single" else [svg(lead, WIDE), svg(lead, PHONE)],
        left_out=len(models) - len(drawn),
        cloud=svg(partial(cloud.rows, run=run, blocks=blocks), HALF),
        settling=svg(partial(curves.settling, run=run), HALF),
        hardest={term: tables.rows(frame) for term, frame in hardest.items()},
        segments=[
            (svg(partial(bars.segments, run=run, table=table), HALF), tables.segments(table)) for table in segments
        ],
        facts=_facts(run),
        repeat=words.shortened(repeat, LONGEST_CALL),
    )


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
    data, models = run["data"], words.models_of(run)
    shown = models if run["kind"] == "compare" else [words.best_of(run)]
    facts = {
        "Data": [f"{data['name']}, {words.size_of(data)}"],
        "Target": [words.listed(data["targets"])],
        "Model": list(dict.fromkeys(model["model"] for model in shown)),
        "Added": run.get("added", []),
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
