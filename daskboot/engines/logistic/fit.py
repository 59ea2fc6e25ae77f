"""Fitting many resamples' logistic models, with one pass over the rows for each step that they all take.

A model's weights are a row for each class: an intercept, then a slope for each feature as that replicate
recodes it. The first class's row comes last, and of two classes it has none. Only differences between scores
matter, so each other row, less that one, becomes a lane of coefficients on the shared columns.
A replicate's steps are the same to the last bit in any batch.
"""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.logistic import link
from daskboot.engines.logistic.lbfgs import RUNNING, Descents, advance
from daskboot.engines.numerics.design import Coding
from daskboot.engines.numerics.products import dot
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.engines.numerics.tiles import TILE, Tiles, add_back, score
from daskboot.jit import inner, kernel, lean

TURN = 4  # replicates that take a tile together, since the products work on four lanes at a time


class Rows(NamedTuple):
    tiles: Tiles
    labels: np.ndarray  # (n,) int32
    weights: np.ndarray  # (n,)
    gappy: np.ndarray  # the features that have a marker

    def only(self, some: np.ndarray) -> "Rows":
        return Rows(self.tiles.only(some), self.labels[some], self.weights[some], self.gappy)


class Goals(NamedTuple):
    """What R replicates minimise: the summed log loss, plus the squared slopes over 2 C, all over the total."""

    class_weights: np.ndarray  # (R, classes), or (R, 0) for none
    totals: np.ndarray  # (R,) of count × weight × class weight
    free: np.ndarray  # (R, rows of weights) those that are fitted; the others stay zero
    floors: np.ndarray  # (R, classes) added to the scores: zero, or hopeless for a class that is not drawn
    coding: Coding
    intercept: bool
    C: float

    def of(self, some: np.ndarray) -> "Goals":
        arrays = self.class_weights[some], self.totals[some], self.free[some], self.floors[some]
        return Goals(*arrays, self.coding.of(some), self.intercept, self.C)


class Room(NamedTuple):
    """Each replicate still at work has a slot of `width` lanes."""

    width: int
    lanes: np.ndarray  # (R × width, columns)
    sums: np.ndarray  # like `lanes`: the derivatives of the summed loss
    losses: np.ndarray  # (R,)
    scores: np.ndarray  # (lanes of a turn, TILE)
    by_column: np.ndarray  # (lanes of a turn, columns)
    by_row: np.ndarray  # (5, TILE)

    @classmethod
    def of(cls, rows: Rows, goals: Goals) -> Self:
        size, width, n_columns = len(goals.free), goals.floors.shape[1] - 1, len(rows.tiles.order)
        lanes, sums = np.empty((2, size * width, n_columns))
        scores, by_column = aligned_zeros(TURN * width, TILE), np.empty((TURN * width, n_columns))
        return cls(width, lanes, sums, np.empty(size), scores, by_column, aligned_zeros(5, TILE))


@kernel
def descend(rows: Rows, counts: np.ndarray, goals: Goals, descents: Descents, room: Room) -> None:
    """Run every descent to its end, and leave the solutions in `room.lanes`."""
    active, gradient = np.empty(len(goals.free), np.intp), np.empty(descents.trials.shape[1])
    while True:
        n_active = np.intp(0)
        for r in range(len(active)):
            if descents.status[r] <= RUNNING:
                _spread(rows, goals, r, descents.trials[r], room, n_active)
                active[n_active] = r
                n_active += 1
        if not n_active:
            break
        _add_up(rows, counts, goals, active[:n_active], room)
        for slot, r in enumerate(active[:n_active]):
            _fold(rows, goals, r, room, slot, gradient)
            advance(descents, r, _penalise(goals, r, descents.trials[r], room.losses[slot], gradient), gradient)
    for r in range(len(active)):
        _spread(rows, goals, r, descents.trials[r], room, r)


@inner
def _spread(rows: Rows, goals: Goals, r: int, weights: np.ndarray, room: Room, slot: int) -> None:
    """Set the lanes of a slot to the r-th replicate's weights, and clear its sums."""
    gap, offset, scale = goals.coding.gap[r], goals.coding.offset[r], goals.coding.scale[r]
    size, order, coefficients = 1 + len(scale), rows.tiles.order, room.by_column[0]
    room.losses[slot], first = 0, weights[room.width * size :]
    for k in range(room.width):
        own, lane = weights[k * size :], slot * room.width + k
        for j in range(size):
            coefficients[j] = own[j] - first[j] if len(first) else own[j]
        for j in range(len(scale)):
            coefficients[1 + j] /= scale[j]
        for marker, j in enumerate(rows.gappy):
            coefficients[size + marker] = coefficients[1 + j] * gap[marker]
        coefficients[0] += dot(offset, coefficients[1:]) + goals.floors[r, k + 1]
        for j in range(len(order)):
            room.lanes[lane, order[j]], room.sums[lane, j] = coefficients[j], 0


