"""The document that a result gives. The terminal and a notebook show it, and the page begins with it."""

from daskboot.report import findings, tables, words
from daskboot.report.diagnosis import words as diagnosis_words
from daskboot.report.document import Beside, Document, Finding, Paragraph
from daskboot.report.words import Figures


def summary(run: Figures, verbose: bool = False) -> Document:
    """The first part is the title, and one of the others is the `Finding`."""
    document = _of_diagnosis(run) if run["kind"] == "diagnosis" else _of_resamples(run)
    notes = findings.set_up(run)
    if verbose:
        notes += findings.details(words.resampled(run))
    return [*document, *(Paragraph(note, "note") for note in notes)]


def _of_resamples(run: Figures) -> Document:
    return [
        Paragraph(words.title(run), "heading"),
        Paragraph(words.what_was_run(run)),
        *tables.answer(run),
        Finding(*findings.conclusion(run)),
        Paragraph(findings.flips(run)),
        *(Paragraph(caveat, "note") for caveat in findings.caveats(run)),
    ]


def _of_diagnosis(diagnosis: Figures) -> Document:
    resampled = diagnosis["decomposition"]
    measured_scores = [scorer for scorer, found in diagnosis["scores"].items() if found["score"] is not None]
    return [
        Paragraph(words.title(resampled), "note"),
        Finding(diagnosis_words.decision(diagnosis), diagnosis_words.explanation(diagnosis)),
        *(diagnosis_words.remedies_table(diagnosis, scorer) for scorer in measured_scores),
        Beside([diagnosis_words.terms_table(diagnosis), diagnosis_words.remedies_table(diagnosis)]),
        *([tables.scores(resampled)] if len(measured_scores) < len(diagnosis["scores"]) else []),
        *(Paragraph(note, "note") for note in diagnosis_words.notes(diagnosis)),
    ]
