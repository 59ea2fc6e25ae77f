"""From the nearest drawn points to each model's prediction.

Where the farthest of them have more copies than are wanted, the copies that come first in the resample are taken.
A bootstrap's rows come in random order, so there each copy's turn is a hash of the replicate's seed.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.neighbors.points import Points
from daskboot.jit import inlined, inner

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Ballot(NamedTuple):
    """How neighbours make a prediction: each row adds its weight times `values[row]` from `columns[row]` on."""

    sizes: np.ndarray  # (models,) each one's number of neighbours
    falloff: int  # a neighbour weighs 1 / distance ** falloff
    values: np.ndarray  # (n, outputs) targets, or a one for a class
    columns: np.ndarray  # (n,) zero, or the class
    points: Points


class Resample(NamedTuple):
    counts: np.ndarray  # (n,) of each row
    copies: np.ndarray  # (points,) of each point
    turns: np.ndarray  # (n,) when each row first comes in an ordered resample; empty for a random order
    seed: int


class Found(NamedTuple):
    """Scratch for one search: the nearest drawn points in order, and the copies picked among the farthest."""

    points: np.ndarray  # (points,)
    distances: np.ndarray  # (points,)
    picked_rows: np.ndarray  # (k,) for the largest k
    picked_turns: np.ndarray  # (k,)


@inlined
def vote(ballot: Ballot, resample: Resample, found: Found, size: int, out: np.ndarray, place: int) -> None:
    """Add each model's weighted mean over its neighbours. Under a falloff, rows at distance 0 take all weight."""
    rows = ballot.points.rows
    starts = ballot.points.starts
    for model in range(len(ballot.sizes)):
        wanted = ballot.sizes[model]
        total = 0.0
        first = 0
        while wanted:
            distance = found.distances[first]
            weight = (found.distances[0] / distance) ** ballot.falloff if ballot.falloff and distance else 1.0
            point = found.points[first]
            stop = first + 1
            while stop < size and found.distances[stop] == distance:
                stop += 1
            if stop == first + 1 and starts[point + 1] == starts[point] + 1:  # A single row: the usual case.
                taken = min(wanted, resample.copies[point])
                _add(ballot, rows[starts[point]], taken * weight, out[model, place])
            else:
                taken = _pick(ballot.points, resample, found, first, stop, wanted)
                for row in found.picked_rows[:taken]:
                    _add(ballot, row, weight, out[model, place])
            wanted -= taken
            total += taken * weight
            first = stop
        for c in range(out.shape[2]):
            out[model, place, c] /= total


@inlined
def _add(ballot: Ballot, row: int, weight: float, out: np.ndarray) -> None:
    for c in range(ballot.values.shape[1]):
        out[ballot.columns[row] + c] += weight * ballot.values[row, c]


@inner
def _pick(points: Points, resample: Resample, found: Found, first: int, stop: int, wanted: int) -> int:
    """Pick the earliest copies among some found points, up to `wanted`, and give their number."""
    rows = found.picked_rows
    turns = found.picked_turns
    size = 0
    for point in found.points[first:stop]:
        for row in points.rows[points.starts[point] : points.starts[point + 1]]:
            for copy in range(resample.counts[row]):
                turn = resample.turns[row] if len(resample.turns) else _random_turn(resample.seed, row, copy)
                if size == wanted and turn >= turns[size - 1]:
                    continue
                size = min(size + 1, wanted)
                at = size - 1
                while at and turns[at - 1] > turn:
                    rows[at] = rows[at - 1]
                    turns[at] = turns[at - 1]
                    at -= 1
                rows[at] = row
                turns[at] = turn
    return size


@inlined
def _random_turn(seed: int, row: int, copy: int) -> np.uint64:
    word = np.uint64((seed << 32) + row) * _STRIDE + np.uint64(copy) * _MIXERS[1]
    word = (word ^ (word >> np.uint64(30))) * _MIXERS[0]
    word = (word ^ (word >> np.uint64(27))) * _MIXERS[1]
    return word ^ (word >> np.uint64(31))
