"""A cluster whose workers are jobs of SLURM, PBS, SGE or LSF, and whose scheduler is in this process.

dask-jobqueue writes the jobs. They are submitted and watched here, because its clusters only log a refusal,
and wait for ever for a job that died before its workers joined.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
from distributed import Scheduler, SchedulerPlugin, Security, SpecCluster

from daskboot.cluster.batch.jobs import Jobs, WorkerTracker
from daskboot.cluster.batch.jobscript import CERTIFICATE_FILE, KEY_FILE, JobRequest
from daskboot.cluster.connection import connected, silenced
from daskboot.cluster.dashboard import PrivateDashboard
from daskboot.cluster.key import Key
from daskboot.cluster.monitor import ClusterMonitor
from daskboot.cluster.settings import tuning
from daskboot.errors import ClusterError, InputError


@contextmanager
def batch_cluster(request: JobRequest, tell: Callable[[str], None]) -> Iterator[ClusterMonitor]:
    with ExitStack() as stack:
        stack.enter_context(silenced())
        stack.enter_context(dask.config.set(tuning()))
        folder = Path(stack.enter_context(_shared_folder(request)))
        key = Key.new()
        (folder / CERTIFICATE_FILE).write_text(key.certificate)
        (folder / KEY_FILE).touch(0o600)
        (folder / KEY_FILE).write_text(key.private)
        tracker = WorkerTracker()
        dashboard = PrivateDashboard()
        cluster = stack.enter_context(_scheduler(request, key.security(), [tracker, dashboard]))
        address = cluster.scheduler.contact_address or cluster.scheduler_address
        client = stack.enter_context(connected(cluster))
        jobs = stack.enter_context(closing(Jobs(request, address, folder, tracker, tell)))
        yield ClusterMonitor(client, jobs.maintain, dashboard.link(dashboard.port))


def _shared_folder(request: JobRequest) -> TemporaryDirectory[str]:
    """For the run's key and its jobs' logs. Only this user can enter it."""
    parent = request.folder_setting("shared-temp-directory") or Path.cwd()
    try:
        return TemporaryDirectory(prefix=".daskboot-", dir=str(parent), ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot write the workers' key to {parent}: {error.strerror}. Start in a "
            f"shared folder, or name one in Dask's jobqueue.{request.system}.shared-temp-directory."
        ) from error


def _scheduler(request: JobRequest, security: Security, plugins: list[SchedulerPlugin]) -> SpecCluster:
    site = request.setting("scheduler-options") or {}
    options = {"dashboard_address": "127.0.0.1:0", **site}
    options |= {"protocol": "tls", "security": security, "plugins": plugins}
    if "host" not in site:
        options.setdefault("interface", request.setting("interface"))
    try:
        return SpecCluster(scheduler={"cls": Scheduler, "options": options}, security=security)
    except RuntimeError as error:
        raise ClusterError(f"{error} See jobqueue.{request.system} in Dask's configuration.") from error
