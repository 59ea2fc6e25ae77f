"""The rounds of boosting: gradients, a tree for each score, the rule for stopping early, and predicting."""

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.grow import grow
from daskboot.engines.boosting.membership import move_rows, start_in_root
from daskboot.engines.boosting.objectives import find_derivatives, mean_loss
from daskboot.engines.boosting.state import BoostingSample, BoostingSettings, BoostingWorkspace, Trees
from daskboot.engines.boosting.subsampling import Subsampling, draw_copies
from daskboot.engines.boosting.traits import Trait
from daskboot.jit import inlined, inner, lean


@lean
def boost(
    loss: int,
    sample: BoostingSample,
    bins: Bins,
    subsampling: Subsampling,
    settings: BoostingSettings,
    work: BoostingWorkspace,
    scores: np.ndarray,
    losses: np.ndarray,
    trees: Trees,
) -> None:
    """Fill in the trees. `scores` starts as the baseline, with a spare column. `losses` has a place for each round."""
    draws_for_each_tree = bool(settings.traits & Trait.DRAWS_FOR_EACH_TREE)
    in_float32 = bool(settings.traits & Trait.FLOAT32_VALUES)
    n_with_splits = 0  # LightGBM counts no round in which nothing was split.
    for done in range(len(losses)):
        if len(sample.validation):
            losses[done] = mean_loss(loss, sample, scores)
            if _has_stalled(losses, done, settings):
                return
        find_derivatives(settings, loss, sample, scores, work.derivatives)
        has_split = False
        for k in range(len(scores)):
            tree = done * len(scores) + k
            draws_anew = draws_for_each_tree or (k == 0 and n_with_splits % subsampling.period == 0)
            if subsampling.fraction < 1 and draws_anew:
                draw_copies(draws_for_each_tree, tree, subsampling, work.copies)
            _set_terms(work.derivatives[k], work.copies, work.terms)
            for feature in range(len(bins.slots)):
                work.eligible[0, feature] = subsampling.features[tree % len(subsampling.features), feature]
            n_leaves = trees.n_leaves[tree] = grow(tree, bins, settings, work, trees)
            for name in range(n_leaves):
                trees.steps[tree, name] = work.leaves[name].value * settings.learning_rate
            _take_steps(trees.steps[tree], work.leaf_of, in_float32, scores[k, :-1])
            has_split |= n_leaves > 1
        n_with_splits += has_split


@lean
def add_rounds(
    trees: Trees,
    rounds: tuple[int, int],
    bins: np.ndarray,
    in_float32: bool,
    leaf_of: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add a range of rounds to the (scores, rows) of any rows, whose `bins` are by feature."""
    for tree in range(rounds[0] * len(scores), rounds[1] * len(scores)):
        if trees.n_leaves[tree]:
            start_in_root(leaf_of, scratch[:0])
            for new in range(1, trees.n_leaves[tree]):
                move_rows(trees, tree, new, bins, leaf_of, scratch)
            _take_steps(trees.steps[tree], leaf_of, in_float32, scores[tree % len(scores)])


@inlined
def _has_stalled(losses: np.ndarray, done: int, settings: BoostingSettings) -> bool:
    if done < settings.patience:
        return False
    for later in range(done - settings.patience + 1, done + 1):
        if losses[later] < losses[done - settings.patience] - settings.tol:
            return False
    return True


@inner
def _set_terms(derivatives: np.ndarray, copies: np.ndarray, terms: np.ndarray) -> None:
    for row in range(len(terms)):
        count = np.float64(copies[row])
        terms[row].count = count  # First, since in a narrow cell the hessian replaces it.
        terms[row].gradient = derivatives[0, row] * count
        terms[row].hessian = derivatives[1, row] * count


@inner
def _take_steps(steps: np.ndarray, leaf_of: np.ndarray, in_float32: bool, scores: np.ndarray) -> None:
    if in_float32:
        for row in range(len(scores)):
            scores[row] = np.float32(scores[row]) + np.float32(steps[leaf_of[row]])
    else:
        for row in range(len(scores)):
            scores[row] += steps[leaf_of[row]]
