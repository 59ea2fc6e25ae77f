"""The steps of saving a run, and of opening it again."""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskboot.checkpoint.folder import PARTIAL, Folder
from daskboot.checkpoint.lease import LOCK, Lease
from daskboot.checkpoint.manifest import MANIFEST, Manifest, read_manifest, well_formed, write_manifest
from daskboot.checkpoint.migrations import outcome_from_format_1
from daskboot.checkpoint.tables import Part, StoredBlocks, read_sums, records_from, records_table, table_of, write_part
from daskboot.errors import CheckpointError
from daskboot.outcome import Outcome
from daskboot.plan import Plan
from daskboot.stats.baseline import Targets
from daskboot.stats.decompose import N_SUMS, Totals, n_views
from daskboot.stats.losses import LOSSES, Loss
from daskboot.stats.tally import BRANCHES, Remark, Tally

SAVE_SECONDS = 2.0  # the least time between saves
SAVE_SHARE = 0.03  # the most of a run's time that they take
_SAVE = re.compile(r"save-[0-9a-f]{12}")


class Checkpoint:
    """A folder that this run holds. Each save goes to a new subfolder, and counts once the manifest names it."""

    def __init__(self, folder: Folder, lease: Lease, identity: dict[str, Any], manifest: Manifest) -> None:
        self.folder, self._lease, self._identity, self._manifest = folder, lease, identity, manifest
        self._next_save = time.monotonic() + SAVE_SECONDS

    @property
    def n_done(self) -> int:
        return self._manifest["n_resamples"]

    @property
    def parts(self) -> list[Part]:
        return self._manifest.get("parts", [])

    def outcome(self) -> Outcome:
        return _outcome(self.folder, self._manifest)

    def tally(self, loss: Loss, window: range) -> Tally:
        tally = self.outcome().tally
        return replace(tally, sums=read_sums(self.folder, self.parts, loss, window))

    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Put the next save off by so much that the time spent in here is a small share of the run's."""
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._next_save = ended + max(SAVE_SECONDS, (ended - began) / SAVE_SHARE)

    @contextmanager
    def new_save(self) -> Iterator[str]:
        """The subfolder for the next save. On the way out, all that the manifest does not name is removed."""
        try:
            yield f"save-{uuid.uuid4().hex[:12]}"
        finally:
            self._lease.confirm()
            current = (read_manifest(self.folder) or {}).get("save")
            for name in self.folder.names():
                if (is_save := bool(_SAVE.fullmatch(name))) and name != current:
                    self.folder.remove(name, folder=is_save)

    def save(self, outcome: Outcome, tally: Tally | None = None) -> None:
        """Write an outcome from this process. With the tally of its one block, the run can be continued."""
        with self.new_save() as name:
            parts = []
            for block in outcome.blocks:
                stop = block.start + len(block.y)
                window = range(stop) if tally else range(block.start, stop)
                parts.append(write_part(self.folder, name, window, block, tally.sums if tally else None))
            self.commit(name, outcome, parts)

    def commit(self, name: str, outcome: Outcome, parts: Sequence[Part]) -> None:
        """Make the save whose blocks have been written the current one."""
        tally, totals = outcome.tally, outcome.totals
        files = {"resamples": self.folder.write_table(f"{name}/resamples", records_table(tally.records))}
        if outcome.classes is not None:
            classes = table_of(pd.DataFrame({"label": outcome.classes}), "class labels")
            files["classes"] = self.folder.write_table(f"{name}/classes", classes)
        manifest = {
            "n_resamples": outcome.n_resamples,
            "identity": self._identity,
            "plan": outcome.plan.to_json(),
            "loss": [tally.loss.name, tally.loss.size],
            "warnings": {remark.text: remark.count for remark in tally.remarks},
            "totals": {
                "terms": totals.terms.tolist(),
                "details": {key: values.tolist() for key, values in totals.details.items()},
                "n_scored": totals.n_scored.tolist(),
                "targets": [vars(each) for each in totals.targets],
            },
            "save": name,
            "files": files,
            "parts": parts,
        }
        self._lease.confirm()
        write_manifest(self.folder, manifest)
        self._manifest = manifest


