"""k nearest neighbours: list each point's neighbours once, and walk the list with each replicate's counts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from daskboot.engines.base import Engine, Predictions, Rule, any_value, is_count, require
from daskboot.engines.neighbors import ties
from daskboot.engines.neighbors.lists import Lists
from daskboot.engines.neighbors.nearest import Found, Search, Space, remeasure, scan, walk
from daskboot.engines.neighbors.points import Points
from daskboot.engines.neighbors.voting import Picked, Resample, Voters
from daskboot.engines.numerics.arrays import precision_of, targets_of
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

# Each metric as the order of a Minkowski distance. Cosine distance is half its square, between unit rows.
_ORDERS = {"euclidean": 2, "l2": 2, "cosine": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
_RULES: dict[str, Rule] = {
    "n_neighbors": is_count,
    "weights": ("uniform", "distance", None),
    "metric": ("minkowski", *_ORDERS),
    "p": lambda p: p is None or p >= 1,
    "metric_params": (None,),
    **any_value("algorithm", "leaf_size", "n_jobs"),
}
_PILOT_POINTS = 100  # whose lists are searched for ties
_PILOT_ROWS = 300  # on which the model's way with ties is compared
_MAX_ENTRIES = 2**25  # in the lists of one length, at 12 bytes each
_MAX_VOTES = 2**24  # rows × classes, where the model holds only each row's label
_FEW_CLASSES = 32  # whose votes take no more memory than a row's list
_SHORT_SCAN = 8  # distances for each point of the table, or k, up to which a scan is cheaper than longer lists
_LONGER = 4  # each list as a multiple of the one before
_REMEASURED_SHARE = 1 / 6  # of the points: to measure a longer list anew takes as long as a scan
_REMEASURED_SPARE = 1.3  # times k: the drawn points on a list for it to be worth measuring anew
# Rough costs in nanoseconds, which decide between a scan and a refit.
_NS_PER_DISTANCE = 6.25
_NS_PER_FEATURE = 0.25
_NS_PER_REFIT = 1e6
_NS_PER_REFITTED_ROW = 1e3
_RANDOM_ORDER = np.empty(0, np.uint64)
_NO_SLACK = np.empty(0)


class Neighbors(Engine):
    reason = "Each row's neighbours are listed once, and every resample takes the first ones that it drew."
    takes_recodings = True
    n_sample_recodings = 24  # enough to see how wide each column's scale gets
    light = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        for model in models:
            require(model, _RULES)
        if problem.weights is not None:
            raise Unsupported("Nearest neighbours take no sample weights.")
        cosine = models[0].metric == "cosine"
        if cosine and (recoded or not problem.finite_matrix.any(axis=1).all()):
            raise Unsupported("Cosine distances are shared only between fixed rows that are not all zero.")
        table = problem.matrix if recoded else problem.finite_matrix
        self.order = float(_ORDERS.get(models[0].metric, models[0].p))
        self.voters = _voters(models, problem, Points.of(table))
        self.width = problem.width if problem.classes is None else len(problem.classes)  # A label needs all votes.
        if problem.output == "label" and self.width > max(_FEW_CLASSES, _MAX_VOTES / len(table)):
            raise Unsupported("With so many classes, the model's own vote takes less memory.")
        self.k = int(self.voters.sizes.max())
        self.matrix = table[self.voters.points.first_rows]
        self.lengths = _lengths(self.k, len(self.matrix), recoded)
        self.incomplete = np.isnan(self.matrix).any(axis=0)
        if not recoded:
            lengths = np.linalg.norm(self.matrix, axis=1, keepdims=True) if cosine else 1
            self.lists = Lists(self.matrix / lengths, self.order)
            self.whole_points = self.lists.points
            self._check_ties(self.matrix.astype(precision_of(problem.X), copy=False))

    def prepare_for(self, samples: Recoding) -> None:
        """List the neighbours under the widest scales seen, so that few replicates bring any points closer."""
        always_kept = np.atleast_2d(samples.kept.all(axis=0))
        kept = always_kept if always_kept.any() else samples.kept[:1]
        self.typical = Recoding(samples.fill[:1], samples.shift[:1], samples.scale.max(axis=0, keepdims=True), kept)
        self.lists = Lists(self.typical.apply(self.matrix, 0), self.order)
        self.whole_points = samples.apply(self.matrix, 0)
        self._check_ties(self.whole_points)

    def _check_ties(self, features: np.ndarray) -> None:
        """Refuse a table on which scikit-learn's search tree or its rounding picks among the points.

        `features` are the points as the model gets them. Each row votes with its point's mean, so that the choice
        among rows with equal features does not show.
        """
        self.features = features
        self.goes_by_order = ties.goes_by_order(self.models[0], features)
        some = np.random.default_rng(0).permutation(len(features))[:_PILOT_POINTS].astype(np.uint32)
        apart = self.lists.distances_of(some, self.lengths[0])
        share = ties.tied_share(apart, self.lists.points[some], float(np.finfo(features.dtype).eps))
        self.random = share > 0 or len(features) < len(self.problem.y)
        if self.goes_by_order or share <= ties.RARE:
            return
        gaps, errors = self._pilot(_RANDOM_ORDER, pooled=True)
        if ties.is_material(gaps, errors, self.voters.sizes):
            raise Unsupported(
                "So many neighbours are tied, or all but tied, that scikit-learn's search tree or its rounding decides "
                "the answer; with whole numbers and algorithm='brute' it would not."
            )

    @cached_property
    def _follows_order(self) -> bool:
        """Whether to take the earlier of two tied rows is as good as scikit-learn's way, when the order is given."""
        n_rows = len(self.problem.y)
        gaps, errors = self._pilot(np.arange(n_rows, dtype=np.uint64), pooled=False)
        material = not self.goes_by_order and ties.is_material(gaps, errors, self.voters.sizes)
        return not (material or ties.leans(gaps, errors))

    def _pilot(self, turns: np.ndarray, pooled: bool) -> tuple[np.ndarray, np.ndarray]:
        """On one resample: how far a few predictions are from scikit-learn's, and each model's summed error."""
        rng = np.random.default_rng(0)
        of_row = self.voters.points.of_row
        units = np.arange(len(of_row)) if self.problem.groups is None else self.problem.groups
        counts = rng.poisson(size=units.max() + 1).astype(np.int32)[units]
        rows = np.sort(rng.permutation(np.flatnonzero(counts == 0))[:_PILOT_ROWS]).astype(np.uint32)
        if counts.sum() < self.k or not len(rows):
            return np.zeros((len(self.models), 0, self.width)), np.zeros(len(self.models))
        truth = self.voters.values if self.problem.classes is None else np.eye(self.width)[self.voters.columns]
        copies, asked, places = self.voters.points.gather(counts, rows)
        votes = truth
        if pooled:
            sums = np.column_stack([np.bincount(of_row, counts * column) for column in truth.T])
            votes = (sums / copies.clip(min=1)[:, None])[of_row]
        voters = self.voters._replace(values=votes, columns=np.zeros_like(self.voters.columns))
        space = Space(self.whole_points, self.order, 1.0, _NO_SLACK)
        search = self._search(space, voters, Resample(counts, copies, turns, 0), asked)
        scan(search, np.arange(len(asked)), _drawn(copies))
        drawn = np.repeat(np.arange(len(counts)), counts)
        drawn = drawn if len(turns) else rng.permutation(drawn)
        real = KNeighborsRegressor(**self.models[0].get_params() | {"n_jobs": None})
        real.fit(self.features[of_row[drawn]], votes[drawn])
        theirs = [real.set_params(n_neighbors=k).predict(self.features[asked]) for k in self.voters.sizes]
        errors = ((search.out[:, places] - truth[rows]) ** 2).sum(axis=(1, 2))
        return (search.out - theirs)[:, places], errors

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        if batch.ordered and self.random and not self._follows_order:
            return self.declining(batch)
        predictions = self.blank(batch)
        for r in np.flatnonzero(batch.n_scored).tolist():
            copies, asked, places = self.voters.points.gather(batch.counts[r], batch.rows[batch.span(r)])
            resample = Resample(batch.counts[r], copies, _turns(batch, r), int(batch.seeds[r]))
            search = self._search(self._space(copies, recoding, r), self.voters, resample, asked)
            predictions.declined[r] = not self._settle(search)
            answers = search.out.argmax(axis=2, keepdims=True) if self.problem.output == "label" else search.out
            predictions.values[:, batch.span(r)] = answers[:, places]
        return predictions

    def _search(self, space: Space, voters: Voters, resample: Resample, asked: np.ndarray) -> Search:
        picked = Picked(np.empty(self.k, np.uint32), np.empty(self.k, np.uint64))
        found = Found(np.empty(len(space.points), np.uint32), np.empty(len(space.points)))
        out = np.zeros((len(self.models), len(asked), self.width))
        return Search(space, voters, resample, picked, found, asked, out)

    def _space(self, copies: np.ndarray, recoding: Recoding | None, r: int) -> Space:
        if recoding is None:
            return Space(self.lists.points, self.order, 1.0, _NO_SLACK)
        ratios = (self.typical.scale[0] / recoding.scale[r])[self.typical.kept[0] & recoding.kept[r]]
        stretch = ratios.min() if len(ratios) else 0.0
        return Space(recoding.apply(self.matrix, r), self.order, stretch, self._slack(copies, recoding, r))

    def _slack(self, copies: np.ndarray, recoding: Recoding, r: int) -> np.ndarray:
        """How much nearer a point can have come to a drawn one, by other fills and by columns that are gone."""
        listed = self.typical.kept[0]
        gone = ~recoding.kept[r, listed]
        changed = np.flatnonzero(gone | self.incomplete[listed])
        if not len(changed):
            return np.zeros(len(copies))
        columns = np.flatnonzero(listed)[changed]
        refill = (recoding.fill[r, columns] - self.typical.fill[0, columns]) / self.typical.scale[0, columns]
        # To drop a column is to give all points one value there. A drawn point's is likely shared by the others.
        points = self.lists.points[:, changed]
        moves = np.where(gone[changed], points - points[copies.argmax()], np.isnan(self.matrix[:, columns]) * refill)
        moved = np.linalg.norm(moves, self.order, axis=1)
        return moved + (moved * (copies > 0)).max()

    def _settle(self, search: Search) -> bool:
        """Try ever longer lists, then a scan. False if the model itself would be quicker, or must say what is wrong."""
        copies = search.resample.copies
        n_points = len(copies)
        n_drawn = int(np.count_nonzero(copies))
        moved = len(search.space.slack) > 0
        drawn_per_point = (n_drawn / _REMEASURED_SPARE if moved else copies.sum()) / n_points
        pending = np.arange(len(search.asked))
        for length in self.lengths:
            may_do = length * drawn_per_point > self.k and length < 2 * n_drawn
            if may_do and len(pending) * n_drawn > max(_SHORT_SCAN, self.k) * n_points:
                lists = self.lists.of(length, int(search.asked.min()))
                pending = pending[: (remeasure if moved else walk)(search, pending, *lists)]
        if not len(pending):
            return True
        if copies.sum() < self.k or not _scan_beats_refit(len(pending), n_drawn, search):
            return False
        scan(search, pending, _drawn(copies))
        return True


