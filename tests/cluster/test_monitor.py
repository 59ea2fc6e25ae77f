import time

import dask
import numpy as np
import psutil
import pytest

from daskboot import ClusterError, bias_variance
from daskboot.cluster.local.cluster import local_cluster
from tests.helpers import friedman

pytestmark = pytest.mark.system

LIMIT = 10**9
X, y = friedman(30)
kept = []


class Hungry:
    """Its fit fills the worker to between Dask's limits for pausing and for killing it."""

    def __init__(self, seconds, leaks):
        self.seconds = seconds
        self.leaks = leaks

    def fit(self, X, y):
        ballast = np.ones(max(0, int(0.87 * LIMIT) - psutil.Process().memory_info().rss), np.uint8)
        if self.leaks:
            kept.append(ballast)
        time.sleep(self.seconds)

    def predict(self, X):
        return np.zeros(len(X))


def run(model, n_resamples):
    with local_cluster(1, memory=LIMIT) as monitor:
        monitor.await_workers(lambda: None)  # On a busy machine, starting takes longer than the short timeout.
        with dask.config.set({"daskboot.worker-timeout": "3 s"}):
            return bias_variance(model, X, y, n_resamples=n_resamples, client=monitor.client)


def test_a_run_ends_when_its_workers_stay_paused_for_lack_of_memory():
    with pytest.raises(ClusterError, match=r"paused every worker for 3 s.*more memory"):
        run(Hungry(seconds=1, leaks=True), n_resamples=50)


def test_a_worker_that_is_paused_during_a_long_fit_is_waited_for():
    assert run(Hungry(seconds=6, leaks=False), n_resamples=2).n_resamples == 2
