"""Random draws that are a pure function of (seed, replicate, stream), and can be had for any range of units.

A draw of m from n units first shares m out among fixed blocks of units, then draws within each block. So a
worker can draw its own part of a huge dataset without drawing the rest.
"""

from typing import Any

import numpy as np

from daskboot.jit import count_into, dual, each, helper, number

BLOCK = 65_536  # units. It can never change, since the draws for a seed depend on it.
_STEP = np.uint64(0x9E3779B97F4A7C15)  # The three constants are those of the SplitMix64 generator.
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
_27, _30, _31, _32 = np.array([27, 30, 31, 32], np.uint64)  # Shifting by a signed number would give a float.


def keys_of(seed: int, replicates: np.ndarray) -> np.ndarray:
    """The key from which all that is random about each replicate follows."""
    return substream(substream(replicates.astype(np.uint64), 0) ^ np.uint64(seed), 0)


def model_seeds(keys: np.ndarray) -> np.ndarray:
    """Each replicate's seed for a model that has none of its own: the top 31 bits of its key."""
    return (keys >> np.uint64(33)).astype(np.int64)


def substream(keys: np.ndarray, number: int) -> np.ndarray:
    """New keys, independent of `keys` and of the keys for any other number."""
    derived = np.empty_like(keys)
    _derive(keys, np.uint64((int(number) + 1) * int(_STEP) % 2**64), derived)
    return derived


def draw(keys: np.ndarray, n: int, m: int, replace: bool, start: int, out: np.ndarray) -> None:
    """Draw m of n units for each key, and count the draws of the units from `start` on into `out`, which is zeros."""
    totals = _block_totals(keys, n, m, replace)
    stop = start + out.shape[1]
    within = _with_replacement if replace else _without_replacement
    for block in range(start // BLOCK, -(-stop // BLOCK)):
        first = block * BLOCK
        end = min(first + BLOCK, n)
        wanted = out[:, max(first - start, 0) : end - start]
        counts = wanted if wanted.shape[1] == end - first else np.zeros((len(keys), end - first), np.int32)
        within(substream(keys, block), totals[block], counts)
        if counts is not wanted:
            wanted[:] = counts[:, max(start - first, 0) : stop - first]


def _block_totals(keys: np.ndarray, n: int, m: int, replace: bool) -> np.ndarray:
    """(blocks, keys) how many of the m draws fall in each block."""
    if n <= BLOCK:
        return np.full((1, len(keys)), m)
    sizes = np.diff([*range(0, n, BLOCK), n])
    totals = np.zeros((len(keys), len(sizes)), np.int64)
    for key, shares in zip(keys, totals, strict=True):
        # Of NumPy's distributions only RandomState's never change, and a checkpoint depends on that.
        random = np.random.RandomState(np.random.PCG64(int(key)))
        if replace:
            shares[:] = random.multinomial(m, sizes / n)
            continue
        units = n  # that are left, after this block
        draws = m  # that are left to share out
        for block, size in enumerate(sizes):
            units -= size
            shares[block] = random.hypergeometric(size, units, draws) if draws else 0
            draws -= shares[block]
    return totals.T.copy()


def _without_replacement(keys: np.ndarray, totals: np.ndarray, out: np.ndarray) -> None:
    """Give each unit a random rank, and take the lowest."""
    steps = np.arange(out.shape[1], dtype=np.uint64) * _STEP
    ranks = np.empty_like(steps)
    for key, total, counts in zip(keys, totals, out, strict=True):
        if total:
            _derive(steps, key, ranks)  # Scrambling is one to one, so no two ranks are equal.
            counts[:] = ranks <= np.partition(ranks, total - 1)[total - 1]


@helper()
def _scramble(bits: Any) -> Any:
    bits = (bits ^ (bits >> _30)) * _FIRST
    bits = (bits ^ (bits >> _27)) * _SECOND
    return bits ^ (bits >> _31)


@dual
def _derive(keys: np.ndarray, offset: np.uint64, out: np.ndarray) -> None:
    for i in each(0, len(keys)):
        out[i] = _scramble(keys[i] + offset)


@dual
def _with_replacement(keys: np.ndarray, totals: np.ndarray, out: np.ndarray) -> None:
    """Draw with replacement. Each scrambled number has enough bits for two draws."""
    size = np.uint64(out.shape[1])
    for r in range(len(keys)):
        key = keys[r]
        counts = out[r]
        pairs = totals[r] // 2
        for i in each(0, pairs):
            bits = _scramble(key + number(i) * _STEP)
            count_into(counts, (bits >> _32) * size >> _32)
            count_into(counts, (bits << _32 >> _32) * size >> _32)
        for i in each(pairs, totals[r] - pairs):
            count_into(counts, (_scramble(key + number(i) * _STEP) >> _32) * size >> _32)
