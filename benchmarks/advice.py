"""Following the advice to tune, on public tables, beside a random search. `-k` picks tables by name."""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import loguniform, randint, uniform
from sklearn.base import clone
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, RandomizedSearchCV
from xgboost import XGBClassifier, XGBRegressor

import daskboot
from benchmarks.measure import table
from benchmarks.tables import real
from daskboot.report.diagnosis.advice import helping

N_SEEN = 1_500  # rows. All others are held back.
N_CANDIDATES = 40

# Each has its classes for regression and classification, an overfitted and an underfitted setting, and a space.
LIBRARIES = {
    "XGBoost": (
        (partial(XGBRegressor, n_jobs=1), partial(XGBClassifier, n_jobs=1)),
        {"max_depth": 8, "n_estimators": 300},
        {"max_depth": 2, "n_estimators": 20, "learning_rate": 0.05},
        {
            "max_depth": randint(2, 9),
            "n_estimators": randint(50, 400),
            "learning_rate": loguniform(0.01, 0.3),
            "min_child_weight": randint(1, 20),
            "subsample": uniform(0.5, 0.5),
            "colsample_bytree": uniform(0.5, 0.5),
        },
    ),
    "LightGBM": (
        (partial(LGBMRegressor, n_jobs=1, verbose=-1), partial(LGBMClassifier, n_jobs=1, verbose=-1)),
        {"num_leaves": 100, "min_child_samples": 2, "learning_rate": 0.3, "n_estimators": 150},
        {"n_estimators": 8},
        {
            "num_leaves": randint(4, 64),
            "n_estimators": randint(50, 400),
            "learning_rate": loguniform(0.01, 0.3),
            "min_child_samples": randint(5, 60),
            "colsample_bytree": uniform(0.5, 0.5),
        },
    ),
    "HistGradientBoosting": (
        (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
        {"learning_rate": 0.5, "min_samples_leaf": 2},
        {"learning_rate": 0.01, "max_iter": 40, "max_leaf_nodes": 4},
        {
            "max_leaf_nodes": randint(4, 48),
            "max_iter": randint(30, 200),
            "learning_rate": loguniform(0.02, 0.3),
            "min_samples_leaf": randint(5, 60),
        },
    ),
    "forest": (
        (partial(RandomForestRegressor, n_estimators=50), partial(RandomForestClassifier, n_estimators=50)),
        {"n_estimators": 5, "max_features": 1.0},
        {"max_depth": 2},
        {"min_samples_leaf": randint(1, 20), "max_features": uniform(0.2, 0.8), "max_depth": [4, 8, 16, None]},
    ),
}
# The R package, the table, its target, the columns that give the target away, and the library.
TABLES = [
    ("Ecdat", "Computers", "price", [], "XGBoost"),
    ("modeldata", "credit_data", "Status", [], "XGBoost"),
    ("ISLR", "Caravan", "Purchase", [], "LightGBM"),
    ("Ecdat", "HI", "whrswk", ["wght"], "LightGBM"),
    ("wooldridge", "k401ksubs", "pira", ["incsq", "agesq"], "HistGradientBoosting"),
    ("AER", "CollegeDistance", "score", [], "HistGradientBoosting"),
    ("modeldata", "hpc_data", "class", [], "forest"),
    ("Ecdat", "BudgetFood", "wfood", [], "forest"),
]


def split(package, name, target, dropped):
    rows = real(package, name).sample(frac=1, random_state=0).drop(columns=dropped)
    y = rows.pop(target)
    X = rows.apply(lambda column: column if column.dtype.kind in "biuf" else pd.factorize(column, sort=True)[0])
    is_class = y.nunique() <= 4
    X, y = X.to_numpy(float), pd.factorize(y, sort=True)[0] if is_class else y.to_numpy(float)
    return (X[:N_SEEN], y[:N_SEEN]), (X[N_SEEN:], y[N_SEEN:]), is_class


def followed(seen, held_back, is_class, library):
    """For each kind of model: the cut promised and found, that of the search, and whether tuning is advised."""
    classes, overfitted, underfitted, space = LIBRARIES[library]
    make = partial(classes[is_class], random_state=0)
    scoring = "neg_brier_score" if is_class else "neg_mean_squared_error"
    folds = KFold(5, shuffle=True, random_state=0)
    search = RandomizedSearchCV(
        make(), space, n_iter=N_CANDIDATES, scoring=scoring, cv=folds, random_state=0, n_jobs=-1
    )
    tuned = clone(search.fit(*seen).best_estimator_)

    def error(model):
        return -get_scorer(scoring)(clone(model).fit(*seen), *held_back)

    for kind, model in (("overfitted", make(**overfitted)), ("underfitted", make(**underfitted)), ("tuned", tuned)):
        diagnosis = daskboot.diagnose(model, *seen)
        figures = diagnosis.to_dict()
        found, of_search = (1 - error(each) / error(model) for each in (diagnosis.estimator("tuning"), tuned))
        yield kind, figures["cuts"]["tuning"], found, of_search, "tuning" in helping(figures)


def main(only):
    headings = ("table", "library", "model", "cut promised, %", "found", "by the search", "covered", "advised")
    row = table("Tuning", *headings)
    lines = []
    for *source, library in (each for each in TABLES if only in each[1]):
        for kind, cut, found, of_search, is_advised in followed(*split(*source), library):
            promise = "{value:.1f} ({low:.1f} to {high:.1f})".format(**{key: 100 * each for key, each in cut.items()})
            is_covered = bool(cut["low"] <= found <= cut["high"])
            row(source[1], library, kind, promise, 100 * found, 100 * of_search, str(is_covered), str(is_advised))
            lines.append((kind == "tuned", found, of_search, is_covered, is_advised))
    is_tuned, found, of_search, is_covered, is_advised = map(np.array, zip(*lines, strict=True))
    shares = found[~is_tuned] / of_search[~is_tuned]
    print(f"\nOf the search's cut, tuning gets {np.median(shares):.0%} at the median, and {shares.min():.0%} at least.")
    print(f"Its interval covers {is_covered.sum()} of {len(lines)}.")
    print(f"{is_advised[is_tuned].sum()} of {is_tuned.sum()} tuned models are told to change.")
