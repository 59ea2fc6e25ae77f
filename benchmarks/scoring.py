"""scoring="roc_auc" against a joblib loop that computes the same."""

import numpy as np
from joblib import Parallel, cpu_count, delayed
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import daskboot
from benchmarks.measure import best, table

MODELS = {"logistic": LogisticRegression(), "tree": DecisionTreeClassifier()}
SIZES = (1_000, 10_000)
N_RESAMPLES = 200


def replicate(model, X, y, seed):
    drawn = np.random.default_rng(seed).integers(len(y), size=len(y))
    out_of_bag = np.bincount(drawn, minlength=len(y)) == 0
    fitted = clone(model).fit(X[drawn], y[drawn])
    return roc_auc_score(y[out_of_bag], fitted.predict_proba(X[out_of_bag])[:, 1])


def main(only):
    row = table("AUC of each resample (s)", "model", "rows", "without scoring", "with", "joblib loop", "times ahead")
    with Parallel(cpu_count()) as parallel:
        for name, model in MODELS.items():
            for n_rows in SIZES if only in name else ():
                X, y = make_classification(n_rows, 20, n_informative=8, weights=[0.8], random_state=0)
                row(name, n_rows, *timed(model, X, y, parallel))


def timed(model, X, y, parallel):
    def ours(**options):
        return daskboot.bias_variance(model, X, y, n_resamples=N_RESAMPLES, **options)

    def loop():
        return parallel(delayed(replicate)(model, X, y, seed) for seed in range(N_RESAMPLES))

    ours()  # to compile
    assert abs(ours(scoring="roc_auc").scores.loc["roc_auc", "oob"] - np.mean(loop())) < 0.01
    scored = best(lambda: ours(scoring="roc_auc").scores)
    looped = best(loop)
    return best(ours), scored, looped, looped / scored
