"""Fitting many resamples' logistic models or GLMs, with one pass over the rows for each step that they all take.

A model's weights are a row for each class: an intercept, then a slope for each feature as that replicate
recodes it. The first class's row comes last, and of two classes it has none. Only differences between scores
matter, so each other row, less that one, becomes a lane of coefficients on the shared columns. A GLM has one row.

A replicate's steps are the same to the last bit in any batch.
"""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.logistic import link
from daskboot.engines.logistic.lbfgs import RUNNING, Descents, advance
from daskboot.engines.numerics.basis import Coding
from daskboot.engines.numerics.design import GROUP, TILE, Design, add_back, score
from daskboot.engines.numerics.products import add_to, dot
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.jit import SUMS, inner, lean, spliced


class TrainingSet(NamedTuple):
    design: Design
    labels: np.ndarray  # (n,) int32 classes, or a GLM's float64 targets
    weights: np.ndarray  # (n,)
    incomplete: np.ndarray  # the features that have a marker

    def only(self, some: np.ndarray) -> "TrainingSet":
        return TrainingSet(self.design.only(some), self.labels[some], self.weights[some], self.incomplete)


class Objectives(NamedTuple):
    """What R replicates minimise: the summed loss, plus half the penalty × the squared slopes, all over the total."""

    class_weights: np.ndarray  # (R, classes), or (R, 0) for none
    totals: np.ndarray  # (R,) of count × weight × class weight
    penalties: np.ndarray  # (R,)
    starts: np.ndarray  # (R,) the first intercept, before the first step
    free: np.ndarray  # (R, rows of weights) those that are fitted; the others stay zero
    floors: np.ndarray  # (R, classes) added to the scores: zero, or hopeless for a class that is not drawn
    seen: np.ndarray  # (R, slopes in a row of weights) the features or components that the model has
    coding: Coding
    intercept: bool

    def of(self, some: np.ndarray) -> "Objectives":
        *arrays, coding, intercept = self
        return Objectives._make([*(array[some] for array in arrays), coding.of(some), intercept])


class Workspace(NamedTuple):
    """Each replicate still at work has a slot of `width` lanes."""

    width: int
    lanes: np.ndarray  # (R × width, columns)
    sums: np.ndarray  # like `lanes`: the derivatives of the summed loss
    losses: np.ndarray  # (R,)
    scores: np.ndarray  # (lanes of a group, TILE)
    by_column: np.ndarray  # (lanes of a group, columns)
    by_row: np.ndarray  # (5, TILE): four for the link, and the rows' weights
    active: np.ndarray  # (R,) the replicate in each slot
    gradient: np.ndarray  # (weights,)

    @classmethod
    def of(cls, rows: TrainingSet, objectives: Objectives) -> Self:
        n_replicates, n_fitted = objectives.free.shape
        width = objectives.floors.shape[1] - 1
        n_columns = len(rows.design.order)
        return cls(
            width=width,
            lanes=np.empty((n_replicates * width, n_columns)),
            sums=np.empty((n_replicates * width, n_columns)),
            losses=np.empty(n_replicates),
            scores=aligned_zeros(GROUP * width, TILE),
            by_column=np.empty((GROUP * width, n_columns)),
            by_row=aligned_zeros(5, TILE),
            active=np.empty(n_replicates, np.intp),
            gradient=np.empty(n_fitted * (1 + objectives.seen.shape[1])),
        )


@lean
def descend(
    rows: TrainingSet,
    counts: np.ndarray,
    objectives: Objectives,
    power: float | None,
    descents: Descents,
    work: Workspace,
) -> None:
    """Run every descent to its end, and leave the solutions in `work.lanes`. `power` is None for the log loss."""
    active = work.active
    gradient = work.gradient
    while True:
        n_active = np.intp(0)
        for r in range(len(active)):
            if descents.status[r] <= RUNNING:
                _spread(rows, objectives, r, descents.trials[r], work, n_active)
                active[n_active] = r
                n_active += 1
        if not n_active:
            break
        _add_up(rows, counts, objectives, power, active[:n_active], work)
        for slot, r in enumerate(active[:n_active]):
            _fold(rows, objectives, r, work, slot, gradient)
            value = _penalise(objectives, r, descents.trials[r], work.losses[slot], gradient)
            advance(descents, r, value, gradient)
    for r in range(len(active)):
        _spread(rows, objectives, r, descents.trials[r], work, r)


