"""The sentences, number formats and colours that every kind of report shares."""

import math
import re
from collections.abc import Sequence
from typing import Any

Figures = dict[str, Any]  # from a result's `to_dict()`

NOISE = "Bias² is measured against the observed y, so it includes the noise in y."
LABELS = {"bias_squared": "Bias²", "variance": "Variance", "error": "Error"}
LOSS_NAMES = {
    "squared_error": "squared error",
    "zero_one": "zero-one loss",
    "brier": "Brier score",
    "log_loss": "log loss",
    "poisson": "Poisson deviance",
}
DOMINANT = 0.6  # the share of the error from which one term is said to dominate
LONGEST_NAME, LONGEST_TICK = 300, 24
BLUE, ORANGE = "#0072b2", "#e69f00"  # of Bias² and Variance, from the colour-blind-safe set of Okabe and Ito


def number(value: float | None, scale: float | None = None) -> str:
    """A figure with the decimals that show four digits of `scale`, which is by default the figure itself."""
    if value is None or not math.isfinite(value):
        return "–"
    size = abs(scale or value)
    if size and not 1e-4 <= size < 1e12:
        return f"{value:.3e}" if value else "0"
    return f"{value:z,.{max(0, 3 - math.floor(math.log10(size))) if size else 0}f}"


def column_scale(values: list[float | None]) -> float:
    """The scale at which a column of figures lines up and its smallest still shows two digits."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    return max(min(max(sizes), 100 * min(sizes)), max(sizes) / 1000) if sizes else 0


def printable(text: Any) -> str:
    """Users' text with control characters spelled out, so that it cannot move a cursor or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def shortened(text: str, most: int) -> str:
    """A text without its middle. Names tend to differ at one of their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def pieces(text: str) -> list[str]:
    """A text cut where a line may break: at spaces, and after the brackets that open in a model's name."""
    return re.split(r"(?<= )|(?<=\()(?!\))", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str]) -> str:
    """A few names for a sentence, and a count of the rest."""
    *others, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3:,} others"]
    return f"{', '.join(others)} and {last}" if others else last


def name_of(name: Any) -> str:
    """A model's name or a parameter's value."""
    if isinstance(name, list):
        return printable(tuple(name))
    return f"{name:g}" if isinstance(name, float) else printable(name)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)  # and so not True


def models_of(run: Figures) -> list[Figures]:
    return run.get("table", [run])


def best_of(run: Figures) -> Figures:
    """The model with the lowest error. Equal errors go to the first, as in `Comparison.best`."""
    return min(models_of(run), key=lambda model: model["error"] or 0)


def label_of(run: Figures, model: Figures) -> str:
    """What a table or an axis calls a model."""
    if run["kind"] == "learning_curve" and isinstance(model["name"], float):
        return f"{100 * model['name']:g}%"
    return shortened(name_of(model["name"] if "name" in model else _estimator(model)), LONGEST_NAME)


def mention(run: Figures, model: Figures) -> str:
    """What a sentence calls it."""
    if run["kind"] == "learning_curve":
        return f"fits on {counted(model['training_size'], 'row')}"
    return f"{printable(run['parameter'])}={label_of(run, model)}" if run["kind"] == "sweep" else label_of(run, model)


def natural_plot(run: Figures) -> str:
    """The kind of plot that shows a run best. A sweep's values must be short enough for an axis."""
    if len(run.get("grid", ())) == 2:
        return "heatmap"
    if run.get("grid"):
        return "terms"
    if run["kind"] == "sweep" and all(len(label_of(run, model)) <= LONGEST_TICK for model in run["table"]):
        return "tradeoff"
    return "learning_curve" if run["kind"] == "learning_curve" else "terms"


def subject(run: Figures) -> str:
    models = models_of(run)
    who = counted(len(models), "model") if run["kind"] == "compare" else _estimator(models[0])
    who = _without_parameters(who) if run["kind"] == "sweep" else who
    return printable(f"{who} predicting {listed(run['data']['targets'])}")


