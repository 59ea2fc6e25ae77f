"""The sentences and tables of a diagnosis. Each says only what its figures support."""

from daskboot.report import words
from daskboot.report.document import Line, Table
from daskboot.report.findings import against_baseline
from daskboot.report.words import Figures, loss_name, number, printable

TERM_LABELS = {"noise": "Noise (at most)", "bias_squared": "Bias² (at least)", "variance": "Variance"}
REMEDY_LABELS = {
    "bagging": "Bagging",
    "recalibration": "Recalibrating",
    "other_model": "Another model",
    "rows_2x": "2 × the rows",
    "rows_4x": "4 × the rows",
}
WORTH_NAMING = 0.01  # the share of the error that a remedy must cut for a summary to advise it
BROKEN_RESAMPLES = 2  # times the error: if fits on resamples err more, their terms describe another model
DOMINANT_SHARE = 0.5  # of the error: if one row, group or block makes more, the reader must know

_BAGGING_ALL_ROWS = "Averaging many fits of that size, drawn from all rows (bagging),"
_VERDICTS = {
    "no_signal": "No model tried finds anything in these features that predicts the target.",
    "little_to_gain": "There is little to gain: this model comes close to the best that any model tried can do.",
    "bias": "Bias is the larger part of the error that can be removed.",
    "variance": "Variance is the larger part of the error that can be removed.",
    "unclear": "These rows are too few to tell bias, variance and noise apart.",
}


def decision(diagnosis: Figures) -> str:
    """The verdict, and the remedy with the largest gain that is more than chance."""
    if diagnosis["error"] == 0:
        return "The model made no error on the rows that it predicted."
    if not (helping := _helping(diagnosis)):
        return _verdict(diagnosis)
    loss = f"the {loss_name(diagnosis['loss'])}"
    return f"{_verdict(diagnosis)} {_promise(diagnosis, helping[0], loss)}"


def explanation(diagnosis: Figures) -> str:
    """The error in the reader's units, how much of it is noise, and the next best remedy."""
    sentences = [against_baseline(diagnosis["loss"], diagnosis["error"], diagnosis["baseline_error"])]
    if diagnosis["error"] == 0:
        return sentences[0]
    if diagnosis["error"] >= diagnosis["baseline_error"]:
        sentences.append("The model does not beat that.")
    share = words.percent(diagnosis["noise"] / diagnosis["error"])
    sentences.append(f"At most {share} of the {loss_name(diagnosis['loss'])} is noise.")
    helping = _helping(diagnosis)
    if helping and _other_model_might_beat(diagnosis, helping[0]):
        sentences.append(_promise(diagnosis, "other_model", "it", verb="might"))
    elif len(helping) > 1:
        sentences.append(_promise(diagnosis, helping[1], "it"))
    elif not helping and diagnosis["verdict"] != "no_signal":
        sentences.append(f"No remedy tried is shown to cut it by {WORTH_NAMING:.0%} or more.")
    return " ".join(sentences)


def terms_table(diagnosis: Figures) -> Table:
    labels = {**TERM_LABELS, "error": "Error", "baseline_error": "Best constant"}
    scale = words.column_scale([diagnosis["error"], diagnosis["baseline_error"]])
    lines = []
    for term, label in labels.items():
        low, high = diagnosis["interval"][term]
        share = f"{diagnosis[term] / diagnosis['error']:.0%}" if diagnosis["error"] else "–"
        cells = [number(diagnosis[term], scale), f"{number(low, scale)} to {number(high, scale)}", share]
        lines.append(Line(label, cells, strong=term == "error"))
    return Table("", [loss_name(diagnosis["loss"]), "95% interval", "share"], lines)


def remedies_table(diagnosis: Figures) -> Table:
    scale = words.column_scale([diagnosis["error"], diagnosis["baseline_error"]])
    best = _helping(diagnosis)[:1]
    lines = []
    for name, remedy in diagnosis["remedies"].items():
        if remedy["gain"] is None or not diagnosis["error"]:
            lines.append(Line(REMEDY_LABELS[name], ["–", "–", "–"]))
            continue
        gain, low, high = cuts(diagnosis, name)
        cells = [number(remedy["error"], scale), f"{_points(gain)}%", f"{_points(low)} to {_points(high)}"]
        lines.append(Line(REMEDY_LABELS[name], cells, strong=name in best))
    return Table("What would help", ["error", "cut", "95% interval"], lines)


def cuts(diagnosis: Figures, name: str) -> list[float]:
    """A remedy's gain and its interval, as shares of the error."""
    return [diagnosis["cuts"][name][key] for key in ("value", "low", "high")]


