"""Seeding NumPy's and Python's global generators for a model that may draw from them.

All threads share those generators. Taking turns would hold up the many models that never draw, so calls run side
by side, and one that overlapped another while something was drawn is done again, alone.
"""

import importlib.util
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# These draw from Python's generator in a worker's own thread, whenever a task ends or data moves.
_BYSTANDERS = ("dask.sizeof", "distributed.comm.core", "distributed.utils_comm", "tornado.ioloop")


@dataclass
class GeneratorUse:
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
    """Reading or writing their states takes longer than a quick fit, so it is done only where it must be."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._n_borrowers = 0
        self._n_inside = 0
        self._n_claims = 0  # calls that have the generators to themselves, or wait to
        self._callers_states: _States | None = None
        self._at_overlap: _States | None = None  # when a second call joined the one that seeded them

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with self._changed:
            self._n_borrowers += 1
        try:
            yield
        finally:
            with self._changed:
                self._n_borrowers -= 1
                if not self._n_borrowers and self._callers_states is not None:
                    self._callers_states.restore()
                    self._callers_states = None

    def attempt(self, call: Callable[[], T], seed: int, alone: bool) -> tuple[T, bool]:
        """The call's result, and whether it follows from the seed alone."""
        with self._changed:
            self._wait_for_turn(alone)
            at_entry = None
            if self._n_inside:
                at_entry = _States.now()
                self._at_overlap = self._at_overlap or at_entry
            else:
                self._callers_states = self._callers_states or _States.now()
                self._at_overlap = None
                np.random.seed(seed)
                random.seed(seed)
            self._n_inside += 1
        try:
            result = call()
            with self._changed:
                shared_since = at_entry or self._at_overlap
                return result, shared_since is None or not shared_since.have_moved()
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
            if not self._n_inside:
                self._changed.notify_all()


_generators = _Generators()


def with_global_seed(call: Callable[[], T], seed: int, generator_use: GeneratorUse | None = None) -> T:
    """Call a function, perhaps twice, with the global generators seeded. They are then put back as they were."""
    _divert_bystanders()
    generator_use = generator_use or GeneratorUse()

    def call_and_learn() -> T:
        before = _States.now()
        result = call()
        generator_use.draws = generator_use.draws or before.have_moved()
        return result

    with _generators.borrowed():
        result, sound = _generators.attempt(call, seed, alone=generator_use.draws)
        return result if sound else _generators.attempt(call_and_learn, seed, alone=True)[0]


def restoring_generators_once() -> AbstractContextManager[None]:
    """Around many calls of `with_global_seed`: the generators are put back after the last, not after each."""
    return _generators.borrowed()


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
