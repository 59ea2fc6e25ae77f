"""Each row's nearest rows in the whole table, found when first asked for."""

import threading

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from daskboot.engines.neighbors.nearest import measure


class Lists:
    def __init__(self, points: np.ndarray, order: float) -> None:
        self.points, self.order = points, order
        self.known: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}  # by length, from some row on
        self.lock = threading.Lock()

    def of(self, length: int, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest rows and their distances, from row `first` on: before a test set, none needs them."""
        n_rows = len(self.points)
        first = first if first > n_rows // 4 else 0
        with self.lock:
            if length not in self.known:
                self.known[length] = n_rows, np.empty((n_rows, length), np.uint32), np.empty((n_rows, length))
            start, listed, apart = self.known[length]
            if first < start:
                rows = np.arange(first, start, dtype=np.uint32)
                self._search(rows, listed)
                measure(self.points, self.order, rows, listed, apart)
                self.known[length] = first, listed, apart
        return listed, apart

    def _search(self, rows: np.ndarray, listed: np.ndarray) -> None:
        (n_rows, width), length = self.points.shape, listed.shape[1]
        centred = self.points - self.points.mean(axis=0)  # A search by dot products loses digits to an offset.
        if width <= 15 and n_rows > 2 ** (width + 3):
            tree = KDTree(self.points, leafsize=24, balanced_tree=False)
            # In the tree's own order, one row after another searches the same leaves.
            for part in _parts(tree.indices[np.isin(tree.indices, rows)], length):
                listed[part] = tree.query(self.points[part], length, p=self.order)[1].reshape(-1, length)
        elif self.order == 2 and n_rows < 200 * length:  # Heaps are slow when they keep so large a share.
            halves = (centred**2).sum(axis=1) / 2
            for part in _parts(rows, n_rows):
                scores = halves - centred[part] @ centred.T
                nearest = scores.argpartition(length - 1)[:, :length]
                listed[part] = np.take_along_axis(nearest, np.take_along_axis(scores, nearest, 1).argsort(), 1)
        else:
            brute = NearestNeighbors(n_neighbors=length, algorithm="brute", p=self.order).fit(centred)
            for part in _parts(rows, length):
                listed[part] = brute.kneighbors(centred[part], return_distance=False)


def _parts(rows: np.ndarray, cells_each: int) -> list[np.ndarray]:
    return np.array_split(rows, min(len(rows), 1 + len(rows) * cells_each // 2**18))
