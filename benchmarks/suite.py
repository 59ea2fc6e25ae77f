"""Timing a list of models: warm and in a fresh process, on their tables and on ten times the rows."""

import pickle
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.engines import against_peers
from benchmarks.measure import is_picked, python, table

COLD_SCRIPT = """
import pickle, sys
model, X, y, size = pickle.load(open(sys.argv[1], "rb"))
if sys.argv[2] == "daskboot":
    import daskboot
    daskboot.bias_variance(model, X, y, n_resamples=size)
else:
    from benchmarks.loop import loop
    loop(model, X, y, size)
"""


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def tenfold(load, name):
    """Ten copies, each measured number moved by a hundredth of its spread so that the copies differ."""
    X, y = load(name)
    X, y = pd.concat([X] * 10, ignore_index=True), np.tile(y, 10)
    rng = np.random.default_rng(0)
    for column in X.select_dtypes("number") if X.ndim > 1 else ():
        if X[column].nunique() > 100:
            X[column] = X[column] + rng.normal(0, X[column].std() / 100, len(X))
    return X, y


def fewer_resamples(cases):
    """A tenth as many for ten times the rows, and at least one for each of two cores."""
    return [(name, model, data, max(2, size // 10)) for name, model, data, size in cases]


def warm(title, cases, load, only):
    return against_peers(title, cases, only, load)


def cold(title, cases, load, only):
    row = table(title, "model", "daskboot, s", "loop, s", "×", "daskboot, peak MB", "loop, peak MB")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.pickle")
        for name, model, data, size in cases:
            if is_picked(name, only):
                job.write_bytes(pickle.dumps((model, *load(data), size)))
                ours, our_peak, _ = python("-c", COLD_SCRIPT, job, "daskboot")
                theirs, their_peak, _ = python("-c", COLD_SCRIPT, job, "loop")
                ratios.append(theirs / ours)
                row(name, ours, theirs, f"**{ratios[-1]:.3g}**", our_peak, their_peak)
    return ratios


def run(title, cases, load, only, small_only=()):
    """`only` picks a part, and after a colon some of its cases."""
    large = fewer_resamples([case for case in cases if case[0] not in small_only]), partial(tenfold, load)
    parts = {
        "warm": partial(warm, title, cases, load),
        "cold": partial(cold, "The first call in a fresh process", cases, load),
        "warm-large": partial(warm, "At ten times the rows", *large),
        "cold-large": partial(cold, "The first call at ten times the rows", *large),
    }
    part, _, case = only.partition(":")
    if part and part not in parts:
        raise SystemExit(f"No part {part!r}. There are {', '.join(parts)}.")
    for name in [part] if part else parts:
        ratios = parts[name](case)
        print(f"\nGeometric mean {geometric_mean(ratios):.3g}, least {min(ratios):.3g}.", flush=True)
