"""The rounds of boosting: gradients, a tree for each score, and the rule for stopping early."""

import numpy as np

from daskboot.engines.boosting.bins import Bins
from daskboot.engines.boosting.grow import grow
from daskboot.engines.boosting.objectives import find_derivatives, mean_loss
from daskboot.engines.boosting.state import XGBOOST, BoostingSample, BoostingSettings, BoostingWorkspace
from daskboot.engines.boosting.subsampling import Subsampling, draw_copies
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
    lengths: np.ndarray,
    losses: np.ndarray,
    stages: np.ndarray,
) -> None:
    """Write to `stages`, of shape (models, queries, scores), the last rows' scores after each model's rounds.

    `scores` starts as the baseline, with a spare column. `losses` has a place for each round of the longest model.
    """
    n_with_splits = 0  # LightGBM counts no round in which nothing was split.
    for done in range(len(losses)):
        if len(sample.validation):
            losses[done] = mean_loss(loss, sample, scores)
            if _has_stalled(losses, done, settings):
                _keep_stages(done + 1, len(losses), lengths, scores, stages)
                return
        find_derivatives(settings, loss, sample, scores, work.derivatives)
        has_split = False
        for k in range(len(scores)):
            tree = done * len(scores) + k
            draws_anew = settings.library == XGBOOST or (k == 0 and n_with_splits % subsampling.period == 0)
            if subsampling.fraction < 1 and draws_anew:
                draw_copies(settings.library, tree, subsampling, work.copies)
            _set_terms(work.derivatives[k], work.copies, work.terms)
            for feature in range(len(bins.slots)):
                work.eligible[0, feature] = subsampling.features[tree % len(subsampling.features), feature]
            n_leaves = grow(bins, settings, work)
            _take_steps(work.leaves[:n_leaves], work.leaf_of, settings, work.steps, scores[k, :-1])
            has_split |= n_leaves > 1
        n_with_splits += has_split
        _keep_stages(done + 1, done + 1, lengths, scores, stages)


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
        terms[row].count = copies[row]  # First, since in a narrow cell the hessian replaces it.
        terms[row].gradient = derivatives[0, row] * copies[row]
        terms[row].hessian = derivatives[1, row] * copies[row]


@inner
def _take_steps(
    leaves: np.ndarray, leaf_of: np.ndarray, settings: BoostingSettings, steps: np.ndarray, scores: np.ndarray
) -> None:
    for name in range(len(leaves)):
        steps[name] = leaves[name].value * settings.learning_rate
    if settings.library == XGBOOST:
        for row in range(len(scores)):
            scores[row] = np.float32(scores[row]) + np.float32(steps[leaf_of[row]])
    else:
        for row in range(len(scores)):
            scores[row] += steps[leaf_of[row]]


@inner
def _keep_stages(shortest: int, longest: int, lengths: np.ndarray, scores: np.ndarray, stages: np.ndarray) -> None:
    """Copy out the queries' scores, for the models whose number of rounds is in a range."""
    n_queries = stages.shape[1]
    first = scores.shape[1] - 1 - n_queries
    for model in range(len(lengths)):
        if shortest <= lengths[model] <= longest:
            for query in range(n_queries):
                for k in range(len(scores)):
                    stages[model, query, k] = scores[k, first + query]
