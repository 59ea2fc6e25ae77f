"""The sentences and tables of a diagnosis. Each says only what its figures support."""

from daskboot.report import words
from daskboot.report.diagnosis import advice
from daskboot.report.diagnosis.advice import points, trained_on
from daskboot.report.document import Line, Table
from daskboot.report.findings import against_baseline
from daskboot.report.words import Figures, loss_name, number, printable

TERM_LABELS = {"noise": "Noise (at most)", "bias_squared": "Bias² (at least)", "variance": "Variance"}
REMEDY_LABELS = {
    "tuning": "Tuning",
    "bagging": "Bagging",
    "recalibration": "Recalibrating",
    "other_model": "Another model",
    "rows_2x": "2 × the rows",
    "rows_4x": "4 × the rows",
}
MOSTLY_LEFT = 0.6  # of Variance. If bagging removes less, a reader will ask why.
FEWER_ROWS = 0.5  # of the model's own. If the tuning had less, a reader must know.
BROKEN_RESAMPLES = 2  # times the error: if fits on resamples err more, their terms describe another model
DOMINANT_SHARE = 0.5  # of the error: if one row, group or block makes more, the reader must know

_VERDICTS = {
    "no_signal": "No model tried finds anything in these features that predicts the target.",
    "little_to_gain": "There is little to gain: this model comes close to the best that any model tried can do.",
    "bias": "Bias is the larger part of the error that can be removed.",
    "variance": "Variance is the larger part of the error that can be removed.",
}


def decision(diagnosis: Figures) -> str:
    """The verdict, and the remedy to advise."""
    if diagnosis["error"] == 0:
        return "The model made no error on the rows that it predicted."
    if (advised := advice.advised(diagnosis)) is None:
        return _verdict(diagnosis)
    sentences = [_verdict(diagnosis), advice.promise(diagnosis, advised, is_first=True)]
    leads_with_advice = advice.leading_score(diagnosis) or diagnosis["verdict"] in ("unclear", "little_to_gain")
    return " ".join(sentences[::-1] if leads_with_advice else sentences)


def explanation(diagnosis: Figures) -> str:
    """The error in the reader's units, how much of it is noise, and the next best remedy."""
    sentences = [against_baseline(diagnosis, diagnosis["error"])]
    if diagnosis["error"] == 0:
        return sentences[0]
    if diagnosis["error"] >= diagnosis["baseline_error"]:
        sentences.append("The model does not beat that.")
    share = words.percent(diagnosis["noise"] / diagnosis["error"])
    of_what = "squared error" if diagnosis["loss"] == "squared_error" else "error"  # A typical miss is its root.
    sentences.append(f"At most {share} of the {of_what} is noise.")
    advised = advice.advised(diagnosis)
    others = [name for name in advice.helping(diagnosis) if name != advised]
    if advised and advice.other_model_might_beat(diagnosis, advised):
        sentences.append(advice.promise(diagnosis, "other_model", is_first=False, verb="might"))
    elif others:
        sentences.append(advice.promise(diagnosis, others[0], is_first=not advised))
    elif not advised and diagnosis["verdict"] != "no_signal":
        scorer = advice.leading_score(diagnosis)
        aim = f"raise {printable(scorer)} noticeably" if scorer else f"cut it by {advice.WORTH_NAMING:.0%} or more"
        sentences.append(f"No remedy tried is shown to {aim}.")
    return " ".join(sentences)


def terms_table(diagnosis: Figures) -> Table:
    labels = {**TERM_LABELS, "error": "Error", "baseline_error": words.baseline_label(diagnosis)}
    scale = words.column_scale([diagnosis["error"], diagnosis["baseline_error"]])
    lines = []
    for term, label in labels.items():
        low, high = diagnosis["interval"][term]
        share = f"{diagnosis[term] / diagnosis['error']:.0%}" if diagnosis["error"] else "–"
        cells = [number(diagnosis[term], scale), f"{number(low, scale)} to {number(high, scale)}", share]
        lines.append(Line(label, cells, strong=term == "error"))
    return Table("", [loss_name(diagnosis["loss"]), "95% interval", "share"], lines)


def remedies_table(diagnosis: Figures, scorer: str | None = None) -> Table:
    """In a score, or else in the loss."""
    gains = advice.gains(diagnosis, scorer) if diagnosis["error"] else {}
    advised = advice.advised(diagnosis) if scorer == advice.leading_score(diagnosis) else None
    lines = []
    for name, label in REMEDY_LABELS.items():
        cells = _remedy_cells(diagnosis, scorer, name, *gains[name]) if name in gains else ["–", "–", "–"]
        lines.append(Line(label, cells, strong=name == advised))
    if scorer is None:
        return Table("What would help", ["error", "cut", "95% interval"], lines)
    own = Line("As it is", [number(diagnosis["scores"][scorer]["score"]), "", ""])
    return Table("What would help", [printable(scorer), "gain", "95% interval"], [own, *lines])


