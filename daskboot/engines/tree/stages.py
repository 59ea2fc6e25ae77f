"""The stages of gradient boosting: residuals, a tree for each score, and a step in each of its leaves."""

import math
from typing import NamedTuple

import numpy as np

from daskboot.engines.numerics import twister
from daskboot.engines.numerics.quantiles import Residuals, gather, mass_up_to, select
from daskboot.engines.tree.grove import Grove, Views, find_leaves, keep_tree
from daskboot.engines.tree.grow import grow
from daskboot.engines.tree.replicate import TreeSample
from daskboot.engines.tree.state import CutDraws, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inner, lean

SQUARED, LOG_LOSS, ABSOLUTE, QUANTILE, HUBER = range(5)
_MIN_CURVATURE = 1e-150  # scikit-learn takes no step in a leaf whose mean curvature is smaller


class Stages(NamedTuple):
    """What one replicate's boosting works on."""

    learning_rate: float
    loss: int
    quantile: float  # that the leaves predict, or for HUBER that of the misses which count as small
    rows: np.ndarray  # uint32: those that are drawn
    targets: np.ndarray  # (rows,) a class is its place among those drawn
    scores: np.ndarray  # (scores, rows), from the baseline on
    residuals: np.ndarray  # (scores, rows)
    leaves: np.ndarray  # (rows,) in the last tree
    masses: np.ndarray  # (rows,) scratch
    curvatures: np.ndarray  # (nodes,) the weighted sum of the loss's, in each leaf of the last tree
    walking: np.ndarray  # scratch for `find_leaves`


@lean
def boost(
    sample: TreeSample,
    stages: Stages,
    span: tuple[int, int],
    by_leaf: Residuals | None,
    view: Views,
    cut_draws: CutDraws,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
    grove: Grove,
) -> None:
    """Add a tree to the grove for each score and each of a range of stages. A leaf's value is its step.

    `by_leaf` is None unless the steps are quantiles, and numba then compiles no code for those.
    """
    n_scores, n_rows = stages.residuals.shape
    if not span[0]:
        twister.seed(work.twister, sample.seeds[0])
    for stage in range(*span):
        if sample.n_draws or not stage:
            _subsample(sample, work.twister, work.copies, work.weight)
        _find_residuals(stages)
        threshold = 0.0
        if by_leaf is not None:
            threshold = _bound_residuals(stages, sample, by_leaf)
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
            steps = grove.values[start : start + n_nodes]
            if by_leaf is None:
                _newton_steps(stages, k, work.nodes[:n_nodes], work.sums, work.weight, steps)
            else:
                _quantile_steps(stages, threshold, work.weight, by_leaf, steps)
            for i in range(n_rows):
                stages.scores[k, i] += steps[stages.leaves[i], 0]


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
        if stages.loss != LOG_LOSS:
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
def _newton_steps(
    stages: Stages, k: int, nodes: np.ndarray, sums: np.ndarray, weight: np.ndarray, steps: np.ndarray
) -> None:
    """Write one Newton step for each leaf."""
    n_scores, n_rows = stages.residuals.shape
    curvatures = stages.curvatures
    leaves = stages.leaves
    for at in range(len(nodes)):
        curvatures[at] = 0.0 if stages.loss == LOG_LOSS else nodes[at].weight
    if stages.loss == LOG_LOSS:
        for i in range(n_rows):
            miss = abs(stages.residuals[k, i])
            curvatures[leaves[i]] += weight[stages.rows[i]] * miss * (1 - miss)
    rate = stages.learning_rate * ((n_scores - 1) / n_scores if n_scores > 1 else 1.0)
    for at in range(len(nodes)):
        is_curved = curvatures[at] >= _MIN_CURVATURE * nodes[at].weight
        steps[at, 0] = rate * sums[at, 0] / curvatures[at] if is_curved else 0.0


@inner
def _bound_residuals(stages: Stages, sample: TreeSample, scratch: Residuals) -> float:
    """Turn the residuals into the slopes of a robust loss. Gives Huber's threshold."""
    residuals = stages.residuals[0]
    threshold = 0.0
    if stages.loss == HUBER:
        for i, row in enumerate(stages.rows):
            scratch.values[i] = abs(residuals[i])
            scratch.masses[i] = sample.counts[row] * sample.weights[row]
        threshold = _quantile(stages.quantile, scratch.values, scratch.masses)
    for i in range(len(residuals)):
        if stages.loss == HUBER:
            residuals[i] = min(max(residuals[i], -threshold), threshold)
        elif stages.loss == ABSOLUTE:
            residuals[i] = 1.0 if residuals[i] >= 0 else -1.0
        else:
            residuals[i] = stages.quantile if residuals[i] >= 0 else stages.quantile - 1
    return threshold


@inner
def _quantile_steps(
    stages: Stages, threshold: float, weight: np.ndarray, by_leaf: Residuals, steps: np.ndarray
) -> None:
    """Each leaf steps towards a quantile of its residuals. Huber's loss adds their mean clipped distance from that."""
    for i, row in enumerate(stages.rows):
        stages.masses[i] = weight[row]
    gather(stages.leaves, len(steps), stages.targets, stages.scores[0], stages.masses, by_leaf)
    quantile = stages.quantile if stages.loss == QUANTILE else 0.5
    for leaf in range(len(steps)):
        values = by_leaf.values[by_leaf.bounds[leaf] : by_leaf.bounds[leaf + 1]]
        masses = by_leaf.masses[by_leaf.bounds[leaf] : by_leaf.bounds[leaf + 1]]
        spare_values = stages.residuals[0, : len(values)]
        spare_masses = stages.masses[: len(values)]
        for i in range(len(values)):
            spare_values[i] = values[i]
            spare_masses[i] = masses[i]
        centre = _quantile(quantile, spare_values, spare_masses) if len(values) else 0.0
        shift = total = 0.0
        for i in range(len(values)):
            shift += masses[i] * min(max(values[i] - centre, -threshold), threshold)
            total += masses[i]
        steps[leaf, 0] = stages.learning_rate * (centre + shift / total) if total else 0.0


@inner
def _quantile(quantile: float, values: np.ndarray, masses: np.ndarray) -> float:
    """The least value with that share of the mass, rounded as scikit-learn's percentile is. Uses up the arrays."""
    return select(100 * quantile / 100 * mass_up_to(np.inf, values, masses)[1], values, masses)[0]
