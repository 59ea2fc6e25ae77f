"""Whole commands, from the shell's point of view."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import python, table
from benchmarks.tables import friedman, real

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


def main(only):
    with tempfile.TemporaryDirectory() as folder:
        tiny, small, diamonds = (
            write(Path(folder, "tiny.parquet"), 100),
            write(Path(folder, "small.parquet"), 1000),
            Path(folder, "diamonds.parquet"),
        )
        real("ggplot2", "diamonds").to_parquet(diamonds)
        run = ["-m", "daskboot", "run"]
        commands = {
            "`daskboot --help`": ["-m", "daskboot", "--help"],
            "`daskboot run`, a tree on 100 rows": [*run, tiny, "-t", "y", "-m", "tree"],
            "a script that calls mlxtend, the same": ["-c", MLXTEND, tiny],
            "`daskboot demo`": ["-m", "daskboot", "demo"],
            "`daskboot run`, a tree on 53,940 diamonds": [*run, diamonds, "-t", "price", "-m", "tree"],
            "the same with `--cluster local`": [*run, diamonds, "-t", "price", "-m", "tree", "--cluster", "local"],
            "`daskboot run`, ridge on the diamonds": [*run, diamonds, "-t", "price", "-m", "ridge"],
        }
        row = table("Cold start, B = 200", "command", "seconds", "peak MB")
        for name, command in commands.items():
            if only in name:
                row(name, *min(python(*command)[:2] for _ in range(2 if "diamonds" in str(command) else 5)))
        row = table("The first run compiles: `daskboot run -n 10` on 1,000 rows", "model", "first, s", "later, s")
        for model in ("tree", "forest", "ridge", "knn", "logistic", "mlp", "boosting"):
            if only in f"first {model}":
                env = {**os.environ, "NUMBA_CACHE_DIR": f"{folder}/{model}"}
                frame = pd.read_parquet(small)
                frame.assign(y=frame["y"] > 14 if model == "logistic" else frame["y"]).to_parquet(
                    data := f"{folder}/data.parquet"
                )
                row(model, *(python(*run, data, "-t", "y", "-m", model, "-n", 10, env=env)[0] for _ in range(2)))
