"""The document of a page: a result's summary with plots, then sections on its rows, and what was run."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from daskboot.report import bars, findings, tables, words
from daskboot.report.document import Beside, Document, Facts, Paragraph, Plot, Table
from daskboot.report.sheet import Draw
from daskboot.report.summary import summary
from daskboot.report.words import Figures, printable
from daskboot.stats.losses import Pinball, loss_named

# What keeps a page small, whatever was run.
MOST_BARS = 30
MOST_WARNINGS = 20
LONGEST_FACT = 1_000
LONGEST_CALL = 100_000

_IN_NATURAL_UNITS = {"squared_error": "typical miss", "zero_one": "wrong predictions"}
_TERMS_OF_A_DIAGNOSIS = (
    "Variance comes from the luck of the training rows. Bias² is what the model gets wrong on average, and another "
    "could get right. The sections below use the terms of fits on bootstrap resamples, whose Bias² includes the noise."
)


def page(
    figures: Figures,
    plots: Mapping[str, Draw],
    confusions: Sequence[Table],
    segments: Sequence[pd.DataFrame],
    hardest: Sequence[Table],
    repeat: str,
) -> Document:
    """`plots` has each kind that the run allows. Rows and segments are those of the best model."""
    run = words.resampled(figures)
    title, *rest = summary(figures)
    if figures["kind"] == "diagnosis":
        document = [title, *_diagnosis_plots(plots), *rest, Paragraph(_TERMS_OF_A_DIAGNOSIS, "note")]
    else:
        document = [title, _tiles(run), _whose(run), *_models_plot(run, plots), *rest, *_glossary(run)]
    sections = {
        "The predictions": [*_predictions(run, plots), *confusions],
        "Where it errs": _segments(run, segments),
        "The hardest rows": _hardest(run, hardest),
    }
    for heading, parts in sections.items():
        document += [Paragraph(heading, "section"), _whose(run), *parts] if parts else []
    return [
        *document,
        Paragraph("What was run", "section"),
        _facts(run),
        Paragraph("To repeat it", "heading"),
        Paragraph(words.shortened(repeat, LONGEST_CALL), "code"),
    ]


def _whose(run: Figures) -> Paragraph:
    """Which of several models a section is about."""
    best = words.mention(run, words.best_of(run))
    return Paragraph(
        "" if run["kind"] == "single" else f"For {best}, where the {words.loss_name(run['loss'])} is lowest.", "note"
    )


def _tiles(run: Figures) -> Facts:
    """The best model in the reader's units. Each tile has a figure and a remark."""
    best = words.best_of(run)
    error, baseline = (findings.natural(run["loss"], each) for each in (best["error"], run["baseline_error"]))
    name = _IN_NATURAL_UNITS.get(run["loss"]) or words.loss_name(run["loss"])
    tiles = {words.capitalised(name): [error, f"baseline {baseline}"]}
    if best["skill"] is not None:
        is_r2 = run["loss"] == "squared_error"
        tiles["R²" if is_r2 else "Skill"] = [f"{best['skill']:z,.2f}", "1 is perfect, 0 the baseline"]
    if best["error"] and None not in (best["variance"], best["corrected"]["variance"]):
        tiles["Variance"] = [findings.variance_share(best), "of the error"]
    return Facts(tiles, as_tiles=True)


def _models_plot(run: Figures, plots: Mapping[str, Draw]) -> Document:
    """A single model needs no plot, since its table has bars."""
    if run["kind"] == "single":
        return []
    kind = words.natural_plot(run)
    draw = plots[kind]
    note = ""
    if kind == "terms" and len(run["table"]) > MOST_BARS:
        draw = partial(bars.terms, run=run | {"table": words.best_first(run["table"])[:MOST_BARS]})
        note = f"The plot leaves out the {len(run['table']) - MOST_BARS} with the highest error."
    return [Plot(draw, f"The error and its terms for each {printable(run['parameter'])}", note=note, is_wide=True)]


