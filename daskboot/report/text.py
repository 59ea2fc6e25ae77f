"""Summaries and tables for the terminal. Users' names go in as `Text`, so they are never read as markup."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from daskboot.report import words
from daskboot.report.words import LABELS, Figures, column_scale, name_of, number, printable

BAR_WIDTH, MOST_SEGMENTS = 20, 30
_BARS = {"bias_squared": ("█", "blue"), "variance": ("▒", "yellow")}


def as_text(renderable: RenderableType) -> str:
    console = Console(file=(out := io.StringIO()), width=100, color_system=None, force_jupyter=False)
    console.print(renderable)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def summary(run: Figures) -> RenderableType:
    single = run["kind"] == "single"
    models = [run] if single else run["table"]
    subject = f"{len(models)} models" if run["kind"] == "compare" else printable(models[0]["model"])
    if run["kind"] == "sweep":
        subject = f"{len(models)} values of {printable(run['parameter'])}"
    title = Text(f"{subject} predicting {printable(', '.join(run['data']['targets']))}", "bold")
    reasons = dict.fromkeys(
        f"Engine: {model['engine']}. {printable(model['engine_reason'])}" for model in models
    )
    return Group(
        title,
        Text(words.what_was_run(run)),
        "",
        *(_one_model(run) if single else _many_models(run)),
        *(Text(line, "dim") for line in (*words.caveats(run), *reasons)),
    )


def segments(table: pd.DataFrame) -> RenderableType:
    """The table of `by`. Of very many segments, those with the highest error."""
    shown = (
        table.nlargest(MOST_SEGMENTS, "error") if len(table) > MOST_SEGMENTS * table.index.nlevels else table
    )
    names = [
        " / ".join(map(name_of, key)) if table.index.nlevels > 1 else name_of(key) for key in shown.index
    ]
    rows = [{**row, "margin": 1.96 * row["standard_error"]} for row in shown.to_dict("records")]
    heading = " / ".join(printable(name or "segment") for name in table.index.names)
    listing = _terms_table(heading, names, rows, [f"{n:,}" for n in shown["n_rows"]])
    more = f"These are the {len(shown)} of {len(table):,} segments with the highest error."
    return Group(listing, Text(more, "dim")) if len(shown) < len(table) else listing


def rows(title: str, frame: pd.DataFrame) -> RenderableType:
    table = _table(printable(frame.index.name or "row"), *map(printable, frame.columns))
    columns = [_cells(frame[name]) for name in frame.columns]
    for key, *cells in zip(frame.index, *columns, strict=True):
        table.add_row(Text(name_of(key)), *map(Text, cells))
    return Group(Text(title, "bold"), table)


def _one_model(run: Figures) -> list[RenderableType]:
    corrected, scale = words.correction_shows(run), column_scale([run[term] for term in LABELS])
    table = _table("", "estimate", "95% interval", *["corrected"] * corrected, "share", "")
    for term, label in LABELS.items():
        low, high = run["interval"][term]
        share = run["error"] and run[term] is not None and run[term] / run["error"]
        table.add_row(
            label,
            number(run[term], scale),
            "–" if low is None else f"{number(low, scale)} to {number(high, scale)}",
            *[number(run["corrected"][term], scale)] * corrected,
            f"{share:.0%}" if run["error"] else "–",
            _bar(run, run["error"], list(_BARS) if term == "error" else [term]),
            style="bold" if term == "error" else None,
        )
    parts: list[RenderableType] = [table, ""]
    if outputs := run["per_output"]:
        parts += [_terms_table("output", list(map(printable, outputs)), list(outputs.values())), ""]
    parts.append(Text(words.finding(run)))
    if votes := run["domingos"]:
        bias, unbiased, biased = (
            number(votes[key], scale) for key in ("bias", "unbiased_variance", "biased_variance")
        )
        parts.append(
            Text(
                f"By majority vote (Domingos): bias {bias} + variance {unbiased} where right − {biased} where wrong."
            )
        )
    return parts


def _many_models(run: Figures) -> list[RenderableType]:
    models = run["table"]
    rows = [{**model, "margin": _margin(model)} for model in models]
    sizes = [f"{model['training_size']:,}" for model in models] if run["kind"] == "learning_curve" else None
    table = _terms_table(
        printable(run["parameter"]), [name_of(model["name"]) for model in models], rows, sizes
    )
    best = next(model for model in models if model["name"] == run["best"])
    return [table, "", Text(f"{words.verdict(run)}\nAt the lowest error: {words.finding(best)}")]


def _terms_table(
    heading: str, names: Sequence[str], rows: Sequence[Figures], sizes: Sequence[str] | None = None
) -> Table:
    margins = "margin" in rows[0]
    table = _table(
        heading, *["rows"] * bool(sizes), *LABELS.values(), *["± 95%"] * margins, "█ Bias²  ▒ Variance"
    )
    errors = [row["error"] for row in rows]
    scale, longest = column_scale(errors), max((error for error in errors if error and error > 0), default=0)
    for at, (name, row) in enumerate(zip(names, rows, strict=True)):
        figures = [number(row[key], scale) for key in (*LABELS, *["margin"] * margins)]
        table.add_row(Text(name), *(sizes or ())[at : at + 1], *figures, _bar(row, longest, list(_BARS)))
    return table


def _margin(model: Figures) -> float | None:
    high = model["interval"]["error"][1]
    return None if high is None else high - model["error"]


def _bar(figures: Figures, full: float | None, terms: Sequence[str]) -> Text:
    bar, reached = Text(), 0.0
    for term in terms:
        if full and figures[term] and figures[term] > 0:
            reached += BAR_WIDTH * figures[term] / full
            bar.append(_BARS[term][0] * (round(reached) - len(bar)), _BARS[term][1])
    return bar


def _table(first: str, *others: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(Text(first), overflow="fold")
    for heading in others:
        is_bar = not heading or heading.startswith("█")
        table.add_column(
            Text(heading),
            justify="left" if is_bar else "right",
            no_wrap=not is_bar,
            overflow="crop" if is_bar else "fold",
        )
    return table


def _cells(column: Any) -> list[str]:
    if column.dtype.kind != "f":
        return list(map(printable, column))
    scale = column_scale(column.tolist())
    return [number(value, scale) for value in column]
