"""Summaries and tables for the terminal. Users' names go in as `Text`, so they are never read as markup."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from daskboot.report import tables, words
from daskboot.report.tables import Line, Listing
from daskboot.report.words import Figures

WIDTH = 100  # Longer lines are hard to read.
GAP, SHORTEST_BAR, LONGEST_BAR, SHORT_NAME = "  ", 8, 24, 8
_BIAS, _VARIANCE = ("█", "blue"), ("▒", "yellow")
_KEY = Text.assemble(_BIAS, (" Bias² ", "dim"), _VARIANCE, (" Variance", "dim"))


def as_text(renderable: RenderableType) -> str:
    console = Console(file=(out := io.StringIO()), width=WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable)
    return out.getvalue().rstrip()


def summary(run: Figures) -> RenderableType:
    lead, rest = words.conclusion(run)
    set_up = [f"Set-up: {line}" for line in run.get("added", ())]
    notes = [*set_up, *words.caveats(run), *(f"Engine: {line}" for line in words.engines(run))]
    return Group(
        Paragraph(words.title(run), "bold"),
        Paragraph(words.what_was_run(run)),
        "",
        *(part for listing in tables.answer(run) for part in (Table(listing), "")),
        Paragraph(lead, "bold"),
        Paragraph(rest),
        *([Paragraph(words.majority_vote(run))] if run.get("domingos") else []),
        "",
        *(Paragraph(note, "dim") for note in notes),
    )


def segments(table: pd.DataFrame) -> RenderableType:
    listing = tables.segments(table)
    return Group(Paragraph(f"By {listing.heading}", "bold"), Table(listing))


def rows(title: str, frame: pd.DataFrame) -> RenderableType:
    return Group(Paragraph(title, "bold"), Table(tables.rows(frame)))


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
        listing, room = self.listing, options.max_width
        header = Line(listing.heading, listing.columns)
        lines = [header, *listing.lines]
        widths = [max(map(cell_len, cells)) for cells in zip(*(line.cells for line in lines), strict=True)]
        figures = sum(widths) + len(GAP) * len(widths)
        longest = max(cell_len(line.name) for line in lines)
        spare = room - figures - longest
        if longest > SHORT_NAME and spare < (len(GAP) + SHORTEST_BAR if listing.has_bars else 0):
            # Names of ordinary length are worth more beside their figures than a bar is.
            longest = longest if spare >= 0 and longest <= LONGEST_BAR else 0
        bar = min(room - figures - longest - len(GAP), LONGEST_BAR)
        bar = bar if listing.has_bars and bar >= SHORTEST_BAR else 0
        for at, columns in enumerate(_runs(widths, room - longest)):
            yield from [""] * bool(at)
            yield from self._lines(header, longest, {column: widths[column] for column in columns}, bar)
        if listing.note:
            yield Paragraph(listing.note, "dim")

    def _lines(self, header: Line, names: int, widths: dict[int, int], bar: int) -> Iterator[RenderableType]:
        needs_key = bool(bar and header.name)  # In the table of the terms, each bar has its name.
        top = _figures(header, names, widths, "dim")
        yield Text.assemble(top, GAP, _KEY) if needs_key and bar >= len(_KEY) else top
        section = ""
        for line in self.listing.lines:
            style = "bold" if line.strong else ""
            if line.section != section:
                yield Paragraph(section := line.section, "underline")
            if not names:
                yield Paragraph(line.name, style)
            text = Text.assemble(_figures(line, names, widths, style), GAP, *_bar(*line.bar, bar))
            text.rstrip()
            yield text
        if needs_key and bar < len(_KEY):
            yield _KEY


def _figures(line: Line, names: int, widths: dict[int, int], style: str) -> Text:
    name = line.name + " " * (names - cell_len(line.name)) if names else ""
    cells = (" " * (width - cell_len(line.cells[at])) + line.cells[at] for at, width in widths.items())
    return Text(GAP.join([name, *cells]), style)


def _bar(bias: float, variance: float, width: int) -> list[tuple[str, str]]:
    turn, end = round(width * bias), round(width * (bias + variance))
    return [(mark * count, colour) for (mark, colour), count in ((_BIAS, turn), (_VARIANCE, end - turn))]


def _runs(widths: Sequence[int], room: int) -> Iterator[range]:
    """The columns, in runs that fit."""
    start, used = 0, 0
    for at, width in enumerate(widths):
        if used and used + len(GAP) + width > room:
            yield range(start, at)
            start, used = at, 0
        used += len(GAP) + width
    yield range(start, len(widths))
