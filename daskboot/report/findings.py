"""What a run's figures show, in sentences. Each says only what its numbers support, and none gives advice untried."""

from math import sqrt
from operator import itemgetter

from daskboot.plan import REFIT
from daskboot.report import words
from daskboot.report.words import LABELS, Figures, counted, listed, mention, models_of, number, percent, printable

NOISE = "Bias² is measured against the observed y, so it includes the noise in y."
DIAGNOSE = "daskboot diagnose tells noise from bias, and measures what would help."
LONGEST_LIST = 240  # letters of names in a sentence. A longer list is left to the table.
NOTICEABLE_CORRECTION = 0.001  # of the error

# What the best constant does, where it is not the mean.
_CONSTANTS = {
    "absolute_error": "guessing the median",
    "pinball": "guessing that quantile of all rows",
    "zero_one": "guessing the commonest class",
    "brier": "giving the classes' shares",
    "log_loss": "giving the classes' shares",
}


def conclusion(run: Figures) -> tuple[str, str]:
    """The finding of any kind of run: one sentence to lead with, and the rest."""
    best = words.best_of(run)
    if best["error"] == 0 and run["kind"] == "single":
        return "The model made no error on the rows that it predicted.", "Check that no feature gives y away."
    against = against_baseline(run, best["error"])
    at_best = f"For {mention(run, best)}, {against[0].lower()}{against[1:]}"
    if by_score := _by_first_score(run):
        return by_score, _joined(_by_loss_instead(run), at_best)
    if best["beats_baseline"] is False and not any(model["beats_baseline"] for model in models_of(run)):
        return _no_better(run), _joined(against if run["kind"] == "single" else at_best, _after_no_better(run))
    if run["kind"] == "single":
        return against, _joined(split(best), DIAGNOSE)
    if run["kind"] == "learning_curve":
        return _gain_from_rows(run), _joined(at_best, "daskboot diagnose projects the error with more rows.")
    return verdict(run), _joined(_beyond_the_range(run), at_best, split(best))


def against_baseline(run: Figures, error: float) -> str:
    """The error in the reader's units, beside that of the baseline."""
    loss = run["loss"]
    baseline = f"always {_CONSTANTS.get(loss.partition(':')[0], 'guessing the mean')}"
    if run["baseline"] != "constant":
        is_seasonal = models_of(words.resampled(run))[0]["resampling"]["season"] > 1
        baseline = f"the {'seasonal ' * is_seasonal}naive forecast"
    what = {"squared_error": "A typical miss", "zero_one": "The share of wrong predictions"}.get(loss)
    what = what or f"The {words.loss_name(loss)}"
    return f"{what} is {natural(loss, error)}, against {natural(loss, run['baseline_error'])} for {baseline}."


def natural(loss: str, error: float) -> str:
    """An error in the units of y, or as a share of the predictions, where the loss allows."""
    if loss == "squared_error":
        return words.rough(sqrt(max(error, 0)))  # A corrected error of 0 may round to below it.
    return f"{error:.1%}" if loss == "zero_one" else words.rough(error)


def split(model: Figures) -> str:
    """How one model's error divides."""
    if model["bias_squared"] is None:
        return (
            "These splits predict each row once, so there is no Variance to give, only the error. "
            "To split the error, use RepeatedKFold or a Bootstrap, or test=0.2 for ordered rows."
        )
    if model["corrected"]["variance"] is None:
        return "Too few resamples to split the error: Variance needs several predictions for a row."
    if not model["error"]:
        return ""
    return f"Variance is {variance_share(model)} of the error, and the rest is bias and noise together."


def variance_share(model: Figures) -> str:
    """A corrected term can fall just below 0, or above the error."""
    return percent(min(max(model["variance"] / model["error"], 0), 1))


def verdict(run: Figures) -> str:
    """Which model of a comparison is best, and which it does not beat by more than chance."""
    tied = sorted((model for model in run["table"] if model["is_tied"]), key=lambda model: model["error"])
    return _standing(run, f"{mention(run, words.best_of(run))} has the lowest error", tied)


