"""A cluster on Kubernetes that is used from outside."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import dask

from daskboot.cluster.connection import connected, silenced
from daskboot.cluster.dashboard import PrivateDashboard
from daskboot.cluster.key import Key
from daskboot.cluster.kubernetes.forward import forwarded
from daskboot.cluster.kubernetes.job import POLL_SECONDS, DeployedJob, Unreachable
from daskboot.cluster.kubernetes.manifests import DASHBOARD_PORT, PORT, PodOptions, manifests
from daskboot.cluster.kubernetes.pods import SCHEDULER, WORKER, Status
from daskboot.cluster.monitor import ClusterMonitor, explained
from daskboot.cluster.versions import require_same_on_cluster
from daskboot.errors import ClusterError

_RUNNER_COMMAND = ["python", "-m", "daskboot.cluster.kubernetes.idle_shutdown"]


@contextmanager
def kubernetes_cluster(options: PodOptions, tell: Callable[[str], None]) -> Iterator[ClusterMonitor]:
    key = Key.new()
    with ExitStack() as stack:
        stack.enter_context(silenced())
        stack.enter_context(dask.config.set(key.settings()))
        job = DeployedJob(manifests(options, _RUNNER_COMMAND, files={}, key=key), tell)
        stack.callback(job.delete)
        scheduler = job.follow(_ready_scheduler)
        port = stack.enter_context(forwarded(job.namespace, scheduler, PORT))
        client = stack.enter_context(connected(f"tls://127.0.0.1:{port}"))
        dashboard = PrivateDashboard()
        with explained():
            require_same_on_cluster(client)
            client.register_plugin(dashboard)  # before anyone here can reach the dashboard
        link = dashboard.link(stack.enter_context(forwarded(job.namespace, scheduler, DASHBOARD_PORT)))
        polled_at = 0.0
        starting = True

        def expects_workers() -> bool:
            nonlocal polled_at, starting
            if not monitor.threads and time.monotonic() > polled_at + POLL_SECONDS:
                with suppress(Unreachable):
                    starting = not job.poll().ready(WORKER)
                polled_at = time.monotonic()
            return starting

        monitor = ClusterMonitor(client, expects_workers, link)
        yield monitor


def _ready_scheduler(status: Status) -> str | None:
    """The name of the scheduler's Pod, once it is ready."""
    if ending := status.ending():
        raise ClusterError(f"The cluster's runner Pod ended before the run began. {ending.log_tail}")
    ready = status.ready(SCHEDULER)
    return ready[0]["metadata"]["name"] if ready else None
