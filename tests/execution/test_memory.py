import re
import threading
import time
import weakref
from ast import literal_eval

import numpy as np
import pytest
from dask.utils import parse_bytes
from sklearn.tree import DecisionTreeRegressor

from daskboot import BlockBootstrap, Bootstrap, InputError, bias_variance, compare, learning_curve
from daskboot.execution import backend, memory
from tests.helpers import Mean, friedman


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/memory.max": 10**8, "slurm/job_7/step_0/memory.max": "max"}),
        ("0::/", {"memory.max": 2 * 10**8, "memory.high": 10**8}),
        ("5:cpu:/other\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 10**8, "other/memory.max": 1}),
    ],
)
def test_the_limit_of_a_container_or_batch_job_is_found_at_any_depth(tmp_path, monkeypatch, own, files):
    for name, limit in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.system_limit.__wrapped__() == 10**8


X, y = friedman(60_000)
TREE = DecisionTreeRegressor(max_depth=2)


def having(n_bytes, monkeypatch):
    monkeypatch.setattr(memory, "free", lambda needed: n_bytes)
    monkeypatch.setattr(backend, "cpu_count", lambda: 2)


CALLS = {
    "rows": lambda **given: bias_variance(TREE, X, y, n_resamples=2, **given),
    "groups": lambda **given: bias_variance(TREE, X, y, groups=np.arange(len(y)) // 9, n_resamples=2, **given),
    "scores": lambda **given: bias_variance(TREE, X, y, scoring="r2", n_resamples=2, **given),
    "compare": lambda **given: compare({"line": "ridge", "mean": Mean()}, X, y, n_resamples=2, **given),
    "curve": lambda **given: learning_curve(TREE, X, y, n_resamples=2, **given),
    "blocks": lambda: bias_variance(TREE, X, y, resampling=BlockBootstrap(9), n_resamples=2),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_refusal_has_two_sentences_and_each_way_out_that_it_names_works(monkeypatch, name):
    having(10e6, monkeypatch)
    with pytest.raises(InputError, match=r"^One resample of [\d,]+ rows needs about \d+ MB") as refused:
        CALLS[name]()
    text = str(refused.value)
    assert len(re.findall(r"\.( |$)", text)) == 2
    if size := re.search(r"max_samples=([\d.]+)", text):
        assert CALLS[name](resampling=Bootstrap(literal_eval(size[1]))).n_resamples == 2
    elif size := re.search(r"train_sizes of at most (\d+)", text):
        assert CALLS[name](train_sizes=[100, int(size[1])]).n_resamples == 2
    assert bool(size) == (name != "blocks")
    having(memory.of_worker(parse_bytes(re.search(r"has ([\d.]+GB)", text)[1])), monkeypatch)
    assert CALLS[name]().n_resamples == 2


def test_threads_take_turns_where_there_is_room_for_one_resample(monkeypatch):
    class Lone(Mean):
        busy = threading.Lock()

        def fit(self, X, y):
            assert self.busy.acquire(blocking=False)
            time.sleep(0.05)
            self.busy.release()
            return super().fit(X, y)

    having(25e6, monkeypatch)
    monkeypatch.setattr(memory, "needed", lambda job, threads: 1e18)
    assert bias_variance(Lone(), X, y, n_resamples=4).n_resamples == 4


ALIVE, N_ALIVE = weakref.WeakSet(), []


class Bulky(Mean):
    def __init__(self, n_bytes=0):
        self.n_bytes = n_bytes

    def fit(self, X, y):
        self.ballast_ = np.zeros(self.n_bytes, np.uint8)
        ALIVE.add(self)
        N_ALIVE.append(len(ALIVE))
        return super().fit(X, y)


def test_small_resamples_share_their_passes_unless_their_fits_are_large(monkeypatch):
    having(20e6, monkeypatch)
    monkeypatch.setattr(backend, "cpu_count", lambda: 1)
    monkeypatch.setattr(memory, "needed", lambda job, threads: 1e18)
    for n_bytes, most in ((4_000_000, 2), (0, 11)):
        bias_variance(Bulky(n_bytes), X, y, resampling=Bootstrap(100), n_resamples=12)
        assert max(N_ALIVE) == most
