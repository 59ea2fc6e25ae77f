"""A control group can limit workers of which Dask believes that they have the whole machine."""

import pytest
from distributed import Client, LocalCluster

from daskboot import InputError, bias_variance
from daskboot.execution import memory
from tests.helpers import Mean, friedman

GB = 10**9


@pytest.mark.parametrize(
    ("limit_in_dask", "groups", "share"),
    [
        (64 * GB, [{"job": 8 * GB}] * 4, 2 * GB),
        (0, [{"job": 8 * GB, "task 1": 3 * GB}, {"job": 8 * GB, "task 2": 5 * GB}], 3 * GB),
        (0, [{"one node": 8 * GB}, {"another": 8 * GB}], 8 * GB),
        (GB, [{"job": 8 * GB}, {}], GB),
    ],
)
def test_the_workers_of_a_control_group_share_its_limit(limit_in_dask, groups, share):
    assert memory.of_worker(limit_in_dask, groups) == memory.of_worker(share)


def test_a_run_heeds_a_limit_that_only_its_workers_control_group_has(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/memory.max").write_text("100000000\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    memory.system_limit()  # It is cached, and must not keep this test's limit.
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(InputError, match="0 MB to spare"),
    ):
        bias_variance(Mean(), *friedman(), n_resamples=2, client=client)
