"""Seeding NumPy's and Python's global generators for a model that may draw from them.

All threads share those generators. So they are seeded only in a worker, or in a caller that has no other threads: any
other thread's numbers would repeat themselves.

Several fits may run at once. Taking turns would hold up the many models that never draw, so calls run side by side,
and one that overlapped another while something was drawn is done again, alone.
"""

import os
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from daskboot.models.confine import has_company, is_worker

T = TypeVar("T")


@dataclass
class GeneratorUse:
    """What has been seen of one model. Once it is known to draw, it takes turns from the start."""

    draws: bool = False


@dataclass(frozen=True, eq=False)
class States:
    """Of the two generators."""

    numpy: Any
    python: Any

    @classmethod
    def now(cls) -> "States":
        return cls(np.random.get_state(legacy=False), random.getstate())

    def restore(self) -> None:
        np.random.set_state(self.numpy)
        random.setstate(self.python)

    def were_drawn_from(self) -> bool:
        """By a fit. In a worker only NumPy's can show that: Dask draws from Python's whenever it sends a message."""
        now = States.now()
        return not _equal(now.numpy, self.numpy) if is_worker() else now != self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, States) and self.python == other.python and _equal(self.numpy, other.numpy)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(_equal(value, other.get(key)) for key, value in one.items())
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other


class _Generators:
    """Reading or writing their states takes longer than a quick fit, so it is done only where it must be."""

    def __init__(self) -> None:
        self.is_continued = False  # whether calls draw on from the present states, unseeded
        self._changed = threading.Condition()
        self._n_borrowers = 0
        self._n_inside = 0
        self._n_claims = 0  # calls that have the generators to themselves, or wait to
        self._callers_states: States | None = None
        self._at_overlap: States | None = None  # when a second call joined the one that seeded them

    @property
    def can_seed(self) -> bool:
        return self._n_borrowers > 0 and not self.is_continued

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
                at_entry = States.now()
                self._at_overlap = self._at_overlap or at_entry
            else:
                self._callers_states = self._callers_states or States.now()
                self._at_overlap = None
                np.random.seed(seed)
                random.seed(seed)
            self._n_inside += 1
        try:
            result = call()
            with self._changed:
                shared_since = at_entry or self._at_overlap
                return result, shared_since is None or not shared_since.were_drawn_from()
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


@contextmanager
def borrowing_generators() -> Iterator[None]:
    """Let any thread seed the generators meanwhile, unless this one has company. They are then put back."""
    with nullcontext() if has_company() else _generators.borrowed():
        yield


def can_seed() -> bool:
    return _generators.can_seed


def with_global_seed(call: Callable[[], T], seed: int, generator_use: GeneratorUse | None = None) -> T:
    """Call a function, perhaps twice, with the global generators seeded if they can be."""
    generator_use = generator_use or GeneratorUse()

    def call_and_learn() -> T:
        before = States.now()
        result = call()
        generator_use.draws = generator_use.draws or before.were_drawn_from()
        return result

    with borrowing_generators() if is_worker() or not can_seed() else nullcontext():
        if not can_seed():
            return call()
        result, sound = _generators.attempt(call, seed, alone=generator_use.draws)
        return result if sound else _generators.attempt(call_and_learn, seed, alone=True)[0]


@contextmanager
def continuing_from(states: States | None) -> Iterator[None]:
    """In a worker: draw on from another process's states, in place of any seed. None changes nothing."""
    if states is not None:
        states.restore()
    _generators.is_continued = states is not None
    try:
        yield
    finally:
        _generators.is_continued = False


def _forget_other_threads() -> None:
    """A forked child would wait for ever for the turns of threads that it does not have."""
    global _generators
    _generators = _Generators()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
