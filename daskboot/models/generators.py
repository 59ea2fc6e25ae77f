"""Seeding NumPy's and Python's global generators for a model that may draw from them.

All threads share those generators. Taking turns would hold up the many models that never draw, so calls run side
by side, and one that overlapped another while something was drawn is done again, alone.
"""

import importlib.util
import random
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# These draw from Python's generator in a worker's own thread, whenever a task ends or data moves.
_BYSTANDERS = ("dask.sizeof", "distributed.comm.core", "distributed.utils_comm", "tornado.ioloop")


@dataclass
class Habit:
    """What has been seen of one model. Once it is known to draw, it takes turns from the start."""

    draws: bool = False


@dataclass(frozen=True)
class _States:
    numpy: Any
    python: Any

    @classmethod
    def now(cls) -> "_States":
        return cls(np.random.get_state(legacy=False), random.getstate())

    def restore(self) -> None:
        np.random.set_state(self.numpy)
        random.setstate(self.python)

    def have_moved(self) -> bool:
        now = _States.now()
        return now.python != self.python or not _equal(now.numpy, self.numpy)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(_equal(value, other.get(key)) for key, value in one.items())
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other


class _Generators:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._n_inside = 0
        self._n_entries = 0
        self._n_claims = 0  # calls that have the generators to themselves, or wait to
        self._callers_states: _States | None = None

    def attempt(self, call: Callable[[], T], seed: int, habit: Habit, alone: bool) -> tuple[T, bool]:
        """The call's result, and whether it follows from the seed alone."""
        with self._changed:
            self._wait_for_turn(alone)
            is_first = not self._n_inside
            if is_first:
                self._callers_states = _States.now()
                np.random.seed(seed)
                random.seed(seed)
            before = _States.now()
            self._n_inside += 1
            self._n_entries += 1
            entry = self._n_entries
        try:
            result = call()
            with self._changed:
                drew = before.have_moved()
                undisturbed = is_first and entry == self._n_entries
            habit.draws = habit.draws or (drew and undisturbed)
            return result, undisturbed or not drew
        finally:
            self._leave(alone)

    def _wait_for_turn(self, alone: bool) -> None:
        if not alone:
            self._changed.wait_for(lambda: not self._n_claims)
            return
        self._n_claims += 1
        try:
            self._changed.wait_for(lambda: not self._n_inside)
        except BaseException:  # Ctrl-C must not leave a claim behind.
            self._n_claims -= 1
            self._changed.notify_all()
            raise

    def _leave(self, alone: bool) -> None:
        with self._changed:
            self._n_inside -= 1
            self._n_claims -= alone
            if not self._n_inside and self._callers_states is not None:
                self._callers_states.restore()
                self._changed.notify_all()


_generators = _Generators()


def with_global_seed(call: Callable[[], T], seed: int, habit: Habit | None = None) -> T:
    """Call a function, perhaps twice, with the global generators seeded. They are then put back as they were."""
    _divert_bystanders()
    habit = habit or Habit()
    result, sound = _generators.attempt(call, seed, habit, alone=habit.draws)
    return result if sound else _generators.attempt(call, seed, habit, alone=True)[0]


def _divert_bystanders() -> None:
    for name in _BYSTANDERS:
        if getattr(sys.modules.get(name), "random", None) is random:
            vars(sys.modules[name])["random"] = _second_random_module()


@cache
def _second_random_module() -> ModuleType:
    """The `random` module once more, with a generator of its own."""
    spec: Any = random.__spec__
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
