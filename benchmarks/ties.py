"""How often a comparison calls the gap between two equally good models significant. It should be 5% at most."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.measure import table

ROWS = 300
HALVES = {"left": [0, 1, 2], "right": [3, 4, 5]}  # Each tells as much of y, and each model sees one.
MODELS = {"linear": Ridge(), "neighbors": KNeighborsRegressor(1), "tree": DecisionTreeRegressor()}


def main(only, datasets=200):
    row = table("Significant gaps between equal models, in %", "engine", "significant", "if rows were independent")
    for engine, model in MODELS.items():
        if only in engine:
            verdicts = [is_significant(model, engine, seed) for seed in range(datasets)]
            row(engine, *100 * np.mean(verdicts, axis=0))


def is_significant(model, engine, seed):
    """By daskboot's interval, and by the two standard errors alone."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, 6))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + np.sin(2 * X[:, 3]) + X[:, 4] + rng.normal(size=ROWS)
    pair = {name: make_pipeline(make_column_transformer(("passthrough", half)), model) for name, half in HALVES.items()}
    gap = daskboot.compare(pair, X, y, n_resamples=50, random_state=seed, engine=engine).differences.iloc[0]
    return gap["significant"], abs(gap["error"]) > 1.96 * np.hypot(gap["rows_se"], gap["monte_carlo_se"])
