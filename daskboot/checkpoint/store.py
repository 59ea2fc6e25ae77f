"""The steps of saving a run, and of opening it again."""

import re
import shutil
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from math import inf

from daskboot.checkpoint.contents import read_outcome, write_outcome
from daskboot.checkpoint.folder import PARTIAL, Folder
from daskboot.checkpoint.identity import Identity, differences
from daskboot.checkpoint.lease import LOCK, Lease
from daskboot.checkpoint.manifest import MANIFEST, Manifest, read_manifest, typed, well_formed, write_manifest
from daskboot.checkpoint.tables import Part, with_sums, write_part
from daskboot.data.types import Location
from daskboot.errors import CheckpointError
from daskboot.outcome import Outcome
from daskboot.plan import Plan
from daskboot.stats.tally import Tally

SAVE_SECONDS = 2.0  # the least time between saves
SAVE_SHARE = 0.03  # the most of a run's time that saves take
_SAVE = re.compile(r"save-[0-9a-f]{12}")
_UNSAVED = re.compile(r"unsaved-(\d+)")


class Checkpoint:
    """A folder that this run holds. Each save goes to a new subfolder, and counts once the manifest names it."""

    def __init__(self, folder: Folder, lease: Lease, identity: Identity, manifest: Manifest) -> None:
        self.folder = folder
        self._lease = lease
        self._identity = identity
        self._manifest = manifest
        self._next_save = time.monotonic() + SAVE_SECONDS

    @property
    def n_done(self) -> int:
        return self._manifest["n_resamples"]

    @property
    def knows_models(self) -> bool:
        """Whether the stored identity has the models' parameters."""
        return self._manifest["identity"].get("models") is not None

    def outcome(self) -> Outcome:
        return read_outcome(self.folder, self._manifest)

    def tally(self, window: range | None) -> Tally:
        """With the sums of a window's rows in memory, or with all sums left in their files."""
        tally = replace(self.outcome().tally, stored=tuple(self._manifest["parts"]))
        return tally if window is None else with_sums(self.folder, tally, window)

    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Time a save, and put the next one off so far that saving takes a small share of the run's time."""
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._next_save = ended + max(SAVE_SECONDS, (ended - began) / SAVE_SHARE)

    @contextmanager
    def new_save(self) -> Iterator[str]:
        """The subfolder for the next save. On the way out, the saves that the manifest does not name are removed."""
        try:
            yield f"save-{uuid.uuid4().hex[:12]}"
        except BaseException:
            # A request that an object store has not answered may yet go through. There the next save tidies up.
            if self.folder.is_local:
                self._remove_other_saves()
            raise
        self._remove_other_saves()

    def save(self, outcome: Outcome, tally: Tally | None = None) -> None:
        """Write an outcome from this process. With the tally of its one block, the run can be continued."""
        with self.new_save() as name:
            parts = []
            for block in outcome.blocks:
                stop = block.start + len(block.y)
                window = range(stop) if tally else range(block.start, stop)
                parts.append(write_part(self.folder, name, window, block, tally.sums if tally else {}))
            self.commit(name, outcome, parts)

    def commit(self, name: str, outcome: Outcome, parts: Sequence[Part]) -> None:
        """Make the save whose blocks have been written the current one."""
        self._write(write_outcome(self.folder, name, outcome, parts) | {"identity": self._identity})

    def add_held_out_scores(self, outcome: Outcome) -> None:
        """They are worked out from the last save's rows, once the run has ended."""
        self._write(self._manifest | {"held_out_scores": outcome.held_out_scores})

    def _write(self, manifest: Manifest) -> None:
        self._lease.confirm()
        write_manifest(self.folder, manifest)
        self._manifest = manifest

    def _remove_other_saves(self) -> None:
        self._lease.confirm()
        if (manifest := read_manifest(self.folder)) is None:
            return
        for name in self.folder.names():
            if _SAVE.fullmatch(name) and name != manifest.get("save"):
                self.folder.remove(name, folder=True)
        self.remove_unsaved(below=manifest["n_resamples"])

    def remove_unsaved(self, below: float = inf) -> None:
        for name in self.folder.names():
            if (found := _UNSAVED.fullmatch(name)) and int(found[1]) < below:
                self.folder.remove(name, folder=True)


