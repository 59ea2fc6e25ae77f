"""Calls with no client, on a machine of two cores: this process, and two kept workers."""

import importlib
import logging
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import HuberRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR, LinearSVR
from xgboost import XGBRegressor

from daskboot import FitError, bias_variance, load
from daskboot.execution import backend
from daskboot.execution.processes import kept, pool
from daskboot.models.fitting import Recipe
from tests.execution.test_graph import X, assert_same, y
from tests.helpers import Mean
from tests.servers.processes import until

B = 24


@pytest.fixture(autouse=True)
def two_ready_workers(monkeypatch):
    monkeypatch.setattr(backend, "cpu_count", lambda: 2)
    await_workers()


def await_workers():
    until(lambda: all([kept.kept_worker(number).started.done() for number in range(2)]), "two workers", 120)  # noqa: C419


def watched(folder, in_worker=None, predict=None):
    """A `Mean` that travels by value, and notes who fits it. The caller dawdles, so that workers get their turn."""
    caller = os.getpid()
    folder.mkdir(exist_ok=True)

    def fit(self, X, y):
        with open(folder / str(os.getpid()), "ab", buffering=0) as log:
            log.write(b".")
            n_fits = log.tell()
        if os.getpid() != caller and n_fits > 1 and in_worker:  # The first is its trial.
            in_worker()
        if os.getpid() == caller and not has_worker_served():
            time.sleep(0.01 * n_fits**2)
        self.mean_ = y.mean()
        return self

    def has_worker_served():
        return any(log.stat().st_size > 1 for log in folder.iterdir() if log.name != str(caller))

    members = {"fit": fit, "predict": predict or (lambda self, X: np.full(len(X), self.mean_))}
    return type("Watched", (RegressorMixin, BaseEstimator), members | {"__module__": "__main__"})()


def serving(folder):
    """The workers that went on after their trial."""
    return {int(log.name) for log in folder.iterdir() if log.stat().st_size > 1} - {os.getpid()}


def run(model, **options):
    return bias_variance(model, X, y, **{"n_resamples": B} | options)


def alone(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "cpu_count", lambda: 1)
        return run(model, **options)


def test_workers_give_the_callers_answer_and_are_kept_for_the_next_call(tmp_path):
    assert_same(run(watched(tmp_path / "first")), alone(Mean()))
    assert_same(run(watched(tmp_path / "second"), resamples_per_task=1), alone(Mean()))
    pids = {worker.process.pid for worker in kept.ready_workers().values()}
    assert set() < serving(tmp_path / "first") | serving(tmp_path / "second") <= pids
    assert not [each for pid in pids for each in psutil.Process(pid).net_connections("all")]


def test_a_checkpoint_and_a_tolerance_work_as_they_do_alone(tmp_path):
    options = {"n_resamples": 400, "tol": 0.05}
    found = run(watched(tmp_path / "fits"), checkpoint=tmp_path / "run", **options)
    assert_same(found, alone(Mean(), **options))
    assert_same(load(tmp_path / "run"), found)


def test_workers_have_the_callers_present_folder_and_environment(tmp_path, monkeypatch):
    def predict(self, X):
        return np.full(len(X), self.mean_ + float(Path("shift").read_text()) + float(os.environ["SHIFT"]))

    monkeypatch.chdir(tmp_path)
    Path("shift").write_text("1")
    monkeypatch.setenv("SHIFT", "2")
    found = run(watched(tmp_path / "fits", predict=predict))
    assert serving(tmp_path / "fits")
    assert found.per_row["mean_prediction"].mean() == pytest.approx(alone(Mean()).per_row["mean_prediction"].mean() + 3)


def no_fresh_workers():
    """A worker that fails its trial would be replaced, which takes seconds."""
    return mock.patch.object(kept.KeptWorker, "kill")


def test_a_patch_of_a_librarys_class_reaches_every_fit():
    def slow_zeros(self, X):
        time.sleep(0.005)
        return np.zeros(len(X))

    model = HuberRegressor()
    expected = alone(model, engine="refit")
    for _ in range(3):  # The workers come to know the class.
        assert_same(run(model, engine="refit"), expected)
    with no_fresh_workers(), mock.patch.object(HuberRegressor, "predict", slow_zeros):
        assert not run(model, engine="refit").per_row["mean_prediction"].fillna(0).any()


