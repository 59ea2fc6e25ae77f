"""The usual models on partitioned Parquet of millions of rows, on two small workers.

`-k` picks a part, or the cases whose line has that text. Tables are kept in $DASKBOOT_TABLES, if that is set.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import GAUGE_SECONDS, ROOT, table

MILLION = 10**6
FILE_ROWS = 500_000
CITIES = [f"city {number}" for number in range(12)]
NUMBERS = [f"x{j}" for j in range(17)]
FEATURES = [*NUMBERS, "city", "year"]
PAUSING_SHARE = 0.8  # of its limit, at which Dask pauses a worker
WORKERS = 2


class Case(NamedTuple):
    model: str
    target: str = "y"
    loss: str = "auto"
    scoring: str | None = None
    verb: str = "run"


CASES = {
    "boosting": Case("boosting"),
    "XGBoost": Case("XGBRegressor()"),
    "LightGBM": Case("LGBMRegressor(verbose=-1)"),
    "logistic, AUC": Case("logistic", "label", scoring="roc_auc"),
    "Poisson": Case("linear", "count", "poisson"),
    "least squares": Case("linear"),
    "diagnose": Case("LGBMRegressor(verbose=-1)", verb="diagnose"),
}
BOOSTERS = ("boosting", "XGBoost", "LightGBM")
SIZES = (2, 1.2), (5, 2), (20, 4)  # millions of rows, and a worker's GB. No worker has room for the table.
# A case, its millions of rows, each worker's GB, and its resamples. None leaves those to the default.
RUNS = [
    *((name, rows, gb, WORKERS) for rows, gb in SIZES for name in BOOSTERS),
    *((name, rows, gb, None) for rows, gb in SIZES for name in ("logistic, AUC", "Poisson")),
    ("least squares", 20, 0.6, None),
    ("diagnose", 5, 2, None),
]


def dataset(home, n_millions):
    """Friedman's function of five of the numbers, of which three lack a tenth of their values, and a city's effect."""
    folder = Path(home, f"{n_millions}-million")
    for part in range(0 if folder.exists() else n_millions * MILLION // FILE_ROWS):
        rng = np.random.default_rng(part)
        x = rng.random((len(NUMBERS), FILE_ROWS))
        city = rng.integers(len(CITIES), size=FILE_ROWS)
        signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + city % 4
        columns = {
            name: pa.array(each, mask=rng.random(FILE_ROWS) < 0.1 * (j % 6 == 4))
            for j, (name, each) in enumerate(zip(NUMBERS, x, strict=True))
        }
        columns["city"] = pa.array(CITIES).take(city)
        columns["y"] = signal + rng.normal(size=FILE_ROWS)
        columns["label"] = signal / 2 + rng.logistic(size=FILE_ROWS) > 10
        columns["count"] = rng.poisson(np.exp(signal / 10 - 1))
        file = folder / f"year={2020 + part % 4}" / f"part.{part}.parquet"
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), file, row_group_size=FILE_ROWS // 2)
    return folder


class Watched(NamedTuple):
    seconds: float
    out: str
    own_mb: float
    workers_mb: list[float]  # the peak of each process that has been a worker


def watched(*arguments):
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as out:
        process = psutil.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, stdout=out)
        peaks = {}
        while process.poll() is None:
            with suppress(psutil.Error):  # One has just ended.
                workers = (each for each in process.children(recursive=True) if "worker" in each.cmdline())
                for each in (process, *workers):
                    peaks[each.pid] = max(peaks.get(each.pid, 0), each.memory_info().rss / 1e6)
            time.sleep(2 * GAUGE_SECONDS)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
        out.seek(0)
        return Watched(time.perf_counter() - began, out.read(), peaks.pop(process.pid), list(peaks.values()))


def by_command(name, folder, gb, n_resamples):
    case = CASES[name]
    options = {"model": case.model, "target": case.target, "loss": case.loss, "scoring": case.scoring}
    options |= {"features": ",".join(FEATURES), "n-resamples": n_resamples, "workers": WORKERS, "memory": f"{gb}GB"}
    given = [f"--{option}={value}" for option, value in options.items() if value is not None]
    return watched("-m", "daskboot", case.verb, folder, *given, "--json")


def by_call(name, folder, gb, n_resamples):
    return watched("-m", "benchmarks.parquet", "call", name, folder, gb, n_resamples or 0)


def call(name, folder, gb, n_resamples):
    """On a cluster of Dask's own."""
    from distributed import Client

    import daskboot

    case = CASES[name]
    verb = daskboot.diagnose if case.verb == "diagnose" else daskboot.bias_variance
    options = {
        "features": FEATURES,
        "loss": case.loss,
        "scoring": case.scoring,
        "n_resamples": int(n_resamples) or None,
    }
    with tempfile.TemporaryDirectory() as scratch, Client(scheduler_file=_started(scratch, gb)) as client:
        client.wait_for_workers(WORKERS)
        print(json.dumps(verb(case.model, folder, case.target, client=client, **options).to_dict()))
        client.shutdown()


def _started(scratch, gb):
    file = f"{scratch}/scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    worker = ["worker", "--nthreads=1", "--no-nanny", f"--memory-limit={gb}GB", f"--local-directory={scratch}"]
    for command in (["scheduler", "--port=0"], *[worker] * WORKERS):
        subprocess.Popen([sys.executable, "-m", "dask", *command, *shared], stderr=subprocess.DEVNULL)
    return file


def main(only):
    with (
        nullcontext(os.environ["DASKBOOT_TABLES"])
        if "DASKBOOT_TABLES" in os.environ
        else tempfile.TemporaryDirectory() as home
    ):
        headings = ("through", "model", "million rows", "GB a worker", "B", "seconds", "error", "a worker's peak MB")
        row = table("Two workers", *headings, "paused or killed", "client's peak MB")
        for name, n_millions, gb, n_resamples in RUNS:
            for way, run in (("command", by_command), ("call", by_call)):
                if only in f"{way} {name} {n_millions} million":
                    found = run(name, dataset(home, n_millions), gb, n_resamples)
                    figures = json.loads(found.out)
                    n_troubled = len(found.workers_mb) - sum(
                        mb < PAUSING_SHARE * gb * 1e3 for mb in found.workers_mb[:WORKERS]
                    )
                    size = figures.get("decomposition", figures)["n_resamples"]
                    peaks = max(found.workers_mb), n_troubled, found.own_mb
                    row(way, name, n_millions, gb, size, found.seconds, figures["error"], *peaks)
        row = table("One replicate of 5 million rows on one core", "model", "way", "seconds", "error", "peak MB")
        for name in BOOSTERS:
            for way in ("daskboot", "loop", "streamed") if only in f"replicate {name}" else ():
                if (name, way) != ("boosting", "streamed"):  # scikit-learn has no such fit.
                    found = watched("-m", "benchmarks.replicate", name, way, dataset(home, 5))
                    row(name, way, *json.loads(found.out), found.own_mb)


if __name__ == "__main__":
    call(*sys.argv[2:])
