"""Data larger than the workers' memory, and data in very many files."""

import os
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.measure import best, python, seconds, table
from daskboot.cluster.local.cluster import local_cluster
from daskboot.execution.backend import Launch

WORKERS, WORKER_BYTES, COLUMNS, B = 2, 750 * 10**6, 30, 20
ROWS = 4 * WORKERS * WORKER_BYTES // (8 * (COLUMNS + 1)) + 1
CASES = {
    "Ridge": (Ridge(), None),
    "tree, max_samples=10,000": (DecisionTreeRegressor(max_depth=10), daskboot.Bootstrap(10_000)),
}


def write(folder, n_rows, n_files, n_columns=COLUMNS):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for part, rows in enumerate(np.diff(np.linspace(0, n_rows, n_files + 1, dtype=int))):
        columns = {f"x{j}": rng.random(rows) for j in range(n_columns)}
        columns["y"] = columns["x0"] * columns["x1"] + columns["x2"] + rng.random(rows)
        pq.write_table(pa.table(columns), folder / f"part.{part}.parquet", row_group_size=125_000, use_dictionary=False)
    return folder


def main(only):
    with tempfile.TemporaryDirectory() as scratch:
        if only in "memory":
            title = f"{WORKERS} workers of {WORKER_BYTES / 1e9} GB, {COLUMNS} columns, B = {B}"
            row = table(title, "model", "rows", "GB of data", "seconds", "workers killed", "client's peak MB")
            for n_rows in (ROWS // 10, ROWS):
                folder = write(Path(scratch, str(n_rows)), n_rows, n_rows // 500_000 + 1)
                for name in CASES:
                    _, peak, out = python("-m", "benchmarks.large", name, folder, with_children=False)
                    row(name, n_rows, n_rows * 8 * (COLUMNS + 1) / 1e9, float(out.split()[0]), out.split()[1], peak)
        if only in "files":
            row = table("1,000,000 rows × 10 columns, B = 200", "model", "10 files, s", "2,000 files, s", "ratio")
            folders = [write(Path(scratch, f"files-{count}"), 10**6, count, 10) for count in (10, 2000)]
            for name, model in {"Ridge": Ridge(), "tree of depth 3": DecisionTreeRegressor(max_depth=3)}.items():
                few, many = (
                    best(lambda f=folder, m=model: daskboot.bias_variance(m, f, "y", n_resamples=200), 5)
                    for folder in folders
                )
                row(name, few, many, many / few)


if __name__ == "__main__":
    (model, resampling), folder = CASES[sys.argv[1]], sys.argv[2]
    with local_cluster(WORKERS, memory=WORKER_BYTES) as monitor:
        monitor.client.wait_for_workers(WORKERS)
        before = set(monitor.client.run(os.getpid).values())
        options = {"resampling": resampling, "client": Launch(lambda: nullcontext(monitor))}  # It minds the limit.
        taken = seconds(lambda: daskboot.bias_variance(model, folder, "y", n_resamples=B, **options))
        print(taken, len(before - set(monitor.client.run(os.getpid).values())))
