"""The draws of scikit-learn's splitter: which features a node tries, in what order, and any random cuts.

One xorshift generator serves a whole tree, so each node's draws depend on those of all the nodes before it.
"""

import numpy as np

from daskboot.engines.numerics import twister
from daskboot.engines.tree.state import MAX_UNLISTED, MIN_GAP, TO_LARGER, CutDraws, TreeSettings, TreeWorkspace
from daskboot.engines.tree.table import SortedTable
from daskboot.jit import inlined, spliced

_LARGEST_DRAW = 2**31 - 1


@spliced
def seed_splitter(work: TreeWorkspace) -> None:
    """Start a tree's generator from the tree's `RandomState`."""
    number = _LARGEST_DRAW
    while number == _LARGEST_DRAW:
        number = twister.next_word(work.twister) & _LARGEST_DRAW
    work.xorshift[0] = max(number, 1)  # The generator would stay at zero.


@inlined
def draw_features(
    node: np.record,
    members: np.ndarray,
    cut_draws: CutDraws,
    table: SortedTable,
    settings: TreeSettings,
    work: TreeWorkspace,
) -> int:
    """Put the features to try at the back of `work.features`, the first one last, and give the place where they start.

    Those found constant join the known ones at the front. Drawing a constant feature counts towards `max_features`,
    but the draws go on until one varies. Most nodes are tiny, so the loop avoids branches that chance decides.
    """
    features = work.features
    n_features = len(table.kept)
    state = work.xorshift[0]
    n_known = n_constant = np.int64(node.n_constant)
    n_known_drawn = n_drawn = 0
    first_tried = n_features
    while n_constant < first_tried and (n_drawn < settings.max_features or first_tried == n_features):
        state = _advance(state)
        pick = n_known_drawn + _below(state, n_features - n_drawn)
        is_known = pick < n_known
        at = np.uint64(n_constant + max(pick - n_known, 0))  # A known one swaps an undrawn feature with itself.
        feature = features[at]
        if len(members) <= MAX_UNLISTED:
            one = table.values[feature, members[0].row]
            other = table.values[feature, members[len(members) - 1].row]
            varies = (one > other + MIN_GAP) | (other > one + MIN_GAP)
        elif settings.keeps_lists:
            entries = work.lists[node.depth & 1, feature]
            varies = entries[np.uint32(node.stop - 1)].value > entries[np.uint32(node.start)].value + MIN_GAP
        else:
            varies = not is_known and _varies(table.values[feature], members)
        varies &= not is_known
        first_tried -= varies
        place = np.uint64(n_constant + varies * (first_tried - n_constant))
        features[at] = features[place]
        features[place] = feature
        n_constant += not (varies | is_known)
        n_known_drawn += is_known
        n_drawn += 1
        if cut_draws is not None and varies:
            has_missing = table.incomplete[feature] and _has_missing(table.values[feature], members)
            state = _draw_cut(state, has_missing, settings.side_first, cut_draws[place])
    node.n_constant = n_constant
    work.xorshift[0] = state
    return first_tried


@spliced
def threshold_between(low: float, high: float, draw: int) -> float:
    """That of a random cut, between a feature's extremes."""
    threshold = (np.float64(high) - low) * draw / _LARGEST_DRAW + low
    return np.float64(low) if threshold == high else threshold


@inlined
def _draw_cut(state: np.uint32, has_missing: bool, side_first: bool, out: np.ndarray) -> np.uint32:
    """Write the draw for a threshold, and the side for missing values. Gives the generator's next state."""
    first = _advance(state)
    if not has_missing:
        out[0] = first & _LARGEST_DRAW
        out[1] = TO_LARGER
        return first
    second = _advance(first)
    out[0] = (second if side_first else first) & _LARGEST_DRAW
    out[1] = (first if side_first else second) & 1
    return second


@spliced
def _varies(values: np.ndarray, members: np.ndarray) -> bool:
    """A missing value differs from any other, and equals another missing one."""
    low = high = values[members[0].row]
    for member in members:
        value = values[member.row]
        low = low if low < value else value
        high = high if high > value else value
        if high > low + MIN_GAP:
            return True
    return False


@spliced
def _has_missing(values: np.ndarray, members: np.ndarray) -> bool:
    for member in members:  # noqa: SIM110 (numba compiles no generator here)
        if values[member.row] == np.inf:
            return True
    return False


@inlined
def _advance(state: np.uint32) -> np.uint32:
    state = np.uint32(state ^ (state << 13))
    state = np.uint32(state ^ (state >> 17))
    return np.uint32(state ^ (state << 5))


@spliced
def _below(state: np.uint32, limit: int) -> int:
    """A whole number from 0 up to the limit."""
    return int(np.int64(np.uint32(state & _LARGEST_DRAW) % np.uint32(limit)))
