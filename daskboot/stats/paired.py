"""How much the gap between two models' errors depends on which rows happen to be in the data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from daskboot.stats.decompose import RowTerms

Block = tuple[RowTerms, np.ndarray | None, np.ndarray | None]  # with its weights and group codes


def row_error(blocks: Iterable[Block], first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of models: the standard error of the mean gap, and how many independent units it rests on.

    A unit is a group, or else a row. Without weights or groups this is sd(gaps) / √n.
    """
    sums = np.zeros((len(first), 6))
    of_group = np.zeros((len(first), 2, 0))  # each group's weight and weighted gap; a group may span blocks
    for terms, weights, groups in blocks:
        errors, scored = terms.bias_squared + terms.variance, terms.n_oob > 0
        if groups is not None:
            of_group = np.pad(of_group, [(0, 0), (0, 0), (0, max(0, groups.max() + 1 - of_group.shape[2]))])
        for pair, (a, b) in enumerate(zip(first, second, strict=True)):
            w = (scored[a] & scored[b]) * (1.0 if weights is None else weights)
            gaps = w * (errors[a] - errors[b])
            if groups is None:
                sums[pair] += _moments(w, gaps)
            else:
                of_group[pair] += [np.bincount(groups, values, of_group.shape[2]) for values in (w, gaps)]
    for pair, (w, gaps) in enumerate(of_group):
        sums[pair] += _moments(w, gaps)
    n, weight, gap, ww, wg, gg = sums.T
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = gap / weight
        return np.sqrt(np.maximum(gg - 2 * mean * wg + mean**2 * ww, 0) * n / (n - 1)) / weight, n


def _moments(w: np.ndarray, gaps: np.ndarray) -> list[Any]:
    return [np.count_nonzero(w), w.sum(), gaps.sum(), w @ w, w @ gaps, gaps @ gaps]
