"""Random numbers for the tree kernels. A stream is one integer, the state of a linear congruential generator."""

from daskboot.jit import inlined

# Knuth's constants for a generator of 64 bits.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407
RESOLUTION = 2**31  # the largest limit that `below` takes


@inlined
def advance(stream: int) -> int:
    """The stream's next state. Only its high bits are good."""
    return stream * _MULTIPLIER + _INCREMENT


@inlined
def branch(stream: int, way: int) -> int:
    """An unrelated stream. A node's follows from its path, so it does not depend on what else is grown."""
    stream = advance(stream + way)
    stream = advance(stream ^ (stream >> 29 & 2**35 - 1))
    return stream ^ (stream >> 32 & 2**32 - 1)


@inlined
def below(stream: int, limit: int) -> int:
    """A whole number from 0 up to the limit."""
    return (stream >> 32 & 2**32 - 1) * limit >> 32


@inlined
def uniform(stream: int) -> float:
    """A number from 0 up to 1, in steps of 1 / RESOLUTION."""
    return (stream >> 33 & RESOLUTION - 1) / RESOLUTION
