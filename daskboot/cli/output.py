"""Showing a result, and writing the files that were asked for."""

import codecs
import json
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from rich.console import Console

from daskboot.cli.options import Given
from daskboot.report import tables, text
from daskboot.report.document import Table
from daskboot.report.words import Figures, best_of, mention
from daskboot.results import AnyResult, Comparison, Diagnosis
from daskboot.results.hardest import hardest_rows
from daskboot.results.segments import bins_if_numeric

PLOT_DPI = 200
LISTED_WITH_SEGMENTS = 5  # of the hardest rows
_IN_ASCII = dict(zip("█▒²±×−–→…", "#=2~x-->~", strict=True))  # a letter each, so that columns stay in line


def deliver(result: AnyResult, given: Given) -> None:
    try:
        _print(result, given)
    finally:  # A closed pipe, as after `| head`, must not cost the files.
        _write(result, given)


def console() -> Console:
    codecs.register_error("daskboot", _stand_ins)
    sys.stdout.reconfigure(errors="daskboot")  # type: ignore[union-attr]
    on_terminal = sys.stdout.isatty()
    return Console(
        highlight=False,
        width=min(Console().width, text.WIDTH) if on_terminal else text.WIDTH,
        color_system="auto" if on_terminal and not os.environ.get("NO_COLOR") else None,
    )


def _stand_ins(error: UnicodeError) -> tuple[str, int]:
    """What to print for letters that the output's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_IN_ASCII.get(letter, "?") for letter in error.object[error.start : error.end]), error.end


def _print(result: AnyResult, given: Given) -> None:
    with_rows = result.decomposition if isinstance(result, Diagnosis) else result
    segments = {column: bins_if_numeric(partial(with_rows.by, column), given["bins"]) for column in given["by"]}
    if given["as_json"]:
        run = result.to_dict(threshold=given["threshold"])
        if segments:
            run["segments"] = {column: _records(frame) for column, frame in segments.items()}
        print(json.dumps(run, indent=2))
        return
    document = result._document(given["verbose"], given["threshold"])
    document += [replace(table, title=f"By {table.heading}") for table in map(tables.segments, segments.values())]
    if given["highest"] or segments:
        document += _hardest_rows(result, given["highest"] or LISTED_WITH_SEGMENTS)
    text.show(document, console())


def _records(table: pd.DataFrame) -> list[Figures]:
    return json.loads(table.reset_index().to_json(orient="records", date_format="iso", double_precision=15))


def _hardest_rows(result: AnyResult, n_rows: int) -> list[Table]:
    hardest = hardest_rows(result._outcome, result._best_model, n_rows, with_features=False)
    if not isinstance(result, Comparison):
        return hardest
    run = result.to_dict()
    return [replace(table, title=f"{table.title}, for {mention(run, best_of(run))}") for table in hardest]


def _write(result: AnyResult, given: Given) -> None:
    if given["save"]:
        result.save(given["save"])
    if given["per_row"]:
        result.write_per_row(given["per_row"])
    if given["plot"]:
        result.plot().savefig(Path(given["plot"]).expanduser(), dpi=PLOT_DPI)
    if given["html"]:
        result.write_html(
            given["html"], by=given["by"], bins=given["bins"], title=given["title"], threshold=given["threshold"]
        )
