"""The names, number formats and colours that every kind of report shares."""

import math
import re
from collections.abc import Sequence
from typing import Any

Figures = dict[str, Any]  # from a result's `to_dict()`

LABELS = {"bias_squared": "Bias² + noise", "variance": "Variance", "error": "Error"}
LONGEST_NAME = 300
LONGEST_TICK = 24
# The colours of Bias² and Variance, from the colour-blind-safe set of Okabe and Ito.
BLUE = "#0072b2"
ORANGE = "#e69f00"

_LOSS_NAMES = {
    "squared_error": "squared error",
    "absolute_error": "absolute error",
    "pinball": "pinball loss",
    "zero_one": "zero-one loss",
    "brier": "Brier score",
    "log_loss": "log loss",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "tweedie": "Tweedie deviance",
}
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"))
SMALLEST_PLAIN = 1e-4  # A figure below this, or above the next constant, gets an exponent.
_LARGEST_PLAIN = 1e15


def number(value: float | None, scale: float | None = None) -> str:
    """A figure with the decimals that show four digits of `scale`, which is by default the figure itself."""
    if value is None or not math.isfinite(value):
        return "–"
    size = abs(scale or value)
    if not size:
        return "0"
    if not SMALLEST_PLAIN <= size < _LARGEST_PLAIN:
        return f"{value:.3e}" if value else "0"
    unit, suffix = unit_of(size)
    decimals = max(0, 3 - math.floor(math.log10(size / unit)))
    return f"{value / unit:z,.{decimals}f}{suffix}"


def unit_of(size: float) -> tuple[float, str]:
    """Millions, billions or trillions for a size that has them, and their letter."""
    return next(((unit, suffix) for unit, suffix in _UNITS if unit <= size < _LARGEST_PLAIN), (1, ""))


def rough(value: float) -> str:
    """Three digits are all that a sentence needs."""
    rounded = float(f"{value:.3g}")
    unit, suffix = unit_of(abs(rounded))
    if 100 <= abs(rounded) < _LARGEST_PLAIN and not suffix:
        return f"{rounded:,.0f}"
    return f"{rounded / unit:.3g}{suffix}"


def loss_name(loss: str) -> str:
    name, _, setting = loss.partition(":")
    what = "quantile" if name == "pinball" else "power"
    return f"{_LOSS_NAMES[name]} ({what} {setting})" if setting else _LOSS_NAMES[name]


def is_forecast(run: Figures) -> bool:
    return models_of(resampled(run))[0]["resampling"]["scheme"] == "forecast"


def forecasts(run: Figures) -> str:
    scheme = models_of(resampled(run))[0]["resampling"]
    return f"forecasts of {counted(scheme['horizon'], 'period')} from {counted(scheme['n_origins'], 'origin')}"


def baseline_label(run: Figures) -> str:
    return "Best constant" if run["baseline"] == "constant" else "Naive forecast"


def column_scale(values: list[float | None]) -> float:
    """The scale at which a column of figures lines up and its smallest still shows two digits."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    if not sizes:
        return 0
    for_smallest = min(max(sizes), 100 * min(sizes))
    return max(for_smallest, max(sizes) / 1000)  # The largest shows at most seven.


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that it cannot move a cursor or break a line."""
    text = str(text)
    if text.isprintable():  # This is many times quicker than a look at each character.
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, most: int) -> str:
    """A text without its middle. Names tend to differ at one of their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def pieces(text: str) -> list[str]:
    """A text cut where a line may break: at spaces, and after the brackets that open in a model's name."""
    return re.split(r"(?<= )|(?<=\()(?!\))", text)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[0].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Some names for a sentence, and a count of the rest."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def name_of(name: object) -> str:
    """A model's name or a parameter's value."""
    if isinstance(name, list):
        return printable(tuple(name))
    return f"{name:g}" if isinstance(name, float) else printable(name)


def names_of(names: Sequence[object]) -> list[str]:
    """Each name by `name_of`, unless two names would then look alike, such as a count of 1 and a share of 1.0."""
    texts = list(map(name_of, names))
    exact = [printable(repr(tuple(name) if isinstance(name, list) else name)) for name in names]
    return texts if len(set(texts)) == len(set(exact)) else exact


def is_number(value: object) -> bool:
    return type(value) in (int, float)  # and so not True


def resampled(run: Figures) -> Figures:
    """The figures of the fits on resamples. A diagnosis holds the decomposition's figures beside its own."""
    return run.get("decomposition", run)


def models_of(run: Figures) -> list[Figures]:
    return run.get("table", [run])


def best_of(run: Figures) -> Figures:
    """The model that `Comparison.best` names, or the only one."""
    return next(model for model in models_of(run) if model.get("is_best", True))


def best_first(models: list[Figures]) -> list[Figures]:
    return sorted(models, key=lambda model: (not model["is_best"], model["error"]))


def label_of(run: Figures, model: Figures) -> str:
    """What a table or an axis calls a model."""
    if run["kind"] == "learning_curve" and isinstance(model["name"], float):
        return f"{100 * model['name']:g}%"
    names = [each.get("name", each["estimator"]) for each in (model, *models_of(run))]
    return shortened(names_of(names)[0], LONGEST_NAME)


def mention(run: Figures, model: Figures) -> str:
    """What a sentence calls a model."""
    if run["kind"] == "learning_curve":
        return f"fits on {counted(model['training_size'], 'row')}"
    if run.get("grid"):
        axes = zip(*(each["name"] for each in (model, *models_of(run))), strict=True)
        settings = [f"{printable(name)}={names_of(axis)[0]}" for name, axis in zip(run["grid"], axes, strict=True)]
        return shortened(", ".join(settings), LONGEST_NAME)
    if run["kind"] == "sweep":
        return f"{printable(run['parameter'])}={label_of(run, model)}"
    return label_of(run, model)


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
    if run["kind"] == "compare":
        who = counted(len(models), "model")
    else:
        who = models[0]["estimator_class" if run["kind"] == "sweep" else "estimator"]
    return printable(f"{who} predicting {listed(run['data']['targets'])}")


def title(run: Figures) -> str:
    count = len(models_of(run))
    if run["kind"] == "sweep":
        return f"{subject(run)}, for {counted(count, 'value')} of {printable(run['parameter'])}"
    if run["kind"] == "learning_curve":
        return f"{subject(run)}, for {counted(count, 'training size')}"
    return subject(run)


def what_was_run(run: Figures) -> str:
    return f"{size_of(run['data'])}, {method(run)}"


def method(run: Figures) -> str:
    data = run["data"]
    scored = counted(data["n_test_rows"], "test row") if data["n_test_rows"] else "out-of-bag rows"
    if models_of(run)[0]["resampling"]["scheme"] == "splits":
        scored = "each split's test rows"
    if is_forecast(run):
        scored = forecasts(run)
    of_groups = " of whole groups" if data["grouped"] else ""
    weighted = "weighted " if data["weighted"] else ""
    return f"{counted(run['n_resamples'], 'resample')}{of_groups}, {weighted}{loss_name(run['loss'])} on {scored}"


def size_of(data: Figures) -> str:
    return f"{counted(data['n_rows'], 'row')} × {counted(data['n_features'], 'feature')}"


def percent(share: float) -> str:
    if 0 < share < 0.0005:  # It would read as none.
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
