"""Sources whose rows stay where they are stored until somebody reads a range of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.arrays import n_bytes, with_dtypes
from daskboot.data.dataset import BLOCK_BYTES, Dataset, Map, Source, Survey, even_ranges, require_columns
from daskboot.data.filters.conditions import Condition
from daskboot.data.io.arrow import with_index
from daskboot.data.limits import MAX_ROWS, at_most
from daskboot.data.request import Request, Selection, require_length, target_names
from daskboot.data.sources.memory import require_matches
from daskboot.data.vetting import Findings, combine, examine

Range = tuple[int, int]

_SAMPLES, _SAMPLE_ROWS = 5, 1_000  # from which the size of text is estimated


class Table(ABC):
    """Stored rows, numbered from 0 before any filter."""

    name: str
    n_rows: int  # known once `pieces` has been called
    columns: list[Any]  # without those of the index
    index: dict[Any, Any]  # the columns that hold an index, each with the name of its level
    unsettled: set[Any]  # the columns whose dtype depends on the rows that are loaded

    @abstractmethod
    def pieces(self, run: Map) -> list[Range]:
        """The ranges that are stored as one, leaving out those that are known to fail the filter."""

    @abstractmethod
    def load(self, columns: list[Any], start: int, stop: int) -> pd.DataFrame:
        """Consecutive rows, labelled by their own index or else by their numbers."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a user finds a row."""


@dataclass(frozen=True)
class _Scan:
    """What one block holds."""

    stored: Range  # from its first row that passes the filter to its last
    findings: Findings
    empty: pd.DataFrame  # the dtypes of the columns that were read


@dataclass(frozen=True)
class _Reader:
    table: Table
    selection: Selection
    condition: Condition | None

    def load(self, columns: list[Any], stored: Range) -> tuple[pd.DataFrame, Any]:
        """The rows that pass the filter, and their numbers in the table as a slice or an array."""
        frame = self.table.load(list(dict.fromkeys([*columns, *self.selection.tested])), *stored)
        if self.condition is None or frame.empty:
            return frame, slice(*stored)
        kept = self.condition.rows(frame)
        return frame.take(kept), kept + stored[0]

    def scan(self, stored: Range) -> _Scan | None:
        unsettled = [name for name in self.selection.features if name in self.table.unsettled]
        columns = list(dict.fromkeys([*self.selection.vetted, *unsettled]))
        frame, rows = self.load(columns, stored)
        if len(frame) == 0:
            return None
        numbers = range(*stored) if isinstance(rows, slice) else rows
        y, weights, groups = self.selection.values(frame, rows)
        findings = examine(
            y, weights, groups, self.selection.roles, lambda row: self.table.place(numbers[row]), labels=True
        )
        empty = pd.DataFrame({name: _emptied(frame[name], name in unsettled) for name in columns})
        return _Scan((int(numbers[0]), int(numbers[-1]) + 1), findings, empty)

    def row_bytes(self, columns: list[Any], stored: Range) -> float:
        start, stop = stored[0], min(stored[1], stored[0] + _SAMPLE_ROWS)
        return n_bytes(self.table.load(columns, start, stop)) / (stop - start)


