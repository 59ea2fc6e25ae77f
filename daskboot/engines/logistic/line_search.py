"""Moré and Thuente's line search (ACM TOMS 20, 1994), with the settings that SciPy's L-BFGS-B gives it.

The caller evaluates the function, so that many searches can share a pass over the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from daskboot.jit import inner

_DECREASE = 1e-3  # the first of the strong Wolfe conditions
_CURVATURE = 0.9  # and the second
_NARROW = 0.1  # a bracket that spans less than this share of its upper end is not searched further
_SHRINK = 0.66  # what a bracket must shrink to in two trials, or be halved
_LONGEST = 1e10

# `best` and `other` are the ends of the interval, and the next step lies between `low` and `high`.
SEARCH = np.dtype(
    [(name, "f8") for name in ("step", "value", "slope", "low", "high", "width", "earlier_width")]
    + [("best", "f8", 3), ("other", "f8", 3), ("trials", "i8"), ("bracketed", "?"), ("tilted", "?")],
    align=True,
)


class Point(NamedTuple):
    step: float
    value: float
    slope: float


@inner
def begin(search: Any, step: float, value: float, slope: float) -> None:
    """Start from a value and a slope at zero, with a first step to try."""
    search.step = min(step, _LONGEST)
    search.value = value
    search.slope = slope
    search.low = 0.0
    search.high = 5 * search.step
    search.width = _LONGEST
    search.earlier_width = 2 * _LONGEST
    search.trials = 0
    search.bracketed = False
    search.tilted = True
    _keep(search.best, Point(0.0, value, slope))
    _keep(search.other, Point(0.0, value, slope))


@inner
def accepts(search: Any, value: float, slope: float) -> bool:
    """Whether `search.step`, with this value and slope, ends the search. If not, it is set to the next trial."""
    search.trials += 1
    required = _DECREASE * search.slope
    decreased = value <= search.value + search.step * required
    flat = abs(slope) <= -_CURVATURE * search.slope or (search.step == _LONGEST and slope <= required)
    if (decreased and flat) or _cornered(search):
        return True
    if decreased and slope >= 0:
        search.tilted = False
    tilt = required if search.tilted and not decreased and value <= search.best[1] else 0.0
    _narrow(search, Point(search.step, value, slope), tilt)
    _bound(search, search.best[0], search.other[0])
    return False


@inner
def _narrow(search: Any, found: Point, tilt: float) -> None:
    """Choose the next step and move the interval's ends, judging by the function less a line of slope `tilt`."""
    old_best = _recall(search.best)
    best = _tilted(old_best, tilt)
    other = _tilted(_recall(search.other), tilt)
    trial = _tilted(found, tilt)
    if trial.value > best.value:
        search.step = _short_of(best, trial)
        search.bracketed = True
        _keep(search.other, found)
        return
    if trial.slope * best.slope < 0:
        cubic = _cubic(trial, best)
        secant = _secant(trial, best)
        share = cubic if abs(cubic) > abs(secant) else secant
        search.step = _between(trial, best, share)
        search.bracketed = True
        _keep(search.other, old_best)
    else:
        search.step = _beyond(search, best, other, trial)
    _keep(search.best, found)


@inner
def _short_of(best: Point, trial: Point) -> float:
    """The step after a trial that went uphill."""
    cubic = _cubic(best, trial)
    quadratic = best.slope / ((best.value - trial.value) / (trial.step - best.step) + best.slope) / 2
    return _between(best, trial, cubic if abs(cubic) < abs(quadratic) else (cubic + quadratic) / 2)


@inner
def _beyond(search: Any, best: Point, other: Point, trial: Point) -> float:
    """The step after a trial that is lower and still falling."""
    onward = trial.step > best.step
    limit = search.high if onward else search.low
    if abs(trial.slope) >= abs(best.slope):
        return _between(trial, other, _cubic(trial, other)) if search.bracketed else limit
    share = _cubic(trial, best)
    cubic = _between(trial, best, share) if share < 0 else limit
    secant = _between(trial, best, _secant(trial, best))
    cubic_is_nearer = abs(cubic - trial.step) < abs(secant - trial.step)
    if not search.bracketed:
        farther = secant if cubic_is_nearer else cubic
        return max(search.low, min(search.high, farther))
    nearer = cubic if cubic_is_nearer else secant
    limit = _between(trial, other, _SHRINK)
    return min(limit, nearer) if onward else max(limit, nearer)


@inner
def _bound(search: Any, best: float, other: float) -> None:
    if search.bracketed:
        if abs(other - best) >= _SHRINK * search.earlier_width:
            search.step = (best + other) / 2
        search.earlier_width = search.width
        search.width = abs(other - best)
        search.low = min(best, other)
        search.high = max(best, other)
    else:
        search.low = search.step + 1.1 * (search.step - best)
        search.high = search.step + 4 * (search.step - best)
    search.step = min(search.step, _LONGEST)
    if _cornered(search):
        search.step = best


@inner
def _cornered(search: Any) -> bool:
    inside = search.low < search.step < search.high and search.high - search.low > _NARROW * search.high
    return search.bracketed and not inside


@inner
def _cubic(a: Point, b: Point) -> float:
    """Where the cubic through two points has its minimum, as a share of the way from a to b. NaN if nowhere."""
    bend = 3 * (a.value - b.value) / (b.step - a.step) + a.slope + b.slope
    root = np.copysign(np.sqrt(bend * bend - a.slope * b.slope), b.step - a.step)
    return (root - a.slope + bend) / (root - a.slope + root + b.slope)


@inner
def _secant(a: Point, b: Point) -> float:
    return a.slope / (a.slope - b.slope)


@inner
def _between(a: Point, b: Point, share: float) -> float:
    return a.step + share * (b.step - a.step)


@inner
def _tilted(point: Point, tilt: float) -> Point:
    return Point(point.step, point.value - point.step * tilt, point.slope - tilt)


@inner
def _recall(place: np.ndarray) -> Point:
    return Point(place[0], place[1], place[2])


@inner
def _keep(place: np.ndarray, point: Point) -> None:
    place[0], place[1], place[2] = point
