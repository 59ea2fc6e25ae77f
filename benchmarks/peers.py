"""Other ways to do the job. Each takes a model, X, y and the number of resamples."""

import math

import numpy as np
from joblib import Parallel, cpu_count, delayed
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

from benchmarks.measure import seconds


def mlxtend(model, X, y, size):
    """It scores a test set, so it is given one as large as an out-of-bag set."""
    from mlxtend.evaluate import bias_variance_decomp

    tested, loss = int(0.368 * len(y)), "0-1_loss" if is_classifier(model) else "mse"
    bias_variance_decomp(clone(model), X, y, X[:tested], y[:tested], loss=loss, num_rounds=size, random_seed=0)


def bagging(model, X, y, size):
    """It gives the mean out-of-bag prediction only, so it does less than the others."""
    kind = BaggingClassifier if is_classifier(model) else BaggingRegressor
    kind(model, n_estimators=size, oob_score=True, n_jobs=-1, random_state=0).fit(X, y)


def loop(model, X, y, size, seed=0):
    """By hand: one batch of replicates for each core, each adding up its own sums."""
    batches = np.array_split(np.arange(size), cpu_count())
    count, total, squares = sum(Parallel(n_jobs=-1)(delayed(_batch)(model, X, y, batch, seed) for batch in batches))
    mean = total[count > 0] / count[count > 0]
    return np.mean((mean - y[count > 0]) ** 2), np.mean(squares[count > 0] / count[count > 0] - mean**2)


def _batch(model, X, y, replicates, seed):
    sums, rows = np.zeros((3, len(y))), getattr(X, "iloc", X)
    for b in replicates:
        drawn = np.random.default_rng([seed, b]).integers(len(y), size=len(y))
        oob = np.flatnonzero(np.bincount(drawn, minlength=len(y)) == 0)
        predictions = clone(model).fit(rows[drawn], y[drawn]).predict(rows[oob]).astype(float)
        sums[:, oob] += [np.ones(len(oob)), predictions, predictions**2]
    return sums


def race(model, X, y, size, budget=1.5):
    """Each peer's warm time for `size` resamples, or None if it cannot take the input.

    A peer that would overrun the budget runs fewer resamples, at least one for each core, and is scaled up.
    """
    times, cores = {}, cpu_count()
    for peer in (loop, bagging, mlxtend):
        if peer is not loop and not isinstance(X, np.ndarray):
            times[peer.__name__] = None
            continue
        peer(model, X[:: 1 + len(y) // 400], y[:: 1 + len(y) // 400], cores)
        ran = 1 if peer is mlxtend else cores
        taken = seconds(lambda peer=peer, ran=ran: peer(model, X, y, ran))
        while taken < budget / 2 and ran < size:
            ran = min(size, cores * math.ceil(ran * budget / taken / cores))
            taken = seconds(lambda peer=peer, ran=ran: peer(model, X, y, ran))
        if ran == size and taken < budget:
            taken = min(taken, seconds(lambda peer=peer: peer(model, X, y, size)))
        times[peer.__name__] = taken * size / ran
    return times
