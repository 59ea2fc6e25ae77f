"""Picking the engine for each model, by rules that depend on the model and the data alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import pandas as pd

from daskboot.engines.assembly import build, leaves_with_stand_ins, main_leaf, sharing_passes
from daskboot.engines.base import BlockEngine, Engine, Predictions, Unexpected
from daskboot.engines.driver import Driver
from daskboot.engines.refit import Refit
from daskboot.engines.registry import ENGINES, Entry, Footprint, entry_for
from daskboot.engines.stand_ins.engine import StandIns
from daskboot.engines.trial import hold_trial
from daskboot.errors import InputError, Unsupported
from daskboot.models.built import Built
from daskboot.models.estimator import Estimator
from daskboot.models.stages import stages_of
from daskboot.plan import REFIT, Pass
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

CHOICES = ("auto", REFIT, *dict.fromkeys(entry.name for entry in ENGINES))
ANY_FAST = "any"  # as "auto", but however small the table: for fits that come on top of the user's own
TINY_CELLS = 3_000  # Up to this many rows × features, 200 refits are done before a compiler would be.
LEAST_FEATURES = 10  # A fit's fixed cost makes a narrower table no quicker.


@dataclass(frozen=True)
class Choice:
    """The entry of a plan for some models, and what carries it out."""

    decision: Pass
    driver: Driver


class Held(Enum):
    """How much of the data a process can hold. Unless that is all, engines are chosen on a sample."""

    ALL = auto()
    RESAMPLE = auto()  # which is so small that gathering its rows beats reading the blocks again and again
    BLOCK = auto()


def choose(
    models: Sequence[Estimator], problem: Problem, wanted: str = "auto", held: Held = Held.ALL, is_tried: bool = False
) -> list[Choice]:
    """Engines for the models, which share a pass where they can.

    With `is_tried` the engine has passed its trial on these rows, for a model that differs only in its usual settings.
    """
    choices = []
    for positions in _sharing(models, problem, wanted):
        choice = _choice(models, positions, problem, wanted, held, is_tried)
        shares_a_fit = len(positions) == 1 or stages_of([models[at] for at in positions])
        if choice.decision.engine == REFIT and not shares_a_fit:  # One odd value must not slow the others down.
            choices += [_choice(models, [at], problem, wanted, held, is_tried) for at in positions]
        else:
            choices.append(choice)
    return choices


def driver_for(decision: Pass, models: Sequence[Estimator], problem: Problem, split: bool = False) -> Driver:
    """Carry out a decision that was made elsewhere. With `split`, the fits are to predict other rows than these."""
    if decision.engine != REFIT:
        with suppress(Exception):  # It costs speed alone, and the result counts what was refitted.
            return Driver(_engine(models, problem, split))
    return Driver(Refit(models, problem)) if split else _refitting(models, problem)


class PreparedEachTime(Engine):
    """For one of many passes with a fit or two each, whose engines would each keep their own form of the rows."""

    def fit_predict(self, batch: Batch, recoding: object = None) -> Predictions:
        return _engine(self.models, self.problem, split=False).fit_predict(batch)


def block_engine_for(models: Sequence[Estimator], sample: Problem) -> BlockEngine:
    """The same, for a decision to gather by the models' own block engine."""
    return entry_for(main_leaf(models[0])).block_engine()(models, sample)  # type: ignore[return-value]


def footprint_of(model: Estimator, wanted: str) -> Footprint:
    """That of the engine which the model is likely to get. No row need have been read."""
    if wanted != REFIT:
        with suppress(Unsupported):
            return entry_for(main_leaf(model)).footprint
    return Footprint()


def _sharing(models: Sequence[Estimator], problem: Problem, wanted: str) -> list[list[int]]:
    """The positions of models that differ in nothing but parameters which their engine sweeps."""
    served = [at for at, model in enumerate(models) if len(models) > 1 and _has_engine(model, problem, wanted)]
    groups = [[served[at] for at in group] for group in sharing_passes([models[at] for at in served])]
    return sorted([*groups, *([at] for at in range(len(models)) if at not in served)])


def _has_engine(model: Estimator, problem: Problem, wanted: str) -> bool:
    """Asked before an engine is imported, which would bring in the compiler."""
    try:
        _entry(model, problem, wanted)
    except Unsupported:
        return False
    return True


