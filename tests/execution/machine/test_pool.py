"""Calls with no client, on a machine of two cores: this process, and one worker of the kept cluster."""

import importlib
import logging
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import dask
import psutil
import pytest
from distributed import default_client
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR, LinearSVR
from xgboost import XGBRegressor

from daskboot import FitError, bias_variance, load
from daskboot.cluster.local.kept import kept
from daskboot.execution import backend
from daskboot.execution.machine import pool
from daskboot.models.fitting import Recipe
from tests.execution.test_graph import X, assert_same, y
from tests.helpers import Mean
from tests.servers.processes import until

B = 24


@pytest.fixture(scope="module", autouse=True)
def own_cluster():
    yield
    kept.close()


@pytest.fixture(autouse=True)
def eager_on_two_cores(fits_stay_in_this_process, monkeypatch):
    monkeypatch.setattr(backend, "cpu_count", lambda: 2)
    monkeypatch.setattr(pool, "STARTING_WORTH_SECONDS", 0)
    monkeypatch.setattr(pool, "SHARING_WORTH_SECONDS", 0)


class Shared(RegressorMixin, BaseEstimator):
    """Like `model`, but no fit in the caller ends before a worker has begun one, and has run `in_worker`."""

    def __init__(self, model, folder, caller, in_worker=None):
        self.model = model
        self.folder = folder
        self.caller = caller
        self.in_worker = in_worker

    def fit(self, X, y):
        folder = Path(self.folder)
        if os.getpid() != self.caller:
            (folder / str(os.getpid())).touch()
            if self.in_worker:
                self.in_worker()
        deadline = time.monotonic() + 120
        while not any(folder.iterdir()):
            assert time.monotonic() < deadline, "No worker has joined in."
            time.sleep(0.005)
        self.fitted_ = deepcopy(self.model).fit(X, y)
        return self

    def predict(self, X):
        return self.fitted_.predict(X)


@pytest.fixture
def shared(tmp_path_factory):
    return lambda model, in_worker=None: Shared(model, str(tmp_path_factory.mktemp("pids")), os.getpid(), in_worker)


def run(model, **options):
    return bias_variance(model, X, y, **{"n_resamples": B} | options)


def alone(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "cpu_count", lambda: 1)
        return run(model, **options)


def workers_of(model):
    return {int(name) for name in os.listdir(model.folder)}


def test_a_worker_joins_during_the_first_fit_and_is_kept_for_the_next_call(shared):
    first, second = shared(Mean()), shared(Mean())
    assert_same(run(first), alone(Mean()))
    assert_same(run(second, resamples_per_task=1), alone(Mean()))
    assert len(workers_of(first) | workers_of(second)) == 1
    with kept.borrowed(1) as cluster:
        assert "sklearn" not in cluster.client.result().run_on_scheduler(lambda: list(sys.modules))
    with pytest.raises(ValueError, match="No clients"):
        default_client()


def test_a_checkpoint_and_a_tolerance_work_as_they_do_alone(shared, tmp_path):
    options = {"n_resamples": 400, "tol": 0.05}
    found = run(shared(Mean()), checkpoint=tmp_path / "run", **options)
    assert_same(found, alone(Mean(), **options))
    assert_same(load(tmp_path / "run"), found)


MODULE = """
import os
import numpy as np
from tests.helpers import Mean

SHIFT = {shift}

class Shifted(Mean):
    def predict(self, X):
        import late_module
        return super().predict(X) + SHIFT + late_module.SHIFT + np.loadtxt("shift") + float(os.environ["SHIFT"])
"""


def test_workers_run_the_code_that_the_caller_has_now_in_its_present_folder(shared, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    errors = set()
    for shift in (1, 20):
        (tmp_path / "own_module.py").write_text(MODULE.format(shift=shift))
        (tmp_path / "late_module.py").write_text(f"SHIFT = {shift}")
        (tmp_path / str(shift)).mkdir()
        monkeypatch.chdir(tmp_path / str(shift))
        Path("shift").write_text(str(shift))
        monkeypatch.setenv("SHIFT", str(shift))
        importlib.invalidate_caches()
        module, _ = (importlib.reload(importlib.import_module(name)) for name in ("own_module", "late_module"))
        module.SHIFT *= 2  # Neither this patch, nor the next edit, is in both the file and the caller.
        (tmp_path / "own_module.py").write_text(MODULE.format(shift=1000))
        expected = alone(module.Shifted())
        assert_same(run(shared(module.Shifted())), expected)
        errors.add(expected.error)
    assert len(errors) == 2


def test_overlapping_calls_leave_the_settings_of_the_caller_alone(shared):
    def settings():
        loggers = map(logging.getLogger, ("", "distributed", "tornado.application"))
        levels = [(logger.level, list(logger.handlers)) for logger in loggers]
        return levels, deepcopy(dask.config.config), dict(os.environ), list(warnings.filters)

    expected = alone(Mean())
    before = settings()
    with ThreadPoolExecutor(2) as threads:
        for found in threads.map(run, [shared(Mean()), shared(Mean())]):
            assert_same(found, expected)
    assert settings() == before


def test_a_fit_that_fails_in_a_worker_ends_the_run(shared):
    with pytest.raises(FitError, match=r"Shared failed on replicate \d+: ZeroDivisionError"):
        run(shared(Mean(), lambda: 1 / 0))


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
    monkeypatch.setattr(pool.Machine, "_enough_left", lambda self: False)
    run(model, engine="refit", n_resamples=6)
    assert len(seen) == n_threads


@pytest.mark.parametrize(("busy", "idle", "wanted"), [(1.95, 0.05, False), (1.2, 0.8, True), (1.2, 0.0, False)])
def test_threads_call_in_workers_only_if_they_leave_cores_idle(busy, idle, wanted):
    assert pool.Clocks(wall=1, busy=busy, idle=idle).wasted_cores(pool.Clocks(0, 0, 0), n_cores=2) == wanted


def test_a_model_that_calls_sys_exit_does_not_end_the_caller():
    class Quitter(Mean):
        def fit(self, X, y):
            sys.exit(0)

    with pytest.raises(FitError, match="Quitter"):
        alone(Quitter())


@pytest.mark.system
def test_a_worker_that_is_killed_changes_nothing(shared):
    assert_same(run(shared(Mean(), lambda: os.kill(os.getpid(), signal.SIGKILL))), alone(Mean()))


@pytest.mark.system
def test_a_model_that_crashes_only_a_worker_is_named(shared):
    with pytest.raises(FitError, match="status 3 while running Shared"):
        run(shared(Mean(), lambda: os._exit(3)))


@pytest.mark.system
def test_a_lost_scheduler_changes_nothing_and_the_next_call_gets_a_new_one(shared):
    run(shared(Mean()))
    (scheduler,) = (each.pid for each in psutil.Process().children() if "scheduler" in each.cmdline())

    def kill_scheduler():
        os.kill(scheduler, signal.SIGKILL)
        time.sleep(1)

    assert_same(run(shared(Mean(), kill_scheduler)), alone(Mean()))
    assert_same(run(shared(Mean())), alone(Mean()))


def test_the_cluster_ends_once_it_has_been_idle(shared):
    model = shared(Mean())
    with dask.config.set({"daskboot.idle-timeout": "50 ms"}):
        run(model)
    until(lambda: not any(map(psutil.pid_exists, workers_of(model))), "the worker to end", 30)
