"""22 models as people write them: default settings, no client, and real tables of 2,000 to 28,000 rows.

`-k` picks warm, cold, warm-large or cold-large, and after a colon some of its cases: `-k warm:XGB`.
"""

from functools import cache

import numpy as np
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

from benchmarks.suite import run, scaled
from benchmarks.tables import real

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


def main(only):
    run("Everyday models", CASES, load, only)
