"""From a tally to the terms of each row, and to their sums over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskboot.jit import dual, each, total
from daskboot.stats.baseline import Targets
from daskboot.stats.losses import Loss
from daskboot.stats.tally import Sums

EARLY = (1, 2, 4, 7)  # The estimate is also taken from this many branches, to show it settling.
N_SUMS = 6  # see _sum_rows
_CHUNK_CELLS = 24_000  # The estimates of one chunk of rows should fit the processor's cache together.
_FEWEST_CHUNK_ROWS = 64  # With very many classes, smaller chunks would spend their time in Python.


@dataclass(frozen=True)
class Totals:
    """Weighted sums over rows, so those of two blocks of rows add up.

    `terms` has the axes (model, view, sum). The views are: all branches, all but each one, and the `EARLY`
    ones. The sums are those of `_sum_rows`.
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

    A result that 0.1.0 stored has a label where the probabilities would be.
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


def decompose(
    loss: Loss, tallied: Sums, n_branches: int, y: np.ndarray, weights: np.ndarray | None, rows: range, out: RowTerms
) -> Totals:
    """Write the terms of some rows to `out`, and give their sums."""
    n_models = len(out.n_oob)
    step = max(_FEWEST_CHUNK_ROWS, _CHUNK_CELLS // loss.width)
    sums = np.zeros((n_models, n_views(n_branches), N_SUMS))
    details: dict[str, np.ndarray] = {}
    for start in range(rows.start, rows.stop, step):
        chunk = slice(start, min(start + step, rows.stop))
        row_weights = np.ones(chunk.stop - start) if weights is None else weights[chunk].copy()
        for model in range(n_models):
            views = _views(loss, _branches(loss, tallied, model, n_branches, chunk))
            bias, variance = loss.terms(views, y[chunk])
            _sum_rows(views, np.ascontiguousarray(bias), np.ascontiguousarray(variance), row_weights, sums[model])
            whole = views[0]
            n_oob = whole[0]
            for name, values in loss.details(whole, y[chunk]).items():
                details.setdefault(name, np.zeros(n_models))[model] += values @ (row_weights * (n_oob > 0))
            out.n_oob[model, chunk] = n_oob
            out.prediction[model, chunk] = loss.prediction(whole, y[chunk])
            out.bias_squared[model, chunk] = bias[0]
            out.variance[model, chunk] = variance[0]
    own = slice(rows.start, rows.stop)
    targets = scored_targets(loss, y[own], None if weights is None else weights[own], out.n_oob[:, own])
    return Totals(sums, details, np.count_nonzero(out.n_oob[:, own], axis=1), targets)


def scored_targets(loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_oob: np.ndarray) -> tuple[Targets, ...]:
    return Targets.of(loss, y, np.where(n_oob.any(axis=0), 1.0 if weights is None else weights, 0.0))


def n_views(n_branches: int) -> int:
    return 1 + n_branches + sum(g < n_branches for g in EARLY)


def _branches(loss: Loss, tallied: Sums, model: int, n_branches: int, rows: slice) -> list[np.ndarray]:
    """Each branch's sums for some rows. One that has predicted nothing has zeros."""
    shape = (loss.width, rows.stop - rows.start)
    return [
        np.ascontiguousarray(tallied[g, model][:, rows]) if (g, model) in tallied else np.zeros(shape, loss.dtype)
        for g in range(n_branches)
    ]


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
