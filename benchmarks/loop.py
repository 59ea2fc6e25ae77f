"""The method by hand, on joblib. It imports no more than such a script would."""

import numpy as np
from joblib import Parallel, cpu_count, delayed
from sklearn.base import clone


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
        stopping = {}
        if getattr(model, "early_stopping_rounds", None):  # A tenth of the rows, with their copies, say when to stop.
            aside = (drawn + b) % 10 == 0
            drawn, stopping = drawn[~aside], {"eval_set": [(rows[drawn[aside]], y[drawn[aside]])]}
            stopping |= {"verbose": False} if type(model).__name__.startswith("XGB") else {}
        predictions = clone(model).fit(rows[drawn], y[drawn], **stopping).predict(rows[oob]).astype(float)
        sums[:, oob] += [np.ones(len(oob)), predictions, predictions**2]
    return sums
