"""Growing a tree depth first, and predicting on the way. No node is grown that no query reaches, and none is kept."""

import numpy as np

from daskboot.engines.tree.nodes import add_prediction, descend, examine, hand_down, make_root, part
from daskboot.engines.tree.state import NO_FEATURE, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.engines.tree.ties import weigh_ties
from daskboot.jit import spliced


@spliced
def predict_depth_first(
    stream: int, rows: np.ndarray, table: SortedTable, settings: TreeSettings, work: TreeWorkspace, out: np.ndarray
) -> None:
    """Add to `out`, of shape (models, rows, width), what the tree predicts for `rows` at each model's depth."""
    total = make_root(stream, len(rows), table, settings, work)
    top = np.int64(0)  # of the stack of waiting nodes
    while top >= 0:
        node = work.nodes[top]
        examine(node, total, table, settings, work)
        weigh_ties(node, rows, table, settings, work)
        is_leaf = node.feature == NO_FEATURE
        for model in range(len(settings.depths)):
            if settings.depths[model] == node.depth or (is_leaf and settings.depths[model] > node.depth):
                add_prediction(node, table, work, out[model])
        if is_leaf:
            top -= 1
            continue
        n_left, n_queries_left = part(node, rows, table, work)
        n_right = node.stop - node.start - n_left
        needs_left = n_queries_left > 0
        needs_right = n_queries_left < node.query_stop - node.query_start
        hand_down(node, n_left, max(n_left * needs_left, n_right * needs_right), top + 1, settings, work)
        if needs_left & needs_right:  # The larger child waits.
            work.nodes[top + 1] = node
            descend(node, n_left < n_right, n_left, n_queries_left, top)
            top += 1
            descend(work.nodes[top], n_left >= n_right, n_left, n_queries_left, top)
        else:
            descend(node, needs_right, n_left, n_queries_left, top)