def notes(diagnosis: Figures) -> list[str]:
    """What a reader must know to take the figures rightly."""
    panel = diagnosis["panel"]
    remedies = diagnosis["remedies"]
    lines = [_what_was_run(diagnosis)]
    if diagnosis["largest_share"] > DOMINANT_SHARE:
        lines.append(
            f"{_dominance(diagnosis)}. Look for an extreme value in it: decomposition.highest('error'), or --highest 5."
        )
    resampled_error = diagnosis["decomposition"]["error"]
    if resampled_error > max(BROKEN_RESAMPLES * diagnosis["error"], diagnosis["interval"]["error"][1] or 0):
        lines.append(
            f"On resamples, which hold fewer distinct rows, the model errs {words.rough(resampled_error)}. Each row's "
            f"and segment's terms come from those fits, so they do not describe the model fitted on "
            f"{trained_on(diagnosis)}."
        )
    if _unit(diagnosis) == "block":
        lines.append("Those blocks lie between training rows. To judge a forecast, use compare with test=0.2.")
    if panel["models"]:
        best = printable(remedies["other_model"]["detail"])
        lines.append(f"The best of {len(panel['models'])} other models was {best}.")
        lines.append("Noise is what neither these models nor their blend could remove. New features could lower it.")
    else:
        lines.append("No other model was fitted, so the ceiling on the noise is the model's own.")
    if panel["failed"]:
        lines.append(f"{printable(words.listed(panel['failed']))} could not be fitted here, and was left out.")
    if panel["n_rows"] < diagnosis["data"]["n_rows"]:
        lines.append(_rows_seen(diagnosis))
    if remedies["rows_2x"]["gain"] is None:
        lines.append(f"There is no learning curve to project: {remedies['rows_2x']['detail'].partition(': ')[2]}.")
    return lines


def _what_was_run(diagnosis: Figures) -> str:
    data = diagnosis["data"]
    loss = f"{'weighted ' if data['weighted'] else ''}{loss_name(diagnosis['loss'])}"
    on_what = {"row": "", "group": ", on new groups", "block": ", on held-out blocks"}[_unit(diagnosis)]
    return f"{words.size_of(data)}, {loss} of the model fitted on {trained_on(diagnosis)}{on_what}."


def trained_on(diagnosis: Figures) -> str:
    n_rows = diagnosis["training_size"]
    return "all rows" if n_rows == diagnosis["data"]["n_rows"] else f"{n_rows:,} rows"


def _rows_seen(diagnosis: Figures) -> str:
    panel = diagnosis["panel"]
    some = f"{panel['n_rows']:,} of the {diagnosis['data']['n_rows']:,} rows"
    wider = panel["wider"]
    if len(wider) > 1:
        sizes = " to ".join(f"{size:,}" for size in sorted({min(wider.values()), max(wider.values())}))
        return f"The other models were trained on {sizes} rows. They and the recalibration were judged on {some}."
    seen = f"The other models and the recalibration saw {some}"
    for name, size in wider.items():
        return f"{seen}, but {printable(name)} was trained on {size:,}."
    return f"{seen}, and might do better on all."


def _unit(diagnosis: Figures) -> str:
    """What is held out whole."""
    if diagnosis["data"]["grouped"]:
        return "group"
    return "block" if "length" in diagnosis["decomposition"]["resampling"] else "row"


def _dominance(diagnosis: Figures) -> str:
    return f"One {_unit(diagnosis)} makes {words.percent(diagnosis['largest_share'])} of the error"


def _verdict(diagnosis: Figures) -> str:
    """Where the verdict is unclear, the sentence says why."""
    if diagnosis["verdict"] != "unclear":
        return _VERDICTS[diagnosis["verdict"]]
    if diagnosis["largest_share"] > DOMINANT_SHARE:
        return f"{_dominance(diagnosis)}, so bias, variance and noise cannot be told apart."
    if diagnosis["interval"]["bias_squared"][0] > 0:
        return "Bias can be removed, but these rows cannot tell whether it or variance is the larger."
    return _VERDICTS["unclear"]


def _helping(diagnosis: Figures) -> list[str]:
    """The remedies whose gain is more than chance, the largest first. More rows count once, at four times."""
    if diagnosis["verdict"] == "no_signal":  # Any gain is then only a step toward the constant.
        return []
    cut = diagnosis["cuts"]
    names = [name for name in cut if name != "rows_2x" and cut[name]["low"] > 0 and cut[name]["value"] >= WORTH_NAMING]
    return sorted(names, key=lambda name: -cut[name]["value"])


def _other_model_might_beat(diagnosis: Figures, advised: str) -> bool:
    """Another model's gain has the widest interval, so the gain can be the largest and yet not be more than chance."""
    cut = diagnosis["cuts"]
    return "other_model" in cut and cut["other_model"]["value"] > cut[advised]["value"]


def _promise(diagnosis: Figures, name: str, what: str, verb: str = "would") -> str:
    actions = {
        "bagging": "Averaging many fits (bagging)" if trained_on(diagnosis) == "all rows" else _BAGGING_ALL_ROWS,
        "recalibration": "Recalibrating its predictions",
        "other_model": f"Switching to {printable(diagnosis['remedies'][name]['detail'])}",
        "rows_4x": "Four times the rows",
    }
    gain, low, high = cuts(diagnosis, name)
    return f"{actions[name]} {verb} cut {what} by {_points(gain)}% ({_points(low)} to {_points(high)})."


def _points(share: float) -> str:
    """Percentage points, with a decimal only where they are few."""
    return f"{100 * share:z.1f}" if abs(share) < 0.095 else f"{100 * share:,.0f}"
