"""A scheduler, its workers and a client, each in a network namespace of its own, joined by a bridge."""

from contextlib import ExitStack

import pytest

from tests.servers.processes import certificate, inside, network_namespace, output, running, until
from tests.system.study import assert_same

pytestmark = pytest.mark.system
WORKERS = ("kept", "cut")
HOSTS = ("scheduler", *WORKERS, "client")


@pytest.fixture
def network():
    """Nothing is added to the machine's own namespace, so none of this can reach it or be reached."""
    with ExitStack() as stack:
        for host in ("switch", *HOSTS):
            stack.enter_context(network_namespace(host))

        def ip(host, command):
            output(*inside(host), "ip", *command.split())

        ip("switch", "link add name hub up type bridge")
        for number, host in enumerate(HOSTS, 1):
            ip("switch", f"link add name {host} type veth peer name cable netns {inside(host)[-1]}")
            ip("switch", f"link set dev {host} master hub up")
            ip(host, f"address add 10.0.0.{number}/24 dev cable")
            ip(host, "link set dev cable up")
        for number in range(2, 2 + len(WORKERS)):  # As behind Dask Gateway, the client can reach only the scheduler.
            ip("client", f"route add unreachable 10.0.0.{number}")
        yield ip


def test_a_client_that_reaches_no_worker_gets_its_answer_though_one_is_cut_off(
    network, study, laptop, tmp_path, monkeypatch
):
    cert, key = certificate(tmp_path)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", str(cert))
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", str(cert))
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY", str(key))
    for wait in ("TCP", "CONNECT"):  # Dask's own 30 s would only make the test longer.
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TIMEOUTS__{wait}", "11s")
    file, log = tmp_path / "scheduler.json", tmp_path / "cluster.log"

    def start(host, *command):
        shared = ["--protocol=tls", "--interface=cable", f"--scheduler-file={file}", "--no-dashboard"]
        return study.stack.enter_context(running([*inside(host), "dask", *command, *shared], log))

    start("scheduler", "scheduler")
    workers = {host: start(host, "worker", "--nthreads=1", "--no-nanny") for host in WORKERS}
    until(lambda: log.read_text().count("Registered to") == 2, "both workers")
    study.brake_half_way()
    run = study.start(*inside("client"), "daskboot", "run", *study.arguments(), "--scheduler", file)
    study.await_half_way(run, 2)
    network("switch", "link set dev cut nomaster")  # Its packets vanish, and neither end is told.
    study.release()

    assert_same(run.answer(), laptop)
    assert set(study.fitters()) == {str(worker.pid) for worker in workers.values()}
    assert len(study.fitters()) > laptop["n_resamples"]  # Its last fits were lost, and made again.
