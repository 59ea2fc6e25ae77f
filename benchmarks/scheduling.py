"""The scheduler's share. These models only sleep or take a mean, so nothing here measures computing."""

import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
from distributed import Client
from sklearn.base import BaseEstimator, RegressorMixin

import daskboot
from benchmarks.measure import ROOT, seconds, table
from benchmarks.tables import friedman
from daskboot.cluster.local.cluster import local_cluster
from daskboot.cluster.settings import as_variables, tls_settings

X, y = friedman(1000)


class Sleeper(RegressorMixin, BaseEstimator):
    def __init__(self, seconds=0.0):
        self.seconds = seconds

    def fit(self, X, y):
        time.sleep(self.seconds)
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def main(only):
    for part in (efficiency, many_tasks, kills):
        if only in part.__name__:
            part()


def efficiency():
    row = table("Fits that sleep for 1 s, on 4 processes of 16 threads", "B", "seconds", "efficiency")
    with local_cluster(4, threads=16) as monitor:
        monitor.client.wait_for_workers(4)
        daskboot.bias_variance(Sleeper(), X, y, client=monitor.client)
        for size in (640, 1920):
            taken = seconds(
                lambda b=size: daskboot.bias_variance(Sleeper(1), X, y, n_resamples=b, client=monitor.client)
            )
            row(size, taken, f"{size / 64 / taken:.0%}")


def many_tasks(size=100_000):
    """The scheduler is a process of its own here, so that its memory is its alone."""
    with tempfile.TemporaryDirectory() as folder:
        where = ["--host", "127.0.0.1", "--scheduler-file", f"{folder}/file", "--dashboard-address", "127.0.0.1:0"]
        roles = [["scheduler", "--port", "0"], ["worker", "--no-nanny", "--nthreads", "2"]]
        with open(f"{folder}/log", "w") as log:
            processes = [
                psutil.Popen([sys.executable, "-m", "dask", *role, *where], cwd=ROOT, stderr=log) for role in roles
            ]
        try:
            with Client(scheduler_file=f"{folder}/file", set_as_default=False) as client:
                row = table(
                    "Scheduler memory, MB", "B", "per task", "seconds", "after 10%", "25%", "50%", "75%", "at the end"
                )
                for per_task in (None, 1):
                    readings, ended = [], threading.Event()

                    def watch(readings=readings, ended=ended):
                        while not ended.wait(0.1):
                            readings.append(processes[0].memory_info().rss / 1e6)

                    threading.Thread(target=watch).start()
                    options = {"n_resamples": size, "resamples_per_task": per_task, "client": client}
                    try:
                        taken = seconds(lambda options=options: daskboot.bias_variance(Sleeper(), X, y, **options))
                    finally:
                        ended.set()
                    shares = (0.1, 0.25, 0.5, 0.75, 1)
                    row(
                        size,
                        per_task or "by cost",
                        taken,
                        *(max(readings[: int(share * len(readings))]) for share in shares),
                    )
        finally:
            for process in processes:
                process.kill()


CLIENT = """
import json, sys, daskboot
from benchmarks.scheduling import Sleeper, X, y
from daskboot.checkpoint import store
store.SAVE_SECONDS = 0.2
print(flush=True)
result = daskboot.bias_variance(Sleeper(0.01), X, y, client=sys.argv[1], checkpoint=sys.argv[2], n_resamples=600)
print(json.dumps(result.to_dict()))
"""


def kills(runs=50):
    """Each run has a kill -9 at a random moment: of one worker, of all, or of the client, which is then rerun."""
    rng, expected = random.Random(0), daskboot.bias_variance(Sleeper(), X, y, n_resamples=600).to_dict()
    tallies = {victim: [0, 0, 0] for victim in ("one worker", "all workers", "the client")}
    for run in range(runs):
        victim = list(tallies)[run % 3]
        with local_cluster(2, threads=2) as monitor, tempfile.TemporaryDirectory() as folder:
            monitor.client.wait_for_workers(2)
            pids = list(monitor.client.run(os.getpid).values())
            command = [sys.executable, "-c", CLIENT, monitor.client.scheduler.address, folder]
            security = monitor.client.security
            env = os.environ | as_variables(tls_settings(security.tls_ca_file, security.tls_client_key))
            client = psutil.Popen(command, cwd=ROOT, env=env, stdout=-1)
            client.stdout.readline()
            time.sleep(rng.uniform(0.3, 1.9))
            in_time = client.poll() is None
            for pid in {"one worker": pids[:1], "all workers": pids, "the client": [client.pid]}[victim]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            while client.poll() is None:
                monitor.poll()  # which replaces dead workers
                time.sleep(0.1)
            out = client.communicate()[0]
            if victim == "the client":
                out = psutil.Popen(command, cwd=ROOT, env=env, stdout=-1).communicate()[0]
        found, keys = json.loads(out), ("bias_squared", "variance", "n_resamples")
        right = all(np.isclose(found[key], expected[key], rtol=1e-12, atol=0) for key in keys)
        tallies[victim] = np.add(tallies[victim], [1, in_time, right]).tolist()
    row = table("kill -9 at a random moment", "of", "runs", "still running then", "right to 1e-12")
    for victim, counts in tallies.items():
        row(victim, *counts)
