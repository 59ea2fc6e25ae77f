"""An outcome as the entries of a manifest with their files, and back."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from daskboot.checkpoint import tables
from daskboot.checkpoint.folder import Folder
from daskboot.checkpoint.manifest import Manifest, typed, well_formed
from daskboot.checkpoint.migrations import migrated_outcome
from daskboot.outcome import Outcome
from daskboot.plan import Plan
from daskboot.stats.baseline import Targets
from daskboot.stats.decompose import N_SUMS, Totals, n_views
from daskboot.stats.losses import loss_named
from daskboot.stats.sums import BRANCHES
from daskboot.stats.tally import CapturedWarning, Tally


def write_outcome(folder: Folder, save: str, outcome: Outcome, parts: Sequence[tables.Part]) -> Manifest:
    """Write what is not in the blocks' `parts`, and give the entries that describe it all."""
    tally = outcome.tally
    totals = outcome.totals
    files = {"resamples": folder.write_table(f"{save}/resamples", tables.records_table(tally.records, tally.choices))}
    if outcome.classes is not None:
        classes = tables.table_of(pd.DataFrame({"label": outcome.classes}), "class labels")
        files["classes"] = folder.write_table(f"{save}/classes", classes)
    if tally.scores:
        files["scores"] = folder.write_table(f"{save}/scores", tables.scores_table(tally.scores))
    if tally.predictions:
        files["predictions"] = folder.write_table(f"{save}/predictions", tables.predictions_table(tally.predictions))
    return {
        "n_resamples": outcome.n_resamples,
        "plan": asdict(outcome.plan),
        "loss": [tally.loss.name, tally.loss.size],
        "warnings": {captured.text: captured.count for captured in tally.warnings},
        "totals": {
            "terms": totals.terms.tolist(),
            "details": {key: values.tolist() for key, values in totals.details.items()},
            "n_scored": totals.n_scored.tolist(),
            "targets": [vars(each) for each in totals.targets],
        },
        "held_out_scores": outcome.held_out_scores,
        "save": save,
        "files": files,
        "parts": parts,
    }


def read_outcome(folder: Folder, manifest: Manifest) -> Outcome:
    """The rows of a single block are read at once, before a running job can replace them."""
    with well_formed(folder):
        plan = typed(Plan, manifest["plan"])
        files = manifest["files"]
        classes = folder.read_table(files["classes"]).to_pandas()["label"].to_numpy() if "classes" in files else None
        stored = tables.StoredBlocks(folder, manifest["parts"], plan.n_tallied)
        blocks = stored if len(stored) > 1 else [stored[0]]
        outcome = Outcome(plan, classes, _tally(folder, manifest), _totals(manifest["totals"]), blocks)
        held_out_scores = typed(dict[str, dict[str, list[float]]], manifest["held_out_scores"])
        outcome = migrated_outcome(replace(outcome, held_out_scores=held_out_scores), manifest)
        if not _is_consistent(outcome, manifest["n_resamples"]):
            raise ValueError("its figures disagree")
        return outcome


def _tally(folder: Folder, manifest: Manifest) -> Tally:
    name, size = manifest["loss"]
    files = manifest["files"]
    resamples = folder.read_table(files["resamples"])
    return Tally(
        loss_named(name, int(size)),
        records=tables.records_from(resamples),
        choices=tables.choices_from(resamples),
        scores=tables.scores_from(folder.read_table(files["scores"])) if "scores" in files else {},
        predictions=tables.predictions_from(folder.read_table(files["predictions"])) if "predictions" in files else {},
        warnings=tuple(CapturedWarning(text, int(count)) for text, count in manifest["warnings"].items()),
    )


def _totals(stored: Manifest) -> Totals:
    return Totals(
        terms=np.array(stored["terms"], float),
        details={key: np.array(values, float) for key, values in stored["details"].items()},
        n_scored=np.array(stored["n_scored"], int),
        targets=typed(tuple[Targets, ...], stored["targets"]),
    )


def _is_consistent(outcome: Outcome, n_resamples: int) -> bool:
    return _is_sound_plan(outcome.plan) and _fits_tally(outcome, n_resamples) and _fits_totals(outcome, n_resamples)


def _is_sound_plan(plan: Plan) -> bool:
    served = sorted(model for each in plan.passes for model in each.models)
    has_schemes = all(isinstance(model.resampling["scheme"], str) for model in plan.models)
    return (
        served == list(range(len(plan.models))) and has_schemes and bool(plan.data.targets) and 0 <= (plan.tol or 0) < 1
    )


def _fits_tally(outcome: Outcome, n_resamples: int) -> bool:
    plan = outcome.plan
    tally = outcome.tally
    has_predictions = bool(plan.predictions_folder) or any(model < plan.n_tallied for model, _ in tally.predictions)
    return (
        tally.n_resamples == n_resamples
        and len(tally.records) <= len(plan.models) * n_resamples
        and bool(tally.scores) == bool(plan.scoring)
        and all(len(scores) == len(plan.scoring) for scores in tally.scores.values())
        and (plan.keeps_predictions == has_predictions or not outcome.totals.targets)
    )


def _fits_totals(outcome: Outcome, n_resamples: int) -> bool:
    totals = outcome.totals
    n_models = outcome.plan.n_tallied
    return (
        totals.terms.shape == (n_models, n_views(min(BRANCHES, n_resamples)), N_SUMS)
        and all(values.shape == (n_models,) for values in (totals.n_scored, *totals.details.values()))
        and all(len(each.mean) == outcome.tally.loss.size and each.weight > 0 for each in totals.targets)
        and all(np.isfinite([each.weight, each.scatter, *each.mean]).all() for each in totals.targets)
        and bool(totals.targets) == bool(totals.terms[:, 0, 0].any())
    )
