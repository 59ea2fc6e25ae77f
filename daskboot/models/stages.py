"""Boosters that differ only in their rounds. The shorter ones are the first stages of the longest."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

from daskboot.models.adapters import adapter_for
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted
from daskboot.models.offsets import receiver, with_methods


def stages_of(models: Sequence[Estimator]) -> list[int] | None:
    """The rounds of each of several models that share a pass, if one fit can stand for them all."""
    if len(models) == 1:
        return None
    rounds = [adapter_for(booster).n_stages(booster) for booster in map(_booster_in, models)]
    return rounds if all(isinstance(each, Integral) and int(each) > 0 for each in rounds) else None


def at_stage(fitted: Fitted, stage: int) -> Fitted:
    if fitted.model is None:
        return fitted
    booster = _booster_in(fitted.model)
    return replace(
        fitted, model=with_methods(fitted.model, [(booster, adapter_for(booster).methods_at(booster, stage))])
    )


def _booster_in(model: Estimator) -> Estimator:
    booster, _ = receiver(model, "rounds")
    return booster
