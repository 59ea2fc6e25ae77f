"""Which rows are in which leaf.

Rows are never moved. Each has a byte that names its leaf, and a split rewrites these bytes in one vectorised
pass. The smaller child becomes a new leaf, and the larger keeps its parent's name. To predict is to repeat the passes.
"""

import numpy as np

from daskboot.engines.boosting.state import BoostingWorkspace, Trees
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
    count = 0
    for row in rows:
        count += copies[row]
    return float(count)


@spliced
def note_move(tree: int, old: int, new: int, new_is_left: bool, work: BoostingWorkspace, trees: Trees) -> None:
    """Note that the rows on one side of the old leaf's split get the new name."""
    split = work.leaves[old]
    move = trees.moves[tree, new]
    move.old = old
    move.feature = split.feature
    lowest_left = 1 - split.missing_left
    move.first = lowest_left if new_is_left else split.bin + 1
    move.last = split.bin if new_is_left else lowest_left - 1  # The range wraps around to the bin of missing values.
    if trees.categorical[split.feature]:
        for at in range(trees.moved_bins.shape[2]):
            trees.moved_bins[tree, new, at] = work.left_bins[old, at] == new_is_left


@inner
def move_rows(trees: Trees, tree: int, new: int, bins: np.ndarray, leaf_of: np.ndarray, scratch: np.ndarray) -> None:
    """Make a tree's split that gave it the new leaf. `bins` are the rows', by feature."""
    move = trees.moves[tree, new]
    old = np.int64(move.old)
    column = bins[move.feature]
    if trees.categorical[move.feature]:
        is_moved = trees.moved_bins[tree, new]
        for row in scratch[: list_rows(leaf_of, len(column), old, scratch)]:
            leaf_of[row] = old + (new - old) * is_moved[column[row]]
    else:
        first = move.first
        last = move.last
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
