"""From a command's options to a result."""

import csv
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from daskboot.api.options import Options
from daskboot.api.running import open_data, run
from daskboot.api.study import Study
from daskboot.cli.clusters import client_of
from daskboot.cli.frame import tell
from daskboot.cli.method import params_of, resampling_of
from daskboot.cli.output import check_destinations, deliver
from daskboot.data.dataset import Source
from daskboot.data.io.storage import absolute
from daskboot.data.open import with_test
from daskboot.errors import InputError
from daskboot.execution.backend import open_backend
from daskboot.plan import Origin
from daskboot.preparation.short_names import build_model
from daskboot.results import result_of
from daskboot.stats.losses import LOSSES

__all__ = ["Study", "analyse", "report_on"]

Given = dict[str, Any]


def analyse(texts: Sequence[str], study_of: Callable[[dict[str, Any]], Study], given: Given) -> None:
    if len(set(texts)) < len(texts):
        raise InputError("The same --model is given twice.")
    keywords = {field.name: given[field.name] for field in fields(Options) if given.get(field.name) is not None}
    keywords |= {"resampling": resampling_of(given), "params": params_of(given), "client": client_of(given)}
    keywords |= {name: _names(given[name]) for name in ("features", "drop")}
    options = Options.of(keywords | {"test": None if isinstance(given["test"], str) else given["test"]})
    check_destinations(given)
    opening = _opening(given) | {"features": options.features, "drop": options.dropped}
    source, test = _open(**opening)
    for column in given["by"]:
        (test or source).column(column, 0, 0)  # A misspelt name is better found now than after the run.
    with open_backend(options.client) as backend:
        task, on_workers = given["task"] or _task_of(options.loss), backend.mapper(source.in_memory)
        built = {text: build_model(text, source, task, on_workers) for text in texts}
        added = _merged_notes({text: notes for text, (_, notes) in built.items()})
        for line in added:
            tell("Set-up", line)
        origin = Origin(shlex.join(["daskboot", *sys.argv[1:]]), opening)
        study = study_of({text: model for text, (model, _) in built.items()})
        result = run(replace(study, notes=tuple(added), origin=origin), source, test, options, backend)
    deliver(result, given)


def report_on(location: str, given: Given) -> None:
    from daskboot.checkpoint import load

    check_destinations(given)
    outcome = load(location)
    if set(given["by"]) - set(outcome.plan.data.targets) and outcome.plan.origin:
        source, test = _open(**outcome.plan.origin.opening)
        whole = source if test is None else with_test(source, test)
        if whole.fingerprint() != outcome.plan.fingerprint:
            raise InputError(f"--by needs the data as it was in the run, and {source.name} has changed since.")
        outcome = replace(outcome, source=whole)
    deliver(result_of(outcome), given)


def _merged_notes(notes: dict[str, list[str]]) -> list[str]:
    """Each line once, saying which models it is about unless that is all of them or plain from the line."""
    merged = []
    for line in dict.fromkeys(line for lines in notes.values() for line in lines):
        about = [text for text, lines in notes.items() if line in lines]
        plain = len(about) == len(notes) or line.startswith(f"{about[0]} is ")
        merged.append(line if plain else f"{line} [{', '.join(about)}]")
    return merged


def _opening(given: Given) -> Given:
    """All that it takes to open the data, in a form that a result can record."""
    reading = {name: given[name] for name in ("sep", "decimal", "skip_rows", "encoding", "missing")}
    return {
        "data": [absolute(location) for location in given["data"]],
        "test": absolute(given["test"]) if isinstance(given["test"], str) else None,
        "target": given["target"][0] if len(given["target"]) == 1 else list(given["target"]),
        "filters": " and ".join(f"({condition})" for condition in given["filters"]) or None,
        "csv": reading | {"text": _names(given["text"])},
        **{name: given[name] for name in ("groups", "sample_weight")},
    }


def _open(data: list[str], target: Any, test: str | None, **how: Any) -> tuple[Source, Source | None]:
    return open_data(data if len(data) > 1 else data[0], target, test and (test, target), **how)


def _names(lists: Sequence[str]) -> list[str] | None:
    """Column names from an option that may be repeated, with commas between. Quote a name that has one."""
    return [name for line in csv.reader(lists, skipinitialspace=True) for name in line] or None


def _task_of(loss: str) -> str | None:
    if loss == "auto":
        return None
    return "regression" if LOSSES[loss].output == "value" else "classification"
