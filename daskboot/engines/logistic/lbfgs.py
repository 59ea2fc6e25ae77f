"""L-BFGS for many problems side by side, each taking the steps that SciPy's L-BFGS-B takes without bounds."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.logistic import line_search
from daskboot.engines.numerics.products import add_to, dot, rescale
from daskboot.jit import inner

STARTING, RUNNING, CONVERGED, EXHAUSTED, FAILED = range(5)
_MEMORY = 10  # pairs of steps and changes in the gradient
_MAX_TRIALS = 50  # in one line search
_EPSILON = np.finfo(float).eps
_LEAST_GAIN = 64 * _EPSILON


class Descents(NamedTuple):
    """The state of R descents from zero. Each wants the value and gradient at its row of `trials`."""

    tol: float
    max_iter: int
    status: np.ndarray  # (R,)
    iterations: np.ndarray  # (R,)
    pairs: np.ndarray  # (R,) how many were ever kept; the latest lie in a ring
    searches: np.ndarray  # (R,)
    trials: np.ndarray  # (R, size) in the end, the solutions
    points: np.ndarray  # (R, size) where the line searches start
    gradients: np.ndarray  # (R, size) at those points
    directions: np.ndarray  # (R, size)
    steps: np.ndarray  # (R, memory, size)
    changes: np.ndarray  # (R, memory, size)
    curvatures: np.ndarray  # (R, memory) step · change
    shares: np.ndarray  # (memory,) room for the two loops

    @classmethod
    def of(cls, n_descents: int, size: int, tol: float, max_iter: int) -> Self:
        return cls(
            tol=float(tol),
            max_iter=int(max_iter),
            status=np.full(n_descents, STARTING),
            iterations=np.zeros(n_descents, np.int64),
            pairs=np.zeros(n_descents, np.int64),
            searches=np.zeros(n_descents, line_search.SEARCH),
            trials=np.zeros((n_descents, size)),
            points=np.zeros((n_descents, size)),
            gradients=np.zeros((n_descents, size)),
            directions=np.zeros((n_descents, size)),
            steps=np.empty((n_descents, _MEMORY, size)),
            changes=np.empty((n_descents, _MEMORY, size)),
            curvatures=np.empty((n_descents, _MEMORY)),
            shares=np.empty(_MEMORY),
        )


@inner
def advance(state: Descents, r: int, value: float, gradient: np.ndarray) -> None:
    """Take in the value and gradient at the r-th trial, and either set the next trial or a final status."""
    search = state.searches[r]
    slope = dot(gradient, state.directions[r])
    if not np.isfinite(value + slope) or search.trials == _MAX_TRIALS:
        state.status[r] = FAILED
    elif state.status[r] == STARTING or line_search.accepts(search, value, slope):
        state.status[r] = _verdict(state, r, value, gradient)
        if state.status[r] == RUNNING:
            if state.iterations[r]:
                _remember(state, r, slope, gradient)
            _set_out(state, r, value, gradient)
    if state.status[r] == RUNNING:
        trial = state.trials[r]
        point = state.points[r]
        direction = state.directions[r]
        step = search.step
        for j in range(len(trial)):
            trial[j] = point[j] + step * direction[j]


@inner
def _verdict(state: Descents, r: int, value: float, gradient: np.ndarray) -> int:
    if state.status[r] == RUNNING:
        before = state.searches[r].value
        if state.iterations[r] >= state.max_iter:
            return EXHAUSTED
        if before - value <= _LEAST_GAIN * max(abs(before), abs(value), 1.0):
            return CONVERGED
    for slope in gradient:
        if abs(slope) > state.tol:
            return RUNNING
    return CONVERGED


@inner
def _remember(state: Descents, r: int, slope: float, gradient: np.ndarray) -> None:
    search = state.searches[r]
    at = state.pairs[r] % _MEMORY
    if slope - search.slope > -_EPSILON * search.slope:
        step = state.steps[r, at]
        change = state.changes[r, at]
        length = search.step
        direction = state.directions[r]
        earlier = state.gradients[r]
        for j in range(len(step)):
            step[j] = length * direction[j]
            change[j] = gradient[j] - earlier[j]
        state.curvatures[r, at] = (slope - search.slope) * length
        state.pairs[r] += 1


@inner
def _set_out(state: Descents, r: int, value: float, gradient: np.ndarray) -> None:
    """Begin the next line search from the trial just accepted."""
    trial = state.trials[r]
    point = state.points[r]
    kept = state.gradients[r]
    direction = state.directions[r]
    for j in range(len(point)):
        point[j] = trial[j]
        kept[j] = gradient[j]
        direction[j] = -gradient[j]
    if state.pairs[r]:
        _precondition(state, r, direction)
    slope = dot(gradient, direction)
    line_search.begin(state.searches[r], 1.0 if state.iterations[r] else 1 / np.sqrt(-slope), value, slope)
    state.iterations[r] += 1
    if not slope < 0:
        state.status[r] = FAILED


@inner
def _precondition(state: Descents, r: int, direction: np.ndarray) -> None:
    """Multiply by the estimate of the inverse Hessian: Nocedal's two loops."""
    steps = state.steps[r]
    changes = state.changes[r]
    curvatures = state.curvatures[r]
    shares = state.shares
    newest = state.pairs[r] - 1
    oldest = max(0, newest + 1 - _MEMORY)
    for pair in range(newest, oldest - 1, -1):
        at = pair % _MEMORY
        shares[at] = dot(steps[at], direction) / curvatures[at]
        add_to(direction, -shares[at], changes[at])
    at = newest % _MEMORY
    rescale(direction, curvatures[at] / dot(changes[at], changes[at]))
    for pair in range(oldest, newest + 1):
        at = pair % _MEMORY
        add_to(direction, shares[at] - dot(changes[at], direction) / curvatures[at], steps[at])
