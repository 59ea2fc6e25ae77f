"""Each point's nearest points in the whole table, found when first asked for."""

import threading
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from daskboot.engines.neighbors.nearest import CAUTION, measure

TREE_WIDTH = 15  # features up to which a search tree helps, in scikit-learn's judgement too
_LEAF_SIZE = 24
_POINTS_PER_ORTHANT = 8  # With fewer, a tree visits nearly every leaf.
_HEAP_SHARE = 1 / 200  # Heaps are slow when they keep a larger share of the points than this.
_CELLS = 2**18  # distances held at a time
_DOT_NOISE = 16 * np.finfo(float).eps  # in a squared distance from dot products, as a share of the squared lengths


class Lists:
    def __init__(self, points: np.ndarray, order: float) -> None:
        self.points = points
        self.order = order
        self.known: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}  # by length, from some point on
        self.lock = threading.Lock()

    def of(self, length: int, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points and their distances, from point `first` on: before a test set, none needs them."""
        n_points = len(self.points)
        first = first if first > n_points // 4 else 0
        with self.lock:
            if length not in self.known:
                self.known[length] = n_points, np.empty((n_points, length), np.uint32), np.empty((n_points, length))
            start, listed, apart = self.known[length]
            if first < start:
                self._fill(np.arange(first, start, dtype=np.uint32), listed, apart)
                self.known[length] = first, listed, apart
        return listed, apart

    def distances_of(self, owners: np.ndarray, length: int) -> np.ndarray:
        """Those on the lists of a few points, without waiting for all the others."""
        listed = np.empty((len(self.points), length), np.uint32)
        apart = np.empty(listed.shape)
        self._fill(owners, listed, apart)
        return apart[owners]

    def _fill(self, owners: np.ndarray, listed: np.ndarray, apart: np.ndarray) -> None:
        n_points, width = self.points.shape
        if width > TREE_WIDTH or n_points <= _POINTS_PER_ORTHANT * 2**width:
            centred = self.points - np.median(self.points[:: 1 + n_points // 32], axis=0)
            self._by_brute_force(centred, owners, listed)
            measure(self.points, self.order, owners, listed, apart)
            # Dot products cannot tell near points apart that are far from the centre, as stamps can be.
            noise = _DOT_NOISE * (centred[owners] ** 2).sum(axis=1) * (self.order == 2)
            owners = owners[noise > (1 - CAUTION) * apart[owners, -1] ** 2]
        if len(owners):
            # In the tree's own order, one point after another searches the same leaves.
            for part in _parts(self._tree.indices[np.isin(self._tree.indices, owners)], listed.shape[1]):
                _, nearest = self._tree.query(self.points[part], listed.shape[1], p=self.order)
                listed[part] = nearest.reshape(len(part), -1)
            measure(self.points, self.order, owners, listed, apart)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, leafsize=_LEAF_SIZE, balanced_tree=False)

    def _by_brute_force(self, centred: np.ndarray, owners: np.ndarray, listed: np.ndarray) -> None:
        length = listed.shape[1]
        if self.order == 2 and length > _HEAP_SHARE * len(centred):
            halves = (centred**2).sum(axis=1) / 2
            for part in _parts(owners, len(centred)):
                scores = halves - centred[part] @ centred.T
                nearest = scores.argpartition(length - 1)[:, :length]
                listed[part] = np.take_along_axis(nearest, np.take_along_axis(scores, nearest, 1).argsort(), 1)
        else:
            table = centred if self.order == 2 else self.points
            brute = NearestNeighbors(n_neighbors=length, algorithm="brute", p=self.order).fit(table)
            for part in _parts(owners, length):
                listed[part] = brute.kneighbors(table[part], return_distance=False)


def _parts(owners: np.ndarray, cells_each: int) -> list[np.ndarray]:
    return np.array_split(owners, min(len(owners), 1 + len(owners) * cells_each // _CELLS))
