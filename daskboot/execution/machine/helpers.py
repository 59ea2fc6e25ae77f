"""One call's use of the kept cluster's workers. The call never waits for a worker that has claimed nothing."""

import pickle
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from daskboot.cluster.local.kept import call_pickled, kept
from daskboot.cluster.versions import installed
from daskboot.errors import FitError, crash_report
from daskboot.execution.machine.claims import Claimant, SharedStretch
from daskboot.execution.machine.user_code import CallerEnvironment, dump_with_user_code
from daskboot.execution.machine.worker import JOB_FILE, PROGRESS_FILE, Assignment, help_with
from daskboot.job import Job

if TYPE_CHECKING:
    from distributed import Future as DaskFuture

DYING_SECONDS = 2.0  # between the end of a worker's connections and that of its process
# The statuses of a worker that was ended from outside, and not by its model.
_ENDED_FROM_OUTSIDE = {-signal.SIGTERM, -getattr(signal, "SIGKILL", signal.SIGTERM)}


@dataclass(frozen=True)
class Invitation:
    """To one worker, for one stretch."""

    stretch: SharedStretch
    assignment: Assignment
    worker: int
    process: "subprocess.Popen[str]"
    claimant: Claimant


class Helpers:
    """`redo` is given a share that a worker claimed and lost, and `fail` an error that ends the run."""

    def __init__(
        self, job: Job, n_workers: int, redo: Callable[[SharedStretch, int], None], fail: Callable[[Exception], None]
    ) -> None:
        self._job = job
        self._n_workers = n_workers
        self._redo = redo
        self._fail = fail
        self._environment = CallerEnvironment.current()
        self._serials = count()
        self._lock = threading.RLock()
        self._pending: dict[DaskFuture, Invitation] = {}
        self._closed = False
        with ExitStack() as stack:
            self._cluster = stack.enter_context(kept.borrowed(n_workers))
            self._folder = Path(tempfile.mkdtemp(dir=self._cluster.folder))
            stack.callback(shutil.rmtree, self._folder, ignore_errors=True)
            (self._folder / PROGRESS_FILE).touch()
            with open(self._folder / JOB_FILE, "wb") as file:
                dump_with_user_code(replace(job, source=job.source.for_workers()), file)
            self._resources = stack.pop_all()

    @property
    def n_done(self) -> int:
        return (self._folder / PROGRESS_FILE).stat().st_size

    def invite(self, stretch: SharedStretch) -> None:
        self._cluster.grow(self._n_workers)
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        assignment = Assignment(self._folder, self._environment, installed(), stretch.passes, stretch.open(folder))
        for worker in range(min(self._n_workers, len(assignment.shares))):
            claimant = Claimant(folder, f"worker-{next(self._serials)}")
            invitation = Invitation(stretch, assignment, worker, self._cluster.workers[worker], claimant)
            self._cluster.client.add_done_callback(partial(self._send, invitation))

    def check(self) -> None:
        """Dask would wait for ever to redo a task whose worker died between finishing it and handing it over."""
        for future, invitation in self._pending.copy().items():
            if invitation.process.poll() is not None:
                self._handle_loss(future)

    def close(self, end_fits: bool) -> None:
        """Workers stop after their current batch. With `end_fits`, those that are in one are ended at once."""
        with self._lock:
            self._closed = True
            for future, invitation in self._pending.items():
                if end_fits and invitation.claimant.revoke():
                    invitation.process.kill()
                future.release()
            self._pending.clear()
        self._resources.close()

    def _send(self, invitation: Invitation, _: object = None) -> None:
        with self._lock, suppress(Exception):  # With no cluster, the caller does all the work.
            if not self._closed and invitation.stretch.unclaimed:
                invitation.claimant.register()
                future = self._cluster.client.result().submit(
                    call_pickled,
                    pickle.dumps(partial(help_with, invitation.assignment, invitation.claimant)),
                    key=f"replicates-{self._folder.name}-{invitation.claimant.name}",
                    workers=[str(invitation.worker)],
                )
                self._pending[future] = invitation
                future.add_done_callback(self._receive)

    def _receive(self, future: "DaskFuture") -> None:
        try:
            contribution = future.result()
        except FitError as error:
            self._fail(error)
        except BaseException:  # The worker has died, cannot load the model, or has lost its scheduler.
            self._handle_loss(future)
        else:
            if (invitation := self._take_invitation(future)) and contribution:
                invitation.stretch.deliver(contribution.tally, contribution.n_shares)

    def _take_invitation(self, future: "DaskFuture") -> Invitation | None:
        """Only the first to ask gets the invitation, so that its shares are counted once."""
        with self._lock:
            future.release()
            return self._pending.pop(future, None)

    def _handle_loss(self, future: "DaskFuture") -> None:
        if invitation := self._take_invitation(future):
            try:
                self._recover(invitation)
            except Exception as error:
                self._fail(error)

    def _recover(self, invitation: Invitation) -> None:
        lost = invitation.claimant.revoke()
        if not lost:
            return
        with suppress(subprocess.TimeoutExpired):
            invitation.process.wait(DYING_SECONDS)
        status = invitation.process.returncode
        if status is not None and status not in _ENDED_FROM_OUTSIDE and self._cluster.alive:
            raise FitError(crash_report(status, self._job.model_names))
        for index in lost:
            self._redo(invitation.stretch, index)
        if status is not None and self._cluster.alive:
            self._cluster.grow(self._n_workers)
            successor = Claimant(invitation.claimant.folder, f"worker-{next(self._serials)}")
            self._send(replace(invitation, process=self._cluster.workers[invitation.worker], claimant=successor))
