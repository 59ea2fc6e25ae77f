"""A diagnosis for the terminal. It leads with the decision, and fits a screen."""

from rich.console import Group, RenderableType

from daskboot.report import findings, text
from daskboot.report.diagnosis import words
from daskboot.report.text import Paragraph, Table
from daskboot.report.words import Figures


def summary_of(run: Figures, verbose: bool) -> RenderableType:
    return summary(run, verbose) if run["kind"] == "diagnosis" else text.summary(run, verbose)


def summary(diagnosis: Figures, verbose: bool = False) -> RenderableType:
    notes = [f"{words.what_was_run(diagnosis)}.", *words.notes(diagnosis), *findings.set_up(diagnosis)]
    if verbose:
        notes += findings.details(diagnosis["decomposition"])
    return Group(
        Paragraph(words.title(diagnosis), "dim"),
        Paragraph(words.decision(diagnosis), "bold"),
        Paragraph(words.explanation(diagnosis)),
        "",
        Table(words.terms_table(diagnosis)),
        "",
        Table(words.remedies_table(diagnosis)),
        "",
        *(Paragraph(note, "dim") for note in notes),
    )
