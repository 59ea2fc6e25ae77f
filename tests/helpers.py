"""Small tables, and the method as a literal loop."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone

TERMS = ("bias_squared", "variance", "error")


def friedman(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 5))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, signal + rng.normal(size=n)


def blobs(n=120, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return rng.normal(size=(n, 4)) + rng.normal(size=(classes, 4))[y], y


def draws(n, size=20, seed=0):
    return list(np.random.default_rng(seed).integers(n, size=(size, n)))


def oob_predictions(model, X, y, resamples, method="predict", weights=None):
    """For each row, the list of its out-of-bag predictions."""
    found = [[] for _ in y]
    for drawn in resamples:
        extra = {} if weights is None else {"sample_weight": weights[drawn]}
        fitted = clone(model).fit(X[drawn], y[drawn], **extra)
        oob = np.setdiff1d(np.arange(len(y)), drawn)
        for row, prediction in zip(oob, getattr(fitted, method)(X[oob]), strict=True):
            found[row].append(prediction)
    return [np.array(each) for each in found]


def squared_terms(predictions, y, weights=None):
    rows = [row for row, each in enumerate(predictions) if len(each)]
    bias = [np.mean((predictions[row].mean(axis=0) - y[row]) ** 2) for row in rows]
    variance = [np.mean(predictions[row].var(axis=0)) for row in rows]
    bias, variance = (np.average(each, weights=None if weights is None else weights[rows]) for each in (bias, variance))
    return bias, variance, bias + variance


def terms(result):
    return tuple(getattr(result, term) for term in TERMS)


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(X.shape[0], self.mean_)
