"""Models that are really refitted."""

import numpy as np
from joblib import cpu_count
from lightgbm import LGBMRegressor
from sklearn.ensemble import AdaBoostRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, PoissonRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, SVR
from sklearn.tree import ExtraTreeRegressor
from xgboost import XGBRegressor

import daskboot
from benchmarks.engines import against_peers
from benchmarks.measure import best, table
from benchmarks.peers import fastest_peer
from benchmarks.tables import friedman
from daskboot.launch.local.cluster import local_cluster

REFITTED = [
    ("HistGradientBoosting", HistGradientBoostingRegressor(early_stopping=False), "diamonds", 60),
    ("XGBoost", XGBRegressor(), "diamonds", 60),
    ("LightGBM", LGBMRegressor(verbose=-1, n_jobs=1), "diamonds", 60),
    ("AdaBoost", AdaBoostRegressor(), "diabetes", 200),
    ("naive Bayes", GaussianNB(), "flights, late", 200),
]
WEIGHTED = [
    ("SVR", SVR(), "small", 40),
    ("SVC", SVC(), "digits", 100),
    ("Lasso", Lasso(0.01), "diamonds*", 200),
    ("Poisson", PoissonRegressor(), "diamonds*", 200),
]


def main(only):
    with local_cluster(cpu_count()) as monitor:
        monitor.client.wait_for_workers(cpu_count())
        against_peers("Refitting, on a warm cluster", REFITTED, only, engine="refit", client=monitor.client)
        against_peers("Counts as weights, on a warm cluster", WEIGHTED, only, client=monitor.client)
        if only in "accuracy":
            time_to_accuracy(monitor.client)
    against_peers("With no client, so any cluster's start is included", [REFITTED[1], *WEIGHTED[::2]], only)


def time_to_accuracy(client, runs=6):
    """The B at which both terms have a root-mean-square error of 1%, and what that B costs."""
    model, (X, y) = ExtraTreeRegressor(), friedman(10_000, 5)

    def run(size, seed):
        return daskboot.bias_variance(model, X, y, n_resamples=size, random_state=seed, engine="refit", client=client)

    limit, needed = run(3000, runs).corrected, {}
    for size in (20, 30, 40, 60, 80, 110, 150, 200, 260, 330, 420, 520, 640, 800):
        results = [run(size, seed) for seed in range(runs)]
        for kind in {"plain", "corrected"} - needed.keys():
            misses = [
                [getattr(r, kind)[term] / limit[term] - 1 for term in ("bias_squared", "variance")] for r in results
            ]
            if np.sqrt(np.mean(np.square(misses), axis=0)).max() <= 0.01:
                needed[kind] = size
        if len(needed) == 2:
            break
    ours = best(lambda: run(needed["corrected"], 0))
    fastest = fastest_peer(model, X, y)
    peer = best(lambda: fastest(model, X, y, needed["plain"]))
    row = table(
        "Time to 1% accuracy: ExtraTreeRegressor refitted on 10,000 rows",
        "corrected B",
        "daskboot, s",
        "plain B",
        "best peer, s",
        "× sooner",
    )
    row(needed["corrected"], ours, needed["plain"], peer, f"**{peer / ours:.3g}**")
