"""Compiled searches for the nearest drawn rows, and the votes that follow from them."""

from typing import NamedTuple

import numpy as np

from daskboot.jit import kernel


class Draw(NamedTuple):
    """One replicate's rows, and how far they can be from where the shared lists saw them.

    For rows i and j that are d apart in a list, `stretch * (d - slack[i])` is at most their distance now.
    """

    points: np.ndarray  # (n, p)
    counts: np.ndarray  # (n,)
    order: float  # of the Minkowski distance
    stretch: float
    slack: np.ndarray  # (n,), or empty if the listed distances still hold


class Ballot(NamedTuple):
    """How neighbours make a prediction: each adds its weight times `values[row]` from `columns[row]` on."""

    sizes: np.ndarray  # (models,) each one's number of neighbours
    falloff: int  # a neighbour weighs 1 / distance ** falloff
    values: np.ndarray  # (n, outputs) targets, or a one for a class
    columns: np.ndarray  # (n,) zero, or the class


@kernel
def walk(
    draw: Draw,
    ballot: Ballot,
    listed: np.ndarray,
    apart: np.ndarray,
    rows: np.ndarray,
    pending: np.ndarray,
    out: np.ndarray,
) -> int:
    """Predict `rows[pending]` from their lists. Those whose list ran out stay at the front of `pending`.

    A list ascends in distance, so the walk ends at the first entry too far off to displace a neighbour.
    """
    points, counts, order, stretch, slack = draw
    k, moved, left = ballot.sizes.max(), len(slack) > 0, 0
    found, distances = np.empty(k + 1, np.uint32), np.empty(k + 1)
    for at in pending:
        i, size, copies, reach = rows[at], 0, 0, np.inf
        margin, settled = slack[i] if moved else 0.0, listed.shape[1] == len(counts)
        for place in range(listed.shape[1]):
            j, d = listed[i, place], apart[i, place]
            if stretch * (d - margin) > reach:
                settled = True
                break
            if counts[j]:
                d = _distance(points, i, j, order) if moved else d
                if d <= reach:
                    size, copies = _admit(found, distances, size, copies, j, d, counts, k)
                    reach = distances[size - 1] if copies >= k else np.inf
        if settled:
            _vote(ballot, found, distances, counts, out, at)
        else:
            pending[left] = at
            left += 1
    return left


@kernel
def scan(
    draw: Draw, ballot: Ballot, drawn: np.ndarray, rows: np.ndarray, pending: np.ndarray, out: np.ndarray
) -> None:
    """Predict `rows[pending]` by measuring their distance to every drawn row."""
    points, counts, order, _, _ = draw
    k = ballot.sizes.max()
    found, distances = np.empty(k + 1, np.uint32), np.empty(k + 1)
    for at in pending:
        size, copies, reach = 0, 0, np.inf
        for j in drawn:
            d = _distance(points, rows[at], j, order)
            if d <= reach:
                size, copies = _admit(found, distances, size, copies, j, d, counts, k)
                reach = distances[size - 1] if copies >= k else np.inf
        _vote(ballot, found, distances, counts, out, at)


@kernel
def measure(
    points: np.ndarray, order: float, rows: np.ndarray, listed: np.ndarray, apart: np.ndarray
) -> None:
    """Measure the lists of some rows as `scan` would, and mend what rounding did to their order."""
    for i in rows:
        for place in range(listed.shape[1]):
            j = listed[i, place]
            d = _distance(points, i, j, order)
            while place and apart[i, place - 1] > d:
                listed[i, place], apart[i, place] = listed[i, place - 1], apart[i, place - 1]
                place -= 1
            listed[i, place], apart[i, place] = j, d


@kernel(fastmath={"reassoc", "contract", "nsz"})
def _distance(points: np.ndarray, i: int, j: int, order: float) -> float:
    total = 0.0
    if order == 2:
        for c in range(points.shape[1]):
            total += (points[i, c] - points[j, c]) ** 2
        return np.sqrt(total)
    if order == 1:
        for c in range(points.shape[1]):
            total += abs(points[i, c] - points[j, c])
        return total
    if order == np.inf:
        for c in range(points.shape[1]):
            total = max(total, abs(points[i, c] - points[j, c]))
        return total
    for c in range(points.shape[1]):
        total += abs(points[i, c] - points[j, c]) ** order
    return total ** (1 / order)


@kernel
def _admit(
    found: np.ndarray,
    distances: np.ndarray,
    size: int,
    copies: int,
    j: int,
    d: float,
    counts: np.ndarray,
    k: int,
) -> tuple[int, int]:
    """Put row j in its place among those found, and let go of the ones no longer needed for k copies.

    Of two rows that are equally far, the earlier comes first.
    """
    place = size
    while place and (distances[place - 1] > d or (distances[place - 1] == d and found[place - 1] > j)):
        found[place], distances[place] = found[place - 1], distances[place - 1]
        place -= 1
    found[place], distances[place] = j, d
    copies += counts[j]
    while copies - counts[found[size]] >= k:
        copies -= counts[found[size]]
        size -= 1
    return size + 1, copies


@kernel(inline="always")
def _vote(
    ballot: Ballot, found: np.ndarray, distances: np.ndarray, counts: np.ndarray, out: np.ndarray, at: int
) -> None:
    """Each model's weighted mean over its neighbours. Under a falloff, rows at distance 0 take all weight."""
    for model in range(len(ballot.sizes)):
        wanted, place, total = ballot.sizes[model], 0, 0.0
        while wanted:
            j, d = found[place], distances[place]
            copies = min(wanted, counts[j])
            weight = float(copies)
            if ballot.falloff and d:
                weight *= (distances[0] / d) ** ballot.falloff
            for c in range(ballot.values.shape[1]):
                out[model, at, ballot.columns[j] + c] += weight * ballot.values[j, c]
            wanted, place, total = wanted - copies, place + 1, total + weight
        for c in range(out.shape[2]):
            out[model, at, c] /= total