def unsaved(first_replicate: int) -> str:
    """The subfolder in which a task on data larger than memory leaves its sums until the next save takes them in."""
    return f"unsaved-{first_replicate}"


@contextmanager
def open_checkpoint(location: Location, identity: Identity, n_resamples: int) -> Iterator[Checkpoint]:
    """Hold a new folder, or one that an equal run of at most this many resamples has left."""
    folder = Folder(location)
    _usable_manifest(folder, identity, n_resamples)  # Before the lock is written: a refusal touches nothing.
    with closing(Lease(folder)) as lease:
        if (manifest := _usable_manifest(folder, identity, n_resamples)) is None:
            manifest = {"n_resamples": 0}
            write_manifest(folder, manifest)
        folder.remove_partial_files()
        checkpoint = Checkpoint(folder, lease, identity, manifest)
        yield checkpoint
        checkpoint.remove_unsaved()


@contextmanager
def scratch_checkpoint() -> Iterator[Checkpoint]:
    """In a temporary folder, which lasts as long as any result reads it."""
    location = tempfile.mkdtemp(prefix="daskboot-")
    with open_checkpoint(location, {}, 0) as checkpoint:
        weakref.finalize(checkpoint.folder, shutil.rmtree, location, ignore_errors=True)
        yield checkpoint


def stored_plan(location: Location) -> Plan | None:
    """The plan of the run in a folder, if the run has saved anything."""
    folder = Folder(location)
    manifest = read_manifest(folder) or {}
    with well_formed(folder):
        return typed(Plan, manifest["plan"]) if "plan" in manifest else None


def require_empty(location: Location) -> None:
    if (folder := Folder(location)).names():
        raise CheckpointError(f"{folder.name} is not empty. Save to a new folder.")


def save(outcome: Outcome, location: Location) -> None:
    """Store a result. It can be opened, but has no sums to continue from."""
    require_empty(location)
    with open_checkpoint(location, {}, 0) as checkpoint:
        checkpoint.save(outcome)


def load(location: Location) -> Outcome:
    folder = Folder(location)
    while True:
        if (manifest := read_manifest(folder)) is None:
            raise CheckpointError(f"There is no checkpoint or saved result at {folder.name}.")
        if not manifest["n_resamples"]:
            raise CheckpointError(f"The run at {folder.name} has saved no replicates yet.")
        try:
            return read_outcome(folder, manifest)
        except CheckpointError:
            if read_manifest(folder) == manifest:  # Otherwise a running job has just replaced the files.
                raise


def _usable_manifest(folder: Folder, identity: Identity, n_resamples: int) -> Manifest | None:
    manifest = read_manifest(folder)
    if manifest is None:
        if foreign := [name for name in folder.names() if name != LOCK and not name.endswith(PARTIAL)]:
            raise CheckpointError(f"{folder.name} holds {foreign[0]!r} and no {MANIFEST}. Use a new or empty folder.")
        return None
    if not manifest["n_resamples"]:
        return manifest
    if not manifest["identity"]:
        raise CheckpointError(f"{folder.name} is a saved result, which cannot be continued. Use a new folder.")
    if changed := differences(manifest["identity"], identity):
        raise CheckpointError(
            f"The checkpoint {folder.name} is of another run: it differs in {' and '.join(changed)}. "
            "Repeat the call that made it, or use a new folder."
        )
    if manifest["n_resamples"] > n_resamples:
        raise CheckpointError(
            f"The checkpoint {folder.name} already has {manifest['n_resamples']:,} resamples, and cannot be cut "
            f"back to {n_resamples:,}. Ask for at least that many, or use a new folder."
        )
    return manifest
