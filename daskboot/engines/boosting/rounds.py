"""The rounds of boosting: gradients, a tree for each score, the steps of its leaves, and predicting."""

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.extras import Extras
from daskboot.engines.boosting.feature_draws import draw_for_tree
from daskboot.engines.boosting.grow import grow
from daskboot.engines.boosting.membership import move_rows, start_in_root
from daskboot.engines.boosting.objectives import find_derivatives
from daskboot.engines.boosting.state import (
    QUANTILE,
    BoostingSample,
    BoostingSettings,
    BoostingWorkspace,
    Loss,
    Membership,
    Trees,
)
from daskboot.engines.boosting.subsampling import Subsampling, draw_copies
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics.quantiles import Residuals, gather, mass_up_to, select
from daskboot.jit import inner, lean


@lean
def boost(
    loss: Loss,
    sample: BoostingSample,
    bins: Bins,
    subsampling: Subsampling,
    settings: BoostingSettings,
    work: BoostingWorkspace,
    rows: Membership,
    extras: Extras | None,
    scores: np.ndarray,
    n_done: int,
    n_with_splits: int,
    trees: Trees,
) -> int:
    """Fill in the trees that follow `n_done` earlier ones, and add them to `scores`, which has a spare column.

    `n_with_splits` counts the rounds in which something was split, as LightGBM does. Its new value is given back.
    """
    draws_for_each_tree = bool(settings.traits & Trait.DRAWS_FOR_EACH_TREE)
    in_float32 = bool(settings.traits & Trait.FLOAT32_VALUES)
    for first in range(0, len(trees.n_leaves), len(scores)):
        find_derivatives(settings.traits, loss, extras, sample, scores, work.plain, work.derivatives)
        has_split = False
        for k in range(len(scores)):
            tree = first + k
            features = subsampling.features[(n_done + tree) % len(subsampling.features)]
            if extras is not None and extras.draws_for_leaves:
                draw_for_tree(extras.draws, settings.traits, subsampling.streams[n_done + tree :], features)
            draws_anew = draws_for_each_tree or (k == 0 and n_with_splits % subsampling.period == 0)
            if subsampling.fraction < 1 and draws_anew:
                draw_copies(draws_for_each_tree, n_done + tree, subsampling, work.copies)
            _set_terms(work.derivatives[k], work.copies, work.terms)
            for feature in range(len(features)):
                work.eligible[0, feature] = features[feature]
            n_leaves = trees.n_leaves[tree] = grow(tree, bins, settings, extras, work, rows, trees)
            for name in range(n_leaves):
                trees.steps[tree, name] = work.leaves[name].value * settings.learning_rate
            takes_quantiles = n_leaves > 1 or not settings.traits & Trait.ROOT_TAKES_NO_QUANTILE
            if extras is not None and loss.kind == QUANTILE and takes_quantiles:
                gather(rows.leaf_of, n_leaves, sample.targets, scores[k], work.copies, extras.residuals)
                _step_to_quantiles(loss.shape, extras.residuals, settings, trees.steps[tree, :n_leaves])
            _take_steps(trees.steps[tree], rows.leaf_of, in_float32, scores[k, :-1])
            has_split |= n_leaves > 1
        n_with_splits += has_split
    return n_with_splits


@lean
def add_rounds(
    trees: Trees,
    lengths: np.ndarray,
    bins: np.ndarray,
    in_float32: bool,
    rows: Membership,
    scores: np.ndarray,
    stages: np.ndarray,
) -> None:
    """Add rounds to the (scores, rows) of any rows, whose `bins` are by feature.

    `stages` gets a copy of the scores after each of the `lengths`, which ascend.
    """
    tree = np.int64(0)
    for stage in range(len(lengths)):
        while tree < lengths[stage] * len(scores):
            start_in_root(rows)
            for new in range(1, trees.n_leaves[tree]):
                move_rows(trees, tree, new, bins, rows)
            _take_steps(trees.steps[tree], rows.leaf_of, in_float32, scores[tree % len(scores)])
            tree += 1
        for k in range(len(scores)):
            for row in range(scores.shape[1]):
                stages[stage, k, row] = scores[k, row]


@inner
def _set_terms(derivatives: np.ndarray, copies: np.ndarray, terms: np.ndarray) -> None:
    for row in range(len(terms)):
        count = np.float64(copies[row])
        terms[row].count = count  # First, since in a narrow cell the hessian replaces it.
        terms[row].gradient = derivatives[0, row] * count
        terms[row].hessian = derivatives[1, row] * count


@inner
def _step_to_quantiles(quantile: float, residuals: Residuals, settings: BoostingSettings, steps: np.ndarray) -> None:
    """Each leaf's step is a share of the quantile of its residuals, which lies between two of them."""
    for leaf in range(len(steps)):
        values = residuals.values[residuals.bounds[leaf] : residuals.bounds[leaf + 1]]
        copies = residuals.masses[residuals.bounds[leaf] : residuals.bounds[leaf + 1]]
        size = mass_up_to(np.inf, values, copies)[1]
        if size == 0:
            continue
        place = quantile * (size - 1)
        if settings.traits & Trait.WEIBULL_QUANTILES:
            place = min(max(quantile * (size + 1) - 1, 0.0), size - 1)
        low, high = select(np.floor(place) + 1, values, copies)
        if settings.traits & Trait.FLOAT32_VALUES:
            gap = np.float32(high) - np.float32(low)
            steps[leaf] = np.float32(np.float32(low) + place % 1 * gap) * settings.learning_rate
        else:
            steps[leaf] = (low + place % 1 * (high - low)) * settings.learning_rate


@inner
def _take_steps(steps: np.ndarray, leaf_of: np.ndarray, in_float32: bool, scores: np.ndarray) -> None:
    if in_float32:
        for row in range(len(scores)):
            scores[row] = np.float32(scores[row]) + np.float32(steps[leaf_of[row]])
    else:
        for row in range(len(scores)):
            scores[row] += steps[leaf_of[row]]
