"""Reading what earlier releases stored as if today's had stored it. No other module knows an old format."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import get_scorer_names

from daskboot.data.limits import MAX_ROWS
from daskboot.models.secrets import hide
from daskboot.outcome import ChangedBlocks, Outcome
from daskboot.plan import Role
from daskboot.stats.decompose import RowTerms, scored_targets
from daskboot.stats.tally import UNRECORDED

# Of the sums in `Totals.terms`, all but the two weights are losses.
_HALF_THE_LOSSES = np.array([1, 0.5, 0.5, 1, 0.5, 0.5])


def migrated_manifest(manifest: dict[str, Any], version: int) -> dict[str, Any]:
    if not manifest["n_resamples"]:
        return manifest
    if version == 1:
        manifest = _from_format_1(manifest)
    return _from_format_2(manifest) if version <= 2 else manifest


def migrated_outcome(outcome: Outcome, manifest: dict[str, Any]) -> Outcome:
    """`outcome` has been read from the files of a migrated manifest."""
    return _outcome_from_format_1(outcome) if manifest.get("format") == 1 else outcome


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had `about` and `engines` in place of the plan."""
    about = old["about"]
    models = zip(about["names"], about["models"], about["resamplings"], strict=True)
    origin = {"command": hide(about["command"]), "opening": about["opening"]} if "command" in about else None
    plan = {
        **{key: about[key] for key in ("kind", "parameter", "data", "random_state", "tol", "cap", "versions")},
        "models": [{"name": name, "resampling": scheme, **_texts(text)} for name, text, scheme in models],
        "notes": about.get("added", []),
        "origin": origin,
        "fingerprint": about.get("fingerprint"),
        "passes": [{"models": [at], "engine": name, "reason": why} for at, (name, why) in enumerate(old["engines"])],
    }
    kept = {key: value for key, value in old.items() if key not in ("about", "engines")}
    identity = old["identity"] and old["identity"] | {"models": None}  # It had hashes of the models' code.
    return kept | {"plan": plan, "identity": identity, "totals": old["totals"] | {"targets": []}, "format": 1}


def _from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """Format 2 kept branches for all rows, and had neither roles nor `keywords`. Its plan shows which were given."""
    plan = old["plan"]
    data = plan["data"]
    scoring = plan.get("scoring")
    keywords = {
        "groups": data["grouped"] and "groups",
        "sample_weight": data["weighted"] and "weights",
        "params": data.get("params") and "params",
        "scoring": scoring and (repr(scoring) if set(scoring) <= set(get_scorer_names()) else "scoring"),
    }
    given = {name: code for name, code in keywords.items() if code}
    models = [_with_role(model, plan["kind"]) for model in plan["models"]]
    untuned = "the release that made this run had no tuning"
    plan = plan | {"keywords": given, "models": models, "branched_rows": MAX_ROWS, "why_untuned": untuned}
    return old | {"plan": plan, "held_out_scores": {}}


def _with_role(model: dict[str, Any], kind: str) -> dict[str, Any]:
    """In format 2 the name of a diagnosis's entry was its role, a number, and in the panel the model's text."""
    kept = {key: value for key, value in model.items() if key not in ("optional", "in_panel")}
    if kind != "diagnosis":
        return kept | {"role": Role.BASE}
    role, _, *text = model["name"]
    return kept | {"role": role, "name": model["name"] if text else model["estimator_class"]}


def with_a_line_for_each_row(sums: pa.Table, start: int) -> pa.Table:
    """Formats 1 and 2 had a column "g.m.j" for line j of model m's sums in branch g, over all rows from `start` on."""
    if "row" in sums.column_names:
        return sums
    tables: dict[tuple[str, str], dict[str, Any]] = {}
    for name in sums.column_names:
        branch, model, line = name.split(".")
        keys = {"branch": np.full(len(sums), int(branch)), "model": np.full(len(sums), int(model))}
        columns = tables.setdefault((branch, model), keys | {"row": start + np.arange(len(sums))})
        columns[f"sum:{line}"] = sums[name]
    return pa.concat_tables(map(pa.table, tables.values()))


def _texts(description: str) -> dict[str, str]:
    """Format 1 had just the description, with the steps that the command line had put around the estimator."""
    description = hide(description)  # It also spelled out keys and passwords.
    estimator = description.removeprefix("ColumnTransformer(transformers=...) → ")
    estimator = re.sub(
        r"TransformedTargetRegressor\(regressor=(.*), transformer=StandardScaler\(\)\)", r"\1", estimator
    )
    classes = " → ".join(step.partition("(")[0] for step in estimator.split(" → "))
    return {"description": description, "estimator": estimator, "estimator_class": classes}


def _outcome_from_format_1(old: Outcome) -> Outcome:
    """Format 1 had no baseline and no count of refits, and twice today's Brier score for two classes."""
    loss = old.tally.loss
    summaries = (scored_targets(loss, block.y, block.weights, block.terms.n_oob) for block in old.blocks)
    totals = replace(old.totals, targets=sum(summaries, ()))
    records = old.tally.records.copy()
    records["refitted"] = UNRECORDED
    if (loss.name, loss.size) != ("brier", 2):
        return replace(old, tally=replace(old.tally, records=records), totals=totals)
    records["loss"] /= 2
    return replace(
        old,
        tally=replace(old.tally, records=records),
        totals=replace(totals, terms=totals.terms * _HALF_THE_LOSSES),
        blocks=ChangedBlocks(old.blocks, _halved),
    )


def _halved(terms: RowTerms) -> RowTerms:
    return replace(terms, bias_squared=terms.bias_squared / 2, variance=terms.variance / 2)
