"""Keeping up the number of a run's jobs, and explaining those that fail."""

import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import inf
from pathlib import Path

from distributed import Scheduler, SchedulerPlugin

from daskboot.cluster.batch.jobscript import JobRequest
from daskboot.cluster.batch.queue import BatchQueue, JobId
from daskboot.errors import ClusterError

MAX_FAILURES = 3  # in a row, after which no more jobs are submitted until workers join again
# Sites ask that the queue be listed rarely, so the pause between listings grows while nothing changes.
FIRST_PAUSE = 2.0
LONGEST_PAUSE = 30.0
PAUSE_GROWTH = 1.5
LAG_SECONDS = 60.0  # A new job may take this long to be listed, and the log of an ended one to appear.
QUIET_SECONDS = 10.0  # A longer wait for the first worker is explained.
SUBMITTING_SECONDS = 1.0  # at a time, so that the run goes on while many jobs are submitted
LOG_LINES = 5


class WorkerTracker(SchedulerPlugin):
    """Knows which workers have, or once had, a process in the cluster."""

    def __init__(self) -> None:
        self.ever_joined: set[str] = set()
        self._worker_at: dict[str, str] = {}  # by the address of a process

    def present(self) -> set[str]:
        return set(self._worker_at.copy().values())  # The scheduler's thread changes the dict.

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        name = str(scheduler.workers[worker].name).partition("-")[0]
        self._worker_at[worker] = name
        self.ever_joined.add(name)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        self._worker_at.pop(worker, None)


@dataclass(frozen=True)
class Submission:
    job: JobId
    time: float


class Jobs:
    """Keeps up the number of jobs: a job that leaves the queue, for whatever reason, is replaced."""

    def __init__(
        self, request: JobRequest, scheduler: str, folder: Path, tracker: WorkerTracker, tell: Callable[[str], None]
    ) -> None:
        self._request = request
        self._scheduler = scheduler
        self._folder = folder
        self._tracker = tracker
        self._tell = tell
        self._queue = BatchQueue(request, folder)
        self._names = (f"job{serial}" for serial in count())
        self._submitted: dict[str, Submission] = {}  # by the name of the worker
        self._present: set[str] = set()
        self._n_failures = 0
        self._last_failure = ""
        self._pause = FIRST_PAUSE
        self._list_at = time.monotonic() + FIRST_PAUSE
        self._explain_at = time.monotonic() + QUIET_SECONDS
        self._submit_at = 0.0

    def maintain(self) -> bool:
        """Whether workers are on their way. Raises once there are none, and more jobs would not help."""
        self._note_workers()
        absent = self._submitted.keys() - self._present
        if absent and time.monotonic() > self._list_at:
            self._forget_ended(absent)
        self._submit_missing()
        began = bool(self._tracker.ever_joined)
        worth_waiting = began and self._submitted
        if self._given_up and not self._present and not worth_waiting:
            raise ClusterError(self._last_failure)
        if not began and time.monotonic() > self._explain_at:
            self._tell(f"{len(self._submitted)} submitted. The run begins when the first one starts.")
            self._explain_at = inf
        return True

    def close(self) -> None:
        self._queue.close()

    @property
    def _given_up(self) -> bool:
        """Until a job has worked, one failure is taken to show a mistake in the request."""
        allowed = MAX_FAILURES if self._tracker.ever_joined else 1
        return self._n_failures >= allowed

    def _note_workers(self) -> None:
        present = self._tracker.present()
        if present - self._present:
            self._n_failures = 0
        if present != self._present:
            self._present = present
            self._pause = FIRST_PAUSE
            self._list_at = min(self._list_at, time.monotonic() + FIRST_PAUSE)

    def _forget_ended(self, absent: set[str]) -> None:
        self._pause = min(PAUSE_GROWTH * self._pause, LONGEST_PAUSE)
        self._list_at = time.monotonic() + self._pause
        try:
            unfinished = self._queue.unfinished()
            for name in sorted(absent):
                self._judge(name, unfinished.get(self._submitted[name].job))
        except ClusterError as error:
            warnings.warn(f"Jobs that end are not replaced until the queue can be listed. {error}", stacklevel=1)

    def _judge(self, name: str, listed_as: str | None) -> None:
        """Decide what has become of a worker that has no process in the cluster."""
        submission = self._submitted[name]
        job = submission.job
        if listed_as is not None:
            if reason := self._queue.cancel_if_broken(job, listed_as):
                self._forget(name)
                self._fail(f"Job {job.number} could not start: {reason}")
        elif name in self._tracker.ever_joined:
            self._forget(name)
            self._n_failures = 0  # Under a limit on jobs, there is room again.
        elif (log := self._log(job)) or time.monotonic() > submission.time + LAG_SECONDS:
            self._forget(name)
            self._fail(f"Job {job.number} ended before its workers joined. {self._explain(log)}")

    def _forget(self, name: str) -> None:
        self._queue.forget(self._submitted.pop(name).job)

    def _submit_missing(self) -> None:
        deadline = time.monotonic() + SUBMITTING_SECONDS
        while len(self._submitted) < self._request.size.workers and not self._given_up:
            if not self._submit_at <= time.monotonic() < deadline:
                return
            name = next(self._names)
            try:
                job = self._queue.submit(self._request.script(name, self._scheduler, self._folder))
                self._submitted[name] = Submission(job, time.monotonic())
            except ClusterError as error:
                self._submit_at = time.monotonic() + LONGEST_PAUSE
                self._fail(str(error))

    def _fail(self, reason: str) -> None:
        self._n_failures += 1
        self._last_failure = reason
        if self._present:
            warnings.warn(f"The run goes on with fewer workers for now. {reason}", stacklevel=1)

    def _log(self, job: JobId) -> list[str]:
        """With standard error last: LSF ends the other file with a summary of the job, which hides the cause."""
        lines = []
        files = (self._folder / self._request.log_folder).glob(f"*{job.number}*")
        for file in sorted(files, key=lambda file: file.suffix.lower().startswith(".e")):  # .err, .e123 or .ER
            if job.number in re.findall(r"\d+", file.name):
                lines += file.read_text(errors="replace").splitlines()
        return [line for line in lines if line.strip()]

    def _explain(self, log: list[str]) -> str:
        settings = f"Dask's jobqueue.{self._request.system}"
        if not log:
            return (
                f"It left no log: it was cancelled, or its node cannot write to {self._folder.parent}. "
                f"{settings}.shared-temp-directory names another shared folder."
            )
        if any("Timed out" in line for line in log):
            return f"Its node cannot reach {self._scheduler}. Name a shared network in {settings}.interface."
        return f"Its log ends: {' | '.join(log[-LOG_LINES:])}"
