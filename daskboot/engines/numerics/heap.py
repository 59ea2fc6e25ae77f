"""A queue of a tree's leaves, from which the one whose split gains most comes first.

It is a binary heap of places in an array of records with a `gain`. Among equals it takes the one that `heapq` would.
"""

import numpy as np

from daskboot.jit import inner


@inner
def push(queue: np.ndarray, at: int, leaf: int, leaves: np.ndarray) -> None:
    """Add a leaf to a queue of length `at`."""
    while at > 0 and leaves[leaf].gain > leaves[queue[(at - 1) // 2]].gain:
        queue[at] = queue[(at - 1) // 2]
        at = (at - 1) // 2
    queue[at] = leaf


@inner
def pop(queue: np.ndarray, size: int, leaves: np.ndarray) -> int:
    """Take the best leaf from a queue of length `size`."""
    top = queue[0]
    last = size - 1
    at = np.int64(0)
    while 2 * at + 1 < last:
        child = 2 * at + 1
        if child + 1 < last and leaves[queue[child]].gain <= leaves[queue[child + 1]].gain:
            child += 1
        queue[at] = queue[child]
        at = child
    push(queue, at, queue[last], leaves)
    return top
