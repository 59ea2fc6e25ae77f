"""Gathering what the page shows, and writing it. `report/page.py` makes the document."""

from functools import partial
from pathlib import Path

import pandas as pd

from daskboot.checkpoint.folder import require_location
from daskboot.data.types import Location
from daskboot.errors import DaskbootError, InputError
from daskboot.outcome import Outcome
from daskboot.report import tables
from daskboot.report.call import python_call
from daskboot.report.markup import as_page
from daskboot.report.page import page
from daskboot.report.words import Figures
from daskboot.results.hardest import confusions, hardest_rows
from daskboot.results.plots import Plots
from daskboot.results.segments import Segments, bins_if_numeric

HARDEST_ROWS = 10


def write_page(
    outcome: Outcome,
    model: int,
    run: Figures,
    path: Location,
    by: Segments | list[Segments],
    bins: int | None,
    title: str | None,
) -> None:
    """`run` is the result's `to_dict()`, and `model` the position of the model whose rows are shown."""
    destination = Path(require_location(path, "write_html")).expanduser()
    if not (title is None or isinstance(title, str)):
        raise InputError(f"title must be a text, not {type(title).__name__}.")
    plots = Plots(outcome, model, run)
    document = page(
        run,
        plots.for_page(),
        confusions(outcome, model),
        _segment_tables(plots, by, bins),
        hardest_rows(outcome, model, HARDEST_ROWS, with_features=True),
        repeat=plots.run.get("command") or python_call(outcome.plan, run["loss"]),
    )
    try:
        destination.write_text(as_page(document, title), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise DaskbootError(f"Cannot write {path}: {error.strerror}.") from error


def _segment_tables(plots: Plots, by: Segments | list[Segments], bins: int | None) -> list[pd.DataFrame]:
    """The segments that were asked for, and then the target's."""
    columns = list(by) if isinstance(by, list | tuple) else [by]
    named = [column for column in columns if isinstance(column, str)]
    targets = plots.outcome.plan.data.targets[: tables.MOST_OUTPUTS_PER_ROW]
    asked_for = [bins_if_numeric(partial(plots.segment_table, column), bins) for column in columns]
    return [*asked_for, *(plots.segment_table(target, None) for target in targets if target not in named)]
