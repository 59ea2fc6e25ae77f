"""The tables of a document, with their figures spelled out."""

from dataclasses import replace
from math import isfinite

import numpy as np
import pandas as pd

from daskboot.report import findings, words
from daskboot.report.document import Line, Table
from daskboot.report.words import LABELS, Figures, column_scale, names_of, number, printable, shortened

MOST_SEGMENTS = 30
MOST_CLASSES = 12  # in a confusion matrix
MOST_OUTPUTS_PER_ROW = 3
LONGEST_CELL = 28  # letters
LONGEST_FEATURE = 300
_ROW_HEADINGS = {**LABELS, "n_oob": "OOB", "mean_prediction": "predicted"}


def answer(run: Figures) -> list[Table]:
    """The main table of any kind of run, then the tables of several targets and of scores."""
    shown = [_terms(run) if run["kind"] == "single" else _models(run)]
    if run.get("per_output"):
        outputs = pd.DataFrame(run["per_output"], dtype=float).T.rename_axis("output")
        shown.append(segments(outputs, "outputs"))
    if words.best_of(run)["scores"]:  # A comparison is judged by its first scorer, so its scores come first.
        shown.insert(len(shown) if run["kind"] == "single" else 0, scores(run))
    return shown


def scores(run: Figures) -> Table:
    """A line for each scorer. A comparison has a section for each scorer, with a line for each model."""
    models = in_order(run)
    is_single = run["kind"] == "single"
    lines = []
    for name in models[0]["scores"]:
        scale = max(abs(model["scores"][name][key] or 0) for model in models for key in ("oob", "apparent"))
        for model in models:
            text = {key: number(value, scale) for key, value in model["scores"][name].items()}
            cells = [text["oob"], f"{text['low']} to {text['high']}", text["apparent"], text["point632plus"]]
            if is_single:
                lines.append(Line(printable(name), cells))
                continue
            standing = run["by_score"][name]["table"][run["table"].index(model)]
            cells[1:2] = _gap_to_best(standing, scale), _standing(standing)
            lines.append(Line(words.label_of(run, model), cells, strong=standing["is_best"], section=printable(name)))
    has_test_rows = run["data"]["n_test_rows"] or models[0]["resampling"]["scheme"] in ("splits", "forecast")
    held_out = "test rows" if has_test_rows else "out of bag"
    spread = ["95% of resamples"] if is_single else ["gap to best, 95%", ""]
    return Table("score", [held_out, *spread, "apparent", ".632+"], lines)


def in_order(run: Figures) -> list[Figures]:
    """The best model first, where the names have no order of their own."""
    models = words.models_of(run)
    if run["kind"] == "compare" or len(run.get("grid", ())) > 1:
        return words.best_first(models)
    return models


def segments(frame: pd.DataFrame, noun: str = "segments") -> Table:
    """From the frame that `by` gives. A comparison's table has a section for each model."""
    shown, note = worst_segments(frame, noun)
    sizes = shown["n_rows"].tolist() if "n_rows" in shown else None
    *owner, heading = (printable("segment" if name is None else name) for name in frame.index.names)
    table = _stacked(heading, segment_names(shown), shown.to_dict("records"), sizes)
    if not owner:
        return replace(table, note=note)
    sections = (f"{owner[0]}: {name}" for name in names_of(_level(shown, 0, None)))
    lines = [replace(line, section=section) for line, section in zip(table.lines, sections, strict=True)]
    return replace(table, lines=lines, note=note)


def worst_segments(table: pd.DataFrame, noun: str = "segments") -> tuple[pd.DataFrame, str]:
    """Of very many segments, those with the highest error, and a sentence that says so."""
    codes, names = pd.factorize(table.index.get_level_values(-1), use_na_sentinel=False)
    if len(names) <= MOST_SEGMENTS:
        keeps_order = table.index.nlevels > 1 or has_order(table.index)
        return table if keeps_order else table.sort_values("error", ascending=False, kind="stable"), ""
    worst = table["error"].groupby(codes).mean().nlargest(MOST_SEGMENTS).index
    shown = table[pd.Index(codes).isin(worst)]
    if table.index.nlevels == 1:
        shown = shown.sort_values("error", ascending=False)
    return shown, f"The {len(worst)} of {len(names):,} {noun} with the highest error."


