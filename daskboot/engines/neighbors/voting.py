"""From the nearest drawn points to each model's prediction.

Where the farthest of them have more copies than are wanted, the copies that come first in the resample are taken.

A bootstrap's rows come in random order, so there each copy's turn is a hash of the replicate's seed.
"""

from typing import NamedTuple

import numpy as np

from daskboot.engines.neighbors.points import Points
from daskboot.engines.neighbors.sorting import insert_sorted
from daskboot.jit import inlined, inner

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Voters(NamedTuple):
    """How neighbours make a prediction: each row adds its weight times `values[row]` from `columns[row]` on."""

    sizes: np.ndarray  # (models,) each one's number of neighbours
    falloff: int  # 0, 1 or 2: a neighbour weighs 1 / distance ** falloff
    values: np.ndarray  # (n, outputs) targets, or a one for a class
    columns: np.ndarray  # (n,) zero, or the class
    points: Points


class Resample(NamedTuple):
    counts: np.ndarray  # (n,) of each row
    copies: np.ndarray  # (points,) of each point
    turns: np.ndarray  # (n,) when each row first comes in an ordered resample; empty for a random order
    seed: int


class Picked(NamedTuple):
    """Scratch for the copies that are picked among tied ones."""

    rows: np.ndarray  # (k,) for the largest k
    turns: np.ndarray  # (k,)


@inlined
def vote(
    voters: Voters, resample: Resample, picked: Picked, near: np.ndarray, apart: np.ndarray, out: np.ndarray, place: int
) -> float:
    """Add to zeros each model's weighted mean over the first drawn copies of some points, in order of distance.

    Gives the distance of the farthest copy taken, or infinity if there are too few.
    """
    reach = 0.0
    for model in range(len(voters.sizes)):
        total = 0.0
        for output in range(voters.values.shape[1]):
            wanted = voters.sizes[model]
            total = nearest = distance = 0.0
            done = 0  # the points that have voted
            for at in range(len(near) - 1):  # Points of one row and no tie: the usual case.
                point = near[at]
                distance = apart[at]
                row = voters.points.sole_row[point]
                if row < 0 or apart[at + 1] == distance:
                    break
                taken = min(wanted, resample.copies[point])
                weight = float(taken)
                if voters.falloff:
                    nearest = nearest if total else distance
                    weight *= _weight(nearest, distance, voters.falloff)
                _add(voters, np.uint32(row), output, weight, out, model, place)
                total += weight
                wanted -= taken
                done = at + 1
                if not wanted:
                    break
            while wanted and done < len(near):
                distance = apart[done]
                stop = done + 1
                while stop < len(near) and apart[stop] == distance:
                    stop += 1
                nearest = nearest if total else distance
                weight = _weight(nearest, distance, voters.falloff) if voters.falloff else 1.0
                taken = _pick(voters.points, resample, near[done:stop], wanted, picked)
                for tied_row in picked.rows[:taken]:
                    _add(voters, tied_row, output, weight, out, model, place)
                total += taken * weight
                wanted -= taken
                done = stop
            reach = np.inf if wanted else max(reach, distance)
        for column in range(out.shape[2]):
            out[model, place, column] /= total
    return reach


@inlined
def _weight(nearest: float, distance: float, falloff: int) -> float:
    """Relative to that of the nearest drawn point, so that points at distance 0 take all weight."""
    share = nearest / distance if distance else 1.0
    return share if falloff == 1 else share * share


@inlined
def _add(voters: Voters, row: np.uint32, output: int, weight: float, out: np.ndarray, model: int, place: int) -> None:
    out[model, np.uintp(place), np.uintp(voters.columns[row] + output)] += weight * voters.values[row, output]


@inner
def _pick(points: Points, resample: Resample, tied: np.ndarray, wanted: int, picked: Picked) -> int:
    """Pick the earliest copies of some tied points, up to `wanted`, and give their number."""
    rows, turns = picked
    size = 0
    for point in tied:
        for row in points.rows[points.starts[point] : points.starts[point + 1]]:
            for copy in range(resample.counts[row]):
                turn = resample.turns[row] if len(resample.turns) else _random_turn(resample.seed, row, copy)
                if size == wanted and turn >= turns[size - 1]:
                    continue
                size = min(size + 1, wanted)
                insert_sorted(rows, turns, size - 1, row, turn)
    return size


@inlined
def _random_turn(seed: int, row: int, copy: int) -> np.uint64:
    word = np.uint64((seed << 32) + row) * _STRIDE + np.uint64(copy) * _MIXERS[1]
    word = (word ^ (word >> np.uint64(30))) * _MIXERS[0]
    word = (word ^ (word >> np.uint64(27))) * _MIXERS[1]
    return word ^ (word >> np.uint64(31))
