"""With a cluster, the data goes from the store to the workers, and the client sees only what describes it."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from daskboot import bias_variance
from tests.servers.relay import counting_relay

pytestmark = pytest.mark.system

N_FILES = 2
FOOTER_BYTES = 2**16  # what Arrow fetches from the end of a Parquet file, and we from the start of a CSV file
LISTING_BYTES = 30_000


@pytest.mark.parametrize(("cluster", "form"), [("local", "parquet"), ("local", "csv"), ("slurm", "parquet")])
def test_the_client_reads_only_footers(s3, tmp_path, request, monkeypatch, cluster, form):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(20_000, 12)).round(12)).add_prefix("x")
    table = table.assign(city=rng.choice(["Oslo", "Lima"], len(table)), y=table.x0 + rng.normal(size=len(table)))
    table["essay"] = [rng.bytes(200).hex() for _ in range(len(table))]
    for part, rows in enumerate([table[:9_000], table[9_000:]]):
        with s3.filesystem.open_output_stream(f"{s3.path}/part.{part}.{form}") as stream:
            stream.write(rows.to_parquet(index=False) if form == "parquet" else rows.to_csv(index=False).encode())
    if cluster == "slurm":
        request.getfixturevalue("slurm")
        monkeypatch.setenv("DASK_JOBQUEUE__SLURM__INTERFACE", "lo")

    command = [sys.executable, "-m", "daskboot", "run", s3.url, "-t", "y", "-m", "ridge", "--drop", "essay", "-n", "10"]
    command += ["--cluster", cluster, "--workers", "1", "--checkpoint", "run", "--save", "result", "--json"]
    with counting_relay(int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])) as (port, received):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        client = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        try:
            out, err = client.communicate(timeout=300)
        finally:
            client.terminate()

    assert client.returncode == 0, err
    assert json.loads(out)["error"] == pytest.approx(
        bias_variance("ridge", table, "y", drop="essay", n_resamples=10).error
    )
    on_workers = received.total() - received["server"] - received[client.pid]
    print(f"The client read {received[client.pid]:,} bytes, and the workers {on_workers:,}.")
    assert 0 < received[client.pid] < N_FILES * FOOTER_BYTES + LISTING_BYTES
    assert on_workers > 13 * 7 * len(table)
    if form == "parquet":
        assert on_workers < 400 * len(table)  # The essays alone would be more.
