"""Sources whose rows stay where they are stored until somebody reads a range of them."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np
import pandas as pd

from daskboot.data.arrays import n_bytes, with_dtypes
from daskboot.data.arrow import widened, with_index
from daskboot.data.dataset import BLOCK_BYTES, Dataset, Source, Survey, even_ranges, shares
from daskboot.data.limits import MAX_ROWS, at_most
from daskboot.data.profile import Profile
from daskboot.data.request import Selection, require_length, require_matches
from daskboot.data.types import ColumnName, Dtype, Map, Range
from daskboot.data.vetting import Findings, examine

# The size of text is estimated from the first rows of a few pieces.
_SAMPLED_PIECES = 5
_SAMPLED_ROWS = 1_000


class StoredTable(ABC):
    """Stored rows, numbered from 0 before any filter. They lie in parts: files, pieces of files, or partitions."""

    name: str
    starts: np.ndarray  # the first row of each part, and last the number of rows
    columns: list[ColumnName]  # without those of the index
    index: dict[str, ColumnName | None]  # the columns that hold an index, each with the name of its level
    unsettled: set[ColumnName]  # the columns whose dtype depends on the rows that are loaded
    most_blocks_in_one = 8  # Each share of a piece costs as much as all of it, so only a far larger piece is split.

    @abstractmethod
    def load(self, columns: list[ColumnName], start: int, stop: int) -> pd.DataFrame:
        """Consecutive rows, labelled by their own index or else by their numbers."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a user finds a row."""

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def pieces(self) -> list[Range]:
        """The ranges that are stored as one, leaving out those that are known to fail the filter."""
        return list(pairwise(np.unique(self.starts).tolist()))

    def part_of(self, rows: int | np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, "right") - 1


@dataclass(frozen=True)
class _Scan:
    """What one block holds."""

    stored: Range  # from its first row that passes the filter to its last
    findings: Findings
    empty: pd.DataFrame  # the dtypes of the columns that may differ between blocks
    profile: Profile | None = None  # only if the features were read
    hash: int = 0


