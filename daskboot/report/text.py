"""A document as text. Every string goes in as `Text`, so a user's name is never read as markup."""

import io
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from daskboot.report.document import Beside, Document, Finding, Line, Paragraph, Part, Table
from daskboot.report.words import LABELS

WIDTH = 100  # Longer lines are hard to read.
GAP = "  "
SHORTEST_BAR = 8
LONGEST_BAR = 26
SHORT_NAME = 8  # A name of up to this many letters always stays beside its figures.
_BIAS = ("█", "blue")
_VARIANCE = ("▒", "yellow")
_KEY = Text.assemble(_BIAS, (f" {LABELS['bias_squared']} ", "dim"), _VARIANCE, (" Variance", "dim"))
_STYLES = {"section": "bold", "heading": "bold", "note": "dim"}


def as_text(document: Document, width: int = WIDTH) -> str:
    out = io.StringIO()
    show(document, Console(file=out, width=width, color_system=None, force_jupyter=False))
    return out.getvalue().rstrip()


def show(document: Document, console: Console) -> None:
    console.print(Text("\n").join(line for text in _texts(document, console.width) for line in _wrapped(text, console)))


def _wrapped(text: Text, console: Console) -> Iterator[Text]:
    for line in text.wrap(console, console.width):
        line.rstrip()
        yield line


def _texts(parts: Sequence[Part], width: int) -> Iterator[Text]:
    """Plots and facts are for the page alone."""
    for at, part in enumerate(parts):
        if at and _has_gap(parts[at - 1], part):
            yield Text()
        match part:
            case Paragraph(text, role) if text:
                yield Text(text, _STYLES.get(role, ""))
            case Finding(lead, rest):
                yield from _texts([Paragraph(lead, "heading"), Paragraph(rest)], width)
            case Beside():
                yield from _texts(part.parts, width)
            case Table():
                yield from _table(part, width)


def _has_gap(above: Part, below: Part) -> bool:
    """An empty line sets tables apart, and stands before the first of some notes."""
    if isinstance(above, Table | Beside) or isinstance(below, Table | Beside):
        return True
    return _is_note(below) and not _is_note(above)


def _is_note(part: Part) -> bool:
    return isinstance(part, Paragraph) and part.role == "note"


def _table(table: Table, width: int) -> Iterator[Text]:
    """No name or figure is ever cut.

    Where room is short, the bars shrink and then go, long names move to lines of their own, and the columns
    continue in a second table.
    """
    lines = [Line(table.heading, table.columns), *table.lines]
    widths = [max(map(cell_len, cells)) for cells in zip(*(line.cells for line in lines), strict=True)]
    beside_figures = width - sum(widths) - len(GAP) * len(widths)
    name_width = _name_width(max(cell_len(line.name) for line in lines), beside_figures, table.has_bars)
    bar_width = min(beside_figures - name_width - len(GAP), LONGEST_BAR)
    if not table.has_bars or bar_width < SHORTEST_BAR:
        bar_width = 0
    if table.title:
        yield Text(table.title, "bold")
    for at, columns in enumerate(_runs(widths, width - name_width)):
        if at:
            yield Text()
        yield from _lines(table, name_width, {column: widths[column] for column in columns}, bar_width)
    if table.note:
        yield Text(table.note, "dim")


def _name_width(longest: int, room: int, has_bars: bool) -> int:
    """0 puts the names on lines of their own. Names of ordinary length are worth more than the bars."""
    for_bars = len(GAP) + SHORTEST_BAR if has_bars else 0
    if longest <= SHORT_NAME or longest + for_bars <= room:
        return longest
    return longest if longest <= min(room, LONGEST_BAR) else 0


def _lines(table: Table, name_width: int, widths: dict[int, int], bar_width: int) -> Iterator[Text]:
    needs_key = bool(bar_width and table.heading)  # In the table of the terms, each bar has its name.
    top = _figures(Line(table.heading, table.columns), name_width, widths, "dim")
    yield Text.assemble(top, GAP, _KEY) if needs_key and bar_width >= len(_KEY) else top
    section = ""
    for line in table.lines:
        style = "bold" if line.strong else ""
        if line.section != section:
            section = line.section
            yield Text(section, "underline")
        if not name_width:
            yield Text(line.name, style)
        yield Text.assemble(_figures(line, name_width, widths, style), GAP, *_bar(*line.bar, bar_width))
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
