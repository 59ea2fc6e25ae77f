"""k nearest neighbours: list each row's neighbours once, and walk the list with each replicate's counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskboot.engines.base import Engine, Predictions, Recoding, anything, require
from daskboot.engines.neighbors.lists import Lists
from daskboot.engines.neighbors.nearest import Ballot, Draw, Found, remeasure, scan, vote, walk
from daskboot.engines.numerics.recoding import recode
from daskboot.engines.refit import Refit
from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.losses import Output

# Each metric as the order of a Minkowski distance. Cosine distance is half its square, between unit rows.
ORDERS = {"euclidean": 2, "l2": 2, "cosine": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
RULES: dict[str, Any] = {
    "n_neighbors": lambda k: isinstance(k, int | np.integer),
    "weights": ("uniform", "distance", None),
    "metric": ("minkowski", *ORDERS),
    "p": lambda p: p is None or p >= 1,
    "metric_params": (None,),
    "algorithm": anything,
    "leaf_size": anything,
    "n_jobs": anything,
}
PILOT_ROWS = 300
MAX_ENTRIES = 2**25  # in the lists of one length, at 12 bytes each
SHORT_SCAN = 8  # distances for each row of the table, up to which a scan is cheaper than longer lists


class Neighbors(Engine):
    """With `recoded`, it is ready to predict once `anchor` has been called."""

    reason = "Each row's neighbours are listed once, and every resample takes the first ones that it drew."
    takes_recodings = True
    random = True
    sweeps = ("n_neighbors",)
    light = True

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, RULES)
        if problem.weights is not None:
            raise Unsupported("Nearest neighbours take no sample weights.")
        self.cosine = models[0].metric == "cosine"
        if self.cosine and (recoded or not problem.finite_matrix.any(axis=1).all()):
            raise Unsupported("Cosine distances are shared only between fixed rows that are not all zero.")
        self.order = float(ORDERS.get(models[0].metric, models[0].p))
        self.ballot = _ballot(models, problem)
        self.k = int(self.ballot.sizes.max())
        self.lengths = _lengths(self.k, len(problem.y), recoded)
        self.matrix = problem.matrix if recoded else problem.finite_matrix
        self.gappy = np.isnan(self.matrix).any(axis=0)
        if not recoded:
            lengths = np.linalg.norm(self.matrix, axis=1, keepdims=True) if self.cosine else 1
            self.lists = Lists(self.matrix / lengths, self.order)
            self._vet_ties(self.lists.points)

    def anchor(self, samples: Recoding) -> None:
        """List the neighbours under the widest scales seen, so that few replicates bring any rows closer."""
        scale, kept = samples.scale.max(axis=0, keepdims=True), np.atleast_2d(samples.kept.all(axis=0))
        self.typical = Recoding(samples.fill[:1], samples.shift[:1], scale, kept if kept.any() else samples.kept[:1])
        self.lists = Lists(recode(self.matrix, self.typical, 0), self.order)
        self._vet_ties(recode(self.matrix, samples, 0))

    def _vet_ties(self, points: np.ndarray) -> None:
        """Refuse a table on which it matters that scikit-learn has its own way with equally distant rows.

        A search tree's way moves the terms by up to a tenth of the squared gap between the predictions. Their
        Monte Carlo error is in the order of the variance, about error / k, over the root of the number of
        rows. A brute search moves them only if the order of the rows says something about the target.
        """
        rng, n_rows = np.random.default_rng(0), len(self.matrix)
        counts = rng.poisson(size=n_rows).astype(np.int32)
        rows = np.sort(rng.permutation(np.flatnonzero(counts == 0))[:PILOT_ROWS]).astype(np.uint32)
        if counts.sum() < self.k or not len(rows):
            return
        pilot = Batch(np.zeros(1, int), np.zeros(1, int), counts[None], rows, np.array([0, len(rows)]))
        draw, pending = Draw(points, counts, self.order, 1.0, np.empty(0)), np.arange(len(rows))
        ours, theirs = self._tallies(pilot), self._tallies(pilot)
        self._search(partial(scan, draw, _drawn(counts)), counts, rows, pending, ours)
        self._refit(pilot, 0, draw, pending, theirs)
        columns = np.arange(ours.shape[2]) if self.problem.classes is not None else 0
        truth = self.ballot.values[rows] * (self.ballot.columns[rows, None] == columns)
        gaps, error = ((ours - theirs) ** 2).sum(axis=1), ((ours - truth) ** 2).sum(axis=(1, 2))
        material = gaps.sum(axis=1) * self.ballot.sizes * n_rows**0.5 > 1.5 * error
        if ((ours - theirs).sum(axis=1) ** 2 > 9 * gaps + 1e-4 * error[:, None]).any():
            raise Unsupported("So many neighbours are tied that the answer depends on the order of the rows.")
        if material.any() and _searches_by_tree(self.models[0], points.shape[1]):
            raise Unsupported(
                "So many neighbours are tied that the answer depends on scikit-learn's search tree; "
                "with algorithm='brute' it would not."
            )

    def _tallies(self, batch: Batch) -> np.ndarray:
        """Room for the votes, which need a column for each class even where a label is wanted."""
        width = self.problem.width if self.problem.classes is None else len(self.problem.classes)
        return np.zeros((len(self.models), len(batch.rows), width))

    def predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        out = self._tallies(batch)
        declined = np.zeros(len(batch), bool)
        for r in np.flatnonzero(batch.n_scored).tolist():
            declined[r] = not self._predict_one(batch, r, self._draw(batch, r, recoding), out)
        values = out.argmax(axis=2)[..., None].astype(float) if self.problem.output == "label" else out
        return Predictions(values, declined)

    def _draw(self, batch: Batch, r: int, recoding: Recoding | None) -> Draw:
        counts = batch.counts[r]
        if recoding is None:
            return Draw(self.lists.points, counts, self.order, 1.0, np.empty(0))
        ratios = (self.typical.scale[0] / recoding.scale[r])[self.typical.kept[0] & recoding.kept[r]]
        stretch = ratios.min() if len(ratios) else 0.0
        slack = self._slack(counts, recoding, r)
        return Draw(recode(self.matrix, recoding, r), counts, self.order, stretch, slack)

    def _slack(self, counts: np.ndarray, recoding: Recoding, r: int) -> np.ndarray:
        """How much nearer a row can have come to a drawn one, by other fills and by columns that are gone."""
        listed = self.typical.kept[0]
        gone = ~recoding.kept[r, listed]
        changed = np.flatnonzero(gone | self.gappy[listed])
        if not len(changed):
            return np.zeros(len(counts))
        columns = np.flatnonzero(listed)[changed]
        refill = (recoding.fill[r, columns] - self.typical.fill[0, columns]) / self.typical.scale[0, columns]
        # To drop a column is to give all rows one value there. A drawn row's is likely shared by the others.
        points = self.lists.points[:, changed]
        moves = np.where(gone[changed], points - points[counts.argmax()], np.isnan(self.matrix[:, columns]) * refill)
        moved = np.linalg.norm(moves, self.order, axis=1)
        return moved + (moved * (counts > 0)).max()

    def _predict_one(self, batch: Batch, r: int, draw: Draw, out: np.ndarray) -> bool:
        """Try ever longer lists, and then a scan. Say whether they settled every row."""
        counts, n_drawn, n_rows = draw.counts, np.count_nonzero(draw.counts), len(draw.counts)
        pending = np.arange(batch.bounds[r], batch.bounds[r + 1])
        needed = self.k * (1.3 if len(draw.slack) else 1)  # drawn rows on a list, for it to be worth a try
        for length in self.lengths:
            if len(pending) * n_drawn > SHORT_SCAN * n_rows and needed * n_rows / n_drawn < length < 2 * n_drawn:
                lists = self.lists.of(length, int(batch.rows[pending[0]]))
                search = partial(remeasure if len(draw.slack) else walk, draw, *lists)
                pending = self._search(search, counts, batch.rows, pending, out)
        if len(pending) and _scan_beats_refit(len(pending), int(n_drawn), draw.points.shape[1]):
            pending = self._search(partial(scan, draw, _drawn(counts)), counts, batch.rows, pending, out)
        return not len(pending)

    def _search(
        self, search: Callable[..., None], counts: np.ndarray, rows: np.ndarray, pending: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Predict those of `rows[pending]` that a search settles, and give the places of the others."""
        settled, step = np.empty(len(pending), bool), 1 + 2**16 // self.k
        for start in range(0, len(pending), step):
            places = pending[start : start + step]
            shape = len(places), self.k + 1
            found = Found(np.empty(shape, np.uint32), np.empty(shape), settled[start : start + step])
            search(rows[places], found)
            vote(self.ballot, counts, found, places, out)
        return pending[~settled]

    def _refit(self, batch: Batch, r: int, draw: Draw, pending: np.ndarray, out: np.ndarray) -> None:
        rest = replace(batch.only(r), rows=batch.rows[pending], bounds=np.array([0, len(pending)]))
        output: Output = "value" if self.problem.classes is None else "probability"
        out[:, pending] = Refit(self.models, replace(self.problem, X=draw.points, output=output)).predict(rest)


