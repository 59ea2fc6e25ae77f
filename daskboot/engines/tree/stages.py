"""The stages of gradient boosting: residuals, a tree for each score, and a step in each of its leaves."""

import math
from typing import NamedTuple

import numpy as np

from daskboot.engines.tree.best_first import Pruning, grow_best_first, prune
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.state import TreeSettings, TreeWorkspace
from daskboot.engines.tree.streams import advance, below, branch
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inner, lean

_MIN_CURVATURE = 1e-150  # scikit-learn takes no step in a leaf whose mean curvature is smaller


class Stages(NamedTuple):
    """What one replicate's boosting works on. Its rows are first those that are drawn, then the queries."""

    learning_rate: float
    lengths: np.ndarray  # each model's number of stages
    is_classifier: bool
    rows: np.ndarray  # uint32
    targets: np.ndarray  # (drawn rows,) a class is its place among those drawn
    scores: np.ndarray  # (scores, rows), from the baseline on
    residuals: np.ndarray  # (scores, drawn rows)
    curvature: np.ndarray  # (n,) of the loss, for the score whose tree is being grown


@lean
def boost(
    sample: TreeSample,
    seed: int,
    stages: Stages,
    pruning: Pruning,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
    out: np.ndarray,
) -> None:
    """Write to `out`, of shape (models, queries, scores), the scores after each model's stages."""
    n_scores, n_drawn = stages.residuals.shape
    factor = (n_scores - 1) / n_scores if n_scores > 1 else 1.0
    for stage in range(sample.n_trees):
        stream = branch(branch(seed, np.int64(0)), stage)
        if sample.n_draws or not stage:
            _subsample(sample, branch(stream, np.int64(-1)), work.copies, work.weight)
        _find_residuals(stages)
        for k in range(n_scores):
            for i in range(n_drawn):
                residual = stages.residuals[k, i]
                table.targets[stages.rows[i], 0] = residual
                stages.curvature[stages.rows[i]] = abs(residual) * (1 - abs(residual)) if stages.is_classifier else 1.0
            n_nodes = grow_best_first(branch(stream, k), pruning.max_leaves[0], stages.rows, table, settings, work)
            prune(work.nodes[:n_nodes], pruning.max_leaves[0], settings.max_depth, pruning.alphas[0])
            for node in work.nodes[:n_nodes]:
                if node.is_leaf:
                    members = work.members[node.depth & 1, node.start : node.stop]
                    step = stages.learning_rate * factor * _newton_step(members, node.weight, stages.curvature)
                    for i in work.queries[node.query_start : node.query_stop]:
                        stages.scores[k, i] += step
        for model in range(len(out)):
            if stages.lengths[model] == stage + 1:
                _copy_scores(stages.scores, n_drawn, out[model])


@inner
def _copy_scores(scores: np.ndarray, first: int, out: np.ndarray) -> None:
    """Those of the rows from `first` on."""
    for query in range(len(out)):
        for k in range(len(scores)):
            out[query, k] = scores[k, first + query]


@inner
def _subsample(sample: TreeSample, stream: int, copies: np.ndarray, weight: np.ndarray) -> None:
    """Take `n_draws` of the copies without replacement, or all of them if that is 0."""
    for row in range(len(copies)):
        copies[row] = 0 if sample.n_draws else sample.counts[row]
    n_wanted = sample.n_draws
    for at in range(len(sample.drawn)):
        stream = advance(stream)
        is_taken = below(stream, len(sample.drawn) - at) < n_wanted
        copies[sample.drawn[at]] += is_taken
        n_wanted -= is_taken
    for row in range(len(copies)):
        weight[row] = copies[row] * sample.weights[row]


@inner
def _find_residuals(stages: Stages) -> None:
    """The targets, less the predicted values or probabilities."""
    scores = stages.scores
    residuals = stages.residuals
    for i in range(len(stages.targets)):
        target = stages.targets[i]
        if not stages.is_classifier:
            residuals[0, i] = target - scores[0, i]
        elif len(scores) == 1:
            sign = 2 * target - 1
            residuals[0, i] = sign / (1 + math.exp(sign * scores[0, i]))
        else:
            top = scores[0, i]
            for k in range(1, len(scores)):
                top = max(top, scores[k, i])
            total = 0.0
            for k in range(len(scores)):
                residuals[k, i] = math.exp(scores[k, i] - top)
                total += residuals[k, i]
            for k in range(len(scores)):
                residuals[k, i] = (target == k) - residuals[k, i] / total


@inner
def _newton_step(members: np.ndarray, weight: float, curvature: np.ndarray) -> float:
    gradient = hessian = 0.0
    for member in members:
        gradient += member.weight * member.target
        hessian += member.weight * curvature[member.row]
    return gradient / hessian if hessian >= _MIN_CURVATURE * weight else 0.0
