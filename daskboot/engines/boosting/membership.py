"""Which rows are in which leaf.

Each row has a number that names its leaf. At a split, the smaller child becomes a new leaf, and the larger keeps its
parent's name. A large leaf is split in one vectorised pass over all rows. A small one gets a list of its rows, which
its offspring share out. To predict is to repeat the splits.
"""

import numpy as np

from daskboot.engines.boosting.state import BoostingWorkspace, Membership, Trees
from daskboot.engines.numerics.simd import WORD, bits, matches, replace_where
from daskboot.jit import inlined, inner

NOT_LISTED = -1
_STRIDE = 8  # rows listed between two looks at whether a word has more
_ROWS_PER_LISTED = 16  # A pass over so many rows takes as long as moving one that is in a list.


@inner
def start_in_root(rows: Membership) -> None:
    for row in range(rows.n_rows):
        rows.leaf_of[row] = 0
    rows.spans[0, 0] = NOT_LISTED
    rows.spans[-1, 1] = 0


@inner
def count_copies(rows: np.ndarray, copies: np.ndarray) -> float:
    count = 0
    for row in rows:
        count += copies[row]
    return float(count)


@inlined
def note_move(
    tree: int, old: int, new: int, new_is_left: bool, is_last: bool, work: BoostingWorkspace, trees: Trees
) -> None:
    """Note that the rows on one side of the old leaf's split get the new name. After the last, no list is of use."""
    split = work.leaves[old]
    move = trees.moves[tree, new]
    move.old = old
    move.feature = split.feature
    move.is_small = split.n_rows * _ROWS_PER_LISTED < len(work.terms) and not is_last
    lowest_left = 1 - split.missing_left
    move.first = lowest_left if new_is_left else split.bin + 1
    move.last = split.bin if new_is_left else lowest_left - 1  # The range wraps around to the bin of missing values.
    if trees.categorical[split.feature]:
        for at in range(trees.moved_bins.shape[2]):
            trees.moved_bins[tree, new, at] = work.left_bins[old, at] == new_is_left


@inner
def move_rows(trees: Trees, tree: int, new: int, bins: np.ndarray, rows: Membership) -> int:
    """Make a tree's split that gave it the new leaf. `bins` are the rows', by feature.

    Gives the number of rows in `rows.moved`, or NOT_LISTED.
    """
    move = trees.moves[tree, new]
    old = np.int64(move.old)
    first = move.first
    last = move.last
    column = bins[move.feature]
    is_categorical = trees.categorical[move.feature]
    spans = rows.spans
    start = spans[old, 0]
    stop = spans[old, 1]
    keeps_list = start != NOT_LISTED or move.is_small
    spans[new, 0] = NOT_LISTED
    if not (keeps_list or is_categorical):
        for at in range(0, len(rows.leaf_of), WORD):
            replace_where(rows.leaf_of, at, old, new, column, first, last)
        return NOT_LISTED
    if start == NOT_LISTED:
        start = spans[-1, 1]
        stop = start + list_rows(rows.leaf_of, old, rows.lists[start:])
        spans[-1, 1] = stop if keeps_list else start
    own = rows.lists[start:stop]
    moved_bins = trees.moved_bins[tree, new]
    n_stayed = n_moved = np.uint64(0)
    for row in own:
        is_moved = (
            moved_bins[column[row]] if is_categorical else np.uint16(column[row] - first) <= np.uint16(last - first)
        )
        own[n_stayed] = rows.moved[n_moved] = row
        n_stayed += np.uint64(not is_moved)
        n_moved += np.uint64(is_moved)
    for at in range(n_moved):
        row = own[n_stayed + at] = rows.moved[at]
        rows.leaf_of[row] = new
    if keeps_list:
        spans[old, 0] = start
        spans[old, 1] = spans[new, 0] = start + np.int64(n_stayed)
        spans[new, 1] = stop
    return int(np.int64(n_moved))


@inner
def list_rows(leaf_of: np.ndarray, leaf: int, out: np.ndarray) -> int:
    """List a leaf's rows. Writing past the end is cheaper than a branch for each."""
    size = 0
    for start in range(0, len(leaf_of), WORD):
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
    return size
