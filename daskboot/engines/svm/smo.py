"""Sequential minimal optimisation with the RBF kernel, choosing its pairs as libsvm does (Fan, Chen and Lin, 2005).

libsvm works out one kernel value at a time. Here every pass over the rows is in vector instructions, the
exponentials too. Points are the columns of a matrix, padded to whole strips.

Each row has a signed coefficient between two bounds. Its residual is its target less the kernel-weighted sum of the
coefficients. For a classifier the target is a sign, and one of the bounds is zero. In a regression, a coefficient
moves away from zero only for the part of a residual that is beyond `epsilon`.
"""

from typing import Any, NamedTuple

import numpy as np

from daskboot.engines.numerics.elementary import exp
from daskboot.engines.numerics.products import add_to
from daskboot.engines.numerics.simd import STRIP, load, store, strip_of, where_less
from daskboot.jit import FUSED, inlined, inner, lean

_LEAST_CURVATURE = 1e-12  # libsvm's stand-in for none, between two equal points
RESIDUALS, RISING_TOLL, FALLING_TOLL, POSITIONS, SCRATCH = range(5)  # the rows of `Dual.state`


class Dual(NamedTuple):
    points: np.ndarray  # (p, padded)
    gamma: float
    epsilon: float
    bounds: np.ndarray  # (2, n) the least and the greatest that each coefficient may be
    coefficients: np.ndarray  # (n,) zeros, and in the end the solution
    state: np.ndarray  # (5, padded); a toll is what a move asks of the residual, and infinite at a bound
    cache: np.ndarray  # (slots, padded) rows of the kernel matrix; at least three
    slots: np.ndarray  # (n,) where each row's is, or -1
    owners: np.ndarray  # (slots + 1,) the row in each slot, or -1, and lastly the slot to take next


@lean
def solve(dual: Dual, tol: float, max_steps: int) -> bool:
    """Move weight from one coefficient to another until no pair's residuals differ by `tol`. False if none came."""
    coefficients = dual.coefficients
    residuals = dual.state[RESIDUALS]
    for row in range(len(coefficients)):
        _mark(dual, row)
    for _ in range(max_steps):
        i, spread = _most_eager(dual.state)
        if not spread >= tol:
            return True
        eagerness = residuals[i] - dual.state[RISING_TOLL, i]
        own = _cached_row(dual, i, np.intp(-1))
        j = _best_partner(dual.state, dual.cache[own], eagerness)
        other = _cached_row(dual, j, own)
        highest = 0.0 if coefficients[i] < 0 else dual.bounds[1, i]
        lowest = 0.0 if coefficients[j] > 0 else dual.bounds[0, j]
        rise = highest - coefficients[i]
        fall = coefficients[j] - lowest
        lead = eagerness - residuals[j] - dual.state[FALLING_TOLL, j]
        step = min(lead / max(2 - 2 * dual.cache[own, j], _LEAST_CURVATURE), rise, fall)
        coefficients[i] = highest if step == rise else coefficients[i] + step
        coefficients[j] = lowest if step == fall else coefficients[j] - step
        _mark(dual, i)
        _mark(dual, j)
        for row in range(len(residuals)):
            residuals[row] -= step * (dual.cache[own, row] - dual.cache[other, row])
    return False


@inner
def _mark(dual: Dual, row: int) -> None:
    coefficient = dual.coefficients[row]
    rising = -dual.epsilon if coefficient < 0 else dual.epsilon
    falling = -dual.epsilon if coefficient > 0 else dual.epsilon
    dual.state[RISING_TOLL, row] = rising if coefficient < dual.bounds[1, row] else np.inf
    dual.state[FALLING_TOLL, row] = falling if coefficient > dual.bounds[0, row] else np.inf


@inner
def _most_eager(state: np.ndarray) -> tuple[int, float]:
    """The row with the highest residual of those that can rise, and its lead on the lowest of those that can fall."""
    highest = places = strip_of(-np.inf)
    lowest = strip_of(np.inf)
    for at in range(0, state.shape[1], STRIP):
        residuals = load(state[RESIDUALS], at)
        rising = residuals - load(state[RISING_TOLL], at)
        falling = residuals + load(state[FALLING_TOLL], at)
        places = where_less(rising, highest, places, load(state[POSITIONS], at))
        highest = where_less(highest, rising, rising, highest)
        lowest = where_less(falling, lowest, falling, lowest)
    row, top = _peak(highest, places, state[SCRATCH])
    return row, top + _peak(strip_of(0.0) - lowest, places, state[SCRATCH])[1]


@inner
def _best_partner(state: np.ndarray, kernel_row: np.ndarray, residual: float) -> int:
    """The row that can fall, with which a step would lower the objective most."""
    best = places = zeros = strip_of(0.0)
    least = strip_of(_LEAST_CURVATURE / 2)
    for at in range(0, state.shape[1], STRIP):
        lead = strip_of(residual) - load(state[RESIDUALS], at) - load(state[FALLING_TOLL], at)
        curvature = strip_of(1.0) - load(kernel_row, at)
        gain = where_less(zeros, lead, lead * lead, zeros) / where_less(least, curvature, curvature, least)
        places = where_less(gain, best, places, load(state[POSITIONS], at))
        best = where_less(best, gain, gain, best)
    return _peak(best, places, state[SCRATCH])[0]


@inlined
def _peak(values: Any, places: Any, scratch: np.ndarray) -> tuple[int, float]:
    """The place that goes with the largest of a strip's values, and that value."""
    store(scratch, 0, values)
    lane = 0
    for other in range(STRIP):
        lane = other if scratch[other] > scratch[lane] else lane
    peak = scratch[lane]
    store(scratch, 0, places)
    return int(scratch[lane]), peak


@inner
def _cached_row(dual: Dual, row: int, in_use: int) -> int:
    """The slot with a row's kernel values. The slots are taken in turn, but for one that is in use."""
    if dual.slots[row] < 0:
        slot = dual.owners[-1]
        if slot == in_use:
            slot = (slot + 1) % len(dual.cache)
        if dual.owners[slot] >= 0:
            dual.slots[dual.owners[slot]] = -1
        dual.owners[slot] = row
        dual.owners[-1] = (slot + 1) % len(dual.cache)
        dual.slots[row] = slot
        _kernel_row(dual.points[:, row], dual.points, dual.gamma, dual.cache[slot])
    return dual.slots[row]


@inner(fastmath=FUSED)
def _kernel_row(point: np.ndarray, points: np.ndarray, gamma: float, out: np.ndarray) -> None:
    for at in range(0, len(out), STRIP):
        squares = strip_of(0.0)
        for feature in range(len(points)):
            gaps = load(points, feature * len(out) + at) - strip_of(point[feature])
            squares = squares + gaps * gaps
        store(out, at, squares)
    for at in range(len(out)):
        out[at] = exp(-gamma * out[at])


@lean
def add_decisions(
    support: np.ndarray,
    coefficients: np.ndarray,
    points: np.ndarray,
    gamma: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to (machines, padded) the kernel-weighted sums of (vectors, machines) coefficients, for some points."""
    for vector in range(len(coefficients)):
        _kernel_row(support[:, vector], points, gamma, scratch)
        for machine in range(len(out)):
            if coefficients[vector, machine]:
                add_to(out[machine], coefficients[vector, machine], scratch)
