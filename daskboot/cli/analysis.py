"""From a command's options to a result."""

import csv
import shlex
import sys
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from typing import Any

from daskboot.api.options import Options
from daskboot.api.preparing import StudyOf, prepared_study
from daskboot.api.running import open_data, run
from daskboot.api.study import Study
from daskboot.cli.clusters import client_of
from daskboot.cli.frame import tell
from daskboot.cli.method import params_of, resampling_of
from daskboot.cli.output import check_destinations, deliver
from daskboot.data.dataset import Source
from daskboot.data.io.storage import absolute, redact
from daskboot.data.open import with_test
from daskboot.errors import InputError
from daskboot.execution.backend import open_backend
from daskboot.plan import Origin
from daskboot.results import result_of

__all__ = ["Study", "analyse", "report_on"]

Given = dict[str, Any]


def analyse(texts: Sequence[str], study_of: StudyOf, given: Given) -> None:
    if len(set(texts)) < len(texts):
        raise InputError("The same --model is given twice.")
    keywords = {field.name: given[field.name] for field in fields(Options) if given.get(field.name) is not None}
    keywords |= {"resampling": resampling_of(given), "params": params_of(given), "client": client_of(given)}
    keywords |= {name: _names(given[name]) for name in ("features", "drop", "scoring")}
    options = Options.of(keywords | {"test": None if isinstance(given["test"], str) else given["test"]})
    check_destinations(given)
    opening = _opening(given) | {"features": options.features, "drop": options.dropped}
    origin = Origin(shlex.join(["daskboot", *map(redact, sys.argv[1:])]), opening)
    with open_backend(options.client) as backend:
        on_workers = backend.mapper(in_memory=False)
        source, test = _open(**opening, run=on_workers)
        for column in given["by"]:
            (test or source).column(column, 0, 0)  # A misspelt name is better found now than after the run.
        models: dict[Hashable, object] = {text: text for text in texts}
        study = prepared_study(models, study_of, source, test, options, on_workers, given["task"])
        if given["as_json"] or not sys.stdout.isatty():  # Otherwise the summary shows them on the same screen.
            for line in study.notes:
                tell("Set-up", line)
        result = run(replace(study, origin=origin), source, test, options, backend)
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


def _open(data: list[str], target: str | list[str], test: str | None, **how: object) -> tuple[Source, Source | None]:
    return open_data(data if len(data) > 1 else data[0], target, test and (test, target), **how)


def _names(lists: Sequence[str]) -> list[str] | None:
    """Column names from an option that may be repeated, with commas between. Quote a name that has one."""
    return [name for line in csv.reader(lists, skipinitialspace=True) for name in line] or None
