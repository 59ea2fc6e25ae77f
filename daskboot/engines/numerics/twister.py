"""The draws of `numpy.random.RandomState`, a Mersenne Twister, in compiled code and free of the GIL."""

from typing import Any

import numpy as np

from daskboot.jit import inlined, inner, lean

WORDS = 624  # in the Mersenne Twister's state
MIDDLE = 397  # the distance to the word that each is mixed with


def state_of(generator: np.random.RandomState) -> np.ndarray:
    """The generator's words, and then how many of them are used up."""
    state = generator.get_state(legacy=False)["state"]
    return np.append(state["key"], state["pos"]).astype(np.uint32)


@inner
def seed(state: np.ndarray, number: int) -> None:
    """Write the state of `RandomState(number)`."""
    word = np.int64(number)
    for i in range(WORDS):
        state[i] = word
        word = (1812433253 * (word ^ (word >> 30)) + i + 1) & 0xFFFFFFFF
    state[WORDS] = WORDS


@inlined
def next_word(state: np.ndarray) -> int:
    if state[WORDS] == WORDS:
        _twist(state)
        state[WORDS] = 0
    state[WORDS] += 1
    return _tempered(np.int64(state[np.uintp(state[WORDS] - 1)]))


@inlined
def uniform(state: np.ndarray) -> float:
    """As `random_sample()`: 53 bits, from two words."""
    high = next_word(state) >> 5
    low = next_word(state) >> 6
    return (high * 2**26 + low) / 2**53


@inlined
def count_draws(state: np.ndarray, n_draws: int, hits: np.ndarray) -> None:
    """Add to `hits` how often `randint(len(hits) - 1, size=n_draws)` gives each number.

    The last place takes the words that are rejected as out of range, which spares a branch.
    """
    limit = len(hits) - 1
    mask = 0
    while mask < limit - 1:
        mask = 2 * mask + 1
    while n_draws:
        pick = next_word(state) & mask
        hits[np.uintp(min(pick, limit))] += 1
        n_draws -= pick < limit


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
