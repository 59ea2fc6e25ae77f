"""Tables with their figures spelled out, which the terminal, the page and the notebook each lay out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from daskboot.report import findings, words
from daskboot.report.words import LABELS, Figures, column_scale, name_of, number, printable, shortened

MOST_SEGMENTS = 30
MOST_OUTPUTS_PER_ROW = 3
LONGEST_CELL = 28  # letters
NORMAL_95 = 1.96
_ROW_HEADINGS = {**LABELS, "n_oob": "OOB", "mean_prediction": "predicted"}


@dataclass(frozen=True)
class Line:
    name: str
    cells: Sequence[str]
    bar: tuple[float, float] = (0, 0)  # Bias² and Variance, as shares of the longest bar
    strong: bool = False
    section: str = ""


@dataclass(frozen=True)
class Listing:
    heading: str  # of the names
    columns: Sequence[str]
    lines: Sequence[Line]
    note: str = ""

    @property
    def has_bars(self) -> bool:
        return any(any(line.bar) for line in self.lines)


def answer(run: Figures) -> list[Listing]:
    """The main table of any kind of run, and with several targets one of those."""
    if run["kind"] != "single":
        return [_models(run)]
    return [_terms(run), *([outputs(run)] if run["per_output"] else [])]


def outputs(figures: Figures) -> Listing:
    return segments(pd.DataFrame(figures["per_output"], dtype=float).T.rename_axis("output"), "outputs")


def segments(table: pd.DataFrame, noun: str = "segments") -> Listing:
    """The table of `by`. That of a comparison has a section for each model."""
    shown, note = worst_segments(table, noun)
    sizes = shown["n_rows"].tolist() if "n_rows" in shown else None
    *owner, heading = (printable("segment" if name is None else name) for name in table.index.names)
    listing = _stacked(heading, segment_names(shown), segment_figures(shown), sizes)
    if not owner:
        return replace(listing, note=note)
    sections = (f"{owner[0]}: {name_of(name)}" for name in _level(shown, 0, None))
    lines = [replace(line, section=section) for line, section in zip(listing.lines, sections, strict=True)]
    return replace(listing, lines=lines, note=note)


def worst_segments(table: pd.DataFrame, noun: str = "segments") -> tuple[pd.DataFrame, str]:
    """Of very many segments, those with the highest error, and a sentence that says so."""
    codes, names = pd.factorize(table.index.get_level_values(-1), use_na_sentinel=False)
    if len(names) <= MOST_SEGMENTS:
        return table, ""
    worst = table["error"].groupby(codes).mean().nlargest(MOST_SEGMENTS).index
    shown = table[pd.Index(codes).isin(worst)]
    if table.index.nlevels == 1:
        shown = shown.sort_values("error", ascending=False)
    return shown, f"The {len(worst)} of {len(names):,} {noun} with the highest error."


def segment_names(table: pd.DataFrame) -> list[str]:
    return [shortened(name_of(key), words.LONGEST_NAME) for key in _level(table, -1, "(missing)")]


def segment_figures(table: pd.DataFrame) -> list[Figures]:
    if "standard_error" in table:
        table = table.assign(margin=NORMAL_95 * table["standard_error"])
    return table.to_dict("records")


def rows(frame: pd.DataFrame) -> Listing:
    """Rows of `per_row`, or of any small frame."""
    each_output = [name for name in frame if name.startswith(("y_", "mean_prediction_"))]
    if len(each_output) > 2 * MOST_OUTPUTS_PER_ROW:
        frame = frame.drop(columns=each_output)
    columns = [_cells(frame, name) for name in frame]
    lines = [Line(_row_name(key), cells) for key, *cells in zip(frame.index, *columns, strict=True)]
    headings = [_ROW_HEADINGS.get(name, name.replace("mean_prediction_", "predicted_")) for name in frame]
    return Listing(_row_name(tuple(name or "row" for name in frame.index.names)), list(map(_cell, headings)), lines)


def margin(figures: Figures, term: str = "error") -> float | None:
    """How far the 95% interval reaches to each side."""
    high = figures["interval"][term][1]
    return None if high is None else high - figures[term]


def _terms(run: Figures) -> Listing:
    error = run["error"]
    scale = column_scale([run[term] for term in LABELS])
    columns = {
        "estimate": [number(run[term], scale) for term in LABELS],
        "± 95%": [number(margin(run, term), scale) for term in LABELS],
        "corrected": [number(run["corrected"][term], scale) for term in LABELS],
        "share": [words.percent(run[term] / error) if error and run[term] is not None else "–" for term in LABELS],
    }
    if not findings.correction_shows(run):
        del columns["corrected"]
    bias, variance = _bar(run, error)
    bars = [(bias, 0.0), (0.0, variance), (bias, variance)]
    lines = [
        Line(label, cells, bar, strong=term == "error")
        for (term, label), bar, *cells in zip(LABELS.items(), bars, *columns.values(), strict=True)
    ]
    return _with_baseline(Listing("", list(columns), lines), "estimate", number(run["baseline_error"], scale))


def _models(run: Figures) -> Listing:
    """Each model's terms, and the paired interval that the verdict rests on."""
    models = run["table"]
    sizes = [model["training_size"] for model in models] if run["kind"] == "learning_curve" else None
    listing = _stacked(printable(run["parameter"]), [words.label_of(run, model) for model in models], models, sizes)
    scale = column_scale([model["error"] for model in models])
    lines = [
        replace(line, cells=[*line.cells, _gap_to_best(model, scale), _standing(model)], strong=model["is_best"])
        for line, model in zip(listing.lines, models, strict=True)
    ]
    listing = Listing(listing.heading, [*listing.columns, "gap to best, 95%", ""], lines)
    return _with_baseline(listing, LABELS["error"], number(run["baseline_error"], scale))


