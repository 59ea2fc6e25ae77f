"""A cluster whose workers are jobs of SLURM, PBS, SGE or LSF, and whose scheduler is in this process.

dask-jobqueue writes the jobs. They are submitted and watched here, because its clusters only log a refusal,
and wait for ever for a job that died before its workers joined.
"""

import os
import re
import shlex
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
from distributed import Scheduler, SchedulerPlugin, Security, SpecCluster

from daskboot.errors import ClusterError, InputError
from daskboot.execution.remote import Watch, connected, silenced
from daskboot.launch.batch.jobscript import SYSTEMS, Request
from daskboot.launch.size import tuning

TRIES = 3  # failures in a row, after which no more jobs are submitted until workers join again
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 30.0  # between listings of the queue, which sites ask to keep rare
LAG_SECONDS = 60.0  # A new job may take this long to be listed, and the log of an ended one to appear.
QUIET_SECONDS = 10.0  # A longer wait for the first worker is explained.
LOG_LINES = 5


@contextmanager
def batch_cluster(request: Request, tell: Callable[[str], None]) -> Iterator[Watch]:
    with ExitStack() as stack:
        stack.enter_context(silenced())
        stack.enter_context(dask.config.set(tuning()))
        folder = Path(stack.enter_context(_shared_folder(request)))
        security, roll = Security.temporary(), Roll()
        (folder / "certificate.pem").write_text(security.tls_worker_cert)
        (folder / "key.pem").touch(0o600)
        (folder / "key.pem").write_text(security.tls_worker_key)
        cluster = stack.enter_context(_scheduler(request, security, roll))
        address = cluster.scheduler.contact_address or cluster.scheduler_address
        client = stack.enter_context(connected(cluster))
        jobs = stack.enter_context(closing(Jobs(request, address, folder, roll, tell)))
        watch = Watch(client, jobs.keep_up)
        watch.link = watch.link and f"http://127.0.0.1:{cluster.scheduler.http_server.port}/status"
        yield watch


class Roll(SchedulerPlugin):
    """Knows which jobs have, or once had, a process in the cluster."""

    def __init__(self) -> None:
        self.job_at: dict[str, str] = {}
        self.joined: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.job_at[worker] = job = str(scheduler.workers[worker].name).partition("-")[0]
        self.joined.add(job)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        self.job_at.pop(worker, None)


