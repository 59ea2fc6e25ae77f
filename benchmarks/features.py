"""What each feature costs beside the plain call."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.engines import load
from benchmarks.measure import best, python, seconds, table
from benchmarks.tables import friedman
from daskboot import BlockBootstrap, Bootstrap, bias_variance
from daskboot.stats import decompose


def main(only):
    for part in (sweeps, standard_errors, checkpoints, each_feature):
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
                return best(lambda: daskboot.sweep(model, X, y, param_name=name, param_range=values), 1.5)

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


def frame_of(n_rows):
    X, y = friedman(n_rows)
    extra = {"label": y > 14, "shop": np.arange(n_rows) // 10, "weight": 1 + X[:, 0]}
    return pd.DataFrame(X - 0.5).add_prefix("x").assign(y=y + 20, **extra)


def each_feature(sizes=(50_000, 500_000)):
    """On the cheapest models, where a feature's own cost shows most."""
    columns = [f"x{j}" for j in range(10)]
    with tempfile.TemporaryDirectory() as folder:
        frames = {n: frame_of(n) for n in sizes}
        for n, frame in frames.items():
            frame.to_parquet(f"{folder}/{n}.parquet")
            frame.to_csv(f"{folder}/{n}.csv", index=False)
        ridge, logistic = ["run", "-t", "y", "-m", "Ridge()"], ["run", "-t", "label", "-m", "LogisticRegression()"]

        def call(model=None, target="y", source=lambda n: frames[n], then=lambda result: None, **options):
            return lambda n: then(bias_variance(model or Ridge(), source(n), target, features=columns, **options))

        def study(verb, *models, **options):
            return lambda n: verb(*models, frames[n], "y", features=columns, **options).to_dict()

        out, classifier = Path(folder, "out"), {"model": LogisticRegression(), "target": "label"}
        cases = {
            "Ridge from Parquet": (call(source=lambda n: f"{folder}/{n}.parquet"), ridge),
            "from a DataFrame": (call(), None),
            "from Arrow": (call(source=lambda n: pa.table(frames[n])), None),
            "from CSV": (call(source=lambda n: f"{folder}/{n}.csv"), ridge),
            "filters": (call(filters="x0 > -0.4"), [*ridge, "--filter", "x0 > -0.4"]),
            "Poisson loss": (call(loss="poisson"), [*ridge, "--loss", "poisson"]),
            "logistic, zero-one": (call(**classifier), logistic),
            "logistic, Brier": (call(**classifier, loss="brier"), [*logistic, "--loss", "brier"]),
            "logistic, log loss": (call(**classifier, loss="log_loss"), [*logistic, "--loss", "log_loss"]),
            "logistic, stratified": (
                call(**classifier, resampling=Bootstrap(stratify=True)),
                [*logistic, "--stratify"],
            ),
            "groups": (call(groups="shop"), [*ridge, "--groups", "shop"]),
            "weights": (call(sample_weight="weight"), [*ridge, "--sample-weight", "weight"]),
            "without replacement": (
                call(resampling=Bootstrap(0.6, False)),
                [*ridge, "--max-samples", "0.6", "--no-replace"],
            ),
            "blocks": (call(resampling=BlockBootstrap(50)), [*ridge, "--block-length", "50"]),
            "test set": (lambda n: call(test=(frames[n], "y"))(n), None),
            "tol = 0.01": (call(tol=0.01), [*ridge, "--tol", "0.01"]),
            "compare two": (
                study(daskboot.compare, {"a": Ridge(), "b": Ridge(fit_intercept=False)}),
                ["compare", *ridge[1:], "-m", "Ridge(fit_intercept=False)"],
            ),
            "learning curve": (study(daskboot.learning_curve, Ridge()), ["learning-curve", *ridge[1:]]),
            "segments": (call(then=lambda result: result.by("x0")), [*ridge, "--by", "x0"]),
            "per-row file": (call(then=lambda result: result.write_per_row(out)), [*ridge, "--per-row", out]),
            "HTML page": (call(then=lambda result: result.write_html(out)), [*ridge, "--html", out]),
        }
        small, large = (f"{n:,}" for n in sizes)
        row = table(
            "Each feature, B = 200",
            "feature",
            f"API, s: {small} rows",
            large,
            f"command, s: {small}",
            large,
            f"peak MB: {small}",
            large,
        )
        for name, (api, command) in cases.items():
            files = [f"{folder}/{n}.{'csv' if 'CSV' in name else 'parquet'}" for n in sizes]
            times = [best(lambda n=n, api=api: api(n), 1.5, 3) for n in sizes]
            runs = [
                python("-m", "daskboot", *command, file, "--features", ",".join(columns))[:2]
                if command
                else (None, None)
                for file in files
            ]
            row(name, *times, *(taken for taken, _ in runs), *(peak for _, peak in runs))
