"""The two ways in which a function gets compiled. Importing this module does not import numba."""

from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from typing import Any, TypeVar

import numpy as np

from daskboot.jit_cache import make_cache_safe

F = TypeVar("F", bound=Callable[..., Any])

FUSED = {"contract"}  # for `fastmath`: a product and a sum may be rounded once
SUMS = {"reassoc", "contract"}  # and a sum may also be taken in any order, so that it vectorises

_compiling = False
on_compile: list[Callable[[], None]] = []  # called whenever numba finds nothing in its cache
_untaught: dict[Callable[..., Any], Callable[..., Any]] = {}  # helpers, and what numba is to take them for


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function with numba: cached on disk, and free of the GIL. Options go to `numba.njit`."""
    if function is None:
        return partial(kernel, **options)
    from numba import njit
    from numba.extending import overload

    start_compiling()
    for name, meaning in list(_untaught.items()):
        overload(name, strict=False)(lambda *types, meaning=meaning: meaning)
        _untaught.pop(name, None)
    # No kernel is called from C, and an entry for that takes time to compile.
    jit = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        dispatcher = jit(cache=True)(function)
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        return jit()(function)
    make_cache_safe(dispatcher, function)
    return dispatcher


def start_compiling() -> None:
    """From now on `dual` functions are compiled."""
    global _compiling
    _listen()
    _compiling = True


@cache
def _listen() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, happening: event.Event) -> None:
            for callback in list(on_compile):
                callback()

        def on_end(self, happening: event.Event) -> None:
            pass

    event.register("numba:compile", Announcer())


# For kernels that allocate nothing: numba then counts no references to the arrays that they hand each other.
lean = partial(kernel, _nrt=False)
# For those that only other kernels call. An entry from Python would be slow to compile.
inner = partial(lean, no_cpython_wrapper=True)
inlined = partial(inner, forceinline=True)
# For a large step that has one caller. numba pastes it in, and is spared optimising all that it calls once more.
spliced = partial(inner, inline="always")


def dual(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Run a function as NumPy code until some engine has brought in numba, and compiled from then on.

    Drawing and tallying are lost in the time of a refit but dominate a fast engine. This way they are
    written once, and a job that needs no compiler never waits for one. Such a function loops with `each`.
    """
    if function is None:
        return partial(dual, **options)
    compiled = cache(partial(kernel, function, **options))

    @wraps(function)
    def call(*args: Any) -> Any:
        return compiled()(*args) if _compiling else function(*args)

    return call


def helper(compiled_as: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Let dual functions call a plain one. When compiled they call `compiled_as`, if that is given."""

    def register(function: F) -> F:
        _untaught[function] = compiled_as or function
        return function

    return register


# Unsigned indices spare numba the test for negative ones, which would keep loops from vectorising.
@helper(lambda start, stop: range(np.uint64(start), np.uint64(stop)))
def each(start: int, stop: int) -> Iterable[Any]:
    """The indices from start to stop: one by one when compiled, and as a single slice under NumPy."""
    return (slice(start, stop),)


@helper(lambda index: index)
def number(index: Any) -> Any:
    """What `each` gave, as an unsigned number or an array of them."""
    return np.arange(index.start, index.stop, dtype=np.uint64)


@helper(lambda values: values)
def total(values: Any) -> float:
    """The sum of an array, which in a compiled loop is one number."""
    return values.sum()


def _count_one(counts: np.ndarray, at: int) -> None:
    counts[at] += 1


@helper(_count_one)
def count_into(counts: np.ndarray, at: Any) -> None:
    """Add one to `counts` at an index, or at each of an array of indices, repeats included."""
    counts += np.bincount(at.astype(np.intp), minlength=len(counts))


def _keep_one(condition: bool, value: int, out: np.ndarray, size: int) -> int:
    out[np.uint64(size)] = value  # Written either way: a branch here would be unpredictable.
    return size + condition


@helper(_keep_one)
def keep_where(condition: Any, values: Any, out: np.ndarray, size: int) -> int:
    """Append to `out[:size]` the values that meet the condition, and give the new size. Leave a spare place."""
    kept = np.compress(condition, values)
    out[size : size + len(kept)] = kept
    return size + len(kept)
