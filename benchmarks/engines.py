"""The whole call on each fast engine, warm, beside the peers."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.measure import is_picked, table
from benchmarks.peers import race
from benchmarks.tables import TABLES, standardised


def encoded(model):
    text = (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number"))
    return make_pipeline(make_column_transformer(text, remainder=StandardScaler()), model)


NETWORK = {"hidden_layer_sizes": (32,), "max_iter": 50}
# A name, the model, the table and B. A "*" marks a table that is standardised first.
CASES = [
    ("tree", DecisionTreeRegressor(), "diabetes", 200),
    ("tree", DecisionTreeRegressor(), "small", 200),
    ("tree", DecisionTreeRegressor(), "diamonds", 200),
    ("tree", DecisionTreeClassifier(), "flights, late", 100),
    ("tree", DecisionTreeRegressor(), "large", 40),
    ("tree", DecisionTreeRegressor(), "wide", 100),
    ("tree", DecisionTreeClassifier(), "digits", 200),
    ("ridge", Ridge(), "diabetes", 200),
    ("ridge", Ridge(), "small", 200),
    ("least squares", LinearRegression(), "diamonds", 200),
    ("ridge", Ridge(), "flights", 200),
    ("ridge", Ridge(), "large", 200),
    ("ridge", Ridge(), "wide", 200),
    ("k-NN", KNeighborsRegressor(), "diabetes", 200),
    ("k-NN", KNeighborsRegressor(), "diamonds*", 200),
    ("k-NN", KNeighborsClassifier(), "digits", 200),
    ("k-NN", KNeighborsRegressor(), "wide", 200),
    ("forest", RandomForestRegressor(), "diabetes", 200),
    ("forest", RandomForestRegressor(20), "diamonds", 20),
    ("forest", RandomForestClassifier(), "digits", 100),
    ("forest", RandomForestClassifier(20), "wide, classes", 40),
    ("extra trees", ExtraTreesRegressor(20), "small", 100),
    ("logistic", LogisticRegression(), "cancer*", 200),
    ("logistic", LogisticRegression(), "flights, late*", 200),
    ("logistic", LogisticRegression(), "digits*", 200),
    ("logistic", LogisticRegression(), "wide, classes*", 200),
    ("mlp", MLPRegressor(**NETWORK), "diabetes*", 200),
    ("mlp", MLPRegressor(**NETWORK), "diamonds*", 20),
    ("mlp", MLPClassifier(**NETWORK), "digits*", 100),
    ("mlp", MLPRegressor(**NETWORK), "wide*", 20),
    ("mlp, 100 units", MLPClassifier(), "cancer*", 100),
    ("boosting", HistGradientBoostingRegressor(), "diabetes", 200),
    ("boosting", HistGradientBoostingRegressor(early_stopping=False), "diamonds", 40),
    ("boosting", HistGradientBoostingClassifier(early_stopping=False), "flights, late", 10),
    ("encoding + ridge", encoded(Ridge()), "diamonds, raw", 200),
    ("encoding + tree", encoded(DecisionTreeRegressor()), "diamonds, raw", 100),
    ("scaling + logistic", make_pipeline(StandardScaler(), LogisticRegression()), "cancer", 200),
    ("scaling + k-NN", make_pipeline(StandardScaler(), KNeighborsRegressor()), "small", 200),
]


def load(name):
    data = TABLES[name.removesuffix("*")]()
    return standardised(*data) if name.endswith("*") else data


def against_peers(title, cases, only, load=load, **options):
    """Print a table of the cases, and give how many times faster daskboot is in each."""
    row = table(title, "model", "table", "rows × columns", "B", "engine", "daskboot, s", "best peer", "its s", "×")
    ratios = []
    for name, model, data, size in cases:
        if is_picked(f"{name} {data}", only):
            X, y = load(data)
            engine, ours, peer, theirs = race(model, X, y, size, **options)
            ratios.append(theirs / ours)
            shape = f"{len(y):,} × {X.shape[1] if X.ndim > 1 else 'text'}"
            row(name, data.removesuffix("*"), shape, size, engine, ours, peer, theirs, f"**{ratios[-1]:.3g}**")
    return ratios


def main(only):
    against_peers("Fast engines", CASES, only)
