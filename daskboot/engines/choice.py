"""Picking the engine for each model, by rules that depend on the model and the data alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from daskboot.engines.base import Engine
from daskboot.engines.check import check
from daskboot.engines.refit import Refit
from daskboot.engines.registry import ENGINES, engine_for, locate
from daskboot.errors import InputError, Unsupported
from daskboot.models.inspection import library, served_step
from daskboot.models.spelling import spelled
from daskboot.problem import Problem

CHOICES = ("auto", "refit", *(place.rpartition(".")[2].lower() for place in ENGINES))
TINY = 3_000  # rows × features, counting at least 10 features


class _Tiny(Unsupported):
    """The model is one that an engine knows, but the table is not worth compiling for."""


def choose(models: Sequence[Any], problem: Problem, wanted: str = "auto") -> list[tuple[list[int], Engine]]:
    """Engines for the models, each with the positions of those that it serves in one pass."""

    def sweeps(model: Any) -> tuple[str, ...]:
        try:
            return _fast_class(model, problem, wanted).sweeps
        except Unsupported:
            return ()

    chosen = []
    for positions in alike_groups(models, sweeps):
        engine = _engine([models[at] for at in positions], problem, wanted)
        if isinstance(engine, Refit) and len(positions) > 1:  # One odd value must not slow the others down.
            chosen += [([at], _engine([models[at]], problem, wanted)) for at in positions]
        else:
            chosen.append((positions, engine))
    return chosen


def alike_groups(models: Sequence[Any], sweeps: Callable[[Any], tuple[str, ...]]) -> list[list[int]]:
    """The positions of models that differ in nothing but the parameters which `sweeps` names for them."""
    if len(models) == 1:
        return [[0]]
    groups: dict[Any, list[int]] = {}
    for at, model in enumerate(models):
        last, free = served_step(model), sweeps(model)
        key: Any = at
        if free and library(last) == "sklearn":
            settings = {name: value for name, value in vars(last).items() if name not in free}
            key = spelled([type(last), settings, model.steps[:-1] if last is not model else None])
        groups.setdefault(key, []).append(at)
    return list(groups.values())


def _engine(models: list[Any], problem: Problem, wanted: str) -> Engine:
    try:
        engine = _fast_class(models[0], problem, wanted)
        for model in models:
            check(engine, served_step(model), problem.output)
        if type(models[0]) is Pipeline:
            from daskboot.engines.wrappers.pipeline import Piped

            return Piped(models, problem, engine)
        return engine(models, problem)
    except Unsupported as reason:
        if wanted not in ("auto", "refit"):
            raise InputError(f"The {wanted} engine cannot run this. {reason} Use engine='auto'.") from None
        refit = Refit(models, _unnamed(problem, models) if isinstance(reason, _Tiny) else problem)
        refit.reason = str(reason)
        return refit


def _fast_class(model: Any, problem: Problem, wanted: str) -> type[Engine]:
    if wanted == "refit":
        raise Unsupported(Refit.reason)
    last = served_step(model)
    name = locate(last).rpartition(".")[2].lower()
    if wanted not in ("auto", name):
        raise Unsupported(f"{type(last).__name__} belongs to the {name} engine.")
    cells = len(problem.y) * max(10, *problem.X.shape[1:], 1)
    if wanted == "auto" and cells <= TINY and name not in ("forest", "mlp"):  # Those are slow at any size.
        raise _Tiny("The table is so small that refitting is done before a compiler would be.")
    return engine_for(last)


def _unnamed(problem: Problem, models: Sequence[Any]) -> Problem:
    """Plain numbers as an array, if no model can name a column: checking a frame takes longer than a tiny fit."""
    may_name = any(isinstance(value, dict | list | tuple) for model in models for value in vars(model).values())
    if (
        may_name
        or not isinstance(problem.X, pd.DataFrame)
        or not set(map(str, problem.X.dtypes)) <= {"float64", "int64"}
    ):
        return problem
    return replace(problem, X=problem.matrix)
