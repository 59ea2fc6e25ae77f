"""How time and memory grow. Each case runs in a process of its own."""

import sys
import warnings

from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.measure import python, seconds, table
from benchmarks.tables import classes_of, friedman, standardised

# The model, the smaller number of rows, and B.
CASES = {
    "tree": (DecisionTreeRegressor(), 30_000, 40),
    "forest": (RandomForestRegressor(10), 10_000, 20),
    "linear": (Ridge(), 200_000, 200),
    "logistic": (LogisticRegression(), 100_000, 100),
    "neighbors": (KNeighborsRegressor(), 10_000, 200),
    "mlp": (MLPRegressor(hidden_layer_sizes=(16,), max_iter=10), 20_000, 20),
    "boosting": (HistGradientBoostingRegressor(), 20_000, 10),
    "weighted": (PoissonRegressor(), 30_000, 40),
}


def measured(name, n_rows, size):
    _, peak, out = python("-m", "benchmarks.growth", name, n_rows, size)
    return float(out), peak


def main(only):
    row = table("Ten times the rows, 10 columns", "engine", "n", "B", "s at n", "s at 10n", "peak MB at n", "at 10n")
    for name, (_, n_rows, size) in CASES.items():
        if only in name:
            (time, peak), (more_time, more_peak) = (measured(name, rows, size) for rows in (n_rows, 10 * n_rows))
            row(name, n_rows, size, time, more_time, peak, more_peak)
    row = table("Ten times the resamples", "engine", "rows", "peak MB at B = 100", "at B = 1,000")
    for name, n_rows in {"tree": 30_000, "linear": 500_000}.items():
        if only in name:
            row(name, n_rows, *(measured(name, n_rows, size)[1] for size in (100, 1000)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, n_rows, size = sys.argv[1], *map(int, sys.argv[2:])
    X, y = standardised(*friedman(n_rows))
    X, y = classes_of(X, y) if name == "logistic" else (X, abs(y))  # Poisson regression takes no negative target.
    daskboot.bias_variance(CASES[name][0], X[:2000], y[:2000], n_resamples=10, engine=name)
    print(seconds(lambda: daskboot.bias_variance(CASES[name][0], X, y, n_resamples=size, engine=name)))
