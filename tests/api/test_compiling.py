import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from sklearn.linear_model import HuberRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from daskboot import jit
from daskboot.api import compiling
from daskboot.engines.registry import ENGINES
from daskboot.precompile import PARTS


def test_every_engine_can_be_compiled_ahead():
    assert {entry.name for entry in ENGINES} <= set(PARTS)


@pytest.mark.parametrize(
    ("cores", "shares"), [(1, []), (2, [["value", "tree", "neighbors"]]), (9, [["value"], ["tree"], ["neighbors"]])]
)
def test_spare_cores_compile_the_later_parts_and_end_with_the_run(monkeypatch, cores, shares):
    started = {}

    def compiler(parts):
        started[subprocess.Popen(["sleep", "60"])] = parts
        return list(started)[-1]

    monkeypatch.setattr(compiling, "cpu_count", lambda: cores)
    monkeypatch.setattr(compiling, "_compiler", compiler)
    models = [Ridge(), HuberRegressor(), make_pipeline(KNeighborsRegressor()), Ridge(), DecisionTreeRegressor()]
    with compiling.compiling_ahead(SimpleNamespace(models=models, loss=SimpleNamespace(output="value"))):
        assert not started
        for callback in 2 * jit.on_compile:
            callback()
    assert list(started.values()) == shares
    assert all(process.returncode is not None for process in started)


RUN = """
import numpy as np, daskboot
from sklearn.linear_model import Ridge
daskboot.jit.on_compile.append(lambda: print("compiling"))
X = np.random.default_rng(0).normal(size=(2000, 7))
print(daskboot.bias_variance(Ridge(), X, X[:, 0]).engine)
"""


@pytest.mark.system
def test_a_run_finds_what_was_compiled_ahead(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "NUMBA_CACHE_DIR", str(tmp_path))
    assert compiling._compiler(["linear"]).wait() == 0
    script = "import daskboot.jit" + RUN
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "linear\n"
