"""Gathering the tables that a plot or the page needs. `model` is the one whose rows are shown."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from daskboot.errors import DaskbootError, InputError, suggest
from daskboot.outcome import Outcome
from daskboot.report import bars, cloud, curves, heatmap
from daskboot.report.call import python_call
from daskboot.report.page import page
from daskboot.report.sheet import Sheet
from daskboot.report.tables import MOST_OUTPUTS_PER_ROW, MOST_SEGMENTS
from daskboot.report.words import Figures, natural_plot
from daskboot.results.names import TERMS
from daskboot.results.rows import highest
from daskboot.results.segments import DECILES, bins_if_numeric, by_segment

HARDEST_ROWS = 10
_MADE_BY = {"tradeoff": "sweep", "learning_curve": "learning_curve"}


def plot(
    outcome: Outcome, model: int, run: Figures, kind: str | None, ax: Axes | None, by: Any, bins: int | None
) -> Figure:
    segmented = by is not None or bins is not None
    kind = kind or ("segments" if segmented else natural_plot(run))
    column = run["data"]["targets"][0] if by is None else by
    plots: dict[str, Callable[[Sheet, Figures], Axes]] = {
        "terms": bars.terms,
        "tradeoff": curves.tradeoff,
        "learning_curve": curves.learning_curve,
        "heatmap": heatmap.heatmap,
        "rows": partial(cloud.rows, blocks=partial(_row_terms, outcome, model)),
        "segments": lambda sheet, run: bars.segments(sheet, run, _segments(outcome, model, column, bins)),
        "settling": curves.settling,
    }
    if not isinstance(kind, str) or kind not in plots:
        raise InputError(f"There is no kind of plot {kind!r}. {suggest(kind, plots)}")
    if _MADE_BY.get(kind, run["kind"]) != run["kind"]:
        raise InputError(f"The {kind!r} plot needs a result of daskboot.{_MADE_BY[kind]}. Try 'terms'.")
    if kind == "heatmap" and len(run.get("grid", ())) != 2:
        raise InputError("The 'heatmap' plot needs a sweep with a param_grid of two parameters. Try 'terms'.")
    if segmented and kind != "segments":
        raise InputError(f"`by` and `bins` are for the 'segments' plot, not for {kind!r}.")
    if not (ax is None or isinstance(ax, Axes)):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return plots[kind](Sheet(ax), run).figure.figure


def write_page(outcome: Outcome, model: int, run: Figures, path: Any, by: Any, bins: int | None) -> None:
    columns = list(by) if isinstance(by, list | tuple) else [by]
    named = [column for column in columns if isinstance(column, str)]
    targets = [name for name in run["data"]["targets"][:MOST_OUTPUTS_PER_ROW] if name not in named]
    html = page(
        run,
        partial(_row_terms, outcome, model),
        {term: highest(outcome, model, term, HARDEST_ROWS) for term in TERMS[:2]},
        [
            *(_segments(outcome, model, target, None) for target in targets),
            *(bins_if_numeric(partial(_segments, outcome, model, column), bins) for column in columns),
        ],
        run.get("command") or python_call(outcome.plan, run["loss"]),
    )
    try:
        Path(path).expanduser().write_text(html, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise DaskbootError(f"Cannot write {path}: {error.strerror}.") from error


def _row_terms(outcome: Outcome, model: int) -> Iterator[np.ndarray]:
    for block in outcome.blocks:
        terms = np.stack([block.terms.bias_squared[model], block.terms.variance[model]])
        yield terms[:, (block.terms.n_oob[model] > 0) & np.isfinite(terms).all(axis=0)]


def _segments(outcome: Outcome, model: int, column: Any, bins: int | None) -> pd.DataFrame:
    """As `by`, but whole numbers with too many values to draw are cut into ranges. Classes are not."""
    (table,) = by_segment(outcome, [model], column, bins)
    is_target = table.index.name in outcome.plan.data.targets
    if bins is None and len(table) > MOST_SEGMENTS and table.index.dtype.kind in "iu" and not is_target:
        (table,) = by_segment(outcome, [model], column, DECILES)
    return table