def _gap_to_best(model: Figures, scale: float) -> str:
    if model["is_best"]:
        return ""
    gap = model["gap_to_best"]
    return "–" if gap["low"] is None else f"{number(gap['low'], scale)} to {number(gap['high'], scale)}"


def _standing(model: Figures) -> str:
    marks = {"is_set_by_clipping": "clipped", "is_best": "best", "is_tied": "tied"}
    return next((mark for key, mark in marks.items() if model[key]), "")


def _with_baseline(listing: Listing, column: str, figure: str) -> Listing:
    cells = [figure if each == column else "" for each in listing.columns]
    return replace(listing, lines=[*listing.lines, Line("Baseline", cells)])


def _stacked(heading: str, names: list[str], figures: list[Figures], sizes: list[int] | None) -> Listing:
    """A line for each name, with a bar of its two terms."""
    errors = [each["error"] for each in figures]
    scale = column_scale(errors)
    longest = max((error for error in errors if error and error > 0), default=0)
    columns = {"rows": [f"{size:,}" for size in sizes]} if sizes else {}
    for key, label in {**LABELS, "margin": "± 95%"}.items():
        if key in figures[0]:
            columns[label] = [number(each[key], scale) for each in figures]
    lines = [
        Line(name, cells, _bar(each, longest))
        for name, each, *cells in zip(names, figures, *columns.values(), strict=True)
    ]
    return Listing(heading, list(columns), lines)


def _bar(figures: Figures, full: float | None) -> tuple[float, float]:
    if not (full and figures["error"] and figures["error"] > 0):  # which also holds for None and NaN
        return 0, 0
    if figures["bias_squared"] is None:  # The error was not split.
        return 0, 0
    # A corrected Bias² can be negative, and the bar still ends at the error.
    bias = min(max(figures["bias_squared"], 0), figures["error"])
    return bias / full, (figures["error"] - bias) / full


def _level(table: pd.DataFrame, level: int, missing: str | None) -> list[Any]:
    """One level's labels. pandas keeps None, as in max_depth=None, as NaN."""
    labels = table.index.get_level_values(level)
    return [missing if gap else label for label, gap in zip(labels, labels.isna(), strict=True)]


def _row_name(key: Any) -> str:
    parts = key if isinstance(key, tuple) else [key]
    return shortened(" / ".join(map(printable, parts)), words.LONGEST_NAME)


def _cells(frame: pd.DataFrame, name: str) -> list[str]:
    if frame[name].dtype.kind != "f":
        return list(map(_cell, frame[name]))
    scale = column_scale(frame[name].tolist())
    if name in ("y", "mean_prediction"):  # Both get the digits that it takes to tell them apart.
        miss = (frame["y"] - frame["mean_prediction"]).abs().max()
        scale = min(frame["y"].abs().max() or scale, max(100 * miss, 1e-4) if miss else scale)
    return [number(value, scale) for value in frame[name]]


def _cell(value: Any) -> str:
    return shortened(printable(value), LONGEST_CELL)
