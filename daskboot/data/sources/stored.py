"""Sources whose rows stay where they are stored until somebody reads a range of them."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from operator import add

import numpy as np
import pandas as pd

from daskboot.data.arrays import n_bytes, with_dtypes
from daskboot.data.dataset import BLOCK_BYTES, Dataset, Source, Survey, even_ranges
from daskboot.data.hashing import digest
from daskboot.data.io.arrow import with_index
from daskboot.data.limits import MAX_ROWS, at_most
from daskboot.data.profile import Profile
from daskboot.data.request import Selection, require_length, require_matches
from daskboot.data.types import ColumnName, Dtype, Map, Range
from daskboot.data.vetting import Findings, combine, examine

# The size of text is estimated from the first rows of a few pieces.
_SAMPLED_PIECES = 5
_SAMPLED_ROWS = 1_000


class StoredTable(ABC):
    """Stored rows, numbered from 0 before any filter."""

    name: str
    n_rows: int  # known once `pieces` has been called
    columns: list[ColumnName]  # without those of the index
    index: dict[str, ColumnName | None]  # the columns that hold an index, each with the name of its level
    unsettled: set[ColumnName]  # the columns whose dtype depends on the rows that are loaded

    @abstractmethod
    def pieces(self, run: Map) -> list[Range]:
        """The ranges that are stored as one, leaving out those that are known to fail the filter."""

    @abstractmethod
    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        """Consecutive rows, labelled by their own index or else by their numbers."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a user finds a row."""


@dataclass(frozen=True)
class _Scan:
    """What one block holds."""

    stored: Range  # from its first row that passes the filter to its last
    findings: Findings
    empty: pd.DataFrame  # the dtypes of the columns that may differ between blocks
    profile: Profile | None = None  # only if the features were read
    hash: int = 0