def _remedy_cells(diagnosis: Figures, scorer: str | None, name: str, gain: float, low: float, high: float) -> list[str]:
    if scorer is None:
        scale = words.column_scale([diagnosis["error"], diagnosis["baseline_error"]])
        error = number(diagnosis["remedies"][name]["error"], scale)
        return [error, f"{points(gain)}%", f"{points(low)} to {points(high)}"]
    own = diagnosis["scores"][scorer]["score"]
    return [number(own + gain, own), number(gain, own), f"{number(low, own)} to {number(high, own)}"]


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
        lines.append("Those blocks lie between training rows. To judge a forecast, give a Forecast (--time).")
    if _unit(diagnosis) == "origin" and diagnosis["verdict"] == "unclear":
        lines.append("The intervals come from the origins. For narrower ones, raise n_origins (--n-origins).")
    lines += [*_on_tuning(diagnosis), *_on_bagging(diagnosis), *_on_scores(diagnosis)]
    if panel["models"]:
        best = printable(remedies["other_model"]["detail"])
        lines.append(f"The best of {len(panel['models'])} other models was {best}.")
        lines.append("Noise is what neither these models nor their blend could remove. New features could lower it.")
    else:
        lines.append("No other model was fitted, so the ceiling on the noise is the model's own.")
    if panel["failed"]:
        lines.append(f"{printable(words.listed(panel['failed']))} could not be fitted here, and was left out.")
    if words.is_forecast(diagnosis):
        return [*lines, *_on_history(diagnosis)]
    if panel["n_rows"] < diagnosis["data"]["n_rows"]:
        lines.append(_rows_seen(diagnosis))
    if remedies["rows_2x"]["gain"] is None:
        lines.append(f"There is no learning curve to project: {remedies['rows_2x']['detail'].partition(': ')[2]}.")
    return lines


def _on_tuning(diagnosis: Figures) -> list[str]:
    if (tuning := diagnosis["tuning"]) is None:
        return [f"Tuning was {printable(diagnosis['remedies']['tuning']['detail'])}."]
    best = printable(diagnosis["remedies"]["tuning"]["detail"])
    line = f"The best of {tuning['n_settings']} other settings was {best}. Its gain allows for having been chosen."
    if tuning["training_size"] < FEWER_ROWS * diagnosis["training_size"]:
        line += f" It was measured on fits of {tuning['training_size']:,} rows, and more rows can bear a larger model."
    return [line]


def _on_bagging(diagnosis: Figures) -> list[str]:
    variance = diagnosis["variance"]
    is_shown = variance >= 2 * advice.WORTH_NAMING * diagnosis["error"] > 0
    if not (is_shown and diagnosis["remedies"]["bagging"]["gain"] < MOSTLY_LEFT * variance):
        return []
    return [
        f"Bagging gains less than the {words.percent(variance / diagnosis['error'])} of Variance: its fits all draw "
        "from these same rows, and so keep their luck, and each has only about two thirds of them."
    ]


def _on_scores(diagnosis: Figures) -> list[str]:
    return [
        f"The remedies are not given in {printable(name)}, which cannot be had from the held-out predictions alone."
        for name, found in diagnosis["scores"].items()
        if found["score"] is None
    ]


def _on_history(diagnosis: Figures) -> list[str]:
    if (curve := diagnosis["learning_curve"]) is None or not diagnosis["error"]:
        return []
    shorter, whole = curve["error"][-2:]
    change = f"{points(abs(shorter / whole - 1))}% {'more' if shorter > whole else 'less'}"
    return [
        f"Fitted on the latest {curve['n_rows'][-2]:,.0f} rows alone, the model erred {change}. "
        "Older rows may no longer hold, so a longer history is not projected."
    ]


def _what_was_run(diagnosis: Figures) -> str:
    data = diagnosis["data"]
    loss = f"{'weighted ' if data['weighted'] else ''}{loss_name(diagnosis['loss'])}"
    if words.is_forecast(diagnosis):
        return f"{words.size_of(data)}, {loss} of {words.forecasts(diagnosis)}, each fitted on all earlier rows."
    on_what = {"row": "", "group": ", on new groups", "block": ", on held-out blocks"}[_unit(diagnosis)]
    return f"{words.size_of(data)}, {loss} of the model fitted on {trained_on(diagnosis)}{on_what}."


def _rows_seen(diagnosis: Figures) -> str:
    panel = diagnosis["panel"]
    some = f"{panel['n_rows']:,} of the {diagnosis['data']['n_rows']:,} rows"
    wider = panel["wider"]
    if len(wider) > 1:
        sizes = " to ".join(f"{size:,}" for size in sorted({min(wider.values()), max(wider.values())}))
        return f"The other models were trained on {sizes} rows. They and the recalibration were judged on {some}."
    seen = f"The other models and the recalibration saw {some}"
    if not wider:
        return f"{seen}, and might do better on all."
    ((name, size),) = wider.items()
    return f"{seen}, but {printable(name)} was trained on {size:,}."


def _unit(diagnosis: Figures) -> str:
    """What is held out whole."""
    if words.is_forecast(diagnosis):
        return "origin"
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
    return f"These {_unit(diagnosis)}s are too few to tell bias, variance and noise apart."
