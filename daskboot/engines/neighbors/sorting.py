"""Short lists that are kept in order as they grow."""

import numpy as np

from daskboot.jit import inlined


@inlined
def insert_sorted(items: np.ndarray, keys: np.ndarray, size: int, item: int, key: float) -> None:
    """Put an item in its place among the first `size`, which are in the order of their keys."""
    at = size
    while at and keys[at - 1] > key:
        items[at] = items[at - 1]
        keys[at] = keys[at - 1]
        at -= 1
    items[at] = item
    keys[at] = key
