"""One type for each column of some CSV files, from the evidence of all their pieces."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from daskboot.data.columns import listed
from daskboot.data.csv.cells import ROW_NAMES
from daskboot.data.csv.options import CsvOptions, option
from daskboot.data.csv.spelling import LITERAL_TEXT, TEXT, TEXT_WITH_NA, Cells, Evidence, Spelling
from daskboot.data.types import ColumnName
from daskboot.errors import InputError

_EITHER_WAY = "has dates that may have the day or the month first. Write them as 2024-12-31"


@dataclass(frozen=True)
class CsvSchema:
    evidence: dict[str, Evidence]
    spellings: dict[str, Spelling]

    @classmethod
    def of(cls, evidence: dict[str, Evidence], options: CsvOptions) -> "CsvSchema":
        # Where NA stands among numbers, it is the file's way to write a missing value.
        marks_with_na = any(
            each.has_na and each.spellings for name, each in evidence.items() if name not in options.text
        )
        spellings = {}
        for name, column in evidence.items():
            if name in options.text:
                spellings[name] = LITERAL_TEXT
            elif column.spelling == TEXT and column.all_codes and column.has_na and not marks_with_na:
                spellings[name] = TEXT_WITH_NA
            elif name != ROW_NAMES or column.spellings is not None:
                spellings[name] = column.spelling
        return cls(evidence, spellings)

    @property
    def index(self) -> dict[str, ColumnName | None]:
        return {ROW_NAMES: None} if ROW_NAMES in self.spellings else {}

    def typed(self, cells: dict[str, Cells]) -> dict[str, pa.ChunkedArray]:
        return {name: column.read(self.spellings[name]) for name, column in cells.items() if name in self.spellings}

    def refuse_doubts(self, names: Iterable[object]) -> None:
        """Refuse these columns if they are text that may be meant as numbers or dates."""
        for name in names:
            if not isinstance(name, str) or self.spellings.get(name) not in (TEXT, TEXT_WITH_NA):
                continue
            column = self.evidence[name]
            doubt = _EITHER_WAY if column.is_ambiguous else column.doubt
            if doubt:
                raise InputError(f"Column {name!r} {doubt}. To take it as text, use {option('text', name)}.")

    def notes(self, names: Iterable[object]) -> list[str]:
        """A line for each choice that was made in reading these columns."""
        choices: dict[str, list[str]] = {}
        for name in names:
            if isinstance(name, str) and name in self.spellings and (choice := self._choice(name)):
                choices.setdefault(choice, []).append(name)
        return [f"{listed(names)}: {choice}" for choice, names in choices.items()]

    def _choice(self, name: str) -> str:
        spelling = self.spellings[name]
        if spelling == TEXT_WITH_NA and self.evidence[name].has_na:
            return "NA is a value like the other codes (--missing NA makes it a missing one)"
        if spelling == TEXT and self.evidence[name].has_na:
            return "NA is a missing value (--text keeps it)"
        return f"dates in the layout {spelling.layout}" if spelling.layout else ""
