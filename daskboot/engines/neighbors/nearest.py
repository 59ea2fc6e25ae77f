"""Compiled searches for the nearest drawn rows, and the votes that follow from them.

A search fills a row of `Found` for each row that it is asked about: the nearest drawn rows, until their
copies number k. Of two rows that are equally far, the earlier comes first.
"""

from typing import NamedTuple

import numpy as np

from daskboot.jit import kernel

CAUTION = 1 - 1e-9  # room for rounding in the listed distances


class Draw(NamedTuple):
    """One replicate's rows, and how far they can be from where the shared lists saw them.

    For rows i and j that are d apart in a list, `stretch * (d - slack[i])` is at most their distance now.
    """

    points: np.ndarray  # (n, p)
    counts: np.ndarray  # (n,)
    order: float  # of the Minkowski distance
    stretch: float
    slack: np.ndarray  # (n,), or empty if the listed distances still hold


class Found(NamedTuple):
    rows: np.ndarray  # (asked, k + 1)
    distances: np.ndarray  # (asked, k + 1)
    settled: np.ndarray  # (asked,) False where a list ran out


class Ballot(NamedTuple):
    """How neighbours make a prediction: each adds its weight times `values[row]` from `columns[row]` on."""

    sizes: np.ndarray  # (models,) each one's number of neighbours
    falloff: int  # a neighbour weighs 1 / distance ** falloff
    values: np.ndarray  # (n, outputs) targets, or a one for a class
    columns: np.ndarray  # (n,) zero, or the class


@kernel
def walk(draw: Draw, listed: np.ndarray, apart: np.ndarray, asked: np.ndarray, found: Found) -> None:
    """Take the first drawn rows on each list. This serves where the listed distances still hold."""
    rows, distances, settled = found
    counts, k, length = draw.counts, rows.shape[1] - 1, listed.shape[1]
    for at in range(len(asked)):
        i, size, copies, reach = asked[at], np.uintp(0), 0, np.inf
        for place in range(length):
            j = listed[i, place]
            rows[at, size], distances[at, size] = j, apart[i, place]
            size, copies = size + np.uintp(counts[j] > 0), copies + counts[j]
            if copies >= k:
                reach = apart[i, place]
                break
        # A row as far as the last on a list may have been left off it, and yet come earlier.
        settled[at] = reach < CAUTION * apart[i, length - 1]


@kernel
def remeasure(draw: Draw, listed: np.ndarray, apart: np.ndarray, asked: np.ndarray, found: Found) -> None:
    """Measure the drawn rows on each list anew, until the rest are too far off to matter."""
    points, counts, order, stretch, slack = draw
    rows, distances, settled = found
    k, length = rows.shape[1] - 1, listed.shape[1]
    for at in range(len(asked)):
        i, size, copies, reach, horizon, place = asked[at], 0, 0, np.inf, np.inf, 0
        while place < length and apart[i, place] <= horizon:
            j = listed[i, place]
            d = _distance(points, i, j, order) if counts[j] else np.nan
            if d <= reach:
                size, copies = _admit(rows, distances, at, size, copies, j, d, counts)
                if copies >= k:
                    reach = distances[at, size - 1]
                    horizon = (reach / stretch + slack[i]) / CAUTION
            place += 1
        settled[at] = place < length


@kernel
def scan(draw: Draw, drawn: np.ndarray, asked: np.ndarray, found: Found) -> None:
    """Measure the distance to every drawn row."""
    points, counts, order, _, _ = draw
    rows, distances, settled = found
    for at in range(len(asked)):
        size, copies, reach = 0, 0, np.inf
        for j in drawn:
            d = _distance(points, asked[at], j, order)
            if d <= reach:
                size, copies = _admit(rows, distances, at, size, copies, j, d, counts)
                reach = distances[at, size - 1] if copies >= rows.shape[1] - 1 else np.inf
        settled[at] = reach < np.inf


@kernel
def vote(ballot: Ballot, counts: np.ndarray, found: Found, places: np.ndarray, out: np.ndarray) -> None:
    """Each model's weighted mean over its neighbours. Under a falloff, rows at distance 0 take all weight."""
    sizes, falloff, values, columns = ballot
    rows, distances, settled = found
    for model in range(len(sizes)):
        for at in range(len(places)):
            if not settled[at]:
                continue
            wanted, place, total = sizes[model], 0, 0.0
            while wanted:
                j, d = rows[at, place], distances[at, place]
                copies = min(wanted, counts[j])
                weight = copies * (distances[at, 0] / d) ** falloff if falloff and d else float(copies)
                for c in range(values.shape[1]):
                    out[model, places[at], columns[j] + c] += weight * values[j, c]
                wanted, place, total = wanted - copies, place + 1, total + weight
            for c in range(out.shape[2]):
                out[model, places[at], c] /= total


@kernel
def measure(points: np.ndarray, order: float, rows: np.ndarray, listed: np.ndarray, apart: np.ndarray) -> None:
    """Measure the lists of some rows as `scan` would, and mend what rounding did to their order."""
    for i in rows:
        for place in range(listed.shape[1]):
            j = listed[i, place]
            d = _distance(points, i, j, order)
            while place and (apart[i, place - 1], listed[i, place - 1]) > (d, j):
                listed[i, place], apart[i, place] = listed[i, place - 1], apart[i, place - 1]
                place -= 1
            listed[i, place], apart[i, place] = j, d


@kernel(fastmath={"reassoc", "contract", "nsz"}, forceinline=True)
def _distance(points: np.ndarray, i: int, j: int, order: float) -> float:
    total = 0.0
    for c in range(points.shape[1]):  # One loop keeps numba from counting references, and LLVM splits it again.
        gap = abs(points[i, c] - points[j, c])
        if order == 2:
            total += gap * gap
        elif order == 1:
            total += gap
        else:
            total = max(total, gap) if order == np.inf else total + gap**order
    return np.sqrt(total) if order == 2 else total if order in (1.0, np.inf) else total ** (1 / order)


@kernel(forceinline=True)
def _admit(
    rows: np.ndarray, distances: np.ndarray, at: int, size: int, copies: int, j: int, d: float, counts: np.ndarray
) -> tuple[int, int]:
    """Put row j in its place among those found, and let go of the ones no longer needed for k copies."""
    place = size
    while place and (distances[at, place - 1], rows[at, place - 1]) > (d, j):
        rows[at, place], distances[at, place] = rows[at, place - 1], distances[at, place - 1]
        place -= 1
    rows[at, place], distances[at, place] = j, d
    copies += counts[j]
    while copies - counts[rows[at, size]] >= rows.shape[1] - 1:
        copies -= counts[rows[at, size]]
        size -= 1
    return size + 1, copies
