"""Lists of a node's members in the order of one feature.

A list is only ever walked from its top down to its lowest value, since the sums of the members that have that
value follow from the node's. Those members need no entries but a last one and a first, whose `at` is the place of
the last. So a feature that is mostly zero costs only its other values.
"""

from typing import Any

import numpy as np

from daskboot.engines.tree.state import ONE, RADIX_BITS, RIGHT, Room
from daskboot.jit import inlined, inner

_VALUE, _PLACE = np.uint64(2**64 - 2**32), np.uint64(2**31 - 1)
_FEW = 32  # rows that are sorted faster by comparing all pairs, which needs no branches


@inner
def select(order: np.ndarray, values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """The root's list: the table's order, less the rows that have no place in the root."""
    size = np.uint64(0)
    for row in order:
        out[size].at, out[size].value = places[row], values[row]
        size += np.uint64(places[row] < RIGHT)


@inlined
def hand_down(entries: np.ndarray, moved: np.ndarray, n_left: int, out: np.ndarray) -> None:
    """Part a packed list between two children. Each part stays sorted."""
    top, lowest = np.uint64(len(entries)) - ONE, entries[0] & _VALUE
    left, right = np.uint64(n_left) - ONE, top
    for step in range(top - (entries[0] & _PLACE)):
        entry = entries[top - step]
        place = np.uint64(moved[np.uint32(entry)])
        goes_right = place >> np.uint64(31)
        out[right if goes_right else left] = entry & _VALUE | place & _PLACE
        left, right = left + goes_right - ONE, right - goes_right
    _close(out, np.uint64(0), left, lowest)
    _close(out, np.uint64(n_left), right, lowest)


@inlined
def _close(entries: np.ndarray, first: np.uint64, last: np.uint64, lowest: np.uint64) -> None:
    """Finish a packed list whose places from first to last, which may be none, belong to the lowest value."""
    none = np.uint64(last + ONE == first)
    value = entries[first] & _VALUE
    value = value ^ (value ^ lowest) & (none - ONE)
    entries[last + none], entries[first] = value, value | last + none - first


@inlined
def sort(members: np.ndarray, ranks: np.ndarray, values: np.ndarray, room: Room) -> None:
    """Make a list in `room.line`. Ranks are small whole numbers, so a pass or two of counting sorts them."""
    size, out, keys, spare = len(members), room.line, room.keys[0], room.keys[1]
    low, high = 2**32, 0
    for i in range(size):
        rank: Any = np.int64(ranks[members[i].row])
        room.gathered[i] = values[members[i].row]
        keys[i], low, high = rank << 32 | i, min(low, rank), max(high, rank)
    if size <= _FEW and low < high:
        for i in range(size):
            place, key = 0, keys[i]
            for other in range(size):
                place += keys[other] < key
            spare[np.uint64(place)] = key
        keys = spare
    elif low < high:
        n_bits, widest = _bit_length(high - low), min(RADIX_BITS, _bit_length(size) + 1)
        width = -(-n_bits // -(-n_bits // widest))
        for shift in range(32, 32 + n_bits, width):
            _count_out(keys[:size], low << 32, shift, room.buckets[: 1 << width], spare)
            keys, spare = spare, keys
    for i in range(size):
        at = np.uint32(keys[i])
        out[i].at, out[i].value = at, room.gathered[at]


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
    """Move the list's last run of equal values to where it belongs. Gaps sort last, also once they are filled."""
    fill, start = entries[-1].value, len(entries) - 1
    while start and entries[start - 1].value == fill:
        start -= 1
    place = start
    while place and entries[place - 1].value > fill:
        place -= 1
    if place < start:
        _reverse(entries[place:start])
        _reverse(entries[place:])


@inlined
def _count_out(keys: np.ndarray, base: int, shift: int, buckets: np.ndarray, out: np.ndarray) -> None:
    mask, reached = len(buckets) - 1, 0
    for digit in range(len(buckets)):
        buckets[digit] = 0
    for key in keys:
        buckets[np.uint64((key - base) >> shift & mask)] += 1
    for digit in range(len(buckets)):
        buckets[digit], reached = reached, reached + buckets[digit]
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
        one, other = entries[i], entries[len(entries) - 1 - i]
        one.at, one.value, other.at, other.value = other.at, other.value, one.at, one.value