@contextmanager
def open_checkpoint(location: Any, identity: dict[str, Any], n_resamples: int) -> Iterator[Checkpoint]:
    """Hold a new folder, or one that an equal run of at most this many resamples has left."""
    folder = Folder(location)
    _usable_manifest(folder, identity, n_resamples)  # Before the lock is written: a refusal touches nothing.
    with closing(Lease(folder)) as lease:
        if (manifest := _usable_manifest(folder, identity, n_resamples)) is None:
            write_manifest(folder, manifest := {"n_resamples": 0})
        yield Checkpoint(folder, lease, identity, manifest)


def require_empty(location: Any) -> None:
    if (folder := Folder(location)).names():
        raise CheckpointError(f"{folder.name} is not empty. Save to a new folder.")


def save(outcome: Outcome, location: Any) -> None:
    """Store a result. It can be opened, but has no sums to continue from."""
    require_empty(location)
    if outcome.source is not None and outcome.plan.origin and outcome.plan.fingerprint is None:
        plan = replace(outcome.plan, fingerprint=outcome.source.fingerprint())  # to check the data when it is reopened
        outcome = replace(outcome, plan=plan)
    with open_checkpoint(location, {}, 0) as checkpoint:
        checkpoint.save(outcome)


def load(location: Any) -> Outcome:
    folder = Folder(location)
    while True:
        if (manifest := read_manifest(folder)) is None:
            raise CheckpointError(f"There is no checkpoint or saved result at {folder.name}.")
        if not manifest["n_resamples"]:
            raise CheckpointError(f"The run at {folder.name} has saved no replicates yet.")
        try:
            return _outcome(folder, manifest)
        except CheckpointError:
            if read_manifest(folder) == manifest:  # Otherwise a running job has just replaced the files.
                raise


def _usable_manifest(folder: Folder, identity: dict[str, Any], n_resamples: int) -> Manifest | None:
    manifest = read_manifest(folder)
    if manifest is None:
        if foreign := [name for name in folder.names() if name != LOCK and not name.endswith(PARTIAL)]:
            raise CheckpointError(f"{folder.name} holds {foreign[0]!r} and no {MANIFEST}. Use a new or empty folder.")
        return None
    if not manifest["n_resamples"]:
        return manifest
    if not manifest["identity"]:
        raise CheckpointError(f"{folder.name} is a saved result, which cannot be continued. Use a new folder.")
    if changed := [key for key, value in identity.items() if manifest["identity"].get(key) != value]:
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


def _outcome(folder: Folder, manifest: Manifest) -> Outcome:
    """The rows of a single block are read at once, before a running job can replace them."""
    with well_formed(folder):
        plan = Plan.from_json(manifest["plan"])
        files, sums, (loss, size) = (manifest[key] for key in ("files", "totals", "loss"))
        labels = folder.read_table(files["classes"]).to_pandas()["label"] if "classes" in files else None
        tally = Tally(
            LOSSES[loss](int(size)),
            records=records_from(folder.read_table(files["resamples"])),
            remarks=tuple(Remark(text, int(count)) for text, count in manifest["warnings"].items()),
        )
        details = {key: np.array(values, float) for key, values in sums["details"].items()}
        targets = tuple(
            Targets(float(each["weight"]), [float(mean) for mean in each["mean"]], float(each["scatter"]))
            for each in sums["targets"]
        )
        totals = Totals(np.array(sums["terms"], float), details, np.array(sums["n_scored"], int), targets)
        n_models, n_branches = len(plan.models), min(BRANCHES, manifest["n_resamples"])
        served = sorted(model for each in plan.passes for model in each.models)
        per_model = [totals.n_scored, *details.values()]
        if (
            {len(values) for values in per_model} != {n_models}
            or served != list(range(n_models))
            or tally.n_resamples != manifest["n_resamples"]
            or not 0 < (plan.tol or 0.5) < 1
            or len(tally.records) > n_models * manifest["n_resamples"]
            or totals.terms.shape != (n_models, n_views(n_branches), N_SUMS)
        ):
            raise ValueError("its figures disagree")
        blocks = StoredBlocks(folder, manifest["parts"], n_models)
        classes = None if labels is None else labels.to_numpy()
        outcome = Outcome(plan, classes, tally, totals, blocks if len(blocks) > 1 else [blocks[0]])
        if manifest.get("format") == 1:
            outcome = outcome_from_format_1(outcome)
        targets = outcome.totals.targets
        if totals.terms[:, 0, 0].any() and {(len(each.mean), each.weight > 0) for each in targets} != {(size, True)}:
            raise ValueError("its summary of the target is wrong")
        return outcome
