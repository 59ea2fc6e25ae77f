"""A replicate's predictions, from one tree or from the mean of many."""

from typing import NamedTuple

import numpy as np

from daskboot.engines.tree.grow import grow
from daskboot.engines.tree.state import Room, Rules, Table, advance, below, branch
from daskboot.jit import inlined, lean


class Sample(NamedTuple):
    """What one replicate's trees are grown on."""

    counts: np.ndarray  # (n,)
    weights: np.ndarray  # (n,) of each copy
    n_trees: int
    n_draws: int  # for each tree's own bootstrap; 0 if every tree gets all copies
    drawn: np.ndarray  # the row of each copy
    cumulative: np.ndarray  # the copies' running share of the weight; empty if they all weigh the same
    hits: np.ndarray  # room for a flag for each copy


@lean
def predict(
    table: Table,
    rules: Rules,
    room: Room,
    sample: Sample,
    kept: np.ndarray,
    filled: np.ndarray,
    seed: int,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the sum of the trees' predictions to `out`."""
    for tree in range(sample.n_trees):
        state = branch(branch(seed, 0), tree)
        if sample.n_draws:
            _bootstrap(sample, branch(state, -1), room)
        elif not tree:
            for row in range(len(sample.counts)):
                room.weight[row], room.copies[row] = sample.counts[row] * sample.weights[row], sample.counts[row]
        grow(table, rules, room, kept, filled, state, rows, out)


@inlined
def _bootstrap(sample: Sample, state: int, room: Room) -> None:
    """A forest draws from the copies. One that it draws several times weighs more, but is still one row."""
    for row in range(len(room.weight)):
        room.weight[row], room.copies[row] = 0, 0
    for copy in range(len(sample.hits)):
        sample.hits[copy] = False
    for _ in range(sample.n_draws):
        state = advance(state)
        at = np.uint64(below(state, len(sample.drawn)))
        if len(sample.cumulative):
            at = np.uint64(np.searchsorted(sample.cumulative, (below(state, 2**31) + 0.5) / 2**31))
        room.weight[sample.drawn[at]] += 1
        room.copies[sample.drawn[at]] += not sample.hits[at]
        sample.hits[at] = True