def test_a_member_that_a_class_has_lost_is_lost_in_the_workers_too(tmp_path):
    model = watched(tmp_path / "fits", predict=lambda self, X: np.full(len(X), self.mean_ + getattr(self, "shift", 0)))
    with mock.patch.object(type(model), "shift", 5, create=True):
        run(model)
    for log in (tmp_path / "fits").iterdir():
        log.unlink()
    workers = kept.ready_workers()
    assert_same(run(model), alone(Mean()))
    assert serving(tmp_path / "fits")
    assert kept.ready_workers() == workers


def test_a_model_that_no_seed_fixes_gets_workers_if_all_its_code_travels(tmp_path):
    run(watched(tmp_path, predict=lambda self, X: np.random.default_rng().normal(size=len(X))))
    assert serving(tmp_path)


@contextmanager
def another_thread(step):
    stop = threading.Event()

    def work():
        while not stop.wait(0.0005):
            step()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def drawing(folder):
    return watched(folder, predict=lambda self, X: np.full(len(X), self.mean_ + np.random.normal() + random.random()))


def test_beside_a_thread_that_draws_a_model_is_seeded_in_the_workers_alone(tmp_path):
    drawn = []
    expected = run(drawing(tmp_path / "quiet"))
    with another_thread(lambda: drawn.extend([random.random(), np.random.random()])):
        for name in ("first", "second"):
            assert_same(run(drawing(tmp_path / name)), expected)
    assert len(set(drawn)) == len(drawn) > 0


def test_beside_a_thread_that_does_not_draw_the_callers_generators_are_put_back(tmp_path):
    np.random.seed(3)
    random.seed(3)
    with another_thread(lambda: None):
        run(drawing(tmp_path))
    assert (np.random.random(), random.random()) == (np.random.RandomState(3).random(), random.Random(3).random())


MODULE = """
import time
import numpy as np
from tests.helpers import Mean

LEVEL = {level}

class Level(Mean):
    def predict(self, X):
        time.sleep(0.01)
        return np.full(len(X), LEVEL + {noise} * np.random.default_rng().random())
"""


@pytest.mark.system
@pytest.mark.parametrize("noise", [0, 0.1])
def test_no_fit_is_of_a_module_as_it_was_or_as_its_file_has_it(tmp_path, monkeypatch, noise):
    def levels(model):
        await_workers()
        predictions = run(model, n_resamples=60, return_predictions=True).predictions["prediction"]
        return set(predictions.astype(int))

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "own_module", raising=False)
    for level in (1, 20):
        (tmp_path / "own_module.py").write_text(MODULE.format(level=level, noise=noise))
        importlib.invalidate_caches()
        module = importlib.reload(importlib.import_module("own_module"))
        assert levels(module.Level()) == {level}
    module.LEVEL = 300
    assert levels(module.Level()) == {300}


def test_overlapping_calls_leave_the_settings_of_the_caller_alone(tmp_path):
    def settings():
        loggers = map(logging.getLogger, ("", "distributed", "tornado.application"))
        levels = [(logger.level, list(logger.handlers)) for logger in loggers]
        return levels, deepcopy(dask.config.config), dict(os.environ), list(warnings.filters)

    expected = alone(Mean())
    before = settings()
    with ThreadPoolExecutor(2) as threads:
        for found in threads.map(run, [watched(tmp_path / "one"), watched(tmp_path / "other")]):
            assert_same(found, expected)
    assert settings() == before


def test_a_fit_that_fails_in_a_worker_ends_the_run(tmp_path):
    with pytest.raises(FitError, match=r"Watched failed on replicate \d+: ZeroDivisionError"):
        run(watched(tmp_path, lambda: 1 / 0))


