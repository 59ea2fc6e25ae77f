"""Ctrl-C keeps the finished fits on every pool, also while all of its threads are in a fit that does not end."""

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

from daskboot import bias_variance, load
from daskboot.execution import graph
from tests.execution.helpers import in_blocks_of
from tests.execution.processes.test_pool import await_workers
from tests.execution.test_graph import X, assert_same, y
from tests.helpers import Mean, draws

RESAMPLES = draws(len(y), size=60)


def stalling(folder, n_quick):
    """A `Mean` whose fits after the first `n_quick` resamples wait until the folder has the file `end`."""
    quick = [y[rows].sum() for rows in RESAMPLES[:n_quick]]

    def fit(self, X, y):
        while not (np.isclose(y.sum(), quick, rtol=1e-12).any() or (folder / "end").exists()):
            time.sleep(0.01)
        self.mean_ = y.mean()
        return self

    members = {"fit": fit, "predict": lambda self, X: np.full(len(X), self.mean_), "__module__": "__main__"}
    return type("Stalling", (RegressorMixin, BaseEstimator), members)()


@pytest.mark.parametrize("pool", ["threads", "processes", "cluster", "threads in blocks", "cluster in blocks"])
@pytest.mark.parametrize(("n_saved", "n_finished"), [(0, 3), (0, 14), (5, 8)])
def test_the_finished_fits_are_saved(tmp_path, monkeypatch, request, pool, n_saved, n_finished):
    def interrupt_once_they_are_in(run):
        assert time.monotonic() < deadline
        if run._so_far.n_done + len(run._finished_but_not_added()) == n_finished:
            raise KeyboardInterrupt

    if pool.startswith("threads"):
        request.getfixturevalue("one_core")
    if pool == "processes":
        await_workers()
    client = request.getfixturevalue("client") if pool.startswith("cluster") else None
    model = stalling(tmp_path, n_finished)
    call = partial(bias_variance, model, X, y, resampling=RESAMPLES, checkpoint=tmp_path / "run", client=client)
    if n_saved:
        call(n_resamples=n_saved)
    deadline = time.monotonic() + 60
    monkeypatch.setattr("daskboot.execution.threads.CLOSING_SECONDS", 0)
    try:
        with monkeypatch.context() as patch, in_blocks_of(150) if "blocks" in pool else nullcontext():
            patch.setattr(graph.Run, "_tick", interrupt_once_they_are_in)
            with pytest.raises(KeyboardInterrupt):
                call(resamples_per_task=1)
    finally:
        (tmp_path / "end").touch()
    assert_same(load(tmp_path / "run"), bias_variance(Mean(), X, y, resampling=RESAMPLES, n_resamples=n_finished))
    assert_same(call(), bias_variance(Mean(), X, y, resampling=RESAMPLES))


COMPILING = """
import os, signal, sys, daskboot
from llvmlite.binding import ExecutionEngine
from tests.helpers import friedman

def signalling(engine, module, look_up=ExecutionEngine._find_module_ptr, sent=[]):
    if not sent:  # LLVM is calling back into Python, where ctypes would swallow an exception.
        sent.append(os.kill(os.getpid(), int(sys.argv[1])))
    return look_up(engine, module)

ExecutionEngine._find_module_ptr = signalling
daskboot.bias_variance("tree", *friedman(2000))
print("finished")
"""


@pytest.mark.system
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143)])
def test_a_signal_during_a_compilation_stops_the_run(tmp_path, number, status):
    command = [sys.executable, "-c", COMPILING, str(int(number))]
    done = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("", status), done.stderr
