"""Shuffling as `numpy.random.RandomState` does, from a copy of its state and free of the GIL."""

from typing import Any

import numpy as np

from daskboot.jit import inner, lean

WORDS = 624  # in the Mersenne Twister's state
MIDDLE = 397  # the distance to the word that each is mixed with


def state_of(generator: np.random.RandomState) -> np.ndarray:
    """The generator's words, and then how many of them are used up."""
    state = generator.get_state(legacy=False)["state"]
    return np.append(state["key"], state["pos"]).astype(np.uint32)


@lean
def shuffle(items: np.ndarray, state: np.ndarray) -> None:
    """Fisher-Yates from the end. A number out of range swaps an item with itself, which spares a branch."""
    top = len(items) - 1
    mask = 2**32 - 1
    used: Any = np.int64(state[WORDS])
    while top > 0:
        if used == WORDS:
            _twist(state)
            used = 0
        while mask >> 1 >= top:
            mask >>= 1
        pick = _tempered(np.int64(state[used])) & mask
        other = np.uintp(min(pick, top))
        items[np.uintp(top)], items[other] = items[other], items[np.uintp(top)]
        top -= int(pick <= top)
        used += 1
    state[WORDS] = used


@inner
def _twist(state: np.ndarray) -> None:
    for i in range(WORDS - MIDDLE):
        state[i] = state[i + MIDDLE] ^ _mixed(state[i], state[i + 1])
    for i in range(WORDS - MIDDLE, WORDS - 1):
        state[i] = state[i + MIDDLE - WORDS] ^ _mixed(state[i], state[i + 1])
    state[WORDS - 1] = state[MIDDLE - 1] ^ _mixed(state[WORDS - 1], state[0])


@inner
def _mixed(upper: int, lower: int) -> int:
    word = (upper & 0x80000000) | (lower & 0x7FFFFFFF)
    return (word >> 1) ^ (-(word & 1) & 0x9908B0DF)


@inner
def _tempered(word: int) -> int:
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)