class StoredSource(Source):
    in_memory = False

    def __init__(self, table: Table, selection: Selection, request: Request) -> None:
        self.name = table.name
        self.reader = _Reader(table, selection, request.condition)
        self.targets = target_names(request.y, selection.roles, selection.arrays.get("y", np.empty(0)))
        self.used = list(dict.fromkeys([*selection.features, *selection.vetted]))
        self.dtypes: dict[Any, Any] = table.load(self.used, 0, 0).dtypes.to_dict()
        self.surveyed: Survey | None = None
        self.stored: list[Range] = []  # each block's rows in the table
        self.offsets = np.zeros(1, np.int64)  # where each block starts among the rows that pass the filter

    def survey(self, labels: bool, run: Map = map) -> Survey:
        self.surveyed = self.surveyed or self._survey(run)
        return self.surveyed if labels else replace(self.surveyed, labels=None)

    def blocks(self, run: Map = map) -> list[Range]:
        self.survey(labels=False, run=run)
        return list(zip(self.offsets[:-1].tolist(), self.offsets[1:].tolist(), strict=True))

    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        selection = self.reader.selection
        frame, rows = self._load(self.used, start, stop)
        y, weights, groups = selection.values(frame, rows)
        return Dataset(frame[selection.features], y, frame.index, weights, groups)

    def column(self, name: Any, start: int = 0, stop: int | None = None) -> pd.Series:
        require_columns([name], [*self.reader.table.columns, *self.reader.table.index])
        return self._load([name], start, stop)[0][name]

    def _survey(self, run: Map) -> Survey:
        table, selection = self.reader.table, self.reader.selection
        pieces = table.pieces(run)
        require_length(selection.arrays, table.n_rows)
        at_most(sum(stop - start for start, stop in pieces), MAX_ROWS, "rows")
        require_matches(len(pieces))
        row_bytes = self._row_bytes(pieces, run)
        blocks = _blocks(pieces, max(1, int(BLOCK_BYTES / row_bytes)))
        scans = [scan for scan in run(self.reader.scan, blocks) if scan]
        require_matches(len(scans))
        findings = combine(scan.findings for scan in scans)
        survey = findings.survey(self.targets, len(selection.features), int(row_bytes * findings.n_rows))
        self.stored = [scan.stored for scan in scans]
        self.offsets = np.cumsum([0, *(scan.findings.n_rows for scan in scans)])
        self.dtypes |= {name: _common([scan.empty[name] for scan in scans]) for name in scans[0].empty}
        return survey

    def _row_bytes(self, pieces: list[Range], run: Map) -> float:
        selection = self.reader.selection
        texts = [name for name in selection.features if self.dtypes[name].kind == "O"]
        fixed = sum(getattr(self.dtypes[name], "itemsize", 8) for name in self.used if name not in texts)
        fixed += sum(array[:1].nbytes for array in selection.arrays.values())
        if not texts:
            return fixed
        sampled = [pieces[first] for first, _ in even_ranges(0, len(pieces), _SAMPLES)]
        return fixed + float(np.mean(list(run(partial(self.reader.row_bytes, texts), sampled))))

    def _load(self, columns: list[Any], start: int, stop: int | None) -> tuple[pd.DataFrame, np.ndarray]:
        index = self.reader.table.index
        frames, numbers = [], []
        for stored in self._ranges(start, stop) or [(0, 0)]:
            frame, rows = self.reader.load([*columns, *index], stored)
            labels = with_index(frame[list(index)], index).index
            frames.append(with_dtypes(frame[columns], self.dtypes).set_axis(labels))
            numbers.append(np.arange(*stored) if isinstance(rows, slice) else rows)
        return frames[0] if len(frames) == 1 else pd.concat(frames), np.concatenate(numbers)

    def _ranges(self, start: int, stop: int | None) -> list[Range]:
        """The stored rows to load for some of those that pass the filter."""
        ranges: list[Range] = []
        if start == stop:
            return ranges
        n_rows = self.survey(labels=False).n_rows
        shares = np.clip(self.offsets, start, n_rows if stop is None else stop)
        for block in np.flatnonzero(np.diff(shares) > 0):
            first, last = (shares[block : block + 2] - self.offsets[block]).tolist()
            begin, end = self.stored[block]
            n_passing = self.offsets[block + 1] - self.offsets[block]
            if end - begin > n_passing:  # Some rows fail the filter. Its columns tell where the wanted ones lie.
                passing = None if last - first == n_passing else self.reader.load([], (begin, end))[1][first:last]
                ranges.append((begin, end) if passing is None else (int(passing[0]), int(passing[-1]) + 1))
            elif ranges and ranges[-1][1] == begin:
                ranges[-1] = (ranges[-1][0], begin + last)
            else:
                ranges.append((begin + first, begin + last))
        return ranges


def _blocks(pieces: list[Range], size: int) -> list[Range]:
    """Join small neighbours. Split only huge pieces, since each share must decode those before it."""
    blocks: list[Range] = []
    for start, stop in pieces:
        if blocks and blocks[-1][1] == start and stop - blocks[-1][0] <= size:
            blocks[-1] = (blocks[-1][0], stop)
        else:
            blocks += even_ranges(start, stop, (stop - start) // (2 * size) + 1)
    return blocks


def _emptied(column: pd.Series, is_feature: bool) -> pd.Series:
    """No rows, but the dtype. Only features keep categories: groups may have millions."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if not is_feature:
            return pd.Series(dtype=column.cat.categories.dtype)
        column = column if column.cat.ordered else column.cat.remove_unused_categories()
    return pd.Series(dtype=column.dtype)


def _common(empties: list[pd.Series]) -> Any:
    """One dtype for all blocks. Unordered categories are sorted, so that file layout does not show."""
    if not all(isinstance(empty.dtype, pd.CategoricalDtype) for empty in empties):
        return pd.concat(empties).dtype
    first, *rest = [empty.cat.categories for empty in empties if len(empty.cat.categories)] or [pd.Index([])]
    levels, ordered = first.append(rest).unique(), empties[0].cat.ordered
    return pd.CategoricalDtype(levels if ordered else levels.sort_values(), ordered)