def _by_first_score(run: Figures) -> str:
    """The same in the first scorer's score. Empty if the run has none, or is a learning curve."""
    if run["kind"] not in ("compare", "sweep") or not run["by_score"]:
        return ""
    scorer, found = next(iter(run["by_score"].items()))
    standings = list(zip(run["table"], found["table"], strict=True))
    best = next(model for model, standing in standings if standing["is_best"])
    if (score := best["scores"][scorer]["oob"]) is None:
        return ""
    lead = f"{mention(run, best)} has the best {printable(scorer)}, {number(score)}"
    return _standing(run, lead, [model for model, standing in standings if standing["is_tied"]])


def _by_loss_instead(run: Figures) -> str:
    if repr(next(iter(run["by_score"].values()))["best"]) == repr(run["best"]):
        return ""
    return f"By {words.loss_name(run['loss'])}, {verdict(run)}"


def _standing(run: Figures, lead: str, tied: list[Figures]) -> str:
    if len(run["table"]) == 1:
        return f"{lead}."
    if not tied:
        return f"{lead}, and its lead exceeds the uncertainty."
    rivals = listed([words.label_of(run, model) for model in tied], most=len(tied))
    if len(rivals) > LONGEST_LIST:
        rivals = f"{counted(len(tied), 'other')}, marked in the table"
    return f"{lead}, but is tied with {rivals}: the gap is within its uncertainty."


def flips(run: Figures) -> str:
    """How often a decision depends on the luck of the training rows."""
    if not (found := run["flips"]):
        return ""
    whose = "" if run["kind"] == "single" else f" of {mention(run, words.best_of(run))}"
    in_doubt = percent(found["share_of_rows_in_doubt"])
    return (
        f"At a threshold of {found['threshold']:,g}, {found['share']:.1%} of the decisions{whose} flip: one fit "
        f"decides otherwise than the average fit. For {in_doubt} of the rows, over 1 in 20 do."
    )


def caveats(run: Figures) -> list[str]:
    """What a reader must know to take the figures rightly, the most pressing first."""
    notes = [
        clipping(run),
        _on_distinct_rows(run),
        *_on_scores(run),
        _on_progress(run),
        *_on_resampling(run),
        _on_some_clipping(run),
        _on_refitting(run),
    ]
    return [note for note in notes if note]


def clipping(run: Figures) -> str:
    names = [mention(run, model) for model in models_of(run) if model["is_set_by_clipping"]]
    return set_by_clipping(names) if names else ""


def set_by_clipping(names: list[str]) -> str:
    return (
        f"The log loss of {listed(names, most=len(names))} is set by where probabilities of 0 are clipped, not by "
        "the model, so it cannot be compared. Use the Brier loss: loss='brier'."
    )


def not_converged(tol: float | None, n_resamples: int) -> str:
    return f"Not converged: the cap of {n_resamples:,} resamples came before tol={tol:g}. Raise n_resamples."


def correction_shows(model: Figures) -> bool:
    """Whether the corrected terms differ from the answer by enough to be worth a reader's time."""
    known = [term for term in LABELS if None not in (model[term], model["corrected"][term])]
    return any(abs(model[term] - model["corrected"][term]) > NOTICEABLE_CORRECTION * model["error"] for term in known)


def set_up(run: Figures) -> list[str]:
    """How the data was read, and what was added to the models."""
    return [f"Set-up: {printable(line)}" for line in run["added"]]


def details(run: Figures) -> list[str]:
    """What only some readers want: for `--verbose`."""
    return [*majority_votes(run), *(f"Engine: {line}" for line in engines(run))]


def majority_votes(run: Figures) -> list[str]:
    """Domingos's terms, of the best model."""
    model = words.best_of(run)
    if not model["domingos"] or model["bias_squared"] is None:
        return []
    scale = words.column_scale([model[term] for term in LABELS])
    bias, right, wrong = (
        number(model["domingos"][key], scale) for key in ("bias", "unbiased_variance", "biased_variance")
    )
    whose = "" if run["kind"] == "single" else f", for {mention(run, model)}"
    return [f"By majority vote (Domingos){whose}: bias {bias} + variance {right} where right − {wrong} where wrong."]


