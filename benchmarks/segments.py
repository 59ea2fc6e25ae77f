"""How often the 95% interval of a segment's error covers that segment's mean error over all datasets.

The same command also measures 0.2.0, if that is the release installed.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import daskboot
from benchmarks.designs import DESIGNS, NOISES, OTHER_DESIGNS, with_fast_engines
from benchmarks.measure import table

N_DATASETS = 200
BY_NAME = {design.name: design for design in (*DESIGNS, *OTHER_DESIGNS)}
DECILES = ndtri(np.arange(1, 10) / 10)
RIDGE, TREE = Ridge(), DecisionTreeRegressor()

# Each gives the target from two features and standard normal noise.
TARGETS = {
    **{name: lambda X, z, noise=noise: X.sum(axis=1) + noise(z) for name, noise in NOISES.items()},
    "a curve": lambda X, z: X[:, 0] + X[:, 0] ** 2 + 0.2 * z,
    "two classes": lambda X, z: (2 * X[:, 0] + z > 0).astype(int),
    "a rare class": lambda X, z: (X[:, 0] + z > 2).astype(int),
    "growing noise": lambda X, z: X.sum(axis=1) + np.exp(X[:, 0]) * z,
    "counts": lambda X, z: np.floor(np.exp((X[:, 0] + z) / 2)),
}
# The constants of the intervals were set on the first list, with other seeds, and not on the second.
CASES = [
    *(
        (scheme, "normal", model, "auto")
        for scheme in ("bootstrap", "30 even groups", "30 uneven groups", "blocks of 50")
        for model in (RIDGE, TREE)
    ),
    *(("bootstrap", noise, model, "auto") for noise in ("lognormal", "t, 3 degrees") for model in (RIDGE, TREE)),
    *((scheme, "normal", RIDGE, "auto") for scheme in ("TimeSeriesSplit", "test table of 5,000", "last rows")),
    ("bootstrap", "a curve", RIDGE, "auto"),
    ("bootstrap", "two classes", LogisticRegression(), "zero_one"),
]
OTHER_CASES = [
    ("bootstrap", "growing noise", KNeighborsRegressor(), "auto"),
    ("bootstrap", "a rare class", LogisticRegression(), "brier"),
    ("bootstrap", "counts", PoissonRegressor(alpha=0), "poisson"),
    ("80 rows", "exponential", TREE, "auto"),
    ("uneven weights", "normal", TREE, "auto"),
    ("150 small groups", "lognormal", RIDGE, "auto"),
    ("GroupShuffleSplit", "two classes", DecisionTreeClassifier(), "zero_one"),
    ("blocks of 25, short memory", "t, 3 degrees", TREE, "auto"),
]


@with_fast_engines
def main(only):
    for title, cases in (("Segments", CASES), ("Other segments", OTHER_CASES)):
        headings = ("scheme", "target", "model", "halves", "deciles", "by target", "negative or empty")
        headings += ("Variance, by halves", "by deciles")
        row = table(f"{title}: covered in % (width / needed)", *headings)
        for scheme, target, model, loss in cases:
            if only in f"{scheme} {target}":
                cuts = [pd.concat(each) for each in zip(*tables(scheme, target, model, loss), strict=True)]
                n_broken = sum(int(((each["low"] < 0) | (each["high"] <= each["low"])).sum()) for each in cuts)
                of_variance = [coverage(each, "variance", "variance_low", "variance_high") for each in cuts[:2]]
                row(scheme, target, type(model).__name__, *map(coverage, cuts), n_broken, *of_variance)


def tables(scheme, target, model, loss):
    """For each dataset, the tables by two halves of a feature, by its deciles, and by two ranges of the target."""

    def to_problem(columns):
        return columns[:, :2], TARGETS[target](columns[:, :2], columns[:, 2])

    for seed in range(N_DATASETS):
        X, y, keywords = BY_NAME[scheme].call(np.random.default_rng(seed), 3, to_problem)
        result = daskboot.bias_variance(model, X, y, loss=loss, random_state=seed, **keywords)
        X, y = keywords["test"] if BY_NAME[scheme].n_test_rows else (X[-result.n_rows :], y[-result.n_rows :])
        yield [
            result.by(np.digitize(values, edges)) for values, edges in ((X[:, 0], [0]), (X[:, 0], DECILES), (y, [0.5]))
        ]


def coverage(found, term="error", low="low", high="high"):
    """The needed width is that of an interval of 1.96 standard deviations to each side."""
    found = found.dropna(subset=term)
    weighted = (found[term] * found["n_rows"]).groupby(level=0).transform("sum")
    truth = weighted / found["n_rows"].groupby(level=0).transform("sum")
    covered = (found[low] <= truth) & (truth <= found[high])
    widths = (found[high] - found[low]) / (2 * 1.96 * found[term].groupby(level=0).transform("std"))
    return f"{100 * covered.mean():.0f} ({widths.median():.1f})"
