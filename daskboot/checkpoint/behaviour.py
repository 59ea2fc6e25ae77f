"""Whether the models still behave as they did when a checkpoint was made.

Parameters cannot tell: a helper function, a global or a file that a model reads may have changed. So a few finished
replicates are done again, and their losses are held against the stored ones.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from daskboot.checkpoint.store import Checkpoint
from daskboot.errors import CheckpointError
from daskboot.job import Bundle
from daskboot.outcome import Outcome
from daskboot.plan import REFIT, Gathers, Pass, Plan
from daskboot.stats.tally import UNRECORDED, Tally

# Replicates to redo for each model. A sum of real losses moves with any prediction, but two counts of errors can be
# equal by chance, and a checkpoint that lacks the models' parameters has no other check.
FEW = 2
SEVERAL = 6
ROUNDING = 1e-6  # of the loss: another processor, or another cut into blocks, sums in another order
SCATTER_ALLOWED = 5  # times the gap between two tries, for a model that no seed fixes. Chance exceeds it once in 2,000.


# Runs the replicates on the workers, and gives their records and scores.
Redoer = Callable[[Sequence[Bundle]], Tally]


def confirm_behaviour(checkpoint: Checkpoint, plan: Plan, redo: Redoer) -> None:
    """Raise `CheckpointError` unless each model gives the losses that it gave before. Warn if it cannot be told."""
    if not checkpoint.n_done:
        return
    stored = checkpoint.outcome()
    if not stored.totals.targets:  # Nothing has been predicted yet.
        return
    size = FEW if checkpoint.knows_models and stored.tally.loss.output != "label" else SEVERAL
    passes = [each for each in plan.passes if _is_fitted_alike(stored.plan.pass_of(each.models[0]), each)]
    if not passes:
        return
    redone = redo(_chosen(stored, passes, size))
    doubted = [each for each in passes if any(_changes(stored, model, redone).any() for model in each.models)]
    if not doubted:
        return
    chosen = _chosen(stored, doubted, SEVERAL)
    first_try = redo(chosen)
    second_try = redo(chosen)
    unrepeatable = []
    for model in np.unique(first_try.records["model"]).tolist():
        of_loss, *of_scores = _changes(stored, model, first_try, second_try)
        if of_loss:
            raise _refusal(checkpoint, plan, model, stored, first_try.records)
        if any(of_scores):
            raise CheckpointError(
                f"The checkpoint {checkpoint.folder.name} is of another run: it differs in scoring. The scorer "
                f"{plan.scoring[of_scores.index(True)]!r} no longer gives the stored values. Use a new folder."
            )
        if _changes(replace(stored, tally=second_try), model, first_try).any():
            unrepeatable.append(plan.models[model].description)
    for description in dict.fromkeys(unrepeatable):
        warnings.warn(
            f"daskboot cannot check that {description} is still the model that made {checkpoint.folder.name}: no seed "
            "fixes its fits. The run goes on. If the model's code has changed, use a new folder.",
            stacklevel=1,
        )


def _is_fitted_alike(then: Pass, now: Pass) -> bool:
    """With more or less memory, a booster may get slightly other bins, and a GLM another solver.

    Those engines serve only the libraries' own classes, whose parameters the checkpoint has compared already.
    """
    return then.gathers is now.gathers or not any(
        each.gathers is Gathers.BINS or (each.gathers is Gathers.SUMS and each.engine != "linear")
        for each in (then, now)
    )


def _chosen(stored: Outcome, passes: Sequence[Pass], size: int) -> list[Bundle]:
    """For each pass, the last replicates in which its models predicted anything."""
    redos = []
    for served in passes:
        records = _of_model(stored.tally.records, served.models[0])
        for record in records[records["weight"] > 0][-size:]:
            engine = _engine_then(stored.plan, served, record)
            redos.append(Bundle(replace(served, engine=engine), (int(record["replicate"]),)))
    return redos


def _engine_then(stored: Plan, served: Pass, record: np.void) -> str:
    """With more or less memory, a model may be refitted in place of an engine that breaks its ties otherwise."""
    if record["refitted"] == UNRECORDED:
        return served.engine
    if record["refitted"]:
        return REFIT
    return stored.pass_of(served.models[0]).engine if served.engine == REFIT else served.engine


def _changes(stored: Outcome, model: int, redone: Tally, second_try: Tally | None = None) -> np.ndarray:
    """Whether a model's loss, and then each of its scores, has changed by more than rounding or its own scatter."""
    replicates = _of_model(redone.records, model)["replicate"]
    if not len(replicates):
        return np.zeros(1, bool)
    then = _figures(stored.tally, model, replicates)
    now = _figures(redone, model, replicates)
    sizes = np.abs(then)
    # The loss of a perfect fit is nothing but rounding.
    sizes[:, 0] += ROUNDING * stored.baseline.error
    allowed = ROUNDING * np.linalg.norm(sizes, axis=0)
    if second_try is not None:
        allowed += SCATTER_ALLOWED * np.linalg.norm(now - _figures(second_try, model, replicates), axis=0)
    return np.linalg.norm(now - then, axis=0) > allowed


def _figures(tally: Tally, model: int, replicates: np.ndarray) -> np.ndarray:
    """(replicate, figure) the mean loss and then the scores, with 0 for one that is not defined."""
    records = _of_model(tally.records, model)
    records = records[np.isin(records["replicate"], replicates)]
    scores = [tally.scores.get((model, replicate), np.empty(0)) for replicate in replicates.tolist()]
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.column_stack([records["loss"] / records["weight"], scores]), posinf=0, neginf=0)


def _of_model(records: np.ndarray, model: int) -> np.ndarray:
    return np.sort(records[records["model"] == model], order="replicate")


def _refusal(checkpoint: Checkpoint, plan: Plan, model: int, stored: Outcome, records: np.ndarray) -> CheckpointError:
    now = _of_model(records, model)
    then = _of_model(stored.tally.records, model)
    then = then[np.isin(then["replicate"], now["replicate"])]
    at = np.abs(now["loss"] - then["loss"]).argmax()
    weight = then["weight"][at]
    found = (
        f"The checkpoint {checkpoint.folder.name} is of another run: it differs in models. On resample "
        f"{now['replicate'][at]}, {plan.models[model].description} had a loss of {then['loss'][at] / weight:.7g}, "
        f"and now has {now['loss'][at] / weight:.7g}."
    )
    if (release := stored.plan.versions.get("daskboot")) != plan.versions["daskboot"]:
        return CheckpointError(
            f"{found} daskboot {release} made it. Either the model has changed, or its fit depends on something that "
            "daskboot has changed since, such as the order of the rows or an engine's random draws. "
            "daskboot.load still opens it. To go on, use a new folder."
        )
    return CheckpointError(
        f"{found} Its code, or something that it reads, has changed. Undo that, or use a new folder."
    )
