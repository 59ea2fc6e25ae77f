"""Growing a replicate's trees: a lone one, or those of a forest, each on its own bootstrap."""

from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics import twister
from daskboot.engines.numerics.simd import never_inline
from daskboot.engines.tree.grove import Grove, Views, keep_tree
from daskboot.engines.tree.grow import grow
from daskboot.engines.tree.state import CutDraws, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inner, lean, spliced


class TreeSample(NamedTuple):
    """What one replicate's trees are grown on."""

    counts: np.ndarray  # (n,)
    weights: np.ndarray  # (n,) of each copy
    seeds: np.ndarray  # int64: each tree's `random_state`; boosting has one for all its trees
    n_draws: int = 0  # of the copies, for each tree; 0 if every tree gets them all
    drawn: np.ndarray = np.empty(0, np.intp)  # the row of each copy, in the order that the model sees
    cumulative: np.ndarray = np.empty(0)  # the copies' running share of the weight; empty if there are no weights
    hits: np.ndarray = np.empty(0, np.int32)  # space for a count for each copy, and one more
    balances_each: bool = False  # whether each tree gives the classes of its own bootstrap equal weights


@lean
def grow_trees(
    sample: TreeSample,
    views: Views,
    cut_draws: CutDraws,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
    grove: Grove,
) -> None:
    """Fill the grove with a tree for each of the sample's seeds."""
    for row in range(len(sample.counts)):
        work.weight[row] = sample.counts[row] * sample.weights[row]
        work.copies[row] = sample.counts[row]
    for tree in range(len(sample.seeds)):
        seed = sample.seeds[tree]
        if sample.n_draws:
            twister.seed(work.twister, seed)
            _bootstrap(sample, work)
            if sample.balances_each:
                _balance(table.targets, sample.n_draws, work.on_right, work.weight)
        twister.seed(work.twister, seed)
        keep_tree(tree, grow(cut_draws, table, settings, work), views, work, grove)


@inner
def _bootstrap(sample: TreeSample, work: TreeWorkspace) -> None:
    """A forest draws from the copies. One that it draws several times weighs more, but is still one row."""
    never_inline()
    hits = sample.hits
    for copy in range(len(hits)):
        hits[copy] = 0
    if len(sample.cumulative):
        for _ in range(sample.n_draws):
            hits[_first_above(sample.cumulative, twister.uniform(work.twister))] += 1
    else:
        twister.count_draws(work.twister, sample.n_draws, hits)
    for row in range(len(work.weight)):
        work.weight[row] = 0
        work.copies[row] = 0
    for copy in range(len(sample.drawn)):
        at = np.uint64(sample.drawn[copy])
        work.weight[at] += hits[copy]
        work.copies[at] += hits[copy] > 0


@inner
def _balance(classes: np.ndarray, n_draws: int, sizes: np.ndarray, weight: np.ndarray) -> None:
    never_inline()
    for k in range(len(sizes)):
        sizes[k] = 0
    n_classes = 0
    for row in range(len(weight)):
        own = np.uint32(classes[row, 0])
        n_classes += (sizes[own] == 0) & (weight[row] > 0)
        sizes[own] += weight[row]
    for row in range(len(weight)):
        weight[row] *= n_draws / (n_classes * max(sizes[np.uint32(classes[row, 0])], 1.0))


@spliced
def _first_above(cumulative: np.ndarray, share: float) -> np.uint64:
    """As `np.searchsorted`, which takes much longer to compile."""
    low = 0
    high = len(cumulative)
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] <= share:
            low = middle + 1
        else:
            high = middle
    return np.uint64(low)