def test_a_model_that_cannot_travel_or_arrive_is_fitted_here():
    class Tied(Mean):
        lock = threading.Lock()

    class Homesick(Mean):
        def __setstate__(self, state, home=os.getpid()):  # noqa: B008
            assert os.getpid() == home

        def fit(self, X, y):
            time.sleep(0.005)
            return super().fit(X, y)

    for model in (Tied(), Homesick()):
        model.travels_with = "state"
        with no_fresh_workers():
            assert_same(run(model), alone(Mean()))


@pytest.mark.parametrize(
    ("model", "n_threads"),
    [
        (make_pipeline(StandardScaler(), SVR()), 2),
        (XGBRegressor(n_estimators=2), 2),
        (LinearSVR(max_iter=10**5), 1),  # Its fits share one random generator.
        (make_pipeline(FunctionTransformer(lambda X: X), SVR()), 1),  # Nothing is known of the function.
    ],
)
def test_only_models_known_to_suit_threads_get_one_for_each_core(model, n_threads, monkeypatch):
    seen = set()
    fit = Recipe.fit

    def fit_in_company(*arguments):
        seen.add(threading.get_ident())
        until(lambda: len(seen) >= n_threads, "the other thread", 30)
        return fit(*arguments)

    monkeypatch.setattr(Recipe, "fit", fit_in_company)
    monkeypatch.setattr(pool.Processes, "_call_workers", lambda self: None)
    run(model, engine="refit", n_resamples=6)
    assert len(seen) == n_threads


def test_a_model_that_calls_sys_exit_does_not_end_the_caller():
    class Quitter(Mean):
        def fit(self, X, y):
            sys.exit(0)

    with pytest.raises(FitError, match="Quitter"):
        alone(Quitter())


@pytest.mark.system
def test_a_worker_that_is_killed_changes_nothing(tmp_path):
    assert_same(run(watched(tmp_path, lambda: os.kill(os.getpid(), signal.SIGKILL))), alone(Mean()))


@pytest.mark.system
def test_a_model_that_crashes_only_a_worker_is_named(tmp_path):
    with pytest.raises(FitError, match="status 3 while running Watched"):
        run(watched(tmp_path, lambda: os._exit(3)))


@pytest.mark.system
def test_a_worker_that_grows_by_much_is_not_taken_for_a_leak(tmp_path):
    def grow():
        if not hasattr(sys, "ballast"):
            sys.ballast = np.ones(50_000_000)
            time.sleep(1.1)  # loky looks once a second.

    before = {number: kept.kept_worker(number) for number in range(2)}
    run(watched(tmp_path, grow), resamples_per_task=1)
    assert kept.ready_workers() == before
    kept.end_workers()


@pytest.mark.system
def test_workers_end_once_they_have_been_idle(tmp_path):
    kept.end_workers()
    with dask.config.set({"daskboot.idle-timeout": "1 s"}):
        run(watched(tmp_path))
    assert serving(tmp_path)
    until(lambda: not any(map(psutil.pid_exists, serving(tmp_path))), "the workers to end", 30)
    kept.end_workers()


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere each worker gets a copy.")
@pytest.mark.parametrize("from_file", [False, True])
def test_workers_map_one_copy_of_a_large_table(tmp_path, from_file):
    table = pd.DataFrame(np.random.default_rng(0).random((150_000, 3)), columns=["a", "b", "y"])
    table.to_parquet(tmp_path / "table.parquet")

    def note_mapping():
        mapped = [each for each in psutil.Process().memory_maps() if "memfd:daskboot" in each.path]
        (tmp_path / "mapped").write_text(str(sum(each.rss - each.anonymous for each in mapped)))

    data = tmp_path / "table.parquet" if from_file else table
    found = bias_variance(watched(tmp_path / "fits", note_mapping), data, "y", n_resamples=B)
    assert found.error == pytest.approx(bias_variance(Mean(), table, "y", n_resamples=B).error, rel=1e-12)
    assert int((tmp_path / "mapped").read_text()) >= table[["a", "b"]].to_numpy().nbytes
    assert not [each for each in Path("/proc/self/fd").iterdir() if "memfd:daskboot" in str(each.resolve())]