@dataclass(frozen=True)
class _BlockReader:
    table: StoredTable
    selection: Selection

    def load(self, columns: list[ColumnName], stored: Range) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows that pass the filter, and their numbers in the table."""
        frame = self.table.load(list(dict.fromkeys([*columns, *self.selection.tested])), *stored)
        if self.selection.condition is None or frame.empty:
            return frame, np.arange(*stored)
        kept = self.selection.condition.rows(frame)
        return frame.take(kept), kept + stored[0]

    def count(self, stored: Range) -> int:
        """How many rows pass the filter."""
        return len(self.load([], stored)[1])

    def scan(self, block: tuple[Range, int | None]) -> _Scan | None:
        """Vet a block. Given how many rows pass the filter before it, also profile and hash it."""
        stored, first_row = block
        selection = self.selection
        unsettled = [name for name in selection.features if name in self.table.unsettled]
        varying = list(dict.fromkeys([*selection.vetted, *unsettled]))
        frame, numbers = self.load(varying if first_row is None else selection.used, stored)
        if len(frame) == 0:
            return None
        y, weights, groups = selection.values(frame, numbers)
        findings = examine(y, weights, groups, selection.roles, lambda row: self.table.place(numbers[row]), labels=True)
        empty = pd.DataFrame({name: _emptied(frame[name], name in unsettled) for name in varying})
        scan = _Scan((int(numbers[0]), int(numbers[-1]) + 1), findings, empty)
        if first_row is None or findings.faults:
            return scan
        data = Dataset(frame[selection.features], y, frame.index, weights, groups)
        return replace(scan, profile=Profile.of(data.X, y), hash=data.hash(first_row))

    def row_bytes(self, columns: list[ColumnName], stored: Range) -> float:
        start = stored[0]
        stop = min(stored[1], start + _SAMPLED_ROWS)
        return n_bytes(self.table.load(columns, start, stop)) / (stop - start)


class StoredSource(Source):
    in_memory = False

    def __init__(self, table: StoredTable, selection: Selection) -> None:
        self.name = table.name
        self.roles = selection.roles
        self.reader = _BlockReader(table, selection)
        self.dtypes: dict[ColumnName, Dtype] = table.load(selection.used, 0, 0).dtypes.to_dict()
        self.stored: list[Range] = []  # each block's rows in the table
        self.offsets = np.zeros(1, np.int64)  # where each block starts among the rows that pass the filter
        self._survey: Survey | None = None
        self._fingerprint: str | None = None

    def survey(self, labels: bool, run: Map = map) -> Survey:
        """Workers take the profile and the fingerprint in the same pass, so that this process never has to."""
        self._survey = self._survey or self._scan(run)
        return self._survey if labels else replace(self._survey, labels=None)

    def fingerprint(self, run: Map = map) -> str:
        self.survey(labels=False, run=run)
        return self._fingerprint or super().fingerprint(run)

    def blocks(self, run: Map = map) -> list[Range]:
        self.survey(labels=False, run=run)
        return list(pairwise(self.offsets.tolist()))

    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        selection = self.reader.selection
        frame, rows = self._load(selection.used, start, stop)
        y, weights, groups = selection.values(frame, rows)
        return Dataset(frame[selection.features], y, frame.index, weights, groups)

    def column(self, name: ColumnName, start: int = 0, stop: int | None = None) -> pd.Series:
        known = [*self.reader.table.columns, *self.reader.table.index, *self.reader.selection.features]
        name = self._column_named(name, known)
        frame, _ = self._load([name], start, stop)
        return frame[name]

    def for_workers(self) -> Source:
        light = copy(self)
        light._profile = None
        return light

    def _scan(self, run: Map) -> Survey:
        table = self.reader.table
        selection = self.reader.selection
        pieces = table.pieces(run)
        require_length(selection.arrays, table.n_rows)
        at_most(sum(stop - start for start, stop in pieces), MAX_ROWS, "rows")
        require_matches(len(pieces))
        row_bytes = self._row_bytes(pieces, run)
        blocks = _blocks(pieces, max(1, int(BLOCK_BYTES / row_bytes)))
        first_rows = [None] * len(blocks) if run is map else self._first_rows(blocks, run)
        scans = [scan for scan in run(self.reader.scan, list(zip(blocks, first_rows, strict=True))) if scan]
        require_matches(len(scans))

        findings = combine(scan.findings for scan in scans)
        survey = findings.survey(selection.outputs, len(selection.features), int(row_bytes * findings.n_rows))
        self.stored = [scan.stored for scan in scans]
        self.offsets = np.cumsum([0, *(scan.findings.n_rows for scan in scans)])
        self.dtypes |= {name: _common([scan.empty[name] for scan in scans]) for name in scans[0].empty}
        profiles = [scan.profile for scan in scans if scan.profile]
        if profiles and all(_hashes_alike(scan.empty, self.dtypes) for scan in scans):
            self._profile = reduce(add, profiles)
            self._fingerprint = digest(self.read(0, 0).X, [scan.hash for scan in scans])
        return survey

    def _first_rows(self, blocks: list[Range], run: Map) -> list[int]:
        """A row is hashed with its number among those that pass the filter, whose columns are thus read first."""
        if self.reader.selection.condition is None:
            return [start for start, _ in blocks]
        return [0, *accumulate(run(self.reader.count, blocks[:-1]))]

    def _row_bytes(self, pieces: list[Range], run: Map) -> float:
        selection = self.reader.selection
        texts = [name for name in selection.features if self.dtypes[name].kind == "O"]
        fixed = sum(getattr(self.dtypes[name], "itemsize", 8) for name in selection.used if name not in texts)
        fixed += sum(array[:1].nbytes for array in selection.arrays.values())
        if not texts:
            return fixed
        sampled = [pieces[first] for first, _ in even_ranges(0, len(pieces), _SAMPLED_PIECES)]
        return fixed + float(np.mean(list(run(partial(self.reader.row_bytes, texts), sampled))))

    def _load(self, columns: list[ColumnName], start: int, stop: int | None) -> tuple[pd.DataFrame, np.ndarray]:
        index = self.reader.table.index
        frames = []
        numbers = []
        for stored in self._ranges(start, stop) or [(0, 0)]:
            frame, rows = self.reader.load([*columns, *index], stored)
            labels = with_index(frame[list(index)], index).index
            frames.append(with_dtypes(frame[columns], self.dtypes).set_axis(labels))
            numbers.append(rows)
        joined = frames[0] if len(frames) == 1 else pd.concat(frames)
        return joined, np.concatenate(numbers)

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
            if end - begin == n_passing:  # Every row passes.
                if ranges and ranges[-1][1] == begin:
                    ranges[-1] = (ranges[-1][0], begin + last)
                else:
                    ranges.append((begin + first, begin + last))
            elif last - first == n_passing:
                ranges.append((begin, end))
            else:  # The filter's columns tell where the wanted rows lie.
                _, passing = self.reader.load([], (begin, end))
                ranges.append((int(passing[first]), int(passing[last - 1]) + 1))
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


def _common(empties: list[pd.Series]) -> Dtype:
    """One dtype for all blocks. Unordered categories are sorted, so that file layout does not show."""
    if not all(isinstance(empty.dtype, pd.CategoricalDtype) for empty in empties):
        return pd.concat(empties).dtype
    first, *rest = [empty.cat.categories for empty in empties if len(empty.cat.categories)] or [pd.Index([])]
    levels = first.append(rest).unique()
    ordered = empties[0].cat.ordered
    return pd.CategoricalDtype(levels if ordered else levels.sort_values(), ordered)


def _hashes_alike(block: pd.DataFrame, dtypes: dict[ColumnName, Dtype]) -> bool:
    """Whether a block has the values that it will have in the common dtypes. Integers may yet become floats."""

    def storage(dtype: Dtype) -> Dtype:
        return getattr(dtype, "numpy_dtype", dtype)  # Int64 is int64 with room for missing values.

    return all(storage(own).name == storage(dtypes[name]).name for name, own in block.dtypes.items())