def _choice(
    every: Sequence[Estimator], positions: list[int], problem: Problem, wanted: str, held: Held, is_tried: bool
) -> Choice:
    models = [every[at] for at in positions]
    split = held is not Held.ALL
    why_not_summed = ""
    try:
        entry = _entry(models[0], problem, wanted)
        if held is Held.BLOCK or (split and not entry.rereads):
            try:
                engine = _tried(entry.block_engine(), models, problem, is_tried)
                return Choice(Pass(tuple(positions), entry.name, engine.reason), Driver(engine))
            except Unsupported as refusal:
                why_not_summed = f" {refusal}"
        if split and wanted != entry.name and not entry.fast_alone:
            raise Unsupported(why_not_summed.strip() or f"The {entry.name} engine gains nothing on a single resample.")
        engine = _tried(partial(_engine, split=split), models, problem, is_tried)
    except Unsupported as refusal:
        if wanted not in ("auto", ANY_FAST, REFIT):
            raise InputError(f"The {wanted} engine cannot run this. {refusal} Use engine='auto'.") from None
        decision = Pass(tuple(positions), REFIT, str(refusal), isinstance(refusal, Unexpected))
        return Choice(decision, _refitting(models, problem))
    return Choice(Pass(tuple(positions), entry.name, engine.reason + why_not_summed), Driver(engine))


def _entry(model: Estimator, problem: Problem, wanted: str) -> Entry:
    if wanted == REFIT:
        raise Unsupported("It was asked for.")
    if isinstance(model, Built):
        raise Unsupported("The model is a function, which is called for each fit.")
    if problem.params:
        raise Unsupported("Only the model's own fit knows what `params` mean.")
    entry = entry_for(main_leaf(model))
    if wanted not in ("auto", ANY_FAST, entry.name):
        raise Unsupported(f"{type(main_leaf(model)).__name__} belongs to the {entry.name} engine.")
    if wanted == "auto" and _is_tiny(problem) and not entry.slow_to_refit:
        raise Unsupported("The table is so small that refitting is done before a compiler would be.")
    return entry


def _engine(models: Sequence[Estimator], problem: Problem, split: bool) -> Engine:
    """Stand-ins, unless resamples can share work through the model's wrappers. Such a shortcut keeps no fits."""
    if not leaves_with_stand_ins(models[0]):
        return build(models, problem)
    if not split:
        with suppress(Unsupported):
            return build(models, problem)
    return StandIns(models, problem)


def _tried(
    make: Callable[[Sequence[Estimator], Problem], Engine],
    models: Sequence[Estimator],
    problem: Problem,
    is_tried: bool,
) -> Engine:
    """An engine that has passed its trial. Whatever goes wrong on the way, the model can still be refitted."""
    try:
        engine = make(models, problem)
        if is_tried:
            return engine
        if isinstance(engine, StandIns):
            engine.hold_trial()
        else:
            hold_trial(engine, make)
    except Unsupported:
        raise
    except Exception as error:
        raise Unexpected(f"The fast engine failed on this model ({type(error).__name__}: {error}).") from error
    return engine


def _is_tiny(problem: Problem) -> bool:
    return len(problem.y) * max(LEAST_FEATURES, problem.n_features) <= TINY_CELLS


def _refitting(models: Sequence[Estimator], problem: Problem) -> Driver:
    """A tiny frame of plain numbers becomes an array where that is the same: checking it takes longer than a fit."""
    X = problem.X
    if _is_tiny(problem) and isinstance(X, pd.DataFrame) and all(map(_ignores_names, models)):
        plain_numbers = set(map(str, X.dtypes)) <= {"float64", "int64"}
        problem = replace(problem, X=problem.matrix) if plain_numbers else problem
    return Driver(Refit(models, problem))


def _ignores_names(model: Estimator) -> bool:
    """Whether it is a class that an engine knows, with no parameter that could name a column."""
    try:
        entry = entry_for(model)
    except Unsupported:
        return False
    may_name_columns = any(isinstance(value, dict | list | tuple) for value in vars(model).values())
    return entry.library == "sklearn" and not may_name_columns
