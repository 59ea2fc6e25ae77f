"""Other ways to do the job. Each takes a model, X, y and the number of resamples."""

import numpy as np
from joblib import cpu_count
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

import daskboot
from benchmarks.loop import loop
from benchmarks.measure import best, seconds

PILOT_ROWS = 5_000  # on which the peers are ranked


def mlxtend(model, X, y, size):
    """It scores a test set, so it is given one as large as an out-of-bag set."""
    from mlxtend.evaluate import bias_variance_decomp

    tested, loss = int(0.368 * len(y)), "0-1_loss" if is_classifier(model) else "mse"
    bias_variance_decomp(clone(model), X, y, X[:tested], y[:tested], loss=loss, num_rounds=size, random_seed=0)


def bagging(model, X, y, size):
    """It gives the mean out-of-bag prediction only, so it does less than the others."""
    kind = BaggingClassifier if is_classifier(model) else BaggingRegressor
    kind(model, n_estimators=size, oob_score=True, n_jobs=-1, random_state=0).fit(X, y)


def fastest_peer(model, X, y):
    """The peer that is quickest on a few resamples, once warm. Bagging and mlxtend take only arrays."""
    few = 2 * cpu_count()
    pilot_rows = slice(None, None, 1 + len(y) // PILOT_ROWS)
    X, y = getattr(X, "iloc", X)[pilot_rows], y[pilot_rows]
    loop(model, X, y, cpu_count())  # It starts joblib's workers, which Bagging uses too.
    peers = (loop, bagging, mlxtend) if isinstance(X, np.ndarray) and X.ndim == 2 else (loop,)
    return min(peers, key=lambda peer: seconds(lambda: peer(model, X, y, few))) if len(peers) > 1 else loop


def race(model, X, y, size, **options):
    """The engine, our seconds, the best peer and its seconds.

    One rule times both sides: the same number of resamples, warm, and the shortest of the runs that fit a second.
    """

    def ours(size=size):
        return daskboot.bias_variance(model, X, y, n_resamples=size, **options)

    engine = ours(cpu_count()).engine
    peer = fastest_peer(model, X, y)  # Meanwhile any workers of ours come up.
    theirs = best(lambda: peer(model, X, y, size))
    return engine, best(ours), peer.__name__, theirs
