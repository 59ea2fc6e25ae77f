"""Finding rows that are copies of each other. All looks are at rows chosen by position, so file layout does not show.

Most tables are cleared by a column or two of a sample. Only a table with many equal rows is hashed in whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import sqrt

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse

from daskboot.data.dataset import Source, even_ranges
from daskboot.data.hashing import row_hashes
from daskboot.data.profile import as_floats
from daskboot.data.types import ColumnName, Map, Range, Table
from daskboot.problem import take
from daskboot.stats.chance import FEWEST_DISTINCT, FEWEST_REPEATED, beyond_chance

# A sample of 100 √n rows holds both rows of 10 pairs if one row in 1,000 is a copy, whatever n is.
_SAMPLE_FACTOR = 100
_LARGEST_SAMPLE = 1_000_000
_MOST_PARTS = 16  # Neighbouring columns are joined into so many, which bounds the cuts and the sample's memory.
_SCREENED_IN_MEMORY = 40  # columns. Even of two values each, so many tell the rows of a sample apart.
_SCREENED_IN_FILES = 3  # Each takes a pass over the files.
# In characters, or numbers of a vector. A shorter text may be a level or a stock phrase, and shows no copying.
_SHORTEST_TEXT = 20
# Rows that are equal this many times as often as copies usually are, and make this share of the table, are a common
# case and no copies: the customers who bought nothing, say.
_COMMON_TIMES = 10
_COMMON_SHARE = 0.02

Piece = tuple[Range, np.ndarray]  # a block, and some positions in it


@dataclass(frozen=True)
class EqualRows:
    """The equal rows of a source, which is read only as far as it is asked about."""

    source: Source
    ignored: Sequence[ColumnName]  # the features in which copies may differ
    is_label: bool  # whether the target is a class
    run: Map

    @cached_property
    def n_rows(self) -> int:
        return self.source.survey(labels=False, run=self.run).n_rows

    @cached_property
    def positions(self) -> np.ndarray:
        """The rows of the sample. Each row is chosen with the same chance."""
        size = min(_SAMPLE_FACTOR * sqrt(self.n_rows), _LARGEST_SAMPLE)
        if size >= self.n_rows:
            return np.arange(self.n_rows)
        positions = np.random.RandomState(0).geometric(size / self.n_rows, int(1.1 * size)).cumsum() - 1
        return positions[positions < self.n_rows]

    def may_repeat(self) -> bool:
        """False if a few columns of numbers already tell the rows of the sample apart."""
        positions = self.positions
        hashes = np.zeros(len(positions), np.uint64)
        for column in self._screened():
            hashes = hash_array(hashes + self._at(positions, partial(_column_hashes, self.source, column)))
            repeats = pd.Index(hashes).duplicated(keep=False)
            if np.count_nonzero(repeats) < 2 * FEWEST_REPEATED:
                return False
            positions = positions[repeats]
            hashes = hashes[repeats]
        return True

    def share_repeated(self) -> float:
        """About how many rows have one copy, as a share of all. A pair shows only if the sample holds both."""
        counts = np.bincount(pd.factorize(self._sample[:, 1:].sum(axis=1))[0])
        return np.count_nonzero(counts > 1) * self.n_rows / len(self.positions) ** 2

    def beyond_chance(self, among: np.ndarray | None = None) -> int | None:
        """How many equal rows it takes to be copies, by the sample or by its part in a mask of all rows."""
        telling = self._sample[:, 0] > 0
        sample = self._sample[telling if among is None else telling & among[self.positions]]
        return beyond_chance(sample[:, 2:], sample[:, 1], self.is_label)

    def copies(self, n_train: int) -> np.ndarray | None:
        """A code for each row, which only its copies share. None if chance explains all equal rows."""
        if not (self._may_be_stacked() or self.beyond_chance()):
            return None
        kinds = pd.factorize(self._hashes[:, 0])[0]
        counts = np.bincount(kinds[:n_train])
        # If the number of every kind of row is even, say, the table was written twice, however few the kinds are.
        times = int(np.gcd.reduce(counts)) if len(counts) >= FEWEST_DISTINCT else 1
        turns = pd.Series(kinds).groupby(kinds).cumcount().to_numpy() if times > 1 else np.arange(self.n_rows)
        together = np.zeros(self.n_rows, bool)
        once = turns % times == 0
        if fewest := self.beyond_chance(among=once):
            sizes = np.bincount(kinds[once])
            together = ((sizes >= fewest) & ~_is_common(sizes))[kinds]
        elif times == 1:
            return None
        return pd.factorize(kinds + self.n_rows * np.where(together, 0, turns // times))[0]

    def groups(self) -> np.ndarray:
        """A hash of each row's group."""
        return self._hashes[:, 1]

    def _may_be_stacked(self) -> bool:
        """Whether the sample has as many repeats as it would if each row had a copy."""
        hashes = self._sample[:, 1:].sum(axis=1)
        return pd.Index(hashes).duplicated().mean() > len(hashes) / self.n_rows / 4

    def _screened(self) -> list[ColumnName | None]:
        """The columns that `may_repeat` looks at. None stands for the target."""
        X = self.source.read(0, 0).X
        dtypes = {}
        if isinstance(X, pd.DataFrame):
            dtypes = X.dtypes.to_dict()
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            dtypes = dict.fromkeys(range(X.shape[1]), X.dtype)
        floats, integers = (
            [name for name, dtype in dtypes.items() if dtype.kind in kinds and name not in self.ignored]
            for kinds in ("f", "iu")
        )
        if not self.source.in_memory:
            return [*floats[:_SCREENED_IN_FILES]]
        return [*([] if self.is_label else [None]), *floats, *integers][:_SCREENED_IN_MEMORY]

    @cached_property
    def _sample(self) -> np.ndarray:
        """For each row: whether its repeating could show copying, then the hashes of its target and its parts."""
        return self._at(self.positions, partial(_sample_of_block, self.source, self.ignored))

    @cached_property
    def _hashes(self) -> np.ndarray:
        return np.concatenate(list(self.run(partial(_block_hashes, self.source, self.ignored), self._blocks)))

    @cached_property
    def _blocks(self) -> list[Range]:
        return self.source.blocks(self.run)

    def _at(self, positions: np.ndarray, read: Callable[[Piece], np.ndarray]) -> np.ndarray:
        parts = np.split(positions, np.searchsorted(positions, [start for start, _ in self._blocks[1:]]))
        pieces = [(block, part - block[0]) for block, part in zip(self._blocks, parts, strict=True) if len(part)]
        return np.concatenate(list(self.run(read, pieces)))


