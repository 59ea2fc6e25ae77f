"""What a report is made of. `text.py` lays a document out for the terminal, and `markup.py` as HTML.

Every string in a document is plain text, which a renderer must never read as markup.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from daskboot.report.sheet import Draw  # Printing a result must not import Matplotlib.


@dataclass(frozen=True)
class Paragraph:
    """A paragraph with no text is left out."""

    text: str
    role: Literal["section", "heading", "body", "note", "code"] = "body"


@dataclass(frozen=True)
class Finding:
    """What a result shows: the sentences to stress, and those that follow them."""

    lead: str
    rest: str


@dataclass(frozen=True)
class Line:
    name: str
    cells: Sequence[str]
    bar: tuple[float, float] = (0, 0)  # Bias² and Variance, as shares of the longest bar
    strong: bool = False
    section: str = ""
    features: Sequence[tuple[str, str]] = ()  # names and values, which a page shows beneath the line


@dataclass(frozen=True)
class Table:
    heading: str  # of the names
    columns: Sequence[str]
    lines: Sequence[Line]
    note: str = ""
    title: str = ""
    may_wrap: bool = False  # Cells that hold users' text may break at spaces. Figures may not.

    @property
    def has_bars(self) -> bool:
        return any(any(line.bar) for line in self.lines)


@dataclass(frozen=True)
class Plot:
    draw: "Draw"
    description: str  # for a reader who cannot see the plot
    title: str = ""
    note: str = ""
    is_wide: bool = False


@dataclass(frozen=True)
class Facts:
    """Some names, each with a few lines. A tile shows its first line in large type."""

    lines: Mapping[str, Sequence[str]]
    as_tiles: bool = False


@dataclass(frozen=True)
class Beside:
    """Parts that stand side by side where there is room."""

    parts: Sequence[Table | Plot]


Part: TypeAlias = Paragraph | Finding | Table | Plot | Facts | Beside
Document: TypeAlias = list[Part]
