"""One boosting replicate from Parquet files on one core: read, draw, fit, and predict the out-of-bag rows.

It prints the seconds and the mean squared error. Imports are not timed. The loop keeps its table between replicates,
so its reading is not timed either. daskboot's time is half that of a whole call with two resamples.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.parquet import CASES, CITIES, FEATURES, NUMBERS

WORKER_BYTES = 1.3e9  # what a job has of a worker of 2 GB
N_ROUNDS = 100


def row_groups(folder):
    """Each as a matrix and its targets."""
    for file in sorted(Path(folder).glob("*/*.parquet")):
        parquet = pq.ParquetFile(file, read_dictionary=["city"])
        for group in range(parquet.num_row_groups):
            rows = parquet.read_row_group(group, [*NUMBERS, "city", "y"], use_threads=False).to_pandas()
            rows["city"] = rows["city"].cat.set_categories(sorted(CITIES)).cat.codes
            rows["year"] = int(file.parent.name.removeprefix("year="))
            yield rows[FEATURES].to_numpy(np.float32), rows["y"].to_numpy()


def draws(folder):
    """Each row group, with how often each of its rows is drawn."""
    for number, (X, y) in enumerate(row_groups(folder)):
        yield X, y, np.bincount(np.random.default_rng(number).integers(len(y), size=len(y)), minlength=len(y))


def out_of_bag_error(folder, predict):
    misses = [(predict(X[counts == 0]) - y[counts == 0]) for X, y, counts in draws(folder)]
    return np.mean(np.concatenate(misses) ** 2)


def streamed_xgboost(folder):
    import xgboost

    class Resample(xgboost.DataIter):
        def reset(self):
            self.groups = draws(folder)

        def next(self, input_data):
            for X, y, counts in self.groups:
                input_data(data=X.repeat(counts, axis=0), label=y.repeat(counts))
                return True
            return False

    def replicate():
        rows = Resample()
        rows.reset()
        booster = xgboost.train({"nthread": 1}, xgboost.QuantileDMatrix(rows, nthread=1), N_ROUNDS)
        return out_of_bag_error(folder, booster.inplace_predict)

    return replicate


def streamed_lightgbm(folder):
    import lightgbm

    class Resample(lightgbm.Sequence):
        """LightGBM asks for single rows and then for runs of rows, each time in order."""

        batch_size = 50_000

        def __init__(self, length):
            self.length = length
            self.start = np.inf

        def __len__(self):
            return self.length

        def __getitem__(self, at):
            first = at.start if isinstance(at, slice) else at
            if first < self.start:
                self.groups, self.start, self.rows = draws(folder), 0, ()
            while first >= self.start + len(self.rows):
                self.start += len(self.rows)
                X, _, counts = next(self.groups)
                self.rows = X.repeat(counts, axis=0).astype(np.float64)
            return (
                self.rows[first - self.start : at.stop - self.start]
                if isinstance(at, slice)
                else self.rows[first - self.start]
            )

    def replicate():
        labels = np.concatenate([y.repeat(counts) for _, y, counts in draws(folder)])
        rows = lightgbm.Dataset(Resample(len(labels)), labels)
        booster = lightgbm.train({"num_threads": 1, "verbose": -1}, rows, N_ROUNDS)
        return out_of_bag_error(folder, booster.predict)

    return replicate


def loop(name, folder):
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor
    from xgboost import XGBRegressor

    models = {
        "boosting": HistGradientBoostingRegressor(),
        "XGBoost": XGBRegressor(n_jobs=1),
        "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1),
    }
    X, y = map(np.concatenate, zip(*row_groups(folder), strict=True))

    def replicate():
        drawn = np.random.default_rng(0).integers(len(y), size=len(y))
        left_out = np.bincount(drawn, minlength=len(y)) == 0
        return np.mean((models[name].fit(X[drawn], y[drawn]).predict(X[left_out]) - y[left_out]) ** 2)

    return replicate


def by_daskboot(name, folder):
    from unittest.mock import patch

    import daskboot

    def replicates():
        with patch("daskboot.execution.memory.free", lambda wanted: WORKER_BYTES):
            return daskboot.bias_variance(CASES[name].model, folder, "y", features=FEATURES, n_resamples=2).error

    daskboot.bias_variance(CASES[name].model, pd.DataFrame(np.random.default_rng(0).random((900, 9))), 0, n_resamples=2)
    return replicates


if __name__ == "__main__":
    name, way, folder = sys.argv[1:]
    pa.set_cpu_count(1)
    if way == "streamed":
        work = {"XGBoost": streamed_xgboost, "LightGBM": streamed_lightgbm}[name](folder)
    else:
        work = (by_daskboot if way == "daskboot" else loop)(name, folder)
    began = time.perf_counter()
    error = float(work())
    print(json.dumps([(time.perf_counter() - began) / (2 if way == "daskboot" else 1), error]))
