"""Whether the models still behave as those that made a checkpoint did.

Parameters cannot tell: a helper function, a global or a file that a model reads may have changed. So a few finished
replicates are done again, and their losses are held against the stored ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskboot.checkpoint.store import Checkpoint
from daskboot.errors import CheckpointError
from daskboot.outcome import Outcome
from daskboot.plan import REFIT, Pass, Plan
from daskboot.stats.baseline import baseline_error

# Replicates to redo for each model. A sum of real losses moves with any prediction, but two counts of errors can be
# equal by chance, and format 1 kept no parameters that can be compared.
FEW = 2
SEVERAL = 6
ROUNDING = 1e-6  # of the loss: another processor, or another cut into blocks, sums in another order
SCATTER_ALLOWED = 5  # times the gap between two tries, for a model that no seed fixes. Chance exceeds it once in 2,000.


@dataclass(frozen=True)
class Redo:
    served: Pass
    replicate: int


# Runs them on the workers, and gives a record for each of their models.
Redoer = Callable[[Sequence[Redo]], np.ndarray]


def confirm_behaviour(checkpoint: Checkpoint, plan: Plan, redo: Redoer) -> None:
    """Raise `CheckpointError` unless each model gives the losses that it gave before."""
    if not checkpoint.n_done:
        return
    stored = checkpoint.outcome()
    if not stored.totals.targets:  # Nothing has been predicted yet.
        return
    size = SEVERAL if checkpoint.is_format_1 or stored.tally.loss.output == "label" else FEW
    records = redo(_chosen(stored, plan.passes, size, checkpoint.is_format_1))
    doubted = [each for each in plan.passes if any(_differs(stored, records, model) for model in each.models)]
    if not doubted:
        return
    chosen = _chosen(stored, doubted, SEVERAL, checkpoint.is_format_1)
    first_try = redo(chosen)
    second_try = redo(chosen)
    for model in np.unique(first_try["model"]).tolist():
        if _differs(stored, first_try, model, second_try):
            raise _refusal(checkpoint, plan, model, stored, first_try)


def _chosen(stored: Outcome, passes: Sequence[Pass], size: int, as_today: bool) -> list[Redo]:
    """For each pass, the last replicates in which its models predicted anything."""
    redos = []
    for served in passes:
        records = _of_model(stored.tally.records, served.models[0])
        for record in records[records["weight"] > 0][-size:]:
            engine = served.engine if as_today else _engine_then(stored.plan, served, record)
            redos.append(Redo(replace(served, engine=engine), int(record["replicate"])))
    return redos


def _engine_then(stored: Plan, served: Pass, record: np.void) -> str:
    """With more or less memory, a model may be refitted in place of an engine that breaks its ties otherwise."""
    if record["refitted"] == 1:
        return REFIT
    return stored.pass_of(served.models[0]).engine if served.engine == REFIT else served.engine


def _differs(stored: Outcome, records: np.ndarray, model: int, second_try: np.ndarray | None = None) -> bool:
    now = _of_model(records, model)
    if not len(now):
        return False
    then = _stored_like(stored, now)
    # The loss of a perfect fit is nothing but rounding.
    least = ROUNDING * baseline_error(stored.tally.loss, stored.totals.targets) * then["weight"]
    allowed = ROUNDING * np.linalg.norm(np.maximum(then["loss"], least))
    if second_try is not None:
        allowed += SCATTER_ALLOWED * np.linalg.norm(now["loss"] - _of_model(second_try, model)["loss"])
    return bool(np.linalg.norm(now["loss"] - then["loss"]) > allowed)


def _stored_like(stored: Outcome, now: np.ndarray) -> np.ndarray:
    """The stored records of the same model and replicates. A diagnosis runs most models in only a few."""
    records = _of_model(stored.tally.records, now["model"][0])
    return records[np.isin(records["replicate"], now["replicate"])]


def _of_model(records: np.ndarray, model: int) -> np.ndarray:
    return np.sort(records[records["model"] == model], order="replicate")


def _refusal(checkpoint: Checkpoint, plan: Plan, model: int, stored: Outcome, records: np.ndarray) -> CheckpointError:
    now = _of_model(records, model)
    then = _stored_like(stored, now)
    at = np.abs(now["loss"] - then["loss"]).argmax()
    weight = then["weight"][at]
    found = (
        f"The checkpoint {checkpoint.folder.name} is of another run: it differs in models. On resample "
        f"{now['replicate'][at]}, {plan.models[model].description} had a loss of {then['loss'][at] / weight:.7g}, "
        f"and now has {now['loss'][at] / weight:.7g}."
    )
    if checkpoint.is_format_1:
        return CheckpointError(
            f"{found} daskboot 0.1.0 made it. Either the model has changed, or its fit depends on something that "
            "daskboot has changed since: rows now reach a model in random order, and ties are broken at random. "
            "daskboot.load still opens it. To go on, use a new folder."
        )
    return CheckpointError(
        f"{found} Its code, or something that it reads, has changed. Undo that, or use a new folder."
    )
