"""HTML from the templates. Everything that goes in is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from daskboot.report import tables, words
from daskboot.report.words import Figures


def render(template: str, run: Figures, **parts: Any) -> str:
    return _templates().get_template(template).render(run=run, tables=tables, words=words, **parts)


def notebook_table(run: Figures) -> str:
    return render("notebook.html", run)


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("daskboot.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
