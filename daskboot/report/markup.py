"""HTML from the templates. Everything that goes in is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from daskboot.report import findings, tables, words
from daskboot.report.diagnosis import words as diagnosis_words
from daskboot.report.words import Figures


def render(template: str, run: Figures, **parts: Any) -> str:
    return _templates().get_template(template).render(run=run, findings=findings, tables=tables, words=words, **parts)


def notebook_table(run: Figures) -> str:
    if run["kind"] == "diagnosis":
        return render("diagnosis_notebook.html", run, say=diagnosis_words)
    return render("notebook.html", run)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("daskboot.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["breakable"] = _breakable
    return templates


def _breakable(text: str) -> Markup:
    """Let a browser break a long name after a bracket, not in the middle of a word."""
    return Markup().join(piece + Markup("<wbr>") * piece.endswith("(") for piece in words.pieces(text))
