"""Tables with gaps and rare levels, and per-replicate recodings of them, for the linear models' engines."""

from dataclasses import replace

import numpy as np

from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.refit import Refit


def dummies(rng, n_rows, n_levels):
    """One-hot columns, the last three of them with a single row each."""
    levels = rng.integers(n_levels - 3, size=n_rows)
    levels[rng.choice(n_rows, 3, replace=False)] = np.arange(n_levels - 3, n_levels)
    return np.eye(n_levels)[levels]


def with_gaps(rng, X, columns):
    X = X.copy()
    for column in columns:
        X[rng.random(len(X)) < rng.choice([0.03, 0.4]), column] = np.nan
    return X


def standardising(X, batch, n_scaled):
    """Mean imputing and scaling of the first columns; of the others, those not drawn are dropped."""
    scaled = np.arange(X.shape[1]) < n_scaled
    parts = []
    for r in range(len(batch)):
        drawn = X[batch.drawn(r)]
        fill = np.nanmean(drawn, axis=0)
        spread = np.where(np.isnan(drawn), fill, drawn).std(axis=0)
        parts.append((fill, fill * scaled, np.where(scaled, spread, 1), scaled | drawn.any(axis=0)))
    return Recoding(*map(np.array, zip(*parts, strict=True)))


def refit_recoded(models, problem, batch, recoding):
    each = [
        Refit(models, replace(problem, X=recoding.apply(problem.X, r))).fit_predict(batch.only(r)).values
        for r in range(len(batch))
    ]
    return np.concatenate(each, axis=1)