@inner
def _fold(rows: Rows, goals: Goals, r: int, room: Room, slot: int, gradient: np.ndarray) -> None:
    """The transpose of `_spread`: from a slot's sums to the derivatives by the r-th replicate's weights."""
    gap, offset, scale = goals.coding.gap[r], goals.coding.offset[r], goals.coding.scale[r]
    size, order, sums = 1 + len(scale), rows.tiles.order, room.by_column[0]
    first = gradient[room.width * size :]
    first[:] = 0
    for k in range(room.width):
        own, lane = gradient[k * size :], slot * room.width + k
        for j in range(len(order)):
            sums[j] = room.sums[lane, order[j]]
        for marker, j in enumerate(rows.gappy):
            sums[1 + j] += sums[size + marker] * gap[marker]
        own[0] = sums[0]
        for j in range(len(scale)):
            own[1 + j] = (sums[1 + j] + sums[0] * offset[j]) / scale[j]
        for j in range(len(first)):
            first[j] -= own[j]


@inner
def _penalise(goals: Goals, r: int, weights: np.ndarray, loss: float, gradient: np.ndarray) -> float:
    """Turn the summed loss and its gradient into the r-th goal's. Weights that are not fitted get no slope."""
    kept, share, penalty = goals.coding.kept[r], 1 / goals.totals[r], 1 / goals.C
    size = 1 + len(kept)
    for k, free in enumerate(goals.free[r]):
        slopes, own = weights[k * size + 1 : (k + 1) * size], gradient[k * size :]
        own[0] = share * own[0] if free and goals.intercept else 0.0
        for j in range(len(kept)):
            own[1 + j] = share * (own[1 + j] + penalty * slopes[j]) if free & kept[j] else 0.0
        loss += penalty * dot(slopes, slopes) / 2
    return share * loss


@inner
def _add_up(rows: Rows, counts: np.ndarray, goals: Goals, active: np.ndarray, room: Room) -> None:
    """The pass over the rows: each active replicate's summed loss, and its derivatives by the lanes."""
    width, scores, by_row = room.width, room.scores, room.by_row
    for at in range(len(rows.tiles.dense)):
        part = slice(at * TILE, (at + 1) * TILE)
        labels, weights = rows.labels[part], rows.weights[part]
        for first in range(0, len(active), TURN):
            size = min(TURN, len(active) - first)
            turn = slice(first * width, (first + size) * width)
            score(rows.tiles, at, len(labels), room.lanes[turn], scores)
            for place in range(size):
                r, own = active[first + place], scores[place * width : (place + 1) * width]
                drawn, each = counts[r, part], _weighed(weights, goals.class_weights[r], labels, by_row[-1])
                if width == 1 and goals.floors[r, 0] == 0:
                    loss = link.binomial(own[0], labels, drawn, each, by_row)
                else:
                    loss = link.multinomial(goals.floors[r, 0], own, labels, drawn, each, by_row)
                room.losses[first + place] += loss
            add_back(rows.tiles, at, len(labels), scores, room.by_column, room.sums[turn])


@inner
def _weighed(weights: np.ndarray, class_weights: np.ndarray, labels: np.ndarray, out: np.ndarray) -> np.ndarray:
    if not len(class_weights):
        return weights
    for i in range(len(labels)):
        out[i] = weights[i] * class_weights[np.uintp(labels[i])]
    return out


@lean
def predict(
    tiles: Tiles, goals: Goals, room: Room, wanted: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    """Write the probabilities, or in a single column the labels, of each replicate's span of the wanted rows.

    The starts are used up.
    """
    width, scores = room.width, room.scores
    for at in range(len(tiles.dense)):
        for r in range(len(starts)):
            place, start = r % TURN, starts[r]
            if place == 0:
                score(tiles, at, np.intp(TILE), room.lanes[r * width : (r + TURN) * width], scores)
            own = scores[place * width : (place + 1) * width]
            starts[r] += _pick(own, wanted[start : ends[r]], at * TILE)
            if out.shape[1] == 1:
                link.likeliest(goals.floors[r, 0], own, out[start : starts[r]], room.by_row)
            else:
                link.probabilities(goals.floors[r, 0], own, out[start : starts[r]], room.by_row)


@inner
def _pick(scores: np.ndarray, wanted: np.ndarray, start: int) -> int:
    """Move to the front the scores of the wanted rows in the tile that begins at `start`, and count them."""
    size = 0
    while size < len(wanted) and wanted[np.uintp(size)] < start + TILE:
        size += 1
    for k in range(len(scores)):
        for i in range(size):
            scores[k, i] = scores[k, np.uintp(wanted[i] - start)]
    return size


@kernel(fastmath={"reassoc", "contract"})
def class_sums(rows: Rows, counts: np.ndarray, drawn: np.ndarray, masses: np.ndarray) -> None:
    """Write each replicate's (R, classes) draws of each class, and their weight."""
    labels, weights = rows.labels, rows.weights
    for r in range(len(counts)):
        for k in range(drawn.shape[1]):
            number, mass = 0, 0.0
            for i in range(len(labels)):
                count = counts[r, i] * (labels[i] == k)
                number, mass = number + count, mass + count * weights[i]
            drawn[r, k], masses[r, k] = number, mass
