"""22 models as people write them: default settings, no client, and real tables of 2,000 to 28,000 rows.

`-k` picks one of the `PARTS`, and after a colon some of its cases: `-k warm:XGB`.
"""

import pickle
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.engines import against_peers
from benchmarks.measure import python, table
from benchmarks.tables import real


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


ONE_HOT = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")), remainder=StandardScaler()
)
LOG_TARGET = TransformedTargetRegressor(scaled(linear_model.Ridge()), func=np.log, inverse_func=np.exp)
# A name, the model, the table and B: 200 where the peer does that in seconds, and fewer on both sides where not.
CASES = [
    ("XGBRegressor", XGBRegressor(), "storms", 40),
    ("XGBClassifier", XGBClassifier(), "churn", 60),
    ("LGBMRegressor", LGBMRegressor(verbose=-1, n_jobs=1), "storms", 40),
    ("LGBMClassifier", LGBMClassifier(verbose=-1, n_jobs=1), "churn", 60),
    ("HistGradientBoosting", ensemble.HistGradientBoostingClassifier(), "churn", 40),
    ("the same, with categories", ensemble.HistGradientBoostingRegressor(), "wages, categories", 40),
    ("GradientBoosting", ensemble.GradientBoostingRegressor(), "ames", 20),
    ("RandomForestRegressor", ensemble.RandomForestRegressor(), "ames", 10),
    ("RandomForestClassifier", ensemble.RandomForestClassifier(), "churn", 20),
    ("BaggingRegressor", ensemble.BaggingRegressor(), "ames", 40),
    ("a seeded tree", DecisionTreeRegressor(random_state=0), "storms", 200),
    ("a tree with max_leaf_nodes", DecisionTreeRegressor(max_leaf_nodes=30), "storms", 200),
    ("GridSearchCV over a tree", GridSearchCV(DecisionTreeRegressor(), {"max_depth": [3, 5, 8, 12]}), "ames", 20),
    ("polynomial regression", scaled(PolynomialFeatures(2), linear_model.Ridge()), "storms", 200),
    ("sparse one-hot + Ridge", make_pipeline(ONE_HOT, linear_model.Ridge()), "ames, raw", 100),
    ("a log target around Ridge", LOG_TARGET, "ames", 200),
    ("RidgeCV", scaled(linear_model.RidgeCV()), "ames", 200),
    ("Lasso", scaled(linear_model.Lasso()), "storms", 200),
    ("PCA + logistic", scaled(PCA(5), linear_model.LogisticRegression()), "churn", 200),
    ("TF-IDF + logistic", make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression()), "titles", 200),
    ("GaussianNB", GaussianNB(), "churn", 200),
    ("SVC", scaled(SVC()), "churn", 20),
]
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


@cache
def load(name):
    """Atlantic storms (dplyr), a telecom's churn, Ames house prices and Tate titles (modeldata), US wages (AER)."""
    if name == "titles":
        works = real("modeldata", "tate_text")
        return works["title"].fillna("") + " " + works["medium"].fillna(""), (works["year"] > 2000).to_numpy(int)
    package, source, target = {
        "storms": ("dplyr", "storms", "wind"),
        "churn": ("modeldata", "mlc_churn", "churn"),
        "ames": ("modeldata", "ames", "Sale_Price"),
        "wages": ("AER", "CPS1988", "wage"),
    }[name.partition(",")[0]]
    data = real(package, source).dropna(axis=1)
    X = data.drop(columns=target)
    y = (data[target] == "yes").to_numpy(int) if name == "churn" else data[target].to_numpy(float)
    if name.endswith("categories"):
        return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), y
    return X if name.endswith("raw") else X.select_dtypes("number"), y


def tenfold(name):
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
            if only in name:
                job.write_bytes(pickle.dumps((model, *load(data), size)))
                ours, our_peak, _ = python("-c", COLD_SCRIPT, job, "daskboot")
                theirs, their_peak, _ = python("-c", COLD_SCRIPT, job, "loop")
                ratios.append(theirs / ours)
                row(name, ours, theirs, f"**{ratios[-1]:.3g}**", our_peak, their_peak)
    return ratios


PARTS = {
    "warm": partial(warm, "Everyday models", CASES, load),
    "cold": partial(cold, "The first call in a fresh process", CASES, load),
    "warm-large": partial(warm, "At ten times the rows", fewer_resamples(CASES), tenfold),
    "cold-large": partial(cold, "The first call at ten times the rows", fewer_resamples(CASES), tenfold),
}


def main(only):
    part, _, case = only.partition(":")
    if part and part not in PARTS:
        raise SystemExit(f"No part {part!r}. There are {', '.join(PARTS)}.")
    for name in [part] if part else PARTS:
        ratios = PARTS[name](case)
        print(f"\nGeometric mean {geometric_mean(ratios):.3g}, least {min(ratios):.3g}.", flush=True)