class StoredSource(Source):
    in_memory = False

    def __init__(self, table: StoredTable, selection: Selection) -> None:
        self.name = table.name
        self.roles = selection.roles
        self.notes = selection.notes
        self.table = table
        self.selection = selection
        self.dtypes: dict[ColumnName, Dtype] = widened(table.load(selection.used, 0, 0)).dtypes.to_dict()
        self.stored: list[Range] = []  # each block's rows in the table
        self.offsets = np.zeros(1, np.int64)  # where each block starts among the rows that pass the filter

    def blocks(self, run: Map = map) -> list[Range]:
        self.survey(labels=False, run=run)
        return list(pairwise(self.offsets.tolist()))

    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        frame, rows = self._load(self.selection.used, start, stop)
        return self.selection.dataset(frame[self.selection.features], frame, rows)

    def column(self, name: ColumnName, start: int = 0, stop: int | None = None) -> pd.Series:
        name = self._column_named(name, [*self.table.columns, *self.table.index, *self.selection.features])
        frame, _ = self._load([name], start, stop)
        return frame[name]

    def without_features(self) -> Source:
        bare = copy(self)
        bare.selection = replace(self.selection, features=[])
        return bare

    def _scan(self, run: Map) -> Survey:
        """Workers take the profile and the hashes in the same pass. This process takes them only when asked."""
        selection = self.selection
        pieces = self.table.pieces()
        require_length(selection.arrays, self.table.n_rows)
        at_most(sum(stop - start for start, stop in pieces), MAX_ROWS, "rows")
        require_matches(len(pieces))
        row_bytes = self._row_bytes(pieces, run)
        blocks = _blocks(pieces, max(1, int(BLOCK_BYTES / row_bytes)), self.table.most_blocks_in_one)
        scans = [scan for scan in run(partial(self._scan_block, run is not map), blocks) if scan]
        require_matches(len(scans))

        survey = reduce(add, (scan.findings for scan in scans)).accepted()
        self.stored = [scan.stored for scan in scans]
        self.offsets = np.cumsum([0, *(scan.findings.survey.n_rows for scan in scans)])
        self.dtypes |= {name: _common([scan.empty[name] for scan in scans]) for name in scans[0].empty}
        if profiles := [scan.profile for scan in scans if scan.profile]:
            self._profile = reduce(add, profiles)
            # A row is hashed with its number among those that pass the filter, and in the common dtypes.
            dtypes = (pair for scan in scans for pair in scan.empty.dtypes.items())
            if not selection.condition and all(own.name == self.dtypes[name].name for name, own in dtypes):
                self._hashes = [scan.hash for scan in scans]
        return replace(survey, n_features=len(selection.features), n_bytes=int(row_bytes * survey.n_rows))

    def _scan_block(self, with_profile: bool, stored: Range) -> _Scan | None:
        selection = self.selection
        unsettled = [name for name in selection.features if name in self.table.unsettled]
        varying = list(dict.fromkeys([*selection.vetted, *unsettled]))
        frame, numbers = self._passing(selection.used if with_profile else varying, stored)
        if len(frame) == 0:
            return None
        data = selection.dataset(frame[selection.features if with_profile else []], frame, numbers)
        findings = examine(data, selection.roles, selection.outputs, lambda row: self.table.place(numbers[row]))
        empty = pd.DataFrame({name: _emptied(frame[name], name in unsettled) for name in varying})
        scan = _Scan((int(numbers[0]), int(numbers[-1]) + 1), findings, empty)
        if not with_profile or findings.faults:
            return scan
        return replace(scan, profile=Profile.of(data.X, data.y), hash=data.hash(first_row=stored[0]))

    def _passing(self, columns: list[ColumnName], stored: Range) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows that pass the filter, and their numbers in the table."""
        frame = self.table.load(list(dict.fromkeys([*columns, *self.selection.tested])), *stored)
        if self.selection.condition is None or frame.empty:
            return widened(frame), np.arange(*stored)
        kept = self.selection.condition.rows(frame)
        return widened(frame.take(kept)), kept + stored[0]

    def _row_bytes(self, pieces: list[Range], run: Map) -> float:
        selection = self.selection
        texts = [name for name in selection.features if self.dtypes[name].kind == "O"]
        fixed = sum(getattr(self.dtypes[name], "itemsize", 8) for name in selection.used if name not in texts)
        fixed += sum(array[:1].nbytes for array in selection.arrays.values())
        if not texts:
            return fixed
        sampled = [pieces[first] for first, _ in even_ranges(0, len(pieces), _SAMPLED_PIECES)]
        return fixed + float(np.mean(list(run(partial(_row_bytes, self.table, texts), sampled))))

    def _load(self, columns: list[ColumnName], start: int, stop: int | None) -> tuple[pd.DataFrame, np.ndarray]:
        index = self.table.index
        frames = []
        numbers = []
        for stored in self._ranges(start, stop) or [(0, 0)]:
            frame, rows = self._passing([*columns, *index], stored)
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
        for block, first, last in shares(self.offsets, start, n_rows if stop is None else stop):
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
                _, passing = self._passing([], (begin, end))
                ranges.append((int(passing[first]), int(passing[last - 1]) + 1))
        return ranges


def _row_bytes(table: StoredTable, columns: list[ColumnName], piece: Range) -> float:
    start, stop = piece
    stop = min(stop, start + _SAMPLED_ROWS)
    return n_bytes(table.load(columns, start, stop)) / (stop - start)


def _blocks(pieces: list[Range], size: int, most_in_one: int) -> list[Range]:
    """Join small neighbours, and split large pieces."""
    blocks: list[Range] = []
    for start, stop in pieces:
        if blocks and blocks[-1][1] == start and stop - blocks[-1][0] <= size:
            blocks[-1] = (blocks[-1][0], stop)
        else:
            blocks += even_ranges(start, stop, (stop - start) // (most_in_one * size) + 1)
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
