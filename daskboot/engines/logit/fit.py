"""Fitting many resamples' logistic models with one pass over the rows for each step that they all take.

A model's weights are a row for each score: an intercept, then a slope for each feature as that replicate
recodes it. They become "lanes" of coefficients on the shared columns. A lane's sums are formed in the same
order whichever lanes are beside it, so a replicate's steps are the same to the last bit in any batch.
"""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.design import Basis, Coding
from daskboot.engines.logit import link
from daskboot.engines.logit.lbfgs import RUNNING, Descents, advance, dot
from daskboot.engines.strips import PLAIN, STRIP, aligned_zeros, correlate, multiply
from daskboot.jit import kernel

TILE = 400 // STRIP * STRIP  # rows that stay in the cache while the replicates take turns on them
_TOGETHER = 4  # replicates in a turn: the products work on four lanes at a time


class Rows(NamedTuple):
    tiles: np.ndarray  # (tiles, columns, TILE) the shared matrix, each tile by column
    labels: np.ndarray  # (n,) int32
    weights: np.ndarray  # (n,)
    gappy: np.ndarray  # the features that have a marker

    @classmethod
    def of(cls, basis: Basis, X: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        tiles = aligned_zeros(-(-len(X) // TILE) * basis.size, TILE).reshape(-1, basis.size, TILE)
        for at, tile in enumerate(tiles):
            part = X[at * TILE : (at + 1) * TILE]
            tile[:, : len(part)] = basis.expand(part, part[:, :0]).T
        return cls(tiles, np.array(labels, np.int32), weights, basis.gappy)


class Goals(NamedTuple):
    """What R replicates minimise: the mean log loss, plus the squared slopes over 2 C × total."""

    counts: np.ndarray  # (R, n)
    class_weights: np.ndarray  # (R, classes), or (R, 0) for none
    totals: np.ndarray  # (R,) of count × weight × class weight
    free: np.ndarray  # (R, scores) False for a score that is not fitted, since the resample lacks classes
    fixed: np.ndarray  # (R, scores) what those scores are
    coding: Coding
    intercept: bool
    C: float


class Room(NamedTuple):
    lanes: np.ndarray  # (R × scores, columns) coefficients of the replicates still at work
    sums: np.ndarray  # like `lanes`: the derivatives of their summed loss
    losses: np.ndarray  # (R,)
    scores: np.ndarray  # (lanes of a turn, TILE)
    partial: np.ndarray  # (lanes of a turn, columns)
    by_row: np.ndarray  # (3, TILE)

    @classmethod
    def of(cls, rows: Rows, goals: Goals) -> Self:
        n_columns, turn = rows.tiles.shape[1], _TOGETHER * goals.free.shape[1]
        lanes, sums = np.empty((2, goals.free.size, n_columns))
        scores, partial = aligned_zeros(turn, TILE), np.empty((turn, n_columns))
        return cls(lanes, sums, np.empty(len(goals.free)), scores, partial, aligned_zeros(3, TILE))


@kernel
def descend(rows: Rows, goals: Goals, descents: Descents, room: Room) -> None:
    """Run every descent to its end, and leave the solutions in `room.lanes`."""
    active, gradient = np.empty(len(goals.free), np.intp), np.empty(descents.trials.shape[1])
    while True:
        n_active = 0
        for r in range(len(active)):
            if descents.status[r] <= RUNNING:
                _spread(rows.gappy, goals, r, descents.trials[r], room, n_active)
                active[n_active] = r
                n_active += 1
        if not n_active:
            break
        _add_up(rows, goals, active[:n_active], room)
        for slot in range(n_active):
            r = active[slot]
            advance(descents, r, _fold(rows.gappy, goals, r, descents.trials[r], room, slot, gradient), gradient)
    for r in range(len(active)):
        _spread(rows.gappy, goals, r, descents.trials[r], room, r)


@kernel
def _spread(gappy: np.ndarray, goals: Goals, r: int, weights: np.ndarray, room: Room, slot: int) -> None:
    """Set the lanes of a slot to the r-th replicate's weights, and clear its sums."""
    gap, offset, scale = goals.coding.gap[r], goals.coding.offset[r], goals.coding.scale[r]
    width, size = goals.free.shape[1], 1 + len(scale)
    room.losses[slot] = 0
    for k in range(width):
        own, lane, sums = weights[k * size :], room.lanes[slot * width + k], room.sums[slot * width + k]
        for j in range(len(scale)):
            lane[1 + j] = own[1 + j] / scale[j]
        for marker in range(len(gappy)):
            lane[size + marker] = lane[1 + gappy[marker]] * gap[marker]
        lane[0] = own[0] + dot(offset, lane[1:]) if goals.free[r, k] else goals.fixed[r, k]
        for j in range(len(sums)):
            sums[j] = 0


@kernel
def _fold(
    gappy: np.ndarray, goals: Goals, r: int, weights: np.ndarray, room: Room, slot: int, gradient: np.ndarray
) -> float:
    """The transpose of `_spread`: write the r-th goal's gradient from a slot's sums, and give its value."""
    gap, offset, scale, kept = goals.coding.gap[r], goals.coding.offset[r], goals.coding.scale[r], goals.coding.kept[r]
    width, size, squares = goals.free.shape[1], 1 + len(scale), 0.0
    share, penalty = 1 / goals.totals[r], 1 / goals.C
    for k in range(width):
        slopes, out, free = weights[k * size + 1 : (k + 1) * size], gradient[k * size :], goals.free[r, k]
        sums = room.sums[slot * width + k]
        for marker in range(len(gappy)):
            sums[1 + gappy[marker]] += sums[size + marker] * gap[marker]
        level = sums[0]
        for j in range(len(slopes)):
            slope = share * ((sums[1 + j] + level * offset[j]) / scale[j] + penalty * slopes[j])
            out[1 + j] = slope if free & kept[j] else 0.0
        out[0] = share * level if free and goals.intercept else 0.0
        squares += dot(slopes, slopes)
    return share * (room.losses[slot] + penalty * squares / 2)


@kernel
def _add_up(rows: Rows, goals: Goals, active: np.ndarray, room: Room) -> None:
    """The pass over the rows: each active replicate's summed loss, and its derivatives by the lanes."""
    width, scores, partial = goals.free.shape[1], room.scores, room.partial
    mass, losses, totals = room.by_row[0], room.by_row[1], room.by_row[2]
    for at in range(len(rows.tiles)):
        tile, part = rows.tiles[at], slice(at * TILE, (at + 1) * TILE)
        labels, weights = rows.labels[part], rows.weights[part]
        for first in range(0, len(active), _TOGETHER):
            size = min(_TOGETHER, len(active) - first)
            turn = slice(first * width, (first + size) * width)
            multiply(room.lanes[turn], tile, scores, len(labels), PLAIN, tile)
            for place in range(size):
                r = active[first + place]
                _weigh(goals.counts[r, part], weights, goals.class_weights[r], labels, mass)
                if width == 1:
                    link.binomial(scores[place], labels, mass, losses)
                else:
                    link.multinomial(scores[place * width : (place + 1) * width], labels, mass, losses, totals)
                room.losses[first + place] += dot(mass[: len(labels)], losses)
            correlate(scores[: size * width], tile, partial, len(labels))
            sums = room.sums[turn]
            for lane in range(len(sums)):
                for j in range(sums.shape[1]):
                    sums[lane, j] += partial[lane, j]


@kernel
def _weigh(
    counts: np.ndarray, weights: np.ndarray, class_weights: np.ndarray, labels: np.ndarray, mass: np.ndarray
) -> None:
    for i in range(len(counts)):
        mass[i] = counts[i] * weights[i]
    if len(class_weights):
        for i in range(len(counts)):
            mass[i] *= class_weights[np.uintp(labels[i])]


@kernel
def score(tiles: np.ndarray, room: Room, wanted: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Write to `out` (scores, rows) the scores of the rows that each replicate wants, as a `Batch` lists them."""
    width, done, scores = len(out), bounds.copy(), room.scores
    for at in range(len(tiles)):
        start = at * TILE
        for r in range(len(bounds) - 1):
            place = r % _TOGETHER
            if place == 0:
                multiply(room.lanes[r * width : (r + _TOGETHER) * width], tiles[at], scores, TILE, PLAIN, scores)
            first = last = done[r]
            while last < bounds[r + 1] and wanted[np.uintp(last)] < start + TILE:
                last += 1
            done[r] = last
            for k in range(width):
                for cell in range(np.uintp(first), np.uintp(last)):
                    out[k, cell] = scores[place * width + k, np.uintp(wanted[cell] - start)]


@kernel
def class_sums(rows: Rows, counts: np.ndarray, drawn: np.ndarray, masses: np.ndarray) -> None:
    """Add up each replicate's (R, classes) draws of each class, and their weights."""
    labels, weights = rows.labels, rows.weights
    for r in range(len(counts)):
        for i in range(len(labels)):
            drawn[r, np.uintp(labels[i])] += counts[r, i]
            masses[r, np.uintp(labels[i])] += counts[r, i] * weights[i]
