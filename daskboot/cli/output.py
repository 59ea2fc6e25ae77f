"""Showing a result, and writing the files that were asked for."""

import codecs
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from daskboot.errors import InputError
from daskboot.report import text
from daskboot.report.diagnosis import text as diagnosis_text
from daskboot.report.words import best_of, mention
from daskboot.results import Comparison, Decomposition, Diagnosis
from daskboot.results.hardest import hardest_rows
from daskboot.results.segments import bins_if_numeric, require_bins

Answer = Decomposition | Comparison | Diagnosis

PLOT_FORMATS = (".png", ".svg", ".pdf")
PLOT_DPI = 200
LISTED_WITH_SEGMENTS = 5  # of the hardest rows
_IN_ASCII = dict(zip("█▒²±×−–→…", "#=2~x-->~", strict=True))  # a letter each, so that columns stay in line


def console() -> Console:
    codecs.register_error("daskboot", _stand_ins)
    sys.stdout.reconfigure(errors="daskboot")  # type: ignore[union-attr]
    on_terminal = sys.stdout.isatty()
    return Console(
        highlight=False,
        width=min(Console().width, text.WIDTH) if on_terminal else text.WIDTH,
        color_system="auto" if on_terminal and not os.environ.get("NO_COLOR") else None,
    )


def _stand_ins(error: Any) -> tuple[str, int]:
    """What to print for letters that the output's encoding lacks."""
    return "".join(_IN_ASCII.get(letter, "?") for letter in error.object[error.start : error.end]), error.end


def check_destinations(given: dict[str, Any]) -> None:
    """Find out now, not after hours of fitting, that an output cannot be written or would harm the data."""
    inputs = [Path(place).resolve() for place in (*given.get("data", ()), given.get("test")) if isinstance(place, str)]
    for option in ("per_row", "plot", "html"):
        if given[option] is None or (option == "per_row" and "://" in given[option]):
            continue
        flag, path = f"--{option.replace('_', '-')}", Path(given[option]).resolve()
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(f"{flag} cannot write {given[option]}: it needs a file in a folder that is writable.")
        if path in inputs or (option == "per_row" and any(map(path.is_relative_to, inputs))):
            raise InputError(f"{flag} {given[option]} would change the data. Write it somewhere else.")
    if given["plot"] and not given["plot"].lower().endswith(PLOT_FORMATS):
        raise InputError(f"--plot needs a file name that ends in {', '.join(PLOT_FORMATS)}.")
    if given["per_row"] and given["per_row"].lower().endswith((".csv", ".tsv", ".xlsx", ".json")):
        raise InputError("--per-row writes Parquet. Give a file name that ends in .parquet.")
    require_bins(given["bins"])
    if given["title"] is not None and not given["html"]:
        raise InputError("--title is for the page. Give --html too.")
    if given["threshold"] is not None and "data" in given and not given["return_predictions"]:
        raise InputError("--threshold needs every prediction. Give --predictions a folder too.")
    if given["save"]:
        from daskboot.checkpoint import require_empty

        require_empty(given["save"])


def deliver(result: Answer, given: dict[str, Any]) -> None:
    try:
        _print(result, given)
    finally:  # A closed pipe, as after `| head`, must not cost the files.
        _write(result, given)


def _print(result: Answer, given: dict[str, Any]) -> None:
    with_rows = _with_rows(result)
    segments = {column: bins_if_numeric(partial(with_rows.by, column), given["bins"]) for column in given["by"]}
    run = result.to_dict() if isinstance(result, Diagnosis) else result._at(given["threshold"])
    if given["as_json"]:
        tables = {
            name: json.loads(table.reset_index().to_json(orient="records", date_format="iso", double_precision=15))
            for name, table in segments.items()
        }
        print(json.dumps(run | ({"segments": tables} if tables else {}), indent=2))
        return
    summary = diagnosis_text.summary if isinstance(result, Diagnosis) else text.summary
    parts = [summary(run, given["verbose"]), *map(text.segments, segments.values())]
    if n_hardest := given["highest"] or LISTED_WITH_SEGMENTS * bool(segments):
        whose = f", for {mention(run, best_of(run))}" if isinstance(result, Comparison) else ""
        hardest = hardest_rows(with_rows._outcome, with_rows._best_model, n_hardest, with_features=False)
        parts += [text.rows(f"{each.title}{whose}", each.rows, each.note) for each in hardest]
    terminal = console()
    for at, part in enumerate(parts):
        if at:
            terminal.print()
        terminal.print(part)


def _write(result: Answer, given: dict[str, Any]) -> None:
    if given["save"]:
        result.save(given["save"])
    if given["per_row"]:
        _with_rows(result).write_per_row(given["per_row"])
    if given["plot"]:
        result.plot().savefig(given["plot"], dpi=PLOT_DPI)
    if given["html"]:
        threshold = {} if isinstance(result, Diagnosis) else {"threshold": given["threshold"]}
        result.write_html(given["html"], by=given["by"], bins=given["bins"], title=given["title"], **threshold)


def _with_rows(result: Answer) -> Decomposition | Comparison:
    """The result that has the terms of rows and segments."""
    return result.decomposition if isinstance(result, Diagnosis) else result
