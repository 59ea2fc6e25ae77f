"""Finding a spreadsheet's rows of totals by arithmetic: their numbers are the sums, or the means, of the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.csv.spelling import Cells

_HEAD = 200  # rows, in which a subtotal is looked for
_TAIL = 5  # rows, for a total, a mean and their like
_FEWEST_TERMS = 4
_SMALL_COUNT = 10  # Counts up to about this size often add up by chance.
_ROUNDING = 1e-4  # of a sum: it may be shown with fewer decimals than its terms
_NEAR_MEAN = 2e-3  # of the range of the terms
_AT_MEAN = 1e-7  # likewise, for a mean that was not rounded


class Ends(NamedTuple):
    """The numbers in the first and last rows of a piece, and the sums of all its rows. Any other cell is NaN."""

    rows: np.ndarray  # (rows, columns)
    sums: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, columns: Sequence[Cells]) -> "Ends":
        n_rows = len(columns[0].cells)
        ends = cls(np.full((min(n_rows, _HEAD + _TAIL), len(columns)), np.nan), np.zeros(len(columns)), n_rows)
        for position, column in enumerate(columns):
            if column.spellings and column.spellings[0].is_number:
                numbers = column.read(column.spellings[0]).cast(pa.float64(), safe=False)
                ends.rows[:, position] = np.concatenate([numbers[:_HEAD], numbers[_HEAD:][-_TAIL:]])
                ends.sums[position] = pc.sum(numbers, min_count=0).as_py()
        return ends


@np.errstate(all="ignore")
def rows_of_totals(pieces: Sequence[Ends]) -> np.ndarray:
    """The rows of a file that sum up others: its last ones, its first, or the first of its subtotals."""
    rows = np.concatenate([piece.rows for piece in pieces])
    n_rows = sum(piece.n_rows for piece in pieces)
    total = sum(piece.sums for piece in pieces)
    for suspects in (*(np.arange(-count, 0) for count in range(1, _TAIL + 1)), np.arange(1)):
        if (n_terms := n_rows - len(suspects)) >= _FEWEST_TERMS:
            sums = total - np.nansum(rows[suspects], axis=0)
            terms = np.delete(rows, suspects, axis=0)
            low, high = np.fmin.reduce(terms), np.fmax.reduce(terms)
            either = np.array([[sums], [sums / 2]])  # Below subtotals, a grand total is half of the sum.
            if _are_totals(rows[suspects], either, sums / n_terms, low, high, 1).any():
                return suspects % n_rows
    head = pieces[0].rows[:_HEAD]
    above = np.nancumsum(head[:-1], axis=0), np.nan, np.fmin.accumulate(head[:-1]), np.fmax.accumulate(head[:-1])
    subtotals = np.flatnonzero(_are_totals(head[1:], *above, 2)) + 1  # In so many rows, one column may match by chance.
    return subtotals[subtotals >= _FEWEST_TERMS][:1]


def _are_totals(
    rows: np.ndarray, sums: np.ndarray, means: np.ndarray | float, low: np.ndarray, high: np.ndarray, n_clear: int
) -> np.ndarray:
    """Which rows have the sums or means of most columns, with `n_clear` of them beyond chance."""
    n_numbers = np.isfinite(rows).sum(axis=-1)
    is_sum = np.abs(rows - sums) <= _ROUNDING * np.abs(sums)
    from_mean = np.abs(rows - means) / (high - low)
    n_matches = (is_sum | (from_mean < _NEAR_MEAN)).sum(axis=-1)
    is_outlier = np.abs(rows) > 2 * np.maximum(-low, high) + np.where(rows % 1, 0, _SMALL_COUNT)
    has_many_digits = np.abs(rows - rows.round(2)) > 1e-9
    n_outlying = (is_sum & is_outlier & (high != 0)).sum(axis=-1)
    n_exact = (has_many_digits & (is_sum | (from_mean < _AT_MEAN))).sum(axis=-1)
    return ((n_outlying >= n_clear) & (2 * n_matches >= n_numbers)) | ((n_exact >= n_clear) & (n_matches == n_numbers))