def _scan_beats_refit(n_asked: int, n_drawn: int, width: int) -> bool:
    """The model searches faster, but only after a fit that costs a millisecond and a scan for 50 rows."""
    return (n_asked - 50) * n_drawn * (width + 25) < 4e6


def _drawn(counts: np.ndarray) -> np.ndarray:
    return np.flatnonzero(counts).astype(np.uint32)


def _ballot(models: Sequence[Any], problem: Problem) -> Ballot:
    sizes, n_rows = np.array([model.n_neighbors for model in models], np.int64), len(problem.y)
    falloff = 0 if models[0].weights != "distance" else 2 if models[0].metric == "cosine" else 1
    if problem.classes is None:
        return Ballot(
            sizes, falloff, np.array(problem.y.reshape(n_rows, -1), float, order="C"), np.zeros(n_rows, np.uint32)
        )
    return Ballot(sizes, falloff, np.ones((n_rows, 1)), problem.y.astype(np.uint32))


def _lengths(k: int, n_rows: int, recoded: bool) -> list[int]:
    """List lengths to try in turn. The first all but always holds k draws of an ordinary bootstrap."""
    shortest = int(k + 4 * k**0.5 + 8) * (2 if recoded else 1)
    if shortest * n_rows > 4 * MAX_ENTRIES:
        raise Unsupported(f"Lists of {k} neighbours for {n_rows:,} rows would take too much memory.")
    longest = min(MAX_ENTRIES // n_rows, n_rows // (6 if recoded else 1))  # To measure more is to scan.
    longer = [length for length in (4 * shortest, 16 * shortest) if length <= longest]
    return sorted({min(length, n_rows) for length in (shortest, *longer)})


def _searches_by_tree(model: Any, width: int) -> bool:
    if model.algorithm == "auto":
        return width <= 15 and model.metric != "cosine"
    return model.algorithm != "brute"
