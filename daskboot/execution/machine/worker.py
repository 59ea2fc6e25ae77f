"""What a worker of the kept cluster does for a call."""

import pickle
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from daskboot.cluster.versions import Versions, installed, require_same
from daskboot.execution.context import WorkerContext
from daskboot.execution.machine.claims import Claimant
from daskboot.execution.machine.user_code import CallerEnvironment
from daskboot.models.confine import confined
from daskboot.plan import Pass
from daskboot.stats.tally import Tally, merge

JOB_FILE = "job.pickle"
PROGRESS_FILE = "progress"  # It grows by a byte for each replicate.
RELEASE_SECONDS = 0.5  # at most, from the end of a call to the release of its rows

_contexts: dict[Path, WorkerContext] = {}


@dataclass(frozen=True)
class Assignment:
    folder: Path  # of the call, which removes it at its end
    environment: CallerEnvironment
    versions: Versions
    passes: tuple[Pass, ...]
    shares: dict[int, range]


@dataclass(frozen=True)
class Contribution:
    tally: Tally
    n_shares: int


def help_with(assignment: Assignment, claimant: Claimant) -> Contribution | None:
    """Run all the shares that can still be claimed."""
    context = _context(assignment)
    total = None
    n_shares = 0
    with confined():
        with context.fitting():
            context.drivers(assignment.passes)  # Before any claim, so that nobody waits for this worker to get ready.
        for index, share in assignment.shares.items():
            if claimant.claim(index):
                tally = context.tally(assignment.passes, share)
                total = tally if total is None else merge(total, tally)
                n_shares += 1
    return None if total is None else Contribution(total, n_shares)


def _context(assignment: Assignment) -> WorkerContext:
    folder = assignment.folder
    if folder not in _contexts:
        require_same(assignment.versions, installed(), "A local worker")  # A package may have been upgraded.
        assignment.environment.adopt()
        with open(folder / JOB_FILE, "rb") as file:
            context = WorkerContext(pickle.load(file))
        context.on_batch = partial(_report_progress, folder)
        _contexts[folder] = context
        threading.Thread(target=_release_after_call, args=(folder,), daemon=True).start()
    return _contexts[folder]


def _report_progress(folder: Path, n_replicates: float) -> None:
    """Once the call is over this fails, which stops the task."""
    with open(folder / PROGRESS_FILE, "ab") as file:
        file.write(bytes(int(n_replicates)))


def _release_after_call(folder: Path) -> None:
    while (folder / JOB_FILE).exists():
        time.sleep(RELEASE_SECONDS)
    del _contexts[folder]
