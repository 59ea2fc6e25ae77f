"""The two ways in which a function gets compiled. Importing this module does not import numba."""

from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from typing import Any

import numpy as np

_compiling = False


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function with numba: cached on disk, and free of the GIL. Options go to `numba.njit`."""
    global _compiling
    if function is None:
        return partial(kernel, **options)
    _compiling = True
    jit = partial(_numba().njit, nogil=True, error_model="numpy", **options)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        return jit()(function)


def dual(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run a function as NumPy code until some engine has brought in numba, and compiled from then on.

    Drawing and tallying are lost in the time of a refit but dominate a fast engine. This way they are
    written once, and a job that needs no compiler never waits for one. Such a function loops with `each`.
    """
    compiled = cache(partial(kernel, function))

    @wraps(function)
    def call(*args: Any) -> Any:
        return compiled()(*args) if _compiling else function(*args)

    return call


def each(start: int, stop: int) -> Iterable[Any]:
    """The indices from start to stop: one by one when compiled, and as a single slice under NumPy."""
    return (slice(start, stop),)


def count_into(counts: np.ndarray, at: Any) -> None:
    """Add one to `counts` at an index, or at each of an array of indices, repeats included."""
    counts += np.bincount(at.astype(np.intp), minlength=len(counts))


def keep_where(condition: Any, values: Any, out: np.ndarray, size: int) -> int:
    """Append to `out[:size]` the values for which the condition holds, and return the new size.

    Compiled, it writes every value and moves on only past those kept, so `out` needs one spare place.
    """
    kept = values[condition]
    out[size : size + len(kept)] = kept
    return size + len(kept)


def total(values: Any) -> float:
    """The sum of an array, or a single number itself."""
    return values.sum()


@cache
def _numba() -> Any:
    """Import numba, and give it the one-index meaning of the helpers above."""
    import numba
    from numba.extending import overload

    def count_one(counts: np.ndarray, at: Any) -> None:
        counts[at] += 1

    def keep_one(condition: Any, values: Any, out: np.ndarray, size: int) -> int:
        out[size] = values
        return size + condition

    # Unsigned indices spare numba the test for negative ones, which would keep loops from vectorising.
    meanings: dict[Any, Any] = {
        each: lambda start, stop: range(np.uint64(start), np.uint64(stop)),
        count_into: count_one,
        keep_where: keep_one,
        total: lambda values: values,
    }
    for helper, meaning in meanings.items():
        overload(helper, strict=False)(lambda *types, meaning=meaning: meaning)
    return numba
