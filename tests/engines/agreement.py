"""Holding an engine against `refit` on the same resamples."""

import numpy as np

from daskboot.engines.choice import choose
from daskboot.engines.refit import Refit
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


def resamples(n_rows, size=4, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(n_rows, np.full(n_rows, 1 / n_rows), size).astype(np.int32)
    return Batch.of(np.arange(size), rng.integers(2**31, size=size), counts)


def problem_of(X, y, output="value", weights=None):
    if output == "value":
        return Problem(X, np.asarray(y), weights=weights)
    classes, codes = np.unique(y, return_inverse=True)
    return Problem(X, codes.astype(np.int32), output, classes, weights)


class Chosen:
    """The one pass that `choose` makes of some models."""

    def __init__(self, choice):
        self.name = choice.decision.engine
        self.reason = choice.decision.reason
        self.driver = choice.driver
        self.engine = choice.driver.engine
        self.models = choice.driver.engine.models

    def predict(self, batch):
        return self.driver.fit_predict(batch).values


def chosen(models, problem, wanted="auto"):
    (choice,) = choose(models, problem, wanted)
    return Chosen(choice)


def both(name, models, problem, batch):
    """The predictions of the named engine, which must take the models in one pass, and those of `refit`."""
    return chosen(models, problem, name).predict(batch), Refit(models, problem).fit_predict(batch).values
