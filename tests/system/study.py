"""One analysis, run in many places, with a model that can be held back half-way."""

import json
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import numpy as np
import pandas as pd
import pytest
from distributed import Client, Security

from tests.servers.processes import running, until

N_RESAMPLES = 300
TARGET = "cost $(HOME) $$ 'net'"
MODEL = """
import os
import time
from pathlib import Path

from sklearn.tree import DecisionTreeRegressor


class Logged(DecisionTreeRegressor):
    def fit(self, X, y):
        folder = Path({folder!r})
        with open(folder / "fits", "a") as fits:
            print(os.environ.get("SLURM_JOB_ID") or os.environ.get("JOB_ID") or os.getpid(), file=fits)
        n_fits = len((folder / "fits").read_text().split())
        if (folder / "brake").exists() and n_fits > int((folder / "half").read_text()):
            time.sleep(1)
        return super().fit(X, y)


model = Logged(max_depth=4)
"""

GRID = ["--param=max_depth", "--values=2,4", "--param=min_samples_leaf", "--values=1,9"]
# What is run besides `run`, with the arguments that it adds. Each makes about 100 fits.
ANALYSES = {"diagnose": ["-n", "40"], "sweep": ["-n", "30", *GRID, "--scoring=r2,neg_mean_absolute_error"]}


class Study:
    def __init__(self, folder, stack, patience=300):
        """`patience` is the seconds after which a wait for a run fails."""
        self.folder, self.stack, self.patience = folder, stack, patience
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        self.table = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c"])
        self.table[TARGET] = self.table.a * self.table.b + rng.normal(size=200)
        self.table.to_parquet(folder / "data.parquet")
        (folder / "own.py").write_text(MODEL.format(folder=str(folder)))
        (folder / "fits").touch()

    def arguments(self, data="data.parquet"):
        method = ["-n", str(N_RESAMPLES), "--resamples-per-task", "2"]
        return [data, "--target", TARGET, "--model", "own.py:model", *method, "--json"]

    def start(self, *command):
        out, err = self.folder / "out", self.folder / "err"
        err.write_text("")
        with open(out, "w") as file:
            process = self.stack.enter_context(running(command, err, cwd=self.folder, stdout=file))
        return Run(process, out, err, self.patience)

    def fitters(self):
        """For each fit so far, the job or else the process that made it."""
        return (self.folder / "fits").read_text().split()

    def brake_half_way(self, n_fits=N_RESAMPLES):
        self.half = n_fits // 2
        (self.folder / "half").write_text(str(self.half))
        (self.folder / "brake").touch()

    def await_half_way(self, run, n_fitters):
        """Until the fits are slow, and that many jobs or processes have made a slow one."""
        run.until(lambda: len(set(self.fitters()[self.half :])) >= n_fitters, "half of the fits")

    def release(self):
        (self.folder / "brake").unlink()


@dataclass(frozen=True)
class Run:
    process: Popen
    out: Path
    err: Path
    patience: int

    def until(self, condition, what):
        result = until(lambda: condition() or self.process.poll() is not None, what, self.patience)
        assert self.process.poll() is None, f"It ended before {what}: {self.err.read_text()}"
        return result

    def ending(self):
        return self.process.wait(self.patience), self.err.read_text()

    def answer(self):
        status, said = self.ending()
        assert status == 0, said
        assert "Traceback" not in said
        return json.loads(self.out.read_text())


def assert_turns_strangers_away(address, certificate):
    stranger = Security.temporary()
    stranger.tls_ca_file = certificate  # It trusts the server, so only the server can be the one to refuse.
    for where, security in ((address, stranger), (address.replace("tls:", "tcp:"), None)):
        with pytest.raises(OSError, match=r"closed|Timed out"):
            Client(where, security=security, timeout=1, set_as_default=False)


def assert_same(answer, laptop):
    assert answer["n_resamples"] == N_RESAMPLES
    for term in ("bias_squared", "variance", "error"):
        assert answer[term] == pytest.approx(laptop[term], rel=1e-10)
        assert answer["standard_error"][term] == pytest.approx(laptop["standard_error"][term], rel=1e-8)


def assert_all_same(answer, laptop):
    """Every figure and every word, but for those on how the run was started."""
    expected = dict(_leaves(laptop))
    for path, value in expected.items():
        if isinstance(value, float):
            expected[path] = pytest.approx(value, rel=1e-7, abs=1e-12)
    assert dict(_leaves(answer)) == expected


def _leaves(tree, path=()):
    if isinstance(tree, dict | list):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            if key != "command" and (*path, key)[-2:] != ("data", "name"):
                yield from _leaves(branch, (*path, key))
    else:
        yield path, tree
