"""A document as HTML, for a notebook or as a page. The templates escape every text that goes in."""

import io
import re
import warnings
from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from daskboot.report import words
from daskboot.report.document import Document, Finding, Paragraph

if TYPE_CHECKING:
    from daskboot.report.sheet import Draw

# Widths in inches, such that the text of a plot comes out at the size of the page's.
INCHES = {"wide": 8.6, "half": 4.3, "phone": 3.9}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def for_notebook(document: Document) -> str:
    return _render("document.html", document)


def as_page(document: Document, title: str | None) -> str:
    """The document's first paragraph and its finding become the page's header, under the user's own `title`."""
    subject, *parts = document
    assert isinstance(subject, Paragraph)
    (finding,) = (part for part in parts if isinstance(part, Finding))
    parts.remove(finding)
    return _render("page.html", parts, title=words.printable(title or ""), subject=subject.text, finding=finding)


def _render(template: str, document: Document, **header: object) -> str:
    svg = partial(_svg, salts=count())
    return _templates().get_template(template).render(document=document, svg=svg, words=words, **header)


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
    templates.filters["kind"] = lambda part: type(part).__name__
    return templates


def _breakable(text: str) -> Markup:
    """Let a browser break a long name after a bracket, not in the middle of a word."""
    return Markup().join(piece + Markup("<wbr>") * piece.endswith("(") for piece in words.pieces(text))


def _svg(draw: "Draw", width: str, salts: Iterator[int]) -> Markup:
    """A plot in Matplotlib's default style. The style sheet gives it the page's ink and font."""
    import matplotlib.style

    from daskboot.report.sheet import Sheet

    # The salt keeps the plots' ids apart. Glyphs that Matplotlib lacks are the browser's to find.
    style = {"svg.fonttype": "none", "svg.hashsalt": str(next(salts))}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = draw(Sheet(width=INCHES[width], titled=False)).figure.figure
        figure.savefig(out := io.StringIO(), format="svg", dpi=200, transparent=True, metadata=_NO_METADATA)
    _, box, body = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', out.getvalue())
    body = re.sub(r"\s*\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", body))
    return Markup(f"<svg {box}>{body}")  # Matplotlib has escaped the texts.
