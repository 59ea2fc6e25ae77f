"""Picking the engine for each model, by rules that depend on the model and the data alone."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from daskboot.engines.base import Engine, Problem, Unsupported
from daskboot.engines.check import check
from daskboot.engines.refit import Refit
from daskboot.engines.registry import ENGINES, engine_for, locate
from daskboot.errors import InputError

CHOICES = ("auto", "refit", *(place.partition(".")[0] for place in ENGINES))
TINY = 3_000  # rows × features, counting at least 10 features


def choose(models: Sequence[Any], problem: Problem, wanted: str = "auto") -> list[tuple[list[int], Engine]]:
    """Engines for the models, each with the positions of those that it serves in one pass."""
    chosen = []
    for positions in _passes(models, problem, wanted):
        chosen.append((positions, _engine([models[at] for at in positions], problem, wanted)))
    return chosen


def _engine(models: list[Any], problem: Problem, wanted: str) -> Engine:
    try:
        engine = _fast_class(models[0], problem, wanted)
        for model in models:
            check(engine, _last_step(model), problem.output)
        if type(models[0]) is Pipeline:
            from daskboot.engines.pipeline import Piped

            return Piped(models, problem, engine)
        return engine(models, problem)
    except Unsupported as reason:
        if wanted not in ("auto", "refit"):
            raise InputError(f"The {wanted} engine cannot run this. {reason} Use engine='auto'.") from None
        refit = Refit(models, problem)
        refit.reason = str(reason)
        return refit


def _fast_class(model: Any, problem: Problem, wanted: str) -> type[Engine]:
    if wanted == "refit":
        raise Unsupported(Refit.reason)
    last = _last_step(model)
    name = locate(last).partition(".")[0]
    if wanted not in ("auto", name):
        raise Unsupported(f"{type(last).__name__} belongs to the {name} engine.")
    cells = len(problem.y) * max(10, *problem.X.shape[1:], 1)
    if wanted == "auto" and cells <= TINY and name not in ("forest", "mlp"):  # Those are slow at any size.
        raise Unsupported("The table is so small that refitting is done before a compiler would be.")
    return engine_for(last)


def _passes(models: Sequence[Any], problem: Problem, wanted: str) -> list[list[int]]:
    """Group the models that differ only in parameters which their engine can sweep."""
    passes: list[list[int]] = []
    for at, model in enumerate(models):
        try:
            sweeps = _fast_class(model, problem, wanted).sweeps if passes else ()
        except Unsupported:
            sweeps = ()
        alike = (each for each in passes if sweeps and _alike(models[each[0]], model, sweeps))
        if (shared := next(alike, None)) is None:
            passes.append([at])
        else:
            shared.append(at)
    return passes


def _alike(one: Any, other: Any, but_for: tuple[str, ...]) -> bool:
    from joblib import hash as digest

    def fixed(model: Any) -> str:
        last = _last_step(model)
        settings = {name: value for name, value in vars(last).items() if name not in but_for}
        return digest((type(last), settings, model.steps[:-1] if last is not model else None))

    return fixed(one) == fixed(other)


def _last_step(model: Any) -> Any:
    return model.steps[-1][1] if type(model) is Pipeline else model
