"""The same answer wherever and however the tasks run."""

import os
from collections import Counter

import pandas as pd
import pytest
from distributed import Client, SchedulerPlugin
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVR
from sklearn.tree import DecisionTreeRegressor

from daskboot import FitError, InputError, bias_variance, compare
from daskboot.execution import running_tally, sizing
from tests.helpers import Mean, friedman, terms

X, y = friedman(400)


def assert_same(one, other):
    assert terms(one) == pytest.approx(terms(other), rel=1e-12)
    assert terms(one.standard_error) == pytest.approx(terms(other.standard_error), rel=1e-9)
    rows = one.per_row if isinstance(one.per_row, pd.DataFrame) else one.per_row.compute()
    pd.testing.assert_frame_equal(rows, other.per_row, rtol=1e-9, check_index_type=False)
    pd.testing.assert_frame_equal(one.per_resample, other.per_resample, rtol=1e-12)


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_workers_and_batching_do_not_change_the_answer(client, engine):
    models = {"tree": DecisionTreeRegressor(), "ridge": Ridge()}
    expected = compare(models, X, y, n_resamples=53, engine=engine)
    for where, per_task in [(None, 1), (None, 7), (client, None), (client, 1), (client, 7)]:
        found = compare(models, X, y, n_resamples=53, engine=engine, client=where, resamples_per_task=per_task)
        for name in models:
            assert_same(found[name], expected[name])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_models_with_one_random_generator_per_process_survive_threaded_workers(client):
    model = LinearSVR(max_iter=200, C=100)
    assert_same(bias_variance(model, X, y, n_resamples=40, client=client), bias_variance(model, X, y, n_resamples=40))


def test_tol_stops_at_the_same_b_on_a_cluster(client):
    here, there = (bias_variance(Mean(), X[:25], y[:25], tol=0.01, client=where) for where in (None, client))
    assert here.n_resamples == there.n_resamples > 40
    assert_same(here, there)


def test_a_cluster_an_address_and_the_current_client_are_all_used(client):
    class NotHere(Mean):
        def fit(self, X, y, here=os.getpid()):  # noqa: B008
            assert os.getpid() != here
            return super().fit(X, y)

    def run(**where):
        return bias_variance(NotHere(), X, y, n_resamples=3, **where).n_resamples

    assert run(client=client.cluster) == run(client=client.scheduler.address) == 3
    with Client(client.cluster):
        assert run() == 3
    with pytest.raises(FitError):
        run()


@pytest.fixture
def shape(client):
    class Shape(SchedulerPlugin):
        def __init__(self):
            self.fan_in, self.most_tasks = {}, 0

        def transition(self, key, *args, **kwargs):
            if key in scheduler.tasks:
                self.fan_in[key] = max(self.fan_in.get(key, 0), len(scheduler.tasks[key].dependencies))
            self.most_tasks = max(self.most_tasks, len(scheduler.tasks))

    scheduler, plugin = client.cluster.scheduler, Shape()
    scheduler.add_plugin(plugin, name="shape")
    yield plugin
    scheduler.remove_plugin("shape")


def test_each_replicate_is_a_task_and_merges_take_at_most_16(client, shape, monkeypatch):
    monkeypatch.setattr(running_tally, "HISTORY_TASKS", 100)
    monkeypatch.setattr(sizing, "MAX_STRETCH_TASKS", 100)
    found = bias_variance(Mean(), X, y, n_resamples=900, resamples_per_task=1, client=client)
    assert Counter(key[0].partition("-")[0] for key in shape.fan_in)["replicates"] == 900
    assert 1 < max(shape.fan_in.values()) <= 16
    assert shape.most_tasks < 750  # The scheduler forgets what has been merged.
    assert_same(found, bias_variance(Mean(), X, y, n_resamples=900))


def test_the_job_is_unpacked_once_on_each_worker_and_removed_afterwards(client, tmp_path):
    def arrive(log):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return Mean()

    class Traveller(Mean):
        def __reduce__(self):
            return arrive, (tmp_path / "log",)

    bias_variance(Traveller(), X, y, n_resamples=60, resamples_per_task=1, client=client)
    assert set(Counter((tmp_path / "log").read_text().split()).values()) == {1}
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if "daskboot" in name]


def test_workers_read_parquet_themselves(client, tmp_path, monkeypatch):
    from daskboot.data.sources.stored import StoredSource

    pd.DataFrame(X).rename(columns=str).assign(y=y).to_parquet(tmp_path / "table.parquet")
    expected = bias_variance(Ridge(), X, y, n_resamples=20)
    read = StoredSource.read
    monkeypatch.setattr(StoredSource, "read", lambda self, start=0, stop=None: read(self, 0, 0) if stop == 0 else 1 / 0)
    assert_same(bias_variance(Ridge(), tmp_path / "table.parquet", "y", n_resamples=20, client=client), expected)


def test_a_failed_fit_and_warnings_come_back_from_workers(client):
    import warnings

    class Grumbler(Mean):
        def fit(self, X, y):
            warnings.warn("hm", RuntimeWarning, stacklevel=1)
            return super().fit(X, y)

    with pytest.warns(RuntimeWarning, match="hm .30 times"):
        bias_variance(Grumbler(), X, y, n_resamples=30, client=client)
    with pytest.raises(FitError, match=r"Ridge failed on replicate \d+.*alpha"):
        bias_variance(Ridge(alpha=-1), X, y, client=client)


def test_a_model_that_cannot_travel_is_refused(client):
    import threading

    class Tied(Mean):
        lock = threading.Lock()

    with pytest.raises(InputError, match="cannot be sent"):
        bias_variance(Tied(), X, y, client=client)
