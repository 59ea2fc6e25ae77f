"""How an adapter lists the parameters that trade bias for variance, and the usual values of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from typing import Any, Self

from daskboot.models.estimator import Settings


@dataclass(frozen=True)
class Knob:
    """A parameter. Its `rungs` run from the most flexible model to the most cautious, and None is no limit."""

    name: str
    rungs: Sequence[Any]
    default: Any = None  # where the library's `get_params` shows None in its place
    is_ordered: bool = True  # If not, each rung is tried by itself.
    aliases: tuple[str, ...] = ()
    falls: bool | None = None  # whether lower values are the more cautious, if a single rung cannot show it
    value: Any = None  # the model's own

    def of(self, given: Settings) -> Self:
        """With a model's own value, under the name that the model has it by."""
        name = next((alias for alias in self.aliases if given.get(alias) is not None), self.name)
        value = given.get(name)
        return replace(self, name=name, value=self.default if value is None else value)

    def step(self, n_rungs: int) -> Settings:
        """That many rungs toward caution, or away from it, as far as there are any. Empty if there is none."""
        if not (self.is_ordered and (self.value is None or isinstance(self.value, Real))):
            return {}
        falls = _size(self.rungs[0]) > _size(self.rungs[-1]) if self.falls is None else self.falls
        own = _size(self.value)
        lower = sorted((rung for rung in self.rungs if _size(rung) < own), key=_size, reverse=True)
        higher = sorted((rung for rung in self.rungs if _size(rung) > own), key=_size)
        ahead = (lower if falls == (n_rungs > 0) else higher)[: abs(n_rungs)]
        return {self.name: ahead[-1]} if ahead else {}

    def others(self) -> list[Settings]:
        return [{self.name: rung} for rung in self.rungs if not (type(rung) is type(self.value) and rung == self.value)]


@dataclass(frozen=True)
class Knobs:
    main: Knob  # that sets a model's size or its penalty
    others: Sequence[Knob] = ()
    rounds: Knob | None = None  # of a booster
    rate: Knob | None = None


def _size(value: Any) -> float:
    return inf if value is None else float(value)


def choice(name: str, *values: Any, default: Any = None) -> Knob:
    return Knob(name, values, default, is_ordered=False)


def penalty_to_lift(name: str, *aliases: str) -> Knob:
    """One that is seldom worth adding, but that can hold a model back."""
    return Knob(name, (0.0,), 0.0, aliases=aliases, falls=False)


DEPTHS = (8, 6, 4, 3, 2, 1)
LEAVES = (127, 63, 31, 15, 7, 4)
LEAF_SIZES = (5, 20, 60)
RATES = (0.3, 0.1, 0.03, 0.01)
PENALTIES = (1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4)
CLASS_WEIGHT = choice("class_weight", None, "balanced")