def engines(run: Figures) -> list[str]:
    """A line for each engine and reason. Where there are several, each names its models."""
    served: dict[tuple[str, str], list[Figures]] = {}
    for model in models_of(run):
        served.setdefault((model["engine"], printable(model["engine_reason"])), []).append(model)
    if len(served) == 1:
        return [f"{engine}. {reason}" for engine, reason in served]
    return [
        f"{engine}, for {listed([mention(run, model) for model in models])}. {reason}"
        for (engine, reason), models in served.items()
    ]


def _no_better(run: Figures) -> str:
    by_chance = " by more than chance" if words.best_of(run)["error"] < run["baseline_error"] else ""
    if run["kind"] == "single":
        return f"The model does not beat the baseline{by_chance}."
    who = {"sweep": "value", "learning_curve": "training size"}.get(run["kind"], "model")
    return f"No {who} beats the baseline{by_chance}."


def _after_no_better(run: Figures) -> str:
    if run["loss"] == "zero_one":
        return (
            "Zero-one loss sees only the likeliest class. To judge the probabilities, use loss='brier' (--loss brier)."
        )
    if run["kind"] == "single":
        return _joined(split(run), DIAGNOSE)
    return DIAGNOSE


def _beyond_the_range(run: Figures) -> str:
    """For a sweep whose error falls by more than chance all the way to a parameter's last value."""
    if run["kind"] != "sweep":
        return ""
    if not run["grid"]:
        is_open = _falls_to_an_end([(model["name"], model) for model in run["table"]])
        return "That value is at an end of the range, so one beyond it may do better." if is_open else ""
    best = words.best_of(run)["name"]
    parameters = []
    for axis, parameter in enumerate(run["grid"]):
        in_line = [model for model in run["table"] if _without(model["name"], axis) == _without(best, axis)]
        if _falls_to_an_end([(model["name"][axis], model) for model in in_line]):
            parameters.append(printable(parameter))
    if not parameters:
        return ""
    return f"That is at an end of the range of {listed(parameters)}, so a value beyond it may do better."


def _falls_to_an_end(line: list[tuple[object, Figures]]) -> bool:
    """`line` has one parameter's values, each with its model."""
    if len(line) < 2 or not all(words.is_number(value) for value, _ in line):
        return False
    models = [model for _, model in sorted(line, key=itemgetter(0))]
    ends = ((models[0], models[1]), (models[-1], models[-2]))
    return any(end["is_best"] and not neighbour["is_tied"] for end, neighbour in ends)


def _without(point: list[object], axis: int) -> list[object]:
    return point[:axis] + point[axis + 1 :]


def _gain_from_rows(run: Figures) -> str:
    *smaller, last = sorted(run["table"], key=lambda model: model["training_size"])
    if not smaller:
        return "One training size cannot show what more rows would bring."
    before = smaller[-1]
    pair = {repr(before["name"]), repr(last["name"])}
    gap = next(gap for gap in run["differences"] if {repr(gap["first"]), repr(gap["second"])} == pair)
    step = f"From {before['training_size']:,} to {last['training_size']:,} rows the error"
    if not before["error"]:
        return f"With {before['training_size']:,} rows the model already made no error."
    if gap["high"] is None:
        return f"{step} changes, but these resamples are too few to tell by how much."
    change = last["error"] / before["error"] - 1
    margin = (gap["high"] - gap["error"]) / before["error"]
    if gap["significant"]:
        size = abs(change)
        direction = "still falls" if change < 0 else "rises"
        return f"{step} {direction} by {size:.1%} ({size - margin:.1%} to {size + margin:.1%})."
    return (
        f"{step} changes by {change:+z.1%} ({change - margin:+z.1%} to {change + margin:+z.1%}): "
        "this cannot tell whether it is still falling."
    )


