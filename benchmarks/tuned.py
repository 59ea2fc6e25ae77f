"""Models as notebooks and library tutorials tune them, with their seeds and steps, on real tables.

`-k` picks warm, cold, warm-large or cold-large, and after a colon some of its cases: `-k warm:XGB`.
"""

from functools import cache

from lightgbm import LGBMRegressor
from scipy.stats import loguniform, randint, uniform
from sklearn import ensemble, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR, LinearSVC
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.suite import run, scaled
from benchmarks.tables import real

# Each table's package, name and target, the class to predict if it has classes, and the columns to leave out.
TABLES = {
    "hotels": ("modeldata", "hotel_rates", "avg_price_per_room", None, ["arrival_date"]),
    "deliveries": ("modeldata", "deliveries", "time_to_delivery", None, []),
    "visits": ("Ecdat", "DoctorContacts", "mdu", None, []),
    "expenses": ("Ecdat", "MedExp", "med", None, []),
    "loans": ("modeldata", "lending_club", "Class", "bad", []),
    "credit": ("modeldata", "credit_data", "Status", "bad", []),
    "telco": ("modeldata", "wa_churn", "churn", "Yes", []),
    "cells": ("modeldata", "cells", "class", "PS", ["case"]),
    "reviews": ("modeldata", "training_data", "score", "great", ["product"]),
}


@cache
def load(name):
    """A table's numeric columns, or all of them if it is "raw"."""
    package, source, target, positive, unused = TABLES[name.partition(",")[0]]
    data = real(package, source)
    X = data.drop(columns=[target, *unused])
    y = data[target].to_numpy(float) if positive is None else (data[target] == positive).to_numpy(int)
    if name == "reviews":
        return X["review"], y
    return X if name.endswith("raw") else X.select_dtypes(["number", "bool"]), y


def encoded(model, encoder=None):
    """The pipeline of scikit-learn's example on mixed types."""
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), (encoder, make_column_selector(dtype_exclude="number"))
    )
    return make_pipeline(columns, model)


