"""Compiled searches for the nearest drawn points.

A search finds, for each point that it is asked about, the nearest drawn points until their copies number k, and all
that tie with the last. Those then vote.

It is given the places in `asked` that are still pending, and moves to the front those that it cannot settle.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.neighbors.sorting import insert_sorted
from daskboot.engines.neighbors.voting import Picked, Resample, Voters, vote
from daskboot.jit import SUMS, inlined, lean

CAUTION = 1 - 1e-6  # room for rounding in the search that made the lists


class Space(NamedTuple):
    """One replicate's points, and how far they can be from where the shared lists saw them.

    For points i and j that are d apart in a list, `stretch * (d - slack[i])` is at most their distance now.
    """

    points: np.ndarray  # (points, p)
    order: float  # of the Minkowski distance
    stretch: float
    slack: np.ndarray  # (points,), or empty if the listed distances still hold


class Found(NamedTuple):
    """Scratch for the nearest drawn points, in order."""

    points: np.ndarray
    distances: np.ndarray


class Search(NamedTuple):
    space: Space
    voters: Voters
    resample: Resample
    picked: Picked
    found: Found
    asked: np.ndarray  # points
    out: np.ndarray  # (models, asked, width) zeros, to take the votes


@lean
def walk(search: Search, pending: np.ndarray, listed: np.ndarray, apart: np.ndarray) -> int:
    """Take the first drawn points on each list. This serves where the listed distances still hold."""
    _, voters, resample, picked, _, asked, out = search
    length = listed.shape[1]
    n_left = 0
    for place in pending:
        i = asked[place]
        reach = vote(voters, resample, picked, listed[i], apart[i], out, place)
        # A point as far as the last on a list may have been left off it.
        if not reach < (np.inf if length == len(listed) else CAUTION * apart[i, length - 1]):
            out[:, place] = 0
            pending[n_left] = place
            n_left += 1
    return n_left


@lean
def remeasure(search: Search, pending: np.ndarray, listed: np.ndarray, apart: np.ndarray) -> int:
    """Measure the drawn points on each list anew, until the rest are too far off to matter."""
    space, voters, resample, picked, found, asked, out = search
    n_left = 0
    for place in pending:
        i = asked[place]
        size = at = np.intp(0)  # A plain 0 would have `_admit` compiled for that constant too.
        reach = horizon = np.inf
        while at < listed.shape[1] and apart[i, at] <= horizon:
            j = listed[i, at]
            distance = _distance(space.points, i, j, space.order) if resample.copies[j] else np.nan
            if distance <= reach:
                size, reach = _admit(found, size, reach, j, distance, resample.copies, len(picked.rows))
                horizon = (reach / space.stretch + space.slack[i]) / CAUTION
            at += 1
        if at < listed.shape[1]:
            vote(voters, resample, picked, found.points[:size], found.distances[:size], out, place)
        else:
            pending[n_left] = place
            n_left += 1
    return n_left


@lean
def scan(search: Search, pending: np.ndarray, drawn: np.ndarray) -> None:
    """Measure the distance to every drawn point. Their copies must number k."""
    space, voters, resample, picked, found, asked, out = search
    for place in pending:
        size = np.intp(0)
        reach = np.inf
        for j in drawn:
            distance = _distance(space.points, asked[place], j, space.order)
            if distance <= reach:
                size, reach = _admit(found, size, reach, j, distance, resample.copies, len(picked.rows))
        vote(voters, resample, picked, found.points[:size], found.distances[:size], out, place)


@lean
def measure(points: np.ndarray, order: float, owners: np.ndarray, listed: np.ndarray, apart: np.ndarray) -> None:
    """Measure the lists of some points as `scan` would, and mend what rounding did to their order."""
    for i in owners:
        for at in range(listed.shape[1]):
            insert_sorted(listed[i], apart[i], at, listed[i, at], _distance(points, i, listed[i, at], order))


@inlined(fastmath={*SUMS, "nsz"})
def _distance(points: np.ndarray, i: int, j: int, order: float) -> float:
    total = 0.0
    for c in range(points.shape[1]):  # LLVM makes a loop of its own for each order.
        gap = abs(points[i, c] - points[j, c])
        if order == 2:
            total += gap * gap
        elif order == 1:
            total += gap
        elif order == np.inf:
            total = max(total, gap)
        else:
            total += gap**order
    if order == 2:
        return np.sqrt(total)
    return total if order in (1.0, np.inf) else total ** (1 / order)


@inlined
def _admit(
    found: Found, size: int, reach: float, j: int, distance: float, copies: np.ndarray, k: int
) -> tuple[int, float]:
    """Add point j to those found. Gives the number still needed for k copies, and the distance of the last."""
    insert_sorted(found.points, found.distances, size, j, distance)
    if distance == reach:
        return size + 1, reach
    total = 0
    reach = np.inf
    for at in range(size + 1):
        if found.distances[at] > reach:
            return at, reach
        total += copies[found.points[at]]
        if total >= k:
            reach = found.distances[at]
    return size + 1, reach
