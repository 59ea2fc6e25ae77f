"""A replicate's predictions, from one tree or from the mean of many."""

from typing import NamedTuple

import numpy as np

from daskboot.engines.tree.best_first import Pruning, predict_best_first
from daskboot.engines.tree.depth_first import predict_depth_first
from daskboot.engines.tree.state import TreeSettings, TreeWorkspace
from daskboot.engines.tree.streams import RESOLUTION, advance, below, branch, uniform
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, lean


class TreeSample(NamedTuple):
    """What one replicate's trees are grown on."""

    counts: np.ndarray  # (n,)
    weights: np.ndarray  # (n,) of each copy
    n_trees: int = 1
    n_draws: int = 0  # for each tree's own bootstrap; 0 if every tree gets all copies
    drawn: np.ndarray = np.empty(0, np.intp)  # the row of each copy
    cumulative: np.ndarray = np.empty(0)  # the copies' running share of the weight; empty if they all weigh the same
    hits: np.ndarray = np.empty(0, bool)  # space for a flag for each copy


@lean
def predict(
    sample: TreeSample,
    seed: int,
    pruning: Pruning | None,
    rows: np.ndarray,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
    out: np.ndarray,
) -> None:
    """Add the sum of the trees' predictions for `rows` to `out`."""
    for row in range(len(sample.counts)):
        work.weight[row] = sample.counts[row] * sample.weights[row]
        work.copies[row] = sample.counts[row]
    for tree in range(sample.n_trees):
        stream = branch(branch(seed, np.int64(0)), tree)
        if sample.n_draws:
            _bootstrap(sample, branch(stream, np.int64(-1)), work)
        if pruning is None:  # numba compiles only the branch that is taken.
            predict_depth_first(stream, rows, table, settings, work, out)
        else:
            predict_best_first(stream, pruning, rows, table, settings, work, out)


@inlined
def _bootstrap(sample: TreeSample, stream: int, work: TreeWorkspace) -> None:
    """A forest draws from the copies. One that it draws several times weighs more, but is still one row."""
    for row in range(len(work.weight)):
        work.weight[row] = 0
        work.copies[row] = 0
    for copy in range(len(sample.hits)):
        sample.hits[copy] = False
    for _ in range(sample.n_draws):
        stream = advance(stream)
        if len(sample.cumulative):
            at = _first_to_reach(sample.cumulative, uniform(stream) + 0.5 / RESOLUTION)
        else:
            at = np.uint64(below(stream, len(sample.drawn)))
        work.weight[sample.drawn[at]] += 1
        work.copies[sample.drawn[at]] += not sample.hits[at]
        sample.hits[at] = True


@inlined
def _first_to_reach(cumulative: np.ndarray, share: float) -> np.uint64:
    """As `np.searchsorted`, which takes much longer to compile."""
    low = 0
    high = len(cumulative)
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] < share:
            low = middle + 1
        else:
            high = middle
    return np.uint64(low)
