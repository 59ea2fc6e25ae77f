"""How much of the true variance few groups show, by a plain loop, since daskboot refuses the fewest."""

import numpy as np

from benchmarks.measure import table

ROWS_PER_GROUP = 20


def main(only, datasets=400):
    rng = np.random.default_rng(0)
    row = table("Variance from resampled groups ÷ that over fresh groups", "groups", "mean", "least squares")
    for n_groups in (2, 3, 4, 5, 6, 10, 20):
        ratios = [
            np.mean([estimate(fit, rng, n_groups) for _ in range(datasets)]) / truth(fit, rng, n_groups)
            for fit in (mean, least_squares)
        ]
        row(n_groups, *ratios)


def draw_groups(rng, n_groups):
    """Each group has an offset of its own, as large as the noise. The first feature is the constant."""
    X = rng.normal(size=(n_groups, ROWS_PER_GROUP, 4))
    X[..., 0] = 1
    return X, X[..., 1] + rng.normal(size=(n_groups, 1)) + rng.normal(size=(n_groups, ROWS_PER_GROUP))


def mean(X, y):
    return np.array([y.mean(), 0, 0, 0])


def least_squares(X, y):
    return np.linalg.lstsq(np.vstack(X), y.ravel())[0]


def estimate(fit, rng, n_groups, n_resamples=60):
    X, y = draw_groups(rng, n_groups)
    resamples = rng.integers(n_groups, size=(n_resamples, n_groups))
    fits = np.array([fit(X[drawn], y[drawn]) for drawn in resamples])
    unseen = [fits[(resamples != group).all(axis=1)] @ X[group].T for group in range(n_groups)]
    return np.mean([predictions.var(axis=0, ddof=1).mean() for predictions in unseen])


def truth(fit, rng, n_groups, sets=5_000):
    """The features are independent with a mean square of 1, so the coefficients' variances add up."""
    return np.var([fit(*draw_groups(rng, n_groups)) for _ in range(sets)], axis=0, ddof=1).sum()
