"""The settings that a diagnosis tries: a few steps each way from the model's own, singly and together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from daskboot.models.adapters import ADAPTERS, adapter_for
from daskboot.models.adapters.knobs import Knob, Knobs
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.inspection import kind, parameter_names
from daskboot.models.predictors import predictors, searched

FAR = 3  # rungs in a long step of the main knob
# Rounds and rate trade against each other, so each setting is tried at several lengths. Shorter models are stages of
# the longest, and cost an engine nothing. The shares are of a setting's longest.
SHORT_STAGES = (1 / 4, 1 / 2, 1)
ALL_STAGES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
LONGER = 2  # times the model's own rounds, for the settings that may need more,
LEAST_LONGEST = 200  # and at least so many


@dataclass(frozen=True)
class Change:
    name: str  # as for the model's `set_params`
    old: object
    new: object


Candidate = tuple[Change, ...]


def candidates(model: Estimator) -> list[Candidate]:
    """Empty if no predictor in the model is of a known class."""
    fixed = searched(model)
    found = {prefix: _knobs(part, prefix, fixed) for prefix, part in predictors(model).items()}
    known = {prefix: knobs for prefix, knobs in found.items() if knobs and prefix.removesuffix("__") not in fixed}
    listed = []
    for prefix, knobs in known.items():
        own = {knob.name: knob.value for knob in (knobs.main, *knobs.others, knobs.rounds, knobs.rate) if knob}
        for settings in _settings(knobs, is_alone=len(known) == 1):
            changes = (Change(prefix + name, own[name], value) for name, value in settings.items())
            listed.append(tuple(each for each in changes if each.name not in fixed and not _is_same(each)))
    return list({repr(each): each for each in listed if each}.values())


def _is_same(change: Change) -> bool:
    return change.old is change.new or (isinstance(change.old, int | float | str) and change.old == change.new)


def _knobs(part: Estimator, prefix: str, fixed: set[str]) -> Knobs | None:
    """With the part's own values, and without those that it lacks. A user's subclass may mean others by them."""
    adapter = adapter_for(part)
    if library(part) not in ADAPTERS or (knobs := adapter.knobs(part)) is None:
        return None
    given = adapter.parameters(part)
    names = set(parameter_names(part)) - (set() if kind(part) == "classifier" else {"class_weight"})
    is_rounds_free = knobs.rounds is not None and prefix + knobs.rounds.of(given).name not in fixed
    return replace(
        knobs,
        main=knobs.main.of(given),
        others=[knob.of(given) for knob in knobs.others if knob.name in names],
        rounds=knobs.rounds.of(given) if knobs.rounds and is_rounds_free else None,
        rate=knobs.rate and knobs.rate.of(given),
    )


def _settings(knobs: Knobs, is_alone: bool) -> Iterator[Settings]:
    """A booster has many settings, so it skips rungs of its main knob. A member of an ensemble gets only that knob."""
    main = knobs.main
    rates = [knobs.rate] if knobs.rate else []
    of_main = [main.step(n_rungs) for n_rungs in (1, FAR, -1, -FAR)] if knobs.rounds else main.others()
    may_need_more_rounds: list[Settings] = [{}]
    single = list(of_main)
    if is_alone:
        single += [each for knob in knobs.others for each in _steps(knob)]
        may_need_more_rounds += [each for knob in rates for each in _steps(knob)]
        cautious = _together([*knobs.others, *rates], 1)
        bold = _together(knobs.others, -1)
        may_need_more_rounds += [main.step(1) | cautious, main.step(FAR) | cautious, main.step(-FAR) | bold]
        if knobs.rounds is None:  # A limit on the depth can hide what the main knob does.
            single += [each | bold for each in of_main]
    for settings in may_need_more_rounds:
        yield from _at_lengths(settings, knobs.rounds, goes_on=True)
    for settings in filter(None, single):
        yield from _at_lengths(settings, knobs.rounds, goes_on=False)


def _steps(knob: Knob) -> list[Settings]:
    return [knob.step(1), knob.step(-1)] if knob.is_ordered else knob.others()


def _together(knobs: Sequence[Knob], n_rungs: int) -> Settings:
    return {name: value for knob in knobs for name, value in knob.step(n_rungs).items()}


def _at_lengths(settings: Settings, rounds: Knob | None, goes_on: bool) -> list[Settings]:
    if rounds is None:
        return [settings]
    longest = max(LONGER * rounds.value, LEAST_LONGEST) if goes_on else rounds.value
    lengths = {max(round(share * longest), 1) for share in (ALL_STAGES if goes_on else SHORT_STAGES)}
    return [settings | {rounds.name: length} for length in sorted(lengths | {rounds.value})]
