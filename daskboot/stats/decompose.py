"""From a tally to the terms of each row, and to their sums over the rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from daskboot.jit import dual, each, total
from daskboot.stats.baseline import Targets
from daskboot.stats.losses import Loss
from daskboot.stats.sums import BRANCHES, UNBRANCHED, Positions, RowSums, Sums, located, union
from daskboot.stats.tally import Tally

EARLY = (1, 2, 4, 7)  # The estimate is also taken from this many branches, to show it settling.
N_SUMS = 6  # see _sum_rows
_CHUNK_CELLS = 24_000  # The estimates of one chunk of rows should fit the processor's cache together.
_FEWEST_CHUNK_ROWS = 64  # With very many classes, smaller chunks would spend their time in Python.
_ROWS_PER_THREAD = 20_000  # Fewer are decomposed before a thread would have started.


@dataclass(frozen=True)
class Totals:
    """Weighted sums over rows, so the totals of two blocks of rows add up.

    `terms` has the axes (model, view, sum). The views are: all branches, all but each one, and the `EARLY`
    ones. The sums are those of `_sum_rows`. Where only a sample of the rows keeps branches, the first view is still
    exact, and the sample tells how far the others lie from it.
    """

    terms: np.ndarray
    details: dict[str, np.ndarray]  # the loss's details, for each model
    n_scored: np.ndarray  # for each model
    targets: tuple[Targets, ...]  # of the rows that any model predicted

    def __add__(self, other: "Totals") -> "Totals":
        names = self.details | other.details  # A block with no row to predict has none.
        details = {name: np.add(self.details.get(name, 0), other.details.get(name, 0)) for name in names}
        return Totals(self.terms + other.terms, details, self.n_scored + other.n_scored, self.targets + other.targets)


@dataclass(frozen=True)
class RowTerms:
    """Each array has the axes (model, row). A prediction has a third for the outputs, or the classes' probabilities.

    A stored result may have a label where the probabilities would be.
    """

    n_oob: np.ndarray
    prediction: np.ndarray
    bias_squared: np.ndarray
    variance: np.ndarray

    @classmethod
    def blank(cls, loss: Loss, n_models: int, n_rows: int) -> "RowTerms":
        shape = (n_models, n_rows)
        prediction = np.empty(shape, np.int32) if loss.output == "label" else np.empty((*shape, loss.size))
        return cls(np.empty(shape, np.int64), prediction, np.empty(shape), np.empty(shape))

    def __getitem__(self, at: slice | tuple[slice, slice]) -> "RowTerms":
        """A view of some models, or of some models and rows."""
        return RowTerms(*(values[at] for values in vars(self).values()))


def decompose(
    tally: Tally,
    branched_shares: Sequence[float],
    y: np.ndarray,
    weights: np.ndarray | None,
    window: range,
    threads: int,
) -> tuple[Totals, RowTerms]:
    """The terms of a window's rows, and their sums. `y` and `weights` are of that window."""
    terms = RowTerms.blank(tally.loss, len(branched_shares), len(window))

    def decompose_part(start: int, stop: int) -> Totals:
        own = slice(start, stop)
        own_weights = np.ones(stop - start) if weights is None else weights[own]
        return _decompose_into(tally, branched_shares, y[own], own_weights, window[own], terms[:, own])

    n_parts = min(threads, 1 + len(window) // _ROWS_PER_THREAD)
    cuts = np.linspace(0, len(window), 1 + n_parts, dtype=int)
    with ThreadPoolExecutor(n_parts) as pool:
        mapper = pool.map if n_parts > 1 else map
        return reduce(add, mapper(decompose_part, cuts, cuts[1:])), terms


def _decompose_into(
    tally: Tally, branched_shares: Sequence[float], y: np.ndarray, weights: np.ndarray, window: range, out: RowTerms
) -> Totals:
    loss = tally.loss
    n_branches = min(tally.n_resamples, BRANCHES)
    n_models = len(out.n_oob)
    sums = np.zeros((n_models, n_views(n_branches), N_SUMS))
    details: dict[str, np.ndarray] = {}
    for model, share in enumerate(branched_shares):
        for rows, views in _chunks(loss, tally.sums, model, n_branches, window):
            at = located(rows, window)
            bias, variance = map(np.ascontiguousarray, loss.terms(views, y[at]))
            own = np.zeros((len(views), N_SUMS))
            _sum_rows(views, bias, variance, weights[at].copy(), own)
            sums[model] += own[0] + (own - own[0]) / (share or 1)
            whole = views[0]
            for name, values in loss.details(whole, y[at]).items():
                details.setdefault(name, np.zeros(n_models))[model] += values @ (weights[at] * (whole[0] > 0))
            out.n_oob[model, at] = whole[0]
            out.prediction[model, at] = loss.prediction(whole, y[at])
            out.bias_squared[model, at] = bias[0]
            out.variance[model, at] = variance[0]
    return Totals(sums, details, np.count_nonzero(out.n_oob, axis=1), scored_targets(loss, y, weights, out.n_oob))


def scored_targets(loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_oob: np.ndarray) -> tuple[Targets, ...]:
    return Targets.of(loss, y, np.where(n_oob.any(axis=0), 1.0 if weights is None else weights, 0.0))


def n_views(n_branches: int) -> int:
    return 1 + n_branches + sum(g < n_branches for g in EARLY)


def _chunks(
    loss: Loss, tallied: Sums, model: int, n_branches: int, window: range
) -> Iterator[tuple[Positions, np.ndarray]]:
    """A model's rows with their views, a few at a time: all rows without branches, and then the sample with them."""
    step = max(_FEWEST_CHUNK_ROWS, _CHUNK_CELLS // loss.width)
    nothing = RowSums(range(0), np.zeros((loss.width, 0), loss.dtype))
    branches = [tallied.get((g, model), nothing).within(window.start, window.stop) for g in range(n_branches)]
    sample = union([each.rows for each in branches if len(each.rows)] or [range(0)])
    if len(sample) < len(window):
        for at in range(0, len(window), step):
            rows: Positions = window[at : at + step]
            yield rows, tallied.get((UNBRANCHED, model), nothing).over(rows)[None]
    for at in range(0, len(sample), step):
        rows = sample[at : at + step]
        yield rows, _views(loss, [each.over(rows) for each in branches])


def _views(loss: Loss, branches: Sequence[np.ndarray]) -> np.ndarray:
    """The sums of all branches, then of all but each one, then of the first few."""
    early = [g for g in EARLY if g < len(branches)]
    views: np.ndarray = np.empty((n_views(len(branches)), *branches[0].shape), loss.dtype)
    whole = views[0]
    whole[:] = branches[0]
    for g, branch in enumerate(branches[1:], 1):
        if g in early:
            views[1 + len(branches) + early.index(g)] = whole
        loss.merge(whole, branch, whole)
    for g, branch in enumerate(branches):
        loss.merge(whole, branch, views[1 + g], sign=-1)
    return views


@dual(fastmath={"reassoc"})
def _sum_rows(views: np.ndarray, bias: np.ndarray, variance: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to each view's six sums.

    The first three are the weight, bias and variance of the rows predicted at all, and the next two the weight and
    bias of those predicted twice. The last is the variance that the plain terms count as bias: v / (k − 1).
    """
    for view in range(len(views)):
        once = of_bias = of_variance = twice = of_bias_twice = misbooked = 0.0
        for i in each(0, len(weights)):
            k = views[view, 0, i]
            weighted_bias = weights[i] * bias[view, i]
            weighted_variance = weights[i] * variance[view, i]
            once += total(weights[i] * (k > 0))
            of_bias += total(weighted_bias)
            of_variance += total(weighted_variance)
            twice += total(weights[i] * (k > 1))
            of_bias_twice += total(weighted_bias * (k > 1))
            misbooked += total(weighted_variance / np.maximum(k - 1.0, 1.0))
        for at, value in enumerate((once, of_bias, of_variance, twice, of_bias_twice, misbooked)):
            out[view, at] += value
