"""Which rows are in which leaf.

Rows are never moved. Each has a byte that names its leaf, and a split rewrites these bytes in one vectorised
pass, which also takes the rows to predict down the tree. The smaller child becomes a new leaf, and the larger keeps
its parent's name.
"""

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.state import BoostingWorkspace
from daskboot.engines.numerics.simd import WORD, bits, matches, replace_bytes
from daskboot.jit import inner, spliced

_STRIDE = 8  # rows listed between two looks at whether a word has more


@inner
def start_in_root(leaf_of: np.ndarray, members: np.ndarray) -> int:
    """Put all rows in the root, and list those that it trains on."""
    for row in range(len(leaf_of)):
        leaf_of[row] = 0
    for row in range(len(members)):
        members[row] = row
    return len(members)


@inner
def count_copies(rows: np.ndarray, copies: np.ndarray) -> float:
    count = 0.0
    for row in rows:
        count += copies[row]
    return count


@spliced
def move_rows(old: int, new: int, new_is_left: bool, bins: Bins, work: BoostingWorkspace) -> None:
    """Give the new name to the rows on one side of the old leaf's split."""
    split = work.leaves[old]
    column = bins.by_feature[split.feature]
    if bins.categorical[split.feature]:
        left_bins = work.left_bins[old]
        for row in work.members[: list_rows(work.leaf_of, len(column), old, work.members)]:
            work.leaf_of[row] = old + (new - old) * (left_bins[column[row]] == new_is_left)
    else:
        lowest_left = 1 - split.missing_left
        first = lowest_left if new_is_left else split.bin + 1
        last = split.bin if new_is_left else lowest_left - 1  # The range wraps around to the bin of missing values.
        _rename(work.leaf_of, old, new, column, first, last)


@inner
def _rename(leaf_of: np.ndarray, old: int, new: int, column: np.ndarray, first: int, last: int) -> None:
    for start in range(0, len(column), WORD):
        replace_bytes(leaf_of, start, old, new, column, first, last)


@inner
def list_rows(leaf_of: np.ndarray, n_rows: int, leaf: int, out: np.ndarray) -> int:
    """List a leaf's rows among the first `n_rows`. Writing past the end is cheaper than a branch for each."""
    size = 0
    for start in range(0, n_rows, WORD):
        word = matches(leaf_of, start, leaf)
        at = size
        size += bits(word)[0]
        while True:
            for k in range(_STRIDE):
                out[np.uintp(at + k)] = start + bits(word)[1]
                word &= word - 1
            at += _STRIDE
            if word == 0:
                break
    while size > 0 and out[size - 1] >= n_rows:
        size -= 1
    return size