SEED = {"random_state": 42}
XGB = {"n_estimators": 200, "learning_rate": 0.05, "n_jobs": 1, **SEED}
LGBM = {"n_estimators": 200, "learning_rate": 0.05, "n_jobs": 1, "verbose": -1, **SEED}
SAMPLED = {"subsample": 0.8, "colsample_bytree": 0.8}
RISING = {"hour": 0, "distance": 1}
XGB_SPACE = {"max_depth": randint(3, 11), "learning_rate": loguniform(0.01, 0.3), "subsample": uniform(0.6, 0.4)}
FOREST = ensemble.RandomForestClassifier(**SEED)
MEMBERS = [
    ("forest", ensemble.RandomForestClassifier(50, **SEED)),
    ("boosting", ensemble.GradientBoostingClassifier(n_estimators=50, **SEED)),
    ("logistic", scaled(linear_model.LogisticRegression())),
]
RARE = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=0.01)
# A name, the model, the table and B: 20, the least that a default run takes, or more where the peer is quick.
CASES = [
    ("XGBoost of depth 10", XGBRegressor(max_depth=10, **SAMPLED, **XGB), "hotels", 20),
    ("XGBoost by level and node", XGBClassifier(colsample_bylevel=0.7, colsample_bynode=0.8, **XGB), "loans", 20),
    ("XGBoost, monotone", XGBRegressor(monotone_constraints=RISING, **XGB), "deliveries", 20),
    (
        "XGBoost, stopping early",
        XGBClassifier(**XGB | {"n_estimators": 1000}, early_stopping_rounds=50, eval_metric="auc"),
        "credit",
        40,
    ),
    ("XGBoost, Poisson", XGBRegressor(objective="count:poisson", max_depth=5, **XGB), "visits", 20),
    ("XGBoost, absolute error", XGBRegressor(objective="reg:absoluteerror", **XGB), "deliveries", 20),
    ("one-hot + XGBoost", encoded(XGBClassifier(**XGB)), "loans, raw", 20),
    (
        "LightGBM, 500 leaves",
        LGBMRegressor(num_leaves=500, min_child_samples=10, **LGBM | {"n_estimators": 100}),
        "hotels",
        20,
    ),
    ("LightGBM, Tweedie", LGBMRegressor(objective="tweedie", tweedie_variance_power=1.3, **LGBM), "expenses", 20),
    (
        "LightGBM, Huber",
        LGBMRegressor(objective="huber", reg_alpha=0.1, subsample_freq=1, **SAMPLED, **LGBM),
        "deliveries",
        20,
    ),
    ("LightGBM, quantile", LGBMRegressor(objective="quantile", alpha=0.9, **LGBM), "hotels", 20),
    (
        "LightGBM, stopping early",
        LGBMRegressor(**LGBM | {"n_estimators": 1000}, early_stopping_rounds=50),
        "deliveries",
        20,
    ),
    ("HistGradientBoosting, gamma", ensemble.HistGradientBoostingRegressor(loss="gamma", **SEED), "hotels", 20),
    (
        "HistGradientBoosting, monotone",
        ensemble.HistGradientBoostingRegressor(monotonic_cst=RISING, **SEED),
        "deliveries",
        20,
    ),
    (
        "target encoder + HistGradientBoosting",
        encoded(ensemble.HistGradientBoostingRegressor(**SEED), preprocessing.TargetEncoder(target_type="continuous")),
        "hotels, raw",
        20,
    ),
    (
        "GradientBoosting, quantile",
        ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.95, min_samples_leaf=9, **SEED),
        "expenses",
        20,
    ),
    (
        "GradientBoosting, Huber",
        ensemble.GradientBoostingRegressor(loss="huber", max_depth=4, max_features="sqrt", **SEED),
        "deliveries",
        20,
    ),
    ("one-hot + forest", encoded(FOREST), "loans, raw", 20),
    (
        "one-hot + regression forest",
        encoded(ensemble.RandomForestRegressor(30, min_samples_leaf=5, **SEED)),
        "hotels, raw",
        6,
    ),
    (
        "forest, balanced_subsample",
        ensemble.RandomForestClassifier(class_weight="balanced_subsample", **SEED),
        "loans",
        20,
    ),
    ("voting", ensemble.VotingClassifier(MEMBERS, voting="soft"), "cells", 20),
    ("stacking", ensemble.StackingClassifier(MEMBERS, cv=3), "cells", 6),
    (
        "calibrated forest",
        CalibratedClassifierCV(ensemble.RandomForestClassifier(50, **SEED), method="isotonic", cv=3),
        "credit",
        20,
    ),
    (
        "random search over XGBoost",
        RandomizedSearchCV(XGBClassifier(n_jobs=1, **SEED), XGB_SPACE, n_iter=6, cv=3, scoring="roc_auc", **SEED),
        "credit",
        20,
    ),
    (
        "grid search over a one-hot forest",
        GridSearchCV(
            encoded(ensemble.RandomForestClassifier(50, **SEED)),
            {"randomforestclassifier__max_depth": [5, 10]},
            cv=3,
            scoring="f1",
        ),
        "telco, raw",
        10,
    ),
    (
        "L1 logistic",
        encoded(linear_model.LogisticRegression(l1_ratio=1, solver="liblinear", C=0.1, **SEED)),
        "telco, raw",
        100,
    ),
    ("rare levels + logistic", encoded(linear_model.LogisticRegression(max_iter=1000), RARE), "loans, raw", 60),
    ("selector + logistic", scaled(SelectKBest(k=15), linear_model.LogisticRegression()), "cells", 200),
    ("Poisson GLM", encoded(linear_model.PoissonRegressor(alpha=1e-3, max_iter=300)), "visits, raw", 60),
    ("Tweedie GLM", encoded(linear_model.TweedieRegressor(power=1.5, alpha=0.1, link="log")), "expenses, raw", 100),
    ("LassoCV", scaled(linear_model.LassoCV(cv=5, **SEED)), "deliveries", 60),
    (
        "splines + Ridge",
        make_pipeline(preprocessing.SplineTransformer(n_knots=6), linear_model.Ridge(1e-3)),
        "expenses",
        100,
    ),
    ("power transform + Ridge", make_pipeline(preprocessing.PowerTransformer(), linear_model.Ridge()), "expenses", 60),
    (
        "text + naive Bayes",
        make_pipeline(CountVectorizer(), TfidfTransformer(), MultinomialNB(alpha=0.1)),
        "reviews",
        40,
    ),
    (
        "text + linear SVM",
        make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=5, stop_words="english"), LinearSVC()),
        "reviews",
        40,
    ),
    ("SVR", scaled(SVR(C=10, epsilon=0.2)), "deliveries", 4),
]
SMALL_ONLY = ("SVR", "one-hot + regression forest")  # At ten times the rows, one fit of the peer takes minutes.


def main(only):
    run("Tuned models", CASES, load, only, SMALL_ONLY)