def title(run: Figures) -> str:
    count = len(models_of(run))
    if run["kind"] == "sweep":
        return f"{subject(run)}, for {counted(count, 'value')} of {printable(run['parameter'])}"
    if run["kind"] == "learning_curve":
        return f"{subject(run)}, for {counted(count, 'training size')}"
    return subject(run)


def finding(figures: Figures) -> tuple[str, str]:
    """Which term dominates one model's error, and what usually reduces it."""
    if figures["error"] == 0:
        return "The model made no error on the rows that it predicted.", "Check that no feature gives y away."
    if figures["error"] is not None and figures["bias_squared"] is None:
        return (
            "These splits predict each row once, so there is no Variance to give, only the error.",
            "To split the error, use RepeatedKFold or a Bootstrap, or test=0.2 for ordered rows.",
        )
    if figures["error"] is None or figures["corrected"]["variance"] is None:
        return "Too few resamples to split the error.", "Variance needs several predictions for a row."
    share = min(max(figures["bias_squared"] / figures["error"], 0), 1)
    if share >= DOMINANT:
        return (
            f"Bias² dominates, at {percent(share)} of the error.",
            "A more flexible model, less regularisation or better features usually reduce it, down to the "
            "noise in y; more rows seldom do.",
        )
    if share <= 1 - DOMINANT:
        return (
            f"Variance dominates, at {percent(1 - share)} of the error.",
            "Averaging many models (bagging), more regularisation or more rows usually reduce it.",
        )
    return (
        f"Neither term dominates: Bias² is {percent(share)} of the error and Variance {percent(1 - share)}.",
        "Averaging many models (bagging) usually reduces the variance without adding bias.",
    )


def verdict(run: Figures) -> str:
    """Which model of a comparison is best, and whether its lead is more than chance."""
    if run["kind"] == "learning_curve":
        return _gain_from_rows(run)
    best = best_of(run)
    lead = f"{mention(run, best)} has the lowest error"
    by_name = {repr(model["name"]): model for model in run["table"]}
    close = [
        by_name[repr(gap[other])]
        for gap in run["differences"]
        for own, other in (("first", "second"), ("second", "first"))
        if not gap["significant"] and repr(gap[own]) == repr(best["name"])
    ]
    if not close:
        return f"{lead}, and its lead exceeds the uncertainty." if len(by_name) > 1 else f"{lead}."
    first, *rest = sorted(close, key=lambda model: model["error"] or 0)
    rivals = listed([mention(run, first), *(label_of(run, model) for model in rest)])
    if len(rivals) > 2 * LONGEST_TICK:
        rivals = counted(len(close), "other value" if run["kind"] == "sweep" else "other model")
    return f"{lead}, but the gap to {rivals} is within its uncertainty."


def conclusion(run: Figures) -> tuple[str, str]:
    """The finding of any kind of run: one sentence to lead with, and the rest."""
    if run["kind"] == "single":
        return finding(run)
    lead, advice = finding(best := best_of(run))
    if run["kind"] == "sweep" and best["error"] and run["n_resamples"] > 1 and best["bias_squared"] is not None:
        advice = _after_sweep(run, best)
    return verdict(run), f"At the lowest error: {lead} {advice}"


def majority_vote(figures: Figures) -> str:
    votes, scale = figures["domingos"], column_scale([figures[term] for term in LABELS])
    bias, right, wrong = (number(votes[key], scale) for key in ("bias", "unbiased_variance", "biased_variance"))
    return f"By majority vote (Domingos): bias {bias} + variance {right} where right − {wrong} where wrong."


def what_was_run(run: Figures) -> str:
    return f"{size_of(run['data'])}, {method(run)}"


def method(run: Figures) -> str:
    data = run["data"]
    scored = counted(data["n_test_rows"], "test row") if data["n_test_rows"] else "out-of-bag rows"
    if models_of(run)[0]["resampling"]["scheme"] == "splits":
        scored = "each split's test rows"
    return (
        f"{counted(run['n_resamples'], 'resample')}{' of whole groups' if data['grouped'] else ''}, "
        f"{'weighted ' if data['weighted'] else ''}{LOSS_NAMES[run['loss']]} on {scored}"
    )