def _on_distinct_rows(run: Figures) -> str:
    """If several models show the signs, the figures are for the model that errs most."""
    broken = [model for model in models_of(run) if model["few_distinct_rows"]]
    if not broken:
        return ""
    found = max(broken, key=itemgetter("error"))["few_distinct_rows"]
    data = run["data"]
    seen = f"A resample holds only about {found['n_distinct']:,} distinct rows of the {data['n_rows']:,}"
    if found["is_near_features"]:
        seen += f", for {data['n_features']:,} features"
    steep = ""
    if found["worst_and_best"]:
        worst, best = found["worst_and_best"]
        steep = (
            f"Fits on about {worst['n_distinct']:,} typically erred {words.rough(worst['error'])}, "
            f"and fits on {best['n_distinct']:,} only {words.rough(best['error'])}."
        )
    whose = "" if run["kind"] == "single" else f" for {listed([mention(run, model) for model in broken])}"
    return _joined(
        f"{seen}, and most of the error is Variance{whose}.",
        steep,
        "The error of a fit on all rows may be far from this one: daskboot diagnose measures it.",
    )


def _on_scores(run: Figures) -> list[str]:
    notes = []
    for name in words.best_of(run)["scores"] or ():
        counts = [model["scores"][name]["n_undefined"] for model in models_of(run)]
        if any(counts):
            count = f"{'up to ' if len(set(counts)) > 1 else ''}{max(counts):,} of {run['n_resamples']:,}"
            notes.append(f"{printable(name)} is undefined on {count} resamples, which its figures leave out.")
    return notes


def _on_progress(run: Figures) -> str:
    if run["n_resamples"] < run["n_resamples_asked"] and not run["converged"]:
        return f"The run is not finished: these are its first {run['n_resamples']:,} resamples."
    if run["converged"] is None:
        return ""
    if run["tol_is_default"] and run["n_resamples"] < run["n_resamples_asked"]:
        return (
            f"{run['n_resamples']} resamples brought each term, corrected for finite B, within {100 * run['tol']:g}% "
            f"of the error from its limit. For steadier figures for each row, give n_resamples=200 (-n 200)."
        )
    if run["tol_is_default"]:
        return "Each term is corrected for finite B. For steadier figures, give a larger n_resamples (-n)."
    if not run["converged"]:
        return not_converged(run["tol"], run["n_resamples"])
    return (
        f"Converged: each term is corrected for finite B, and within {100 * run['tol']:g}% of the error from its limit."
    )


def _on_resampling(run: Figures) -> list[str]:
    models = models_of(run)
    first = models[0]
    resampling = first["resampling"]
    in_splits = resampling["scheme"] == "splits"
    if words.is_forecast(run):
        return []
    notes = []
    if never := max(model["n_rows"] - model["n_rows_scored"] for model in models):
        where = "in a test part" if in_splits else "out of bag"
        notes.append(f"{never:,} of {first['n_rows']:,} rows were never {where}, and are left out.")
    if run["kind"] != "learning_curve" and resampling.get("max_samples") not in (None, 1.0):
        what = "figures describe" if resampling.get("replace") else "error is that of"
        notes.append(f"Each fit had {first['training_size']:,} rows, so the {what} a model trained on that many.")
    if resampling.get("replace") is False:
        overlap = max(model["training_size"] for model in models) / run["data"]["n_rows"]
        notes.append(
            f"Without replacement, two fits share up to {percent(overlap)} of their rows. So Variance is too low, by "
            f"as much as that share, and what it lacks is counted as {LABELS['bias_squared']}."
        )
    if in_splits and first["variance"] is not None:
        notes.append("Variance is that between the splits' fits. The more their rows overlap, the less of it shows.")
    return notes


def _on_some_clipping(run: Figures) -> str:
    shares = [model["clipped_share"] or 0 for model in models_of(run) if not model["is_set_by_clipping"]]
    if not any(shares):
        return ""
    return f"{max(shares):.2g} of the probabilities for the true class were clipped to 1e-15."


def _on_refitting(run: Figures) -> str:
    declined = [model for model in models_of(run) if model["engine"] != REFIT and model["n_refitted"]]
    if not declined:
        return ""
    most = max(model["n_refitted"] for model in declined)
    whose = "" if run["kind"] == "single" else f" for {listed([mention(run, model) for model in declined])}"
    count = f"{'Up to ' if len(declined) > 1 else ''}{most:,} of {run['n_resamples']:,} resamples"
    return f"{count} were refitted{whose}, where the fast engine declined them."


def _joined(*sentences: str) -> str:
    return " ".join(sentence for sentence in sentences if sentence)