def _is_common(counts: np.ndarray) -> np.ndarray:
    return (counts > _COMMON_TIMES * np.median(counts[counts > 1])) & (counts > _COMMON_SHARE * counts.sum())


def _column_hashes(source: Source, column: ColumnName | None, piece: Piece) -> np.ndarray:
    block, positions = piece
    values = source.read(*block).y if column is None else source.column(column, *block).to_numpy()
    return row_hashes([values[positions]])


def _block_hashes(source: Source, ignored: Sequence[ColumnName], block: Range) -> np.ndarray:
    """For each row, a hash of its features and target, and one of its group."""
    data = source.read(*block)
    rows = row_hashes([_compared(data.X, ignored), data.y])
    return np.column_stack([rows, np.broadcast_to(row_hashes([data.groups]), len(rows))])


def _sample_of_block(source: Source, ignored: Sequence[ColumnName], piece: Piece) -> np.ndarray:
    block, positions = piece
    data = source.read(*block)
    X = take(_compared(data.X, ignored), positions)
    telling = np.ones(len(positions), bool)
    if X.ndim == 1 or (X.shape[1] == 1 and not sparse.issparse(X)):
        X, telling = _spread(pd.DataFrame(X).iloc[:, 0])
    columns = X.iloc if isinstance(X, pd.DataFrame) else X
    parts = [data.y[positions], *(columns[:, start:stop] for start, stop in even_ranges(0, X.shape[1], _MOST_PARTS))]
    hashes = (row_hashes([part], number) for number, part in enumerate(parts))
    return np.column_stack([telling.astype(np.uint64), *hashes])


def _spread(feature: pd.Series) -> tuple[Table, np.ndarray]:
    """A lone feature as a table to cut, and which of its values could show copying. A number is cut between digits."""
    if feature.dtype.kind in "fiuM":
        numbers = as_floats(feature, "dates" if feature.dtype.kind == "M" else "numbers", "D")
        digits = np.strings.mod("%024.9f", numbers).astype("U24")
        return digits.view(np.uint32).reshape(len(feature), -1), np.ones(len(feature), bool)
    is_long = [isinstance(value, str | list | np.ndarray) and len(value) >= _SHORTEST_TEXT for value in feature]
    return feature.to_frame(), np.array(is_long)


def _compared(X: Table, ignored: Sequence[ColumnName]) -> Table:
    if isinstance(X, pd.DataFrame):
        return X.drop(columns=list(ignored)) if len(ignored) < X.shape[1] else X
    return X.reshape(X.shape[0], -1) if X.ndim > 2 else X
