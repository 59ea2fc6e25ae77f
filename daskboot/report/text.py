"""Summaries and tables for the terminal. Users' names go in as `Text`, so they are never read as markup."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from daskboot.report import findings, tables, words
from daskboot.report.tables import Line, Listing
from daskboot.report.words import LABELS, Figures

WIDTH = 100  # Longer lines are hard to read.
GAP = "  "
SHORTEST_BAR = 8
LONGEST_BAR = 26
SHORT_NAME = 8  # One of up to this many letters always stays beside its figures.
_BIAS = ("█", "blue")
_VARIANCE = ("▒", "yellow")
_KEY = Text.assemble(_BIAS, (f" {LABELS['bias_squared']} ", "dim"), _VARIANCE, (" Variance", "dim"))


def as_text(renderable: RenderableType) -> str:
    out = io.StringIO()
    console = Console(file=out, width=WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable)
    return out.getvalue().rstrip()


def summary(run: Figures, verbose: bool = False) -> RenderableType:
    lead, rest = findings.conclusion(run)
    notes = [*findings.caveats(run), *findings.set_up(run), *(findings.details(run) if verbose else ())]
    return Group(
        Paragraph(words.title(run), "bold"),
        Paragraph(words.what_was_run(run)),
        "",
        *(part for listing in tables.answer(run) for part in (Table(listing), "")),
        Paragraph(lead, "bold"),
        *(Paragraph(text) for text in (rest, findings.flips(run)) if text),
        *([""] if notes else []),
        *(Paragraph(note, "dim") for note in notes),
    )


def segments(table: pd.DataFrame) -> RenderableType:
    listing = tables.segments(table)
    return Group(Paragraph(f"By {listing.heading}", "bold"), Table(listing))


def rows(title: str, frame: pd.DataFrame, note: str = "") -> RenderableType:
    return Group(Paragraph(title, "bold"), Table(tables.rows(frame, note=note)))


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in Text(self.text, self.style).wrap(console, options.max_width):
            line.rstrip()
            yield line


@dataclass(frozen=True)
class Table:
    """A table that never cuts a name or a figure.

    Where room is short, the bars shrink and then go, long names move to lines of their own, and the columns
    continue in a second table.
    """

    listing: Listing

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        listing = self.listing
        header = Line(listing.heading, listing.columns)
        lines = [header, *listing.lines]
        widths = [max(map(cell_len, cells)) for cells in zip(*(line.cells for line in lines), strict=True)]
        beside_figures = options.max_width - sum(widths) - len(GAP) * len(widths)
        name_width = self._name_width(max(cell_len(line.name) for line in lines), beside_figures)
        bar_width = min(beside_figures - name_width - len(GAP), LONGEST_BAR)
        if not listing.has_bars or bar_width < SHORTEST_BAR:
            bar_width = 0
        for at, columns in enumerate(_runs(widths, options.max_width - name_width)):
            if at:
                yield ""
            yield from self._lines(header, name_width, {column: widths[column] for column in columns}, bar_width)
        if listing.note:
            yield Paragraph(listing.note, "dim")

    def _name_width(self, longest: int, room: int) -> int:
        """0 puts the names on lines of their own. Those of ordinary length are worth more than the bars."""
        for_bars = len(GAP) + SHORTEST_BAR if self.listing.has_bars else 0
        if longest <= SHORT_NAME or longest + for_bars <= room:
            return longest
        return longest if longest <= min(room, LONGEST_BAR) else 0

    def _lines(self, header: Line, name_width: int, widths: dict[int, int], bar_width: int) -> Iterator[RenderableType]:
        needs_key = bool(bar_width and header.name)  # In the table of the terms, each bar has its name.
        top = _figures(header, name_width, widths, "dim")
        if needs_key and bar_width >= len(_KEY):
            top = Text.assemble(top, GAP, _KEY)
        top.rstrip()
        yield top
        section = ""
        for line in self.listing.lines:
            style = "bold" if line.strong else ""
            if line.section != section:
                section = line.section
                yield Paragraph(section, "underline")
            if not name_width:
                yield Paragraph(line.name, style)
            text = Text.assemble(_figures(line, name_width, widths, style), GAP, *_bar(*line.bar, bar_width))
            text.rstrip()
            yield text
        if needs_key and bar_width < len(_KEY):
            yield _KEY


def _figures(line: Line, names: int, widths: dict[int, int], style: str) -> Text:
    name = line.name + " " * (names - cell_len(line.name)) if names else ""
    cells = (" " * (width - cell_len(line.cells[at])) + line.cells[at] for at, width in widths.items())
    return Text(GAP.join([name, *cells]), style)


def _bar(bias: float, variance: float, width: int) -> list[tuple[str, str]]:
    turn = round(width * bias)
    end = round(width * (bias + variance))
    return [(mark * count, colour) for (mark, colour), count in ((_BIAS, turn), (_VARIANCE, end - turn))]


def _runs(widths: Sequence[int], room: int) -> Iterator[range]:
    """The columns, in runs that fit."""
    start = used = 0
    for at, width in enumerate(widths):
        if used and used + len(GAP) + width > room:
            yield range(start, at)
            start = at
            used = 0
        used += len(GAP) + width
    yield range(start, len(widths))