def has_order(index: pd.Index) -> bool:
    """Whether segments are numbers, times or ranges."""
    return index.dtype.kind in "iufMm" or bool(getattr(index, "ordered", False))


def segment_names(table: pd.DataFrame) -> list[str]:
    return [shortened(name, words.LONGEST_NAME) for name in names_of(_level(table, -1, "(missing)"))]


def rows(title: str, frame: pd.DataFrame, features: pd.DataFrame | None = None, note: str = "") -> Table:
    """Rows of `per_row`, or of any small frame, each with its line of `features`."""
    for prefixes in (("y_", "mean_prediction_"), ("probability_",)):
        one_for_each = [name for name in frame if name.startswith(prefixes)]
        if len(one_for_each) > len(prefixes) * MOST_OUTPUTS_PER_ROW:
            frame = frame.drop(columns=one_for_each)
    columns = [_cells(frame, name) for name in frame]
    headings = [_ROW_HEADINGS.get(name, name.replace("mean_prediction_", "predicted_")) for name in frame]
    lines = [Line(_row_name(key), cells) for key, *cells in zip(frame.index, *columns, strict=True)]
    if features is not None and len(features):
        names = list(map(_feature, features))
        spelt = (list(zip(names, map(_feature, row), strict=True)) for row in features.itertuples(index=False))
        lines = [replace(line, features=own) for line, own in zip(lines, spelt, strict=True)]
    heading = _row_name(tuple(name or "row" for name in frame.index.names))
    return Table(heading, list(map(_cell, headings)), lines, note, title, may_wrap=True)


def confusions(counts: pd.DataFrame) -> Table:
    """From the rows of each observed class and each predicted one. Of many classes, the commonest mix-ups."""
    names = list(map(_cell, counts.index))
    cells = counts.to_numpy()
    title = "Which classes does it confuse?"
    if len(names) <= MOST_CLASSES:
        lines = [
            Line(name, [*(f"{count:,}" for count in own), words.percent(own[at] / own.sum()) if own.any() else "–"])
            for at, (name, own) in enumerate(zip(names, cells, strict=True))
        ]
        note = "Each row counts once, under the class that its fits favour."
        return Table("observed ↓ predicted →", [*names, "right"], lines, note, title, may_wrap=True)
    wrong = cells * ~np.eye(len(names), dtype=bool)
    pairs = zip(
        *np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:MOST_CLASSES], wrong.shape), strict=True
    )
    lines = [
        Line(names[own], [names[taken], f"{cells[own, taken]:,}", words.percent(cells[own, taken] / cells[own].sum())])
        for own, taken in pairs
        if wrong[own, taken]
    ]
    note = f"The commonest mix-ups among {len(names):,} classes."
    return Table("observed", ["predicted", "rows", "of the class"], lines, note, title, may_wrap=True)


def margin(figures: Figures, term: str = "error") -> float | None:
    """How far the 95% interval reaches to each side."""
    high = figures["interval"][term][1]
    return None if high is None else high - figures[term]


def error_margin(run: Figures, model: Figures) -> float | None:
    """Among several models, the margin of the gap to the best model, which the verdict rests on."""
    if len(words.models_of(run)) == 1:
        return margin(model)
    gap = model["gap_to_best"]
    return None if gap is None or gap["high"] is None else gap["high"] - gap["error"]


def _terms(run: Figures) -> Table:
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
    return _with_baseline(Table("", list(columns), lines), "estimate", number(run["baseline_error"], scale))


def _models(run: Figures) -> Table:
    """Each model's terms, and the paired interval that the verdict rests on."""
    models = in_order(run)
    sizes = [model["training_size"] for model in models] if run["kind"] == "learning_curve" else None
    table = _stacked(printable(run["parameter"]), [words.label_of(run, model) for model in models], models, sizes)
    scale = column_scale([model["error"] for model in models])
    lines = [
        replace(line, cells=[*line.cells, _gap_to_best(model, scale), _standing(model)], strong=model["is_best"])
        for line, model in zip(table.lines, models, strict=True)
    ]
    table = Table(table.heading, [*table.columns, "gap to best, 95%", ""], lines)
    return _with_baseline(table, LABELS["error"], number(run["baseline_error"], scale))


