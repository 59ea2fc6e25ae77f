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
    step = max(64, _CHUNK_CELLS // loss.width)
    sums = np.zeros((n_models, n_views(n_branches), N_SUMS))
    details: dict[str, np.ndarray] = {}
    for start in range(rows.start, rows.stop, step):
        chunk = slice(start, min(start + step, rows.stop))
        w = np.ones(chunk.stop - start) if weights is None else weights[chunk].copy()
        nothing: np.ndarray = np.zeros((loss.width, chunk.stop - start), loss.dtype)
        for model in range(n_models):
            branches = (tallied[g, model][:, chunk] if (g, model) in tallied else nothing for g in range(n_branches))
            views = _views(loss, [np.ascontiguousarray(branch) for branch in branches])
            k, (bias, variance) = views[:, 0], loss.terms(views, y[chunk])
            _sum_rows(views, np.ascontiguousarray(bias), np.ascontiguousarray(variance), w, sums[model])
            for name, values in loss.details(views[0], y[chunk]).items():
                details.setdefault(name, np.zeros(n_models))[model] += values @ (w * (k[0] > 0))
            out.n_oob[model, chunk] = k[0]
            out.prediction[model, chunk] = loss.prediction(views[0], y[chunk])
            out.bias_squared[model, chunk], out.variance[model, chunk] = bias[0], variance[0]
    own = slice(rows.start, rows.stop)
    n_oob = out.n_oob[:, own]
    targets = scored_targets(loss, y[own], None if weights is None else weights[own], n_oob)
    return Totals(sums, details, np.count_nonzero(n_oob, axis=1), targets)


def scored_targets(loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_oob: np.ndarray) -> tuple[Targets, ...]:
    return Targets.of(loss, y, np.where(n_oob.any(axis=0), 1.0 if weights is None else weights, 0.0))


def n_views(n_branches: int) -> int:
    return 1 + n_branches + sum(g < n_branches for g in EARLY)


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
    """Add to each view's sums: weight, bias and variance over the rows predicted at all; weight and bias over
    those predicted twice; and the variance that the base method books as bias, v / (k − 1)."""
    for view in range(len(views)):
        once = of_bias = of_variance = twice = of_bias_twice = misbooked = 0.0
        for i in each(0, len(weights)):
            k, w, b, v = views[view, 0, i], weights[i], weights[i] * bias[view, i], weights[i] * variance[view, i]
            once, twice = once + total(w * (k > 0)), twice + total(w * (k > 1))
            of_bias, of_bias_twice = of_bias + total(b), of_bias_twice + total(b * (k > 1))
            of_variance, misbooked = of_variance + total(v), misbooked + total(v / np.maximum(k - 1.0, 1.0))
        for at, value in enumerate((once, of_bias, of_variance, twice, of_bias_twice, misbooked)):
            out[view, at] += value
