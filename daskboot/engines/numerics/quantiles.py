"""Quantiles of the residuals in each leaf of a tree, by selection and without sorting."""

from typing import NamedTuple, Self

import numpy as np

from daskboot.jit import inner


class Residuals(NamedTuple):
    """Those of a tree's training rows, leaf after leaf."""

    values: np.ndarray
    masses: np.ndarray
    bounds: np.ndarray  # (leaves + 2,) where each leaf's rows begin, then the end, and a spare place

    @classmethod
    def with_room(cls, n_rows: int, n_leaves: int) -> Self:
        return cls(np.empty(n_rows), np.empty(n_rows), np.empty(n_leaves + 2, np.uint64))


@inner
def gather(
    leaf_of: np.ndarray, n_leaves: int, targets: np.ndarray, scores: np.ndarray, masses: np.ndarray, out: Residuals
) -> None:
    """A counting sort by leaf, of the rows that have mass."""
    bounds = out.bounds
    for leaf in range(n_leaves + 2):
        bounds[leaf] = 0
    for row in range(len(masses)):
        bounds[np.uint64(leaf_of[row] + 2)] += masses[row] > 0
    for leaf in range(n_leaves):
        bounds[leaf + 2] += bounds[leaf + 1]
    for row in range(len(masses)):
        if masses[row] > 0:
            at = bounds[np.uint64(leaf_of[row] + 1)]
            bounds[np.uint64(leaf_of[row] + 1)] += 1
            out.values[at] = targets[row] - scores[row]
            out.masses[at] = masses[row]


@inner(fastmath={"reassoc"})
def mass_up_to(limit: float, values: np.ndarray, masses: np.ndarray) -> tuple[float, float]:
    """That of the values below a limit, and that of the values up to it."""
    below = up_to = 0.0
    for at in range(len(values)):
        below += masses[at] * (values[at] < limit)
        up_to += masses[at] * (values[at] <= limit)
    return below, up_to


@inner
def select(position: float, values: np.ndarray, masses: np.ndarray) -> tuple[float, float]:
    """The least value up to which the mass reaches `position`, and that for one more. Uses up the arrays.

    Each turn keeps only the side of a pivot that has the answer, and does not branch on the values.
    """
    size = len(values)
    above = np.inf  # the least value that has been dropped for being too large
    while True:
        pivot = values[size // 2]
        below, up_to = mass_up_to(pivot, values[:size], masses)
        side = -1.0 if position <= below else 1.0
        is_found = side > 0 and position <= up_to
        if is_found and position + 1 <= up_to:
            return pivot, pivot
        n_kept = np.uint64(0)
        for at in range(size):
            value = values[at]
            mass = masses[at]
            values[n_kept] = value
            masses[n_kept] = mass
            n_kept += np.uint64(side * value > side * pivot)
        size = int(np.int64(n_kept))
        if is_found or size == 0:
            for at in range(size):
                above = min(above, values[at])
            return pivot, above if above < np.inf else pivot
        if side > 0:
            position -= up_to
        else:
            above = pivot
