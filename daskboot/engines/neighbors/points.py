"""Rows with equal features are one point. A table of a few discrete columns then has few points to search."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.jit import lean


class Points(NamedTuple):
    """The points are numbered in the order of their first rows."""

    of_row: np.ndarray  # (n,) each row's point
    rows: np.ndarray  # (n,) the rows of each point in turn
    starts: np.ndarray  # (points + 1,) where those begin
    sole_row: np.ndarray  # (points,) the row of a point that has just one, and -1 for the others

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        as_bytes = (matrix + 0.0).view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()  # The sum turns -0 into 0.
        _, first_rows, sorted_point = np.unique(as_bytes, return_index=True, return_inverse=True)
        of_row = first_rows.argsort().argsort()[sorted_point]
        sizes = np.bincount(of_row)
        return cls(
            of_row=of_row.astype(np.uint32),
            rows=of_row.argsort(kind="stable").astype(np.uint32),
            starts=np.append(0, sizes.cumsum()).astype(np.uint32),
            sole_row=np.where(sizes == 1, np.sort(first_rows), -1).astype(np.int32),
        )

    @property
    def first_rows(self) -> np.ndarray:
        return self.rows[self.starts[:-1]]

    def gather(self, counts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | slice]:
        """The drawn copies of each point, the distinct points of some rows, and each row's place among those."""
        n_points = len(self.starts) - 1
        if n_points == len(counts):
            return counts, rows, slice(None)
        copies = np.zeros(n_points, np.int32)
        asked = np.empty(len(rows), np.uint32)
        places = np.empty(len(rows), np.intp)
        n_asked = _gather(self.of_row, counts, rows, np.full(n_points, -1, np.int32), copies, asked, places)
        return copies, asked[:n_asked], places


@lean
def _gather(
    of_row: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    known: np.ndarray,
    copies: np.ndarray,
    asked: np.ndarray,
    places: np.ndarray,
) -> int:
    for row in range(len(counts)):
        copies[of_row[row]] += counts[row]
    n_asked = 0
    for at in range(len(rows)):
        point = of_row[rows[at]]
        if known[point] < 0:
            known[point] = n_asked
            asked[n_asked] = point
            n_asked += 1
        places[at] = known[point]
    return n_asked