class Jobs:
    """Holds the number of jobs: one that leaves the queue, for whatever reason, is replaced."""

    def __init__(self, request: Request, scheduler: str, folder: Path, roll: Roll, tell: Callable[[str], None]) -> None:
        self._request, self._scheduler, self._folder, self._roll = request, scheduler, folder, roll
        self._names = (f"job{serial}" for serial in count())
        self._ids: dict[str, str] = {}  # the batch system's number for each name
        self._submitted: dict[str, float] = {}
        self._tell, self._tell_at = tell, time.monotonic() + QUIET_SECONDS
        self._present: set[str] = set()
        self._failures, self._trouble = 0, ""
        self._pause = FIRST_PAUSE
        self._list_at, self._submit_at = time.monotonic() + FIRST_PAUSE, 0.0

    def keep_up(self) -> bool:
        """Whether workers are on their way. Raises once there are none, and more jobs would not help."""
        present = set(self._roll.job_at.copy().values())
        if present - self._present:
            self._failures = 0
        if present != self._present:
            self._present, self._pause = present, FIRST_PAUSE
            self._list_at = min(self._list_at, time.monotonic() + FIRST_PAUSE)
        if self._ids.keys() - present and time.monotonic() > self._list_at:
            self._forget_ended()
        self._submit_missing()
        if self._given_up and not present and not (self._ids and self._roll.joined):
            raise ClusterError(self._trouble)
        if not self._roll.joined and time.monotonic() > self._tell_at:
            self._tell(f"{len(self._ids)} submitted. The run begins when the first one starts.")
            self._tell_at = inf
        return True

    def close(self) -> None:
        if self._ids:
            with suppress(ClusterError):  # Some may have ended. Any others end when they find no scheduler.
                self._call([*shlex.split(SYSTEMS[self._request.system].job.cancel_command), *self._ids.values()])

    @property
    def _given_up(self) -> bool:
        return self._failures >= (TRIES if self._roll.joined else 1)

    def _forget_ended(self) -> None:
        self._pause = min(1.5 * self._pause, LONGEST_PAUSE)
        self._list_at = time.monotonic() + self._pause
        queued = self._queued()
        for name, number in list(self._ids.items()):
            if number in queued or name in self._present:
                continue
            if name in self._roll.joined:
                del self._ids[name]
                self._failures = 0  # Under a limit on jobs, there is room again.
            elif (log := self._log(number)) or time.monotonic() > self._submitted[name] + LAG_SECONDS:
                del self._ids[name]
                self._fail(f"Job {number} ended before its workers joined. {self._why(log)}")

    def _queued(self) -> list[str]:
        try:
            return re.findall(r"^\s*(\d+)", self._call(self._request.listing), re.MULTILINE)
        except ClusterError as error:
            if "No unfinished job found" in str(error):  # LSF takes an empty list for a failure.
                return []
            warnings.warn(f"Jobs that end are not replaced until the queue can be listed. {error}", stacklevel=1)
            return list(self._ids.values())

    def _submit_missing(self) -> None:
        began = time.monotonic()  # A second at a time, so that the run goes on while many are submitted.
        while len(self._ids) < self._request.size.workers and not self._given_up:
            if not self._submit_at <= time.monotonic() < began + 1:
                return
            name = next(self._names)
            try:
                self._ids[name], self._submitted[name] = self._submit(name), time.monotonic()
            except ClusterError as error:
                self._submit_at = time.monotonic() + LONGEST_PAUSE
                self._fail(str(error))

    def _submit(self, name: str) -> str:
        keys = (str(self._folder / file) for file in ("certificate.pem", "key.pem"))
        job = self._request.job(name, self._scheduler, *keys)
        command, script = shlex.split(job.submit_command), job.job_script()
        if self._request.setting("use-stdin"):
            answer = self._call(command, script)
        else:
            (self._folder / "job.sh").write_text(script)
            answer = self._call([*command, str(self._folder / "job.sh")])
        if not (number := re.search(job.job_id_regexp, answer)):
            raise ClusterError(f"{command[0]} gave no job number: {answer}")
        return number["job_id"]

    def _fail(self, trouble: str) -> None:
        self._failures, self._trouble = self._failures + 1, trouble
        if self._present:
            warnings.warn(f"The run goes on with fewer workers for now. {trouble}", stacklevel=1)

    def _log(self, number: str) -> list[str]:
        return [
            line
            for log in (self._folder / self._request.log_folder).glob(f"*{number}*")
            if number in re.findall(r"\d+", log.name)
            for line in log.read_text(errors="replace").splitlines()
            if line.strip()
        ]

    def _why(self, log: list[str]) -> str:
        settings = f"Dask's jobqueue.{self._request.system}"
        if not log:
            return (
                f"It left no log: it was cancelled, or its node cannot write to {self._folder.parent}. "
                f"{settings}.shared-temp-directory names another shared folder."
            )
        if any("Timed out" in line for line in log):
            return f"Its node cannot reach {self._scheduler}. Name a shared network in {settings}.interface."
        return f"Its log ends: {' | '.join(log[-LOG_LINES:])}"

    def _call(self, command: list[str], text: str = "") -> str:
        try:
            done = subprocess.run(
                command, input=text, cwd=self._folder, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise ClusterError(
                f"Cannot run {command[0]}: {error.strerror}. --cluster {self._request.system} works on a "
                "machine that can submit jobs, such as a login node."
            ) from error
        if done.returncode:
            raise ClusterError(f"{command[0]} refused: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout


def _shared_folder(request: Request) -> TemporaryDirectory[str]:
    """For the run's key and its jobs' logs. Only this user can enter it."""
    parent = os.path.expanduser(os.path.expandvars(request.setting("shared-temp-directory") or "."))
    try:
        return TemporaryDirectory(prefix=".daskboot-", dir=os.path.abspath(parent), ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot write the workers' key to {os.path.abspath(parent)}: {error.strerror}. Start in a "
            f"shared folder, or name one in Dask's jobqueue.{request.system}.shared-temp-directory."
        ) from error


def _scheduler(request: Request, security: Security, roll: Roll) -> SpecCluster:
    site = request.setting("scheduler-options") or {}
    options = {"dashboard_address": "127.0.0.1:0", **site, "protocol": "tls", "security": security}
    if "host" not in site:
        options.setdefault("interface", request.setting("interface"))
    try:
        return SpecCluster(scheduler={"cls": Scheduler, "options": options | {"plugins": [roll]}}, security=security)
    except RuntimeError as error:
        raise ClusterError(f"{error} See jobqueue.{request.system} in Dask's configuration.") from error
