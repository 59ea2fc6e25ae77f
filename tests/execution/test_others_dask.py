"""Clusters and clients that daskboot did not start."""

import asyncio
import logging

import pytest
from distributed import Client, LocalCluster, get_client
from distributed import versions as dask_versions

from daskboot import ClusterError, InputError, bias_variance
from daskboot.cluster.connection import silenced
from daskboot.cluster.monitor import ClusterMonitor
from daskboot.execution.remote import Remote
from tests.execution.test_graph import X, assert_same, y
from tests.helpers import Mean
from tests.servers.processes import until

IN_THIS_PROCESS = {
    "processes": False,
    "threads_per_worker": 1,
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def run(**where):
    return bias_variance(Mean(), X, y, n_resamples=12, **where)


@pytest.fixture
def one_thread():
    with LocalCluster(n_workers=1, **IN_THIS_PROCESS) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_an_adaptive_cluster_with_no_workers_is_made_to_grow():
    with LocalCluster(n_workers=0, **IN_THIS_PROCESS) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=10)
        assert_same(run(client=cluster), run())


@pytest.mark.parametrize("given", [False, True])
def test_a_call_in_a_task_that_has_a_client_finishes_on_the_only_thread(one_thread, given):
    def task():
        own = get_client()
        return run(client=own if given else None).error

    assert one_thread.submit(task).result(timeout=60) == pytest.approx(run().error, rel=1e-12)


def test_an_asynchronous_client_is_ignored_unless_given_and_can_be_used_from_a_thread():
    async def notebook():
        async with (
            LocalCluster(n_workers=1, asynchronous=True, **IN_THIS_PROCESS) as cluster,
            Client(cluster, asynchronous=True) as client,
        ):
            with pytest.raises(InputError, match="to_thread"):
                run(client=client)
            return run(), await asyncio.to_thread(run, client=client)

    expected = run()
    for found in asyncio.run(notebook()):
        assert_same(found, expected)


@pytest.mark.parametrize("place", ["scheduler", "worker"])
def test_another_python_is_named_before_any_bytecode_is_sent(one_thread, place):
    def report(**_):
        return {"packages": dask_versions.get_versions()["packages"] | {"python": "3.9.2.final.0"}}

    def run_bytecode(**_):
        raise SystemError("unknown opcode")

    cluster = one_thread.cluster
    server = cluster.scheduler if place == "scheduler" else cluster.workers[0]
    server.handlers.update(versions=report, run_function=run_bytecode, run=run_bytecode)
    with pytest.raises(ClusterError, match=rf"(?i){place}.* has Python 3\.9\. Install Python 3\.1\d there"):
        run(client=one_thread)


def test_the_job_of_a_client_that_vanishes_is_taken_off_the_workers(one_thread):
    (worker,) = one_thread.cluster.workers.values()
    with Client(one_thread.cluster, set_as_default=False) as vanishing:
        Remote(ClusterMonitor(vanishing), b"job", "model")
        (name,) = (name for name in worker.plugins if name.startswith("daskboot"))
    until(lambda: name not in worker.plugins, "the job to be removed", 30)
    assert name not in one_thread.cluster.scheduler.plugins


def test_silences_that_overlap_leave_the_logging_as_it_was():
    logger = logging.getLogger("distributed")
    level = logger.level
    first, second = silenced(), silenced()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert logger.level > logging.CRITICAL
    second.__exit__(None, None, None)
    assert logger.level == level