def size_of(data: Figures) -> str:
    return f"{counted(data['n_rows'], 'row')} × {counted(data['n_features'], 'feature')}"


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


def caveats(run: Figures) -> list[str]:
    """What a reader must know to take the figures rightly, the most pressing first."""
    models, notes = models_of(run), []
    if run["n_resamples"] < run["n_resamples_asked"] and not run["converged"]:
        notes.append(f"The run is not finished: these are its first {run['n_resamples']:,} resamples.")
    elif run["converged"] is False:
        notes.append(not_converged(run["tol"], run["n_resamples"]))
    elif run["converged"]:
        notes.append(
            f"Converged: each term is corrected for finite B, and within {100 * run['tol']:g}% of the error "
            "from its limit."
        )
    unscored = "in a test part" if models[0]["resampling"]["scheme"] == "splits" else "out of bag"
    if never := max(model["n_rows"] - model["n_rows_scored"] for model in models):
        notes.append(f"{never:,} of {models[0]['n_rows']:,} rows were never {unscored}, and are left out.")
    size = models[0]["training_size"]
    if run["kind"] != "learning_curve" and models[0]["resampling"].get("max_samples") not in (None, 1.0):
        notes.append(f"Each fit had {size:,} rows, so the figures describe a model trained on that many.")
    if models[0]["resampling"]["scheme"] == "splits" and models[0]["variance"] is not None:
        notes.append("Variance is that between the splits' fits. The more their rows overlap, the less of it shows.")
    if clipped := max(model["clipped_share"] or 0 for model in models):
        notes.append(f"{clipped:.2g} of the probabilities for the true class were clipped to 1e-15.")
    return [*notes, NOISE]


def not_converged(tol: float | None, n_resamples: int) -> str:
    return f"Not converged: the cap of {n_resamples:,} resamples came before tol={tol:g}. Raise n_resamples."


def correction_shows(figures: Figures) -> bool:
    """Whether the corrected terms differ from the answer by enough to be worth a reader's time."""
    pairs = [(figures[term], figures["corrected"][term]) for term in LABELS]
    return any(b is not None and abs(a - b) > 0.001 * figures["error"] for a, b in pairs if a is not None)


def _estimator(figures: Figures) -> str:
    """A model's description, without the encoding of columns and the scaling of y around it."""
    text = figures["model"].removeprefix("ColumnTransformer(transformers=...) → ")
    return re.sub(r"TransformedTargetRegressor\(regressor=(.*), transformer=StandardScaler\(\)\)", r"\1", text)


def _without_parameters(description: str) -> str:
    shorter = re.sub(r"\([^()]*\)", "", description)
    return shorter if shorter == description else _without_parameters(shorter)


def _after_sweep(run: Figures, best: Figures) -> str:
    """The usual advice is to make the model more or less flexible, which a sweep has just tried."""
    values = [model["name"] for model in run["table"]]
    if all(map(is_number, values)) and best["name"] in (min(values), max(values)):
        return "That value is at an end of the range, so one beyond it may do better."
    return "Better features usually reduce Bias² further, and bagging or more rows the Variance."


def _gain_from_rows(run: Figures) -> str:
    *smaller, last = sorted(run["table"], key=lambda model: model["training_size"])
    if not smaller:
        return "One training size cannot show what more rows would bring."
    pair = [smaller[-1]["name"], last["name"]]
    gap = next(gap for gap in run["differences"] if [gap["first"], gap["second"]] in (pair, pair[::-1]))
    step = f"From {smaller[-1]['training_size']:,} to {last['training_size']:,} rows the error"
    if gap["significant"] and last["error"] < smaller[-1]["error"]:
        return f"{step} still falls by {percent(1 - last['error'] / smaller[-1]['error'])}."
    return f"{step} no longer falls by more than its uncertainty, so more rows are unlikely to help."


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
