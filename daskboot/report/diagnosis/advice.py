"""Which remedy a diagnosis advises, and in what words. It goes by the first scorer, if there is one."""

from contextlib import suppress

from daskboot.report import words
from daskboot.report.words import Figures, number, printable

WORTH_NAMING = 0.01  # the share of the error that a remedy must cut for a summary to advise it
ABOUT_AS_GOOD = 0.75  # of another remedy's gain. The remedy that asks less of the user then goes first.
_EASE = {"tuning": 1 / ABOUT_AS_GOOD, "rows_4x": ABOUT_AS_GOOD}  # Tuning keeps the model, and rows must be collected.

_BAGGING_ALL_ROWS = "Averaging many fits of that size, drawn from all rows (bagging),"


def leading_score(diagnosis: Figures) -> str | None:
    """The first scorer, unless its score could not be had."""
    return next((name for name, found in list(diagnosis["scores"].items())[:1] if found["score"] is not None), None)


def gains(diagnosis: Figures, scorer: str | None) -> dict[str, list[float]]:
    """Each measured remedy's gain and its interval: in a score, or else as shares of the error."""
    if scorer is None:
        return {name: [cut[key] for key in ("value", "low", "high")] for name, cut in diagnosis["cuts"].items()}
    remedies = diagnosis["scores"][scorer]["remedies"].items()
    return {name: [each[key] for key in ("gain", "low", "high")] for name, each in remedies if each["gain"] is not None}


def helping(diagnosis: Figures) -> list[str]:
    """The remedies whose gain is more than chance, the one to advise first. More rows count once, at four times."""
    if diagnosis["verdict"] == "no_signal":  # Any gain is then only a step toward the constant.
        return []
    scorer = leading_score(diagnosis)
    least = WORTH_NAMING * (1 if scorer is None else _room(diagnosis["scores"][scorer]["score"]))
    found = gains(diagnosis, scorer)
    sure = {name: gain for name, (gain, low, _) in found.items() if (low or 0) > 0 and gain >= least}
    sure.pop("rows_2x", None)
    if diagnosis["verdict"] == "bias" and "rows_4x" in sure:  # They would leave the larger part as it is.
        sure["rows_4x"] = 0
    return sorted(sure, key=lambda name: -sure[name] * _EASE.get(name, 1))


def advised(diagnosis: Figures) -> str | None:
    """More rows are no answer to bias, even where nothing else helps."""
    first = next(iter(helping(diagnosis)), None)
    return None if (first, diagnosis["verdict"]) == ("rows_4x", "bias") else first


def other_model_might_beat(diagnosis: Figures, remedy: str) -> bool:
    """Another model's gain has the widest interval, so the gain can be the largest and yet not be more than chance."""
    found = gains(diagnosis, leading_score(diagnosis))
    is_unsure = "other_model" in found and "other_model" not in helping(diagnosis)
    return is_unsure and found["other_model"][0] > found[remedy][0]


def promise(diagnosis: Figures, name: str, is_first: bool, verb: str = "would") -> str:
    scorer = leading_score(diagnosis)
    gain, low, high = gains(diagnosis, scorer)[name]
    action = _action(diagnosis, name)
    if scorer is None:
        what = f"the {words.loss_name(diagnosis['loss'])}" if is_first else "it"
        return f"{action} {verb} cut {what} by {points(gain)}% ({points(low)} to {points(high)})."
    own = diagnosis["scores"][scorer]["score"]
    before, after, least, most = (number(each, own) for each in (own, own + gain, own + low, own + high))
    return f"{action} {verb} raise {printable(scorer)} {f'from {before} ' * is_first}to {after} ({least} to {most})."


def points(share: float) -> str:
    """Percentage points, with a decimal only where they are few."""
    return f"{100 * share:z.1f}" if abs(share) < 0.095 else f"{100 * share:,.0f}"


def changes(diagnosis: Figures) -> str:
    """The best tuning, such as "lowering max_depth from 6 to 3"."""
    by_verb: dict[str, list[str]] = {}
    for change in diagnosis["tuning"]["changes"]:
        name = printable(change["name"])
        by_verb.setdefault(_verb(change), []).append(f"{name} from {change['old']} to {change['new']}")
    clauses = [f"{verb} {words.listed(own, most=len(own))}" for verb, own in by_verb.items()]
    return clauses[0] if len(clauses) == 1 else f"{', and '.join(clauses)},"


def trained_on(diagnosis: Figures) -> str:
    n_rows = diagnosis["training_size"]
    return "all rows" if n_rows == diagnosis["data"]["n_rows"] or words.is_forecast(diagnosis) else f"{n_rows:,} rows"


def _room(score: float) -> float:
    """How far a score is from the best that it can be: 0 for a loss with its sign changed, and else about 1."""
    return min(abs(score), abs(1 - score))


def _verb(change: Figures) -> str:
    with suppress(ValueError):
        old, new = float(change["old"]), float(change["new"])
        if min(old, new) >= 0:  # A negative value is a word for no limit.
            return "lowering" if new < old else "raising"
    return "changing"


def _action(diagnosis: Figures, name: str) -> str:
    if name == "tuning":
        return words.capitalised(changes(diagnosis))
    actions = {
        "bagging": "Averaging many fits (bagging)" if trained_on(diagnosis) == "all rows" else _BAGGING_ALL_ROWS,
        "recalibration": "Recalibrating its predictions",
        "other_model": f"Switching to {printable(diagnosis['remedies'][name]['detail'])}",
        "rows_4x": "Four times the rows",
    }
    return actions[name]
