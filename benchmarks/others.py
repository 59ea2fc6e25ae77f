"""Models that have no compiled engine, so that their own `fit` runs for every resample."""

import numpy as np
from catboost import CatBoostRegressor
from joblib import cpu_count
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostRegressor
from sklearn.linear_model import BayesianRidge, HuberRegressor, PoissonRegressor, SGDRegressor
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import SVR
from sklearn.tree import ExtraTreeRegressor

import daskboot
from benchmarks.engines import against_peers
from benchmarks.measure import best, table
from benchmarks.peers import time_peers
from benchmarks.tables import friedman
from daskboot.cluster.local.cluster import local_cluster

CATBOOST = CatBoostRegressor(iterations=100, thread_count=1, verbose=False, allow_writing_files=False)
CASES = [
    ("AdaBoost", AdaBoostRegressor(), "diabetes", 60),
    ("CatBoost", CATBOOST, "small", 20),
    ("SGD", SGDRegressor(), "small*", 200),
    ("Huber", HuberRegressor(), "small*", 200),
    ("discriminant analysis", LinearDiscriminantAnalysis(), "cancer", 200),
    ("Bernoulli naive Bayes", BernoulliNB(), "digits", 200),
    ("BayesianRidge", BayesianRidge(), "diamonds", 100),
    ("SVR", SVR(), "small", 10),
    ("Poisson", PoissonRegressor(), "diamonds*", 100),
]


def main(only):
    against_peers("With no client", CASES, only)
    with local_cluster(cpu_count()) as monitor:
        monitor.client.wait_for_workers(cpu_count())
        against_peers("On a warm cluster", CASES[:3], only, client=monitor.client)
    if only in "accuracy":
        time_to_accuracy()


def time_to_accuracy(runs=6):
    """The B at which both terms have a root-mean-square error of 1%, and what that B costs."""
    model, (X, y) = ExtraTreeRegressor(), friedman(10_000, 5)

    def run(size, seed):
        return daskboot.bias_variance(model, X, y, n_resamples=size, random_state=seed, engine="refit")

    limit, needed = run(6000, runs).corrected, {}
    for size in (20, 30, 40, 60, 80, 110, 150, 200, 260, 330, 420, 520, 640, 800, 1000, 1250, 1600):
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
    _, peer = time_peers(model, X, y, needed["plain"])
    row = table(
        "Time to 1% accuracy: ExtraTreeRegressor refitted on 10,000 rows",
        "corrected B",
        "daskboot, s",
        "plain B",
        "best peer, s",
        "× sooner",
    )
    row(needed["corrected"], ours, needed["plain"], peer, f"**{peer / ours:.3g}**")
