"""What a sweep, the standard errors and a checkpoint add to the plain call."""

import tempfile
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.engines import load
from benchmarks.measure import best, seconds, table
from daskboot import bias_variance
from daskboot.stats import decompose


def main(only):
    for part in (sweeps, standard_errors, checkpoints):
        if only in part.__name__:
            part()


def sweeps():
    row = table("A sweep of 10 values, B = 200", "parameter", "table", "dearest value, s", "sweep, s", "ratio")
    for model, name, values in [
        (Ridge(), "alpha", np.logspace(-3, 3, 10)),
        (KNeighborsRegressor(), "n_neighbors", [1, 2, 3, 5, 8, 12, 17, 23, 30, 40]),
        (DecisionTreeRegressor(), "max_depth", [1, 2, 3, 4, 6, 8, 11, 14, 18, None]),
    ]:
        for data in ("small", "diamonds*", "wide") if name == "alpha" else ("small", "diamonds*"):
            X, y = load(data)

            def run(values, model=model, name=name, X=X, y=y):
                return best(
                    lambda: daskboot.sweep(model, X, y, param_name=name, param_range=values, n_resamples=200), 1.5
                )

            one, ten = run(values[-1:]), run(values)
            row(name, data.removesuffix("*"), one, ten, ten / one)


def standard_errors():
    """The share of a call that goes on the estimates which leave a branch out, or use only the first few."""
    row = table("The cost of standard errors, B = 200", "model", "table", "without, s", "with, s", "added")

    def whole_only(loss, branches, *args):
        views = branches[0][None].copy()
        for branch in branches[1:]:
            loss.merge(views[0], branch, views[0])
        return views

    for model, data in [
        (Ridge(), "diabetes"),
        (Ridge(), "large"),
        (KNeighborsRegressor(), "small"),
        (DecisionTreeRegressor(), "small"),
    ]:
        X, y = load(data)
        times = []
        for views in (whole_only, decompose._views) * 2:
            with patch.object(decompose, "_views", views):
                times.append(best(lambda model=model, X=X, y=y: bias_variance(model, X, y), 2, 100))
        without, with_them = min(times[::2]), min(times[1::2])
        row(type(model).__name__, data, without, with_them, f"{with_them / without - 1:.0%}")


def checkpoints():
    row = table("The cost of a checkpoint", "model", "table", "B", "without, s", "with, s", "added")
    for model, data, size in [(DecisionTreeRegressor(), "diamonds", 2000), (Ridge(), "large", 8000)]:
        X, y = load(data)
        bias_variance(model, X, y, n_resamples=10)
        with tempfile.TemporaryDirectory() as folder:
            without, with_it = (
                seconds(lambda c=place, m=model, X=X, y=y, b=size: bias_variance(m, X, y, n_resamples=b, checkpoint=c))
                for place in (None, folder)
            )
        row(type(model).__name__, data, size, without, with_it, f"{with_it / without - 1:.1%}")
