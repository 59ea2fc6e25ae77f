import os
import signal
from functools import cache

import pytest
from threadpoolctl import ThreadpoolController

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MPLBACKEND"] = "agg"


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no test process is left to run one alone at the end."""
    items.sort(key=lambda item: item.path.parent.name != "system")


@pytest.fixture(scope="session", autouse=True)
def signals_are_heard():
    """A shell's `&` and `nohup` have them ignored, and the processes that tests interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def client():
    """Two worker processes of two threads each, shared by the tests that do them no harm."""
    from distributed import Client, LocalCluster

    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def tally_starts_as_in_a_fresh_process(request, monkeypatch):
    """Collecting any engine's tests imports its kernels, which switches `dual` functions to their compiled form."""
    monkeypatch.setattr("daskboot.jit._compiling", "engines" in request.node.nodeid.split("/"))


@pytest.fixture(autouse=True)
def reference_fits_take_one_thread(request):
    """Idle OpenMP and BLAS threads spin, which beside another test process makes a small fit ten times slower."""
    if not {"engines", "differential", "models", "preparation"} & set(request.node.nodeid.split("/")):
        yield
        return
    with _thread_pools().limit(limits=1):
        yield


@cache
def _thread_pools():
    import sklearn.ensemble  # noqa: F401

    return ThreadpoolController()


@pytest.fixture
def one_core(monkeypatch):
    """For a test that watches its model's fits, or patches daskboot: all fits then stay in this process."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(autouse=True)
def no_core_is_spare_for_compiling(request, monkeypatch):
    """The other test process has it."""
    if request.path.name != "test_compiling.py":
        monkeypatch.setattr("daskboot.api.compiling.cpu_count", lambda: 1)
