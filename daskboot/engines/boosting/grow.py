"""Growing one tree, best leaf first.

Rows are never moved. Each has a byte that names its leaf, and a split rewrites these bytes in one vectorised
pass, which also takes the rows to predict down the tree. The smaller child becomes a new leaf and has its
histogram summed. The larger keeps its parent's name, and what is left of its histogram.
"""

from typing import Any

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.splits import MIN_HESSIAN, find_split, screen, value_of
from daskboot.engines.boosting.state import Room, Rules
from daskboot.engines.numerics.simd import LANES, WORD, bits, load, matches, store
from daskboot.jit import inner

STRIDE = 8  # rows listed between two looks at whether a word has more


@inner
def grow(bins: Bins, terms: np.ndarray, rules: Rules, room: Room) -> None:
    """Fit a tree to the training rows' gradients, leaving its values in `leaves` and each row's in `leaf_of`."""
    leaves = room.leaves
    _plant(bins, terms, rules, room)
    waiting = _offer(0, room.promise[0], 0, bins, rules, room) if leaves[0].hessian >= MIN_HESSIAN else 0
    for new in range(1, rules.max_leaves):
        if waiting == 0:
            break
        old, waiting = _pop(room.queue, waiting, leaves), waiting - 1
        parent = leaves[old]
        new_is_left = 2 * parent.left_count < parent.count
        _move_rows(room.leaf_of, bins.by_feature[parent.feature], parent, old, new, new_is_left)
        left, right = (new, old) if new_is_left else (old, new)
        _divide(parent, leaves[left], leaves[right], rules.l2)
        if new + 1 < rules.max_leaves and _may_split(leaves[old], rules):
            _part_histogram(old, new, bins, terms, rules, room)
            for child in (left, right):
                waiting = _offer(child, room.promise[int(child == new)], waiting, bins, rules, room)


@inner
def _plant(bins: Bins, terms: np.ndarray, rules: Rules, room: Room) -> None:
    """Put all rows in one leaf, and screen it."""
    root, rows = room.leaves[0], room.members[: len(terms)]
    for row in range(len(room.leaf_of)):
        room.leaf_of[row] = 0
    for row in range(len(rows)):
        rows[row] = row
    for block in range(len(bins.by_block)):
        cells = room.histograms[0, bins.starts[block] : bins.starts[block + 1]]
        _sum_up(cells, rows, terms, bins.by_block[block], len(bins.slots) - block * LANES)
        if block == 0:
            _start(root, cells)
        screen(root, cells, bins.gappy_blocks[block], rules, room.promise[0, block * LANES :])


@inner
def _start(root: Any, cells: np.ndarray) -> None:
    root.gradient = root.hessian = root.count = root.value = root.depth = 0
    for at in range(0, len(cells), LANES):
        gradient, hessian = root.gradient + cells[at].gradient, root.hessian + cells[at].hessian
        root.gradient, root.hessian, root.count = gradient, hessian, root.count + cells[at].count


@inner
def _part_histogram(old: int, new: int, bins: Bins, terms: np.ndarray, rules: Rules, room: Room) -> None:
    """Take the new leaf's histogram out of the old one's, and screen both while each block is in the cache."""
    rows = room.members[: _list_rows(room.leaf_of, len(terms), new, room.members)]
    for block in range(len(bins.by_block)):
        start, stop, gappy = bins.starts[block], bins.starts[block + 1], bins.gappy_blocks[block]
        whole, part = room.histograms[old, start:stop], room.histograms[new, start:stop]
        _sum_up(part, rows, terms, bins.by_block[block], len(bins.slots) - block * LANES)
        _subtract(whole.view(np.float64), part.view(np.float64))
        screen(room.leaves[old], whole, gappy, rules, room.promise[0, block * LANES :])
        if _may_split(room.leaves[new], rules):
            screen(room.leaves[new], part, gappy, rules, room.promise[1, block * LANES :])