def _scan_beats_refit(n_pending: int, n_drawn: int, search: Search) -> bool:
    scanning = n_pending * n_drawn * (_NS_PER_DISTANCE + _NS_PER_FEATURE * search.space.points.shape[1])
    refitting = _NS_PER_REFIT + _NS_PER_REFITTED_ROW * len(search.resample.counts)
    return scanning < refitting


def _drawn(copies: np.ndarray) -> np.ndarray:
    return np.flatnonzero(copies).astype(np.uint32)


def _turns(batch: Batch, r: int) -> np.ndarray:
    """When each row first comes in a resample whose order is given."""
    if not batch.ordered:
        return _RANDOM_ORDER
    turns = np.arange(batch.counts.shape[1], dtype=np.uint64)
    if batch.orders is not None:
        rows, first = np.unique(batch.orders[r], return_index=True)
        turns[rows] = first
    return turns


def _voters(models: Sequence[Estimator], problem: Problem, points: Points) -> Voters:
    sizes = np.array([model.n_neighbors for model in models], np.int64)
    n_rows = len(problem.y)
    falloff = 0
    if models[0].weights == "distance":
        falloff = 2 if models[0].metric == "cosine" else 1
    if problem.classes is not None:
        return Voters(sizes, falloff, np.ones((n_rows, 1)), problem.y.astype(np.uint32), points)
    targets = np.array(targets_of(problem), order="C")
    return Voters(sizes, falloff, targets, np.zeros(n_rows, np.uint32), points)


def _lengths(k: int, n_points: int, recoded: bool) -> list[int]:
    """List lengths to try in turn.

    The draws among m points are about Poisson(m), so four standard deviations and a few spare points over k all but
    always hold k of them. A list that is measured anew must reach beyond those.
    """
    shortest = int(k + 4 * k**0.5 + 8) * (2 if recoded else 1)
    if shortest * n_points > _LONGER * _MAX_ENTRIES:
        raise Unsupported(f"Lists of {k} neighbours for {n_points:,} rows would take too much memory.")
    longest = min(_MAX_ENTRIES // n_points, n_points * (_REMEASURED_SHARE if recoded else 1))
    longer = [length for length in (_LONGER * shortest, _LONGER**2 * shortest) if length <= longest]
    return sorted({min(length, n_points) for length in (shortest, *longer)})
