"""The stages of gradient boosting: residuals, a tree for each score, and a step in each of its leaves."""

import math
from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics import twister
from daskboot.engines.tree.grove import Grove, Views, find_leaves, keep_tree
from daskboot.engines.tree.grow import grow
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.state import CutDraws, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inner, lean

_MIN_CURVATURE = 1e-150  # scikit-learn takes no step in a leaf whose mean curvature is smaller


class Stages(NamedTuple):
    """What one replicate's boosting works on."""

    learning_rate: float
    n_stages: int
    is_classifier: bool
    rows: np.ndarray  # uint32: those that are drawn
    targets: np.ndarray  # (rows,) a class is its place among those drawn
    scores: np.ndarray  # (scores, rows), from the baseline on
    residuals: np.ndarray  # (scores, rows)
    leaves: np.ndarray  # (rows,) in the last tree
    curvatures: np.ndarray  # (nodes,) the weighted sum of the loss's, in each leaf of the last tree
    walking: np.ndarray  # scratch for `find_leaves`


@lean
def boost(
    sample: TreeSample,
    stages: Stages,
    view: Views,
    cut_draws: CutDraws,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
    grove: Grove,
) -> None:
    """Fill the grove with a tree for each stage and score. A leaf's value is what it adds to the score."""
    n_scores, n_rows = stages.residuals.shape
    twister.seed(work.twister, sample.seeds[0])
    for stage in range(stages.n_stages):
        if sample.n_draws or not stage:
            _subsample(sample, work.twister, work.copies, work.weight)
        _find_residuals(stages)
        for k in range(n_scores):
            for i in range(n_rows):
                table.targets[stages.rows[i], 0] = stages.residuals[k, i]
            tree = stage * n_scores + k
            n_nodes = grow(cut_draws, table, settings, work)
            keep_tree(tree, n_nodes, view, work, grove)
            start = grove.starts[tree]
            find_leaves(grove.nodes[start:], table.values, stages.rows, stages.walking, stages.leaves)
            ends = grove.ends[0, start:]
            for i in range(n_rows):
                stages.leaves[i] = ends[stages.leaves[i]]
            _take_steps(stages, k, work.nodes[:n_nodes], work.sums, work.weight, grove.values[start:])


@inner
def _subsample(sample: TreeSample, state: np.ndarray, copies: np.ndarray, weight: np.ndarray) -> None:
    """Take `n_draws` of the copies without replacement, or all of them if that is 0."""
    for row in range(len(copies)):
        copies[row] = 0 if sample.n_draws else sample.counts[row]
    n_wanted = sample.n_draws
    for at in range(len(sample.drawn)):
        is_taken = twister.uniform(state) * (len(sample.drawn) - at) < n_wanted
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
def _take_steps(
    stages: Stages, k: int, nodes: np.ndarray, sums: np.ndarray, weight: np.ndarray, steps: np.ndarray
) -> None:
    """Write one Newton step for each leaf, and add it to the k-th score of the leaf's rows."""
    n_scores, n_rows = stages.residuals.shape
    curvatures = stages.curvatures
    leaves = stages.leaves
    for at in range(len(nodes)):
        curvatures[at] = 0.0 if stages.is_classifier else nodes[at].weight
    if stages.is_classifier:
        for i in range(n_rows):
            miss = abs(stages.residuals[k, i])
            curvatures[leaves[i]] += weight[stages.rows[i]] * miss * (1 - miss)
    rate = stages.learning_rate * ((n_scores - 1) / n_scores if n_scores > 1 else 1.0)
    for at in range(len(nodes)):
        is_curved = curvatures[at] >= _MIN_CURVATURE * nodes[at].weight
        steps[at, 0] = rate * sums[at, 0] / curvatures[at] if is_curved else 0.0
    for i in range(n_rows):
        stages.scores[k, i] += steps[leaves[i], 0]
