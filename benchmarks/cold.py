"""Whole commands, from the shell's point of view."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import python, table
from benchmarks.tables import friedman, real

DASKBOOT = ["-m", "daskboot"]
MLXTEND = """
import sys, pandas as pd
from mlxtend.evaluate import bias_variance_decomp
from sklearn.tree import DecisionTreeRegressor
table = pd.read_parquet(sys.argv[1])
X, y = table.drop(columns="y").to_numpy(), table["y"].to_numpy()
print(bias_variance_decomp(DecisionTreeRegressor(), X, y, X[:37], y[:37], loss="mse", num_rounds=200))
"""


def write(path, n_rows, n_columns=5):
    X, y = friedman(n_rows, n_columns)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(path)
    return path


def commands(folder, only):
    tiny = write(Path(folder, "tiny.parquet"), 100)
    diamonds = Path(folder, "diamonds.parquet")
    real("ggplot2", "diamonds").to_parquet(diamonds)
    on_diamonds = [*DASKBOOT, "run", diamonds, "-t", "price", "-n", 200]
    cases = {
        "`daskboot --help`": [*DASKBOOT, "--help"],
        "`daskboot run`, a tree on 100 rows": [*DASKBOOT, "run", tiny, "-t", "y", "-m", "tree"],
        "a script that calls mlxtend, the same": ["-c", MLXTEND, tiny],
        "`daskboot demo`": [*DASKBOOT, "demo"],
        "`daskboot run`, a tree on 53,940 diamonds": [*on_diamonds, "-m", "tree"],
        "the same with `--cluster local`": [*on_diamonds, "-m", "tree", "--cluster", "local"],
        "`daskboot run`, ridge on the diamonds": [*on_diamonds, "-m", "ridge"],
    }
    row = table("Cold start, B = 200", "command", "seconds", "peak MB")
    for name, command in cases.items():
        if only in name:
            row(name, *min(python(*command)[:2] for _ in range(2)))


def first_runs(folder, only):
    """Each begins with nothing compiled."""
    data = write(Path(folder, "small.parquet"), 1000)
    labelled = Path(folder, "labelled.parquet")
    pd.read_parquet(data).assign(y=lambda frame: frame["y"] > 14).to_parquet(labelled)
    cases = {model: ["run", data, "-m", model] for model in ("tree", "ridge", "knn", "mlp", "boosting")}
    cases["logistic"] = ["run", labelled, "-m", "logistic"]
    cases["`diagnose` of a tree"] = ["diagnose", data, "-m", "tree"]
    row = table("The first run compiles: B = 20 on 1,000 rows", "model", "first, s", "later, s")
    for name, command in cases.items():
        if only in f"first {name}":
            env = {**os.environ, "NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            row(name, *(python(*DASKBOOT, *command, "-t", "y", "-n", 20, env=env)[0] for _ in range(2)))


def main(only):
    with tempfile.TemporaryDirectory() as folder:
        commands(folder, only)
        first_runs(folder, only)
