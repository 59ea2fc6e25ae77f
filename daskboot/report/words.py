"""The sentences and number formats that every kind of report shares."""

import math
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


def number(value: float | None, scale: float | None = None) -> str:
    """A figure with the decimals that show four digits of `scale`, which is by default the figure itself."""
    if value is None or not math.isfinite(value):
        return "–"
    size = abs(scale or value)
    if size and not 1e-4 <= size < 1e12:
        return f"{value:.3e}" if value else "0"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(size))) if size else 0}f}"


def column_scale(values: list[float | None]) -> float:
    """The scale at which a column of figures lines up and its smallest still shows two digits."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    return max(min(max(sizes), 100 * min(sizes)), max(sizes) / 1000) if sizes else 0


def printable(text: Any) -> str:
    """Users' text with control characters spelled out, so that it cannot move a cursor or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def name_of(name: Any) -> str:
    """A model's name or a parameter's value."""
    if isinstance(name, list):
        return printable(tuple(name))
    return f"{name:g}" if isinstance(name, float) else printable(name)


def bias_share(figures: Figures) -> float | None:
    return min(max(figures["bias_squared"] / figures["error"], 0), 1) if figures["error"] else None


def finding(figures: Figures) -> str:
    """Which term dominates one model's error, and what usually reduces it."""
    share = bias_share(figures)
    if share is None:
        return "The model made no error on the rows that it predicted." if figures["error"] == 0 else ""
    if share >= DOMINANT:
        return (
            f"Bias² dominates, at {_percent(share)} of the error. A more flexible model, less regularisation or "
            "better features usually reduce it, down to the noise in y; more rows seldom do."
        )
    if share <= 1 - DOMINANT:
        return (
            f"Variance dominates, at {_percent(1 - share)} of the error. Averaging many models (bagging), more "
            "regularisation or more rows usually reduce it."
        )
    return (
        f"Neither term dominates: Bias² is {_percent(share)} of the error and Variance {_percent(1 - share)}. "
        "Averaging many models (bagging) usually reduces the variance without adding bias."
    )


def verdict(run: Figures) -> str:
    """Which model of a comparison is best, and whether its lead is more than chance."""
    if run["kind"] == "learning_curve":
        return _gain_from_rows(run)
    best, prefix = run["best"], f"{printable(run['parameter'])}=" if run["kind"] == "sweep" else ""
    lead = f"{prefix}{name_of(best)} has the lowest error"
    gaps = [gap for gap in run["differences"] if best in (gap["first"], gap["second"])]
    close = [gap["second" if gap["first"] == best else "first"] for gap in gaps if not gap["significant"]]
    if close:
        return f"{lead}, but the gap to {prefix}{', '.join(map(name_of, close))} is within its uncertainty."
    return f"{lead}, and its lead exceeds the uncertainty." if gaps else f"{lead}."


def what_was_run(run: Figures) -> str:
    data = run["data"]
    scored = f"{data['n_test_rows']:,} test rows" if data["n_test_rows"] else "out-of-bag rows"
    return (
        f"{data['n_rows']:,} rows × {data['n_features']:,} features, {run['n_resamples']:,} resamples"
        f"{' of whole groups' if data['grouped'] else ''}, {'weighted ' if data['weighted'] else ''}"
        f"{LOSS_NAMES[run['loss']]} on {scored}"
    )


def caveats(run: Figures) -> list[str]:
    """What a reader must know to take the figures rightly, the most pressing first."""
    models, notes = run.get("table", [run]), []
    if run["n_resamples"] < run["n_resamples_asked"] and not run["converged"]:
        notes.append(f"The run is not finished: these are its first {run['n_resamples']:,} resamples.")
    elif run["converged"] is False:
        notes.append(not_converged(run["tol"], run["n_resamples"]))
    elif run["converged"]:
        notes.append(
            f"Every term is within {100 * run['tol']:g}% of the error of its limit, and corrected for finite B."
        )
    if never := max(model["n_rows"] - model["n_rows_scored"] for model in models):
        notes.append(f"{never:,} of {models[0]['n_rows']:,} rows were never out of bag, and are left out.")
    size = models[0]["training_size"]
    if run["kind"] != "learning_curve" and models[0]["resampling"].get("max_samples") not in (None, 1.0):
        notes.append(f"Each fit had {size:,} rows, so the figures describe a model trained on that many.")
    if clipped := max(model["clipped_share"] or 0 for model in models):
        notes.append(f"{clipped:.2g} of the probabilities for the true class were clipped to 1e-15.")
    return [*notes, NOISE]


def not_converged(tol: float | None, n_resamples: int) -> str:
    return f"Not converged: the cap of {n_resamples:,} resamples came before tol={tol:g}. Raise n_resamples."


def correction_shows(figures: Figures) -> bool:
    """Whether the corrected terms differ from the answer by enough to be worth a reader's time."""
    pairs = [(figures[term], figures["corrected"][term]) for term in LABELS]
    return any(b is not None and abs(a - b) > 0.001 * figures["error"] for a, b in pairs if a is not None)


def _gain_from_rows(run: Figures) -> str:
    *smaller, last = sorted(run["table"], key=lambda model: model["training_size"])
    if not smaller:
        return ""
    pair = [smaller[-1]["name"], last["name"]]
    gap = next(gap for gap in run["differences"] if [gap["first"], gap["second"]] in (pair, pair[::-1]))
    step = f"From {smaller[-1]['training_size']:,} to {last['training_size']:,} rows the error"
    if gap["significant"] and last["error"] < smaller[-1]["error"]:
        return f"{step} still falls by {_percent(1 - last['error'] / smaller[-1]['error'])}."
    return f"{step} no longer falls by more than its uncertainty, so more rows are unlikely to help."


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
