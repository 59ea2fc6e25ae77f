"""What clusters do to a run. Each test has processes of its own to harm."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import nullcontext
from functools import partial

import dask
import psutil
import pytest

from daskboot import ClusterError, bias_variance, load
from daskboot.cluster.local.cluster import local_cluster
from daskboot.execution.backend import Launch
from tests.execution.test_graph import X, assert_same, y
from tests.helpers import Mean
from tests.servers.processes import until

pytestmark = pytest.mark.filterwarnings("ignore::distributed.versions.VersionMismatchWarning")


class Killer(Mean):
    """Its 60th fit kills these processes, which are the test's own."""

    def __init__(self, log, victims):
        self.log = log
        self.victims = victims

    def fit(self, X, y):
        with open(self.log, "ab", buffering=0) as log:
            log.write(b".")
            if log.tell() == 60:
                for pid in sorted(self.victims, key=lambda pid: pid == os.getpid()):  # its own process last
                    os.kill(pid, signal.SIGKILL)
        return super().fit(X, y)


@pytest.mark.system
def test_killing_all_workers_at_once_changes_nothing(tmp_path):
    with local_cluster(2) as monitor:
        monitor.client.wait_for_workers(2)
        pids = set(monitor.client.run(os.getpid).values())
        model = Killer(tmp_path / "fits", pids)
        found = bias_variance(model, X, y, n_resamples=150, client=Launch(lambda: nullcontext(monitor)))
        assert pids.isdisjoint(monitor.client.run(os.getpid).values())
    assert_same(found, bias_variance(Mean(), X, y, n_resamples=150))


@pytest.mark.system
def test_a_model_that_crashes_its_worker_is_named_as_the_cause():
    class Crash(Mean):
        def fit(self, X, y):
            os._exit(1)

    launch = Launch(partial(local_cluster, 1, settings={"distributed.scheduler.allowed-failures": 1}))
    with pytest.raises(ClusterError, match=r"running Crash.* crashes its process"):
        bias_variance(Crash(), X, y, client=launch)


@pytest.fixture
def scheduler(tmp_path):
    """Starts a scheduler, and gives a way to start workers that first run some code."""
    processes, file = [], tmp_path / "scheduler.json"

    def start(role, first=""):
        where = ["--host", "127.0.0.1", "--scheduler-file", file, "--dashboard-address", "127.0.0.1:0"]
        own = ["--port", "0"] if role == "scheduler" else ["--no-nanny", "--nthreads", "1"]
        code = f"{first}\nfrom dask.__main__ import main; main()"
        processes.append(subprocess.Popen([sys.executable, "-c", code, role, *where, *own], stderr=subprocess.DEVNULL))
        return processes[-1]

    start.process = start("scheduler")
    while not (file.exists() and file.read_text().endswith("}")):
        assert start.process.poll() is None
        time.sleep(0.05)
    start.address = json.loads(file.read_text())["address"]
    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.system
def test_a_lost_scheduler_ends_the_run(scheduler, tmp_path):
    scheduler("worker")
    model = Killer(tmp_path / "fits", [scheduler.process.pid])
    with pytest.raises(ClusterError, match="scheduler"):
        bias_variance(model, X, y, n_resamples=10_000, client=scheduler.address)


@pytest.mark.system
def test_unfit_workers_are_named_and_an_empty_cluster_is_not_waited_for(scheduler):
    with dask.config.set({"daskboot.worker-timeout": "0.3 s"}), pytest.raises(ClusterError, match="no worker"):
        bias_variance(Mean(), X, y, client=scheduler.address)
    for first, message in {
        "import sys; sys.modules['daskboot'] = None": "lacks daskboot",
        "import sklearn; sklearn.__version__ = '0.24'": "has scikit-learn 0.24",
    }.items():
        worker = scheduler("worker", first)
        with pytest.raises(ClusterError, match=message):
            bias_variance(Mean(), X, y, client=scheduler.address)
        worker.kill()
        worker.wait()


@pytest.mark.system
def test_an_unfit_worker_that_joins_between_two_calls_is_named(scheduler):
    from distributed import Client

    scheduler("worker")
    with Client(scheduler.address, set_as_default=False) as client:
        bias_variance(Mean(), X, y, n_resamples=2, client=client)
        scheduler("worker", "import sys; sys.modules['daskboot'] = None")
        client.wait_for_workers(2)
        with pytest.raises(ClusterError, match="lacks daskboot"):
            bias_variance(Mean(), X, y, n_resamples=2, client=client)


def test_an_address_where_nothing_listens_is_reported():
    with socket.socket() as deaf, dask.config.set({"daskboot.connect-timeout": "0.3 s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="Cannot connect"):
            bias_variance(Mean(), X, y, client=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


UNGUARDED = """
    import glob, os, sys, time, daskboot
    from tests.helpers import Mean, friedman
    from daskboot.execution import backend
    backend.cpu_count = lambda: 2
    _, folder, size = sys.argv
    print("started", flush=True)

    class Slow(Mean):
        def fit(self, X, y):
            time.sleep(0.05)
            with open(f"{folder}/fit-{os.getpid()}", "ab", buffering=0) as log:
                log.write(b".")
                while log.tell() > 50 and len(glob.glob(f"{folder}/fit-*")) < 2:  # however long a worker takes
                    time.sleep(0.05)
            return super().fit(X, y)

    result = daskboot.bias_variance(Slow(), *friedman(400), n_resamples=int(size), checkpoint=folder + "/run")
    print(result.error, os.path.basename(__file__))
"""


def unguarded_script(folder, n_resamples):
    """Start it in a process group of its own, as a shell would, and wait until a worker has joined in."""
    (folder / "script.py").write_text(textwrap.dedent(UNGUARDED))
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    process = psutil.Popen(
        [sys.executable, folder / "script.py", folder, str(n_resamples)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env={**os.environ, "PYTHONPATH": root},
    )
    while len(list(folder.glob("fit-*"))) < 2:
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    return process, process.children(recursive=True)


def assert_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=30)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.system
def test_a_script_without_a_main_guard_gets_workers_that_open_no_port_and_end_with_it(tmp_path):
    process, children = unguarded_script(tmp_path, 200)
    assert not [each for one in (process, *children) for each in one.net_connections()]
    out, err = process.communicate(timeout=120)
    started, error, name = out.split()
    assert (started, name, err) == ("started", "script.py", "")
    assert float(error) == pytest.approx(bias_variance(Mean(), X, y).error, rel=1e-12)
    assert_gone(children)


@pytest.mark.system
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_saves_the_checkpoint_and_leaves_no_process(tmp_path, signal_number):
    process, children = unguarded_script(tmp_path, 10_000)
    until(lambda: sum(log.stat().st_size for log in tmp_path.glob("fit-*")) > 70, "enough fits to save")
    (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    _, err = process.communicate(timeout=60)
    assert err.count("Traceback") == (signal_number == signal.SIGINT), err
    assert_gone(children)
    saved = load(tmp_path / "run")
    assert_same(saved, bias_variance(Mean(), X, y, n_resamples=saved.n_resamples))
    assert not (tmp_path / "run" / "lock.json").exists()


@pytest.mark.system
def test_a_killed_script_leaves_no_process_and_no_copy_of_its_data(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    process, children = unguarded_script(tmp_path, 10_000)
    process.kill()
    process.communicate(timeout=60)
    assert_gone(children)
    assert list(tmp_path.glob("scratch/*")) == []
