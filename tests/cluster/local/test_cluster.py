"""The cluster of `--cluster local`."""

import os
import sys
import urllib.request
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError

import psutil
import pytest
from distributed import Client, Security

from daskboot import bias_variance
from daskboot.cluster.local.cluster import local_cluster
from tests.helpers import Mean, friedman


@pytest.fixture(scope="module")
def cluster():
    with mock.patch("daskboot.cluster.monitor.find_spec"), local_cluster(1) as monitor:  # a link even without bokeh
        monitor.client.wait_for_workers(1)
        yield monitor


def test_it_listens_only_on_loopback_and_only_where_it_says(cluster):
    client = cluster.client
    processes = [psutil.Process(pid) for pid in (client.run_on_scheduler(os.getpid), *client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    known = [client.scheduler.address, *client.nthreads(), cluster.link]
    assert {f"{each.laddr.ip}:{each.laddr.port}" for each in sockets} == {address.split("/")[2] for address in known}
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert not any("PRIVATE KEY" in str([each.cmdline(), each.environ()]) for each in processes)
    (folder,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
    assert Path(folder).parents[1].stat().st_mode & 0o077 == 0


def test_a_client_without_its_key_is_turned_away(cluster):
    own = cluster.client
    stranger = Security.temporary()
    stranger.tls_ca_file = own.security.tls_ca_file  # It trusts the cluster, so only the cluster can refuse.
    for address in (own.scheduler.address, *own.nthreads()):
        for where, security in ((address, stranger), (address.replace("tls:", "tcp:"), None)):
            with pytest.raises(OSError, match=r"closed|Timed out"):
                Client(where, security=security, timeout=0.2, set_as_default=False)


def test_its_web_pages_open_only_to_a_browser_that_has_followed_the_link(cluster):
    site = cluster.link.rpartition("/")[0]
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    for path in ("/status", "/json/identity.json", "/info/main/workers.html", "/metrics", "/wrong-token"):
        with pytest.raises(HTTPError, match="403"):
            browser.open(site + path)
    assert browser.open(cluster.link).url == f"{site}/status"
    assert b"Scheduler" in browser.open(f"{site}/json/identity.json").read()


def test_its_scheduler_is_spared_the_import_of_scikit_learn(cluster):
    bias_variance(Mean(), *friedman(), n_resamples=2, client=cluster.client)
    assert "sklearn" not in cluster.client.run_on_scheduler(lambda: list(sys.modules))