def _gap_to_best(model: Figures, scale: float) -> str:
    if model["is_best"]:
        return ""
    gap = model["gap_to_best"]
    return _interval(gap["low"], gap["high"], scale)


def _interval(low: float | None, high: float | None, scale: float) -> str:
    """A dash where there are too few resamples, or too few units, to bound a figure."""
    return f"{number(low, scale)} to {number(high, scale)}" if high is not None and isfinite(high) else "–"


def _standing(model: Figures) -> str:
    marks = {"is_set_by_clipping": "clipped", "is_best": "best", "is_tied": "tied"}
    return next((mark for key, mark in marks.items() if model.get(key)), "")


def _with_baseline(table: Table, column: str, figure: str) -> Table:
    cells = [figure if each == column else "" for each in table.columns]
    return replace(table, lines=[*table.lines, Line("Baseline", cells)])


def _stacked(heading: str, names: list[str], figures: list[Figures], sizes: list[int] | None) -> Table:
    """A line for each name, with a bar of its two terms."""
    errors = [each["error"] for each in figures]
    scale = column_scale(errors)
    longest = max((error for error in errors if error and error > 0), default=0)
    columns = {"rows": [f"{size:,}" for size in sizes]} if sizes else {}
    columns |= {label: [number(each[term], scale) for each in figures] for term, label in LABELS.items()}
    if "high" in figures[0]:
        columns["95% interval"] = [_interval(each["low"], each["high"], scale) for each in figures]
    lines = [
        Line(name, cells, _bar(each, longest))
        for name, each, *cells in zip(names, figures, *columns.values(), strict=True)
    ]
    return Table(heading, list(columns), lines)


def _bar(figures: Figures, full: float | None) -> tuple[float, float]:
    if not (full and figures["error"] and figures["error"] > 0):  # which also holds for None and NaN
        return 0, 0
    if figures["bias_squared"] is None:  # The error was not split.
        return 0, 0
    # A corrected Bias² can be negative, and the bar still ends at the error.
    bias = min(max(figures["bias_squared"], 0), figures["error"])
    return bias / full, (figures["error"] - bias) / full


def _level(table: pd.DataFrame, level: int, missing: str | None) -> list[object]:
    """One level's labels. pandas keeps None, as in max_depth=None, as NaN."""
    labels = table.index.get_level_values(level)
    return [missing if is_missing else label for label, is_missing in zip(labels, labels.isna(), strict=True)]


def _row_name(key: object) -> str:
    parts = key if isinstance(key, tuple) else [key]
    return shortened(" / ".join(map(printable, parts)), words.LONGEST_NAME)


def _cells(frame: pd.DataFrame, name: str) -> list[str]:
    if frame[name].dtype.kind != "f":
        return list(map(_cell, frame[name]))
    scale = column_scale(frame[name].tolist())
    if name in ("bias_squared", "variance"):  # Beside the other term, one that is all but 0 needs no digits.
        scale = max(scale, frame.filter(["bias_squared", "variance"]).max(axis=None) / 100)
    if name in ("y", "mean_prediction", "low", "high") and _predicts_numbers(frame):
        # These columns get enough digits to tell y from its prediction.
        largest_miss = (frame["y"] - frame["mean_prediction"]).abs().max()
        of_misses = max(100 * largest_miss, words.SMALLEST_PLAIN) if largest_miss else scale  # A miss shows two digits.
        scale = min(frame["y"].abs().max() or scale, of_misses)
    return [number(value, scale) for value in frame[name]]


def _predicts_numbers(frame: pd.DataFrame) -> bool:
    return all(name in frame and frame[name].dtype.kind == "f" for name in ("y", "mean_prediction"))


def _feature(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.5g}"
    text = printable(" ".join(str(value).split()))
    return text if len(text) <= LONGEST_FEATURE else f"{text[:LONGEST_FEATURE]}…"


def _cell(value: object) -> str:
    return shortened(printable(value), LONGEST_CELL)
