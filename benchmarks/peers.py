"""Other ways to do the job. Each takes a model, X, y and the number of resamples."""

from functools import partial

import numpy as np
from joblib import cpu_count
from mlxtend.evaluate import bias_variance_decomp
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

import daskboot
from benchmarks.loop import loop
from benchmarks.measure import best, seconds

PILOT_ROWS = 5_000  # on which mlxtend is held against the loop
WARMING_ROWS = 20_000  # A peer is as warm after these as after more.
WARMING_RESAMPLES = 20  # enough for a refitted model to start its workers, as the peers' are started


def mlxtend(model, X, y, size):
    """It scores a test set, so it is given one as large as an out-of-bag set."""
    tested, loss = int(0.368 * len(y)), "0-1_loss" if is_classifier(model) else "mse"
    bias_variance_decomp(clone(model), X, y, X[:tested], y[:tested], loss=loss, num_rounds=size, random_seed=0)


def bagging(model, X, y, size):
    """It gives the mean out-of-bag prediction only, so it does less than the others."""
    kind = BaggingClassifier if is_classifier(model) else BaggingRegressor
    kind(model, n_estimators=size, oob_score=True, n_jobs=-1, random_state=0).fit(X, y)


def time_peers(model, X, y, size):
    """The name of the fastest peer, and its seconds. Bagging and mlxtend take only arrays."""
    peers = [loop]
    loop(model, X[:WARMING_ROWS], y[:WARMING_ROWS], cpu_count())  # It starts joblib's workers, which Bagging uses too.
    if isinstance(X, np.ndarray) and X.ndim == 2:
        peers.append(bagging)
        if _mlxtend_may_win(model, X, y):
            peers.append(mlxtend)
    times = {peer.__name__: best(partial(peer, model, X, y, size)) for peer in peers}
    return min(times.items(), key=lambda item: item[1])


def _mlxtend_may_win(model, X, y):
    """It fits one resample after another, so it is slow to time. It has a chance only if it leads on a small job."""
    rows = slice(None, None, 1 + len(y) // PILOT_ROWS)
    pilot = (model, X[rows], y[rows], 2 * cpu_count())
    return seconds(partial(mlxtend, *pilot)) < seconds(partial(loop, *pilot))


def race(model, X, y, size, **options):
    """The engine, our seconds, the best peer and its seconds.

    One rule times both sides: the same number of resamples, warm, and the shortest of the runs that fit a second.
    """

    def ours(size=size):
        return daskboot.bias_variance(model, X, y, n_resamples=size, **options)

    engine = ours(min(size, WARMING_RESAMPLES)).engine
    peer, theirs = time_peers(model, X, y, size)  # Meanwhile any workers of ours come up.
    return engine, best(ours), peer, theirs