@inner
def _spread(rows: TrainingSet, objectives: Objectives, r: int, weights: np.ndarray, work: Workspace, slot: int) -> None:
    """Set the lanes of a slot to the r-th replicate's weights, and clear its sums."""
    coding = objectives.coding
    n_features = coding.scale.shape[1]
    size = 1 + objectives.seen.shape[1]
    order = rows.design.order
    differences = work.by_column[0]
    coefficients = work.by_column[1]
    first = weights[work.width * size :]
    work.losses[slot] = 0
    for k in range(work.width):
        for j in range(size):
            differences[j] = weights[k * size + j] - (first[j] if len(first) else 0.0)
        for j in range(n_features):
            slope = dot(coding.axes[r, j], differences[1:]) if coding.axes.size else differences[1 + j]
            coefficients[1 + j] = slope / coding.scale[r, j]
        for marker, j in enumerate(rows.incomplete):
            coefficients[1 + n_features + marker] = coefficients[1 + j] * coding.gap[r, marker]
        coefficients[0] = differences[0] + (dot(coding.offset[r], coefficients[1:]) + objectives.floors[r, k + 1])
        lane = slot * work.width + k
        for j in range(len(order)):
            work.lanes[lane, order[j]] = coefficients[j]
            work.sums[lane, j] = 0


@inner
def _fold(rows: TrainingSet, objectives: Objectives, r: int, work: Workspace, slot: int, gradient: np.ndarray) -> None:
    """The transpose of `_spread`: from a slot's sums to the derivatives by the r-th replicate's weights."""
    coding = objectives.coding
    n_features = coding.scale.shape[1]
    size = 1 + objectives.seen.shape[1]
    order = rows.design.order
    sums = work.by_column[0]
    gradient[:] = 0
    for k in range(work.width):
        for j in range(len(order)):
            sums[j] = work.sums[slot * work.width + k, order[j]]
        for marker, j in enumerate(rows.incomplete):
            sums[1 + j] += sums[1 + n_features + marker] * coding.gap[r, marker]
        own = gradient[k * size : (k + 1) * size]
        own[0] = sums[0]
        for j in range(n_features):
            slope = (sums[1 + j] + sums[0] * coding.offset[r, j]) / coding.scale[r, j]
            if coding.axes.size:
                add_to(own[1:], slope, coding.axes[r, j])
            else:
                own[1 + j] = slope
        add_to(gradient[work.width * size :], -1.0, own)


@inner
def _penalise(objectives: Objectives, r: int, weights: np.ndarray, loss: float, gradient: np.ndarray) -> float:
    """Turn the summed loss and its gradient into the r-th objective's. Weights that are not fitted get no slope."""
    seen = objectives.seen[r]
    share = 1 / objectives.totals[r]
    penalty = objectives.penalties[r]
    size = 1 + len(seen)
    for k, free in enumerate(objectives.free[r]):
        slopes = weights[k * size + 1 : (k + 1) * size]
        own = gradient[k * size :]
        own[0] = share * own[0] if free and objectives.intercept else 0.0
        for j in range(len(seen)):
            own[1 + j] = share * (own[1 + j] + penalty * slopes[j]) if free & seen[j] else 0.0
        loss += penalty * dot(slopes, slopes) / 2
    return share * loss


@spliced
def _add_up(
    rows: TrainingSet,
    counts: np.ndarray,
    objectives: Objectives,
    power: float | None,
    active: np.ndarray,
    work: Workspace,
) -> None:
    """The pass over the rows: each active replicate's summed loss, and its derivatives by the lanes."""
    width = work.width
    scores = work.scores
    by_row = work.by_row
    for at in range(len(rows.design.dense)):
        part = slice(at * TILE, (at + 1) * TILE)
        labels = rows.labels[part]
        weights = rows.weights[part]
        for first in range(0, len(active), GROUP):
            size = min(GROUP, len(active) - first)
            group = slice(first * width, (first + size) * width)
            score(rows.design, at, len(labels), work.lanes[group], scores)
            for place in range(size):
                r = active[first + place]
                own = scores[place * width : (place + 1) * width]
                drawn = counts[r, part]
                if power is not None:
                    work.losses[first + place] += link.tweedie(power, own[0], labels, drawn, weights)
                    continue
                each = _weighed(weights, objectives.class_weights[r], labels, by_row[-1])
                if width == 1 and objectives.floors[r, 0] == 0:
                    loss = link.binomial(own[0], labels, drawn, each, by_row)
                else:
                    loss = link.multinomial(objectives.floors[r, 0], own, labels, drawn, each, by_row)
                work.losses[first + place] += loss
            add_back(rows.design, at, len(labels), scores, work.by_column, work.sums[group])


@inner
def _weighed(weights: np.ndarray, class_weights: np.ndarray, labels: np.ndarray, out: np.ndarray) -> np.ndarray:
    if not len(class_weights):
        return weights
    for i in range(len(labels)):
        out[i] = weights[i] * class_weights[np.uintp(labels[i])]
    return out


@lean(fastmath=SUMS)
def class_sums(rows: TrainingSet, counts: np.ndarray, drawn: np.ndarray, masses: np.ndarray) -> None:
    """Write each replicate's (R, classes) draws of each class, and their weight."""
    labels = rows.labels
    weights = rows.weights
    for r in range(len(counts)):
        for k in range(drawn.shape[1]):
            number = 0
            mass = 0.0
            for i in range(len(labels)):
                count = counts[r, i] * (labels[i] == k)
                number = number + count
                mass = mass + count * weights[i]
            drawn[r, k] = number
            masses[r, k] = mass