def _diagnosis_plots(plots: Mapping[str, Draw]) -> Document:
    terms = Plot(plots["terms"], "Noise, Bias² and Variance, against the baseline", is_wide=True)
    remedies = Plot(plots["remedies"], "The gain from each remedy", "What would help")
    curve = Plot(plots["learning_curve"], "The learning curve and its projection", "With more rows")
    return [terms, Beside([curve, remedies])]  # The remedies then stand above their table.


def _glossary(run: Figures) -> Document:
    """The summary's words, for a reader who has not seen the manual."""
    notes = [
        f"The model was fitted on resamples of the data, and judged by its {words.loss_name(run['loss'])} on rows that "
        "it had not seen. Variance is how much its predictions change between resamples. Bias² + noise is how far "
        "their average is from the observed value. The baseline is a guess that ignores the features."
    ]
    if run["kind"] == "single":
        notes.append("± gives the 95% interval from the finite number of resamples.")
    if words.best_of(run)["scores"]:
        notes.append(
            "The apparent score is on the training rows themselves, and flatters. .632+ estimates that of a model "
            "fitted on all rows, on new ones."
        )
    return [Paragraph(note, "note") for note in notes]


def _predictions(run: Figures, plots: Mapping[str, Draw]) -> Document:
    shown = []
    if "calibration" in plots:
        description = "What was observed, against the average prediction"
        too_high = "above" if isinstance(loss_named(run["loss"]), Pinball) else "below"
        note = f"Each point stands for rows with like predictions, which are too high if it lies {too_high} the dashes."
        shown.append(Plot(plots["calibration"], description, "Are they right on average?", note))
    if "instability" in plots:
        description = "Single predictions against each row's average"
        note = (
            "The wider the spread about the dashed line, the more a row's prediction depends on which rows the model "
            "was trained on."
        )
        shown.append(Plot(plots["instability"], description, "How sure is each one?", note))
    if "rows" in plots:
        note = "The farther apart the two classes lie, the better the model tells them apart."
        shown.append(Plot(plots["rows"], "The rows by their predictions", "Does it tell the classes apart?", note))
    return [Beside(shown)] if shown else []


def _segments(run: Figures, segments: Sequence[pd.DataFrame]) -> Document:
    parts: Document = []
    for frame in segments:
        table = tables.segments(frame)
        plot = Plot(partial(bars.segments, run=run, table=frame), f"The error and its terms by {table.heading}")
        parts += [Paragraph(f"By {table.heading}", "heading"), Beside([plot, table])]
    note = (
        "These intervals include the choice of rows. They reach further up than down, since a few rows can err far "
        "more than any seen."
    )
    if not run["classes"]:
        note += (
            " Predictions lean to the middle, so the lowest and highest ranges of the target have more error under "
            "most models."
        )
    return [*parts, Paragraph(note, "note")]


def _hardest(run: Figures, hardest: Sequence[Table]) -> Document:
    on_oob = "" if run["loss"] == "zero_one" else "OOB is how many fits predicted the row. "
    return [*hardest, Paragraph(f"{on_oob}A row that every fit gets wrong may have a wrong y.", "note")]


def _facts(run: Figures) -> Facts:
    data = run["data"]
    shown = run["table"] if run["kind"] == "compare" else [words.best_of(run)]
    facts = {
        "Data": [f"{data['name']}, {words.size_of(data)}"],
        "Target": [words.listed(data["targets"])],
        "Model": list(dict.fromkeys(model["model"] for model in shown)),
        "Method": [words.method(run)],
        "Seed": [str(run["random_state"])],
        "Engine": findings.engines(run),
        "Votes": findings.majority_votes(run),
        "Warnings": [f"{text} ({words.counted(n, 'time')})" for text, n in run["warnings"].items()],
        "Versions": [", ".join(f"{name} {version}" for name, version in run["versions"].items())],
    }
    if (more := len(run["warnings"]) - MOST_WARNINGS) > 0:
        facts["Warnings"][MOST_WARNINGS:] = [f"and {more:,} more"]
    shortened = {
        name: [words.shortened(printable(line), LONGEST_FACT) for line in lines] for name, lines in facts.items()
    }
    return Facts({name: lines for name, lines in shortened.items() if lines})
