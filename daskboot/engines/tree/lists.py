"""Lists of a node's members in the order of one feature.

A list is only ever walked from its top down to its lowest value, since the sums of the members that have that
value follow from the node's. Those members need no entries but a last one and a first, whose `at` is the place of
the last. So a feature that is mostly zero costs only its other values.
"""

import numpy as np

from daskboot.engines.tree.state import ONE, RADIX_BITS, RIGHT, RIGHT_BIT, TreeWorkspace
from daskboot.jit import inlined, inner

# The halves of a packed entry.
_VALUE = np.uint64(2**64 - 2**32)
_PLACE = np.uint64(2**RIGHT_BIT - 1)
_FEW_ROWS = 32  # rows that are sorted faster by comparing all pairs, which needs no branches


@inner
def select(order: np.ndarray, values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """The root's list: the table's order, less the rows that have no place in the root."""
    size = np.uint64(0)
    for row in order:
        out[size].at = places[row]
        out[size].value = values[row]
        size += np.uint64(places[row] < RIGHT)


@inlined
def hand_down(entries: np.ndarray, moved: np.ndarray, n_left: int, out: np.ndarray) -> None:
    """Part a packed list between two children. Each part stays sorted."""
    top = np.uint64(len(entries)) - ONE
    lowest = entries[0] & _VALUE
    left = np.uint64(n_left) - ONE
    right = top
    for step in range(top - (entries[0] & _PLACE)):
        entry = entries[top - step]
        place = np.uint64(moved[np.uint32(entry)])
        goes_right = place >> np.uint64(RIGHT_BIT)
        out[right if goes_right else left] = entry & _VALUE | place & _PLACE
        left += goes_right - ONE
        right -= goes_right
    _close(out, np.uint64(0), left, lowest)
    _close(out, np.uint64(n_left), right, lowest)


@inlined
def _close(entries: np.ndarray, first: np.uint64, last: np.uint64, lowest: np.uint64) -> None:
    """Finish a packed list whose places from first to last, which may be none, belong to the lowest value."""
    none = np.uint64(last + ONE == first)
    value = entries[first] & _VALUE
    value ^= (value ^ lowest) & (none - ONE)  # `value if none else lowest`, without a branch
    entries[last + none] = value
    entries[first] = value | last + none - first


@inlined
def sort(members: np.ndarray, ranks: np.ndarray, values: np.ndarray, work: TreeWorkspace) -> None:
    """Make a list in `work.line`. Ranks are small whole numbers, so a pass or two of counting sorts them."""
    size = len(members)
    keys = work.keys[0]  # a rank in the high half, and a place in the low one
    spare = work.keys[1]
    low = 2**32
    high = 0
    for i in range(size):
        rank = int(np.int64(ranks[members[i].row]))
        work.gathered[i] = values[members[i].row]
        keys[i] = rank << 32 | i
        low = min(low, rank)
        high = max(high, rank)
    if size <= _FEW_ROWS and low < high:
        for i in range(size):
            key = keys[i]
            n_smaller = 0
            for other in range(size):
                n_smaller += keys[other] < key
            spare[np.uint64(n_smaller)] = key
        keys = spare
    elif low < high:
        n_bits = _bit_length(high - low)
        widest = min(RADIX_BITS, _bit_length(size) + 1)  # More buckets than keys cost more than they save.
        n_passes = (n_bits + widest - 1) // widest
        width = (n_bits + n_passes - 1) // n_passes
        for shift in range(32, 32 + n_bits, width):
            _radix_pass(keys[:size], low << 32, shift, work.buckets[: 1 << width], spare)
            keys, spare = spare, keys
    for i in range(size):
        at = np.uint32(keys[i])
        work.line[i].at = at
        work.line[i].value = work.gathered[at]


@inlined
def finish(entries: np.ndarray, filled: bool) -> None:
    """Make a sorted list ready for use."""
    if filled:
        _settle(entries)
    last = 0
    while last + 1 < len(entries) and entries[last + 1].value == entries[0].value:
        last += 1
    entries[0].at = last


@inner
def _settle(entries: np.ndarray) -> None:
    """Move the list's last run of equal values to where it belongs. Missing values sort last, also once filled."""
    fill = entries[-1].value
    start = len(entries) - 1
    while start and entries[start - 1].value == fill:
        start -= 1
    place = start
    while place and entries[place - 1].value > fill:
        place -= 1
    if place < start:
        _reverse(entries[place:start])
        _reverse(entries[place:])


@inlined
def _radix_pass(keys: np.ndarray, base: int, shift: int, buckets: np.ndarray, out: np.ndarray) -> None:
    mask = len(buckets) - 1
    for digit in range(len(buckets)):
        buckets[digit] = 0
    for key in keys:
        buckets[np.uint64((key - base) >> shift & mask)] += 1
    reached = 0
    for digit in range(len(buckets)):
        size = buckets[digit]
        buckets[digit] = reached
        reached += size
    for key in keys:
        at = np.uint64((key - base) >> shift & mask)
        out[buckets[at]] = key
        buckets[at] += 1


@inlined
def _bit_length(number: int) -> int:
    length = 0
    while number >> length:
        length += 1
    return length


@inlined
def _reverse(entries: np.ndarray) -> None:
    for i in range(len(entries) // 2):
        one = entries[i]
        other = entries[len(entries) - 1 - i]
        one.at, other.at = other.at, one.at
        one.value, other.value = other.value, one.value
