"""How much hangs on ties between features in the large nodes of a tree.

Two features may part a node's rows alike, and yet send a query different ways. scikit-learn's choice between them
follows from its seed. Deep in a tree that is as good as chance. In a large node the same tie may come up in resample
after resample, and a set seed then settles it the same way each time, which only the model itself can tell.
So does its rounding, with any seed, on a table that has few distinct rows.
"""

import numpy as np

from daskboot.engines.tree.cuts import tie_margin
from daskboot.engines.tree.nodes import goes_left
from daskboot.engines.tree.state import NO_FEATURE, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, inner


@inlined
def weigh_ties(
    node: np.record, rows: np.ndarray, table: SortedTable, settings: TreeSettings, work: TreeWorkspace
) -> None:
    """Add to `work.stake` the squared change in predictions that a tie in a just examined node could make."""
    if node.copies < settings.large_node or node.feature == NO_FEATURE:
        return
    members = work.members[node.depth & 1, node.start : node.stop]
    queries = work.queries[node.query_start : node.query_stop]
    stake = 0.0
    for i in range(node.n_tried):
        rival = work.cuts[i]
        if rival.feature != node.feature and rival.gain >= node.gain - tie_margin(node.impurity):
            stake = max(stake, _stake_of(node, rival, members, queries, rows, table.values))
    work.stake[0] += stake


@inner
def _stake_of(
    node: np.record, rival: np.record, members: np.ndarray, queries: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> float:
    """Nothing if the two cuts part the members differently: their gains are then equal by a chance of this resample."""
    ours = values[node.feature]
    theirs = values[rival.feature]
    n_apart = 0
    left = 0.0
    for member in members:
        is_left = goes_left(ours[member.row], node.threshold, node.missing)
        n_apart += is_left != goes_left(theirs[member.row], rival.threshold, rival.missing)
        left += is_left * member.weight
    if 0 < n_apart < len(members):
        return 0.0
    is_mirrored = n_apart > 0
    n_contested = 0
    for query in queries:
        is_left = goes_left(ours[rows[query]], node.threshold, node.missing)
        n_contested += (is_left != goes_left(theirs[rows[query]], rival.threshold, rival.missing)) != is_mirrored
    squared_step = node.gain * node.weight / (left * (node.weight - left))  # between the two sides' means
    return n_contested * squared_step
