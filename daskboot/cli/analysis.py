"""What a command does: call its verb or open a stored run, and then deliver the result."""

import hashlib
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from daskboot.api.options import Options
from daskboot.api.running import CommandLine, open_data
from daskboot.cli.clusters import client_of
from daskboot.cli.destinations import check_destinations, require_apart
from daskboot.cli.errors import tell
from daskboot.cli.keywords import data_arguments, method_keywords, opening_of
from daskboot.cli.options import Given
from daskboot.cli.output import deliver
from daskboot.data.dataset import Source
from daskboot.data.io.storage import redact
from daskboot.data.sources.joined import JoinedSource
from daskboot.errors import InputError
from daskboot.plan import Origin
from daskboot.results import AnyResult, result_of

_MOST_HASHED_BYTES = 2**28  # A second's work. With a cluster, this machine is to read little of the data.


def analyse(verb: Callable[..., AnyResult], given: Given) -> None:
    """`verb` has been given its models, and still takes X, y and the shared keywords."""
    opening = opening_of(given)
    X, y, keywords = data_arguments(opening)
    keywords |= method_keywords(given)
    keywords["client"] = client_of(given)
    opening["drop"] = Options.of(keywords).dropped  # It is opened again without the arguments for `fit`.
    check_destinations(given)
    if is_stored := bool(given["save"] or given["checkpoint"]):
        opening["checksum"] = _checksum(opening)
    origin = Origin(shlex.join(["daskboot", *map(redact, sys.argv[1:])]), opening)
    command_line = CommandLine(origin, given["task"], given["by"], partial(_show_notes, given), is_stored)
    result = verb(X, y, **keywords, _command_line=command_line)
    deliver(result, given)


def report_on(location: str, given: Given) -> None:
    from daskboot.checkpoint import load

    check_destinations(given)
    outcome = load(location)
    plan = outcome.plan
    if given["threshold"] is not None and not plan.keeps_predictions:
        raise InputError("--threshold needs every prediction, and this run kept none.")
    if plan.origin is not None:
        require_apart(given, [*plan.origin.opening["data"], plan.origin.opening["test"]])
        if set(given["by"]) - set(plan.data.targets):
            outcome = replace(outcome, source=_reopened(plan.origin, plan.fingerprint))
    deliver(result_of(outcome), given)


def _show_notes(given: Given, notes: Sequence[str]) -> None:
    if given["as_json"] or not _outputs_meet():  # Otherwise the summary shows them in the same place.
        for note in notes:
            tell("Set-up", note)


def _outputs_meet() -> bool:
    """Whether standard output and standard error go to one terminal, pipe or log."""
    with suppress(OSError):  # They may be no files.
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


def _reopened(origin: Origin, fingerprint: str | None) -> Source:
    X, y, keywords = data_arguments(origin.opening)
    source, test = open_data(X, y, Options.of(keywords))
    whole = source if test is None else JoinedSource(source, test)
    checksum = origin.opening.get("checksum")
    if (checksum and checksum != _checksum(origin.opening)) or whole.fingerprint() != fingerprint:
        raise InputError(f"--by needs the data as it was in the run, and {source.name} has changed since.")
    return whole


def _checksum(opening: dict[str, Any]) -> str:
    """Of the data's files, since the fingerprint covers only the columns with a role.

    Small local files count by their content, so that they may be copied. Others count by their time or ETag.
    """
    from daskboot.data.io.files import find_files

    digest = hashlib.sha256()
    for files in map(find_files, filter(None, [opening["data"], opening["test"]])):
        filesystem = files.filesystem()
        by_content = filesystem.type_name == "local" and sum(files.sizes) <= _MOST_HASHED_BYTES
        for file in range(len(files.paths)):
            with files.opened(file, filesystem=filesystem) as stream:
                digest.update(stream.read_buffer() if by_content else b"")
        if not by_content:
            digest.update(repr((files.sizes, list(files.versions.values()))).encode())
    return digest.hexdigest()
