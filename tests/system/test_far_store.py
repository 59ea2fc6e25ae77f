"""Data larger than the workers' memory, in S3. Store, scheduler, workers and client are each 20 ms from the others."""

import json
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import fs

from daskboot import compare
from tests.execution.helpers import rereading
from tests.servers import s3, slow_router
from tests.servers.processes import inside, network_namespace, output, running, until

pytestmark = pytest.mark.system
WORKERS = ("kept", "killed")
HOSTS = ("store", "scheduler", *WORKERS, "client")
DELAY = 0.02
MODELS = {"binned": "LGBMClassifier(n_estimators=10, verbose=-1)", "Newton": "logistic"}
N_RESAMPLES = 4
# Just too many rows for a booster to gather. The last file is larger than a block, and so is read in parts.
FILE_ROWS = (35_000, 35_000, 35_000, 35_000, 70_000)
CITIES = [64 * name for name in ("Oslo", "Lima", "Pune")]  # They fill the memory, and cost no further round trips.
ENDPOINT = "http://10.0.0.1:9000"
DATA, CHECKPOINT = f"{s3.BUCKET}/data", f"{s3.BUCKET}/run"


@pytest.fixture
def start(tmp_path):
    """Starts a command on one of the hosts. Nothing is added to the machine's own namespace."""
    with ExitStack() as stack:
        for host in ("router", *HOSTS):
            stack.enter_context(network_namespace(host))

        def start(host, *command, **how):
            return stack.enter_context(running([*inside(host), *command], tmp_path / f"{host}.log", **how))

        start("router", sys.executable, slow_router.__file__, DELAY, *HOSTS)
        until(lambda: "ready" in (tmp_path / "router.log").read_text(), "the router")
        for number, host in enumerate(HOSTS, 1):
            output(*inside("router"), "ip", "link", "set", "dev", host, "netns", inside(host)[-1], "name", "cable")
            output(*inside(host), "ip", "address", "add", f"10.0.0.{number}/24", "dev", "cable")
            output(*inside(host), "ip", "link", "set", "dev", "cable", "mtu", 60_000, "up")
        yield start


def write_table(folder):
    for part, n_rows in enumerate(FILE_ROWS):
        rng = np.random.default_rng(part)
        rows = pd.DataFrame(rng.normal(size=(n_rows, 3)).round(2)).add_prefix("x")
        rows["city"] = pd.Series(CITIES).sample(n_rows, replace=True, random_state=rng).array
        rows["y"] = rows.x0 * rows.x1 + rows.x2 + (rows.city == CITIES[0]) + rng.logistic(size=n_rows) > 0
        rows["x2"] = rows.x2.mask(rng.random(n_rows) < 0.1)
        (folder / f"year={2020 + part}").mkdir(parents=True)
        rows.to_parquet(folder / f"year={2020 + part}" / "part.parquet")


def test_the_answer_is_that_of_local_files_though_a_worker_is_killed_half_way(start, tmp_path, monkeypatch):
    write_table(tmp_path / "data")
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in s3.environment(ENDPOINT).items():
        monkeypatch.setenv(name, value)
    start("store", "bash", s3.SCRIPT, tmp_path, *range(9000, 9008), env=os.environ | {"S3_HOST": "10.0.0.1"})
    watcher = start("store", sys.executable, "-m", __name__, tmp_path, cwd=Path(__file__).parents[2])
    file = tmp_path / "scheduler.json"
    shared = ["--interface=cable", f"--scheduler-file={file}", "--no-dashboard"]
    start("scheduler", "dask", "scheduler", *shared)
    small = ["--nthreads=1", "--no-nanny", "--memory-limit=790MB"]
    workers = {host: start(host, "dask", "worker", *small, *shared) for host in WORKERS}
    with rereading(100_000):
        expected = compare(MODELS, tmp_path / "data", "y", n_resamples=N_RESAMPLES, scoring="roc_auc").to_dict()
    until((tmp_path / "filled").exists, "the data")
    until(lambda: (tmp_path / "scheduler.log").read_text().count("Register worker") == 2, "both workers")

    command = ["daskboot", "compare", f"s3://{DATA}", "-t", "y", *(f"--model={each}" for each in MODELS.values())]
    command += ["--scoring=roc_auc", "--json"]
    with open(tmp_path / "out", "w") as out:
        where = ["--scheduler", file, "--checkpoint", f"s3://{CHECKPOINT}"]
        client = start("client", *command, "-n", N_RESAMPLES, *where, stdout=out)
    until(lambda: watcher.poll() is not None or client.poll() is not None, "half of the resamples", seconds=900)
    assert client.poll() is None, (tmp_path / "client.log").read_text()
    workers["killed"].kill()

    assert client.wait(900) == 0, (tmp_path / "client.log").read_text()
    found = json.loads((tmp_path / "out").read_text())
    for model, same, how in zip(found["table"], expected["table"], MODELS, strict=True):
        assert how in model["engine_reason"]
        for term in ("bias_squared", "variance", "error"):
            assert model[term] == pytest.approx(same[term], rel=1e-6)
        assert model["scores"]["roc_auc"]["oob"] == pytest.approx(same["scores"]["roc_auc"]["oob"], rel=1e-6)
    assert "Pausing" not in (tmp_path / "kept.log").read_text()


def fill_and_watch(folder):
    """On the store's host: upload the table, and end when half of the resamples have begun to leave their sums."""
    store = s3.writable(ENDPOINT, lambda: True)
    fs.copy_files(str(folder / "data"), DATA, destination_filesystem=store)
    (folder / "filled").touch()
    seen = set()
    while len(seen) < N_RESAMPLES / 2:
        listed = store.get_file_info(fs.FileSelector(CHECKPOINT, allow_not_found=True))
        seen |= {each.base_name for each in listed if each.base_name.startswith("unsaved")}
        time.sleep(0.2)


if __name__ == "__main__":
    fill_and_watch(Path(sys.argv[1]))
