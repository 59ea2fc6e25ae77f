"""The rows that each tree is grown on, drawn as XGBoost and LightGBM draw them from a seed."""

from typing import NamedTuple

import numpy as np

from daskboot.jit import inlined, inner, lean

# Both libraries draw rows with linear congruential generators.
_XGBOOST_MULTIPLIER = 16807
_XGBOOST_MASK = 2**63 - 1
_LIGHTGBM_MULTIPLIER = 214013
_LIGHTGBM_INCREMENT = 2531011
_LIGHTGBM_RANGE = 2**15  # of a short draw
LIGHTGBM_ROWS_PER_STREAM = 1024


class Subsampling(NamedTuple):
    features: np.ndarray  # (trees or 1, p) bool: those that each tree may use
    fraction: float = 1.0  # of the copies
    period: int = 1  # LightGBM draws them anew after so many rounds
    drawn: np.ndarray = np.empty(0, np.intp)  # each copy's place among the training rows, in the model's order
    streams: np.ndarray = np.empty(0, np.int64)  # XGBoost has one for each tree, and LightGBM for each run of copies


@inner
def draw_copies(from_own_stream: bool, tree: int, subsampling: Subsampling, copies: np.ndarray) -> None:
    """Count how many copies of each training row are drawn: from the tree's own stream, or from each run's."""
    drawn = subsampling.drawn
    for row in range(len(copies)):
        copies[row] = 0
    if from_own_stream:
        stream = subsampling.streams[tree]
        for row in drawn:
            stream = stream * _XGBOOST_MULTIPLIER & _XGBOOST_MASK
            copies[np.uintp(row)] += stream < subsampling.fraction * 2.0**63
    else:
        for run, start in enumerate(range(0, len(drawn), LIGHTGBM_ROWS_PER_STREAM)):
            stream = subsampling.streams[run]
            for row in drawn[start : start + LIGHTGBM_ROWS_PER_STREAM]:
                stream = _advance(stream)
                copies[np.uintp(row)] += _short(stream) < subsampling.fraction * _LIGHTGBM_RANGE
            subsampling.streams[run] = stream


@inlined
def _advance(stream: int) -> int:
    return stream * _LIGHTGBM_MULTIPLIER + _LIGHTGBM_INCREMENT & 2**32 - 1


@inlined
def _short(stream: int) -> int:
    return stream >> 16 & _LIGHTGBM_RANGE - 1


def lightgbm_seeds(seed: int, how_many: int) -> list[int]:
    """The seeds that LightGBM derives from a model's own."""
    seeds = []
    for _ in range(how_many):
        seed = _advance.py_func(seed)
        seeds.append(_short.py_func(seed) % (_LIGHTGBM_RANGE - 1))
    return seeds


@lean
def choose_as_lightgbm(stream: int, n_chosen: int, flags: np.ndarray) -> int:
    """Set so many of the flags, which are all false. Gives the stream's next state."""
    size = len(flags)
    if n_chosen == size:
        for i in range(size):
            flags[i] = True
    elif n_chosen > 1 and n_chosen > size / np.log2(n_chosen):  # Many are chosen by going through all,
        for i in range(size):
            stream = _advance(stream)
            flags[i] = _short(stream) / _LIGHTGBM_RANGE < n_chosen / (size - i)
            n_chosen -= flags[i]
    else:  # and few by Floyd's method.
        for last in range(size - n_chosen, size):
            stream = _advance(stream)
            i = (stream & 2**31 - 1) % (last + 1)
            flags[last if flags[i] else i] = True
    return stream