@inner
def _may_split(leaf: Any, rules: Rules) -> bool:
    return leaf.depth < rules.max_depth and leaf.count >= 2 * rules.min_leaf


@inner
def _divide(parent: Any, left: Any, right: Any, l2: float) -> None:
    """Share out the parent's sums. One of the children takes its place."""
    left.gradient, right.gradient = parent.left_gradient, parent.gradient - parent.left_gradient
    left.hessian, right.hessian = parent.left_hessian, parent.hessian - parent.left_hessian
    left.count, right.count = parent.left_count, parent.count - parent.left_count
    left.value, right.value = value_of(left.gradient, left.hessian, l2), value_of(right.gradient, right.hessian, l2)
    left.depth = right.depth = parent.depth + 1


@inner
def _move_rows(leaf_of: np.ndarray, column: np.ndarray, split: Any, old: int, new: int, new_is_left: bool) -> None:
    first, last, source, target = np.uint8(1 - split.gaps_left), np.uint8(split.bin), np.uint8(old), np.uint8(new)
    for row in range(len(column)):
        leaf, goes_left = leaf_of[row], (first <= column[row]) & (column[row] <= last)
        leaf_of[row] = target if (leaf == source) & (goes_left == new_is_left) else leaf


@inner
def _list_rows(leaf_of: np.ndarray, n_rows: int, leaf: int, out: np.ndarray) -> int:
    """List a leaf's rows among the first `n_rows`. Writing past the end is cheaper than a branch for each."""
    size = 0
    for start in range(0, n_rows, WORD):
        word = matches(leaf_of, start, leaf)
        at, size = size, size + bits(word)[0]
        while True:
            for k in range(STRIDE):
                out[np.uintp(at + k)] = start + bits(word)[1]
                word &= word - 1
            at += STRIDE
            if word == 0:
                break
    while size > 0 and out[size - 1] >= n_rows:
        size -= 1
    return size


@inner
def _sum_up(cells: np.ndarray, rows: np.ndarray, terms: np.ndarray, block: np.ndarray, n_features: int) -> None:
    """One block of the rows' histogram."""
    numbers = cells.view(np.float64)
    for at in range(len(numbers)):
        numbers[at] = 0.0
    for row in rows:
        term = load(terms, row)
        for lane in range(LANES):  # With a fixed length the loop is unrolled.
            if lane < n_features:
                at = block[row, lane] * LANES + lane
                store(cells, at, load(cells, at) + term)


@inner
def _subtract(whole: np.ndarray, part: np.ndarray) -> None:
    for at in range(len(whole)):
        whole[at] -= part[at]


@inner
def _offer(name: int, promise: np.ndarray, waiting: int, bins: Bins, rules: Rules, room: Room) -> int:
    """Queue a leaf if some split of it helps, and give the queue's new length."""
    leaf = room.leaves[name]
    if not _may_split(leaf, rules):
        return waiting
    find_split(leaf, room.histograms[name], promise, bins, rules, room.running)
    if leaf.gain <= 0:
        return waiting
    _rise(room.queue, waiting, name, room.leaves)
    return waiting + 1


@inner
def _rise(queue: np.ndarray, at: int, name: int, leaves: np.ndarray) -> None:
    while at > 0 and leaves[name].gain > leaves[queue[(at - 1) // 2]].gain:
        queue[at], at = queue[(at - 1) // 2], (at - 1) // 2
    queue[at] = name


@inner
def _pop(queue: np.ndarray, size: int, leaves: np.ndarray) -> int:
    """Take the leaf with the largest gain. Among equals it must be the one that Python's `heapq` would take."""
    top, last, at = queue[0], size - 1, 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        if child + 1 < last and leaves[queue[child]].gain <= leaves[queue[child + 1]].gain:
            child += 1
        queue[at], at = queue[child], child
    _rise(queue, at, queue[last], leaves)
    return top
